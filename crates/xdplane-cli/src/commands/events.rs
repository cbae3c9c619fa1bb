//! `xdplane events`

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use xdplane::attach::{Events, Foreign};
use xdplane::replay::EventFormat;
use xdplane::unstable::map_type::{Class, Operation};
use xdplane::unstable::supervisor::{POLL_INTERVAL, unix_time};
use xdplane::unstable::type_of;
use xdplane::{ErrorKind, Event};

use super::attach::cgroup_programs;
use super::found::{self, Found};
use super::remote::{self, Command, Follow};
use crate::args::{EventsArgs, with_event_types};
use crate::format::numbers::{counted, grouped};
use crate::process::{Exit, console, signals};

const WARNING_INTERVAL: Duration = Duration::from_secs(1);

pub fn events(args: &EventsArgs) -> Result<Exit> {
    let follow =
        Follow { types: args.event_type.clone(), count: args.count, duration: args.duration };
    let (place, mut events) = match found::find(&args.target)? {
        Found::Run(run) => return remote::execute(run, Command::Events(follow), &[]),
        Found::Pinned(_pins, pinned) => (pinned.interface().name().into(), pinned.events()?),
        Found::Filters(_pins, cgroup, all) => {
            (cgroup.path().display().to_string(), cgroup_programs::main_owner(&all)?.events()?)
        }
        Found::Foreign(programs) => (programs.place().into(), listen_to(&programs)?),
    };
    signals::install()?;
    let mut printer =
        Printer::start(&follow, Decoder::new(events.format(), &follow.types)?, &place);
    let outcome = follow_pinned(&mut printer, &mut events);
    printer.finish(events.lost());
    outcome.map(|()| Exit::Done)
}

/// Says what listening does to the loader of the programs.
fn listen_to(programs: &Foreign) -> Result<Events> {
    let mut maps = programs.maps();
    maps.retain(|map| type_of(map).class() == Class::Events);
    ensure!(!maps.is_empty(), "{}: there is no ring buffer or perf event array", programs.place());
    for map in maps {
        let effect = match type_of(&map).allows(Operation::Ring) {
            true => "misses the records that are shown here",
            false => "gets no more records until it opens the map again",
        };
        console::warn_line(&format!("map `{}`: any other reader {effect}", map.name()));
    }
    Ok(programs.events()?)
}

fn follow_pinned(printer: &mut Printer<'_>, events: &mut Events) -> Result<()> {
    let (mut warned_at, mut warned_of) = (Instant::now(), 0);
    while !signals::wants_stop() && !printer.is_done() {
        match events.next(POLL_INTERVAL) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                console::say(error);
                break;
            }
            batch => printer.print(batch?.into_iter().zip(std::iter::repeat(unix_time())))?,
        }
        printer.decoder.update(events.replacements(), || events.format());
        if warned_at.elapsed() >= WARNING_INTERVAL {
            let lost = events.lost();
            if lost > warned_of {
                let lost = counted(lost - warned_of, "event");
                console::warn(format_args!("{lost} lost; --map-size makes a ring larger"));
            }
            (warned_at, warned_of) = (Instant::now(), lost);
        }
    }
    Ok(())
}

/// Prints events as JSON lines, up to the limits that the user has set.
pub struct Printer<'a> {
    pub decoder: Decoder<'a>,
    limits: &'a Follow,
    start: Instant,
    printed: u64,
}

impl<'a> Printer<'a> {
    pub fn start(limits: &'a Follow, decoder: Decoder<'a>, place: &str) -> Self {
        console::say(format_args!("ready: following the events of {place}"));
        Self { decoder, limits, start: Instant::now(), printed: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.limits.count == Some(self.printed)
            || self.limits.duration.is_some_and(|limit| self.start.elapsed() >= limit)
    }

    /// Each event comes with its time since 1970.
    pub fn print(&mut self, events: impl IntoIterator<Item = (Event, Duration)>) -> Result<()> {
        let (mut lines, mut count) = (Vec::new(), 0);
        let room = self.limits.count.map_or(usize::MAX, |limit| (limit - self.printed) as usize);
        for (event, time) in events.into_iter().take(room) {
            self.decoder.format.append_event(&event, time, &mut lines);
            count += 1;
        }
        console::print(&String::from_utf8_lossy(&lines)).map(|()| self.printed += count)
    }

    pub fn finish(self, lost: u64) {
        console::say(format_args!("{}, {} lost", counted(self.printed, "event"), grouped(lost)));
    }
}

/// Applies `--event-type` to the events of whichever programs are running.
pub struct Decoder<'a> {
    pub format: EventFormat,
    types: &'a [(String, String)],
    generation: u64,
}

impl<'a> Decoder<'a> {
    pub fn new(plain: EventFormat, types: &'a [(String, String)]) -> Result<Self> {
        Ok(Self { format: with_event_types(plain, types)?, types, generation: 0 })
    }

    /// Takes the programs' format if their generation has changed, and returns whether it has.
    pub fn update(&mut self, generation: u64, plain: impl FnOnce() -> EventFormat) -> bool {
        let has_changed = std::mem::replace(&mut self.generation, generation) != generation;
        if has_changed {
            self.format = format_after_replacement(plain(), self.types);
        }
        has_changed
    }
}

/// A type that the new programs lack gets a warning, since they are running already.
pub fn format_after_replacement(plain: EventFormat, types: &[(String, String)]) -> EventFormat {
    with_event_types(plain.clone(), types).unwrap_or_else(|error| {
        console::warn(format_args!("since the programs were replaced, {error:#}"));
        plain
    })
}
