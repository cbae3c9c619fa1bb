//! What the callback of a timer did.

use std::time::Duration;

use crate::{Event, Fault, Unknown};

/// One run of the callback of a `struct bpf_timer`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimerRun {
    pub(crate) time: Duration,
    pub(crate) function: String,
    pub(crate) map: String,
    pub(crate) key: Vec<u8>,
    pub(crate) follows_packet: bool,
    pub(crate) fault: Option<Fault>,
    pub(crate) unknowns: Vec<Unknown>,
    pub(crate) events: Vec<Event>,
}

impl TimerRun {
    /// When the timer expired, which is what the callback's clock read.
    pub fn time(&self) -> Duration {
        self.time
    }

    /// The callback's name.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The name of the map that holds the timer.
    pub fn map(&self) -> &str {
        &self.map
    }

    /// The key of the timer's entry.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// Whether it ran after the packet that it is reported with, which started the timer without a
    /// delay. Otherwise it ran before that packet.
    pub fn follows_packet(&self) -> bool {
        self.follows_packet
    }

    /// The fault that ended it, if there was one. That changes no packet's verdict.
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    /// See [`Outcome::unknowns`](crate::Outcome::unknowns).
    pub fn unknowns(&self) -> &[Unknown] {
        &self.unknowns
    }

    /// The events that it emitted, in order.
    pub fn events(&self) -> &[Event] {
        &self.events
    }
}
