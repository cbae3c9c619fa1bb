//! Joins a run of narrow stores to the packet into wide ones.
//!
//! Headers have little alignment, so clang copies addresses a byte or two at a time, and writes a
//! new header field by field. Proven stores through one pointer are held back for as long as nothing
//! could notice. Bytes that are constants, or were loaded side by side, are then written together.

use std::collections::{BTreeMap, HashMap};

use cranelift_codegen::ir::{InstructionData, Opcode, Value};

use super::translator::Translator;
use crate::analysis::{self, Access, Pointer, Region, State};
use crate::isa::{Op, Place, Touch};

/// Keeps the sum of a pointer's constant and an instruction's offset within 16 bits.
const FARTHEST: u16 = 1 << 12;

/// Where one byte of a value came from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Byte {
    Constant(u8),
    /// It is still there: nothing has been written since it was loaded.
    At(Base, i32),
}

/// A program's pointer, less any constant that was added to it.
type Base = Value;

/// Stores that have yet to be generated.
#[derive(Default)]
pub(super) struct Held {
    pointer: Option<Base>,
    /// The size and value of each, by offset. None overlap.
    stores: BTreeMap<i32, (u32, Value)>,
    /// The loads that can be made again with the same result.
    loads: HashMap<Value, (Base, i32, u32)>,
}

