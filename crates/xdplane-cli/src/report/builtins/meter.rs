//! The counters of `meter`.

use std::path::Path;

use indicatif::DecimalBytes;
use serde::{Deserialize, Serialize};
use xdplane::{Direction, Map};

use super::count::protocol_name;
use crate::format::Table;
use crate::format::numbers::grouped;
use crate::process::console::escape;

pub struct Meter(Map);

/// By cgroup, direction and protocol.
#[derive(Clone, Serialize, Deserialize)]
pub struct Traffic(pub Vec<Row>);

#[derive(Clone, Serialize, Deserialize)]
pub struct Row {
    /// Its path, if it is a real one that still exists.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cgroup: Option<String>,
    pub cgroup_id: u64,
    pub direction: String,
    protocol: u8,
    pub packets: u64,
    pub bytes: u64,
}

impl Meter {
    pub fn new(traffic: Map) -> Self {
        Self(traffic)
    }

    /// An entry that goes while they are read is left out.
    pub fn read(&self) -> Traffic {
        let word = |bytes: &[u8], index: usize| {
            bytes.as_chunks().0.get(index).copied().map_or(0, u64::from_ne_bytes)
        };
        let row = |key: Vec<u8>| {
            let copies = self.0.get_all(&key).ok()??;
            let total =
                |index| copies.iter().map(|copy| word(copy, index)).fold(0, u64::wrapping_add);
            Some(Row {
                cgroup: None,
                cgroup_id: word(&key, 0),
                direction: Direction::BOTH.get(usize::from(*key.get(8)?))?.to_string(),
                protocol: *key.get(12)?,
                packets: total(0),
                bytes: total(1),
            })
        };
        let mut keys = self.0.keys().unwrap_or_default();
        keys.sort();
        Traffic(keys.into_iter().filter_map(row).collect())
    }
}

impl Traffic {
    /// Cgroups are named from `top` down. Without that there is only a replay's one group.
    pub fn table(&self, top: Option<&str>) -> Table {
        let rows = self.0.iter().map(|row| {
            let Row { cgroup, cgroup_id, direction, protocol, packets, bytes } = row;
            let place =
                top.map(|top| match cgroup.as_ref().map(|it| Path::new(it).strip_prefix(top)) {
                    Some(Ok(below)) => format!(" in {}", Path::new(".").join(below).display()),
                    _ => format!(" in a removed cgroup, id {cgroup_id}"),
                });
            let protocol = protocol_name(*protocol).map_or(protocol.to_string(), String::from);
            let label = format!("{direction:7}  {protocol}{}", place.unwrap_or_default());
            [escape(&label), grouped(*packets), DecimalBytes(*bytes).to_string()]
        });
        Table::new(["Traffic", "Packets", "Bytes"], rows)
    }
}
