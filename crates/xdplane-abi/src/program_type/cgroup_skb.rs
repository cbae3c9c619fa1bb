//! `cgroup_skb` programs, which filter the IP packets of a cgroup's sockets.

use super::Holds::{self, Number, SocketNumber};
use super::Width::{Exactly, UpTo};
use super::layout::sk_buff;
use super::socket::{SOCK, SOCK_COMMON};
use super::{Buffer, COMMON_SOCKET, Field, ProgramType, Struct, Verdict};
use crate::helper::Group;
use crate::verdict::{cgroup_skb, xdp};

/// `BPF_PROG_TYPE_CGROUP_SKB`
pub static CGROUP_SKB: ProgramType = ProgramType {
    name: "cgroup_skb",
    number: 8,
    attach_types: [0, 1],
    sections: &["cgroup_skb", "cgroup/skb"],
    buffer: Buffer::IpSkb,
    structs: &[SK_BUFF, SOCK_COMMON, SOCK],
    writes_packet: false,
    helpers: &[Group::Base, Group::Skb, Group::Socket, Group::Cgroup],
    own_helpers: &[],
    verdict: |code, egress| {
        let action = if code & cgroup_skb::PASS == 0 { xdp::DROP } else { xdp::PASS };
        let congestion = code & cgroup_skb::CONGESTION != 0;
        (code <= cgroup_skb::highest(egress)).then_some(Verdict { action, congestion })
    },
    valid_codes: |egress| match egress {
        true => "return 0 to drop or 1 to pass; add 2 to either to signal congestion",
        false => "return 0 to drop or 1 to pass",
    },
};

const SK_BUFF: Struct = Struct {
    image_offset: 0,
    fields: &[&[
        Field::new(sk_buff::DATA, 4, Holds::Data, Exactly(4)),
        Field::new(sk_buff::DATA_END, 4, Holds::DataEnd, Exactly(4)),
        Field::new(sk_buff::LEN, sk_buff::CB - sk_buff::LEN, Number, UpTo(4)),
        Field::new(sk_buff::MARK, 4, Number, UpTo(4)).writable(Exactly(4)),
        Field::new(sk_buff::PRIORITY, 4, Number, UpTo(4)).writable(Exactly(4)),
        Field::new(sk_buff::CB, 20, Number, UpTo(8)).writable(UpTo(8)),
        Field::new(sk_buff::HASH, 4, Number, UpTo(4)),
        Field::new(sk_buff::NAPI_ID, 4, Number, UpTo(4)),
        Field::new(sk_buff::FAMILY, 4, Number, UpTo(4)),
        Field::new(sk_buff::REMOTE_IP4, 40, SocketNumber, Exactly(4)),
        Field::new(sk_buff::REMOTE_PORT, 8, SocketNumber, UpTo(4)),
        Field::new(sk_buff::TSTAMP, 8, Number, Exactly(8)).writable(Exactly(8)),
        Field::new(sk_buff::GSO_SEGS, 4, Number, UpTo(4)),
        Field::new(sk_buff::SK, 8, Holds::Struct(COMMON_SOCKET), Exactly(8)),
        Field::new(sk_buff::GSO_SIZE, 4, Number, UpTo(4)),
        Field::new(sk_buff::HWTSTAMP, 8, Number, Exactly(8)),
    ]],
    refusal: |_, is_write| match is_write {
        true => "__sk_buff, where this program can write only mark, priority, cb and tstamp",
        false => "__sk_buff, which Linux does not let this program read, or not in that size",
    },
};
