//! Loads, stores and atomic operations.

use cranelift_codegen::ir::types::{I64, I64X2};
use cranelift_codegen::ir::{self as clif, AtomicRmwOp, InstBuilder, MemFlagsData};
use xdplane_arena::BOUNDS_TABLE;

use super::lowering::{Lowering, integer};
use crate::codegen::confinement::Confinement;
use crate::ir::{Field, Memory, Order, Space, Value};
use crate::isa::{AluOp, AtomicOp};

/// Every address that the code uses is mapped, but need not be aligned.
pub(super) const MAPPED: MemFlagsData = MemFlagsData::new().with_notrap();

/// A host address, as a value plus a displacement.
pub(super) type Address = (clif::Value, i32);

static ZEROES: u128 = 0;

impl Lowering<'_> {
    fn address(&mut self, Memory { space, offset, .. }: Memory, base: Value) -> Address {
        let (confinement, word) =
            (Confinement::of(self.function[base].highest, offset), self.word(base));
        let (addr, offset) = match space {
            Space::Bounds => (word, offset + BOUNDS_TABLE),
            _ if !space.is_in_arena() => return (word, offset),
            _ if confinement == Confinement::Inside => (word, offset),
            _ if confinement == Confinement::TruncateBase => (self.low_half(word), offset),
            _ => {
                let sum = self.cursor.ins().iadd_imm_s(word, i64::from(offset));
                (self.low_half(sum), 0)
            }
        };
        (self.cursor.ins().iadd(self.entry.arena, addr), offset)
    }

    pub(super) fn low_half(&mut self, word: clif::Value) -> clif::Value {
        let low = self.resize(word, 32);
        self.resize(low, 64)
    }

    /// The address for an atomic instruction. In the arena it is rounded down, so that it cannot trap.
    fn aligned_address(&mut self, memory: Memory, base: Value) -> clif::Value {
        let (base, offset) = self.address(memory, base);
        let address = self.cursor.ins().iadd_imm_s(base, i64::from(offset));
        match memory.space.is_in_arena() {
            true => self.cursor.ins().band_imm_s(address, -i64::from(memory.size)),
            false => address,
        }
    }

    pub(super) fn load(&mut self, memory: Memory, base: Value) -> clif::Value {
        if is_atomic(memory) {
            let address = self.aligned_address(memory, base);
            let value = self.cursor.ins().atomic_load(
                integer(8 * memory.size),
                MAPPED.with_aligned(),
                address,
            );
            return self.resize(value, 64);
        }
        let address = self.address(memory, base);
        self.load_at(address, memory.size)
    }

    pub(super) fn load_at(&mut self, (base, offset): Address, size: u32) -> clif::Value {
        match size {
            1 => self.cursor.ins().uload8(I64, MAPPED, base, offset),
            2 => self.cursor.ins().uload16(I64, MAPPED, base, offset),
            4 => self.cursor.ins().uload32(MAPPED, base, offset),
            _ => self.cursor.ins().load(I64, MAPPED, base, offset),
        }
    }

    pub(super) fn store(&mut self, memory: Memory, args: &[Value]) {
        let value = self.low_bits(args[1], 8 * memory.size);
        if is_atomic(memory) {
            let address = self.aligned_address(memory, args[0]);
            self.cursor.ins().atomic_store(MAPPED, value, address);
        } else {
            let (base, offset) = self.address(memory, args[0]);
            self.cursor.ins().store(MAPPED, value, base, offset);
        }
    }

    pub(super) fn zero(&mut self, memory: Memory, base: Value) {
        // A vector constant could be kept in its register across a call, which would change it.
        let zeroes = self.constant((&raw const ZEROES).expose_provenance() as u64);
        let zeroes = self.cursor.ins().load(I64X2, MAPPED, zeroes, 0);
        for offset in (memory.offset..memory.offset + memory.size as i32).step_by(16) {
            let (base, offset) = self.address(Memory { offset, ..memory }, base);
            self.cursor.ins().store(MAPPED, zeroes, base, offset);
        }
    }

    pub(super) fn atomic(&mut self, op: AtomicOp, memory: Memory, args: &[Value]) -> clif::Value {
        let (address, bits) = (self.aligned_address(memory, args[0]), 8 * memory.size);
        let given = self.low_bits(args[1], bits);
        let old = match op {
            AtomicOp::CompareExchange => {
                let expected = self.low_bits(args[2], bits);
                self.cursor.ins().atomic_cas(MAPPED, address, expected, given)
            }
            AtomicOp::Modify { op, .. } => {
                let op = match op {
                    AluOp::Add => AtomicRmwOp::Add,
                    AluOp::Or => AtomicRmwOp::Or,
                    AluOp::And => AtomicRmwOp::And,
                    AluOp::Xor => AtomicRmwOp::Xor,
                    _ => AtomicRmwOp::Xchg,
                };
                self.cursor.ins().atomic_rmw(integer(bits), MAPPED, op, address, given)
            }
        };
        self.resize(old, 64)
    }

    pub(super) fn read(&mut self, field: Field, args: &[Value]) -> clif::Value {
        let address = self.field_address(field, args);
        self.load_at(address, field.layout().1)
    }

    pub(super) fn write(&mut self, field: Field, args: &[Value]) {
        let (base, offset) = self.field_address(field, args);
        let value = self.low_bits(args[args.len() - 1], 8 * field.layout().1);
        self.cursor.ins().store(MAPPED, value, base, offset);
    }

    fn field_address(&mut self, field: Field, args: &[Value]) -> Address {
        let base = if field.is_of_frame() { self.entry.frame } else { self.word(args[0]) };
        (base, field.layout().0 as i32)
    }
}

/// x86-64 keeps plain accesses in order, and the atomic ones around such an access stop Cranelift from
/// moving it. A plain load can be part of another instruction, and a plain store needs no fence.
fn is_atomic(memory: Memory) -> bool {
    memory.order == Order::Atomic || memory.order == Order::Ordered && !cfg!(target_arch = "x86_64")
}
