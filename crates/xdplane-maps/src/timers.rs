//! The state of each `struct bpf_timer` in a map, and the order in which they expire.
//!
//! All of it is outside the arena, and a timer's own bytes are never used. It belongs to the map, so
//! it lasts as long as the map does, whichever programs come and go.
//!
//! The lock here is taken last: a writer of a hash map takes it with its bucket locked.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use xdplane_abi::Errno;
use xdplane_abi::timer::Clock;

/// When and where a timer is to fire. Alarms compare in the order in which they fire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Alarm {
    /// In nanoseconds, on the clock of the packets.
    pub expiry: u64,
    /// Of two timers that expire together, the one that was started first has the lower number.
    pub serial: u64,
    /// Whose timer it is.
    pub worker: u32,
    /// How many callbacks in a row have led to it without any delay.
    pub streak: u32,
}

/// A timer's place in the queue. Each callback and worker has a range of its own, since an engine
/// fires only the callbacks that it has the code for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    callback: u64,
    worker: u32,
    expiry: u64,
    serial: u64,
    slot: u32,
}

#[derive(Debug)]
struct Timer {
    clock: Clock,
    callback: Option<u64>,
    /// Present from its start until it fires.
    alarm: Option<Alarm>,
    /// Present with the alarm. Its time may be earlier: most timers are put off many times before
    /// they fire, so a ticket moves back only once it has reached the front.
    ticket: Option<Ticket>,
    /// The worker on which its callback is running.
    running_on: Option<u32>,
}

#[derive(Debug, Default)]
struct State {
    /// By slot. A timer is here once it has been initialised.
    timers: Vec<Option<Box<Timer>>>,
    queue: BTreeSet<Ticket>,
}

/// The timers of one map, by the slots of their values. A callback is a number that the caller
/// chooses. Each error is the one that Linux's helper returns.
#[derive(Debug)]
pub struct Timers {
    state: Mutex<State>,
    pub(crate) slots: u32,
}

impl Timers {
    pub(crate) fn new(slots: u32) -> Self {
        Self { state: Mutex::default(), slots }
    }

    /// Nothing here is left half changed by a panic.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes a timer ready for a callback.
    pub fn initialise(&self, slot: u32, clock: Clock) -> Result<(), Errno> {
        let (timers, slot) = (&mut self.lock().timers, slot as usize);
        if timers.len() <= slot {
            timers.resize_with(slot + 1, || None);
        }
        if timers[slot].is_some() {
            return Err(Errno::EBUSY);
        }
        let timer = Timer { clock, callback: None, alarm: None, ticket: None, running_on: None };
        timers[slot] = Some(Box::new(timer));
        Ok(())
    }

    /// Chooses what a timer calls, even if it has been started.
    pub fn set_callback(&self, slot: u32, callback: u64) -> Result<(), Errno> {
        let state = &mut *self.lock();
        if state.timer(slot)?.callback.replace(callback) != Some(callback) {
            state.requeue(slot);
        }
        Ok(())
    }

    /// Starts a timer, or starts it again. `alarm` is given the timer's clock.
    pub fn start(&self, slot: u32, alarm: impl FnOnce(Clock) -> Alarm) -> Result<(), Errno> {
        let state = &mut *self.lock();
        let timer = state.timer(slot)?;
        timer.callback.ok_or(Errno::EINVAL)?;
        let mut alarm = alarm(timer.clock);
        // So its callback never runs on two workers at once.
        alarm.worker = timer.running_on.unwrap_or(alarm.worker);
        timer.alarm = Some(alarm);
        let is_put_off = |old: Ticket| old.worker == alarm.worker && old.expiry < alarm.expiry;
        if !timer.ticket.is_some_and(is_put_off) {
            state.requeue(slot);
        }
        Ok(())
    }

    /// Stops a timer and forgets its callback. Returns whether it had been started.
    pub fn cancel(&self, slot: u32) -> Result<bool, Errno> {
        let state = &mut *self.lock();
        let timer = state.timer(slot)?;
        timer.callback = None;
        let was_started = timer.alarm.take().is_some();
        state.requeue(slot);
        Ok(was_started)
    }

    /// The worker on which a timer's callback is running.
    pub fn running_on(&self, slot: u32) -> Option<u32> {
        self.lock().timer(slot).ok()?.running_on
    }

    /// Whether any timer has this callback.
    pub fn have_callback(&self, callback: u64) -> bool {
        self.lock().timers.iter().flatten().any(|timer| timer.callback == Some(callback))
    }

    /// The first of a worker's timers with this callback to expire.
    pub fn next(&self, callback: u64, worker: u32) -> Option<Alarm> {
        self.lock().next(callback, worker).map(|(_, alarm)| alarm)
    }

    /// Takes the timer that has `alarm` out of the queue, if it is still the next, and returns its
    /// slot. It counts as running until [`finish`](Self::finish). `has_entry` is given the slot
    /// while no other key can take that. If it returns `false`, the timer is dropped.
    pub(crate) fn take(
        &self,
        callback: u64,
        alarm: Alarm,
        has_entry: impl FnOnce(u32) -> bool,
    ) -> Option<u32> {
        let state = &mut *self.lock();
        let (slot, _) = state.next(callback, alarm.worker).filter(|&(_, next)| next == alarm)?;
        let (is_there, timer) = (has_entry(slot), state.timer(slot).ok()?);
        (timer.alarm, timer.running_on) = (None, is_there.then_some(alarm.worker));
        state.requeue(slot);
        is_there.then_some(slot)
    }

    /// Notes that a callback has returned on `worker`. The slot may have another timer by now.
    pub fn finish(&self, slot: u32, worker: u32) {
        if let Ok(timer) = self.lock().timer(slot) {
            timer.running_on.take_if(|running| *running == worker);
        }
    }

    /// Cancels a timer, and leaves it uninitialised.
    #[inline(never)]
    pub(crate) fn free(&self, slot: u32) {
        let state = &mut *self.lock();
        let timer = state.timers.get_mut(slot as usize).and_then(Option::take);
        if let Some(ticket) = timer.and_then(|timer| timer.ticket) {
            state.queue.remove(&ticket);
        }
    }
}

impl State {
    fn timer(&mut self, slot: u32) -> Result<&mut Timer, Errno> {
        self.timers.get_mut(slot as usize).and_then(Option::as_deref_mut).ok_or(Errno::EINVAL)
    }

    /// Makes a timer's ticket agree with its alarm.
    fn requeue(&mut self, slot: u32) {
        let Ok(timer) = self.timer(slot) else { return };
        let new = timer.callback.zip(timer.alarm).map(|(callback, alarm)| {
            let Alarm { expiry, serial, worker, .. } = alarm;
            Ticket { callback, worker, expiry, serial, slot }
        });
        if let Some(old) = std::mem::replace(&mut timer.ticket, new) {
            self.queue.remove(&old);
        }
        self.queue.extend(new);
    }

    fn next(&mut self, callback: u64, worker: u32) -> Option<(u32, Alarm)> {
        loop {
            let first = self.queue.range(Ticket { callback, worker, ..Ticket::default() }..).next();
            let ticket = *first.filter(|it| (it.callback, it.worker) == (callback, worker))?;
            let alarm = self.timer(ticket.slot).ok()?.alarm?;
            if (alarm.expiry, alarm.serial) == (ticket.expiry, ticket.serial) {
                return Some((ticket.slot, alarm));
            }
            self.requeue(ticket.slot);
        }
    }
}
