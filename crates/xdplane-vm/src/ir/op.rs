//! The operations of the IR.

use std::ops::Range;
use std::rc::Rc;

use xdplane_abi::map_type::Operation;

use super::{Call, Field, Value};
use crate::analysis::StackBytes;
use crate::isa::{AluOp, AtomicOp, Cond, Reg, SAVED};

/// What an instruction does. Where an operation has a `bool`, it says whether all 64 bits count
/// rather than the low 32.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    /// Like the next two, it is in no block's list of instructions.
    Constant(u64),
    /// A host address, with a name for the text form.
    HostAddress(Rc<(String, usize)>),
    Parameter,

    Input(Input),
    /// eBPF's arithmetic. `SignExtend` and `Swap` take one argument; `Mov`, `Neg` and `Truncate`
    /// do not occur.
    Alu(AluOp, bool),
    /// One if the condition holds, and otherwise zero.
    Compare(Cond, bool),
    /// The second argument if the first is not zero, and otherwise the third.
    Select,
    Min,
    Max,
    LeadingZeros,
    TrailingZeros,
    /// By this many bits, which are fewer than it has.
    RotateLeft(u8, bool),
    /// The high half of a 128-bit product.
    MultiplyHigh,
    /// The two halves of a 128-bit product, combined by exclusive or.
    FoldedMultiply,
    /// The program's pointer to the map value at an arena address. It is never null.
    ValuePointer,
    /// Works on lanes of this many bytes. Only some code generators have these.
    Vector(VectorOp, u8),

    /// Variables stand for registers and stack slots until the `ssa` pass. They start as zero.
    Get(Var),
    Set(Var),

    /// Up to 8 bytes, zero-extended. `promote_stack` replaces this and the next six.
    StackLoad(StackRange),
    /// The value has no bits beyond the slot.
    StackStore(StackRange),
    StackClear(StackRange),
    /// Puts the bytes in memory, where a helper can find them.
    Spill(StackRange),
    /// Takes them back, after a helper may have changed them.
    Reload(StackRange),
    /// Declares that loads and stores may reach these bytes through a pointer.
    Expose(StackRange),
    /// Declares that these bytes are a map's key, and so are best kept as whole words.
    Key(StackRange),

    /// A field of the CPU takes [`Input::Cpu`] as its first argument.
    Read(Field),
    Write(Field),
    /// Takes the base address. The result is zero-extended.
    Load(Memory),
    /// Takes the base address and the value.
    Store(Memory),
    /// Zeroes a multiple of 16 bytes.
    Zero(Memory),
    /// Takes the base address, the operand and any expected value. Gives the old value.
    Atomic(AtomicOp, Memory),

    /// Notes the result of a lookup. Takes the result, the map's handle and the key's words.
    /// `number_values` replaces this and the next two.
    Remember,
    /// The result that has been noted for a map and a key, if it is sure to be the same now.
    Recall,
    /// Whether its argument, a `Recall`, has found one.
    IsRecalled,

    /// Counts a round of a loop towards a limit, which it takes. `fuel` replaces it.
    SpendFuel,
    /// Ends the packet with a fault if the first argument is zero. The second is the pointer that
    /// was checked, or the limit on fuel.
    Require,
    /// Ends the packet if the helper faults.
    Call(Rc<Call>),
    /// A map operation without checks. Takes the map, a value's pointer, flags and a key's words.
    /// A deletion has the worker in place of flags.
    MapCall(Operation),
    Service(Service),
    /// An address that the linker fills in.
    Symbol(Symbol),
    /// Takes the number of tail calls made and the bytes of stack in use. Then come the index and
    /// the address for a [`Symbol::Choice`], or the address if there is no symbol. Gives the
    /// verdict, or ends the packet if the target faulted.
    TailCall(Option<Symbol>),
    /// The number of tail calls made by the time that its argument, a `TailCall`, returned.
    TailCallCount,
}

