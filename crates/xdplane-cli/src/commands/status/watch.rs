//! `--watch`: the rates of each second.

use std::time::{Duration, Instant};

use anyhow::Result;
use xdplane::Direction;
use xdplane::unstable::supervisor::POLL_INTERVAL;
use xdplane::unstable::supervisor::query::Query;
use xdplane::unstable::supervisor::status::{CgroupStatus, Owner, Status, TargetStatus, Totals};

use crate::args::StatusArgs;
use crate::format::numbers::rate;
use crate::process::console::{self, escape};
use crate::process::signals;

const INTERVAL: Duration = Duration::from_secs(1);

/// Shows what changes after `last`, until it is told to stop.
pub fn watch(args: &StatusArgs, mut last: Status, query: &Query) -> Result<()> {
    let (start, mut gathered_at) = (Instant::now(), Instant::now());
    let is_over = || args.duration.is_some_and(|duration| start.elapsed() >= duration);
    while !signals::wants_stop() && !console::is_broken() && !is_over() {
        std::thread::sleep(POLL_INTERVAL);
        if gathered_at.elapsed() < INTERVAL {
            continue;
        }
        let now = query.gather()?;
        let interval = std::mem::replace(&mut gathered_at, Instant::now()).elapsed();
        for line in changes(&last, &now, interval) {
            match args.json {
                true => console::say(line),
                false => console::print(&(escape(&line) + "\n"))?,
            }
        }
        last = now;
    }
    Ok(())
}

fn changes(before: &Status, now: &Status, interval: Duration) -> Vec<String> {
    let gone = before.attachments.iter().filter(|old| counterpart(now, old).is_none());
    let mut lines: Vec<_> = gone.map(|old| format!("{}: detached", old.target())).collect();
    for attached in &now.attachments {
        let (target, old) = (attached.target(), counterpart(before, attached));
        lines.extend(match old {
            None => Some(format!("{target}: attached")),
            Some(old) => (version(old) != version(attached)).then(|| format!("{target}: replaced")),
        });
        let cgroups = old.and_then(|old| old.cgroup.as_ref()).zip(attached.cgroup.as_ref());
        lines.extend(cgroups.into_iter().flat_map(|(old, new)| cgroup_changes(old, new, interval)));
        let totals = old.and_then(|old| old.totals.as_ref()).zip(attached.totals.as_ref());
        lines.extend(totals.map(|(old, new)| format!("{target}: {}", rates(old, new, interval))));
    }
    lines
}

fn version(attached: &TargetStatus) -> (Option<u32>, Option<u64>) {
    (attached.id, attached.run.as_ref().map(|run| run.replacements))
}

fn counterpart<'a>(status: &'a Status, attached: &TargetStatus) -> Option<&'a TargetStatus> {
    // Several tools can have tc programs on one interface.
    let identity = |it: &TargetStatus| match it.hooks.first() {
        Some(first) if first.is_tc() && it.owner == Owner::Other => (None, Some(first.clone())),
        _ => (it.mode.clone(), None),
    };
    let mut all = status.attachments.iter();
    all.find(|it| it.target() == attached.target() && identity(it) == identity(attached))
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

/// Whether other programs are in effect, and a meter's rates.
fn cgroup_changes(old: &CgroupStatus, new: &CgroupStatus, interval: Duration) -> Vec<String> {
    let mut lines = Vec::new();
    let hooks = [[&old.ingress, &new.ingress], [&old.egress, &new.egress]];
    for (direction, hooks) in Direction::BOTH.map(|it| it.to_string()).iter().zip(hooks) {
        let [before, now] = hooks.map(|it| Vec::from_iter(it.effective.iter().map(|it| it.id)));
        lines.extend((before != now).then(|| format!("the {direction} programs have changed")));
        let packets = |status: &CgroupStatus| {
            let rows = status.traffic.as_ref()?.iter().filter(|row| row.direction == *direction);
            Some(rows.map(|row| row.packets).fold(0, u64::saturating_add))
        };
        let more = packets(new).zip(packets(old)).map(|(new, old)| new.saturating_sub(old));
        lines.extend(more.map(|more| format!("{direction} {}", rate(more, interval))));
    }
    lines.iter().map(|line| format!("{}: {line}", new.cgroup)).collect()
}
