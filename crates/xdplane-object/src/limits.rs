//! The most that an object may hold. Each limit is far above what real programs need.

use crate::Error;

/// The bytes of an object file.
pub const MAX_OBJECT_BYTES: usize = 256 << 20;

/// The instruction slots of one linked program, as in Linux.
pub const MAX_INSNS: usize = 1_000_000;

/// The instruction slots of all the code in an object.
pub const MAX_OBJECT_INSNS: usize = 8_000_000;

/// The ELF sections of an object.
pub const MAX_SECTIONS: usize = 16_384;

/// The ELF symbols of an object.
pub const MAX_SYMBOLS: usize = 1 << 20;

/// The functions of an object, programs included.
pub const MAX_FUNCTIONS: usize = 65_536;

/// The maps that an object declares.
pub const MAX_MAPS: usize = 4096;

/// The global variables of an object; also its externs.
pub const MAX_GLOBALS: usize = 65_536;

/// The bytes of all global data together, `.bss` included.
pub const MAX_DATA_BYTES: usize = 256 << 20;

/// The instructions that cannot be relocated, in an object or in one linked program.
pub const MAX_POISONED: usize = 65_536;

/// The bytes of BTF types, or of BTF strings. All of Linux's types take about 4 MiB.
pub const MAX_BTF_BYTES: usize = 32 << 20;

/// The types in BTF, as in Linux.
pub const MAX_TYPES: usize = 0xf_ffff;

/// How deeply typedefs, qualifiers, arrays and structures may nest.
pub const MAX_TYPE_DEPTH: usize = 64;

/// The programs of a chain.
pub const MAX_MEMBERS: usize = 256;

/// The bytes kept of a name or of a line of source. Longer ones are cut, not refused.
pub const MAX_NAME_BYTES: usize = 512;

/// Refuses a `count` of `what` that is above `limit`.
pub(crate) fn check(count: usize, limit: usize, what: &str) -> Result<(), Error> {
    if count <= limit { Ok(()) } else { Err(Error::Limit { what: what.into(), limit }) }
}
