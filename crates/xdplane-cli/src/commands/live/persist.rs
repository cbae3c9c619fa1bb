//! `xdplane run --persist`: a pinned attachment, and a process that reports on it.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Error, Result, bail};
use xdplane::Engine;
use xdplane::attach::{Events, Interface, PinDir, Pinned};
use xdplane::replay::EventFormat;

use super::TICK;
use crate::args::{RunArgs, TargetArgs, with_event_types};
use crate::commands::attach;
use crate::commands::status::Watched;
use crate::load::change::{Change, Outcome};
use crate::load::program::Program;
use crate::metrics::{self, Endpoint};
use crate::output::{self, Outputs, Plan};
use crate::process::{Exit, console, signals};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub fn run(
    args: &RunArgs,
    interfaces: &[String],
    programs: &[Program],
    change: Change<'_>,
    plan: &Plan,
) -> Result<Exit> {
    let pin_dir = args.live.pin_dir.as_deref().unwrap_or(Path::new(PinDir::DEFAULT));
    let endpoint = args.live.metrics.map(Endpoint::bind).transpose()?;
    output::check_all(plan)?;
    let mut format = None;
    let check = |engine: &Engine| args.output.event_format(engine).map(|it| format = Some(it));
    let (all, outcome) = attach_or_replace(args, pin_dir, interfaces, programs, change, check)?;
    all.iter().filter(|_| args.live.ports.promiscuous).try_for_each(Pinned::set_promiscuous)?;
    all.iter().flat_map(Pinned::notes).for_each(|note| console::warn(console::escape(note)));
    outcome.lines().for_each(console::say);
    // Holding them would keep the maps of programs that have since been replaced.
    drop(all);

    let watched = Watched::new(&TargetArgs::of_interfaces(interfaces, pin_dir))?;
    let mut outputs = Outputs::open(plan, None, format.as_ref())?;
    let mut follower = Follower { args, pin_dir, events: None, first_gap: None };
    follower.start(&watched.interfaces()?, &mut outputs);
    let shown = watched.clone();
    let page = move || Ok(metrics::render(&shown.gather()?));
    let server = endpoint.map(|endpoint| endpoint.serve(page)).transpose()?;
    let names = console::escape(&interfaces.join(", "));
    console::say(format_args!("ready: {names}: in the kernel, pinned"));
    super::tell_systemd();

    let (start, mut checked, mut errors) = (Instant::now(), Instant::now(), Vec::<Error>::new());
    while !signals::wants_stop() && args.duration.is_none_or(|limit| start.elapsed() < limit) {
        follower.turn(&mut outputs);
        if checked.elapsed() > CHECK_INTERVAL {
            let mut left = watched.interfaces()?;
            left.retain(|interface| interface.occupants().iter().any(|it| !it.is_helper()));
            if left.is_empty() {
                errors.push(Error::msg(format!(
                    "{names}: the programs have been detached, or the interface deleted"
                )));
                break;
            }
            follower.start(&left, &mut outputs);
            checked = Instant::now();
        }
    }
    drop((server, follower.events));
    errors.extend(follower.first_gap.into_iter().chain(outputs.finish().errors));
    let last = watched.gather();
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
    Ok(if errors.is_empty() { Exit::Done } else { Exit::Failed })
}

fn attach_or_replace(
    args: &RunArgs,
    pin_dir: &Path,
    interfaces: &[String],
    programs: &[Program],
    change: Change<'_>,
    check: impl FnOnce(&Engine) -> Result<()>,
) -> Result<(Vec<Pinned>, Outcome)> {
    programs.iter().try_for_each(Program::check_suits_interface)?;
    let (pins, mode) = (PinDir::create(pin_dir)?, args.live.ports.mode());
    let Some(old) = pins.find(&interfaces[0])? else {
        return attach::add(pins, interfaces, mode, programs, change, check);
    };
    for name in interfaces {
        let present = pins.find(name)?.map(|pinned| pinned.mode());
        if let Some(present) = present.filter(|&it| mode.is_some_and(|mode| mode != it)) {
            bail!(
                "{name}: its programs are attached in {present} mode; \
                 to change that, `xdplane detach` them first"
            );
        }
    }
    attach::swap(pins, &old, interfaces, programs, change, check)
}

/// Writes `--events`, whenever no other process is following them.
struct Follower<'a> {
    args: &'a RunArgs,
    pin_dir: &'a Path,
    events: Option<Events>,
    first_gap: Option<Error>,
}

impl Follower<'_> {
    fn start(&mut self, interfaces: &[Interface], outputs: &mut Outputs) {
        let is_due = self.args.output.events.is_some() && self.events.is_none();
        let Some(interface) = interfaces.first().filter(|_| is_due) else { return };
        let pinned = attach::find(interface.name(), self.pin_dir);
        match pinned.and_then(|(_pins, pinned)| Ok(pinned.events()?)) {
            Ok(events) => {
                outputs.set_event_format(&format(self.args, &events));
                self.events = Some(events);
            }
            Err(error) => self.miss(error),
        }
    }

    fn turn(&mut self, outputs: &mut Outputs) {
        let Some(events) = &mut self.events else { return thread::sleep(TICK) };
        let before = events.replacements();
        let batch = match events.next(TICK) {
            Ok(batch) => batch,
            Err(error) => return self.miss(error.into()),
        };
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        batch.iter().for_each(|event| outputs.write_event(event, now));
        if events.replacements() != before {
            outputs.set_event_format(&format(self.args, events));
        }
        outputs.keep_readers_current();
    }

    fn miss(&mut self, error: Error) {
        self.events = None;
        self.first_gap.get_or_insert_with(|| {
            console::warn(format_args!("--events will go on when it can: {error:#}"));
            error.context("--events may lack some")
        });
    }
}

fn format(args: &RunArgs, events: &Events) -> EventFormat {
    with_event_types(events.format(), &args.output.event_type).unwrap_or_else(|error| {
        console::warn(format_args!("since the programs were replaced, {error:#}"));
        events.format()
    })
}
