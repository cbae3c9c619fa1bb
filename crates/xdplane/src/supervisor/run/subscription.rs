//! The clients that follow a run's events. Each gets every event, or a count of those it missed.

use std::mem;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;

use super::Supervisor;
use crate::{Error, ErrorKind, Event, Result};

/// How much may be queued for one slow subscriber.
const MAX_QUEUED_BYTES: usize = 16 << 20;
const MAX_SUBSCRIBERS: usize = 64;

#[derive(Default)]
pub(super) struct Subscribers(Mutex<Vec<Weak<Mutex<Queue>>>>);

/// The events of a run, from the time that it [is active](Self::is_active) until it is dropped.
pub struct Subscription(Arc<Mutex<Queue>>);

#[derive(Default)]
pub(super) struct Queue {
    /// Each with its time since 1970.
    events: Vec<(Event, Duration)>,
    bytes: usize,
    pub lost: u64,
    pub is_active: bool,
    pub failure: Option<Error>,
}

impl Supervisor {
    /// Subscribes to the events that the run's [`Relay`](super::Relay) gathers.
    pub fn subscribe(&self) -> Result<Subscription> {
        let (mut all, queue) = (self.subscribers.0.lock(), Arc::default());
        all.retain(|queue| queue.strong_count() > 0);
        if all.len() >= MAX_SUBSCRIBERS {
            let problem = "clients are following this run's events, which is the limit; end one";
            return Err(Error::new(ErrorKind::Limit, format!("{MAX_SUBSCRIBERS} {problem}")));
        }
        all.push(Arc::downgrade(&queue));
        Ok(Subscription(queue))
    }
}

impl Subscribers {
    pub fn present(&self) -> Vec<Arc<Mutex<Queue>>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

impl Queue {
    pub fn push(&mut self, event: &Event, time: Duration) {
        if self.bytes > MAX_QUEUED_BYTES {
            self.lost += 1;
        } else {
            self.bytes += size_of::<(Event, Duration)>() + event.data().len();
            self.events.push((event.clone(), time));
        }
    }
}

impl Subscription {
    /// Whether the relay has noticed it, so that no later event is missed. It fails once the run
    /// cannot read its events.
    pub fn is_active(&self) -> Result<bool> {
        let Queue { is_active, failure, .. } = &*self.0.lock();
        failure
            .clone()
            .map_or(Ok(*is_active), |why| Err(why.about("the run cannot read its events")))
    }

    /// Takes the queued events, each with its time since 1970.
    pub fn take(&self) -> Vec<(Event, Duration)> {
        let mut queue = self.0.lock();
        queue.bytes = 0;
        mem::take(&mut queue.events)
    }

    /// How many events it has missed.
    pub fn lost(&self) -> u64 {
        self.0.lock().lost
    }
}
