//! Encodes types for `BPF_BTF_LOAD`.

use super::types::code;
use super::{Btf, Enumerator, Kind, Linkage, Member, Placement, TypeId};

const HEADER_BYTES: u32 = 24;
/// A `void *`.
const PLACEHOLDER: [u32; 3] = [0, info(code::POINTER, 0, false), 0];

/// What Linux has learnt to read, newest first.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Novelty {
    /// Tags that stand for compiler attributes, in 6.15.
    Attributes,
    /// Signed and 64-bit enumerations, in 6.0.
    Enums,
    /// In 5.17.
    TypeTags,
    /// In 5.16.
    DeclTags,
    /// In 5.13.
    Floats,
}

impl Btf {
    /// The encoding that Linux accepts, with every type id and string offset unchanged.
    ///
    /// Linux refuses externs and empty sections, so each of them becomes a `void *` that nothing
    /// refers to.
    pub fn kernel_bytes(&self) -> Vec<u8> {
        self.bytes_before(None)
    }

    /// [`kernel_bytes`](Self::kernel_bytes), then each different encoding for an older kernel. A
    /// type that one does not know becomes a plainer type with the same id and size.
    pub fn kernel_encodings(&self) -> impl Iterator<Item = Vec<u8>> {
        use Novelty::*;
        let is_used = |&novelty: &Novelty| self.iter().any(|it| needs(&it.1.kind) == Some(novelty));
        let older = [Attributes, Enums, TypeTags, DeclTags, Floats].into_iter().filter(is_used);
        std::iter::once(None).chain(older.map(Some)).map(|unknown| self.bytes_before(unknown))
    }

    /// For a kernel that does not know `unknown`, nor anything newer.
    fn bytes_before(&self, unknown: Option<Novelty>) -> Vec<u8> {
        let mut words = Vec::new();
        for (id, ty) in self.iter() {
            let is_unknown = needs(&ty.kind).is_some_and(|novelty| Some(novelty) <= unknown);
            match ty.kind {
                _ if self.kernel_refuses(id) => words.extend(PLACEHOLDER),
                Kind::DeclTag { .. } if is_unknown => words.extend(PLACEHOLDER),
                Kind::TypeTag { target, .. } if is_unknown => {
                    words.extend([0, info(code::CONST, 0, false), target.0]);
                }
                Kind::Float { size } if is_unknown => {
                    words.extend([ty.name.offset(), info(code::INT, 0, false), size]);
                    words.push(size.min(16) * 8);
                }
                Kind::Enum { size, ref values, .. } if is_unknown => {
                    words.extend([ty.name.offset(), info(code::ENUM, values.len(), false), size]);
                    words.extend(values.iter().flat_map(|it| [it.name.offset(), it.value as u32]));
                }
                _ => {
                    words.push(ty.name.offset());
                    self.encode(&ty.kind, &mut words);
                }
            }
        }
        let strings = self.strings.as_bytes();
        let type_bytes = words.len() as u32 * 4;
        let header = [HEADER_BYTES, 0, type_bytes, type_bytes, strings.len() as u32];
        let mut bytes = [&code::SIGNATURE[..], &[0]].concat();
        bytes.extend(header.iter().chain(&words).flat_map(|word| word.to_le_bytes()));
        bytes.extend(strings);
        bytes
    }

    fn kernel_refuses(&self, id: TypeId) -> bool {
        match self.get(id).kind {
            Kind::DataSection { size, .. } => size == 0,
            Kind::DeclTag { target, .. } => self.is_extern(target),
            _ => self.is_extern(id),
        }
    }

    fn is_extern(&self, id: TypeId) -> bool {
        matches!(
            self.get(id).kind,
            Kind::Function { linkage: Linkage::Extern, .. }
                | Kind::Variable { linkage: Linkage::Extern, .. }
        )
    }

