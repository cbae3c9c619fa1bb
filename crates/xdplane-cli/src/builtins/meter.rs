//! The counters of `meter`.

use std::collections::BTreeMap;

use indicatif::DecimalBytes;
use serde_json::{Value, json};
use xdplane::{Direction, Map};

use super::count::protocol_name;
use crate::console::harmless;
use crate::numbers::grouped;
use crate::summary::Table;

pub struct Meter {
    traffic: Map,
    /// The paths of real cgroups, by id. Without any, there is only the replay's one group.
    paths: BTreeMap<u64, String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    cgroup: u64,
    direction: Direction,
    protocol: u8,
    packets: u64,
    bytes: u64,
}

impl Meter {
    pub fn new(traffic: Map) -> Self {
        Self { traffic, paths: BTreeMap::new() }
    }

    /// An entry that goes while they are read is left out.
    fn rows(&self) -> Vec<Row> {
        let word = |bytes: &[u8], index: usize| {
            bytes.as_chunks().0.get(index).copied().map_or(0, u64::from_ne_bytes)
        };
        let row = |key: Vec<u8>| {
            let copies = self.traffic.get_all(&key).ok()??;
            let [packets, bytes] =
                [0, 1].map(|index| copies.iter().map(|copy| word(copy, index)).sum());
            let direction = *Direction::BOTH.get(usize::from(*key.get(8)?))?;
            Some(Row { cgroup: word(&key, 0), direction, protocol: *key.get(12)?, packets, bytes })
        };
        let keys = self.traffic.keys().unwrap_or_default();
        let mut rows: Vec<_> = keys.into_iter().filter_map(row).collect();
        rows.sort();
        rows
    }

    pub fn table(&self) -> Table {
        let rows = self.rows().into_iter().map(|row| {
            let Row { cgroup, direction, protocol, packets, bytes } = row;
            let place = match self.paths.get(&cgroup) {
                Some(path) => format!("{}  ", harmless(path)),
                None if self.paths.is_empty() => String::new(),
                None => format!("(removed, id {cgroup})  "),
            };
            let protocol = protocol_name(protocol).map_or(protocol.to_string(), String::from);
            let label = format!("{place}{direction:7}  {protocol}");
            [label, grouped(packets), DecimalBytes(bytes).to_string()]
        });
        Table::new(["Traffic", "Packets", "Bytes"], rows)
    }

    pub fn json(&self) -> Value {
        let row = |Row { cgroup, direction, protocol, packets, bytes }| {
            let mut row = json!({
                "cgroup_id": cgroup,
                "direction": direction.to_string(),
                "protocol": protocol,
                "packets": packets,
                "bytes": bytes,
            });
            if let Some(path) = self.paths.get(&cgroup) {
                row["cgroup"] = path.as_str().into();
            }
            row
        };
        self.rows().into_iter().map(row).collect()
    }
}
