//! What keeps an access inside the arena, whatever the program, the analysis and the passes have done.
//!
//! An address in the arena is a number of 32 bits or barely more, plus an offset that cannot pass the
//! guards at the arena's ends.

use xdplane_arena::{OVERRUN, SIZE};

use crate::isa::mask;

/// What must be done to a base address and an offset before they are added to the arena's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Confinement {
    /// Nothing.
    Inside,
    TruncateBase,
    TruncateSum,
}

impl Confinement {
    /// The base is no greater than `highest`.
    pub(super) fn of(highest: u64, offset: i32) -> Self {
        let is_near = i16::try_from(offset).is_ok();
        let end = u64::try_from(offset).ok().and_then(|offset| highest.checked_add(offset));
        match is_near {
            _ if is_near && highest < SIZE + OVERRUN || end.is_some_and(|end| end <= mask(32)) => {
                Self::Inside
            }
            true => Self::TruncateBase,
            false => Self::TruncateSum,
        }
    }
}
