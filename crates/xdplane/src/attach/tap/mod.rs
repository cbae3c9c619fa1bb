//! Taps on programs that Linux runs, and on interfaces that have none.

mod others;
mod seats;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub(crate) use others::OtherTap;
use rustix::time::{ClockId, clock_gettime};
pub(crate) use seats::SeatedTap;
use xdplane_kernel::{PacketCopy, TapOptions};

use super::Interface;
use crate::packet::tapped::{Seen, Selection, Tapped};
use crate::types::bail;
use crate::{Error, Result};

/// A ring buffer for the copies of an interface's packets.
fn open(interface: &Interface, selection: &Selection) -> Result<xdplane_kernel::Tap> {
    const LOOPBACK: u32 = 1;
    if !interface.link.is_ethernet && interface.index() != LOOPBACK {
        bail!(Unsupported, "a tap needs an Ethernet interface; tcpdump takes any");
    }
    let options = TapOptions {
        expression: selection.expression.as_ref().map(|it| it.program().clone()),
        snap_len: selection.saved_len(),
        sample: selection.sample,
        after: selection.after,
    };
    xdplane_kernel::Tap::new(options).map_err(Error::from_kernel)
}

/// Completes copies with where each was `seen`, and by which program.
fn describe(
    copies: impl IntoIterator<Item = PacketCopy>,
    seen: impl Fn(&PacketCopy) -> (Seen, Option<Arc<str>>),
) -> Vec<Tapped> {
    let uptime = Duration::try_from(clock_gettime(ClockId::Monotonic)).unwrap_or_default();
    let boot = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(uptime);
    let describe = |copy: PacketCopy| {
        let ((seen, program), PacketCopy { time, queue, cpu, len, data, .. }) = (seen(&copy), copy);
        Tapped { time: boot + Duration::from_nanos(time), seen, program, queue, cpu, len, data }
    };
    copies.into_iter().map(describe).collect()
}
