//! `xdplane run -i`

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, bail, ensure};
use xdplane::Backend;
use xdplane::live::{Pass, Record, Recorded};
use xdplane::replay::EventFormat;
use xdplane::unstable::supervisor::run::{Datapath, Relay};

use super::live_run::{LiveRun, open_plane};
use super::{persist, requests};
use crate::args::{RunArgs, primary_names};
use crate::commands::attach::change::Change;
use crate::commands::events::Decoder;
use crate::commands::status::{bind_metrics, check_exportable};
use crate::format::numbers::counted;
use crate::load::program::Program;
use crate::output::{Outputs, Plan, WholeFile};
use crate::process::{Exit, console, signals};
use crate::report::progress::Progress;
use crate::report::summary::Summary;

pub fn run(args: &RunArgs, programs: Vec<Program>, plan: &Plan) -> Result<Exit> {
    ensure!(args.live.rate.is_none(), "--rate is for sending; add -r FILE or --generate N");
    let interfaces = primary_names(&args.live.interfaces)?;
    let change = Change::initial(programs, &args.engine, args.live.exclusive)?;
    let datapath = match args.engine.chosen_backend() {
        None | Some(Backend::Kernel) => in_kernel(args)?,
        Some(backend) => in_engine(args, backend, &interfaces)?,
    };
    if args.live.persist {
        return persist::run(args, &interfaces, &change, plan);
    }
    let run = LiveRun::new(interfaces, datapath, args.live.exclusive, false);
    let (supervisor, engine) = (&run.supervisor, Arc::new(run.build(&change)?.0));
    let mut decoder = Decoder::new(EventFormat::new(&engine), &args.output.event_type)?;
    let (map_dump, metrics) = (WholeFile::prepare_live(plan)?, bind_metrics(args.live.metrics)?);
    let selection = args.live.exported.selection();
    check_exportable(&selection, &engine)?;
    let mut relay = Relay::new(record(args), &engine)?;
    run.install(&engine, &change)?;
    // Holding these would keep the first programs' maps after a replacement.
    drop((engine, change));
    // Only now, so that a refusal leaves the files as they were.
    let mut outputs = Outputs::open(plan, None, Some(&decoder.format))?;

    let (servers, mut progress) = (requests::serve(&run, metrics, selection)?, Progress::live());
    let (writes_events, mut events_failure) = (args.output.events.is_some(), None);
    let mut step = |time| {
        let generation = supervisor.generation();
        if let Some(engine) = supervisor.engine().filter(|_| writes_events)
            && decoder.update(generation, || EventFormat::new(&engine))
        {
            outputs.set_event_format(&decoder.format);
        }
        let polled = relay.poll(supervisor, time, |recorded| match recorded {
            Recorded::Packet(packet) => outputs.write(packet),
            Recorded::Event(event, time) => outputs.write_event(event, time),
        });
        if let Err(error) = polled {
            console::warn(format_args!("--events is given up: {error}"));
            events_failure = Some(Error::from(error).context("--events was given up"));
        }
        outputs.flush_if_live();
        Ok(true)
    };
    let failure = run.supervise(&mut progress, (args.duration, args.count), &mut step).err();
    let (report, mut live, survived) = supervisor.finish()?;
    signals::begin_to_stop();
    step(Duration::ZERO)?;
    drop(servers);
    progress.finish(&report);
    if relay.missed_packets > 0 {
        let missed = counted(relay.missed_packets, "packet");
        console::warn(format!(
            "the outputs lack {missed}, which came faster than they could be written"
        ));
    }
    if relay.lost_events > 0 && writes_events {
        console::warn(format!(
            "the program found no room for {}",
            counted(relay.lost_events, "event")
        ));
    }
    let (finished, engine) = (outputs.finish(), supervisor.engine());
    live.unwritten = finished.unwritten;
    let mut errors =
        Vec::from_iter(failure.into_iter().chain(events_failure).chain(finished.errors));
    errors.extend(survived.into_iter().map(Error::from));
    errors.extend(map_dump.zip(engine.as_ref()).and_then(|(dump, it)| dump.write(it).err()));
    let summary = Summary { writes_events, ..run.summary(engine.as_deref(), &report, live) };
    Ok(summary.conclude(args.output.json, plan, errors))
}

fn in_kernel(RunArgs { output, live, engine, .. }: &RunArgs) -> Result<Datapath> {
    let unsuitable = [
        ("-w", output.write.is_some()),
        ("--split", output.split.is_some()),
        ("--packets", output.packets.is_some()),
        ("--pass", live.pass.as_ref().is_some_and(|pass| *pass != Pass::Host)),
        ("--workers", engine.chosen_workers().is_some()),
    ];
    let unsuitable = unsuitable.into_iter().find_map(|(option, given)| given.then_some(option));
    if let Some(option) = unsuitable.or(live.ports.only_for_sockets()) {
        bail!(
            "{option} needs the engine, and on an interface the default is the kernel; \
             add --backend jit"
        );
    }
    let (mode, promiscuous) = (live.ports.mode(), live.ports.promiscuous);
    Ok(Datapath::Kernel { mode, promiscuous, pin_dir: live.pin_dir.clone() })
}

fn in_engine(args: &RunArgs, backend: Backend, interfaces: &[String]) -> Result<Datapath> {
    ensure!(
        !args.live.persist,
        "only the kernel runs programs after xdplane has ended; \
         leave out --persist or --backend {backend}"
    );
    let Some(pass) = args.live.pass.clone() else {
        bail!(
            "the engine takes every packet from the host, so say where passed ones go: --pass host, \
             --pass drop or --pass IFACE"
        );
    };
    if args.live.pin_dir.is_some() {
        console::warn("--pin-dir has no effect: the engine's maps cannot be pinned");
    }
    let choices = args.live.ports.plane(interfaces).pass(pass).record(record(args));
    open_plane(choices, args.count, &args.engine).map(Datapath::Engine)
}

fn record(RunArgs { output, .. }: &RunArgs) -> Record {
    if output.write.is_some() || output.split.is_some() || output.packets.is_some() {
        Record::Packets
    } else if output.events.is_some() {
        Record::Events
    } else {
        Record::Nothing
    }
}
