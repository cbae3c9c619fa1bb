//! Socket lookups. The engine has no sockets, so they find nothing, and mark the packet.
//!
//! The analysis knows that, and what a program would do with a socket is never reached.

use super::{Args, Helper, Outcome, Returns};
use crate::machine::{FaultKind, Machine, Unknown};

pub(super) const HELPERS: &[Helper] = &[
    not_found(84),
    not_found(85),
    not_found(99),
    // Releasing a socket, and checking and making SYN cookies for one.
    Helper::new(86, &[], no_socket),
    Helper::new(100, &[], no_socket),
    Helper::new(110, &[], no_socket),
];

/// A helper that would give one of the host's sockets.
pub(super) const fn not_found(number: u32) -> Helper {
    Helper::new(number, &[], find_nothing).returning(Returns::Constant(0)).lingering()
}

fn find_nothing(machine: &mut Machine<'_>, _: Args) -> Outcome {
    if !machine.environment.has_no_sockets {
        machine.depends_on(Unknown::Sockets);
    }
    Ok(0)
}

fn no_socket(_: &mut Machine<'_>, _: Args) -> Outcome {
    Err(FaultKind::argument("something that is not a socket; check the lookup's result for NULL"))
}
