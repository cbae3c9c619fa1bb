//! Cgroup storage that outlasts a test run.
//!
//! Linux gives each test run new storage and then discards it. So under a shared clock an array of
//! one value stands in for the map: a program loads that value's address where it loaded the map,
//! and from outside the array looks like storage that has one cgroup, the root.

use std::collections::BTreeMap;
use std::sync::Arc;

use xdplane_abi::map_type::Operation;
use xdplane_abi::{Helper, MapType};
use xdplane_object::btf::Kind as Type;
use xdplane_object::{Insn, MapSpec, Object, ProgramKind, pseudo};

use super::{Map, Shared};
use crate::Result;
use crate::host::cpus::Cpu;
use crate::sys::Fd;

const ROOT_CGROUP: u128 = 1;

/// Stand-ins for the storage of an object whose program at `entry` is a filter, by map index.
pub fn stand_ins(
    object: &Object,
    entry: usize,
    btf: Option<&Fd>,
    cpu: Cpu,
) -> Result<BTreeMap<usize, Map>> {
    let kind = object.programs.get(entry).map(|it| it.kind).filter(|kind| !kind.is_tc());
    let Some(ProgramKind::Skb { egress, .. }) = kind else {
        return Ok(BTreeMap::new());
    };
    if inspects_storage(object, entry)? {
        return Ok(BTreeMap::new());
    }
    // The kernel finds a value's spin lock only in a map whose key has a type too.
    let key_type = object.btf.iter().flat_map(|btf| btf.iter());
    let mut key_type =
        key_type.filter(|(_, found)| matches!(found.kind, Type::Int { size: 4, .. }));
    let key_type = key_type.next().map(|(id, _)| id);
    let key = (u128::from(egress) << 64 | ROOT_CGROUP).to_le_bytes();
    let storage = object.maps.iter().enumerate().filter(|(_, spec)| is_storage(spec));
    let stand_in = |(index, spec): (usize, &MapSpec)| {
        // The kernel still judges the definition, and leaves a bad one to fail as usual.
        Map::create(spec, btf, cpu).ok()?;
        let (kind, key_size, max_entries) = (MapType::ARRAY, 4, 1);
        let array = MapSpec { kind, key_size, key_type, max_entries, ..spec.clone() };
        let only_key = Some(key.get(..spec.key_size as usize)?.to_vec());
        Some(Map::create(&array, btf, cpu).map(|array| {
            let raw = Arc::clone(&array.0.raw);
            (index, Map(Arc::new(Shared { raw, spec: spec.clone(), only_key })))
        }))
    };
    storage.filter_map(stand_in).collect()
}

fn is_storage(spec: &MapSpec) -> bool {
    spec.kind.is_cgroup_storage()
}

/// Whether a program names such a map but takes no value from it, and so needs the map itself.
fn inspects_storage(object: &Object, program: usize) -> Result<bool> {
    let insns = object.link(program)?.insns;
    let names = |insn: &Insn| {
        (insn.code, insn.src) == (Insn::LDDW, pseudo::LOAD_MAP)
            && object.maps.get(insn.imm as usize).is_some_and(is_storage)
    };
    let takes = |&insn: &Insn| {
        Helper::called_by(insn).is_some_and(|it| it.map_operation == Some(Operation::CgroupStorage))
    };
    Ok(insns.iter().any(names) && !insns.iter().any(takes))
}

impl Map {
    /// The one key of a stand-in.
    pub(crate) fn only_key(&self) -> Option<&[u8]> {
        self.0.only_key.as_deref()
    }

    /// The key to give the kernel. A stand-in's array has no index 1.
    pub(super) fn real_key<'a>(&self, key: &'a [u8]) -> &'a [u8] {
        match self.only_key() {
            None => key,
            Some(only) if only == key => &[0; 4],
            Some(_) => &[1; 4],
        }
    }
}
