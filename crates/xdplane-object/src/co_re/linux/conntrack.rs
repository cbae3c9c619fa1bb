//! The structures of connection tracking, with only the fields that the engine fills in.

use xdplane_abi::conntrack::nf_conn;

use super::Shape::{Array, Struct, Union};
use super::headers::IN6_ADDR;
use super::{IPV6_WORDS, S32, StructDef, U8, U16, U32, U64};

#[rustfmt::skip]
pub(super) const STRUCTS: &[StructDef] = &[
    StructDef("nf_conn", nf_conn::SIZE, &[
        ("timeout", nf_conn::TIMEOUT, U32), ("zone", nf_conn::ZONE, Struct(&ZONE)),
        ("tuplehash", nf_conn::TUPLEHASH, Array(&Struct(&TUPLE_HASH), 2)),
        ("status", nf_conn::STATUS, U64), ("mark", nf_conn::MARK, U32),
        ("proto", nf_conn::PROTO, Union(&PROTOCOL_STATE)),
    ]),
    StructDef("bpf_ct_opts", 16, &[
        ("netns_id", 0, S32), ("error", 4, S32), ("l4proto", 8, U8), ("dir", 9, U8),
        ("ct_zone_id", 10, U16), ("ct_zone_dir", 12, U8), ("reserved", 13, Array(&U8, 3)),
    ]),
];

#[rustfmt::skip]
const ZONE: StructDef = StructDef("nf_conntrack_zone", 4, &[
    ("id", 0, U16), ("flags", 2, U8), ("dir", 3, U8),
]);

#[rustfmt::skip]
const TUPLE_HASH: StructDef = StructDef("nf_conntrack_tuple_hash", nf_conn::TUPLEHASH_SIZE, &[
    ("tuple", nf_conn::TUPLE, Struct(&TUPLE)),
]);

#[rustfmt::skip]
const TUPLE: StructDef = StructDef("nf_conntrack_tuple", 40, &[
    ("src", 0, Struct(&SOURCE)), ("dst", 20, Struct(&DESTINATION)),
]);

#[rustfmt::skip]
const SOURCE: StructDef = StructDef("nf_conntrack_man", 20, &[
    ("u3", 0, Union(&ADDRESS)), ("u", 16, Union(&PORTS)), ("l3num", 18, U16),
]);

#[rustfmt::skip]
const DESTINATION: StructDef = StructDef("", 20, &[
    ("u3", 0, Union(&ADDRESS)), ("u", 16, Union(&PORTS)), ("protonum", 18, U8), ("dir", 19, U8),
]);

#[rustfmt::skip]
const ADDRESS: StructDef = StructDef("nf_inet_addr", 16, &[
    ("all", 0, IPV6_WORDS), ("ip", 0, U32), ("ip6", 0, IPV6_WORDS),
    ("in", 0, Struct(&StructDef("", 4, &[("s_addr", 0, U32)]))), ("in6", 0, Struct(&IN6_ADDR)),
]);

#[rustfmt::skip]
const PORTS: StructDef = StructDef("nf_conntrack_man_proto", 2, &[
    ("all", 0, U16), ("tcp", 0, Struct(&PORT)), ("udp", 0, Struct(&PORT)),
]);

const PORT: StructDef = StructDef("", 2, &[("port", 0, U16)]);

#[rustfmt::skip]
const PROTOCOL_STATE: StructDef = StructDef("nf_conntrack_proto", 64, &[
    ("tcp", 0, Struct(&StructDef("ip_ct_tcp", 60, &[("state", nf_conn::TCP_STATE, U8)]))),
]);
