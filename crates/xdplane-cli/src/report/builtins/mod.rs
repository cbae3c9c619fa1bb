//! Shows what the built-in programs have counted in their maps.

mod flows;
mod protocols;

use std::cmp::Reverse;
use std::path::Path;

use anyhow::Result;
use indicatif::DecimalBytes;
use xdplane::replay::Report;
use xdplane::unstable::supervisor::counters::MeterRow;
use xdplane::{Engine, Map};

use self::protocols::protocol_name;
use crate::format::Table;
use crate::format::numbers::grouped;
use crate::load::builtins::members;

/// The map in which each built-in keeps its counters.
const MAPS: [(&str, &str); 4] =
    [("block", "reasons"), ("count", "protocols"), ("flows", "flows"), ("meter", "traffic")];

/// That map, for the first of an engine's programs that is this built-in.
pub fn counters_of(builtin: &str, engine: &Engine) -> Option<Map> {
    let (_, map) = MAPS.iter().find(|(name, _)| *name == builtin)?;
    let (_, prefix) = members(engine).ok()?.into_iter().find(|(it, _)| it.object() == builtin)?;
    engine.map(&format!("{prefix}{map}")).ok()
}

/// The IP protocols for which `count` has seen packets, by number.
pub fn protocols(map: &Map) -> Vec<(u8, u64)> {
    let count = |number: u8| Some((number, map.sum(u32::from(number).to_ne_bytes()).ok()??));
    (0..=u8::MAX).filter_map(count).filter(|&(_, packets)| packets > 0).collect()
}

/// The packets for each of `block`'s reasons.
pub fn reasons(map: &Map) -> Vec<(String, u64)> {
    let row = |key: Vec<u8>| Some((map.key_text(&key), map.sum(key).ok()??));
    map.keys().unwrap_or_default().into_iter().filter_map(row).collect()
}

/// A paragraph of the summary for each built-in. In a chain, each starts with its program's name.
pub fn describe(engine: &Engine, report: &Report) -> Result<Vec<String>> {
    let mut paragraphs = Vec::new();
    for (stage, prefix) in members(engine)? {
        let Some((_, map)) = MAPS.iter().find(|(name, _)| *name == stage.object()) else {
            continue;
        };
        let map = engine.map(&format!("{prefix}{map}"))?;
        let (heading, ran) = match prefix.is_empty() {
            true => (String::new(), report.packets() - report.skipped()),
            false => (format!("{prefix}\n"), stage.packets()),
        };
        let text = match stage.object() {
            "block" => {
                let reasons = reasons(&map);
                let all = reasons.iter().map(|(_, packets)| packets).sum();
                Table::of_shares("Reason", reasons, all).render()
            }
            "count" => protocol_table(protocols(&map), ran).render(),
            "meter" => traffic_table(&MeterRow::all(&map), None).render(),
            _ => Some(flows::describe(&map, &engine.global(&format!("{prefix}untracked"))?)?),
        };
        paragraphs.extend(text.map(|text| heading + &text));
    }
    Ok(paragraphs)
}

fn protocol_table(mut protocols: Vec<(u8, u64)>, ran: u64) -> Table {
    protocols.sort_by_key(|&(_, packets)| Reverse(packets));
    let others = ran.saturating_sub(protocols.iter().map(|(_, packets)| packets).sum());
    let label = |number| format!("{number:>3} {}", protocol_name(number).unwrap_or_default());
    let rows = protocols.into_iter().map(|(number, packets)| (label(number), packets));
    Table::of_shares("Protocol", rows.chain([("    not IP".into(), others)]), ran)
}

/// Cgroups are named relative to `top`. A replay has only one group, and no `top`.
pub fn traffic_table(rows: &[MeterRow], top: Option<&str>) -> Table {
    let rows =
        rows.iter().map(|MeterRow { cgroup, cgroup_id, direction, protocol, packets, bytes }| {
            let place =
                top.map(|top| match cgroup.as_ref().map(|it| Path::new(it).strip_prefix(top)) {
                    Some(Ok(below)) => format!(" in {}", Path::new(".").join(below).display()),
                    _ => format!(" in a removed cgroup, id {cgroup_id}"),
                });
            let protocol = protocol_name(*protocol).map_or(protocol.to_string(), String::from);
            let label = format!("{direction:7}  {protocol}{}", place.unwrap_or_default());
            [label, grouped(*packets), DecimalBytes(*bytes).to_string()]
        });
    Table::new(["Traffic", "Packets", "Bytes"], rows)
}
