//! `xdplane run -i`

use std::time::Duration;

use anyhow::{Result, bail};
use xdplane::Backend;
use xdplane::live::{Pass, Plane, Record};

use super::TICK;
use super::followers::Decoder;
use super::loader::Loader;
use super::relay::Relay;
use super::running::{Place, Running};
use super::shared::Shared;
use crate::args::{ChangeArgs, RunArgs};
use crate::commands::attach::main_names;
use crate::load::change::Change;
use crate::load::program::Program;
use crate::metrics::Endpoint;
use crate::output::{Outputs, Plan, WholeFile};
use crate::process::{Exit, console, signals};
use crate::report::progress::Progress;

pub fn run(args: &RunArgs, programs: Vec<Program>, plan: &Plan) -> Result<Exit> {
    if args.live.rate.is_some() {
        bail!("--rate is for sending; add -r FILE or --generate N");
    }
    let interfaces = main_names(&args.live.interfaces)?;
    let (options, files) = (&args.engine, &args.engine.files()?);
    let wishes = ChangeArgs { exclusive: args.live.exclusive, ..ChangeArgs::default() };
    let change = Change { options, files, fresh_maps: &[], args: &wishes };
    let place = match args.engine.chosen_backend() {
        None | Some(Backend::Kernel) if args.live.persist => {
            return in_kernel(args)
                .and_then(|_| super::persist::run(args, &interfaces, &programs, change, plan));
        }
        None | Some(Backend::Kernel) => in_kernel(args)?,
        Some(backend) if args.live.persist => {
            bail!(
                "only the kernel runs programs after xdplane has ended; leave out --persist or --backend {backend}"
            )
        }
        Some(_) => Place::Engine(plane(args, &interfaces)?),
    };
    let mut running = Running::new(interfaces, place, args.live.exclusive);
    running.is_promiscuous = args.live.ports.promiscuous;
    let loader = Loader { pin_dir: args.live.pin_dir.clone(), ..running.loader() };
    if loader.pin_dir.is_some() && !loader.is_for_kernel() {
        console::warn("--pin-dir has no effect: the engine's maps cannot be pinned");
    }
    let (loaded, _) = loader.load(programs, change)?;
    let (decoder, map_dump) =
        (Decoder::new(&loaded, &args.output.event_type)?, WholeFile::prepare_live(plan)?);
    let (format, endpoint) =
        (decoder.format.clone(), args.live.metrics.map(Endpoint::bind).transpose()?);
    let decoder = args.output.events.as_ref().map(|_| decoder);
    let mut relay = Relay::new(record(args), decoder, loader.is_for_kernel().then_some(&loaded))?;
    running.install(loaded)?;
    // Only now, so that a refusal leaves the files as they were.
    let mut outputs = Outputs::open(plan, None, Some(&format))?;

    let (shared, mut progress) = (Shared::new(running), Progress::live());
    let servers = shared.serve(endpoint)?;
    let mut errors =
        Vec::from_iter(watch(args, &shared, (&mut relay, &mut outputs), &mut progress).err());
    let (report, mut live) = shared.running().finish()?;
    signals::begin_to_stop();
    relay.turn(&shared, Duration::ZERO, &mut outputs);
    drop(servers);
    progress.finish(&report);
    errors.extend(relay.finish());
    let (finished, mut running) = (outputs.finish(), shared.running());
    live.unwritten = finished.unwritten;
    errors.extend(finished.errors.into_iter().chain(running.errors.drain(..)));
    let engine = running.loaded.as_ref().map(|loaded| &loaded.engine);
    errors.extend(map_dump.zip(engine).and_then(|(dump, engine)| dump.write(engine).err()));
    let summary = running.summary(&report, live, args.output.events.is_some());
    Ok(summary.conclude(args.output.json, plan, errors))
}

fn in_kernel(args: &RunArgs) -> Result<Place> {
    let output = &args.output;
    let unsuitable = [
        ("-w", output.write.is_some()),
        ("--split", output.split.is_some()),
        ("--packets", output.packets.is_some()),
        ("--pass", args.live.pass.as_ref().is_some_and(|pass| *pass != Pass::Host)),
        ("--workers", args.engine.chosen_workers().is_some()),
    ];
    let unsuitable = unsuitable.into_iter().find_map(|(option, given)| given.then_some(option));
    if let Some(option) = unsuitable.or(args.live.ports.only_for_sockets()) {
        bail!(
            "{option} needs the engine, and on an interface the default is the kernel; add --backend jit"
        );
    }
    Ok(Place::Kernel(args.live.ports.mode(), None))
}

fn plane(args: &RunArgs, interfaces: &[String]) -> Result<Plane> {
    let Some(pass) = args.live.pass.clone() else {
        bail!(
            "the engine takes every packet from the host, so say where passed ones go: --pass host, \
             --pass drop or --pass IFACE"
        );
    };
    let plane = args.live.ports.plane(interfaces).pass(pass).record(record(args));
    let plane = args.count.into_iter().fold(plane, |plane, count| plane.limit(count));
    super::open(plane, &args.engine)
}

fn record(args: &RunArgs) -> Record {
    let output = &args.output;
    if output.write.is_some() || output.split.is_some() || output.packets.is_some() {
        Record::Packets
    } else if output.events.is_some() {
        Record::Events
    } else {
        Record::Nothing
    }
}

/// Returns when the run is to end.
fn watch(
    args: &RunArgs,
    shared: &Shared,
    (relay, outputs): (&mut Relay<'_>, &mut Outputs),
    progress: &mut Progress,
) -> Result<()> {
    shared.running().announce()?;
    super::tell_systemd();
    loop {
        let report = shared.running().look(progress)?;
        let time_left =
            args.duration.map_or(TICK, |duration| duration.saturating_sub(report.elapsed()));
        let has_enough = args.count.is_some_and(|count| report.packets() >= count);
        if time_left.is_zero() || has_enough || signals::wants_stop() {
            return Ok(());
        }
        relay.turn(shared, time_left.min(TICK), outputs);
    }
}
