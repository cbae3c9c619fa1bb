//! `xdplane run -i`

use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use xdplane::Backend;
use xdplane::attach::Events;
use xdplane::live::{Pass, Plane, Record};

use super::TICK;
use super::running::{Place, Running, main_names};
use crate::args::RunArgs;
use crate::numbers::counted;
use crate::output::{MapDump, Outputs, Plan};
use crate::program::Program;
use crate::progress::Progress;
use crate::{Status, console, signals};

pub fn run(args: &RunArgs, programs: Vec<Program>, plan: &Plan) -> Result<Status> {
    if args.live.rate.is_some() {
        bail!("--rate is for sending; add -r FILE or --generate N");
    }
    let interfaces = main_names(&args.live.interfaces)?;
    let place = match args.engine.chosen_backend() {
        None | Some(Backend::Kernel) => in_kernel(args)?,
        Some(_) => Place::Engine(plane(args, &interfaces)?),
    };
    let mut running = Running::new(interfaces, place);
    let loaded = running.load(programs, &args.engine, &args.engine.files()?)?;
    console::notes(&loaded.engine.notes());
    let (format, map_dump) = (args.output.event_format(&loaded.engine)?, MapDump::prepare(plan)?);
    let follows_kernel = args.output.events.is_some() && matches!(running.place, Place::Kernel(..));
    let events = follows_kernel.then(|| Events::new(&loaded.engine)).transpose()?;
    running.install(loaded)?;
    // Only now, so that a refusal leaves the files as they were.
    let mut writer =
        Writer { outputs: Outputs::open(plan, None, Some(&format))?, events, missed: 0 };

    let mut progress = Progress::live();
    let mut errors = Vec::from_iter(watch(args, &mut running, &mut writer, &mut progress).err());
    let (report, live) = running.finish()?;
    errors.extend(writer.write(&running.place, Duration::ZERO).err());
    progress.finish(&report);
    errors.extend(writer.finish());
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
    let output = &args.output;
    let record = if output.write.is_some() || output.split.is_some() || output.packets.is_some() {
        Record::Packets
    } else if output.events.is_some() {
        Record::Events
    } else {
        Record::Nothing
    };
    let plane = args.live.ports.plane(interfaces).pass(pass).record(record);
    let plane = args.count.into_iter().fold(plane, |plane, count| plane.limit(count));
    super::open(plane, &args.engine)
}

/// Returns when the run is to end.
fn watch(
    args: &RunArgs,
    running: &mut Running,
    writer: &mut Writer,
    progress: &mut Progress,
) -> Result<()> {
    running.announce()?;
    loop {
        let report = running.look(progress)?;
        let time_left =
            args.duration.map_or(TICK, |duration| duration.saturating_sub(report.elapsed()));
        let has_enough = args.count.is_some_and(|count| report.packets() >= count);
        let is_cut_short =
            signals::wants_stop() || writer.outputs.has_failed() || console::is_broken();
        if time_left.is_zero() || has_enough || is_cut_short {
            return Ok(());
        }
        writer.write(&running.place, time_left.min(TICK))?;
    }
}

/// Takes packets and events to the outputs.
struct Writer {
    outputs: Outputs,
    events: Option<Events>,
    missed: u64,
}

impl Writer {
    /// Takes about `time`, or less if the kernel has events.
    fn write(&mut self, place: &Place, time: Duration) -> Result<()> {
        if let Some(events) = &mut self.events {
            let (events, now) = (events.next(time)?, SystemTime::UNIX_EPOCH.elapsed()?);
            events.iter().for_each(|event| self.outputs.write_event(event, now));
        } else {
            thread::sleep(time);
        }
        if let Place::Engine(plane) = place {
            self.missed += plane.recorded(|packet| self.outputs.write(packet));
        }
        self.outputs.keep_readers_current();
        Ok(())
    }

    fn finish(self) -> Vec<anyhow::Error> {
        if self.missed > 0 {
            let missed = counted(self.missed, "packet");
            console::warn(format_args!(
                "the outputs lack {missed}, which came faster than they could be written"
            ));
        }
        if let Some(lost @ 1..) = self.events.map(|events| events.lost()) {
            console::warn(format_args!("the program found no room for {}", counted(lost, "event")));
        }
        self.outputs.finish()
    }
}
