//! Compares what a step's packets did with what the spec expects.

use std::collections::BTreeMap;
use std::fmt::Display;

use xdplane_abi::verdict::xdp;

use super::comparison::{self, Comparison};
use super::frame::Checksums;
use super::node::Node;
use super::{FORMAT, Failure, results};
use crate::engine::Captured;
use crate::{Engine, Event, Fault, Outcome, Result, TimerRun, Unknown};

pub(super) const ON_PACKETS: &str = "verdict verdicts code mark priority tstamp redirect clones tunnel packet checksums fault events";
const ON_STATE: &str = "maps absent globals";

/// Finds the mistakes that show without a program.
pub(super) fn check(expect: &Node) -> Result<()> {
    expect.only(&format!("{ON_PACKETS} {ON_STATE}"))?;
    ON_STATE.split(' ').try_for_each(|key| expect.table(key).map(drop))?;
    expect.get("verdict").map(|node| verdict(node, node.string()?)).transpose()?;
    results::check(expect)?;
    expect.get("checksums").map(Checksums::read).transpose()?;
    for count in expect.table("verdicts")? {
        verdict(count, &count.key).and(comparison::is_met(count, 0))?;
    }
    match expect.get("events") {
        Some(count) if is_count(count) => _ = comparison::is_met(count, 0)?,
        events => {
            for event in events.map_or(&[][..], Node::items) {
                event.only("map value data text")?;
            }
        }
    }
    if let Some(packet) = expect.get("packet") {
        packet.entries()?;
        Checker::new([packet; 2], FORMAT).fields(packet, "", [Captured::whole(&[]); 2])?;
    }
    Ok(())
}

fn is_count(events: &Node) -> bool {
    events.number().is_ok() || Comparison::of(events).is_some()
}

fn verdict(node: &Node, text: &str) -> Result<&'static str> {
    let name = text.to_uppercase();
    let known = xdp::NAMES.into_iter().find(|&known| known == name.trim_start_matches("XDP_"));
    known.ok_or_else(|| node.unknown("verdict", text, xdp::NAMES.into_iter()))
}

/// What a step's packets did, taken together.
#[derive(Default)]
pub(super) struct Totals {
    pub verdicts: BTreeMap<&'static str, u64>,
    pub events: Vec<Event>,
    pub event_count: usize,
}

impl Totals {
    pub fn add_events<'a>(&mut self, events: impl Iterator<Item = &'a Event>) {
        // Further events are only counted.
        const MAX_EVENTS: usize = 10_000;
        for event in events {
            self.event_count += 1;
            self.events.extend((self.event_count <= MAX_EVENTS).then(|| event.clone()));
        }
    }
}

pub(super) struct Checker<'a> {
    /// The test, then the spec.
    pub scopes: [&'a Node; 2],
    pub format: u64,
    pub failures: Vec<Failure>,
}

