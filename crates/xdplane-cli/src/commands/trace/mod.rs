//! `xdplane trace`

mod json;
mod text;

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Map, Value};
use xdplane::replay::EventFormat;
use xdplane::trace::Tracer;
use xdplane::{Event, TimerRun};

use crate::args::TraceArgs;
use crate::load::program::Program;
use crate::process::{Exit, console, signals};

pub fn trace(args: &TraceArgs) -> Result<Exit> {
    signals::install()?;
    ensure!(
        args.engine.workers() == 1,
        "trace runs packets in order on one worker; leave out --workers"
    );
    let mut engine = args.engine.load(&Program::open_all(&args.programs)?)?;
    console::notes(&engine.notes());
    let format = args.event_format(&engine)?;
    let input = args.source.open(args.engine.seed, signals::wants_stop)?;
    let tracer = Tracer::new().instructions(args.instructions).on_progress(|_| signals::flow());
    let (number, trace) = tracer.find(&mut engine, input, args.choice())?;
    let events = Events {
        own: decode_all(trace.outcome.events(), &format)?,
        timers: trace
            .timers
            .iter()
            .map(|it| decode_all(it.run.events(), &format))
            .collect::<Result<_>>()?,
    };
    console::print(&match args.json {
        true => json::render(number, &trace, &events),
        false => text::render(number, &trace, &events),
    })?;
    let is_known = trace.outcome.unknowns().is_empty() && trace.earlier_unknown.is_none();
    let mut faults =
        trace.outcome.timers().iter().filter_map(TimerRun::fault).chain(trace.outcome.fault());
    Ok(if faults.next().is_none() && is_known { Exit::Done } else { Exit::Finding })
}

/// The decoded events of a trace.
struct Events {
    own: Vec<Value>,
    /// For each of its timers.
    timers: Vec<Vec<Value>>,
}

fn decode_all(events: &[Event], format: &EventFormat) -> Result<Vec<Value>> {
    events.iter().map(|event| decode(event, format)).collect()
}

/// Decodes an event as `--events` does, without the fields that the trace already shows.
fn decode(event: &Event, format: &EventFormat) -> Result<Value> {
    let mut line = Vec::new();
    format.write_event(event, Duration::ZERO, &mut line)?;
    let mut line: Map<_, _> = serde_json::from_slice(&line)?;
    line.retain(|key, _| key != "format" && key != "time");
    Ok(line.into())
}
