//! A failed check: plain data, cheap enough to make for every packet, and put into words later.

use std::fmt;

use xdplane_abi::ProgramType;

use super::Unknown;
use super::unwritten::Unwritten;
use crate::isa::AccessKind;
use crate::limits::STACK_SIZE;

/// A program's mistake, which ended its packet as ABORTED.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The packet's index in its batch.
    pub frame: usize,
    /// The [id](crate::Program::id) of the program, which a tail call may have led to.
    pub program: u32,
    /// Which of its instructions.
    pub pc: usize,
    /// What went wrong.
    pub kind: FaultKind,
}

/// An instruction of one of an environment's programs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Origin {
    pub program: u32,
    pub pc: usize,
}

impl Origin {
    pub(crate) fn fault(self, frame: usize, kind: FaultKind) -> Fault {
        Fault { frame, program: self.program, pc: self.pc, kind }
    }
}

/// What went wrong, and how to put it right. Shows no address, so it is the same on every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FaultKind(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Access { target: Target, write: bool, offset: i64, size: u32 },
    Plain(&'static str),
    Argument(&'static str),
    FarArgument { offset: i64, size: u32 },
    OutOfFuel(u32),
    Unwritten(Unwritten),
    BadReturn { code: u32, valid: &'static str },
    Unknown(Unknown),
}

/// What a bad pointer was derived from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    Null,
    Packet {
        len: u32,
    },
    /// A packet that the program's type may only read.
    ReadOnlyPacket(&'static ProgramType),
    Context(&'static ProgramType),
    Stack,
    DeadStack,
    Value {
        size: u32,
    },
    /// A map value that programs may only read, or only write.
    Forbidden,
    Slice {
        size: u32,
    },
    ReadOnlySlice,
    Nothing,
}

impl FaultKind {
    pub(crate) const BAD_ATOMIC: Self =
        Self(Kind::Plain("atomic operations need an aligned place in a map value or on the stack"));
    pub(crate) const LOCK_KEPT: Self =
        Self(Kind::Plain("the program returned with this lock held; unlock it on every path"));
    pub(crate) const RECORD_KEPT: Self = Self(Kind::Plain(
        "the program returned with this record open; submit or discard it on every path",
    ));
    pub(crate) const CONNECTION_KEPT: Self = Self(Kind::Plain(
        "the program returned with this connection held; give it to bpf_ct_release on every path",
    ));
    pub(crate) const TOO_MANY_CONNECTIONS: Self =
        Self(Kind::Plain("there is no room for another connection; release some first"));
    pub(crate) const NOT_A_MAP: Self = Self(Kind::Argument("something that is not a map"));
    pub(crate) const NOT_THE_CONTEXT: Self =
        Self(Kind::Argument("something that is not the context"));
    pub(crate) const NOT_A_STRING: Self =
        Self(Kind::Argument("something that is not a string; pass a constant that ends in a zero"));
    pub(crate) const STALE_POINTER: Self = Self(Kind::Plain(
        "this packet pointer is from before a helper that may have moved the packet, such as \
         bpf_xdp_adjust_head or bpf_skb_store_bytes; read data and data_end from the context again \
         after the call",
    ));
    pub(crate) const STALE_SLICE: Self = Self(Kind::Plain(
        "this slice is from before a helper that may have moved the packet, or that gave up its \
         record; get the slice again after the call",
    ));
    /// Ends the callers of a program that faulted after a tail call.
    pub(crate) const RECORDED: Self = Self(Kind::Plain("the called program faulted"));

    pub(crate) fn access(target: Target, kind: AccessKind, offset: i64, size: u32) -> Self {
        let offset = if target == Target::Nothing { 0 } else { offset };
        Self(Kind::Access { target, write: kind != AccessKind::Read, offset, size })
    }

    /// An access through something that the analysis knows not to point there.
    pub(crate) fn forged(kind: AccessKind, size: u32) -> Self {
        Self::access(Target::Nothing, kind, 0, size)
    }

    /// A helper "was given" `what`.
    pub(crate) fn argument(what: &'static str) -> Self {
        Self(Kind::Argument(what))
    }

    /// A helper was given a pointer this far into a map value of `size` bytes.
    pub(crate) fn far_argument(offset: i64, size: u32) -> Self {
        Self(Kind::FarArgument { offset, size })
    }

    /// A program returned a code that Linux's verifier would not let it. `valid` says which would do.
    pub(crate) fn bad_return(code: u32, valid: &'static str) -> Self {
        Self(Kind::BadReturn { code, valid })
    }

    pub(crate) fn unwritten(unwritten: Unwritten) -> Self {
        Self(Kind::Unwritten(unwritten))
    }

    pub(crate) fn out_of_fuel(fuel: u32) -> Self {
        Self(Kind::OutOfFuel(fuel))
    }

    /// No mistake, but a packet's entry in [`CpuState::unknowns`](crate::CpuState::unknowns).
    pub fn unknown(what: Unknown) -> Self {
        Self(Kind::Unknown(what))
    }

    /// What such an entry is for.
    pub fn as_unknown(self) -> Option<Unknown> {
        if let Kind::Unknown(what) = self.0 { Some(what) } else { None }
    }

    /// Whether a loop was given up, which might have ended with more fuel.
    pub fn is_out_of_fuel(self) -> bool {
        matches!(self.0, Kind::OutOfFuel(_))
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Kind::Access { target, write, offset, size } => {
                let verb = if write { "write" } else { "read" };
                write!(f, "{verb} of {size} byte{} ", if size == 1 { "" } else { "s" })?;
                describe_target(f, target, write, offset)
            }
            Kind::BadReturn { code, valid } => {
                write!(f, "the program returned {}; {valid}", code as i32)
            }
            Kind::Unknown(what) => what.fmt(f),
            Kind::Unwritten(unwritten) => unwritten.fmt(f),
            Kind::Plain(text) => f.write_str(text),
            Kind::Argument(what) => write!(f, "was given {what}"),
            Kind::FarArgument { offset, size } => {
                f.write_str("was given a pointer ")?;
                describe_target(f, Target::Value { size }, false, offset)
            }
            Kind::OutOfFuel(fuel) => write!(
                f,
                "the loop had not ended after {fuel} iterations on one packet; give it a bound"
            ),
        }
    }
}

fn describe_target(
    f: &mut fmt::Formatter<'_>,
    target: Target,
    write: bool,
    at: i64,
) -> fmt::Result {
    match target {
        Target::Null => f.write_str("through a null pointer; check it for NULL first"),
        Target::Packet { .. } if at < 0 => {
            write!(f, "at offset {at}, before the start of the packet")
        }
        Target::Packet { len } => write!(
            f,
            "at offset {at}, past the end of the {len}-byte packet; check against data_end first"
        ),
        Target::ReadOnlyPacket(program_type) => {
            write!(f, "in the packet, which a {program_type} program can only read")
        }
        Target::Context(program_type) => {
            let (offset, reason) = program_type.refusal(at, write);
            write!(f, "at offset {offset} of {reason}")
        }
        Target::Stack => {
            write!(f, "at frame pointer {at:+}, outside the function's {STACK_SIZE}-byte stack")
        }
        Target::DeadStack => f.write_str("in the stack of a function that has returned"),
        Target::Value { size } => {
            write!(f, "at offset {at}, outside the {size}-byte map value; bound the index")
        }
        Target::Forbidden if write => f.write_str("in read-only data"),
        Target::Forbidden => f.write_str("in a write-only map"),
        Target::Slice { size } => {
            write!(f, "at offset {at}, outside the {size}-byte slice; ask for a longer one")
        }
        Target::ReadOnlySlice => f.write_str("in a read-only slice; use bpf_dynptr_slice_rdwr"),
        Target::Nothing => f.write_str("through a number that is not a pointer"),
    }
}
