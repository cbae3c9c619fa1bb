//! The functions that programs call.
//!
//! To add one, write its `Helper` beside its relatives and list it in [`ALL`]. The interpreter,
//! the analysis and the JIT all work from that entry. A helper validates every address and
//! handle that it is given, and touches no memory that its `args` do not declare.

mod maps;
mod names;

use crate::machine::{FaultKind, Machine};

/// Every helper that the engine has.
pub static ALL: &[&Helper] = &[&maps::LOOKUP, &maps::UPDATE, &maps::DELETE];

/// A function that programs can call.
#[derive(Debug)]
pub struct Helper {
    /// Linux's number for it.
    pub id: u32,
    pub(crate) args: &'static [Arg],
    pub(crate) returns: Returns,
    pub(crate) packet: PacketEffect,
    pub(crate) run: fn(&mut Machine<'_>, Args) -> Outcome,
}

/// Registers r1 to r5. Those past the helper's `args` hold anything.
pub(crate) type Args = [u64; 5];
pub(crate) type Outcome = Result<u64, FaultKind>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arg {
    Number,
    Map,
    /// Reads a key of the map argument.
    Key,
    /// Reads a value of the map argument.
    Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Returns {
    Number,
    /// A value of the map argument, or null.
    Value,
}

/// What a helper may do to the packet behind the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Default)]
pub(crate) enum PacketEffect {
    #[default]
    None,
    Writes,
    Resizes,
}

impl Helper {
    /// A helper that returns a number and leaves the packet alone.
    const fn new(
        id: u32,
        args: &'static [Arg],
        run: fn(&mut Machine<'_>, Args) -> Outcome,
    ) -> Self {
        Self { id, args, returns: Returns::Number, packet: PacketEffect::None, run }
    }

    /// Its name in C.
    pub fn name(&self) -> String {
        format!("bpf_{}", names::of(self.id).unwrap_or_default())
    }

    pub(crate) fn is_lookup(&self) -> bool {
        self.id == maps::LOOKUP.id
    }
}

pub(crate) fn by_id(id: u32) -> Option<&'static Helper> {
    ALL.iter().copied().find(|helper| helper.id == id)
}

/// Names any of Linux's helpers, for an error.
pub(crate) fn describe(id: i32) -> String {
    match names::of(id as u32) {
        Some(name) => format!("the helper bpf_{name} (number {id})"),
        None => format!("an unknown helper, number {id}"),
    }
}
