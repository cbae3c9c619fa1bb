//! One step of a test: the clock moves, maps change, packets run, and the results are checked.

use std::path::Path;
use std::time::Duration;

use super::expect::{self, Checker, Totals};
use super::node::Node;
use super::packets::Packets;
use super::setup;
use crate::engine::Captured;
use crate::{Direction, Engine, Outcome, Result, TimerRun};

/// The keys that make a test a step of its own.
pub(super) const KEYS: &str = "advance packet direction repeat interval expect";
/// A step that stands apart may also change maps, and have its packets arrive elsewhere.
pub(super) const OWN_KEYS: &str = "maps map_files map_field remove ifindex queue";

const MAX_REPEAT: u64 = 10_000_000;

#[derive(Debug)]
pub(super) struct Step {
    node: Node,
    /// Whether its `maps` are the test's, which are filled already.
    is_whole_test: bool,
    advance: Duration,
    packets: Packets,
    direction: Option<Direction>,
    repeat: u64,
    interval: Duration,
}

/// Runs a packet in a direction, if that is known.
pub(super) type Runner<'a> =
    &'a mut dyn FnMut(&mut Engine, Captured<'_>, Option<Direction>) -> Result<Outcome>;

fn duration(node: Option<&Node>) -> Result<Duration> {
    let Some(node) = node else { return Ok(Duration::ZERO) };
    humantime::parse_duration(&node.text()).map_err(|_| {
        node.error(format!("`{}` must be a time such as \"250ms\" or \"2s\"", node.key))
    })
}

fn direction(node: &Node) -> Result<Direction> {
    let name = node.string()?;
    let known = Direction::BOTH.into_iter().find(|it| it.to_string() == name);
    known.ok_or_else(|| {
        node.error(format!("`direction` is \"ingress\" or \"egress\", not `{name}`"))
    })
}

impl Step {
    pub fn read(node: &Node, folder: &Path, is_whole_test: bool) -> Result<Self> {
        let packet = node.get("packet");
        let direction = node.get("direction").map(direction).transpose()?;
        let packets =
            packet.map(|it| Packets::read(it, folder, direction.is_some())).transpose()?;
        let repeat = node.get("repeat").map(Node::number).transpose()?.unwrap_or(1);
        if !(1..=MAX_REPEAT).contains(&repeat) {
            return Err(node.error(format!("`repeat` must be from 1 to {MAX_REPEAT}")));
        }
        let timers_may_fire = node.get("advance").is_some();
        let on_timers = |key: &&str| timers_may_fire && matches!(*key, "fault" | "events");
        let on_packets = expect::ON_PACKETS.split(' ').filter(|key| !on_timers(key));
        let on_packets = on_packets.map(|key| node.get("expect")?.get(key));
        let mut needy = on_packets
            .chain(["repeat", "interval", "direction"].map(|key| node.get(key)))
            .flatten();
        if let Some(key) = needy.next().filter(|_| packet.is_none()) {
            return Err(key.error(format!("`{}` needs a `packet` in the same step", key.key)));
        }
        node.get("expect").map(expect::check).transpose()?;
        setup::arrival(node)?;
        Ok(Self {
            node: node.clone(),
            is_whole_test,
            advance: duration(node.get("advance"))?,
            packets: packets.unwrap_or_default(),
            direction,
            repeat,
            interval: duration(node.get("interval"))?,
        })
    }

    pub fn expects_something(&self) -> bool {
        // An empty list expects nothing to be there, while an empty table checks nothing.
        let is_empty = |node: &Node| {
            node.entries().is_ok_and(<[_]>::is_empty)
                && !matches!(&*node.key, "redirect" | "tunnel")
        };
        self.node.table("expect").is_ok_and(|entries| !entries.iter().all(is_empty))
    }

    pub fn expects_fault(&self) -> bool {
        self.node.get("expect").is_some_and(|expect| expect.get("fault").is_some())
    }

    pub fn run(
        &self,
        folder: &Path,
        engine: &mut Engine,
        clock: &mut Duration,
        checker: &mut Checker<'_>,
        run: Runner<'_>,
    ) -> Result<()> {
        *clock = clock.saturating_add(self.advance);
        let (mut totals, mut number, worker) = (Totals::default(), 0, &mut engine.workers[0]);
        worker.set_time(*clock);
        let fired = worker.take_timers();
        checker.advance(&self.node, &fired, worker.missed_timers())?;
        if checker.has_failed() {
            return Ok(());
        }
        totals.add_events(fired.iter().flat_map(TimerRun::events));
        if !self.is_whole_test {
            setup::fill_maps(&self.node, folder, engine)?;
        }
        let (interface, queue) = setup::arrival(&self.node)?;
        let at = self.node.get("ifindex").or(self.node.get("queue")).unwrap_or(&self.node);
        at.check(engine.receive_on(interface, queue))?;
        let local = setup::local(checker.scopes)?;
        let packets = self.packets.seen_by(engine, &local)?;
        let is_several = self.repeat > 1 || packets.len() > 1;
        for pass in 0..self.repeat {
            *clock = clock.saturating_add(if pass > 0 { self.interval } else { Duration::ZERO });
            let start = *clock;
            for (after, frame, len, mark) in packets.iter() {
                *clock = start.saturating_add(*after).max(*clock);
                engine.workers[0].set_time(*clock);
                let marked = mark.map(Direction::of_mark).or_else(|| local.direction_of(frame));
                let direction = self.direction_on(engine, marked)?;
                let sent = Captured { bytes: frame, len: *len as u32 };
                let outcome = self.node.check(run(engine, sent, direction))?;
                number += 1;
                checker.packet(&self.node, is_several.then_some(number), sent, &outcome)?;
                if checker.has_failed() {
                    return Ok(());
                }
                *totals.verdicts.entry(outcome.verdict().name()).or_default() += 1;
                totals.add_events(outcome.all_events());
            }
        }
        self.node.get("expect").map_or(Ok(()), |expect| checker.step(expect, engine, &totals))
    }

    /// Which way a packet goes. One that would meet no program would test nothing.
    fn direction_on(
        &self,
        engine: &Engine,
        marked: Option<Direction>,
    ) -> Result<Option<Direction>> {
        match self.direction.or(marked.filter(|_| engine.has_tc())) {
            Some(direction) if !engine.workers[0].directions.contains(&direction) => {
                Err(self.node.get("direction").unwrap_or(&self.node).error(format!(
                    "no program sees {direction} packets; place a tc program with \
                     hook.FUNCTION = \"tc-{direction}\""
                )))
            }
            direction => Ok(direction),
        }
    }
}