    /// Appends all of a type but its name.
    fn encode(&self, kind: &Kind, out: &mut Vec<u32>) {
        let plain = |code| info(code, 0, false);
        match *kind {
            Kind::Void => out.extend([plain(code::CONST), 0]),
            Kind::Int { size, signed, boolean, bits, shift } => {
                let class = (u32::from(signed) * code::INT_SIGNED)
                    | (u32::from(boolean) * code::INT_BOOLEAN);
                out.extend([
                    plain(code::INT),
                    size,
                    class | u32::from(shift) << 16 | u32::from(bits),
                ]);
            }
            Kind::Float { size } => out.extend([plain(code::FLOAT), size]),
            Kind::Pointer(target) => out.extend([plain(code::POINTER), target.0]),
            Kind::Array { element, index, len } => {
                out.extend([plain(code::ARRAY), 0, element.0, index.0, len]);
            }
            Kind::Struct { size, ref members } => encode_members(code::STRUCT, size, members, out),
            Kind::Union { size, ref members } => encode_members(code::UNION, size, members, out),
            Kind::Enum { size, signed, ref values } => encode_enum(size, signed, values, out),
            Kind::Forward { union } => out.extend([info(code::FORWARD, 0, union), 0]),
            Kind::Typedef(target) => out.extend([plain(code::TYPEDEF), target.0]),
            Kind::Volatile(target) => out.extend([plain(code::VOLATILE), target.0]),
            Kind::Const(target) => out.extend([plain(code::CONST), target.0]),
            Kind::Restrict(target) => out.extend([plain(code::RESTRICT), target.0]),
            Kind::TypeTag { target, attribute } => {
                out.extend([info(code::TYPE_TAG, 0, attribute), target.0]);
            }
            Kind::DeclTag { target, component, attribute } => {
                out.extend([info(code::DECL_TAG, 0, attribute), target.0, component as u32]);
            }
            Kind::Function { prototype, linkage } => {
                out.extend([info(code::FUNCTION, linkage as usize, false), prototype.0]);
            }
            Kind::Prototype { returns, ref params } => {
                out.extend([info(code::PROTOTYPE, params.len(), false), returns.0]);
                out.extend(params.iter().flat_map(|param| [param.name.offset(), param.type_id.0]));
            }
            Kind::Variable { type_id, linkage } => {
                out.extend([plain(code::VARIABLE), type_id.0, linkage as u32]);
            }
            Kind::DataSection { size, ref variables } => self.encode_section(size, variables, out),
        }
    }

    /// Leaves out what Linux refuses in a section: externs, aliases and empty variables.
    fn encode_section(&self, size: u32, variables: &[Placement], out: &mut Vec<u32>) {
        let mut kept = Vec::new();
        let mut end = 0;
        for place in variables {
            if place.size > 0 && place.offset >= end && !self.is_extern(place.variable) {
                end = place.offset.saturating_add(place.size);
                kept.push([place.variable.0, place.offset, place.size]);
            }
        }
        out.extend([info(code::DATA_SECTION, kept.len(), false), size]);
        out.extend(kept.as_flattened());
    }
}

fn needs(kind: &Kind) -> Option<Novelty> {
    Some(match *kind {
        Kind::TypeTag { attribute: true, .. } | Kind::DeclTag { attribute: true, .. } => {
            Novelty::Attributes
        }
        Kind::Enum { size, signed, .. } if signed || size > 4 => Novelty::Enums,
        Kind::TypeTag { .. } => Novelty::TypeTags,
        Kind::DeclTag { .. } => Novelty::DeclTags,
        Kind::Float { .. } => Novelty::Floats,
        _ => return None,
    })
}

const fn info(code: u32, count: usize, flag: bool) -> u32 {
    (flag as u32) << 31 | code << 24 | count as u32
}

fn encode_members(code: u32, size: u32, members: &[Member], out: &mut Vec<u32>) {
    let has_bitfields = members.iter().any(|member| member.bitfield_size != 0);
    out.extend([info(code, members.len(), has_bitfields), size]);
    for member in members {
        let place = u32::from(member.bitfield_size) << 24 | member.bit_offset;
        out.extend([member.name.offset(), member.type_id.0, place]);
    }
}

fn encode_enum(size: u32, signed: bool, values: &[Enumerator], out: &mut Vec<u32>) {
    let wide = size > 4;
    out.extend([info(if wide { code::ENUM64 } else { code::ENUM }, values.len(), signed), size]);
    for Enumerator { name, value } in values {
        out.extend([name.offset(), *value as u32]);
        out.extend(wide.then_some((value >> 32) as u32));
    }
}
