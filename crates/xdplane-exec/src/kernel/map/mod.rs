//! A map as user space sees it.

mod batch;
mod create;
mod elements;
mod order;
mod references;

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use parking_lot::Mutex;
use xdplane_abi::map_type::{Class, TargetKind, flags};
use xdplane_abi::{Errno, MapType};
use xdplane_maps::Definition;
use xdplane_object::btf::TypeId;

use self::order::Order;
use super::attr::{Attr, require, require_or};
use super::objects::Object;
use super::ring::Ring;
use super::types::Types;
use super::{Answer, Kernel, MapRequest, reopen};
use crate::caller::{Caller, FileId};
use crate::report::Report;
use crate::sys::memory::SharedArray;

/// Maps of these types can be created but not used, so that an object's other programs load.
const INERT: [MapType; 9] = [
    MapType::STACK_TRACE,
    MapType::CGROUP_ARRAY,
    MapType::SOCKMAP,
    MapType::SOCKHASH,
    MapType::REUSEPORT_SOCKARRAY,
    MapType::INODE_STORAGE,
    MapType::TASK_STORAGE,
    MapType::CGRP_STORAGE,
    MapType::USER_RINGBUF,
];

pub(crate) struct Map {
    pub id: u32,
    pub definition: Definition,
    /// With the ids of its key and its value.
    pub types: Option<(Arc<Types>, TypeId, TypeId)>,
    /// In a map of maps, the types of the template's value.
    pub inner_types: Option<(Arc<Types>, TypeId)>,
    /// Holds the entries, unless they are [references](Self::holds_references).
    pub store: Arc<xdplane_maps::Map>,
    pub ring: Option<Ring>,
    shared: Option<SharedArray>,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    pub is_frozen: bool,
    /// The programs, maps or perf events that its entries lead to, by key.
    pub references: BTreeMap<Vec<u8>, Object>,
    /// In a program array: the type of its programs, and whether they take fragments.
    pub owner: Option<(u32, bool)>,
    order: Order,
}

impl Map {
    pub fn kind(&self) -> MapType {
        self.definition.kind
    }

    pub fn is_inert(&self) -> bool {
        INERT.contains(&self.kind())
    }

    /// Names what the engine lacks of its type, and returns the error for the call.
    pub fn refuse_access(&self, report: &mut Report) -> Errno {
        report.lacks(
            &format!("access from user space to maps of type {}", self.kind()),
            Errno::EOPNOTSUPP,
        )
    }

    /// Whether each entry is nothing but a reference to another object.
    pub fn holds_references(&self) -> bool {
        matches!(self.kind().class(), Class::Programs | Class::Maps)
            || self.kind() == MapType::PERF_EVENT_ARRAY
    }

    /// Linux adds one to those of a devmap.
    pub fn flags(&self) -> u32 {
        let is_devmap = self.kind().targets() == Some(TargetKind::Interface);
        self.definition.flags | if is_devmap { flags::READ_ONLY_PROGRAM } else { 0 }
    }

    fn has_opaque_fields(&self) -> bool {
        self.definition.spin_lock.or(self.definition.timer).is_some()
    }

    /// The bytes of a value in the caller's memory, which pads each CPU's copy.
    fn value_len(&self) -> u64 {
        match u64::from(self.definition.value_size) {
            size if self.kind().is_per_cpu() => {
                size.next_multiple_of(8) * u64::from(self.store.copies())
            }
            size => size,
        }
    }

    /// Whether it is an array whose values can never change again.
    pub fn is_constant(&self) -> bool {
        self.kind() == MapType::ARRAY
            && !self.definition.programs_write()
            && self.state.lock().is_frozen
    }

    pub fn memory(&self, request: MapRequest) -> Result<File, Errno> {
        let can_map = self.ring.is_some() || self.kind() == MapType::ARRAY;
        require_or(can_map && !self.has_opaque_fields(), Errno::ENOTSUPP)?;
        if request.writes {
            require_or(!self.state.lock().is_frozen, Errno::EPERM)?;
            require_or(self.definition.flags & flags::READ_ONLY_PROGRAM == 0, Errno::EACCES)?;
        }
        if let Some(ring) = &self.ring {
            return ring.memory(request);
        }
        let shared = self.shared.as_ref().ok_or(Errno::EINVAL)?;
        require(request.offset.saturating_add(request.len) <= shared.len)?;
        reopen(&shared.file, request.writes)
    }

    pub fn description(&self) -> Vec<(&'static str, String)> {
        let (own, state) = (&self.definition, self.state.lock());
        let entry = (u64::from(own.key_size) + self.value_len()).max(1);
        let mut fields = vec![
            ("map_type", own.kind.0.to_string()),
            ("key_size", own.key_size.to_string()),
            ("value_size", own.value_size.to_string()),
            ("max_entries", own.max_entries.to_string()),
            ("map_flags", format!("{:#x}", self.flags())),
            ("map_extra", format!("{:#x}", own.extra)),
            ("memlock", entry.saturating_mul(own.max_entries.into()).to_string()),
            ("map_id", self.id.to_string()),
            ("frozen", u8::from(state.is_frozen).to_string()),
        ];
        if let Some((kind, _)) = state.owner {
            fields.extend([("owner_prog_type", kind.to_string()), ("owner_jited", "0".into())]);
        }
        fields
    }
}

impl Kernel {
    pub(super) fn freeze(&mut self, caller: &mut dyn Caller, attr: &Attr) -> Answer {
        attr.ends_at(4)?;
        let (map, access) = self.descriptors.map(caller, attr.u32(0))?;
        require_or(!map.has_opaque_fields(), Errno::ENOTSUPP)?;
        let state = &mut *map.state.lock();
        require_or(access.writes && !state.is_frozen, Errno::EPERM)?;
        let memory = map.shared.as_ref().map(|it| FileId::of_file(&it.file)).transpose()?;
        require_or(!memory.is_some_and(|file| caller.writes_to(file)), Errno::EBUSY)?;
        state.is_frozen = true;
        Ok(0)
    }
}
