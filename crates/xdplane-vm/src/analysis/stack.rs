//! What one stack frame holds.

use std::ops::Range as Bytes;

use super::{Backing, Range, Value};
use crate::cfg::InstanceId;
use crate::isa::mask;
use crate::pointer::dynptr;

/// A store whose bytes are all still in place. Offsets count from the frame's lowest byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Slot {
    pub offset: u32,
    pub size: u32,
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StackFrame {
    /// `None` beneath a shared function, whose callers differ.
    pub instance: Option<InstanceId>,
    /// Registers r6 to r9, while this function waits for a call to return.
    pub saved: [Value; 4],
    /// In order, and never overlapping.
    pub slots: Vec<Slot>,
    /// The offsets of the dynptrs that are as their helpers left them, in order.
    pub dynptrs: Vec<(u32, Backing)>,
    /// A bit for each 8-byte word that may have been written. The others are zero.
    pub written: u64,
    /// A bit for each word that may hold a stack pointer which no slot describes.
    pub tainted: u64,
}

pub(super) fn words(bytes: &Bytes<u32>) -> u64 {
    match bytes.is_empty() {
        true => 0,
        false => mask(bytes.end.div_ceil(8) - bytes.start / 8) << (bytes.start / 8),
    }
}

impl Slot {
    pub(super) fn bytes(&self) -> Bytes<u32> {
        self.offset..self.offset + self.size
    }

    fn overlaps(&self, bytes: &Bytes<u32>) -> bool {
        self.offset < bytes.end && bytes.start < self.offset + self.size
    }
}

impl StackFrame {
    pub(super) fn new(instance: InstanceId) -> Self {
        let saved = [Value::exactly(0); 4];
        let (slots, dynptrs) = Default::default();
        Self { instance: Some(instance), saved, slots, dynptrs, written: 0, tainted: 0 }
    }

    pub(super) fn dynptr(&self, offset: u32) -> Option<Backing> {
        self.dynptrs.iter().find(|dynptr| dynptr.0 == offset).map(|dynptr| dynptr.1)
    }

    /// Its bytes have been forgotten.
    pub(super) fn add_dynptr(&mut self, offset: u32, backing: Backing) {
        if let Some(kind) = backing.kind() {
            self.store(offset + dynptr::KIND.start, 1, Value::exactly(kind as u64));
        }
        let index = self.dynptrs.partition_point(|dynptr| dynptr.0 < offset);
        self.dynptrs.insert(index, (offset, backing));
    }

    pub(super) fn load(&self, offset: u32, size: u32) -> Value {
        let bytes = offset..offset + size;
        if self.written & words(&bytes) == 0 {
            return Value::exactly(0);
        }
        let holder = self.slots[..self.slots.partition_point(|slot| slot.offset <= offset)].last();
        match holder.filter(|slot| bytes.end <= slot.offset + slot.size) {
            Some(slot) if slot.size == size => slot.value,
            Some(&Slot { offset: start, value: Value::Scalar(range), .. }) => {
                let shifted = range.constant().map(|number| number >> (8 * (offset - start)));
                let whole = if start == offset { range } else { Range::ANY };
                Value::Scalar(shifted.map_or(whole, Range::exactly).truncate(8 * size))
            }
            _ => self.load_somewhere(&bytes, size),
        }
    }

    /// What a load of `size` bytes from some place within `bytes` can give.
    pub(super) fn load_somewhere(&self, bytes: &Bytes<u32>, size: u32) -> Value {
        let spills_stack = |slot: &Slot| slot.overlaps(bytes) && slot.value.may_reach_stack();
        match size == 8 && (self.tainted & words(bytes) != 0 || self.slots.iter().any(spills_stack))
        {
            true => Value::Unknown,
            false => Value::Scalar(Range::of_bits(8 * size)),
        }
    }

    pub(super) fn store(&mut self, offset: u32, size: u32, value: Value) {
        let bytes = offset..offset + size;
        self.forget(&bytes, false);
        let value = if size == 8 { value } else { Value::Scalar(value.range().truncate(8 * size)) };
        if size == 8 && offset.is_multiple_of(8) {
            self.tainted &= !words(&bytes);
        }
        let index = self.slots.partition_point(|slot| slot.offset < offset);
        self.slots.insert(index, Slot { offset, size, value });
    }

    /// Something may have been written anywhere within `bytes`: a stack pointer too, if `taint`.
    pub(super) fn forget(&mut self, bytes: &Bytes<u32>, taint: bool) {
        self.written |= words(bytes);
        self.dynptrs.retain(|&(at, _)| bytes.end <= at || at + dynptr::BYTES <= bytes.start);
        self.tainted |= if taint { words(bytes) } else { 0 };
        for slot in self.slots.extract_if(.., |slot| slot.overlaps(bytes)) {
            if slot.value.may_reach_stack() {
                self.tainted |= words(&slot.bytes());
            }
        }
    }

    pub(super) fn values(&self) -> impl Iterator<Item = &Value> {
        self.saved.iter().chain(self.slots.iter().map(|slot| &slot.value))
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.saved.iter_mut().chain(self.slots.iter_mut().map(|slot| &mut slot.value))
    }
}
