//! Fires the timers that have expired, between two batches.

use std::mem;
use std::sync::atomic::Ordering::Relaxed;

use xdplane_maps::Alarm;

use super::{Cpu, Program};
use crate::limits::MAX_CALLBACKS_AT_ONCE;
use crate::runtime::timers::{Callback, Running};
use crate::runtime::{Events, Fault, Frame};
use crate::watch::{TraceLog, Watch};

/// What a callback with something to report counts as, since the caller may keep all of that.
const COST_OF_REPORT: u64 = 16;
/// The limit once it has been passed. Results are unknown from then on, and not worth more time.
const CALLBACKS_WHEN_BEHIND: u64 = 1 << 10;

/// One run of a timer's callback.
#[derive(Debug)]
pub struct Firing<'a> {
    /// What its clock read, as a frame's `time`.
    pub time: u64,
    /// The callback's name.
    pub function: &'a str,
    /// The index of the timer's map.
    pub map: u32,
    /// The key of the timer's entry.
    pub key: &'a [u8],
    /// What ended it early.
    pub fault: Option<&'a Fault>,
    /// Where it depended on something [`Unknown`](crate::Unknown).
    pub unknowns: &'a [Fault],
    /// What it emitted.
    pub events: &'a Events,
    /// All that it did, if the worker keeps a trace log.
    pub trace: Option<TraceLog>,
}

impl Firing<'_> {
    /// Whether it has left nothing but changes to maps.
    pub fn is_quiet(&self) -> bool {
        self.fault.is_none() && self.unknowns.is_empty() && self.events.count() == 0
    }
}

/// Takes the place of a batch's logs while callbacks run, so that those stay as they are.
#[derive(Debug, Default)]
pub(super) struct SpareLogs {
    faults: Vec<Fault>,
    unknowns: Vec<Fault>,
    events: Events,
}

/// The next timer to fire.
#[derive(Clone, Copy)]
struct Next<'a> {
    alarm: Alarm,
    map: u32,
    callback: &'a Callback,
}

/// These concern the timers of the whole environment, and not just those of one program.
impl Program {
    /// When a worker's next timer expires.
    pub fn next_expiry(&self, cpu: &Cpu) -> Option<u64> {
        self.next_timer(cpu).map(|next| next.alarm.expiry)
    }

    /// No timer expires from `now` up to this time, whatever timers the packets from `now` on start.
    pub fn timer_horizon(&self, cpu: &Cpu, now: u64) -> u64 {
        let soonest_new = now.saturating_add(self.environment.timers.least_delay.load(Relaxed));
        soonest_new.min(self.next_expiry(cpu).unwrap_or(u64::MAX))
    }

    /// Runs the callback of each of a worker's timers that expires by `until`, in order, and shows
    /// each run to `report`. The results of the worker's latest batch stay as they are.
    pub fn fire_timers(&self, cpu: &mut Cpu, until: u64, mut report: impl FnMut(Firing<'_>)) {
        // A timer that never fires expires at the greatest time.
        let (until, mut cost) = (until.min(u64::MAX - 2), 0);
        let has_fallen_behind = cpu.timers.has_fallen_behind;
        let limit = if has_fallen_behind { CALLBACKS_WHEN_BEHIND } else { MAX_CALLBACKS_AT_ONCE };
        while let Some(next) = self.next_timer(cpu).filter(|next| next.alarm.expiry <= until) {
            cpu.timers.has_fallen_behind |= cost > limit;
            self.fire(cpu, next, (until, cost > limit), &mut |firing| {
                cost += if firing.is_quiet() { 1 } else { COST_OF_REPORT };
                report(firing);
            });
        }
        cpu.timers.clock = until;
    }

    fn next_timer(&self, cpu: &Cpu) -> Option<Next<'_>> {
        let (environment, own) = (&*self.environment, cpu.index());
        let workers =
            if cpu.timers.serves_all_workers { 0..environment.workers } else { own..own + 1 };
        let mut first: Option<Next<'_>> = None;
        for (_, &map) in &environment.timers.maps {
            let Some(timers) = environment.map(map).and_then(|map| map.timers()) else { continue };
            for callback in environment.timers.callbacks().filter(|it| it.serves(map, environment))
            {
                let alarms =
                    workers.clone().filter_map(|worker| timers.next(callback.id(), worker));
                if let Some(alarm) =
                    alarms.min().filter(|&it| first.is_none_or(|first| it < first.alarm))
                {
                    first = Some(Next { alarm, map, callback });
                }
            }
        }
        first
    }

    /// Does nothing if another worker has changed the timer since it was found.
    fn fire(
        &self,
        cpu: &mut Cpu,
        Next { alarm, map: index, callback }: Next<'_>,
        (until, is_behind): (u64, bool),
        report: &mut dyn FnMut(Firing<'_>),
    ) {
        let map = self.environment.map(index).expect("it has timers");
        let program =
            self.sibling(callback.program).expect("a callback is loaded before it is listed");
        cpu.timers.key.resize(map.definition().key_size as usize, 0);
        let Some(slot) = map.take_timer(callback.id(), alarm, &mut cpu.timers.key) else { return };
        let value = map.address(slot, 0);
        let time = match self.environment.is_live {
            true => until,
            false => alarm.expiry.max(cpu.timers.clock).min(until),
        };
        cpu.timers.clock = time;
        cpu.timers.running =
            Some(Running { map: index, value, streak: alarm.streak, until, is_behind });
        let own_index = mem::replace(&mut cpu.state.index, alarm.worker);
        let for_callback =
            trace_log(&mut cpu.watch).map(|log| log.for_entry(value, index, &cpu.state.timers.key));
        let mut trace = swap_trace_log(cpu, for_callback);
        cpu.swap_logs();

        let no_packet = Frame::new(cpu.scratch(), 0, time);
        program.run(cpu, &mut [no_packet]);

        map.timers().inspect(|timers| timers.finish(slot, alarm.worker));
        (cpu.state.index, cpu.state.timers.running) = (own_index, None);
        trace = swap_trace_log(cpu, trace);
        report(Firing {
            time,
            function: program.loaded.code.function_name(callback.function),
            map: index,
            key: &cpu.timers.key,
            fault: cpu.faults.first(),
            unknowns: &cpu.unknowns,
            events: &cpu.events,
            trace,
        });
        cpu.swap_logs();
    }
}

fn trace_log(watch: &mut Option<Box<Watch>>) -> Option<&mut TraceLog> {
    match watch.as_deref_mut()? {
        Watch::TraceLog(log, _) => Some(log),
        _ => None,
    }
}

fn swap_trace_log(cpu: &mut Cpu, other: Option<TraceLog>) -> Option<TraceLog> {
    Some(mem::replace(trace_log(&mut cpu.watch)?, other?))
}

impl Cpu {
    fn swap_logs(&mut self) {
        let (state, spare) = (&mut self.state, self.spare_logs.get_or_insert_default());
        mem::swap(&mut state.faults, &mut spare.faults);
        mem::swap(&mut state.unknowns, &mut spare.unknowns);
        mem::swap(&mut state.events, &mut spare.events);
    }
}
