//! `xdplane run --persist`: a pinned attachment, and a process that reports on it.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Error, Result, anyhow, bail};
use xdplane::Engine;
use xdplane::attach::{Events, HookProgram, Interface, Mode, PinDir, Pinned};
use xdplane::unstable::supervisor::query::Query;
use xdplane::unstable::supervisor::{POLL_INTERVAL, unix_time};

use crate::args::RunArgs;
use crate::commands::attach::change::{Change, Outcome};
use crate::commands::events::format_after_replacement;
use crate::commands::{attach, status};
use crate::output::{self, Outputs, Plan};
use crate::process::{self, Exit, console, signals};

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub fn run(
    args: &RunArgs,
    interfaces: &[String],
    change: &Change<'_>,
    plan: &Plan,
) -> Result<Exit> {
    let pin_dir = args.live.pin_dir.as_deref().unwrap_or(Path::new(PinDir::DEFAULT));
    let metrics = status::bind_metrics(args.live.metrics)?;
    output::check_all(plan)?;
    let mut format = None;
    let selection = args.live.exported.selection();
    let check = |engine: &Engine| {
        status::check_exportable(&selection, engine)?;
        args.output.event_format(engine).map(|it| format = Some(it))
    };
    let (all, outcome) = attach_or_replace(args, pin_dir, interfaces, change, check)?;
    all.iter().filter(|_| args.live.ports.promiscuous).try_for_each(Pinned::set_promiscuous)?;
    all.iter().flat_map(Pinned::notes).for_each(|note| console::warn_line(note));
    outcome.lines().for_each(console::say);
    // Holding them would keep the maps of programs that have since been replaced.
    drop(all);

    let query = Query::new(interfaces, None, pin_dir, console::warn_line)?;
    let mut outputs = Outputs::open(plan, None, format.as_ref())?;
    let mut writer = EventWriter { args, pin_dir, events: None, first_gap: None };
    writer.start(&query.remaining_interfaces()?, &mut outputs);
    let (names, served) = (interfaces.join(", "), query.clone().measuring(selection));
    let server = status::serve_metrics(metrics, move || served.gather())?;
    process::announce_ready(&format!("{names}: in the kernel, pinned"));

    let (start, mut checked, mut errors) = (Instant::now(), Instant::now(), Vec::new());
    while !signals::wants_stop() && args.duration.is_none_or(|limit| start.elapsed() < limit) {
        writer.poll(&mut outputs);
        if checked.elapsed() > CHECK_INTERVAL {
            let mut left = query.remaining_interfaces()?;
            left.retain(|interface| has_programs(interface, pin_dir));
            if left.is_empty() {
                errors.push(anyhow!(
                    "{names}: the programs have been detached, or the interface deleted"
                ));
                break;
            }
            writer.start(&left, &mut outputs);
            checked = Instant::now();
        }
    }
    drop((server, writer.events));
    errors.extend(writer.first_gap.into_iter().chain(outputs.finish().errors));
    let shown = query.gather().map_err(Error::from).and_then(|last| {
        if !last.attachments.is_empty() {
            console::say("the programs stay attached; `xdplane detach` removes them");
        }
        if plan.takes_stdout() { Ok(()) } else { status::show(&last, args.output.json) }
    });
    errors.extend(shown.err());
    errors.iter().for_each(console::error);
    Ok(if errors.is_empty() { Exit::Done } else { Exit::Failed })
}

/// Only the pins tell xdplane's tc programs from those of other tools.
fn has_programs(interface: &Interface, pin_dir: &Path) -> bool {
    interface.occupants().iter().any(|it| !it.is_helper())
        || attach::find(interface.name(), pin_dir).is_ok()
}

fn attach_or_replace(
    args: &RunArgs,
    pin_dir: &Path,
    interfaces: &[String],
    change: &Change<'_>,
    check: impl FnOnce(&Engine) -> Result<()>,
) -> Result<(Vec<Pinned>, Outcome)> {
    let (pins, mode) = (PinDir::create(pin_dir)?, args.live.ports.mode());
    let Some(old) = pins.find(&interfaces[0])? else {
        return attach::attach_pinned(pins, interfaces, mode, change, check);
    };
    for name in interfaces {
        let pinned = pins.find(name)?;
        let mut present = pinned.iter().flat_map(Pinned::hooks).map(HookProgram::mode);
        let differs =
            |it: &Mode| mode.is_some_and(|mode| mode != *it && mode.is_for_tc() == it.is_for_tc());
        if let Some(present) = present.find(differs) {
            bail!(
                "{name}: its programs are attached in {present} mode; \
                 to change that, `xdplane detach` them first"
            );
        }
    }
    attach::replace_pinned(pins, &old, interfaces, change, check)
}

/// Writes `--events`, whenever they can be followed.
struct EventWriter<'a> {
    args: &'a RunArgs,
    pin_dir: &'a Path,
    events: Option<Events>,
    first_gap: Option<Error>,
}

impl EventWriter<'_> {
    fn start(&mut self, interfaces: &[Interface], outputs: &mut Outputs) {
        let is_due = self.args.output.events.is_some() && self.events.is_none();
        let Some(interface) = interfaces.first().filter(|_| is_due) else { return };
        let types = &self.args.output.event_type;
        let pinned = attach::find(interface.name(), self.pin_dir);
        match pinned.and_then(|(_pins, pinned)| Ok(pinned.events()?)) {
            Ok(events) => {
                outputs.set_event_format(&format_after_replacement(events.format(), types));
                self.events = Some(events);
            }
            Err(error) => self.note_gap(error),
        }
    }

    fn poll(&mut self, outputs: &mut Outputs) {
        let Some(events) = &mut self.events else { return thread::sleep(POLL_INTERVAL) };
        let types = &self.args.output.event_type;
        let before = events.replacements();
        let batch = match events.next(POLL_INTERVAL) {
            Ok(batch) => batch,
            Err(error) => return self.note_gap(error.into()),
        };
        let now = unix_time();
        batch.iter().for_each(|event| outputs.write_event(event, now));
        if events.replacements() != before {
            outputs.set_event_format(&format_after_replacement(events.format(), types));
        }
        outputs.flush_if_live();
    }

    fn note_gap(&mut self, error: Error) {
        self.events = None;
        self.first_gap.get_or_insert_with(|| {
            console::warn(format_args!("--events will go on when it can: {error:#}"));
            error.context("--events may lack some")
        });
    }
}
