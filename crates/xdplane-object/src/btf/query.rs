//! Questions about types: sizes, members and names.

use std::collections::HashSet;

use super::{Btf, Enumerator, Kind, Member, TypeId};
use crate::limits::MAX_TYPE_DEPTH;

const POINTER_BYTES: u32 = 8;

/// A named part of a value.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub struct Field<'a> {
    /// Its name.
    pub name: &'a str,
    /// Its type.
    pub type_id: TypeId,
    /// Its distance from the start of the value, in bits.
    pub bit_offset: u64,
    /// Its width if it is a bitfield, or else 0.
    pub bitfield_size: u8,
}

impl Btf {
    /// A type, then each type that it [wraps](Kind::wrapped), down to a plain one.
    pub fn layers(&self, id: TypeId) -> impl Iterator<Item = TypeId> {
        std::iter::successors(Some(id), |&id| self.get(id).kind.wrapped()).take(MAX_TYPE_DEPTH)
    }

    /// The type under any typedefs, qualifiers and tags; for a variable, under its type.
    /// A cycle gives `void`.
    pub fn resolve(&self, id: TypeId) -> TypeId {
        self.layers(id).find(|&id| self.get(id).kind.wrapped().is_none()).unwrap_or(TypeId::VOID)
    }

    /// The kind of the [resolved](Btf::resolve) type.
    pub fn kind_of(&self, id: TypeId) -> &Kind {
        &self.get(self.resolve(id)).kind
    }

    /// The size of a value in bytes, if the type has one and it is under 4 GiB.
    pub fn size_of(&self, mut id: TypeId) -> Option<u32> {
        let mut count = 1u32;
        for _ in 0..MAX_TYPE_DEPTH {
            match self.get(id).kind {
                Kind::Int { size, .. }
                | Kind::Float { size }
                | Kind::Struct { size, .. }
                | Kind::Union { size, .. }
                | Kind::Enum { size, .. }
                | Kind::DataSection { size, .. } => return count.checked_mul(size),
                Kind::Pointer(_) => return count.checked_mul(POINTER_BYTES),
                Kind::Array { element, len, .. } => {
                    (id, count) = (element, count.checked_mul(len)?)
                }
                ref other => id = other.wrapped()?,
            }
        }
        None
    }

    /// What a pointer points to.
    pub fn pointee(&self, id: TypeId) -> Option<TypeId> {
        match *self.kind_of(id) {
            Kind::Pointer(target) => Some(target),
            _ => None,
        }
    }

    /// The members of a structure or union, as declared; none for another type.
    pub fn members(&self, id: TypeId) -> &[Member] {
        self.kind_of(id).members().unwrap_or_default()
    }

    /// The values of an enumeration; none for another type.
    pub fn enumerators(&self, id: TypeId) -> &[Enumerator] {
        match self.kind_of(id) {
            Kind::Enum { values, .. } => values,
            _ => &[],
        }
    }

    /// Whether an integer or enumeration can be negative.
    pub fn is_signed(&self, id: TypeId) -> bool {
        matches!(self.kind_of(id), Kind::Int { signed: true, .. } | Kind::Enum { signed: true, .. })
    }

    /// Whether a typedef such as `__be16` says that an integer is in network order.
    pub fn is_big_endian(&self, id: TypeId) -> bool {
        self.layers(id).map(|id| self.get(id)).any(|ty| {
            matches!(ty.kind, Kind::Typedef(_))
                && matches!(ty.name.trim_start_matches('_'), "be16" | "be32" | "be64")
        })
    }

