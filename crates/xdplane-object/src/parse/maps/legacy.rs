//! Maps in `SEC("maps")`, each a run of `u32`s.
//!
//! Every loader began with type, key size, value size, capacity and flags, then added its own:
//!
//! | Words | Loader | After the flags |
//! |---|---|---|
//! | 6 or 7 | Linux's samples | the index of the inner map, a NUMA node |
//! | 7 | early iproute2 | an id, pinning |
//! | 9 | iproute2 | an id, pinning, the id of the inner map, this map's key in its outer map |

use std::collections::HashMap;

use xdplane_abi::MapType;
use xdplane_abi::map_type::flags::NUMA_NODE;

use super::Maps;
use crate::btf::Btf;
use crate::bytes::u32_at;
use crate::elf::{Elf, Symbol};
use crate::{Error, MapSpec, Slot};

const SHORTEST_BYTES: usize = 16;

/// How a definition refers to other maps.
enum Links {
    None,
    Samples { inner_index: u32 },
    Iproute2 { id: u32, inner_id: u32, key_in_outer: u32 },
}

impl Maps {
    /// Runs before any other map is added, so a definition's position is its map's index.
    pub(super) fn read_legacy(&mut self, elf: &Elf, btf: Option<&Btf>) -> Result<(), Error> {
        let mut links = Vec::new();
        for (index, section) in elf.sections.iter().enumerate() {
            if section.name != "maps" && !section.name.starts_with("maps/") {
                continue;
            }
            let symbols: Vec<&Symbol> = elf.symbols_in(index).collect();
            for symbol in &symbols {
                // Old compilers give no sizes, and their loaders took all definitions to be alike.
                let size = if symbol.size == 0 {
                    section.size / symbols.len() as u64
                } else {
                    symbol.size
                };
                let range = symbol.value as usize..symbol.value.saturating_add(size) as usize;
                let bytes = section.data.get(range).unwrap_or_default();
                let (mut spec, link) = definition(symbol.name, bytes)?;
                if let Some(btf) = btf {
                    add_annotated_types(btf, &mut spec);
                }
                let map = self.add(spec)?;
                self.by_address.insert((index, symbol.value), map);
                if let Links::Iproute2 { id: id @ 1.., .. } = link {
                    self.by_legacy_id.insert(id, map);
                }
                links.push(link);
            }
        }
        self.join_inner_maps(&links);
        Ok(())
    }

    fn join_inner_maps(&mut self, links: &[Links]) {
        let mut outer_of = HashMap::new();
        for (outer, link) in links.iter().enumerate() {
            let inner = match *link {
                _ if !self.specs[outer].kind.holds_maps() => None,
                Links::None => None,
                Links::Samples { inner_index } => Some(inner_index as usize),
                Links::Iproute2 { inner_id, .. } => {
                    outer_of.insert(inner_id, outer);
                    self.by_legacy_id.get(&inner_id).copied()
                }
            };
            let inner = inner.and_then(|inner| self.specs.get(inner));
            let inner = inner.filter(|inner| !inner.kind.holds_maps());
            self.specs[outer].inner = inner.cloned().map(Box::new);
        }
        for (inner, link) in links.iter().enumerate() {
            if let Links::Iproute2 { id: id @ 1.., inner_id: 0, key_in_outer } = *link
                && key_in_outer != u32::MAX
                && let Some(&outer) = outer_of.get(&id)
            {
                self.specs[outer].slots.push((key_in_outer, Slot::Map(inner)));
            }
        }
    }
}

fn definition(name: &str, bytes: &[u8]) -> Result<(MapSpec, Links), Error> {
    let word = |index: usize| u32_at(bytes, index * 4).unwrap_or(0);
    if bytes.len() < SHORTEST_BYTES || word(0) == 0 {
        return Err(Error::bad_map(
            name,
            "a map in SEC(\"maps\") starts with its type, key size, value size and capacity; \
             one that uses __uint and __type belongs in SEC(\".maps\")",
        ));
    }
    let (kind, flags) = (MapType(word(0)), word(4));
    let links = match bytes.len() / 4 {
        9 => Links::Iproute2 { id: word(5), inner_id: word(7), key_in_outer: word(8) },
        6 | 7 if kind.holds_maps() => Links::Samples { inner_index: word(5) },
        7 if flags & NUMA_NODE == 0 => {
            Links::Iproute2 { id: word(5), inner_id: 0, key_in_outer: u32::MAX }
        }
        _ => Links::None,
    };
    let spec = MapSpec {
        name: name.into(),
        kind,
        key_size: word(1),
        value_size: word(2),
        max_entries: word(3),
        flags,
        pinned: matches!(links, Links::Iproute2 { .. }) && word(6) != 0,
        ..MapSpec::default()
    };
    Ok((spec, links))
}

/// `BPF_ANNOTATE_KV_PAIR` declares a structure, named after the map, of a key and a value.
fn add_annotated_types(btf: &Btf, spec: &mut MapSpec) {
    if let Some(pair) = btf.find_struct(&format!("____btf_map_{}", spec.name))
        && let [key, value] = btf.members(pair)
        && btf.size_of(key.type_id) == Some(spec.key_size)
        && btf.size_of(value.type_id) == Some(spec.value_size)
    {
        (spec.key_type, spec.value_type) = (Some(key.type_id), Some(value.type_id));
    }
}
