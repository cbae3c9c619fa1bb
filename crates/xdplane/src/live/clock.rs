//! The host's clocks.

use rustix::time::{ClockId, DynamicClockId, Timespec, clock_gettime, clock_gettime_dynamic};

fn nanoseconds(time: Timespec) -> u64 {
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// What `bpf_ktime_get_ns` reads.
#[inline]
pub(super) fn monotonic() -> u64 {
    nanoseconds(clock_gettime(ClockId::Monotonic))
}

/// Nanoseconds since 1970.
pub(super) fn wall() -> u64 {
    nanoseconds(clock_gettime(ClockId::Realtime))
}

/// How far the other clocks are ahead of [`monotonic`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Offsets {
    pub boot: u64,
    pub tai: u64,
}

impl Offsets {
    pub fn now() -> Self {
        let ahead =
            |clock| clock_gettime_dynamic(clock).map_or(0, nanoseconds).saturating_sub(monotonic());
        Self { boot: ahead(DynamicClockId::Boottime), tai: ahead(DynamicClockId::Tai) }
    }

    /// Updates the offsets after a suspend or a clock step. Small changes are measurement noise,
    /// and applying them could make a clock go backwards.
    pub fn update(&mut self) {
        const LEAST_STEP: u64 = 50_000_000;
        let now = Self::now();
        for (offset, now) in [(&mut self.boot, now.boot), (&mut self.tai, now.tai)] {
            if offset.abs_diff(now) > LEAST_STEP {
                *offset = now;
            }
        }
    }
}
