//! Helpers whose usual case needs no call. Any other case goes to the helper itself, which defines
//! the result.

mod checksum;
mod locks;

use std::mem::offset_of;

use cranelift_codegen::ir::{Block, InstBuilder, Value, condcodes::IntCC, types::I64};

use super::helper::Call;
use super::memory::is_certain;
use super::plan::MOST_FLUSHED;
use super::runtime::Site;
use super::translator::Translator;
use crate::analysis::{Access, State};
use crate::helpers::packet::ETHERNET_HEADER;
use crate::helpers::{Helper, Name};
use crate::isa::{AluOp, Place, Reg, Touch};
use crate::{Cpu, Frame};

const RANDOM: u32 = 7;
const CHECKSUM_DIFFERENCE: u32 = 28;
const ADJUST_HEAD: u32 = 44;
const ADJUST_METADATA: u32 = 54;
const ADJUST_TAIL: u32 = 65;
const SPIN_LOCK: u32 = 93;
const SPIN_UNLOCK: u32 = 94;
const BUFFER_LENGTH: u32 = 188;
const LOAD_BYTES: u32 = 189;
const STORE_BYTES: u32 = 190;

impl Translator<'_> {
    /// The helper's result. Generates nothing if it returns `None`.
    pub(super) fn inline_helper(
        &mut self,
        state: &State,
        site: Site,
        helper: &Helper,
    ) -> Option<Value> {
        let (Name::Numbered(number), call) = (helper.name, Call { state, site, helper }) else {
            return None;
        };
        match number {
            RANDOM => Some(self.random()),
            CHECKSUM_DIFFERENCE => self.checksum_difference(call),
            SPIN_LOCK => self.lock(call),
            SPIN_UNLOCK => self.unlock(call),
            _ if !self.has_context(state) => None,
            ADJUST_METADATA => Some(self.adjust_metadata(call)),
            ADJUST_HEAD => Some(self.adjust_head(call)),
            ADJUST_TAIL => Some(self.shorten(call)),
            BUFFER_LENGTH => Some(self.packet_size()),
            LOAD_BYTES => self.load_bytes(call),
            STORE_BYTES => self.store_bytes(call),
            _ => None,
        }
    }

    /// Does `usual`, with a result of zero, if all of `conditions` hold.
    fn usually(
        &mut self,
        call: Call<'_>,
        conditions: &[Value],
        usual: impl FnOnce(&mut Self),
    ) -> Value {
        self.unless_unusual(call, |this, otherwise| {
            conditions.iter().for_each(|&holds| this.go_on_if(holds, otherwise));
            usual(this);
        })
    }

    /// Does `usual`, with a result of zero. It is given the block that calls the helper instead.
    fn unless_unusual(&mut self, call: Call<'_>, usual: impl FnOnce(&mut Self, Block)) -> Value {
        let (otherwise, done) = (self.cold_block(), self.b.create_block());
        let result = self.b.append_block_param(done, I64);
        usual(self, otherwise);
        let zero = self.constant(0);
        self.b.ins().jump(done, &[zero.into()]);
        self.enter(otherwise);
        let called = self.call_helper(call.state, call.site, call.helper);
        self.b.ins().jump(done, &[called.into()]);
        self.enter(done);
        result
    }

    fn adjust_head(&mut self, call: Call<'_>) -> Value {
        let [data, end, _] = self.extent();
        let [metadata, head] =
            [offset_of!(Frame, metadata), offset_of!(Frame, head)].map(|at| self.frame_field(at));
        let new = self.moved(call, data);
        let header_end = self.b.ins().iadd_imm_s(new, ETHERNET_HEADER);
        let conditions = [
            self.b.ins().icmp_imm_u(IntCC::Equal, metadata, 0),
            self.b.ins().icmp(IntCC::SignedGreaterThanOrEqual, new, head),
            self.b.ins().icmp(IntCC::SignedLessThanOrEqual, header_end, end),
        ];
        self.usually(call, &conditions, |this| {
            this.write((this.frame, offset_of!(Frame, data) as i32), 4, new);
        })
    }

    fn adjust_metadata(&mut self, call: Call<'_>) -> Value {
        /// The bits that a length may have: it is a multiple of 4, and below 256.
        const LENGTHS: i64 = 0xfc;
        let [data, metadata, head] =
            [offset_of!(Frame, data), offset_of!(Frame, metadata), offset_of!(Frame, head)]
                .map(|at| self.frame_field(at));
        let start = self.b.ins().isub(data, metadata);
        let new = self.moved(call, start);
        let len = self.b.ins().isub(data, new);
        let other_bits = self.b.ins().band_imm_s(len, !LENGTHS);
        let conditions = [
            self.b.ins().icmp_imm_u(IntCC::Equal, other_bits, 0),
            self.b.ins().icmp(IntCC::SignedGreaterThanOrEqual, new, head),
        ];
        self.usually(call, &conditions, |this| {
            this.write((this.frame, offset_of!(Frame, metadata) as i32), 4, len);
        })
    }

    fn shorten(&mut self, call: Call<'_>) -> Value {
        let [data, end, fragments] = self.extent();
        let new = self.moved(call, end);
        let header_end = self.b.ins().iadd_imm_s(data, ETHERNET_HEADER);
        let conditions = [
            self.b.ins().icmp_imm_u(IntCC::Equal, fragments, 0),
            self.b.ins().icmp(IntCC::SignedLessThanOrEqual, new, end),
            self.b.ins().icmp(IntCC::SignedGreaterThanOrEqual, new, header_end),
        ];
        self.usually(call, &conditions, |this| {
            this.write((this.frame, offset_of!(Frame, end) as i32), 4, new);
        })
    }

    /// `addr` plus the `int` in r2.
    fn moved(&mut self, call: Call<'_>, addr: Value) -> Value {
        let by = self.reg(call.state, 2);
        let by = self.arithmetic(AluOp::SignExtend(32), by, by);
        self.b.ins().iadd(addr, by)
    }

    /// The frame's `data`, `end` and `fragments`.
    fn extent(&mut self) -> [Value; 3] {
        [offset_of!(Frame, data), offset_of!(Frame, end), offset_of!(Frame, fragments)]
            .map(|offset| self.frame_field(offset))
    }

    fn packet_size(&mut self) -> Value {
        let [data, end, fragments] = self.extent();
        let linear = self.b.ins().isub(end, data);
        self.b.ins().iadd(linear, fragments)
    }

    /// A pointer to the offset in r2, and whether `len` bytes there are in the linear part.
    fn in_linear_part(&mut self, state: &State, len: u32) -> (Value, Value) {
        let [data, end, _] = self.extent();
        let offset = self.reg(state, 2);
        let offset = self.truncate(offset, 32);
        let start = self.b.ins().iadd(data, offset);
        let last = self.b.ins().iadd_imm_s(start, i64::from(len));
        (start, self.b.ins().icmp(IntCC::UnsignedLessThanOrEqual, last, end))
    }

    fn load_bytes(&mut self, call: Call<'_>) -> Option<Value> {
        let buffer = buffer(call.state, 3).filter(|buffer| buffer.size > 0)?;
        let Access::Slot(slot) = call.state.access(buffer, Touch::Write) else { return None };
        let (start, fits) = self.in_linear_part(call.state, buffer.size);
        Some(self.usually(call, &[fits], |this| {
            for (offset, word) in (0..).step_by(8).zip(slot.words()) {
                let address = this.in_arena(start, offset);
                let value = this.read(address, word.bytes.len() as u32);
                this.store_stack(&word, value);
            }
        }))
    }

    fn store_bytes(&mut self, call: Call<'_>) -> Option<Value> {
        let buffer =
            buffer(call.state, 3).filter(|&it| it.size > 0 && is_certain(call.state, it))?;
        let words = self.words(call.state, call.site, buffer);
        let (start, fits) = self.in_linear_part(call.state, buffer.size);
        Some(self.usually(call, &[fits], |this| {
            for (offset, word) in (0..).step_by(8).zip(words) {
                let address = this.in_arena(start, offset);
                this.write(address, (buffer.size - offset as u32).min(8), word);
            }
        }))
    }

    /// As [`Cpu::random`].
    fn random(&mut self) -> Value {
        let place = (self.cpu(), offset_of!(Cpu, random) as i32);
        let old = self.read(place, 8);
        let new = self.b.ins().iadd_imm_s(old, Cpu::RANDOM_STEP as i64);
        self.write(place, 8, new);
        let mixed = Cpu::RANDOM_ROUNDS.into_iter().fold(new, |bits, (shift, factor)| {
            let high = self.b.ins().ushr_imm_u(bits, i64::from(shift));
            let bits = self.b.ins().bxor(bits, high);
            self.b.ins().imul_imm_s(bits, factor as i64)
        });
        self.b.ins().ushr_imm_u(mixed, 32)
    }
}

/// The bytes that a register points to, if the next gives a constant and modest length.
fn buffer(state: &State, base: Reg) -> Option<Place> {
    let size = state.reg(base + 1).constant().filter(|&size| size <= MOST_FLUSHED as u64)?;
    Some(Place { base, offset: 0, size: size as u32 })
}
