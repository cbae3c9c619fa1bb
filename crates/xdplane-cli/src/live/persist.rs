//! `xdplane run --persist`: a pinned attachment, and a process that reports on it.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Error, Result, ensure};
use xdplane::attach::{Events, Interface, PinDir, Pinned};
use xdplane::replay::EventFormat;

use super::TICK;
use crate::args::{RunArgs, TargetArgs};
use crate::change::{Change, Outcome};
use crate::metrics::{self, Endpoint};
use crate::output::{Outputs, Plan};
use crate::program::Program;
use crate::{Status, attach, console, signals, status};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub fn run(
    args: &RunArgs,
    interfaces: &[String],
    programs: &[Program],
    change: Change<'_>,
    plan: &Plan,
) -> Result<Status> {
    let pin_dir = args.live.pin_dir.as_deref().unwrap_or(Path::new(PinDir::DEFAULT));
    let endpoint = args.live.metrics.map(Endpoint::bind).transpose()?;
    let (all, outcome) = attach_or_replace(args, pin_dir, interfaces, programs, change)?;
    all.iter().filter(|_| args.live.ports.promiscuous).try_for_each(Pinned::set_promiscuous)?;
    all.iter().flat_map(Pinned::notes).for_each(|note| console::warn(console::harmless(note)));
    outcome.lines().for_each(console::say);

    let mut events = args.output.events.as_ref().map(|_| all[0].events()).transpose()?;
    let format = events.as_ref().map(|events| format(args, events)).transpose()?;
    let mut outputs = Outputs::open(plan, None, format.as_ref())?;
    // Holding them would keep the maps of programs that have since been replaced.
    drop(all);
    let target = TargetArgs::of_interfaces(interfaces, pin_dir);
    let shown = target.clone();
    let page = move || Ok(metrics::render(&status::gather(&shown)?.attachments));
    let server = endpoint.map(|endpoint| endpoint.serve(page)).transpose()?;
    let names = console::harmless(&interfaces.join(", "));
    console::say(format_args!("ready: {names}: in the kernel, pinned"));
    super::tell_systemd();

    let (start, mut checked, mut errors) = (Instant::now(), Instant::now(), Vec::<Error>::new());
    while !signals::wants_stop() && args.duration.is_none_or(|limit| start.elapsed() < limit) {
        match events.as_mut().map(|events| relay(args, events, &mut outputs)) {
            None => thread::sleep(TICK),
            Some(Ok(())) => {}
            Some(Err(error)) => {
                (events, _) = (None, errors.push(error.context("--events was given up")))
            }
        }
        if checked.elapsed() > CHECK_INTERVAL {
            let has_program = |name: &String| {
                Interface::named(name)
                    .is_ok_and(|it| it.occupants().iter().any(|it| !it.is_helper()))
            };
            if !interfaces.iter().any(has_program) {
                errors.push(Error::msg(format!(
                    "{names}: the programs have been detached, or the interface deleted"
                )));
                break;
            }
            checked = Instant::now();
        }
    }
    drop((server, events));
    errors.extend(outputs.finish().errors);
    let last = status::gather(&target);
    if last.as_ref().is_ok_and(|last| !last.attachments.is_empty()) {
        console::say("the programs stay attached; `xdplane detach` removes them");
    }
    errors.extend(
        last.and_then(
            |last| if plan.takes_stdout() { Ok(()) } else { last.show(args.output.json) },
        )
        .err(),
    );
    errors.iter().for_each(console::error);
    Ok(if errors.is_empty() { Status::Done } else { Status::Failed })
}

fn attach_or_replace(
    args: &RunArgs,
    pin_dir: &Path,
    interfaces: &[String],
    programs: &[Program],
    change: Change<'_>,
) -> Result<(Vec<Pinned>, Outcome)> {
    programs.iter().try_for_each(Program::check_suits_interface)?;
    let (pins, mode) = (PinDir::create(pin_dir)?, args.live.ports.mode());
    let Some(old) = pins.find(&interfaces[0])? else {
        return attach::add(pins, interfaces, mode, programs, change);
    };
    ensure!(
        mode.is_none_or(|mode| mode == old.mode()),
        "{}: its programs are attached in {} mode; to change that, `xdplane detach` them first",
        interfaces[0],
        old.mode()
    );
    attach::swap(pins, &old, interfaces, programs, change)
}

fn format(args: &RunArgs, events: &Events) -> Result<EventFormat> {
    args.output.event_type.iter().try_fold(events.format(), |format, (map, name)| {
        format.record_type(map, name).with_context(|| format!("--event-type {map}={name}"))
    })
}

fn relay(args: &RunArgs, events: &mut Events, outputs: &mut Outputs) -> Result<()> {
    let (before, now) =
        (events.replacements(), || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
    let (batch, now) = (events.next(TICK)?, now());
    batch.iter().for_each(|event| outputs.write_event(event, now));
    if events.replacements() != before {
        outputs.set_event_format(&format(args, events).unwrap_or_else(|error| {
            console::warn(format_args!("since the programs were replaced, {error:#}"));
            events.format()
        }));
    }
    outputs.keep_readers_current();
    Ok(())
}