    /// The named members of a structure or union as C sees them, so with those of its anonymous
    /// members; or the variables of a data section.
    pub fn fields(&self, id: TypeId) -> Vec<Field<'_>> {
        let mut fields = Vec::new();
        self.collect_fields(id, 0, 0, &mut HashSet::new(), &mut fields);
        fields
    }

    /// The first of [`Btf::fields`] with a name.
    pub fn field(&self, id: TypeId, name: &str) -> Option<Field<'_>> {
        self.fields(id).into_iter().find(|field| field.name == name)
    }

    /// The byte offset of the `struct bpf_spin_lock` in a map's value, if it has one.
    pub fn spin_lock_offset(&self, value: TypeId) -> Option<u32> {
        self.offset_of_struct(value, "bpf_spin_lock")
    }

    /// The same for its `struct bpf_timer`.
    pub fn timer_offset(&self, value: TypeId) -> Option<u32> {
        self.offset_of_struct(value, "bpf_timer")
    }

    fn offset_of_struct(&self, value: TypeId, name: &str) -> Option<u32> {
        let mut seen = HashSet::new();
        let mut pending = vec![(self.resolve(value), 0)];
        while let Some((outer, base)) = pending.pop() {
            for part in self.parts(outer) {
                let (id, bit_offset) = (self.resolve(part.type_id), base + part.bit_offset);
                if self.get(id).name == name {
                    return u32::try_from(bit_offset / 8).ok();
                }
                if seen.insert(id) {
                    pending.push((id, bit_offset));
                }
            }
        }
        None
    }

    /// A type as C would name it, for messages: `__u16`, `struct ethhdr`, `char[16]`.
    pub fn type_name(&self, mut id: TypeId) -> String {
        let mut suffix = String::new();
        for _ in 0..MAX_TYPE_DEPTH {
            let ty = self.get(id);
            let keyword = match ty.kind {
                Kind::Void => "void",
                Kind::Struct { .. } | Kind::Forward { union: false } => "struct ",
                Kind::Union { .. } | Kind::Forward { union: true } => "union ",
                Kind::Enum { .. } => "enum ",
                Kind::Prototype { .. } => "function",
                Kind::Typedef(_) => "",
                Kind::Pointer(target) => {
                    (id, suffix) = (target, format!(" *{suffix}"));
                    continue;
                }
                Kind::Array { element, len, .. } => {
                    (id, suffix) = (element, format!("{suffix}[{len}]"));
                    continue;
                }
                ref other => match other.wrapped() {
                    Some(inner) => {
                        id = inner;
                        continue;
                    }
                    None => "",
                },
            };
            return format!("{keyword}{}", ty.name).trim_end().to_owned() + &suffix;
        }
        "a type that contains itself".into()
    }

    /// Where a member is, whichever way its compiler encodes bitfields.
    pub fn field_of<'a>(&self, member: &'a Member) -> Field<'a> {
        let (shift, bitfield_size) = match *self.kind_of(member.type_id) {
            Kind::Int { size, bits, shift, .. } if u32::from(bits) < size * 8 => (shift, bits),
            _ => (0, member.bitfield_size),
        };
        let bit_offset = u64::from(member.bit_offset) + u64::from(shift);
        Field { name: &member.name, type_id: member.type_id, bit_offset, bitfield_size }
    }

    /// The direct members or variables of a type, anonymous ones too.
    fn parts(&self, id: TypeId) -> Vec<Field<'_>> {
        let Kind::DataSection { variables, .. } = self.kind_of(id) else {
            return self.members(id).iter().map(|member| self.field_of(member)).collect();
        };
        let fields = variables.iter().filter_map(|place| {
            let variable = self.get(place.variable);
            let (type_id, bit_offset) = (variable.kind.wrapped()?, u64::from(place.offset) * 8);
            Some(Field { name: &variable.name, type_id, bit_offset, bitfield_size: 0 })
        });
        fields.collect()
    }

    /// In C no anonymous type can occur twice, as its names would clash; `seen` makes it so here.
    fn collect_fields<'a>(
        &'a self,
        id: TypeId,
        base: u64,
        depth: usize,
        seen: &mut HashSet<TypeId>,
        fields: &mut Vec<Field<'a>>,
    ) {
        if depth == MAX_TYPE_DEPTH || !seen.insert(self.resolve(id)) {
            return;
        }
        for part in self.parts(id) {
            let bit_offset = base + part.bit_offset;
            if part.name.is_empty() {
                self.collect_fields(part.type_id, bit_offset, depth + 1, seen, fields);
            } else {
                fields.push(Field { bit_offset, ..part });
            }
        }
    }
}
