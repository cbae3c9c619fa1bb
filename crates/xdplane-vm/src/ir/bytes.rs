//! Follows each byte of a value back through the shifts and masks that take values apart and join them.

use super::{FastMap, Function, Inst, Memory, Op, Space, Value};
use crate::isa::AluOp;

/// Where one byte of a value came from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Byte {
    Constant(u8),
    /// It is still at this base and offset: nothing has been written since it was loaded.
    At(Space, Value, i32),
}

impl Byte {
    pub(crate) const ZERO: Self = Self::Constant(0);

    /// The number that up to 8 constant bytes make.
    pub(crate) fn number(bytes: &[Self]) -> u64 {
        let constant = |&byte| if let Self::Constant(it) = byte { u64::from(it) } else { 0 };
        bytes.iter().map(constant).rfold(0, |high, byte| high << 8 | byte)
    }
}

/// The loads that can be made again with the same result.
#[derive(Default)]
pub(crate) struct Loads(FastMap<Value, Memory>);

impl Loads {
    /// Adds an instruction, if it is such a load.
    pub(crate) fn note(&mut self, function: &Function, value: Value, has_exclusive_access: bool) {
        if let op @ &Op::Load(
            memory @ Memory { space: Space::Packet | Space::Value, size: ..=8, .. },
        ) = &function[value].op
            && op.reads(has_exclusive_access).is_some()
        {
            self.0.insert(value, memory);
        }
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn byte(&self, function: &Function, value: Value, nth: u32) -> Option<Byte> {
        self.follow(function, value, nth, 0)
    }

    fn follow(&self, function: &Function, value: Value, nth: u32, depth: u32) -> Option<Byte> {
        const DEEPEST: u32 = 12;
        let (inst, of) =
            (&function[value], |value, nth| self.follow(function, value, nth, depth + 1));
        let bits = inst.bits.unbounded_shr(8 * nth) as u8;
        let (op, width) = match (&inst.op, self.0.get(&value)) {
            _ if bits == 0 => return Some(Byte::ZERO),
            (Op::Constant(_), _) => return Some(Byte::Constant(bits)),
            (_, Some(load)) => {
                return Some(Byte::At(load.space, inst.args[0], load.offset + nth as i32));
            }
            (&Op::Alu(AluOp::Swap(bits), _), _) if depth < DEEPEST => {
                return of(inst.args[0], u32::from(bits) / 8 - 1 - nth);
            }
            (&Op::Alu(op, wide), _) if depth < DEEPEST => (op, if wide { 8 } else { 4 }),
            _ => return None,
        };
        let &[left, right] = &inst.args[..] else { return None };
        let whole_bytes = || {
            let by = function.as_constant(right).filter(|by| by % 8 == 0 && by / 8 < width)?;
            Some(by as u32 / 8)
        };
        match op {
            AluOp::Shr => Some(nth + whole_bytes()?)
                .filter(|&nth| nth < width as u32)
                .map_or(Some(Byte::ZERO), |nth| of(left, nth)),
            AluOp::Shl => {
                nth.checked_sub(whole_bytes()?).map_or(Some(Byte::ZERO), |nth| of(left, nth))
            }
            AluOp::And if of(right, nth)? == Byte::Constant(u8::MAX) => of(left, nth),
            AluOp::Or => match (of(left, nth)?, of(right, nth)?) {
                (Byte::ZERO, byte) | (byte, Byte::ZERO) => Some(byte),
                _ => None,
            },
            _ => None,
        }
    }
}

/// The bytes that earlier instructions may have stored. A wider load of them would wait for those stores.
#[derive(Default)]
pub(crate) struct Stores(FastMap<Byte, ()>);

impl Stores {
    pub(crate) fn note(&mut self, inst: &Inst) {
        if let Op::Store(Memory { space, size: size @ ..8, offset, .. }) = inst.op {
            self.0.extend(
                (offset..offset + size as i32).map(|at| (Byte::At(space, inst.args[0], at), ())),
            );
        }
    }

    pub(crate) fn has_any(&self, bytes: &[Byte]) -> bool {
        bytes.iter().any(|byte| self.0.contains_key(byte))
    }
}

/// Whether bytes are all constants, or all from one stretch of memory.
pub(crate) fn is_run(bytes: &[Byte]) -> bool {
    bytes.windows(2).all(|pair| match *pair {
        [Byte::Constant(_), Byte::Constant(_)] => true,
        [Byte::At(space, base, offset), next] => next == Byte::At(space, base, offset + 1),
        _ => false,
    })
}
