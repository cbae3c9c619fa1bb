//! `--watch`: the rates of each second.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::model::{Attached, Report, Totals};
use crate::args::StatusArgs;
use crate::format::numbers::rate;
use crate::process::console::{self, escape};
use crate::process::signals;

const INTERVAL: Duration = Duration::from_secs(1);
/// The longest that a signal goes unnoticed.
const TURN: Duration = Duration::from_millis(50);

/// Goes on from `last` until it is told to stop, and gives the report of that moment.
pub fn watch(
    args: &StatusArgs,
    mut last: Report,
    look: impl Fn() -> Result<Report>,
) -> Result<Report> {
    let (start, mut looked_at) = (Instant::now(), Instant::now());
    let is_over = || args.duration.is_some_and(|duration| start.elapsed() >= duration);
    while !signals::wants_stop() && !console::is_broken() && !is_over() {
        std::thread::sleep(TURN);
        if looked_at.elapsed() < INTERVAL {
            continue;
        }
        let now = look()?;
        let interval = std::mem::replace(&mut looked_at, Instant::now()).elapsed();
        for line in changes(&last, &now, interval) {
            match args.json {
                true => console::say(line),
                false => console::print(&(escape(&line) + "\n"))?,
            }
        }
        last = now;
    }
    look()
}

fn changes(before: &Report, now: &Report, interval: Duration) -> Vec<String> {
    let gone = before.attachments.iter().filter(|old| counterpart(now, old).is_none());
    let mut lines: Vec<_> = gone.map(|old| format!("{}: detached", old.target())).collect();
    for attached in &now.attachments {
        let (target, old) = (attached.target(), counterpart(before, attached));
        lines.extend(match old {
            None => Some(format!("{target}: attached")),
            Some(old) => (version(old) != version(attached)).then(|| format!("{target}: replaced")),
        });
        let cgroups = old.and_then(|old| old.cgroup.as_ref()).zip(attached.cgroup.as_ref());
        lines.extend(cgroups.into_iter().flat_map(|(old, new)| new.changes(old, interval)));
        let totals = old.and_then(|old| old.totals.as_ref()).zip(attached.totals.as_ref());
        lines.extend(totals.map(|(old, new)| format!("{target}: {}", rates(old, new, interval))));
    }
    lines
}

fn version(attached: &Attached) -> (Option<u32>, Option<u64>) {
    (attached.id, attached.run.as_ref().map(|run| run.replacements))
}

fn counterpart<'a>(report: &'a Report, attached: &Attached) -> Option<&'a Attached> {
    let mut all = report.attachments.iter();
    all.find(|it| it.target() == attached.target() && it.mode == attached.mode)
}

/// Counters start again after a detach and an attach.
fn rates(old: &Totals, new: &Totals, interval: Duration) -> String {
    let more = |old: u64, new: u64| new.checked_sub(old).unwrap_or(new);
    let mut parts = vec![rate(more(old.packets, new.packets), interval)];
    for (old, new) in [(&old.verdicts, &new.verdicts), (&old.lost, &new.lost)] {
        let moved = new.iter().map(|(name, count)| (name, more(old.get(name), count)));
        let moved = moved.filter(|&(_, count)| count > 0);
        parts.extend(moved.map(|(name, count)| format!("{name} {}", rate(count, interval))));
    }
    parts.join(", ")
}
