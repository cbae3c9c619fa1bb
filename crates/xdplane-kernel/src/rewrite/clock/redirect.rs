//! A test run does not say where a REDIRECT leads, so each call of a redirect helper first leaves
//! its arguments in the hidden map.

use xdplane_abi::Helper;
use xdplane_abi::asm::{Assembler, Imm, Reg};
use xdplane_abi::opcode::jump::JNE;
use xdplane_abi::opcode::pseudo::{LOAD_MAP_FD, LOAD_MAP_FD_VALUE};

use super::{REDIRECT_FLAGS, REDIRECT_KEY, REDIRECT_MAP};

/// Neither helper has an argument in these.
const VALUE: u8 = 5;
const CANDIDATE: u8 = 4;

/// What the word for the map holds, if not a map's index.
pub const NO_CALL: i32 = -1;
const NO_MAP: i32 = -2;
const OTHER_MAP: i32 = -3;

/// The arguments of a run's last call of a redirect helper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Redirect {
    /// An interface's index, or a key of the map.
    pub key: u32,
    /// The helper's flags.
    pub flags: u64,
    /// Which helper it was, and with what map.
    pub through: Through,
}

/// The map of a [`Redirect`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Through {
    /// None: it was `bpf_redirect`.
    NoMap,
    /// The one with this index.
    Map(usize),
    /// One that the program does not name, such as an inner map.
    OtherMap,
}

impl Redirect {
    pub(super) fn from_words([map, key, flags]: [u64; 3]) -> Option<Self> {
        let through = match map as i32 {
            NO_CALL => return None,
            NO_MAP => Through::NoMap,
            OTHER_MAP => Through::OtherMap,
            index => Through::Map(index as usize),
        };
        Some(Self { key: key as u32, flags, through })
    }
}

/// Records the arguments of a redirect helper, and calls it. `hidden` is the hidden map's descriptor, and
/// `maps` has the index and the descriptor of each map that the call may be given.
pub fn record_call(asm: &mut Assembler, helper: &Helper, hidden: u32, maps: &[(usize, u32)]) {
    let (key, map, candidates) = match helper.map_register() {
        Some(map) => (map + 1, OTHER_MAP, maps),
        None => (1, NO_MAP, &[][..]),
    };
    asm.load_pseudo(VALUE, LOAD_MAP_FD_VALUE, hidden, 0);
    asm.store(8, VALUE, REDIRECT_MAP as i16, Imm(map));
    asm.store(8, VALUE, REDIRECT_KEY as i16, Reg(key));
    asm.store(8, VALUE, REDIRECT_FLAGS as i16, Reg(key + 1));
    for &(index, fd) in candidates {
        asm.load_pseudo(CANDIDATE, LOAD_MAP_FD, fd, 0);
        let record =
            |asm: &mut Assembler| asm.store(8, VALUE, REDIRECT_MAP as i16, Imm(index as i32));
        asm.unless(JNE, CANDIDATE, Reg(1), record);
    }
    asm.call_helper(helper);
}
