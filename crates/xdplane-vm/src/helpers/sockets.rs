//! Socket lookups. The engine has no sockets, so they find nothing.
//!
//! The analysis knows that, and what a program would do with a socket is never reached.

use super::{Args, Helper, Name, Outcome};
use crate::machine::{FaultKind, Machine};

pub(super) const HELPERS: &[Helper] = &[
    Helper::constant::<0>(Name::Numbered(84)),
    Helper::constant::<0>(Name::Numbered(85)),
    Helper::constant::<0>(Name::Numbered(99)),
    // Releasing a socket, and checking and making SYN cookies for one.
    Helper::new(86, &[], no_socket),
    Helper::new(100, &[], no_socket),
    Helper::new(110, &[], no_socket),
];

fn no_socket(_: &mut Machine<'_>, _: Args) -> Outcome {
    Err(FaultKind::argument("something that is not a socket; check the lookup's result for NULL"))
}