impl Held {
    fn overlaps(&self, offset: i32, size: u32) -> bool {
        let last = self.stores.range(..offset + size as i32).next_back();
        last.is_some_and(|(&start, &(size, _))| start + size as i32 > offset)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Memory {
    Packet,
    MapValue,
}

/// What an access is sure to be in, if it needs no check.
fn proven(state: &State, place: Place, touch: Touch) -> Option<Memory> {
    let analysis::Value::Pointer(Pointer { region, .. }) = state.reg(place.base) else {
        return None;
    };
    match (state.access(place, touch), region) {
        _ if place.offset.unsigned_abs() > FARTHEST => None,
        (Access::Proven { unless_null: false }, Region::Packet { .. }) => Some(Memory::Packet),
        (Access::Proven { unless_null: false } | Access::Global { .. }, _) => {
            Some(Memory::MapValue)
        }
        _ => None,
    }
}

impl Translator<'_> {
    /// Generates the held stores if `op` could notice their absence. Returns true if it is a store
    /// that is now held too.
    pub(super) fn hold(&mut self, state: &State, op: Op) -> bool {
        let Some((place, touch)) = op.memory() else {
            if matches!(op, Op::Helper(_)) {
                self.release();
            }
            return false;
        };
        let is_elsewhere = match state.access(place, touch) {
            Access::Slot(_) => true,
            Access::Context(_) => touch == Touch::Read,
            _ => touch == Touch::Read && proven(state, place, touch) == Some(Memory::MapValue),
        };
        if is_elsewhere {
            return false;
        }
        let may_write = self.route.is_none() && self.analysis.code.filters().is_none();
        if proven(state, place, touch) != Some(Memory::Packet) || !may_write {
            self.release();
            return false;
        }
        let (pointer, offset) = self.pointer_and_offset(state, place);
        if self.held.pointer.is_some_and(|held| held != pointer)
            || self.held.overlaps(offset, place.size)
        {
            self.release();
        }
        let Op::Store { src, .. } = op else { return false };
        let value = self.operand(state, src);
        self.held.pointer = Some(pointer);
        self.held.stores.insert(offset, (place.size, value));
        true
    }

    /// Notes an unsigned load, if a second one would give the same bytes.
    pub(super) fn note_load(&mut self, state: &State, from: Place, value: Value) {
        let is_steady = match proven(state, from, Touch::Read) {
            Some(Memory::Packet) => true,
            Some(Memory::MapValue) => self.analysis.environment.is_alone(),
            None => false,
        };
        if is_steady {
            let (pointer, offset) = self.pointer_and_offset(state, from);
            self.held.loads.insert(value, (pointer, offset, from.size));
        }
    }

    fn pointer_and_offset(&mut self, state: &State, place: Place) -> (Base, i32) {
        let pointer = self.reg(state, place.base);
        let is_near = |&(_, step): &(_, i64)| step.unsigned_abs() <= FARTHEST.into();
        let (pointer, step) = self.split_sum(pointer).filter(is_near).unwrap_or((pointer, 0));
        (self.b.func.dfg.resolve_aliases(pointer), step as i32 + i32::from(place.offset))
    }

    /// Generates the held stores. Any other write to memory, and any branch, must come after this.
    pub(super) fn release(&mut self) {
        let (mut writes, mut bytes) = (Vec::new(), Vec::new());
        for (&offset, &(size, value)) in &self.held.stores {
            match (0..size).map(|nth| self.byte(value, nth, 0)).collect::<Option<Vec<_>>>() {
                Some(known) => bytes.extend((offset..).zip(known)),
                None => writes.push((offset, size, value)),
            }
        }
        let Held { pointer, stores, .. } = std::mem::take(&mut self.held);
        let Some(pointer) = pointer else { return };

        // A store that is split between runs would gain nothing, so runs are of whole stores.
        let of = |offset: i32, size: u32| {
            let first = bytes.partition_point(|&(at, _)| at < offset);
            bytes.get(first..first + size as usize).filter(|part| part[0].0 == offset)
        };
        let mut runs: Vec<(i32, u32, Option<Value>)> = Vec::new();
        for (&offset, &(size, value)) in &stores {
            if of(offset, size).is_none() {
                continue;
            }
            match runs.last_mut() {
                Some((start, len, alone))
                    if *start + *len as i32 == offset
                        && of(*start, *len + size).is_some_and(is_run) =>
                {
                    (*len, *alone) = (*len + size, None);
                }
                _ => runs.push((offset, size, Some(value))),
            }
        }
        for (start, len, alone) in runs {
            match (alone, of(start, len)) {
                (Some(value), _) => writes.push((start, len, value)),
                (None, run) => writes.extend(self.fetch(run.unwrap_or_default())),
            }
        }
        // Only now, since the runs may be read from where these go.
        for (offset, size, value) in writes {
            let address = self.in_arena(pointer, offset as i16);
            self.write(address, size, value);
        }
    }

    /// A run's bytes in the widest pieces, each with its offset and size.
    fn fetch(&mut self, mut run: &[(i32, Byte)]) -> Vec<(i32, u32, Value)> {
        let mut pieces = Vec::new();
        while let Some(&(offset, first)) = run.first() {
            let size = 1 << run.len().min(8).ilog2();
            let piece;
            (piece, run) = run.split_at(size as usize);
            let value = match first {
                Byte::At(pointer, offset) => {
                    let address = self.in_arena(pointer, offset as i16);
                    self.read(address, size)
                }
                Byte::Constant(_) => {
                    let constant = |byte| if let Byte::Constant(it) = byte { it } else { 0 };
                    let bytes = piece.iter().rev().map(|&(_, byte)| u64::from(constant(byte)));
                    self.constant(bytes.fold(0, |number, byte| number << 8 | byte))
                }
            };
            pieces.push((offset, size, value));
        }
        pieces
    }

    /// Follows a byte back through the shifts and masks that take values apart and join them.
    fn byte(&self, value: Value, nth: u32, depth: u32) -> Option<Byte> {
        use InstructionData::{Binary, Unary};
        const DEEPEST: u32 = 12;
        const ZERO: Byte = Byte::Constant(0);
        let (dfg, of) = (&self.b.func.dfg, |value, nth| self.byte(value, nth, depth + 1));
        let value = dfg.resolve_aliases(value);
        let width = dfg.value_type(value).bytes();
        if nth >= width {
            return Some(ZERO);
        } else if let Some(&(pointer, offset, size)) = self.held.loads.get(&value) {
            return Some(if nth < size { Byte::At(pointer, offset + nth as i32) } else { ZERO });
        } else if let Some(number) = self.as_constant(value) {
            return Some(Byte::Constant((number >> (8 * nth)) as u8));
        }
        let whole_bytes = |by| {
            let bits = (0..8).all(|nth| nth == 0 || of(by, nth) == Some(ZERO)).then(|| of(by, 0));
            match bits?? {
                Byte::Constant(bits) if bits % 8 == 0 && u32::from(bits / 8) < width => {
                    Some(u32::from(bits / 8))
                }
                _ => None,
            }
        };
        match self.maker(value).filter(|_| depth < DEEPEST)? {
            Unary { opcode: Opcode::Uextend | Opcode::Ireduce, arg } => of(arg, nth),
            Binary { opcode: Opcode::Ushr, args: [a, by] } => of(a, nth + whole_bytes(by)?),
            Binary { opcode: Opcode::Ishl, args: [a, by] } => {
                nth.checked_sub(whole_bytes(by)?).map_or(Some(ZERO), |nth| of(a, nth))
            }
            Binary { opcode: Opcode::Bor, args: [a, b] } => match (of(a, nth)?, of(b, nth)?) {
                (ZERO, byte) | (byte, ZERO) => Some(byte),
                _ => None,
            },
            Binary { opcode: Opcode::Band, args: [a, b] } => match of(b, nth)? {
                ZERO => Some(ZERO),
                Byte::Constant(u8::MAX) => of(a, nth),
                _ => None,
            },
            _ => None,
        }
    }
}

/// Whether bytes are all constants, or all from one stretch of memory.
fn is_run(bytes: &[(i32, Byte)]) -> bool {
    bytes.windows(2).all(|pair| match (pair[0].1, pair[1].1) {
        (Byte::Constant(_), Byte::Constant(_)) => true,
        (Byte::At(pointer, offset), next) => next == Byte::At(pointer, offset + 1),
        _ => false,
    })
}
