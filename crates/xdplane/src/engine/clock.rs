//! The boot time, from which a program's clocks count. Timestamps in maps depend on it.

use std::time::{Duration, SystemTime};

use xdplane_abi::helper::{Clock, Helper, Source};
use xdplane_object::Object;

use crate::object::calls;

pub(crate) fn reads_clock(object: &Object) -> bool {
    let is_clock = |helper: &Helper| {
        matches!(helper.reads, Some(Source::Clock(Clock::Monotonic | Clock::Boot | Clock::Jiffies)))
    };
    let programs = object.members.iter().flat_map(|member| member.programs.clone());
    programs.filter_map(|index| object.link(index).ok()).any(|it| calls(&it.insns, is_clock))
}

pub(crate) fn of_host() -> Option<SystemTime> {
    SystemTime::now().checked_sub(uptime()?)
}

/// What a live program's clock reads.
#[cfg(target_os = "linux")]
pub(crate) fn uptime() -> Option<Duration> {
    rustix::time::clock_gettime(rustix::time::ClockId::Monotonic).try_into().ok()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn uptime() -> Option<Duration> {
    None
}
