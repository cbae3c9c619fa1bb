//! CO-RE relocations against the built-in layouts, and against a kernel's BTF.

use xdplane_abi::opcode::{class, mode, size};
use xdplane_object::btf::Btf;
use xdplane_object::{Insn, KernelTypes, LinkedProgram, Object};

use crate::support::*;

const TYPES: &str = "
    #pragma clang attribute push (__attribute__((preserve_access_index)), apply_to = record)
    struct xdp_md___mine { __u32 rx_queue_index, gone; __u64 data_end; __u16 data_meta[2]; long data; };
    struct xdp_md___few { __u32 egress_ifindex, data; };
    struct __sk_buff___mine { __u32 cb[8]; struct bpf_sock *sk; };
    struct in6_addr { union { __u32 u6_addr32[4]; } in6_u; };
    struct ipv6hdr { union { struct { struct in6_addr daddr; }; }; };
    struct tcphdr { __u16 syn: 1, doff: 4; };
    struct udphdr { __u16 check; };
    struct bpf_sock___mine { int rx_queue_mapping; };
    struct private { long a; int b; };
    #pragma clang attribute pop
    enum xdp_action___mine { XDP_TX___mine = 9, XDP_TELEPORT___mine };
    #define AT(type) ((struct type *)c)
    #define INFO(field, kind) __builtin_preserve_field_info(field, BPF_FIELD_##kind)
";

/// An object with a program for each expression.
fn object_of(expressions: &[&str]) -> Option<Object> {
    let programs = expressions.iter().enumerate().map(|(index, expression)| {
        format!("SEC(\"xdp\") long p{index}(void *c) {{ return {expression}; }}\n")
    });
    build(&format!("{TYPES}{}", programs.collect::<String>()))
}

fn first_insns(expressions: &[&str]) -> Option<Vec<Insn>> {
    let object = object_of(expressions)?;
    Some((0..expressions.len()).map(|index| object.link(index).unwrap().insns[0]).collect())
}

fn only_reason(program: &LinkedProgram) -> &str {
    let [poisoned] = &program.poisoned[..] else { panic!("{:?}", program.poisoned) };
    assert_eq!(program.insns[poisoned.insn], Insn::POISON);
    &poisoned.reason
}

#[test]
fn loads_get_the_offsets_and_widths_of_linux() {
    let [half, word, double] = [2, 4, 8].map(|it| class::LDX | mode::MEM | size::bits(it));
    let cases = [
        ("AT(xdp_md___mine)->rx_queue_index", word, 16),
        ("AT(xdp_md___mine)->data_end", word, 4),
        ("AT(__sk_buff___mine)->cb[4]", word, 64),
        ("(long)AT(__sk_buff___mine)->sk", double, 168),
        ("AT(ipv6hdr)->daddr.in6_u.u6_addr32[3]", word, 36),
        ("AT(udphdr)->check", half, 6),
    ];
    let Some(insns) = first_insns(&cases.map(|case| case.0)) else { return };
    for ((expression, code, off), insn) in cases.into_iter().zip(insns) {
        assert_eq!((insn.code, insn.off), (code, off), "{expression}");
    }
}

#[test]
fn every_kind_of_question_is_answered() {
    let cases = [
        ("INFO(AT(xdp_md___mine)->data_end, BYTE_SIZE)", 4),
        ("INFO(AT(xdp_md___mine)->data_end, EXISTS)", 1),
        ("INFO(AT(xdp_md___mine)->gone, EXISTS)", 0),
        ("INFO(AT(xdp_md___mine)->data_meta, EXISTS)", 0),
        ("INFO(AT(__sk_buff___mine)->cb[5], EXISTS)", 0),
        ("INFO(AT(xdp_md___mine)->data, SIGNED)", 0),
        ("INFO(AT(bpf_sock___mine)->rx_queue_mapping, SIGNED)", 1),
        ("INFO(AT(tcphdr)->syn, BYTE_OFFSET)", 12),
        ("INFO(AT(tcphdr)->syn, BYTE_SIZE)", 2),
        ("INFO(AT(tcphdr)->syn, LSHIFT_U64)", 54),
        ("INFO(AT(tcphdr)->syn, RSHIFT_U64)", 63),
        ("INFO(AT(tcphdr)->doff, LSHIFT_U64)", 56),
        ("INFO(AT(tcphdr)->doff, RSHIFT_U64)", 60),
        ("INFO(AT(udphdr)[2].check, BYTE_OFFSET)", 22),
        ("bpf_core_type_exists(struct tcphdr)", 1),
        ("bpf_core_type_size(struct ipv6hdr)", 40),
        ("bpf_core_type_matches(struct xdp_md___few)", 1),
        ("bpf_core_type_matches(struct ipv6hdr)", 1),
        ("bpf_core_type_matches(struct xdp_md___mine)", 0),
        ("bpf_core_enum_value(enum xdp_action___mine, XDP_TX___mine)", 3),
        ("bpf_core_enum_value_exists(enum xdp_action___mine, XDP_TX___mine)", 1),
        ("bpf_core_enum_value_exists(enum xdp_action___mine, XDP_TELEPORT___mine)", 0),
    ];
    let Some(insns) = first_insns(&cases.map(|case| case.0)) else { return };
    for ((expression, value), insn) in cases.into_iter().zip(insns) {
        assert_eq!(insn.imm, value, "{expression}");
    }
}

