//! Netlink's messages and attributes.

use xdplane_abi::Errno;

const HEADER: usize = 16;
const NO_OPERATION: u16 = 1;
const ERROR: u16 = 2;
const DONE: u16 = 3;

pub(super) const REQUEST: u16 = 1;
pub(super) const MULTIPART: u16 = 2;
pub(super) const ACKNOWLEDGE: u16 = 4;
pub(super) const ECHO: u16 = 8;
pub(super) const DUMP: u16 = 0x300;
pub(super) const EXCLUSIVE: u16 = 0x200;
pub(super) const CREATE: u16 = 0x400;
/// On an acknowledgement: it quotes only the request's header.
const CAPPED: u16 = 0x100;

/// A whole message, with its header.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a>(&'a [u8]);

/// The 32 bits at an offset. Zero if there are none.
pub(super) fn word(bytes: &[u8], offset: usize) -> u32 {
    bytes.get(offset..).and_then(|it| it.first_chunk()).map_or(0, |it| u32::from_ne_bytes(*it))
}

/// Items that each start with their length, up to the first that is damaged.
fn items(mut bytes: &[u8], least: usize, mask: u32) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = (word(bytes, 0) & mask) as usize;
        let item = bytes.get(..len).filter(|_| len >= least)?;
        bytes = bytes.get(len.next_multiple_of(4)..).unwrap_or_default();
        Some(item)
    })
}

pub(crate) fn split(datagram: &[u8]) -> impl Iterator<Item = Message<'_>> {
    items(datagram, HEADER, !0).map(Message)
}

/// Adds a message or an attribute, with its padding.
pub(crate) fn append(all: &mut Vec<u8>, item: &[u8]) {
    all.extend(item);
    all.resize(all.len().next_multiple_of(4), 0);
}

/// The type and the payload of each attribute.
pub(super) fn attributes(bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    items(bytes, 4, 0xffff).map(|item| ((word(item, 0) >> 16) as u16 & 0x3fff, &item[4..]))
}

pub(super) fn find(bytes: &[u8], kind: u16) -> Option<&[u8]> {
    attributes(bytes).filter(|(own, _)| *own == kind).map(|(_, payload)| payload).last()
}

pub(super) fn attribute(kind: u16, payload: &[u8]) -> Vec<u8> {
    let mut bytes = [(4 + payload.len() as u16).to_ne_bytes(), kind.to_ne_bytes()].concat();
    append(&mut bytes, payload);
    bytes
}

impl<'a> Message<'a> {
    pub fn bytes(self) -> &'a [u8] {
        self.0
    }

    pub(super) fn kind(self) -> u16 {
        word(self.0, 4) as u16
    }

    pub(super) fn flags(self) -> u16 {
        (word(self.0, 4) >> 16) as u16
    }

    pub fn sequence(self) -> u32 {
        word(self.0, 8)
    }

    /// Its fixed part, of `len` bytes, and its attributes.
    pub(super) fn body(self, len: usize) -> Option<(&'a [u8], &'a [u8])> {
        self.0[HEADER..].split_at_checked(len)
    }

    /// Another message with the same sequence number and port.
    pub(super) fn like(self, kind: u16, flags: u16, body: &[u8]) -> Vec<u8> {
        let head = [(HEADER + body.len()) as u32, u32::from(flags) << 16 | u32::from(kind)];
        let mut bytes = [head.map(u32::to_ne_bytes).as_flattened(), &self.0[8..HEADER]].concat();
        append(&mut bytes, body);
        bytes
    }

    /// The answer to this request. A success is reported only if that was asked for.
    pub(super) fn acknowledgement(self, result: Result<(), Errno>) -> Vec<u8> {
        let code = (Errno::status(result) as i32).to_ne_bytes();
        match result {
            Ok(()) if self.flags() & ACKNOWLEDGE == 0 => Vec::new(),
            _ => self.like(ERROR, CAPPED, &[&code, &self.0[..HEADER]].concat()),
        }
    }

    pub(super) fn end_of_dump(self) -> Vec<u8> {
        self.like(DONE, MULTIPART, &[0; 4])
    }

    /// A request that Linux only acknowledges, for anyone.
    pub fn to_no_operation(self) -> Vec<u8> {
        self.like(NO_OPERATION, REQUEST | ACKNOWLEDGE, &[])
    }

    pub fn acknowledges_no_operation(self, sequence: u32) -> bool {
        let quoted_kind = word(self.0, HEADER + 8) as u16;
        (self.kind(), self.sequence(), quoted_kind) == (ERROR, sequence, NO_OPERATION)
    }

    pub fn with_port_of(self, other: Self) -> Vec<u8> {
        [&self.0[..12], &other.0[12..HEADER], &self.0[HEADER..]].concat()
    }
}

/// Attributes, but for those of one type.
pub(super) fn without(attributes: &[u8], kind: u16) -> Vec<u8> {
    let mut kept = Vec::new();
    let others =
        items(attributes, 4, 0xffff).filter(|it| (word(it, 0) >> 16) as u16 & 0x3fff != kind);
    others.for_each(|item| append(&mut kept, item));
    kept
}
