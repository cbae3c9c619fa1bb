//! Relocations that ask about a field: its names are followed in the target's type.

use super::compare::Comparison;
use super::patch::{Answer, Resize};
use crate::btf::{Btf, Kind, TypeId};

/// Where a field is in the target's type.
#[derive(Copy, Clone)]
pub struct Place {
    type_id: TypeId,
    bit_offset: u64,
    /// Its width if it is a bitfield, or else 0.
    bitfield_size: u8,
}

#[derive(Copy, Clone, PartialEq, Eq)]
pub enum FieldReloKind {
    ByteOffset,
    ByteSize,
    Exists,
    Signed,
    /// With the next, the shifts that cut a bitfield out of a 64-bit register.
    LeftShift,
    RightShift,
}

/// The way to a field, by name, as the source spells it: `root[index].a.b[2]`.
pub struct Access<'a> {
    root_index: u32,
    steps: Vec<Step<'a>>,
    /// The field's type in the object.
    type_id: TypeId,
}

enum Step<'a> {
    Member(&'a str, TypeId),
    Element(u32),
}

impl<'a> Access<'a> {
    /// Names the `indices` of members and elements. Anonymous members drop out, so the target is
    /// free to group its fields differently.
    pub fn read(btf: &'a Btf, root: TypeId, indices: &[u32]) -> Option<Access<'a>> {
        let (&root_index, indices) = indices.split_first()?;
        let mut access = Access { root_index, steps: Vec::new(), type_id: root };
        for &index in indices {
            if let Kind::Array { element, .. } = *btf.kind_of(access.type_id) {
                access.steps.push(Step::Element(index));
                access.type_id = element;
            } else {
                let member = btf.members(access.type_id).get(index as usize)?;
                if !member.name.is_empty() {
                    access.steps.push(Step::Member(&member.name, member.type_id));
                }
                access.type_id = member.type_id;
            }
        }
        Some(access)
    }

    pub fn path(&self) -> String {
        let steps = self.steps.iter().map(|step| match step {
            Step::Member(name, _) => format!(".{name}"),
            Step::Element(index) => format!("[{index}]"),
        });
        steps.collect::<String>().trim_start_matches('.').into()
    }

    /// Where the field is in the target's type `root`, if it has one of a fitting type.
    pub fn locate(&self, comparison: &mut Comparison, root: TypeId) -> Option<Place> {
        let target = comparison.target;
        let element = |base: u64, type_id, index: u32| {
            let distance = (u64::from(target.size_of(type_id)?) * 8).checked_mul(index.into())?;
            Some(Place { type_id, bit_offset: base.checked_add(distance)?, bitfield_size: 0 })
        };
        self.steps.iter().try_fold(element(0, root, self.root_index)?, |at, step| match *step {
            Step::Member(name, local_type) => {
                let field = target.field(at.type_id, name)?;
                comparison.can_stand_for(local_type, field.type_id).then_some(Place {
                    type_id: field.type_id,
                    bit_offset: at.bit_offset.checked_add(field.bit_offset)?,
                    bitfield_size: field.bitfield_size,
                })
            }
            Step::Element(index) => match *target.kind_of(at.type_id) {
                Kind::Array { element: id, len, .. } if index < len || len == 0 => {
                    element(at.bit_offset, id, index)
                }
                _ => None,
            },
        })
    }

    pub fn answer(
        &self,
        relo_kind: FieldReloKind,
        local: &Btf,
        target: &Btf,
        found: Place,
    ) -> Option<Answer> {
        let (offset, size) = load_unit(target, found)?;
        let bits = if found.bitfield_size == 0 { size * 8 } else { found.bitfield_size.into() };
        let is_whole = found.bitfield_size == 0 && relo_kind == FieldReloKind::ByteOffset;
        let value = match relo_kind {
            FieldReloKind::ByteOffset => offset,
            FieldReloKind::ByteSize => size,
            FieldReloKind::Exists => 1,
            FieldReloKind::Signed => target.is_signed(found.type_id).into(),
            FieldReloKind::LeftShift => 64u64.checked_sub(found.bit_offset - offset * 8 + bits)?,
            FieldReloKind::RightShift => 64u64.checked_sub(bits)?,
        };
        let resize = is_whole.then(|| resize(local, self.type_id, target, found.type_id));
        Some(Answer { value, resize: resize.flatten() })
    }
}

/// The byte offset and size of the load that reads a field. For a bitfield it is the smallest
/// aligned one, no narrower than its type, that covers it.
fn load_unit(btf: &Btf, field: Place) -> Option<(u64, u64)> {
    let (first_byte, size) = (field.bit_offset / 8, u64::from(btf.size_of(field.type_id)?));
    if field.bitfield_size == 0 {
        return Some((first_byte, size));
    }
    let last_byte = field.bit_offset.checked_add(u64::from(field.bitfield_size) - 1)? / 8;
    let covers = |unit: &u64| *unit >= size && first_byte / unit == last_byte / unit;
    [1, 2, 4, 8].into_iter().find(covers).map(|unit| (first_byte / unit * unit, unit))
}

/// How a direct load or store has to change, if the two sides give the field different sizes.
fn resize(local: &Btf, local_id: TypeId, target: &Btf, target_id: TypeId) -> Option<Resize> {
    let (from, from_unsigned) = scalar(local, local_id)?;
    let (to, to_unsigned) = scalar(target, target_id)?;
    (from != to).then_some(Resize { from, to, keeps_value: from_unsigned && to_unsigned })
}

/// The size of a scalar, or of an array's element, and whether a load extends it with zeros.
fn scalar(btf: &Btf, id: TypeId) -> Option<(u32, bool)> {
    let id = match *btf.kind_of(id) {
        Kind::Array { element, .. } => element,
        _ => id,
    };
    let unsigned = match btf.kind_of(id) {
        Kind::Int { signed, .. } => !signed,
        Kind::Pointer(_) => true,
        Kind::Enum { .. } | Kind::Float { .. } => false,
        _ => return None,
    };
    Some((btf.size_of(id)?, unsigned))
}
