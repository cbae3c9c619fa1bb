//! Moves a worker's clock, and fires the timers that expire on the way.

use std::mem;
use std::time::Duration;

use xdplane_vm::watch::TraceLog;
use xdplane_vm::{FaultKind, Firing};

use super::Worker;
use crate::engine::Program;
use crate::{Outcome, TimerRun, Unknown};

/// How many runs are kept that only changed maps.
const MOST_QUIET: usize = 1024;
/// How many runs are kept with their trace logs.
const MOST_TRACED: usize = 100;

/// The callbacks that have run for the library's callers.
#[derive(Debug, Default)]
pub(crate) struct TimerLog {
    /// How many have ever run.
    pub count: u64,
    /// Those that have yet to be handed over.
    runs: Vec<TimerRun>,
    /// Those that ran while the worker kept a trace log, each with the index of its map.
    pub traces: Vec<(TimerRun, u32, TraceLog)>,
}

impl Worker {
    /// Sets what the program's clock reads. It stands still between calls, and starts at zero.
    ///
    /// The timers that this worker has started, and that expire by then, fire before it returns. What
    /// their callbacks did comes with the next [`Outcome`], unless it is [taken](Self::take_timers).
    /// In the kernel backend no timer fires, and outcomes are unknown once one may have expired.
    ///
    /// In an engine from a [`Snapshot`](crate::Snapshot), it starts at the time since 1970 when that
    /// was taken. A time from before the snapshot's host booted counts from then, too.
    pub fn set_time(&mut self, time: Duration) {
        self.time = time.as_nanos().try_into().unwrap_or(u64::MAX);
        if self.time < self.cpu.rx.boot_time {
            self.time = self.time.saturating_add(self.resumed_at);
        }
        self.catch_up(false);
    }

    pub(crate) fn resume_at(&mut self, time: Duration) {
        self.resumed_at = time.as_nanos() as u64;
        self.time = self.resumed_at;
    }

    pub(crate) fn time(&self) -> Duration {
        Duration::from_nanos(self.time)
    }

    /// Takes what would be the [timers](Outcome::timers) of the next outcome.
    pub fn take_timers(&mut self) -> Vec<TimerRun> {
        mem::take(&mut self.timers.runs)
    }

    /// Fires the timers that expire by `time`. Returns the time before which further packets can
    /// share a batch, since no timer will expire between them.
    pub(crate) fn pass_time(
        &mut self,
        time: u64,
        mut report: impl FnMut(&Program, Firing<'_>),
    ) -> u64 {
        let Some(vm) = self.program.vm().filter(|_| self.program.has_timers()) else {
            return u64::MAX;
        };
        vm.fire_timers(&mut self.cpu, time, |firing| report(&self.program, firing));
        vm.timer_horizon(&self.cpu, time)
    }

    /// Fires the timers that have expired by the worker's own clock. Returns how many packets can run
    /// before that must be done again.
    pub(super) fn catch_up(&mut self, follows_packet: bool) -> usize {
        let mut log = mem::take(&mut self.timers);
        let horizon = self.pass_time(self.time, |program, mut firing| {
            log.count += 1;
            if let Some(trace) = firing.trace.take().filter(|_| log.traces.len() < MOST_TRACED) {
                log.traces.push((program.timer_run(&firing, follows_packet), firing.map, trace));
            }
            if log.runs.len() < MOST_QUIET || !firing.is_quiet() {
                log.runs.push(program.timer_run(&firing, follows_packet));
            }
        });
        self.timers = log;
        if horizon > self.time { usize::MAX } else { 1 }
    }

    /// Gives the outcomes of the latest batch the callbacks that ran before it, and that run after it.
    pub(super) fn add_timers(&mut self, outcomes: &mut [Outcome]) {
        let add = |outcome: Option<&mut Outcome>, runs: Vec<TimerRun>| {
            let Some(Outcome { unknowns, timers, .. }) = outcome else { return };
            for unknown in runs.iter().flat_map(TimerRun::unknowns) {
                unknowns.extend((!unknowns.contains(unknown)).then(|| unknown.clone()));
            }
            timers.extend(runs);
        };
        add(outcomes.first_mut(), self.take_timers());
        self.catch_up(true);
        add(outcomes.last_mut(), self.take_timers());
    }

    /// Why the maps may not be as on a live host: in the kernel, a timer may have had to fire by now.
    pub(crate) fn missed_timers(&self) -> Option<Unknown> {
        let Program::Kernel(kernel) = &*self.program else { return None };
        let cause = xdplane_vm::Unknown::KernelTimers;
        let has_expired = kernel.loaded().first_expiry() <= self.time;
        has_expired.then(|| Unknown { cause, message: FaultKind::unknown(cause).to_string() })
    }
}
