//! Reads of the kernel's own structures, which are checked against its types.

use xdplane_abi::MapType;
use xdplane_object::btf::{Btf, Kind as Type, Member, TypeId};

use super::Walker;
use super::findings::verb;
use super::memory::Access;
use crate::number::Range;
use crate::outcome::Step;
use crate::rules::Rule;
use crate::state::{Kind, Structure, Value};

/// How deeply structures and arrays may nest.
const MAX_DEPTH: usize = 32;

impl Walker<'_> {
    /// Checks an access through a pointer to a structure or a map, and gives what a read finds.
    pub(super) fn access_structure(&mut self, pointer: &Value, access: Access) -> Step<Value> {
        let structure = match pointer.kind {
            Kind::Map(map) => Structure::Named(structure_of(self.code.map(map).kind)),
            Kind::Structure(structure) => structure,
            _ => Structure::Symbol,
        };
        let found = self.code.program.kernel_btf.and_then(|btf| match structure {
            Structure::Named(name) => {
                Some((btf, btf.find_struct(name.trim_end_matches("___init"))?))
            }
            Structure::Reached(id) => Some((btf, btf.resolve(id))),
            Structure::Symbol => None,
        });
        let Some((btf, id)) = found else {
            return Err(self.unknown(format!(
                "this {} is of a kernel structure whose type is not known",
                verb(access.writes)
            )));
        };
        let offset = pointer.fixed_offset().map(|offset| offset + access.offset);
        let is_mark = || {
            btf.field(id, "mark")
                .is_some_and(|mark| Some(mark.bit_offset as i64 / 8) == offset && access.size <= 4)
        };
        if access.writes
            && !(btf.get(id).name == "nf_conn"
                && is_mark()
                && self.rules.has(Rule::ConnectionMarks))
        {
            return Err(self.refuse(
                "read-only",
                "a write to a kernel structure",
                "change it through a helper, if there is one",
            ));
        }
        match offset.and_then(|offset| field_at(btf, id, offset, access.size)) {
            Some(field) => {
                Ok(match btf.pointee(field).filter(|&to| btf.kind_of(to).members().is_some()) {
                    Some(to) if access.size == 8 => {
                        Value::new(Kind::Structure(Structure::Reached(to)))
                    }
                    _ => Value::number(Range::of_bytes(access.size as u32)),
                })
            }
            None => {
                let message =
                    format!("{} has no field for this {}", btf.type_name(id), verb(access.writes));
                Err(self.refuse("value-bounds", message, "name a field, with a constant index"))
            }
        }
    }
}

/// The type of the innermost field that has all the bytes of an access.
fn field_at(btf: &Btf, mut id: TypeId, mut offset: i64, size: i64) -> Option<TypeId> {
    let size_of = |id| i64::from(btf.size_of(id).unwrap_or(0));
    for _ in 0..MAX_DEPTH {
        match btf.kind_of(id) {
            Type::Struct { members, .. } | Type::Union { members, .. } => {
                let start = |member: &Member| i64::from(member.bit_offset / 8);
                let has = |member: &&Member| match size_of(member.type_id) {
                    0 => offset >= start(member) && members.last() == Some(member),
                    own => offset >= start(member) && (offset + size <= start(member) + own),
                };
                // The compiler reads a bitfield as part of a wider word.
                let is_bitfield = |member: &&Member| {
                    member.bitfield_size > 0 && (offset..offset + size).contains(&start(member))
                };
                if members.iter().find(is_bitfield).is_some() {
                    return Some(TypeId::VOID);
                }
                let member = members.iter().find(has)?;
                (id, offset) = (member.type_id, offset - start(member));
            }
            &Type::Array { element, .. }
                if btf.kind_of(element).members().is_some() || btf.pointee(element).is_some() =>
            {
                (id, offset) = (element, offset % size_of(element).max(1));
            }
            _ => return Some(id),
        }
    }
    None
}

/// The structure that the kernel keeps a map in.
fn structure_of(kind: MapType) -> &'static str {
    use MapType as T;
    match kind {
        T::HASH | T::PERCPU_HASH | T::LRU_HASH | T::LRU_PERCPU_HASH | T::HASH_OF_MAPS => "bpf_htab",
        T::ARRAY
        | T::PERCPU_ARRAY
        | T::PROG_ARRAY
        | T::PERF_EVENT_ARRAY
        | T::CGROUP_ARRAY
        | T::ARRAY_OF_MAPS => "bpf_array",
        T::LPM_TRIE => "lpm_trie",
        T::STACK_TRACE => "bpf_stack_map",
        T::DEVMAP | T::DEVMAP_HASH => "bpf_dtab",
        T::CPUMAP => "bpf_cpu_map",
        T::XSKMAP => "xsk_map",
        T::SOCKMAP => "bpf_stab",
        T::SOCKHASH => "bpf_shtab",
        T::REUSEPORT_SOCKARRAY => "reuseport_array",
        T::CGROUP_STORAGE | T::PERCPU_CGROUP_STORAGE => "bpf_cgroup_storage_map",
        T::SK_STORAGE | T::INODE_STORAGE | T::TASK_STORAGE | T::CGRP_STORAGE => {
            "bpf_local_storage_map"
        }
        T::QUEUE | T::STACK => "bpf_queue_stack",
        T::RINGBUF | T::USER_RINGBUF => "bpf_ringbuf_map",
        T::BLOOM_FILTER => "bpf_bloom_filter",
        _ => "bpf_map",
    }
}
