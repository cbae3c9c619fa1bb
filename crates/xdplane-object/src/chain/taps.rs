//! What a wrapper and its taps agree on. Pinned maps outlive a release, so a change to these
//! layouts needs new names for the maps.
//!
//! Each hook has a *tap point* with [`SEATS`] seats. A tap fills a seat with two programs, which
//! the wrapper reaches by tail calls from a function, so they return to it and cannot change a
//! verdict. The first *selects* a packet and saves a copy. The second *emits* that copy once the
//! verdict is known.

use xdplane_abi::asm::{Assembler, Imm, Reg};
use xdplane_abi::opcode::alu::{ADD, AND, LSH};
use xdplane_abi::program_type::layout::sk_buff;
use xdplane_abi::{Hook, MapType, map_type};

use super::Member;
use crate::MapSpec;
pub use crate::object::Tapping;

/// How many taps a hook takes at once. A word has a byte for each.
pub const SEATS: usize = 8;

/// The start of the names of a tap point's maps.
pub const PREFIX: &str = "xdplane_tap_";

/// Offsets in the array through which taps switch themselves on.
pub mod switches {
    /// A word for each verdict of the counters, in which a seat's byte is 1 if it wants those.
    pub const WANTED: usize = 0;
    /// A word in which a seat's byte is 1 if it wants packets as they arrived.
    pub const EARLY: usize = 48;
    /// A word for each seat, which counts the times that a tail call could not reach it.
    pub const MISSED: usize = 56;
    /// Zero, as the key of the notes. A wrapper has no stack to keep one on.
    pub const ZERO: usize = 120;
    /// The size of the array's one value.
    pub const SIZE: usize = 128;
}

/// Offsets in a CPU's note about the packet that it is running.
pub mod note {
    /// A word in which a seat's byte is 1 if it has selected the packet.
    pub const SELECTED: i16 = 0;
    /// The return code.
    pub const CODE: i16 = 8;
    /// The [`tap_id`](super::Member::tap_id) of the member that decided, or 0.
    pub const DECIDER: i16 = 12;
}

const NOTE_SHIFT: i32 = 4;
/// A clone that is sent out of another interface runs within the run of its original, so at tc
/// egress each interface needs a note of its own.
const EGRESS_NOTES: i32 = 64;

/// The kind of program that a tap point calls. Linux lets a program array hold only one kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PointKind {
    /// Where it runs.
    pub hook: Hook,
    /// Whether it is for `xdp.frags` programs.
    pub frags: bool,
}

impl PointKind {
    /// Every kind.
    pub const ALL: [Self; 4] = [
        Self { hook: Hook::Xdp, frags: false },
        Self { hook: Hook::Xdp, frags: true },
        Self { hook: Hook::TcIngress, frags: false },
        Self { hook: Hook::TcEgress, frags: false },
    ];

    /// Its program array, its [`switches`] and its per-CPU [`note`]s.
    pub fn maps(self) -> [MapSpec; 3] {
        let kind = match self.hook {
            Hook::TcIngress => "in",
            Hook::TcEgress => "out",
            _ if self.frags => "frags",
            _ => "xdp",
        };
        let map = |suffix, map_type, value_size: usize, entries: usize, flags| MapSpec {
            name: format!("{PREFIX}{kind}{suffix}"),
            kind: map_type,
            key_size: 4,
            value_size: value_size as u32,
            max_entries: entries as u32,
            flags,
            ..MapSpec::default()
        };
        let notes = if self.hook.is_egress() { EGRESS_NOTES as usize } else { 1 };
        [
            map("", MapType::PROG_ARRAY, 4, 2 * SEATS, 0),
            map("_switches", MapType::ARRAY, switches::SIZE, 1, map_type::flags::MMAPABLE),
            map("_notes", MapType::PERCPU_ARRAY, notes << NOTE_SHIFT, 1, 0),
        ]
    }

    /// Moves r0 from a CPU's notes to the one for the packet whose context is in a register. It
    /// clobbers r1.
    pub fn find_note(self, asm: &mut Assembler, context: u8) {
        if self.hook.is_egress() {
            asm.load(4, 1, context, sk_buff::IFINDEX as i16);
            asm.alu(AND, 1, Imm(EGRESS_NOTES - 1));
            asm.alu(LSH, 1, Imm(NOTE_SHIFT));
            asm.alu(ADD, 0, Reg(1));
        }
    }
}

/// One of a seat's two programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Saves a copy of the packet if it matches.
    Select,
    /// Sends the copy on.
    Emit,
}

impl Step {
    /// Both, in the order that they run.
    pub const BOTH: [Self; 2] = [Self::Select, Self::Emit];

    /// Its key in the program array.
    pub fn key(self, seat: usize) -> u32 {
        (self as usize * SEATS + seat) as u32
    }
}

impl Member {
    /// What taps know it by: a positive hash of its name. Its slot would not do, since a copy may
    /// be read after a replacement has given that to another program.
    pub fn tap_id(&self) -> u32 {
        let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        (self.name.bytes().fold(0x811c_9dc5, mix) >> 1).max(1)
    }
}
