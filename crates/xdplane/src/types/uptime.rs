//! The host's monotonic clock.

use std::time::Duration;

/// What a live program's clock reads.
#[cfg(target_os = "linux")]
pub(crate) fn uptime() -> Option<Duration> {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().ok()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn uptime() -> Option<Duration> {
    None
}
