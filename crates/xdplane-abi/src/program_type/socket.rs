//! `struct bpf_sock`, which the context of a socket buffer points to.

use super::Holds::{Number, SocketNumber};
use super::Width::{Exactly, Leading, UpTo};
use super::layout::{sk_buff, sock};
use super::{Field, Struct};

/// The fields of `struct bpf_sock` that every socket has.
const COMMON_FIELDS: &[Field] = &[
    Field::new(sock::BOUND_DEV_IF, 4, Number, Exactly(4)),
    Field::new(sock::FAMILY, 4, Number, Leading),
    Field::new(sock::SRC_IP4, 20, SocketNumber, UpTo(4)),
    Field::new(sock::SRC_PORT, 4, SocketNumber, Leading),
    // The port has two bytes, but Linux still allows the four-byte load of older programs.
    Field::new(sock::DST_PORT, 4, SocketNumber, Leading),
    Field::new(sock::DST_PORT, 2, SocketNumber, UpTo(2)),
    Field::new(sock::DST_IP4, 20, SocketNumber, UpTo(4)),
    Field::new(sock::STATE, 4, SocketNumber, Leading),
    Field::new(sock::RX_QUEUE_MAPPING, 4, SocketNumber, Leading),
];

/// The fields that only a full socket has.
const FULL_FIELDS: &[Field] = &[
    Field::new(sock::TYPE, 4, SocketNumber, Leading),
    Field::new(sock::PROTOCOL, 4, SocketNumber, Leading),
    Field::new(sock::MARK, 8, SocketNumber, Exactly(4)),
];

pub(super) const SOCK_COMMON: Struct = Struct {
    image_offset: sk_buff::SIZE,
    fields: &[COMMON_FIELDS],
    refusal: |offset, is_write| match offset {
        8..24 if !is_write => {
            "the socket, which only a full one has; pass it through bpf_sk_fullsock first"
        }
        _ => socket_refusal(offset, is_write),
    },
};

pub(super) const SOCK: Struct =
    Struct { fields: &[COMMON_FIELDS, FULL_FIELDS], refusal: socket_refusal, ..SOCK_COMMON };

fn socket_refusal(_: i64, is_write: bool) -> &'static str {
    match is_write {
        true => "the socket, whose fields can only be read",
        false => "the socket, which Linux does not let this program read, or not in that size",
    }
}
