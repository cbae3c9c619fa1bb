//! Copies of live packets, with their verdicts.
//!
//! A [`Tap`] comes from [`open`], or for a run from its supervisor, which [serves](serve) it to a
//! [`RemoteTap`]. A [`TapWriter`] saves the copies.

mod remote;
mod writer;

use std::path::Path;

pub use remote::{RemoteTap, serve};
pub use writer::TapWriter;

use crate::attach::tap::OtherTap;
use crate::attach::{Interface, PinDir, PinnedTap};
pub use crate::packet::tapped::{Copies, End, Seen, Selection, TAP_INTERVAL, Tap, Tapped};
use crate::{ErrorKind, Result};

/// Starts a tap on an interface that no run owns: on the attachment that is pinned for it, or else
/// on whatever it has.
pub fn open(interface: &str, pin_dir: &Path, selection: &Selection) -> Result<Box<dyn Tap>> {
    let (named, pins) = (Interface::named(interface)?, PinDir::open(pin_dir)?);
    let pinned = pins.as_ref().map(|pins| pins.find(interface)).transpose()?.flatten();
    let own = pins.zip(pinned).map(|(pins, pinned)| PinnedTap::new(&pins, &pinned, selection));
    let other = || OtherTap::new(named, selection).map(|tap| Box::new(tap) as Box<dyn Tap>);
    let opened = match own {
        None => other(),
        // fentry can reach programs of ours that have no tap point.
        Some(Err(error)) if error.kind() == ErrorKind::Unsupported => other().or(Err(error)),
        Some(own) => own.map(|tap| Box::new(tap) as Box<dyn Tap>),
    };
    opened.map_err(|error| error.about(interface))
}
