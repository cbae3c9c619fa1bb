//! The maps that a program names, and the fields in their values that the kernel manages.

use std::ops::{Deref, Range};

use xdplane_abi::MapType;
use xdplane_abi::map_type::flags;
use xdplane_object::btf::{Btf, Kind, TypeId};

use crate::input::Map;
use crate::rules::{Rule, Rules};

/// An index into the maps of a [`Code`](super::Code).
pub type MapId = u32;

/// How many types are looked at in one value, which bounds the time for any BTF.
const MAX_TYPES: usize = 100_000;

#[derive(Debug)]
pub struct MapInfo<'a> {
    map: &'a Map<'a>,
    pub inner: Option<MapId>,
    pub managed: Vec<(Range<i64>, Managed)>,
}

/// A field that programs may not read or write as plain bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Managed {
    Lock,
    Timer,
    /// A kernel pointer, a list or the like, whose rules are not known here.
    Other,
}

impl<'a> Deref for MapInfo<'a> {
    type Target = Map<'a>;

    fn deref(&self) -> &Map<'a> {
        self.map
    }
}

impl<'a> MapInfo<'a> {
    /// Adds a map, and the one inside it, to `all`.
    pub fn add(map: &'a Map<'a>, rules: &Rules, all: &mut Vec<MapInfo<'a>>) -> MapId {
        let mut push = |map: &'a Map<'a>, inner| {
            let managed = map.value_type.map(|(btf, id)| managed_fields(btf, id, rules));
            all.push(MapInfo { map, inner, managed: managed.unwrap_or_default() });
            all.len() as MapId - 1
        };
        let inner = map.inner.as_deref().map(|inner| push(inner, None));
        push(map, inner)
    }

    pub fn offset_of(&self, wanted: Managed) -> Option<i64> {
        self.managed.iter().find(|(_, field)| *field == wanted).map(|(bytes, _)| bytes.start)
    }

    pub fn is_writable(&self) -> bool {
        let is_devmap = matches!(self.kind, MapType::DEVMAP | MapType::DEVMAP_HASH);
        self.flags & flags::READ_ONLY_PROGRAM == 0 && !is_devmap
    }

    pub fn is_readable(&self) -> bool {
        self.flags & flags::WRITE_ONLY_PROGRAM == 0
    }

    /// Whether it has one value, at an address that code can name.
    pub fn is_global_data(&self) -> bool {
        self.kind == MapType::ARRAY && self.max_entries == 1
    }

    /// The bytes of its value from an offset on, if they can never change.
    pub fn constants(&self, offset: i64) -> Option<impl Iterator<Item = u8>> {
        let bytes = self.frozen.filter(|_| !self.is_writable() && self.is_global_data())?;
        let offsets = usize::try_from(offset).ok()?..self.value_size as usize;
        Some(offsets.map(|at| bytes.get(at).copied().unwrap_or(0)))
    }
}

fn managed_fields(btf: &Btf, value: TypeId, rules: &Rules) -> Vec<(Range<i64>, Managed)> {
    let (mut found, mut pending) = (Vec::new(), vec![(value, 0, 0)]);
    for _ in 0..MAX_TYPES {
        let Some((id, start, depth)) = pending.pop() else { break };
        let ty = btf.get(btf.resolve(id));
        let bytes = start..start + i64::from(btf.size_of(id).unwrap_or(0));
        let is_kernel_pointer =
            |id| btf.get(id).name.contains("kptr") && btf.get(id).kind.wrapped().is_some();
        let mut add = |field| {
            if depth == 1 || depth > 1 && rules.has(Rule::NestedFields) {
                found.push((bytes.clone(), field));
            }
        };
        match (&ty.kind, &*ty.name) {
            (Kind::Struct { .. }, "bpf_spin_lock") => add(Managed::Lock),
            (Kind::Struct { .. }, "bpf_timer") => add(Managed::Timer),
            (
                Kind::Struct { .. },
                "bpf_wq" | "bpf_list_head" | "bpf_rb_root" | "bpf_res_spin_lock" | "bpf_task_work",
            ) => add(Managed::Other),
            (&Kind::Pointer(to), _) if is_kernel_pointer(to) => add(Managed::Other),
            (Kind::Struct { members, .. }, _) if pending.len() < MAX_TYPES => {
                pending.extend(
                    members
                        .iter()
                        .map(|it| (it.type_id, start + i64::from(it.bit_offset / 8), depth + 1)),
                );
            }
            (Kind::DataSection { variables, .. }, _) if depth == 0 => {
                pending.extend(variables.iter().map(|it| (it.variable, it.offset.into(), 1)));
            }
            _ => {}
        }
    }
    found
}