impl<'a> Checker<'a> {
    pub fn new(scopes: [&'a Node; 2], format: u64) -> Self {
        Self { scopes, format, failures: Vec::new() }
    }

    pub fn has_failed(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn fail(&mut self, node: &Node, what: &str, expected: impl ToString, found: impl ToString) {
        let (expected, found) = (expected.to_string(), found.to_string());
        let message = format!("{}: {what}: expected {expected}, found {found}", node.place());
        self.failures.push(Failure { line: node.line, message });
    }

    pub fn cannot_tell(&mut self, node: &Node, what: &str, why: impl Display) {
        let message = format!("{}: {what}: unknown: {why}", node.place());
        self.failures.push(Failure { line: node.line, message });
    }

    pub fn number(&mut self, node: &Node, what: &str, found: u64) -> Result<()> {
        if !comparison::is_met(node, found)? {
            self.fail(node, what, node.number().map_or(node.text(), |it| it.to_string()), found);
        }
        Ok(())
    }

    /// `number` is the packet's among several.
    pub fn packet(
        &mut self,
        step: &Node,
        number: Option<u64>,
        sent: Captured<'_>,
        outcome: &Outcome,
    ) -> Result<()> {
        let which = number.map(|number| format!("packet {number}: ")).unwrap_or_default();
        let expected = |key| step.get("expect")?.get(key);
        // A spec describes its own host, which has no routes unless it gives some, and no sockets.
        if let Some(unknown) = outcome.unknowns().iter().find(|it| !it.cause.suits_bare_host()) {
            self.cannot_tell(
                step.get("packet").unwrap_or(step),
                &format!("{which}result"),
                unknown,
            );
            return Ok(());
        }
        let at = step.get("packet").unwrap_or(step);
        self.fault(at, &format!("{which}fault"), expected("fault"), outcome.any_fault())?;
        if let Some(node) = expected("verdict") {
            let wanted = verdict(node, node.string()?)?;
            if wanted != outcome.verdict().name() {
                self.fail(node, &format!("{which}verdict"), wanted, outcome.verdict());
            }
        }
        self.results(step, &which, outcome)?;
        let left = Captured { bytes: outcome.data(), len: outcome.original_len() };
        expected("packet").map_or(Ok(()), |node| self.fields(node, &which, [sent, left]))?;
        self.checksums(step, &which, sent, outcome)
    }

    /// Checks the callbacks that ran as a step's `advance` moved the clock.
    pub fn advance(
        &mut self,
        step: &Node,
        runs: &[TimerRun],
        missed: Option<Unknown>,
    ) -> Result<()> {
        let at = step.get("advance").unwrap_or(step);
        let mut unknowns = missed.iter().chain(runs.iter().flat_map(TimerRun::unknowns));
        if let Some(unknown) = unknowns.find(|it| !it.cause.suits_bare_host()) {
            self.cannot_tell(at, "timers", unknown);
            return Ok(());
        }
        // In a step with packets, it is those that are expected to fault.
        let expected = step.get("expect").and_then(|it| it.get("fault"));
        let expected = expected.filter(|_| step.get("packet").is_none());
        self.fault(at, "fault", expected, runs.iter().find_map(TimerRun::fault))
    }

    /// A fault that was not expected is reported `at` that node.
    fn fault(
        &mut self,
        at: &Node,
        what: &str,
        expected: Option<&Node>,
        found: Option<&Fault>,
    ) -> Result<()> {
        match (expected, found.map(ToString::to_string)) {
            (None, None) => {}
            (None, Some(fault)) => self.fail(at, what, "none", fault),
            (Some(node), Some(fault)) if fault.contains(node.string()?) => {}
            (Some(node), fault) => {
                self.fail(node, what, format!("{:?}", node.text()), fault.unwrap_or("none".into()));
            }
        }
        Ok(())
    }

    pub fn step(&mut self, expect: &Node, engine: &Engine, totals: &Totals) -> Result<()> {
        if let Some(counts) = expect.get("verdicts") {
            let (mut expected, mut holds) = (BTreeMap::new(), true);
            for count in counts.entries()? {
                let name = verdict(count, &count.key)?;
                holds &=
                    comparison::is_met(count, totals.verdicts.get(name).copied().unwrap_or(0))?;
                expected.insert(name, count.number().map_or(count.text(), |it| it.to_string()));
            }
            if !holds || totals.verdicts.keys().any(|name| !expected.contains_key(name)) {
                expected.retain(|_, count| count != "0");
                self.fail(counts, "verdicts", braced(&expected), braced(&totals.verdicts));
            }
        }
        match expect.get("events") {
            Some(count) if is_count(count) => {
                self.number(count, "events", totals.event_count as u64)?
            }
            Some(events) => self.events(events, engine, totals)?,
            None => {}
        }
        self.state(expect, engine)
    }
}

fn braced(counts: &BTreeMap<&str, impl Display>) -> String {
    let counts = counts.iter().map(|(name, count)| format!("{name}={count}"));
    format!("{{{}}}", counts.collect::<Vec<_>>().join(", "))
}
