//! `xdplane events`

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use xdplane::attach::Events;
use xdplane::replay::EventFormat;
use xdplane::{ErrorKind, Event};

use super::filters;
use crate::args::{EventsArgs, Target, with_event_types};
use crate::format::numbers::{counted, grouped};
use crate::process::{Exit, console, signals};

/// The longest that a signal, a replacement or a perf record goes unnoticed.
const TURN: Duration = Duration::from_millis(50);
const WARNING_INTERVAL: Duration = Duration::from_secs(1);

pub fn events(args: &EventsArgs) -> Result<Exit> {
    signals::install()?;
    let pin_dir = args.target.pin_dir();
    let (place, events) = match args.target.get()? {
        Target::Interface(name) => (name.into(), super::find(name, pin_dir)?.1.events()?),
        Target::Cgroup(target) => {
            let all = filters::find(target, pin_dir)?.2;
            let filter = filters::sole_owner(&Vec::from_iter(&all));
            let filter = filter.ok_or_else(|| anyhow::anyhow!(filters::undecided(&all)))?;
            (target.path.to_string_lossy(), filter.events()?)
        }
    };
    let format = with_event_types(events.format(), &args.event_type)?;
    console::say(format_args!("ready: following the events of {place}"));
    let mut follower = Follower { args, events, format, replacements: 0, written: 0 };
    let outcome = follower.follow();
    let (written, lost) = (counted(follower.written, "event"), grouped(follower.events.lost()));
    console::say(format_args!("{written}, {lost} lost"));
    outcome.map(|()| Exit::Done)
}

struct Follower<'a> {
    args: &'a EventsArgs,
    events: Events,
    format: EventFormat,
    /// Those that `format` knows of.
    replacements: u64,
    written: u64,
}

impl Follower<'_> {
    fn follow(&mut self) -> Result<()> {
        let (start, most) = (Instant::now(), self.args.count.unwrap_or(u64::MAX));
        let is_over = || self.args.duration.is_some_and(|duration| start.elapsed() >= duration);
        let (mut warned_at, mut warned_of) = (start, 0);
        while !signals::wants_stop() && !is_over() && self.written < most {
            match self.events.next(TURN) {
                Ok(batch) => {
                    self.write(&batch[..batch.len().min((most - self.written) as usize)])?
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    console::say(error);
                    break;
                }
                Err(error) => return Err(error.into()),
            }
            self.keep_format_current();
            if warned_at.elapsed() >= WARNING_INTERVAL {
                let lost = self.events.lost();
                if lost > warned_of {
                    let lost = counted(lost - warned_of, "event");
                    console::warn(format_args!("{lost} lost; --map-size makes a ring larger"));
                }
                (warned_at, warned_of) = (Instant::now(), lost);
            }
        }
        Ok(())
    }

    fn write(&mut self, batch: &[Event]) -> Result<()> {
        let (now, mut lines) = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(), Vec::new());
        batch.iter().try_for_each(|event| self.format.write_event(event, now, &mut lines))?;
        console::print(&String::from_utf8_lossy(&lines))?;
        self.written += batch.len() as u64;
        Ok(())
    }

    fn keep_format_current(&mut self) {
        if self.replacements != self.events.replacements() {
            self.replacements = self.events.replacements();
            let format = with_event_types(self.events.format(), &self.args.event_type);
            self.format = format.unwrap_or_else(|error| {
                console::warn(format_args!("since the programs were replaced, {error:#}"));
                self.events.format()
            });
        }
    }
}
