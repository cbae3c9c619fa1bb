//! The functions that programs call.
//!
//! To add one, write its `Helper` beside its relatives and list it in `HELPERS`. The interpreter,
//! the analysis, the JIT and the test of the documentation's table all work from that entry. A
//! helper validates every address and handle that it is given, and touches no memory that its
//! `args` do not declare.

mod checksum;
mod control;
mod events;
mod filters;
mod locks;
mod maps;
mod names;
pub(crate) mod packet;
mod print;
pub mod redirect;
mod routing;
mod signature;
mod sockets;
mod syn_cookies;
mod system;

pub(crate) use control::{BAD_CALLBACK, NEXT_ENTRY, TAIL_CALL};
pub(crate) use signature::{Arg, Args, Helper, Name, Outcome, PacketBytes, PacketEffect, Returns};

use crate::isa::macros;

static HELPERS: &[&[Helper]] = &[
    maps::HELPERS,
    locks::HELPERS,
    packet::HELPERS,
    checksum::HELPERS,
    redirect::HELPERS,
    system::HELPERS,
    events::HELPERS,
    print::HELPERS,
    routing::HELPERS,
    sockets::HELPERS,
    syn_cookies::HELPERS,
    filters::HELPERS,
];

/// Whether Linux keeps a helper from a filter, or from an XDP program.
pub(crate) fn is_denied(helper: &Helper, to_filter: bool) -> bool {
    let xdp_only: [&[Helper]; 5] = [
        packet::HELPERS,
        checksum::HELPERS,
        redirect::HELPERS,
        routing::HELPERS,
        syn_cookies::HELPERS,
    ];
    let denied = if to_filter { &xdp_only[..] } else { &[filters::HELPERS] };
    denied.iter().copied().flatten().any(|other| other.name == helper.name)
}

/// What helpers return for Linux's errors.
pub(crate) mod errno {
    const fn negated(number: i64) -> u64 {
        -number as u64
    }

    pub(crate) const NO_ENTRY: u64 = negated(2);
    pub(crate) const TOO_BIG: u64 = negated(7);
    pub(crate) const AGAIN: u64 = negated(11);
    pub(crate) const ACCESS: u64 = negated(13);
    pub(crate) const FAULT: u64 = negated(14);
    pub(crate) const NO_DEVICE: u64 = negated(19);
    pub(crate) const INVALID: u64 = negated(22);
    pub(crate) const NO_SPACE: u64 = negated(28);
    pub(crate) const NOT_SUPPORTED: u64 = negated(95);
    pub(crate) const NO_SUCH_FAMILY: u64 = negated(97);
}

fn all() -> impl Iterator<Item = &'static Helper> {
    HELPERS.iter().copied().flatten()
}

/// The names of all the helpers and kernel functions that the engine has.
pub fn supported() -> Vec<String> {
    let numbered = macros::HELPERS.map(|(number, _)| Name::Numbered(number));
    let kfuncs = macros::KFUNCS.map(|(name, _)| Name::Kfunc(name));
    let names = all().map(|helper| helper.name).chain(numbered).chain(kfuncs);
    names.map(|name| name.to_string()).collect()
}

/// The name in C of any of Linux's helpers.
pub fn name(number: u32) -> Option<String> {
    names::of(number).map(|name| format!("bpf_{name}"))
}

pub(crate) fn by_number(number: u32) -> Option<&'static Helper> {
    all().find(|helper| helper.name == Name::Numbered(number))
}

pub(crate) fn kfunc(name: &str) -> Option<&'static Helper> {
    all().find(|helper| matches!(helper.name, Name::Kfunc(known) if known == name))
}

/// Names any of Linux's helpers, for an error.
pub(crate) fn describe(number: i32) -> String {
    match names::of(number as u32) {
        Some(name) => format!("the helper bpf_{name} (number {number})"),
        None => format!("an unknown helper, number {number}"),
    }
}
