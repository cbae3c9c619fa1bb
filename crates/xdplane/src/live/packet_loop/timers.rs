//! Fires a worker's timers on the host's clock, whether or not packets arrive.

use std::time::Duration;

use super::{InterfaceState, LiveWorker};
use crate::live::record::Recording;
use crate::live::{Record, clock};

impl LiveWorker {
    /// Runs the callbacks of the timers that have expired. Returns how long it is until the next.
    #[inline]
    pub(super) fn fire_timers(&mut self) -> Option<Duration> {
        self.alarm = 0;
        let has_timers =
            |it: &InterfaceState| it.runner.as_ref().is_some_and(|it| it.program.has_timers());
        self.ifaces.iter().any(has_timers).then(|| self.fire_expired())?
    }

    #[inline(never)]
    fn fire_expired(&mut self) -> Option<Duration> {
        let (now, backlog) = (clock::monotonic(), &self.common.backlog);
        for InterfaceState { runner, report, packets_run, .. } in &mut self.ifaces {
            let Some(runner) = runner else { continue };
            let (program, mut events) = (&runner.program, Vec::new());
            (runner.cpu.rx.boot_offset, runner.cpu.rx.tai_offset) =
                (self.clocks.boot, self.clocks.tai);
            runner.vm.fire_timers(&mut runner.cpu, now, |firing| {
                report.counts.add_firing(&firing);
                firing
                    .fault
                    .inspect(|fault| program.report_faults(report, fault, *packets_run + 1, 1));
                if backlog.wanted() != Record::Nothing {
                    events.extend(firing.events.iter().map(|event| program.event(event)));
                }
            });
            if !events.is_empty() {
                backlog.add(Recording::of_timers(program, events));
            }
        }
        let next = self.next_expiry();
        self.alarm = next.unwrap_or(u64::MAX).max(1);
        next.map(|expiry| Duration::from_nanos(expiry.saturating_sub(now)))
    }

    fn next_expiry(&self) -> Option<u64> {
        let runners = self.ifaces.iter().flat_map(|iface| &iface.runner);
        runners.filter_map(|runner| runner.vm.next_expiry(&runner.cpu)).min()
    }

    /// Wakes the worker's thread if a batch has started a timer that it would sleep through. Another
    /// thread may have run the batch.
    #[inline(never)]
    pub(super) fn bring_alarm_forward(&mut self) {
        if self.next_expiry().is_some_and(|expiry| expiry < self.alarm) {
            self.alarm = 0;
            self.common.inboxes[self.index].waker.wake();
        }
    }
}