/// The size of a vector. A load or a store of this many bytes is of a vector.
pub(crate) const VECTOR_BYTES: u32 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum VectorOp {
    /// A block's parameter.
    Parameter,
    /// Has the low bits of a number in every lane.
    Splat,
    /// Has in each lane the lane's own index.
    Indices,
    Add,
    Sub,
    And,
    /// The bits of the second argument that the first lacks.
    AndNot,
    Or,
    Xor,
    /// By this many bits, for lanes of at least 2 bytes.
    Shl(u8),
    Shr(u8),
    /// Reverses the bytes of each lane.
    Swap,
    /// These set all the bits of a lane where the comparison holds. The second is signed.
    Equal,
    Greater,
    /// A number that has the top bit of each byte.
    SignBits,
    /// A number: the 8-byte lane with this index.
    Extract(u8),
}

/// How a block ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Terminator {
    Jump,
    /// Takes the first edge if its argument is not zero, and otherwise the second.
    Branch,
    /// Goes on to the next packet of the batch.
    Next,
    /// Returns the verdict and the number of tail calls made, from the target of a tail call.
    Return,
    /// An [`Op::TailCall`] whose target returns in this function's place.
    TailJump(Option<Symbol>),
    /// Ends the packet as ABORTED without recording a fault.
    #[default]
    Abort,
}

/// A value that the function is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Input {
    /// The worker's number.
    Worker,
    /// The host address of the worker's state.
    Cpu,
    /// The arena address of the program's outermost stack frame.
    Stack,
    /// The bytes of stack that belong to the programs which made tail calls to this one.
    StackBeneath,
    /// How many tail calls the packet has made before this program.
    TailCalls,
    ProgramId,
    /// The host address of the shadow that tracks unwritten stack.
    Shadow,
    /// The host address of the buffers that the prefetch pass fills.
    KeyBuffers,
}

/// A function of the runtime. Each but `CleanUp` ends the packet if it records a fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    /// The full check of the instruction's access through a pointer. Gives the arena address.
    Resolve,
    /// Notes that the instruction accesses an arena address which a capture may not have saved.
    AccessTruncated,
    /// Takes a pointer, its base, the packet's epoch, and whether the pointer must be a map.
    CheckProvenance,
    /// Takes a sink, a number of words, and those words of the shadow.
    ReportUnwritten,
    /// Checks the arguments of a tail call. Gives the target's address, or [`Self::NO_TARGET`].
    FindTarget,
    /// Releases what the packet still holds.
    CleanUp,
}

impl Service {
    pub(crate) const NO_TARGET: u64 = 1;
}

/// What only the linker knows. The first number is the index of a program array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Symbol {
    /// The program in a slot. Its address is zero if the slot is empty.
    Slot(u32, u32),
    /// The table of the addresses of all the slots' programs.
    Table(u32),
    /// Code that goes on to the program in a slot, given the slot's index and that address.
    Choice(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Memory {
    pub space: Space,
    pub order: Order,
    pub size: u32,
    /// Added to the base address.
    pub offset: i32,
}

/// What an address points into. Accesses to different spaces do not overlap, except with `Arena`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Space {
    Packet,
    /// A map value, a global or a ring-buffer record.
    Value,
    Stack,
    /// The image of a context.
    Context,
    /// Any of the above.
    Arena,
    /// The arena's table of the bounds of map values. The address is an offset into it.
    Bounds,
    /// The buffers of [`Input::KeyBuffers`].
    Keys,
    /// Any other memory outside the arena.
    Host,
}

impl Space {
    /// Whether the base address is a program's pointer, of which only the low half counts.
    pub(crate) fn is_in_arena(self) -> bool {
        !matches!(self, Self::Bounds | Self::Keys | Self::Host)
    }
}

/// How an access is ordered with those of other threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Order {
    Plain,
    /// In order with the atomic accesses around it, which on x86-64 a plain access is.
    Ordered,
    Atomic,
}

/// Bytes of a stack frame, counted from its lowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StackRange {
    /// The instance of a function that owns the frame.
    pub frame: u32,
    pub depth: u8,
    pub start: u16,
    pub end: u16,
}