#[test]
fn a_local_type_id_is_the_objects_own() {
    let Some(object) = object_of(&["bpf_core_type_id_local(struct udphdr)"]) else { return };
    let id = object.btf.as_ref().unwrap().find_struct("udphdr").unwrap().0 as i32;
    assert_eq!(object.link(0).unwrap().insns[0].imm, id);
}

#[test]
fn what_linux_lacks_is_poisoned() {
    let cases = [
        ("AT(xdp_md___mine)->gone", "has no `gone`"),
        ("AT(xdp_md___mine)->data", "4 bytes in Linux but 8"),
        ("bpf_core_enum_value(enum xdp_action___mine, XDP_TELEPORT___mine)", "`XDP_TELEPORT`"),
        ("AT(private)->a", "`EngineBuilder::btf(FILE)`"),
        ("INFO(AT(private)->b, EXISTS)", "`EngineBuilder::btf(FILE)`"),
        ("bpf_core_type_exists(struct private)", "`EngineBuilder::btf(FILE)`"),
        ("bpf_core_type_size(struct private)", "`EngineBuilder::btf(FILE)`"),
        ("bpf_core_type_matches(struct private)", "`EngineBuilder::btf(FILE)`"),
        ("bpf_core_type_id_kernel(struct udphdr)", "`EngineBuilder::btf(FILE)`"),
    ];
    let Some(object) = object_of(&cases.map(|case| case.0)) else { return };
    for (index, (_, expected)) in cases.into_iter().enumerate() {
        assert_says(only_reason(&object.link(index).unwrap()), expected);
    }
}

#[test]
fn a_kernels_types_replace_the_built_in_ones() {
    let questions = ["AT(private)->b", "bpf_core_type_exists(struct udphdr)", "AT(udphdr)->check"];
    let kernel = build("struct private { char before[40]; int b; } instance;");
    let (Some(mut object), Some(kernel)) = (object_of(&questions), kernel) else { return };
    object.target.types = KernelTypes::Given(kernel.btf.unwrap());
    let linked = |index| object.link(index).unwrap();
    assert_eq!(linked(0).insns[0].off, 40);
    assert_eq!(linked(1).insns[0].imm, 0);
    assert_says(only_reason(&linked(2)), "the kernel has no `struct udphdr`");
}

#[test]
fn the_hosts_types_are_read_only_for_a_question_that_needs_them() {
    let Some(mut object) = object_of(&["AT(udphdr)->check", "AT(private)->b"]) else { return };
    object.target.types = KernelTypes::Host(|name| {
        assert_eq!(name, "private");
        build("struct private { char before[40]; int b; } instance;")?.btf
    });
    assert_eq!([0, 1].map(|index| object.link(index).unwrap().insns[0].off), [6, 40]);
}

#[test]
fn a_modules_types_go_on_from_the_kernels() {
    let encode = |types: &[u32], strings: &[u8]| {
        let (types_len, strings_len) = (4 * types.len() as u32, strings.len() as u32);
        let words = [&[0x1_eb9f, 24, 0, types_len, types_len, strings_len], types].concat();
        words.iter().flat_map(|word| word.to_le_bytes()).chain(strings.to_vec()).collect::<Vec<_>>()
    };
    // `int`, then two modules that each have a typedef of it.
    let kernel = encode(&[1, 1 << 24, 4, 32], b"\0int\0");
    let modules = [b"one\0", b"two\0"].map(|name| encode(&[5, 8 << 24, 1], name));
    let with = |name| Btf::parse_module_with(&kernel, modules.clone().into_iter(), name);
    let types = with("two").unwrap();
    assert_eq!(types.size_of(types.find("two").next().unwrap().0), Some(4));
    assert!(with("three").is_none());
}
