//! A test run does not say where a REDIRECT leads, so each call of a redirect helper first leaves
//! its arguments in the hidden map.

use xdplane_object::Insn;

use super::{REDIRECT_FLAGS, REDIRECT_KEY, REDIRECT_MAP};
use crate::opcodes::*;
use crate::program::{MAP_BY_FD, MAP_VALUE_BY_FD};

const TO_INTERFACE: i32 = 23;
const TO_MAP_ENTRY: i32 = 51;
const IF_NOT_EQUAL_REGISTER: u8 = 0x5d;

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

/// What stands in for a call of a redirect helper. `hidden` is the hidden map's descriptor, and
/// `maps` has the index and the descriptor of each map that the call may be given.
pub fn recording(insn: Insn, hidden: u32, maps: &[(usize, u32)]) -> Option<Vec<Insn>> {
    let store = |offset: usize, src| Insn { off: offset as i16, ..registers(STORE, VALUE, src) };
    let name_map =
        |map| Insn { off: REDIRECT_MAP as i16, ..immediate(STORE_IMMEDIATE, VALUE, map) };
    let (key, map, candidates) = match helper(&insn)? {
        TO_INTERFACE => (1, NO_MAP, &[][..]),
        TO_MAP_ENTRY => (2, OTHER_MAP, maps),
        _ => return None,
    };
    let mut insns = load_map(VALUE, MAP_VALUE_BY_FD, hidden as usize, 0).to_vec();
    insns.extend([name_map(map), store(REDIRECT_KEY, key), store(REDIRECT_FLAGS, key + 1)]);
    for &(index, fd) in candidates {
        insns.extend(load_map(CANDIDATE, MAP_BY_FD, fd as usize, 0));
        insns.push(Insn { off: 1, ..registers(IF_NOT_EQUAL_REGISTER, CANDIDATE, 1) });
        insns.push(name_map(index as i32));
    }
    insns.push(insn);
    Some(insns)
}
