//! Queries on types, and their encoding for the kernel.

use xdplane_object::btf::{Btf, Kind, Linkage, TypeId};
use xdplane_object::value;

use crate::support::*;

pub const EVERY_KIND: &str = r#"
    #define TAG __attribute__((btf_decl_tag("note")))
    struct opaque; extern int kfunc(int) __ksym TAG; extern int CONFIG_HZ __kconfig;
    enum small { LESS = -1 }; enum large { MORE = 1ULL << 63 };
    typedef struct value {
        __u8 low: 3, high: 5; float ratio TAG; union { enum small s; enum large l; };
        struct { struct bpf_spin_lock lock; } guard;
        struct opaque __attribute__((btf_type_tag("user"))) *restrict next;
        const volatile short grid[2][3];
    } value_t;
    int before = 1; value_t instance = { .low = 1 }; static volatile char after = 2;
    __hidden __noinline int shy(int x) { return x + after; }
    SEC("xdp") int prog(struct xdp_md *c) { return kfunc(CONFIG_HZ) + shy(c->data); }"#;

#[test]
fn types_can_be_measured_and_walked() {
    let Some(object) = build(EVERY_KIND) else { return };
    let btf = object.btf.as_ref().unwrap();
    let (value, _) = btf.find("value_t").next().unwrap();
    assert_eq!(Some(btf.resolve(value)), btf.find_struct("value"));
    assert_eq!((btf.size_of(value), btf.spin_lock_offset(value)), (Some(48), Some(16)));
    let fields = btf.fields(value).into_iter().map(|field| {
        let (name, ty) = (field.name, btf.type_name(field.type_id));
        format!("{name} {}:{} {ty}", field.bit_offset, field.bitfield_size)
    });
    let expected = [
        "low 0:3 __u8",
        "high 3:5 __u8",
        "ratio 32:0 float",
        "s 64:0 enum small",
        "l 64:0 enum large",
        "guard 128:0 struct",
        "next 192:0 struct opaque *",
        "grid 256:0 short[2][3]",
    ];
    assert_eq!(fields.collect::<Vec<_>>(), expected);
    let first_value = |name| btf.enumerators(btf.field(value, name).unwrap().type_id)[0].value;
    assert_eq!([first_value("s"), first_value("l")], [-1, i64::MIN]);
}

#[test]
fn data_sections_agree_with_the_symbols() {
    let Some(object) = build(EVERY_KIND) else { return };
    let btf = object.btf.as_ref().unwrap();
    assert_eq!(object.globals.len(), 4);
    for global in &object.globals {
        let map = &object.maps[global.map];
        assert_eq!(btf.size_of(map.value_type.unwrap()), Some(map.value_size));
        let field = btf.field(map.value_type.unwrap(), &global.name).unwrap();
        assert_eq!(
            (field.bit_offset / 8, Some(field.type_id)),
            (global.offset.into(), global.type_id)
        );
    }
    assert_eq!(btf.spin_lock_offset(map(&object, ".data").value_type.unwrap()), Some(24));
}

#[test]
fn the_kernels_encoding_changes_only_the_externs() {
    let Some(object) = build(EVERY_KIND) else { return };
    let ours = object.btf.as_ref().unwrap();
    let theirs = Btf::parse(&ours.kernel_bytes()).unwrap();
    assert_eq!(ours.iter().count(), theirs.iter().count());
    for (id, ty) in ours.iter() {
        let subject =
            if let Kind::DeclTag { target, .. } = ty.kind { ours.get(target) } else { ty };
        if subject.name == "kfunc" || subject.name == ".ksyms" {
            assert_eq!(theirs.get(id).kind, Kind::Pointer(TypeId::VOID));
        } else {
            assert_eq!(theirs.get(id), ty);
        }
    }
    let (_, shy) = theirs.find("shy").next().unwrap();
    assert!(matches!(shy.kind, Kind::Function { linkage: Linkage::Static, .. }));
}

#[test]
fn older_kernels_get_fewer_kinds_with_the_same_ids_and_sizes() {
    let Some(object) = build(EVERY_KIND) else { return };
    let encodings = object.btf.as_ref().unwrap().kernel_encodings();
    let all: Vec<_> = encodings.map(|bytes| Btf::parse(&bytes).unwrap()).collect();
    let kinds = |btf: &Btf| {
        let has = |test: fn(&Kind) -> bool| u8::from(btf.iter().any(|(_, ty)| test(&ty.kind)));
        [
            has(|it| matches!(it, Kind::Enum { signed: true, .. })),
            has(|it| matches!(it, Kind::TypeTag { .. })),
            has(|it| matches!(it, Kind::DeclTag { .. })),
            has(|it| matches!(it, Kind::Float { .. })),
        ]
    };
    let expected = [[1, 1, 1, 1], [0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 0, 1], [0, 0, 0, 0]];
    assert_eq!(Vec::from_iter(all.iter().map(kinds)), expected);
    let (newest, oldest) = (&all[0], &all[4]);
    assert_eq!(newest.iter().count(), oldest.iter().count());
    for (id, _) in newest.iter().filter(|(_, ty)| !matches!(ty.kind, Kind::DeclTag { .. })) {
        assert_eq!(newest.size_of(id), oldest.size_of(id));
    }
    // The upper half of a value has no place in the older kind.
    let (_, large) = oldest.find("large").next().unwrap();
    assert!(matches!(&large.kind, Kind::Enum { size: 8, values, .. } if values[0].value == 0));
}

/// BTF of types that are given as words, and have no names.
fn raw(types: &[u32]) -> Vec<u8> {
    let len = types.len() as u32 * 4;
    let words = [0x0001_eb9f, 24, 0, len, len, 1].into_iter().chain(types.iter().copied());
    words.flat_map(u32::to_le_bytes).chain([0]).collect()
}

#[test]
fn types_that_contain_themselves_end_every_query() {
    let typedef = [0, 8 << 24, 1];
    let array = [0, 3 << 24, 0, 2, 2, 1];
    let twice_itself = [0, 4 << 24 | 2, 8, 0, 3, 0, 0, 3, 0];
    let pointer = [0, 2 << 24, 4];
    let btf = Btf::parse(&raw(&[&typedef[..], &array, &twice_itself, &pointer].concat())).unwrap();
    assert_eq!([1, 2, 3, 4].map(|id| btf.size_of(TypeId(id))), [None, None, Some(8), Some(8)]);
    assert_says(&btf.type_name(TypeId(4)), "contains itself");
    for (id, _) in btf.iter() {
        assert!(btf.fields(id).is_empty() && btf.spin_lock_offset(id).is_none());
        assert!(value::encode(&btf, id, "{a=1}", &mut [0; 8]).is_err());
    }
}

#[test]
fn dangling_references_are_refused() {
    let message = |types: &[u32]| Btf::parse(&raw(types)).unwrap_err().to_string();
    assert_says(&message(&[0, 2 << 24, 2]), "missing type 2");
    assert_says(&message(&[9, 2 << 24, 0]), "type 1 is malformed");
    assert_says(&message(&[0, 4 << 24 | 0xffff, 8]), "type 1 is malformed");
    assert_says(&message(&[0, 25 << 24, 0]), "kind 25");
}
