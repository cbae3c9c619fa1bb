//! Adds and removes bytes in a socket buffer, and keeps its fields in step.

use std::ops::Range;

use xdplane_abi::Errno;
use xdplane_arena::{Addr, Arena};

use super::headers::{self, ETHERNET};
use super::{SkbFields, Vlan};
use crate::runtime::Frame;

/// Where a VLAN tag goes: after the MAC addresses.
const TAG_AT: u32 = 12;

/// A packet that a tc program is running on.
pub(crate) struct Skb<'a> {
    pub arena: &'a Arena,
    pub frame: &'a mut Frame,
    pub fields: &'a mut SkbFields,
    /// The bytes that a capture has not saved.
    pub truncated: &'a mut Range<Addr>,
}

impl Skb<'_> {
    /// Brings the first `len` bytes within reach of direct access.
    pub(crate) fn pull(&mut self, len: u32) -> Result<(), Errno> {
        if len > self.frame.size() {
            return Err(Errno::ENOMEM);
        }
        *self.frame = self.frame.split_at(len.max(self.frame.end - self.frame.data));
        Ok(())
    }

    /// Inserts zeroes at an offset.
    pub(crate) fn insert(&mut self, at: u32, len: u32) -> Result<(), Errno> {
        self.pull(at)?;
        self.make_room(len, 0)?;
        self.move_front(at, self.frame.data - len);
        self.arena.zero(self.frame.data + at, len);
        if self.fields.transport >= at.max(1) {
            self.fields.transport += len;
        }
        Ok(())
    }

    pub(crate) fn remove(&mut self, at: u32, len: u32) -> Result<(), Errno> {
        self.pull(at + len)?;
        self.move_front(at, self.frame.data + len);
        if self.fields.transport >= at {
            self.fields.transport = self.fields.transport.saturating_sub(len).max(at);
        }
        Ok(())
    }

    /// Cuts the packet, or pads it with zeroes. All of it is then within reach.
    pub(crate) fn set_len(&mut self, len: u32) -> Result<(), Errno> {
        let growth = len.saturating_sub(self.frame.size());
        self.make_room(0, growth)?;
        let old_end = self.frame.data + self.frame.size();
        self.arena.zero(old_end, growth);
        self.truncated.end = self.truncated.end.min(old_end).max(self.truncated.start);
        (self.frame.end, self.frame.fragments) = (self.frame.data + len, 0);
        Ok(())
    }

    /// Takes the outer tag out of the bytes.
    pub(crate) fn remove_tag(&mut self) -> Result<Vlan, Errno> {
        self.pull(ETHERNET + Vlan::BYTES)?;
        let tci = headers::big_endian(self.arena, self.frame.data + ETHERNET);
        let tag = Vlan { protocol: self.fields.protocol, tci };
        self.remove(TAG_AT, Vlan::BYTES)?;
        self.fields.protocol = headers::protocol(self.arena, self.frame);
        self.fields.network = (self.fields.network - Vlan::BYTES).max(ETHERNET);
        Ok(tag)
    }

    pub(crate) fn insert_tag(&mut self, tag: Vlan) -> Result<(), Errno> {
        self.insert(TAG_AT, Vlan::BYTES)?;
        self.arena.write(self.frame.data + TAG_AT, &tag.to_bytes());
        self.fields.protocol = tag.protocol;
        Ok(())
    }

    /// Writes the tag that the fields hold into the bytes, as a NIC does when it sends them. There is
    /// always room: the tag has either come from there, or been pushed by a helper that made some.
    pub(crate) fn show_tag(&mut self) {
        if let Some(tag) = self.fields.vlan {
            self.move_front(TAG_AT, self.frame.data - Vlan::BYTES);
            self.arena.write(self.frame.data + TAG_AT, &tag.to_bytes());
        }
    }

    /// Undoes [`show_tag`](Self::show_tag).
    pub(crate) fn hide_tag(&mut self) {
        if self.fields.vlan.is_some() {
            self.move_front(TAG_AT, self.frame.data + Vlan::BYTES);
        }
    }

    /// Moves the packet within its frame, if that is needed to let it grow by this much at each end.
    /// Room for a tag is kept besides.
    pub(crate) fn make_room(&mut self, before: u32, after: u32) -> Result<(), Errno> {
        let (Frame { data, head, metadata, .. }, size) = (*self.frame, self.frame.size());
        let lowest = u64::from(head) + u64::from(metadata + Vlan::BYTES) + u64::from(before);
        let limit = u64::from(head) + u64::from(Frame::skb_room(data + size - head));
        let highest = limit.checked_sub(u64::from(size) + u64::from(after));
        let highest = highest.filter(|&highest| highest >= lowest).ok_or(Errno::ENOMEM)?;
        let to = u64::from(data).clamp(lowest, highest) as Addr;
        if to != data {
            self.move_front(size, to);
            let moved = |addr: Addr| addr - data + to;
            self.frame.end = moved(self.frame.end);
            if self.truncated.start < self.truncated.end {
                *self.truncated =
                    moved(self.truncated.start.max(data))..moved(self.truncated.end.max(data));
            }
        }
        Ok(())
    }

    /// Moves the metadata and the first `len` bytes, so that the packet starts at `to`.
    fn move_front(&mut self, len: u32, to: Addr) {
        let Frame { data, metadata, .. } = *self.frame;
        self.arena.copy(data - metadata, to - metadata, metadata + len);
        self.frame.data = to;
    }
}
