//! Detects a driver that refuses wake-ups, so that its queue neither sends nor refills.

use std::time::{Duration, Instant};

use rustix::io::Errno;

use xdplane_abi::remedy::Remedy;

use super::LiveWorker;
use crate::{Error, ErrorKind, Loss, Result};

/// How long refusals may go on. A driver also refuses while it rebuilds its rings, as for a new
/// program, and a link that has gone down is noticed well within this time.
pub(in crate::live) const REFUSAL_TIME: Duration = Duration::from_secs(1);

impl LiveWorker {
    /// Fails permanently once wake-ups have been refused for `limit` while the link is up. The
    /// queue's unsent packets, and all later ones, are counted as lost.
    pub(in crate::live) fn check_wake_ups(&mut self, at: usize, limit: Duration) -> Result<()> {
        let queue = &mut self.queues[at];
        queue.failure.clone().map_or(Ok(()), Err)?;
        let iface = &mut self.ifaces[queue.iface];
        let Some(cause) = queue.port.refusal().filter(|_| iface.is_up) else {
            queue.refused_since = None;
            return Ok(());
        };
        // The link may have gone just now.
        let is_away = matches!(Errno::from_io_error(&cause), Some(Errno::NETDOWN | Errno::NXIO));
        let limit = if is_away { REFUSAL_TIME } else { limit };
        if queue.refused_since.get_or_insert_with(Instant::now).elapsed() < limit {
            return Ok(());
        }
        iface.lose(Loss::TxDropped, queue.port.unsent());
        queue.needs_doorbell = false;
        let fix: &str = match queue.port.is_zero_copy() {
            true => &format!(
                "zero-copy needs a native XDP program on the interface, and {} does not",
                Remedy::CopyMode
            ),
            false => "see the kernel's log (dmesg)",
        };
        let problem =
            format!("queue {}: the driver refuses to be woken: {cause}; {fix}", queue.number);
        Err(queue.failure.insert(Error::new(ErrorKind::Io, problem)).clone())
    }
}
