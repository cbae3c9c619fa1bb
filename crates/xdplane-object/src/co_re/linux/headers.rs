//! Packet headers, under the names that Linux gives their fields.

use super::Shape::{Array, Struct, Union};
use super::{IPV6_WORDS, MAC, StructDef, U8, U16, U32, bits};

#[rustfmt::skip]
pub(super) const STRUCTS: &[StructDef] = &[
    StructDef("ethhdr", 14, &[("h_dest", 0, MAC), ("h_source", 6, MAC), ("h_proto", 12, U16)]),
    StructDef("vlan_hdr", 4, &[("h_vlan_TCI", 0, U16), ("h_vlan_encapsulated_proto", 2, U16)]),
    StructDef("vlan_ethhdr", 18, &[
        ("h_dest", 0, MAC), ("h_source", 6, MAC), ("addrs", 0, Struct(&MAC_PAIR)),
        ("h_vlan_proto", 12, U16), ("h_vlan_TCI", 14, U16), ("h_vlan_encapsulated_proto", 16, U16),
    ]),
    StructDef("arphdr", 8, &[
        ("ar_hrd", 0, U16), ("ar_pro", 2, U16), ("ar_hln", 4, U8), ("ar_pln", 5, U8),
        ("ar_op", 6, U16),
    ]),
    StructDef("mpls_label", 4, &[("entry", 0, U32)]),
    StructDef("in_addr", 4, &[("s_addr", 0, U32)]),
    StructDef("iphdr", 20, &[
        ("ihl", 0, bits(1, 0, 4)), ("version", 0, bits(1, 4, 4)), ("tos", 1, U8),
        ("tot_len", 2, U16), ("id", 4, U16), ("frag_off", 6, U16), ("ttl", 8, U8),
        ("protocol", 9, U8), ("check", 10, U16), ("saddr", 12, U32), ("daddr", 16, U32),
        ("addrs", 12, Struct(&IPV4_PAIR)),
    ]),
    StructDef("ipv6hdr", 40, &[
        ("priority", 0, bits(1, 0, 4)), ("version", 0, bits(1, 4, 4)),
        ("flow_lbl", 1, Array(&U8, 3)), ("payload_len", 4, U16), ("nexthdr", 6, U8),
        ("hop_limit", 7, U8), ("saddr", 8, Struct(&IN6_ADDR)), ("daddr", 24, Struct(&IN6_ADDR)),
        ("addrs", 8, Struct(&IPV6_PAIR)),
    ]),
    StructDef("ipv6_opt_hdr", 2, &[("nexthdr", 0, U8), ("hdrlen", 1, U8)]),
    StructDef("ipv6_rt_hdr", 4, &[
        ("nexthdr", 0, U8), ("hdrlen", 1, U8), ("type", 2, U8), ("segments_left", 3, U8),
    ]),
    StructDef("ipv6_sr_hdr", 8, &[
        ("nexthdr", 0, U8), ("hdrlen", 1, U8), ("type", 2, U8), ("segments_left", 3, U8),
        ("first_segment", 4, U8), ("flags", 5, U8), ("tag", 6, U16),
        ("segments", 8, Array(&Struct(&IN6_ADDR), 0)),
    ]),
    StructDef("frag_hdr", 8, &[
        ("nexthdr", 0, U8), ("reserved", 1, U8), ("frag_off", 2, U16), ("identification", 4, U32),
    ]),
    StructDef("ip_auth_hdr", 12, &[
        ("nexthdr", 0, U8), ("hdrlen", 1, U8), ("reserved", 2, U16), ("spi", 4, U32),
        ("seq_no", 8, U32), ("auth_data", 12, Array(&U8, 0)),
    ]),
    StructDef("ip_esp_hdr", 8, &[("spi", 0, U32), ("seq_no", 4, U32), ("enc_data", 8, Array(&U8, 0))]),
    StructDef("tcphdr", 20, &[
        ("source", 0, U16), ("dest", 2, U16), ("seq", 4, U32), ("ack_seq", 8, U32),
        ("ae", 12, bits(2, 0, 1)), ("res1", 12, bits(2, 1, 3)), ("doff", 12, bits(2, 4, 4)),
        ("fin", 12, bits(2, 8, 1)), ("syn", 12, bits(2, 9, 1)), ("rst", 12, bits(2, 10, 1)),
        ("psh", 12, bits(2, 11, 1)), ("ack", 12, bits(2, 12, 1)), ("urg", 12, bits(2, 13, 1)),
        ("ece", 12, bits(2, 14, 1)), ("cwr", 12, bits(2, 15, 1)), ("window", 14, U16),
        ("check", 16, U16), ("urg_ptr", 18, U16),
    ]),
    StructDef("udphdr", 8, &[
        ("source", 0, U16), ("dest", 2, U16), ("len", 4, U16), ("check", 6, U16),
    ]),
    StructDef("sctphdr", 12, &[
        ("source", 0, U16), ("dest", 2, U16), ("vtag", 4, U32), ("checksum", 8, U32),
    ]),
    StructDef("icmphdr", 8, &[
        ("type", 0, U8), ("code", 1, U8), ("checksum", 2, U16), ("un", 4, Union(&ICMP_BODY)),
    ]),
    StructDef("icmp6hdr", 8, &[
        ("icmp6_type", 0, U8), ("icmp6_code", 1, U8), ("icmp6_cksum", 2, U16),
        ("icmp6_dataun", 4, Union(&ICMP6_BODY)),
    ]),
    StructDef("igmphdr", 8, &[("type", 0, U8), ("code", 1, U8), ("csum", 2, U16), ("group", 4, U32)]),
    StructDef("gre_base_hdr", 4, &[("flags", 0, U16), ("protocol", 2, U16)]),
    StructDef("vxlanhdr", 8, &[("vx_flags", 0, U32), ("vx_vni", 4, U32)]),
];

