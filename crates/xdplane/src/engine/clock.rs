//! When a program's clocks read zero. Times that it stores in maps mean nothing without that.

use std::time::{Duration, SystemTime};

use xdplane_abi::helper::{Clock, Helper, Source};
use xdplane_object::Object;

use super::backend::Runtime;
use crate::object::calls;
use crate::{Engine, Error, ErrorKind, Result};

impl Engine {
    /// Makes `bpf_ktime_get_ns` and the other clocks that count from boot give the packet's time
    /// less this one. By default they count from 1970. Live programs read the host's clocks.
    pub fn set_boot_time(&mut self, time: SystemTime) -> Result<()> {
        let since = time.duration_since(SystemTime::UNIX_EPOCH).ok();
        let nanoseconds = since.and_then(|since| u64::try_from(since.as_nanos()).ok());
        let nanoseconds = nanoseconds.filter(|_| !self.is_live()).ok_or_else(|| {
            let problem = "a boot time is for a replay, and lies between 1970 and 2554";
            Error::new(ErrorKind::BadArgument, problem)
        })?;
        self.workers.iter_mut().for_each(|worker| worker.cpu.arrival.boot_time = nanoseconds);
        if let Runtime::Kernel(kernel) = &self.runtime {
            kernel.loaded().set_boot_time(nanoseconds);
        }
        Ok(())
    }

    /// The time that was [set](Self::set_boot_time), or for live programs the host's, if they read
    /// a clock that counts from it.
    pub fn boot_time(&self) -> Option<SystemTime> {
        match self.workers[0].cpu.arrival.boot_time {
            _ if self.is_live() => of_host().filter(|_| reads_clock(&self.object)),
            0 => None,
            set => Some(SystemTime::UNIX_EPOCH + Duration::from_nanos(set)),
        }
    }

    /// Whether it was built for real traffic, in the engine or in the kernel.
    pub fn is_live(&self) -> bool {
        self.environment.is_live || self.attachable().is_ok()
    }
}

pub(crate) fn reads_clock(object: &Object) -> bool {
    let is_clock = |helper: &Helper| {
        matches!(helper.reads, Some(Source::Clock(Clock::Monotonic | Clock::Boot | Clock::Jiffies)))
    };
    let programs = object.members.iter().flat_map(|member| member.programs.clone());
    programs.filter_map(|index| object.link(index).ok()).any(|it| calls(&it.insns, is_clock))
}

#[cfg(target_os = "linux")]
pub(crate) fn of_host() -> Option<SystemTime> {
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    SystemTime::now().checked_sub(uptime.try_into().ok()?)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn of_host() -> Option<SystemTime> {
    None
}
