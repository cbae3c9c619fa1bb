//! `xdplane trace`

mod json;
#[cfg(target_os = "linux")]
mod live;
mod spec;

use anyhow::{Result, ensure};
use xdplane::TimerRun;
use xdplane::trace::{Trace, Tracer};

use super::test;
use crate::args::TraceArgs;
use crate::process::{Exit, console, signals};

pub fn trace(args: &TraceArgs) -> Result<Exit> {
    signals::install()?;
    ensure!(
        args.engine.workers() == 1,
        "trace runs packets in order on one worker; leave out --workers"
    );
    if let Some(_interface) = &args.interface {
        #[cfg(target_os = "linux")]
        return live::trace(args, _interface);
        #[cfg(not(target_os = "linux"))]
        anyhow::bail!("-i needs Linux");
    }
    let (specs, programs) = test::specs_and_programs(&args.programs)?;
    if !specs.is_empty() {
        return spec::trace(args, &specs, &programs);
    }
    ensure!(
        args.source.is_given(),
        "give the packets with -r FILE, --generate N or -i IFACE, or give a test spec"
    );
    ensure!(args.has_choice(), "choose a packet with --packet N or --verdict VERDICT");
    let mut engine = args.engine.load(&programs)?;
    console::notes(&engine.notes());
    let format = args.event_format(&engine)?;
    let input = args.source.open(args.engine.seed, signals::wants_stop)?;
    let tracer = Tracer::new().instructions(args.instructions).on_progress(|_| signals::flow());
    let (number, trace) = tracer.find(&mut engine, input, args.choice())?;
    console::print(&match args.json {
        true => console::json(&json::object(number, &trace, &format)) + "\n",
        false => trace.text(number, &format),
    })?;
    Ok(exit(&trace))
}

fn exit(trace: &Trace) -> Exit {
    let is_known = trace.outcome.unknowns().is_empty() && trace.earlier_unknown.is_none();
    let mut faults =
        trace.outcome.timers().iter().filter_map(TimerRun::fault).chain(trace.outcome.fault());
    if faults.next().is_none() && is_known { Exit::Done } else { Exit::Finding }
}