#[rustfmt::skip]
const MAC_PAIR: StructDef = StructDef("", 12, &[("h_dest", 0, MAC), ("h_source", 6, MAC)]);

#[rustfmt::skip]
const IPV4_PAIR: StructDef = StructDef("", 8, &[("saddr", 0, U32), ("daddr", 4, U32)]);

#[rustfmt::skip]
const IPV6_PAIR: StructDef = StructDef("", 32, &[
    ("saddr", 0, Struct(&IN6_ADDR)), ("daddr", 16, Struct(&IN6_ADDR)),
]);

#[rustfmt::skip]
pub(super) const IN6_ADDR: StructDef = StructDef("in6_addr", 16, &[("in6_u", 0, Union(&IN6_VIEWS))]);

#[rustfmt::skip]
const IN6_VIEWS: StructDef = StructDef("", 16, &[
    ("u6_addr8", 0, Array(&U8, 16)), ("u6_addr16", 0, Array(&U16, 8)), ("u6_addr32", 0, IPV6_WORDS),
]);

#[rustfmt::skip]
const ICMP_BODY: StructDef = StructDef("", 4, &[
    ("echo", 0, Struct(&ICMP_ECHO)), ("gateway", 0, U32), ("frag", 0, Struct(&ICMP_FRAG)),
    ("reserved", 0, Array(&U8, 4)),
]);

#[rustfmt::skip]
const ICMP_ECHO: StructDef = StructDef("", 4, &[("id", 0, U16), ("sequence", 2, U16)]);

#[rustfmt::skip]
const ICMP_FRAG: StructDef = StructDef("", 4, &[("__unused", 0, U16), ("mtu", 2, U16)]);

#[rustfmt::skip]
const ICMP6_BODY: StructDef = StructDef("", 4, &[
    ("un_data32", 0, Array(&U32, 1)), ("un_data16", 0, Array(&U16, 2)),
    ("un_data8", 0, Array(&U8, 4)), ("u_echo", 0, Struct(&ICMP6_ECHO)),
    ("u_nd_advt", 0, Struct(&NEIGHBOUR_ADVERT)), ("u_nd_ra", 0, Struct(&ROUTER_ADVERT)),
]);

#[rustfmt::skip]
const ICMP6_ECHO: StructDef = StructDef("icmpv6_echo", 4, &[
    ("identifier", 0, U16), ("sequence", 2, U16),
]);

#[rustfmt::skip]
const NEIGHBOUR_ADVERT: StructDef = StructDef("icmpv6_nd_advt", 4, &[
    ("reserved", 0, bits(4, 0, 5)), ("override", 0, bits(4, 5, 1)), ("solicited", 0, bits(4, 6, 1)),
    ("router", 0, bits(4, 7, 1)), ("reserved2", 0, bits(4, 8, 24)),
]);

#[rustfmt::skip]
const ROUTER_ADVERT: StructDef = StructDef("icmpv6_nd_ra", 4, &[
    ("hop_limit", 0, U8), ("reserved", 1, bits(1, 0, 3)), ("router_pref", 1, bits(1, 3, 2)),
    ("home_agent", 1, bits(1, 5, 1)), ("other", 1, bits(1, 6, 1)), ("managed", 1, bits(1, 7, 1)),
    ("rt_lifetime", 2, U16),
]);