impl StackRange {
    pub(crate) fn bytes(self) -> Range<u32> {
        self.start.into()..self.end.into()
    }

    pub(crate) fn size(self) -> u32 {
        self.bytes().len() as u32
    }

    /// At most `size` of its bytes, after the first `skip`.
    pub(crate) fn part(self, skip: u32, size: u32) -> Self {
        let start = self.start + skip as u16;
        Self { start, end: self.end.min(start + size as u16), ..self }
    }

    /// The same bytes, eight at a time.
    pub(crate) fn words(self) -> impl Iterator<Item = Self> {
        (0..self.size()).step_by(8).map(move |skip| self.part(skip, 8))
    }
}

impl From<&StackBytes> for StackRange {
    fn from(StackBytes { instance, depth, bytes }: &StackBytes) -> Self {
        let (start, end) = (bytes.start as u16, bytes.end.max(bytes.start) as u16);
        Self { frame: *instance as u32, depth: *depth as u8, start, end }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Var {
    /// A register and a depth of call. Each depth has its own r6 to r9, so a call saves nothing.
    Register(Reg, u8),
    /// The base of such a register: see `runtime::provenance`.
    Base(Reg, u8),
    Epoch,
    /// What was last stored whole in a word of the stack, by its depth of call and its index, and its base.
    Spilled(u8, u8),
    SpilledBase(u8, u8),
    /// The stack bytes at a depth of call and an offset, as `promote_stack` has divided them. With a
    /// variable for each frame, a shared function would carry those of all its callers.
    Cell(u8, u16),
    /// The block that called the shared function at a depth.
    Caller(u8),
    Fuel,
    /// Not zero while the packet holds something that must be cleaned up.
    NeedsCleanup,
    TailCalls,
    /// A value or its copy, whichever has been made last.
    Copied(Value),
}

impl Var {
    pub(crate) fn register(reg: Reg, depth: usize) -> Self {
        Self::Register(reg, Self::own_depth(reg, depth))
    }

    pub(crate) fn base(reg: Reg, depth: usize) -> Self {
        Self::Base(reg, Self::own_depth(reg, depth))
    }

    fn own_depth(reg: Reg, depth: usize) -> u8 {
        if SAVED.contains(&reg.into()) { depth as u8 } else { 0 }
    }
}

impl Op {
    /// Whether it must run even if nothing uses its result. No load and no division can trap.
    pub(crate) fn has_effect(&self) -> bool {
        use Op::*;
        match self {
            Load(memory) => memory.order == Order::Atomic,
            Atomic(..) | Call(_) | MapCall(_) | Service(_) | TailCall(_) => true,
            _ => !self.has_result(),
        }
    }

    pub(crate) fn has_result(&self) -> bool {
        use Op::*;
        let is_on_stack = self.slot().is_some() && !matches!(self, StackLoad(_));
        !is_on_stack
            && !matches!(
                self,
                Set(_) | Write(_) | Store(_) | Zero(_) | Require | SpendFuel | Remember
            )
    }

    pub(crate) fn is_call(&self) -> bool {
        matches!(self, Self::Call(_) | Self::MapCall(_) | Self::Service(_) | Self::TailCall(_))
    }

    pub(crate) fn slot(&self) -> Option<StackRange> {
        use Op::*;
        match *self {
            StackLoad(slot) | StackStore(slot) | StackClear(slot) | Spill(slot) | Reload(slot)
            | Expose(slot) | Key(slot) => Some(slot),
            _ => None,
        }
    }

    pub(crate) fn memory(&self) -> Option<Memory> {
        use Op::*;
        match *self {
            Load(memory) | Store(memory) | Zero(memory) | Atomic(_, memory) => Some(memory),
            _ => None,
        }
    }

    pub(crate) fn memory_mut(&mut self) -> Option<&mut Memory> {
        use Op::*;
        match self {
            Load(memory) | Store(memory) | Zero(memory) | Atomic(_, memory) => Some(memory),
            _ => None,
        }
    }
}
