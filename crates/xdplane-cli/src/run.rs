//! `xdplane run`

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::{Error, Result};
use xdplane::Engine;
use xdplane::replay::{Replay, Report};

use crate::args::RunArgs;
use crate::builtins::Insight;
use crate::output::{MapDump, Outputs, Plan};
use crate::program::Program;
use crate::progress::Progress;
use crate::summary::Summary;
use crate::{Status, console, signals};

pub fn run(args: &RunArgs) -> Result<Status> {
    signals::install()?;
    // Everything that can be refused comes before any output is touched.
    let programs = Program::open_all(&args.programs)?;
    let files = programs.iter().map(|program| ("the program", program.path()));
    let files = files.chain([("--routes", args.engine.routes.as_deref())]);
    let files: Vec<_> = files.chain(args.engine.map_text.files()).collect();
    let plan = Plan::new(
        &args.output,
        args.engine.load_maps.as_deref(),
        &files,
        args.source.read.as_deref(),
    )?;
    let mut engine = args.engine.load(&programs)?;
    let event_format = args.output.event_format(&engine)?;
    let insight = Insight::new(&programs, &engine)?;
    for note in engine.notes() {
        console::say(format_args!("note: {}", console::harmless(&note)));
    }

    // Waiting for a pipe's first bytes is part of --duration.
    let start = Instant::now();
    let time_left = || args.duration.map(|duration| duration.saturating_sub(start.elapsed()));
    let gives_up = || signals::wants_stop() || time_left().is_some_and(|left| left.is_zero());
    let input = args.source.open(args.engine.seed, gives_up)?;
    let map_dump = MapDump::prepare(&plan)?;
    let outputs = Outputs::open(&plan, &input, &event_format)?;

    let replay = args.count.into_iter().fold(Replay::new(input), Replay::limit);
    let replay = time_left().into_iter().fold(replay, Replay::duration);
    let (report, mut errors) = drive(replay, &mut engine, outputs, &insight);
    errors.extend(map_dump.and_then(|dump| dump.write(&engine).err()));

    let workers = args.engine.workers;
    let summary = Summary {
        programs: &programs,
        engine: &engine,
        workers,
        report: &report,
        insight: &insight,
        writes_events: args.output.events.is_some(),
    };
    errors.extend(summary.show(args.output.json, plan.takes_stdout()).err());
    errors.iter().for_each(console::error);
    Ok(match (errors.len(), report.faults()) {
        (0, 0) => Status::Done,
        (0, _) => Status::Finding,
        _ => Status::Failed,
    })
}

/// Runs the packets and completes the outputs. Returns what was done, and what went wrong.
fn drive(
    replay: Replay<'_>,
    engine: &mut Engine,
    outputs: Outputs,
    insight: &Insight,
) -> (Report, Vec<Error>) {
    let mut progress = Progress::new(insight);
    let wants_packets = outputs.wants_packets();
    let outputs = RefCell::new(outputs);
    let mut replay = replay.on_progress(|report| {
        progress.show(report);
        let mut outputs = outputs.borrow_mut();
        outputs.keep_readers_current();
        let stops = signals::wants_stop() || outputs.has_failed() || console::is_broken();
        if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    if wants_packets {
        replay = replay.on_packet(|packet| {
            outputs.borrow_mut().write(packet);
            Ok(())
        });
    }
    let (report, input_error) = match replay.run(engine).map_err(|cut| cut.into_parts()) {
        Ok(report) => (report, None),
        Err((report, error)) => (report, Some(error.into())),
    };
    progress.finish(&report);
    (report, input_error.into_iter().chain(outputs.into_inner().finish()).collect())
}
