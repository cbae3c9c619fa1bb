//! The boot time, from which a program's clocks count. Timestamps in maps depend on it.

use std::time::SystemTime;

use xdplane_abi::helper::{Clock, Helper, Source};
use xdplane_object::Object;

use crate::object::calls;
pub(crate) use crate::types::uptime;

pub(crate) fn reads_clock(object: &Object) -> bool {
    let is_clock = |helper: &Helper| {
        matches!(helper.reads, Some(Source::Clock(Clock::Monotonic | Clock::Boot | Clock::Jiffies)))
    };
    let programs = object.members.iter().flat_map(|member| member.programs.clone());
    object.members.iter().any(|member| member.until().is_some())
        || programs.filter_map(|index| object.link(index).ok()).any(|it| calls(&it.insns, is_clock))
}

pub(crate) fn of_host() -> Option<SystemTime> {
    SystemTime::now().checked_sub(uptime()?)
}
