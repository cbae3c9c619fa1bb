//! Sends a replay's packets out of interfaces.

use std::thread;
use std::time::{Duration, Instant};

use super::counters::LiveTotals;
use super::packets::Packets;
use super::{POLL_INTERVAL, Warn};
use crate::live::{Plane, Socket};
use crate::replay::Packet;
use crate::{Error, Loss, Result, Verdict};

const BATCH: usize = 64;

/// Sends each packet with one of some verdicts out of every interface of a plane.
pub struct Sender {
    plane: Plane,
    ports: Vec<Port>,
    verdicts: &'static [Verdict],
    rate: Option<u64>,
    /// When the first packet came, and how many have come.
    start: Option<Instant>,
    offered: u64,
    /// How many packets should have been sent, counted once for each port.
    expected: u64,
    over_mtu: u64,
    failure: Option<Error>,
}

struct Port {
    socket: Socket,
    longest: usize,
    waiting: Packets,
}

impl Sender {
    /// `rate` is a limit in packets a second.
    pub fn new(plane: Plane, verdicts: &'static [Verdict], rate: Option<u64>) -> Result<Self> {
        let mut ports = Vec::new();
        for interface in plane.interfaces() {
            let socket = plane.socket(interface.name(), 0).send_only().bind()?;
            ports.push(Port {
                socket,
                longest: interface.longest_packet(),
                waiting: Packets::default(),
            });
        }
        let (start, offered, expected, over_mtu, failure) = Default::default();
        Ok(Self { plane, ports, verdicts, rate, start, offered, expected, over_mtu, failure })
    }

    /// Queues a packet. A wait for the rate limit ends early if `should_stop` returns true.
    pub fn send(&mut self, packet: &Packet<'_>, should_stop: fn() -> bool) {
        if !packet.verdict().is_some_and(|verdict| self.verdicts.contains(&verdict)) {
            return;
        }
        self.expected += self.ports.len() as u64;
        if self.failure.is_some() || !self.wait_until_due(should_stop) {
            return;
        }
        for port in &mut self.ports {
            match packet.data().len() <= port.longest {
                true => port.waiting.push(packet.data()),
                false => self.over_mtu += 1,
            }
        }
        if self.ports.iter().any(|port| port.waiting.len() >= BATCH) {
            self.flush();
        }
    }

    /// Returns false if the wait was cut short.
    fn wait_until_due(&mut self, should_stop: fn() -> bool) -> bool {
        let Some(rate) = self.rate else { return true };
        let due = *self.start.get_or_insert_with(Instant::now)
            + Duration::from_secs_f64(self.offered as f64 / rate as f64);
        self.offered += 1;
        while let Some(early) = due.checked_duration_since(Instant::now()) {
            if should_stop() {
                return false;
            }
            self.flush();
            thread::sleep(early.min(POLL_INTERVAL));
        }
        true
    }

    fn flush(&mut self) {
        for Port { socket, waiting, .. } in &mut self.ports {
            if self.failure.is_none() {
                self.failure = socket.send(waiting.iter()).err();
            }
            waiting.clear();
        }
    }

    /// Sends what is waiting, warns of changes to the links, and returns whether sending has failed.
    pub fn poll(&mut self, warn: Warn) -> bool {
        self.flush();
        self.plane.notices().iter().for_each(|text| warn(text));
        self.failure.is_some()
    }

    /// Closes the plane. Returns the totals, and the failure that stopped the sending, if any.
    pub fn finish(mut self) -> (LiveTotals, Option<Error>) {
        self.flush();
        let interfaces = self.plane.interfaces();
        let modes = interfaces.iter().map(ToString::to_string).collect();
        let report = self.plane.close();
        let (sent, lost) = (report.sent(), report.losses().collect());
        let mut live = LiveTotals { modes, sent: Some(sent), lost, ..LiveTotals::default() };
        live.add_loss(Loss::OverMtu, self.over_mtu);
        // What was left when sending failed, or was stopped.
        let accounted = sent + live.lost.iter().map(|(_, packets)| packets).sum::<u64>();
        let all_up = interfaces.iter().all(|interface| interface.is_up());
        let cause = if all_up { Loss::Unread } else { Loss::LinkDown };
        live.add_loss(cause, self.expected.saturating_sub(accounted));
        (live, self.failure.or_else(|| self.plane.check().err()))
    }
}
