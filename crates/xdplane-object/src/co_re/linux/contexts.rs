//! The contexts of programs, and the structures that helpers and maps take.

use xdplane_abi::verdict::xdp;

use super::Shape::{Array, Pointer, Struct, Union};
use super::{IPV6_WORDS, MAC, S32, StructDef, U8, U16, U32, U64};

#[rustfmt::skip]
pub(super) const STRUCTS: &[StructDef] = &[
    StructDef("xdp_md", 24, &[
        ("data", 0, U32), ("data_end", 4, U32), ("data_meta", 8, U32), ("ingress_ifindex", 12, U32),
        ("rx_queue_index", 16, U32), ("egress_ifindex", 20, U32),
    ]),
    StructDef("__sk_buff", 192, &[
        ("len", 0, U32), ("pkt_type", 4, U32), ("mark", 8, U32), ("queue_mapping", 12, U32),
        ("protocol", 16, U32), ("vlan_present", 20, U32), ("vlan_tci", 24, U32),
        ("vlan_proto", 28, U32), ("priority", 32, U32), ("ingress_ifindex", 36, U32),
        ("ifindex", 40, U32), ("tc_index", 44, U32), ("cb", 48, Array(&U32, 5)), ("hash", 68, U32),
        ("tc_classid", 72, U32), ("data", 76, U32), ("data_end", 80, U32), ("napi_id", 84, U32),
        ("family", 88, U32), ("remote_ip4", 92, U32), ("local_ip4", 96, U32),
        ("remote_ip6", 100, IPV6_WORDS), ("local_ip6", 116, IPV6_WORDS), ("remote_port", 132, U32),
        ("local_port", 136, U32), ("data_meta", 140, U32),
        ("flow_keys", 144, Pointer("bpf_flow_keys")), ("tstamp", 152, U64), ("wire_len", 160, U32),
        ("gso_segs", 164, U32), ("sk", 168, Pointer("bpf_sock")), ("gso_size", 176, U32),
        ("tstamp_type", 180, U8), ("hwtstamp", 184, U64),
    ]),
    StructDef("bpf_sock", 80, &[
        ("bound_dev_if", 0, U32), ("family", 4, U32), ("type", 8, U32), ("protocol", 12, U32),
        ("mark", 16, U32), ("priority", 20, U32), ("src_ip4", 24, U32), ("src_ip6", 28, IPV6_WORDS),
        ("src_port", 44, U32), ("dst_port", 48, U16), ("dst_ip4", 52, U32),
        ("dst_ip6", 56, IPV6_WORDS), ("state", 72, U32), ("rx_queue_mapping", 76, S32),
    ]),
    StructDef("bpf_sock_tuple", 36, &[("ipv4", 0, Struct(&TUPLE_V4)), ("ipv6", 0, Struct(&TUPLE_V6))]),
    StructDef("bpf_fib_lookup", 64, &[
        ("family", 0, U8), ("l4_protocol", 1, U8), ("sport", 2, U16), ("dport", 4, U16),
        ("tot_len", 6, U16), ("mtu_result", 6, U16), ("ifindex", 8, U32), ("tos", 12, U8),
        ("flowinfo", 12, U32), ("rt_metric", 12, U32), ("ipv4_src", 16, U32),
        ("ipv6_src", 16, IPV6_WORDS), ("ipv4_dst", 32, U32), ("ipv6_dst", 32, IPV6_WORDS),
        ("h_vlan_proto", 48, U16), ("h_vlan_TCI", 50, U16), ("tbid", 48, U32), ("mark", 52, U32),
        ("smac", 52, MAC), ("dmac", 58, MAC),
    ]),
    StructDef("bpf_devmap_val", 8, &[("ifindex", 0, U32), ("bpf_prog", 4, Union(&PROGRAM))]),
    StructDef("bpf_cpumap_val", 8, &[("qsize", 0, U32), ("bpf_prog", 4, Union(&PROGRAM))]),
    StructDef("bpf_xdp_sock", 4, &[("queue_id", 0, U32)]),
    StructDef("bpf_spin_lock", 4, &[("val", 0, U32)]),
];

#[rustfmt::skip]
const TUPLE_V4: StructDef = StructDef("", 12, &[
    ("saddr", 0, U32), ("daddr", 4, U32), ("sport", 8, U16), ("dport", 10, U16),
]);

#[rustfmt::skip]
const TUPLE_V6: StructDef = StructDef("", 36, &[
    ("saddr", 0, IPV6_WORDS), ("daddr", 16, IPV6_WORDS), ("sport", 32, U16), ("dport", 34, U16),
]);

#[rustfmt::skip]
const PROGRAM: StructDef = StructDef("", 4, &[("fd", 0, S32), ("id", 0, U32)]);

/// Enumerations whose values count up from zero.
pub(super) const ENUMS: &[(&str, &[&str])] =
    &[("xdp_action", &xdp::C_NAMES), ("sk_action", &["SK_DROP", "SK_PASS"])];
