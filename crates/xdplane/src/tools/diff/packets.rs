//! Compares what two engines did with one packet.

use xdplane_object::value::short_hex;
use xdplane_vm::Channel;

use crate::packet::headers;
use crate::types::{Change, byte_changes};
use crate::{Backend, Destination, Engine, Outcome, TimerRun, Verdict};

pub(super) fn differ(sides: [&Engine; 2], [left, right]: &[Outcome; 2]) -> bool {
    left.verdict() != right.verdict()
        || left.fault().is_some() != right.fault().is_some()
        || left.frame != right.frame
        || extras([left, right]).next().is_some()
        || tc_changes([left, right]).next().is_some()
        || skb_fields(left) != skb_fields(right)
        || first_differing_event(sides).is_some()
        || timer_changes([left, right]).next().is_some()
}

pub(super) fn changes(sides: [&Engine; 2], outcomes: &[Outcome; 2]) -> Vec<Change> {
    let outcomes = outcomes.each_ref();
    let verdict = Change::between("verdict", outcomes.map(|side| side.verdict().to_string()));
    let faults = outcomes.map(|side| side.fault().map_or("none".into(), ToString::to_string));
    let bytes = headers::changes(outcomes.map(|side| &side.frame[..]));
    let events = first_differing_event(sides).into_iter().flatten();
    let [left, right] = outcomes.map(skb_fields);
    let skb_fields = left.into_iter().zip(right).filter_map(|((field, left), (_, right))| {
        Change::between(field, [left, right].map(|number| number.to_string()))
    });
    verdict
        .into_iter()
        .chain(tc_changes(outcomes))
        .chain(extras(outcomes))
        .chain(skb_fields)
        .chain(Change::between("fault", faults))
        .chain(bytes)
        .chain(events)
        .chain(timer_changes(outcomes))
        .collect()
}

/// How the callbacks around a packet differ in their faults, and in the first of their records.
fn timer_changes(outcomes: [&Outcome; 2]) -> impl Iterator<Item = Change> {
    let faults = outcomes.map(|side| side.timers().iter().find_map(TimerRun::fault));
    let fault = (faults[0].is_some() != faults[1].is_some()).then(|| {
        Change::new("timer's fault", faults.map(|it| it.map_or("none".into(), ToString::to_string)))
    });
    let [left, right] = outcomes.map(|side| {
        let events = side.timers().iter().flat_map(TimerRun::events);
        Vec::from_iter(events.filter_map(|event| Some((event.map()?, event.data()))))
    });
    let first = (0..left.len().max(right.len())).find(|&at| left.get(at) != right.get(at));
    let event = first.map(|at| {
        let show = |(map, bytes): &(&str, &[u8])| format!("{} to `{map}`", short_hex(bytes));
        let sides = [&left, &right].map(|side| side.get(at).map_or(Change::ABSENT.into(), show));
        Change::new(format!("timer's event {}", at + 1), sides)
    });
    fault.into_iter().chain(event)
}

/// How two packets differ in where they go, and in the metadata that goes with them.
fn extras(outcomes: [&Outcome; 2]) -> impl Iterator<Item = Change> {
    let redirects = match outcomes.map(Outcome::redirect) {
        [Some(left), Some(right)] if left != right && !is_unreported(outcomes) => {
            Some(Change::new("redirect", [left, right].map(ToString::to_string)))
        }
        _ => None,
    };
    // Only a packet that goes on keeps its metadata.
    let goes_on = |side: &&Outcome| matches!(side.verdict(), Verdict::Pass | Verdict::Redirect);
    let [left, right] = outcomes.map(|side| &side.metadata);
    let metadata = (left != right && outcomes.iter().all(goes_on)).then(|| {
        let show =
            |bytes: &Vec<u8>| if bytes.is_empty() { "none".into() } else { short_hex(bytes) };
        Change::new("metadata", [left, right].map(show))
    });
    redirects.into_iter().chain(metadata)
}

