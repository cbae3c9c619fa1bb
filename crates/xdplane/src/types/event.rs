//! What a program sends to user space.

use std::fmt;

/// How an [`Event`] was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// Through a ring buffer.
    Ringbuf,
    /// By `bpf_perf_event_output`.
    Perf,
    /// By `bpf_trace_printk` or `bpf_trace_vprintk`.
    Printk,
}

impl EventKind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ringbuf => "ringbuf",
            Self::Perf => "perf",
            Self::Printk => "printk",
        }
    }
}

/// `ringbuf`, `perf` or `printk`.
impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A record or a line of text that a program emitted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    kind: EventKind,
    map: Option<String>,
    data: Vec<u8>,
}

impl Event {
    pub(crate) fn new(kind: EventKind, map: Option<String>, data: Vec<u8>) -> Self {
        Self { kind, map, data }
    }

    /// How it was sent.
    pub fn kind(&self) -> EventKind {
        self.kind
    }

    /// The name of the map that it went to. Printed text has none.
    pub fn map(&self) -> Option<&str> {
        self.map.as_deref()
    }

    /// Exactly the record's bytes, or the text with its arguments filled in.
    pub fn data(&self) -> &[u8] {
        &self.data
    }
}
