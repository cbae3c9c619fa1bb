//! Linux's layouts of what a packet program can touch, for little-endian machines.
//!
//! They are fixed by the wire or by Linux's ABI, so they hold for every kernel. The members of
//! anonymous structures and unions are listed as the outer type's own, as CO-RE sees them.

mod conntrack;
mod contexts;
mod headers;

use std::collections::HashMap;
use std::sync::OnceLock;

use crate::btf::{Btf, Enumerator, Kind, Member, Name, Strings, Type, TypeId};

/// A structure or union: its name, size and members, each with a name and a byte offset.
struct StructDef(&'static str, u32, &'static [(&'static str, u32, Shape)]);

#[derive(Copy, Clone)]
enum Shape {
    Unsigned(u32),
    Signed(u32),
    /// In an unsigned integer of `unit` bytes, `width` bits from bit `first`.
    Bits {
        unit: u32,
        first: u32,
        width: u8,
    },
    Array(&'static Shape, u32),
    Struct(&'static StructDef),
    Union(&'static StructDef),
    /// A pointer to the structure with this name.
    Pointer(&'static str),
}

const U8: Shape = Shape::Unsigned(1);
const U16: Shape = Shape::Unsigned(2);
const U32: Shape = Shape::Unsigned(4);
const U64: Shape = Shape::Unsigned(8);
const S32: Shape = Shape::Signed(4);
const MAC: Shape = Shape::Array(&U8, 6);
const IPV6_WORDS: Shape = Shape::Array(&U32, 4);

const fn bits(unit: u32, first: u32, width: u8) -> Shape {
    Shape::Bits { unit, first, width }
}

/// The layouts as BTF, so that one algorithm serves them and a real kernel.
pub fn types() -> &'static Btf {
    static TYPES: OnceLock<Btf> = OnceLock::new();
    TYPES.get_or_init(|| {
        let mut builder = Builder { types: vec![Type::default()], structs: HashMap::new() };
        for record in contexts::STRUCTS.iter().chain(headers::STRUCTS) {
            builder.shape(Shape::Struct(record));
        }
        for (name, names) in contexts::ENUMS {
            let values =
                (0..).zip(*names).map(|(value, n)| Enumerator { name: Name::new(n), value });
            builder.add(name, Kind::Enum { size: 4, signed: false, values: values.collect() });
        }
        Btf::new(builder.types, Strings::new(b"\0"))
    })
}

/// The types of which the engine makes objects of its own. Kernels differ in these.
pub fn engine_types() -> &'static Btf {
    static TYPES: OnceLock<Btf> = OnceLock::new();
    TYPES.get_or_init(|| {
        let mut builder = Builder { types: vec![Type::default()], structs: HashMap::new() };
        conntrack::STRUCTS.iter().for_each(|record| _ = builder.structure(record));
        Btf::new(builder.types, Strings::new(b"\0"))
    })
}

struct Builder {
    types: Vec<Type>,
    structs: HashMap<&'static str, TypeId>,
}

impl Builder {
    fn shape(&mut self, shape: Shape) -> TypeId {
        let int = |size, signed| Kind::Int {
            size,
            signed,
            boolean: false,
            bits: size as u8 * 8,
            shift: 0,
        };
        let kind = match shape {
            Shape::Unsigned(size) | Shape::Bits { unit: size, .. } => int(size, false),
            Shape::Signed(size) => int(size, true),
            Shape::Array(element, len) => {
                Kind::Array { element: self.shape(*element), index: TypeId::VOID, len }
            }
            Shape::Pointer(name) => Kind::Pointer(self.add(name, Kind::Forward { union: false })),
            Shape::Union(record) => {
                let members = self.members(record);
                return self.add(record.0, Kind::Union { size: record.1, members });
            }
            Shape::Struct(record) => return self.structure(record),
        };
        self.add("", kind)
    }

    fn structure(&mut self, record: &StructDef) -> TypeId {
        let &StructDef(name, size, _) = record;
        if let Some(&known) = self.structs.get(name).filter(|_| !name.is_empty()) {
            return known;
        }
        let members = self.members(record);
        let id = self.add(name, Kind::Struct { size, members });
        self.structs.insert(name, id);
        id
    }

    fn members(&mut self, StructDef(_, _, members): &StructDef) -> Vec<Member> {
        let member = |&(name, offset, shape): &(&str, u32, Shape)| {
            let (first, bitfield_size) = match shape {
                Shape::Bits { first, width, .. } => (first, width),
                _ => (0, 0),
            };
            let type_id = self.shape(shape);
            Member { name: Name::new(name), type_id, bit_offset: offset * 8 + first, bitfield_size }
        };
        members.iter().map(member).collect()
    }

    fn add(&mut self, name: &str, kind: Kind) -> TypeId {
        self.types.push(Type { name: Name::new(name), kind });
        TypeId(self.types.len() as u32 - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Members that came, or changed, in kernels recent enough to be under test.
    const RECENT: &[&str] = &[
        "__sk_buff.tstamp_type",
        "__sk_buff.hwtstamp",
        "bpf_fib_lookup.tbid",
        "bpf_fib_lookup.mark",
        "iphdr.addrs",
        "ipv6hdr.addrs",
        "vlan_ethhdr.addrs",
        "tcphdr.ae",
        "tcphdr.res1",
    ];

    fn assert_same(ours: TypeId, kernel: &Btf, theirs: TypeId, path: &str) {
        let table = types();
        assert_eq!(table.size_of(ours), kernel.size_of(theirs), "the size of {path}");
        assert_eq!(table.is_signed(ours), kernel.is_signed(theirs), "the sign of {path}");
        let kinds = [table.kind_of(ours), kernel.kind_of(theirs)].map(std::mem::discriminant);
        assert_eq!(kinds[0], kinds[1], "the kind of {path}");
        for field in table.fields(ours) {
            let path = format!("{path}.{}", field.name);
            let place = |field: crate::btf::Field| (field.bit_offset, field.bitfield_size);
            let real = kernel.field(theirs, field.name);
            if real.map(place) != Some(place(field)) && RECENT.contains(&path.as_str()) {
                continue;
            }
            let real = real.unwrap_or_else(|| panic!("Linux has no {path}"));
            assert_eq!(place(field), place(real), "the place of {path}");
            assert_same(field.type_id, kernel, real.type_id, &path);
        }
        for value in table.enumerators(ours) {
            assert!(kernel.enumerators(theirs).contains(value), "{value:?}");
        }
    }

    #[test]
    fn the_layouts_are_those_of_the_running_kernel() {
        let Ok(bytes) = std::fs::read("/sys/kernel/btf/vmlinux") else {
            return xdplane_testkit::skip("the kernel has no BTF").unwrap_or(());
        };
        let kernel = Btf::parse(&bytes).unwrap();
        let is_defined = |ty: &Type| matches!(ty.kind, Kind::Struct { .. } | Kind::Enum { .. });
        let mut compared = 0;
        // A kernel's BTF has only the types that its configuration uses.
        for (id, ty) in types().iter().filter(|(_, ty)| is_defined(ty)) {
            if let Some((real, _)) = kernel.find(&ty.name).find(|(_, ty)| is_defined(ty)) {
                assert_same(id, &kernel, real, &ty.name);
                compared += 1;
            }
        }
        assert!(compared >= 25, "only {compared} types were compared");
    }
}
