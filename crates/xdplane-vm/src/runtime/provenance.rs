//! Where a pointer came from, kept beside it, out of the program's reach.
//!
//! A pointer's tag is part of its value, so a huge index or plain arithmetic can change it into
//! another object's. Each register therefore has a *base*:
//!
//! | Base | Of |
//! |---|---|
//! | The pointer as it was first given out | A map value, a record, a stack frame or a map |
//! | The packet's epoch, which rises whenever its ends may move | The packet |
//! | Its address, its size and that epoch: see [`slice`] | A slice of a dynptr |
//! | Zero | A number, or the context |
//!
//! As in Linux, a base lasts through 64-bit moves, additions and subtractions, and spills to the
//! stack. A pointer that is near its base still has its own tag, which the usual check goes by.
//! The interpreter follows every base. The JIT does only in a program where the analysis has lost
//! track of some pointer, or cannot keep one near.

use std::fmt;

use xdplane_abi::Helper;
use xdplane_abi::helper::{Arg, PacketEffect};
use xdplane_arena::Addr;

use super::fault::Target;
use super::{CpuState, FaultKind, Machine, slice};
use crate::isa::{AccessKind, Op, Reg};
use crate::pointer;

/// How far a pointer can be from its base before its tag names another object.
pub(crate) const NEAR: u64 = 1 << 33;

pub(crate) const FIRST_EPOCH: u64 = 1;

/// One way in which an instruction relies on a register's base.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Use {
    pub reg: Reg,
    pub offset: i16,
    /// A map's handle must be its base exactly.
    pub is_map: bool,
}

pub(crate) fn uses(op: Op) -> impl Iterator<Item = Use> {
    let access = op.memory().map(|(at, _)| Use { reg: at.base, offset: at.offset, is_map: false });
    let args = if let Op::Helper(helper) = op { helper.args } else { &[] };
    let pointers = (1..).zip(args).filter_map(|(reg, arg)| match arg {
        Arg::Number | Arg::Context | Arg::FormatArg | Arg::Address => None,
        _ => Some(Use { reg, offset: 0, is_map: *arg == Arg::Map }),
    });
    access.into_iter().chain(pointers)
}

/// Only kernels since 6.13 take a tail call that falls through to have moved the packet.
pub(crate) fn starts_epoch(helper: &Helper) -> bool {
    helper.packet >= PacketEffect::Pulls && !helper.is_tail_call()
}

/// The value and the base of what was last stored whole in each word of a worker's stack. The base
/// holds for as long as the word has that value.
pub(crate) struct Spills {
    pub stack: Addr,
    /// The last takes what generated code stores anywhere else.
    pub words: Box<[[u64; 2]; Self::WORDS + 1]>,
}

impl Spills {
    pub(crate) const WORDS: usize = CpuState::STACK_BYTES as usize / 8;

    pub(super) fn new(stack: Addr) -> Self {
        let words = vec![[0; 2]; Self::WORDS + 1].into_boxed_slice();
        Self { stack, words: words.try_into().expect("it was made with that length") }
    }

    fn index(&self, pointer: u64) -> Option<usize> {
        Some((pointer as Addr).wrapping_sub(self.stack) as usize / 8).filter(|&at| at < Self::WORDS)
    }

    pub(crate) fn store(&mut self, pointer: u64, value: u64, base: u64) {
        if let Some(index) = self.index(pointer) {
            self.words[index] = [value, base];
        }
    }

    /// The base of `value`, which was loaded through `pointer`.
    pub(crate) fn base(&self, pointer: u64, value: u64) -> u64 {
        let word = self.index(pointer).map(|index| self.words[index]);
        word.filter(|&[stored, _]| stored == value).map_or(0, |[_, base]| base)
    }
}

impl fmt::Debug for Spills {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Spills").finish_non_exhaustive()
    }
}

impl Machine<'_> {
    /// Whether `op` may use `pointer`, which came from `base`.
    #[inline]
    pub(crate) fn check_provenance(
        &self,
        op: Op,
        is_map: bool,
        [pointer, base, epoch]: [u64; 3],
    ) -> Result<(), FaultKind> {
        let is_near = pointer.wrapping_sub(base).wrapping_add(NEAR) < 2 * NEAR;
        if is_map {
            let is_forged = pointer != base && pointer::map_index(pointer).is_some();
            if is_forged { Err(FaultKind::NOT_A_MAP) } else { Ok(()) }
        } else if slice::is_base(base) {
            self.check_slice(op, [pointer, base, epoch])
        } else if (FIRST_EPOCH..epoch).contains(&base) {
            Err(FaultKind::STALE_POINTER)
        } else if is_near || pointer::tag(pointer) == pointer::CONTEXT_TAG {
            Ok(())
        } else {
            Err(self.stray(op, pointer, base))
        }
    }

    #[cold]
    fn stray(&self, op: Op, pointer: u64, base: u64) -> FaultKind {
        let (bounds, offset) = (self.bounds(pointer::tag(base)), pointer.wrapping_sub(base) as i64);
        let is_value = |&size: &u32| size > 0 && base as Addr == pointer::tag(base);
        match (op.memory(), Some(bounds.readable.max(bounds.writable)).filter(is_value)) {
            (Some((place, kind)), Some(size)) => {
                FaultKind::access(Target::Value { size }, kind, offset, place.size)
            }
            (Some((place, kind)), None) => self.invalid(pointer, place.size, kind),
            (None, Some(size)) => FaultKind::far_argument(offset, size),
            (None, None) => FaultKind::argument(
                "a number that is not a pointer, or a pointer with a huge index",
            ),
        }
    }

    /// Why an access is at fault, though its pointer may look like a valid one.
    pub(crate) fn invalid(&self, pointer: u64, size: u32, kind: AccessKind) -> FaultKind {
        self.resolve(pointer, size, kind).err().unwrap_or(FaultKind::forged(kind, size))
    }
}