/// How the results that only tc programs have differ. Codes count only where both sides have one, so
/// that an XDP program can be compared with its port to tc.
fn tc_changes(outcomes: [&Outcome; 2]) -> impl Iterator<Item = Change> {
    let codes = match outcomes.map(Outcome::code) {
        [Some(left), Some(right)] if left != right => {
            Some(Change::new("code", [left, right].map(|code| code.to_string())))
        }
        _ => None,
    };
    let tunnels = outcomes.map(Outcome::tunnel);
    let tunnels = (tunnels[0] != tunnels[1]).then(|| {
        Change::new("tunnel", tunnels.map(|it| it.map_or("none".into(), ToString::to_string)))
    });
    let [left, right] = outcomes.map(Outcome::clones);
    let differing = (0..left.len().max(right.len())).find(|&at| left.get(at) != right.get(at));
    let clones = differing.into_iter().flat_map(move |at| {
        let name = format!("clone {}", at + 1);
        match [left.get(at), right.get(at)] {
            [Some(a), Some(b)] if a.redirect == b.redirect => {
                byte_changes(&name, [&a.data, &b.data])
            }
            both => vec![Change::new(
                name,
                both.map(|it| it.map_or(Change::ABSENT.into(), ToString::to_string)),
            )],
        }
    });
    codes.into_iter().chain(tunnels).chain(clones)
}

pub(super) fn is_unreported(outcomes: [&Outcome; 2]) -> bool {
    let mut redirects = outcomes.into_iter().filter_map(Outcome::redirect);
    redirects.any(|redirect| redirect.destination == Destination::Unreported)
}

/// What a program that sees a socket buffer says of a packet besides its verdict.
fn skb_fields(outcome: &Outcome) -> [(&'static str, u64); 4] {
    [
        ("congestion", outcome.congestion().into()),
        ("mark", outcome.mark().into()),
        ("priority", outcome.priority().into()),
        ("tstamp", outcome.tstamp()),
    ]
}

/// A record in a ring buffer or a perf event array.
#[derive(Clone, Copy)]
struct EventRecord<'a> {
    map: &'a str,
    bytes: &'a [u8],
    /// Linux's perf does not keep a record's length.
    is_padded: bool,
    /// Unwritten bytes of a reserved record are zero in the engine. In Linux they hold old data
    /// once the ring has wrapped.
    zeroes_match_anything: bool,
}

impl EventRecord<'_> {
    fn delivers(self, written: Self) -> bool {
        let event = xdplane_kernel::Event { map: 0, bytes: self.bytes, padded: self.is_padded };
        let agrees = |(&ours, &theirs): (&u8, &u8)| ours == theirs || theirs == 0;
        let differs_where_unwritten = || {
            written.zeroes_match_anything
                && self.bytes.len() == written.bytes.len()
                && self.bytes.iter().zip(written.bytes).all(agrees)
        };
        self.map == written.map && (event.matches(written.bytes) || differs_where_unwritten())
    }
}

/// The latest packet's records, map by map, since the kernel keeps no order between maps.
fn records<'a>(engine: &'a Engine, other: &Engine) -> Vec<EventRecord<'a>> {
    let events = &engine.workers[0].cpu.events;
    let records = events.iter().filter_map(|event| {
        let (map, is_padded) = match event.channel {
            Channel::Ring(map) => (map, false),
            Channel::Perf(map) => (map, engine.backend() == Backend::Kernel),
            Channel::Print => return None,
        };
        let spec = engine.object.maps.get(map as usize);
        let zeroes_match_anything = other.backend() == Backend::Kernel
            && spec.is_some_and(|spec| events.produced(map) > spec.max_entries.into())
            && engine.calls(|helper| helper.reserves_record());
        let map = spec.map_or("inner map", |spec| &spec.name);
        Some(EventRecord { map, bytes: event.bytes, is_padded, zeroes_match_anything })
    });
    let mut records: Vec<_> = records.collect();
    records.sort_by_key(|record| record.map);
    records
}

fn first_differing_event(sides: [&Engine; 2]) -> Option<Vec<Change>> {
    let [left, right] = [records(sides[0], sides[1]), records(sides[1], sides[0])];
    (0..left.len().max(right.len())).find_map(|index| {
        let pair = [left.get(index).copied(), right.get(index).copied()];
        let name = || format!("event {}", index + 1);
        match pair {
            [Some(a), Some(b)] if a.delivers(b) || b.delivers(a) => None,
            [Some(a), Some(b)] if a.map == b.map && a.bytes.len() == b.bytes.len() => {
                Some(byte_changes(&format!("{} to `{}`", name(), a.map), [a.bytes, b.bytes]))
            }
            _ => Some(vec![Change::new(name(), pair.map(describe))]),
        }
    })
}

fn describe(record: Option<EventRecord<'_>>) -> String {
    record.map_or(Change::ABSENT.into(), |record| {
        format!("{} to `{}`", short_hex(record.bytes), record.map)
    })
}
