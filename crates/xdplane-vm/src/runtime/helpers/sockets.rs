//! Socket lookups. The engine has no sockets, so they find nothing, and mark the packet.
//!
//! The analysis knows that, and what a program would do with a socket is never reached.

use xdplane_abi::helper;

use super::{Args, Functions, Outcome};
use crate::runtime::{FaultKind, Machine, Unknown};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::SK_RELEASE, no_socket),
    (&helper::SK_ASSIGN, no_socket),
    (&helper::TCP_CHECK_SYNCOOKIE, no_socket),
    (&helper::TCP_GEN_SYNCOOKIE, no_socket),
];

/// Stands for every helper that would give something of the host's sockets.
pub(super) fn find_nothing(machine: &mut Machine<'_>, _: Args) -> Outcome {
    if !machine.resources.has_no_sockets {
        machine.depends_on(Unknown::Sockets);
    }
    Ok(0)
}

fn no_socket(_: &mut Machine<'_>, _: Args) -> Outcome {
    Err(FaultKind::argument("something that is not a socket; check the lookup's result for NULL"))
}
