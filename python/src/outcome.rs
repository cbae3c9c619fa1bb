//! What became of a packet. Most callers want only its verdict, so the rest is converted on demand.

use std::sync::Arc;

use pyo3::prelude::*;
use xdplane::replay::EventFormat;
use xdplane::unstable::binding;
use xdplane::{Destination, EventKind, TimerRun};

use crate::layout::Layout;

#[pyclass(frozen, module = "xdplane._native")]
pub struct Outcome(pub xdplane::Outcome, pub Arc<EventFormat>);

/// What a trace is made from.
#[pyclass(frozen, module = "xdplane._native")]
pub struct Recording(pub xdplane::trace::Recording);

/// The message, the line's number and its text.
type Fault = (String, Option<u32>, Option<String>);

/// The kind, the map, the bytes and their type.
type Event = (String, Option<String>, Vec<u8>, Option<Layout>);

#[derive(IntoPyObject)]
struct Redirect {
    kind: &'static str,
    ifindex: Option<u32>,
    interfaces: Vec<u32>,
    cpu: Option<u32>,
    queue: Option<u32>,
    next_hop: Option<String>,
}

#[derive(IntoPyObject)]
struct Tunnel {
    id: u32,
    remote: String,
    local: Option<String>,
    tos: u8,
    ttl: u8,
    label: u32,
    flags: u64,
    options: Vec<u8>,
}

#[derive(IntoPyObject)]
pub struct Timer {
    function: String,
    map: String,
    key: Vec<u8>,
    time_ns: u128,
    events: Vec<Event>,
    fault: Option<Fault>,
    unknowns: Vec<String>,
}

#[pymethods]
impl Outcome {
    fn code(&self) -> Option<i32> {
        self.0.code()
    }

    /// The mark, the priority and the timestamp of the socket buffer.
    fn skb(&self) -> (u32, u32, u64) {
        (self.0.mark(), self.0.priority(), self.0.tstamp())
    }

    fn congestion(&self) -> bool {
        self.0.congestion()
    }

    fn fault(&self) -> Option<Fault> {
        self.0.fault().map(fault)
    }

    fn unknowns(&self) -> Vec<String> {
        self.0.unknowns().iter().map(ToString::to_string).collect()
    }

    fn bad_checksums(&self) -> Vec<String> {
        binding::bad_checksums(self.0.data())
    }

    fn events(&self) -> Vec<Event> {
        events(self.0.events(), &self.1)
    }

    fn timers(&self) -> Vec<Timer> {
        self.0.timers().iter().map(|run| Timer::new(run, &self.1)).collect()
    }

    fn redirect(&self) -> Option<Redirect> {
        self.0.redirect().map(redirect)
    }

    fn clones(&self) -> Vec<(Redirect, Vec<u8>)> {
        self.0.clones().iter().map(|it| (redirect(&it.redirect), it.data.clone())).collect()
    }

    fn tunnel(&self) -> Option<Tunnel> {
        let xdplane::Tunnel { id, remote, local, tos, ttl, label, flags, options, .. } =
            self.0.tunnel()?.clone();
        let (remote, local) = (remote.to_string(), local.map(|address| address.to_string()));
        Some(Tunnel { id, remote, local, tos, ttl, label, flags, options })
    }
}

impl Timer {
    pub fn new(run: &TimerRun, format: &EventFormat) -> Self {
        Self {
            function: run.function().into(),
            map: run.map().into(),
            key: run.key().into(),
            time_ns: run.time().as_nanos(),
            events: events(run.events(), format),
            fault: run.fault().map(fault),
            unknowns: run.unknowns().iter().map(ToString::to_string).collect(),
        }
    }
}

fn fault(fault: &xdplane::Fault) -> Fault {
    (fault.to_string(), fault.line(), fault.line_text().map(|text| text.trim().into()))
}

fn events(events: &[xdplane::Event], format: &EventFormat) -> Vec<Event> {
    let convert = |event: &xdplane::Event| {
        let map = event.map().filter(|_| event.kind() != EventKind::Printk).map(Into::into);
        let layout = binding::event_layout(format, event).cloned().map(Layout);
        (event.kind().to_string(), map, event.data().into(), layout)
    };
    events.iter().map(convert).collect()
}

fn redirect(to: &xdplane::Redirect) -> Redirect {
    let (ifindex, next_hop) = (to.destination.ifindex(), to.next_hop.map(|hop| hop.to_string()));
    let interfaces = Vec::from_iter(ifindex);
    let of_kind = |kind| Redirect { kind, ifindex, interfaces, cpu: None, queue: None, next_hop };
    match &to.destination {
        Destination::Nowhere => of_kind("nowhere"),
        Destination::Interface(_) => of_kind("interface"),
        Destination::Ingress(_) => of_kind("ingress"),
        Destination::Peer(_) => of_kind("peer"),
        Destination::Neighbour(_) => of_kind("neighbour"),
        Destination::Broadcast(all) => Redirect { interfaces: all.clone(), ..of_kind("broadcast") },
        &Destination::Cpu(cpu) => Redirect { cpu: Some(cpu), ..of_kind("cpu") },
        &Destination::Socket(queue) => Redirect { queue: Some(queue), ..of_kind("socket") },
        _ => of_kind("unreported"),
    }
}
