//! `xdplane run`

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::time::Instant;

use anyhow::{Error, Result, ensure};
use xdplane::Engine;
use xdplane::replay::{Replay, Report};

use crate::args::{Captures, RunArgs};
use crate::commands::live::{self, Sender};
use crate::load::program::{self, Program};
use crate::output::{Outputs, Plan, WholeFile};
use crate::process::{self, Exit, console, signals};
use crate::report::builtins;
use crate::report::progress::Progress;
use crate::report::summary::Summary;

pub fn run(args: &RunArgs) -> Result<Exit> {
    if !args.source.is_given() {
        ensure!(!args.source.has_local(), "--local is for a replay; live packets have a direction");
        ensure!(
            args.source.filter.text().is_none(),
            "on an interface the programs get every packet, so --filter cannot apply; put \
             'allow:not (EXPR)' before them, or use `xdplane tap` for copies of some packets"
        );
        process::never_block()?;
    }
    signals::install()?;
    // Every check comes before any output file is touched.
    let mut programs = Program::open_all(&args.programs)?;
    if programs.is_empty() {
        let names = crate::load::builtins::names();
        ensure!(args.source.is_given(), "name a PROG to run: FILE.o, FILE.c, or one of {names}");
        programs.push(Program::open("pass".as_ref())?);
    }
    let files = programs.iter().map(|program| ("the program", program.path()));
    // The plan treats --load-maps separately, since --dump-maps may replace it.
    let files =
        Vec::from_iter(files.chain(args.engine.inputs()).filter(|it| it.0 != "--load-maps"));
    let plan = Plan::new(
        &args.output,
        args.engine.load_maps.as_deref(),
        &files,
        &Captures::paths(&args.source.read).collect::<Vec<_>>(),
    )?;
    if !args.source.is_given() {
        return live::run(args, programs, &plan);
    }
    let mut engine = args.engine.load(&programs)?;
    let event_format = args.output.event_format(&engine)?;
    console::notes(&engine.notes());
    let mut sender = live::open_sender(&args.live)?;

    // Waiting for a pipe's first bytes is part of --duration.
    let start = Instant::now();
    let time_left = || args.duration.map(|duration| duration.saturating_sub(start.elapsed()));
    let gives_up = || signals::wants_stop() || time_left().is_some_and(|left| left.is_zero());
    let input = args.source.open(args.engine.seed, gives_up)?;
    // Without a PROG the capture is only sent, so it keeps the packets of both directions.
    let input = if args.programs.is_empty() { input.both_directions() } else { input };
    let map_dump = WholeFile::prepare(&plan)?;
    let outputs = Outputs::open(&plan, Some(&input), Some(&event_format))?;

    let replay = args.count.into_iter().fold(Replay::new(input), Replay::limit);
    let replay = time_left().into_iter().fold(replay, Replay::duration);
    let (report, mut errors) = drive(replay, &mut engine, outputs, sender.as_mut());
    console::notes(engine.egress_note().as_slice());
    errors.extend(map_dump.and_then(|dump| dump.write(&engine).err()));

    let (live, failure) = sender.map(Sender::finish).unzip();
    errors.extend(failure.flatten().map(Error::from));

    let summary = Summary {
        label: program::label(&programs),
        engine: Some(&engine),
        workers: Some(args.engine.workers()),
        report: &report,
        live,
        writes_events: args.output.events.is_some(),
    };
    Ok(summary.conclude(args.output.json, &plan, errors))
}

/// Runs the packets and completes the outputs. Returns what was done, and what went wrong.
fn drive(
    replay: Replay<'_>,
    engine: &mut Engine,
    outputs: Outputs,
    sender: Option<&mut Sender>,
) -> (Report, Vec<Error>) {
    let (mut progress, protocols) = (Progress::new(), builtins::counters_of("count", engine));
    let wants_packets = outputs.wants_packets() || sender.is_some();
    let (outputs, sender) = (RefCell::new(outputs), sender.map(RefCell::new));
    let mut replay = replay.on_progress(|report| {
        progress.show(report, || protocols.clone());
        let mut outputs = outputs.borrow_mut();
        outputs.flush_if_live();
        let cannot_send =
            sender.as_ref().is_some_and(|sender| sender.borrow_mut().poll(console::warn_line));
        let stops =
            signals::wants_stop() || outputs.has_failed() || cannot_send || console::is_broken();
        if stops { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    if wants_packets {
        replay = replay.on_batch(|batch| {
            outputs.borrow_mut().write_batch(batch);
            if let Some(mut sender) = sender.as_ref().map(RefCell::borrow_mut) {
                batch.packets().for_each(|packet| sender.send(&packet, signals::wants_stop));
            }
            Ok(())
        });
    }
    let (report, input_error) = match replay.run(engine).map_err(|cut| cut.into_parts()) {
        Ok(report) => (report, None),
        Err((report, error)) => (report, Some(error.into())),
    };
    progress.finish(&report);
    (report, input_error.into_iter().chain(outputs.into_inner().finish().errors).collect())
}
