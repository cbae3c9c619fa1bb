//! Compares what a step's packets did with what the spec expects.

use std::collections::BTreeMap;

use xdplane_abi::verdict::xdp;
use xdplane_object::value::short_hex;

use super::node::Node;
use super::{Failure, build, headers, tc};
use crate::engine::Captured;
use crate::packet::fields::HEADERS;
use crate::packet::headers::{changes, decode, payload};
use crate::{Engine, Event, Fault, Outcome, Result, TimerRun, Unknown};

pub(super) const ON_PACKETS: &str =
    "verdict verdicts code mark priority redirect clones packet fault events";
const ON_STATE: &str = "maps absent globals";
const PACKET_KEYS: &str = "payload text length hex unchanged";

/// Finds the mistakes that show without a program.
pub(super) fn check(expect: &Node) -> Result<()> {
    expect.only(&format!("{ON_PACKETS} {ON_STATE}"))?;
    ON_STATE.split(' ').try_for_each(|key| expect.table(key).map(drop))?;
    expect.get("verdict").map(|node| verdict(node, node.string()?)).transpose()?;
    tc::check(expect)?;
    for count in expect.table("verdicts")? {
        verdict(count, &count.key).and(count.number())?;
    }
    for event in expect.get("events").map_or(&[][..], Node::items) {
        event.only("map value data text")?;
    }
    if let Some(packet) = expect.get("packet") {
        packet.entries()?;
        Checker::new([packet; 2]).fields(packet, "", [Captured::whole(&[]); 2])?;
    }
    Ok(())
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
    pub failures: Vec<Failure>,
}

impl<'a> Checker<'a> {
    pub fn new(scopes: [&'a Node; 2]) -> Self {
        Self { scopes, failures: Vec::new() }
    }

    pub fn has_failed(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn fail(&mut self, node: &Node, what: &str, expected: impl ToString, found: impl ToString) {
        let (expected, found) = (expected.to_string(), found.to_string());
        let message = format!("{}: {what}: expected {expected}, found {found}", node.place());
        self.failures.push(Failure { line: node.line, message });
    }

    fn cannot_tell(&mut self, node: &Node, what: &str, why: impl std::fmt::Display) {
        let message = format!("{}: {what}: unknown: {why}", node.place());
        self.failures.push(Failure { line: node.line, message });
    }

    fn same<T: PartialEq + ToString>(&mut self, node: &Node, what: &str, expected: T, found: T) {
        if expected != found {
            self.fail(node, what, expected, found);
        }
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
        step.get("expect").map_or(Ok(()), |expect| self.tc_results(expect, &which, outcome))?;
        let left = Captured { bytes: outcome.data(), len: outcome.original_len() };
        expected("packet").map_or(Ok(()), |node| self.fields(node, &which, [sent, left]))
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

    fn fields(&mut self, packet: &Node, which: &str, frames: [Captured<'_>; 2]) -> Result<()> {
        let [Captured { bytes: sent, len: sent_len }, Captured { bytes: frame, len }] = frames;
        for (path, node) in packet.leaves() {
            let what = format!("{which}{path}");
            match path.as_str() {
                "length" => self.same(node, &what, node.number()?, len.into()),
                "hex" | "text" | "payload" if frame.len() < len as usize => {
                    self.cannot_tell(node, &what, "the capture's snap length cut the packet");
                }
                "unchanged" if sent == frame && sent_len != len => {
                    self.same(node, &what, node.flag()?, false);
                }
                "hex" => self.frames(node, which, &build::bytes(node)?, frame),
                "unchanged" if node.flag()? => self.frames(node, which, sent, frame),
                "unchanged" if sent == frame => self.fail(node, &what, false, true),
                "unchanged" => {}
                "text" if node.string()?.as_bytes() != payload(frame) => {
                    let found = String::from_utf8_lossy(payload(frame));
                    self.fail(node, &what, format!("{:?}", node.text()), format!("{found:?}"));
                }
                "payload" if build::bytes(node)? != payload(frame) => {
                    self.fail(
                        node,
                        &what,
                        short_hex(&build::bytes(node)?),
                        short_hex(payload(frame)),
                    );
                }
                "text" | "payload" => {}
                _ => self.field(node, &path, &what, frame)?,
            }
        }
        Ok(())
    }

    fn field(&mut self, node: &Node, path: &str, what: &str, frame: &[u8]) -> Result<()> {
        let (index, named) = headers::find(path, node, PACKET_KEYS)?;
        let header = &HEADERS[index];
        let &(name, _, form) = named.unwrap_or(&header.fields[0]);
        let expected = named.map(|_| form.read(&node.text())).transpose();
        let expected = expected.map_err(|problem| node.error(format!("{path}: {problem}")))?;
        let fields = decode(frame).find(|(found, _)| found == header.name).unwrap_or_default().1;
        match fields.into_iter().find(|(found, _)| *found == name).map(|(_, text)| text) {
            None => self.fail(node, what, node.text(), format!("no {} header", header.name)),
            Some(found) if expected.is_some() && form.read(&found).ok() != expected => {
                self.fail(node, what, node.text(), found);
            }
            Some(_) => {}
        }
        Ok(())
    }

    fn frames(&mut self, node: &Node, which: &str, expected: &[u8], found: &[u8]) {
        for change in if expected == found { Vec::new() } else { changes([expected, found]) } {
            self.fail(node, &format!("{which}{}", change.field), change.left, change.right);
        }
    }

    pub fn step(&mut self, expect: &Node, engine: &Engine, totals: &Totals) -> Result<()> {
        if let Some(counts) = expect.get("verdicts") {
            let mut expected = std::collections::BTreeMap::new();
            for count in counts.entries()? {
                expected.insert(verdict(count, &count.key)?, count.number()?);
            }
            expected.retain(|_, count| *count > 0);
            let [expected, found] = [&expected, &totals.verdicts].map(|counts| {
                let counts = counts.iter().map(|(name, count)| format!("{name}={count}"));
                format!("{{{}}}", counts.collect::<Vec<_>>().join(", "))
            });
            self.same(counts, "verdicts", expected, found);
        }
        expect.get("events").map_or(Ok(()), |events| self.events(events, engine, totals))?;
        self.state(expect, engine)
    }
}
