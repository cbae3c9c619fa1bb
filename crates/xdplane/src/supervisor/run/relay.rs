//! Passes a run's packets and events to its outputs, and its events to the subscribers.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::Supervisor;
use super::subscription::Queue;
use crate::attach::Events;
use crate::live::{Plane, Record, Recorded};
use crate::supervisor::{POLL_INTERVAL, unix_time};
use crate::{Backend, Engine, Result};

/// Events cost time, so they are gathered only while the outputs or a subscriber want them.
#[derive(Default)]
pub struct Relay {
    /// What the outputs want. In the kernel, that can only be events.
    record: Record,
    /// The kernel's events, and the programs that they come from.
    listening: Option<(Events, Weak<Engine>)>,
    /// The events that a program in the kernel found no room for.
    pub lost_events: u64,
    /// The packets that the engine recorded faster than the outputs took them.
    pub missed_packets: u64,
}

type Queues<'a> = &'a [Arc<Mutex<Queue>>];

impl Relay {
    /// Make it before the first programs are installed, so that it misses none of their events.
    pub fn new(record: Record, first: &Arc<Engine>) -> Result<Self> {
        let mut relay = Self { record, ..Self::default() };
        let is_wanted = record != Record::Nothing && first.backend() == Backend::Kernel;
        relay.listen(is_wanted.then_some(first)).map(|()| relay)
    }

    /// Waits for about `time`, or less if the kernel has events, and passes on what has come.
    /// An error means that the outputs will get no more events. The programs still run.
    pub fn poll(
        &mut self,
        supervisor: &Supervisor,
        time: Duration,
        output: impl FnMut(Recorded<'_>),
    ) -> Result<()> {
        let queues = supervisor.subscribers.present();
        if let Some(plane) = supervisor.plane() {
            self.poll_engine(plane, &queues, time, output);
            return Ok(());
        }
        let is_wanted = self.record != Record::Nothing || !queues.is_empty();
        let listening = self.listen(supervisor.engine().as_ref().filter(|_| is_wanted));
        listening.and_then(|()| self.poll_kernel(&queues, time, output)).or_else(|error| {
            queues.iter().for_each(|queue| _ = queue.lock().failure.get_or_insert(error.clone()));
            self.listening = None;
            thread::sleep(POLL_INTERVAL);
            if std::mem::take(&mut self.record) == Record::Nothing { Ok(()) } else { Err(error) }
        })
    }

    fn poll_engine(
        &mut self,
        plane: &Plane,
        queues: Queues<'_>,
        time: Duration,
        mut output: impl FnMut(Recorded<'_>),
    ) {
        let has_outputs = self.record != Record::Nothing;
        plane.record(if has_outputs || queues.is_empty() { self.record } else { Record::Events });
        queues.iter().for_each(|queue| queue.lock().is_active = true);
        thread::sleep(time);
        let missed = plane.recorded_with_timers(|recorded| {
            for queue in queues {
                match recorded {
                    Recorded::Packet(it) => {
                        it.events().for_each(|event| queue.lock().push(&event, it.timestamp()));
                    }
                    Recorded::Event(event, time) => queue.lock().push(event, time),
                }
            }
            if has_outputs {
                output(recorded);
            }
        });
        queues.iter().for_each(|queue| queue.lock().lost += missed);
        self.missed_packets += if has_outputs { missed } else { 0 };
    }

    fn poll_kernel(
        &mut self,
        queues: Queues<'_>,
        time: Duration,
        mut output: impl FnMut(Recorded<'_>),
    ) -> Result<()> {
        let Some((events, _)) = &mut self.listening else {
            thread::sleep(time);
            return Ok(());
        };
        queues.iter().for_each(|queue| queue.lock().is_active = true);
        let (batch, now) = (events.next(time)?, unix_time());
        for event in &batch {
            output(Recorded::Event(event, now));
            queues.iter().for_each(|queue| queue.lock().push(event, now));
        }
        let lost = events.lost().saturating_sub(self.lost_events);
        queues.iter().for_each(|queue| queue.lock().lost += lost);
        self.lost_events += lost;
        Ok(())
    }

    fn listen(&mut self, to: Option<&Arc<Engine>>) -> Result<()> {
        match (&mut self.listening, to) {
            (_, None) => (self.listening, self.lost_events) = (None, 0),
            (None, Some(to)) => self.listening = Some((Events::new(to)?, Arc::downgrade(to))),
            (Some((events, of)), Some(to)) if of.as_ptr() != Arc::as_ptr(to) => {
                events.switch_to(to)?;
                *of = Arc::downgrade(to);
            }
            _ => {}
        }
        Ok(())
    }
}
