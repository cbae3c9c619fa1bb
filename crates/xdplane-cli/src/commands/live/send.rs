//! Sends a replay's packets out of interfaces.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use xdplane::live::{Pass, Plane, Socket};
use xdplane::replay::Packet;
use xdplane::{Loss, Verdict};

use super::TICK;
use super::packets::Packets;
use crate::args::LiveArgs;
use crate::commands::attach::main_names;
use crate::process::{console, signals};
use crate::report::summary::Live;

const BATCH: usize = 64;

pub struct Sender {
    plane: Plane,
    outlets: Vec<Outlet>,
    verdicts: &'static [Verdict],
    rate: Option<u64>,
    /// When the first packet came, and how many have.
    start: Option<Instant>,
    offered: u64,
    /// How many packets were to be sent, once for each outlet.
    owed: u64,
    over_mtu: u64,
    failure: Option<xdplane::Error>,
}

struct Outlet {
    socket: Socket,
    longest: usize,
    waiting: Packets,
}

impl Sender {
    /// `-i` sends every packet that would leave or reach the host, and `--pass` those that would
    /// reach it. `None` with neither.
    pub fn open(args: &LiveArgs) -> Result<Option<Self>> {
        let (names, verdicts): (_, &[_]) = match (&args.interfaces[..], &args.pass) {
            (_, Some(Pass::Host)) => {
                bail!("--pass host is for an interface's own packets; leave out -r and --generate")
            }
            ([_, ..], None) => {
                (args.interfaces.clone(), &[Verdict::Pass, Verdict::Tx, Verdict::Redirect])
            }
            ([_, ..], Some(Pass::Drop)) => {
                (args.interfaces.clone(), &[Verdict::Tx, Verdict::Redirect])
            }
            ([_, ..], Some(_)) => bail!("-i and --pass IFACE both say where to send; give one"),
            ([], Some(Pass::Interface(name))) => (vec![name.clone()], &[Verdict::Pass]),
            ([], _) => match args.ports.only_for_sockets().or(args.rate.map(|_| "--rate")) {
                Some(option) => bail!("{option} is for an interface; add -i IFACE"),
                None => return Ok(None),
            },
        };
        let plane = args.ports.plane(&main_names(&names)?).open()?;
        let mut outlets = Vec::new();
        for interface in plane.interfaces() {
            let socket = plane.socket(interface.name(), 0).send_only().bind()?;
            outlets.push(Outlet {
                socket,
                longest: interface.longest_packet(),
                waiting: Packets::default(),
            });
        }
        Ok(Some(Self {
            plane,
            outlets,
            verdicts,
            rate: args.rate,
            start: None,
            offered: 0,
            owed: 0,
            over_mtu: 0,
            failure: None,
        }))
    }

    pub fn send(&mut self, packet: &Packet<'_>) {
        if !packet.verdict().is_some_and(|verdict| self.verdicts.contains(&verdict)) {
            return;
        }
        self.owed += self.outlets.len() as u64;
        if self.failure.is_some() || !self.keep_pace() {
            return;
        }
        for outlet in &mut self.outlets {
            match packet.data().len() <= outlet.longest {
                true => outlet.waiting.push(packet.data()),
                false => self.over_mtu += 1,
            }
        }
        if self.outlets.iter().any(|outlet| outlet.waiting.len() >= BATCH) {
            self.flush();
        }
    }

    /// Waits until the next packet is due. `false` if the user stops the run meanwhile.
    fn keep_pace(&mut self) -> bool {
        let Some(rate) = self.rate else { return true };
        let due = *self.start.get_or_insert_with(Instant::now)
            + Duration::from_secs_f64(self.offered as f64 / rate as f64);
        self.offered += 1;
        while let Some(early) = due.checked_duration_since(Instant::now()) {
            if signals::wants_stop() {
                return false;
            }
            self.flush();
            thread::sleep(early.min(TICK));
        }
        true
    }

    fn flush(&mut self) {
        for Outlet { socket, waiting, .. } in &mut self.outlets {
            if self.failure.is_none() {
                self.failure = socket.send(waiting.iter()).err();
            }
            waiting.clear();
        }
    }

    /// Sends what is waiting, passes on news of the links, and says whether sending has failed.
    pub fn catch_up(&mut self) -> bool {
        self.flush();
        self.plane.notices().iter().for_each(|text| console::warn(console::escape(text)));
        self.failure.is_some()
    }

    pub fn finish(mut self) -> (Live, Option<xdplane::Error>) {
        self.flush();
        let interfaces = self.plane.interfaces();
        let modes = interfaces.iter().map(ToString::to_string).collect();
        let report = self.plane.close();
        let (sent, lost) = (report.sent(), report.losses().collect());
        let mut live = Live { modes, sent: Some(sent), lost, captured: None, unwritten: 0 };
        live.lose(Loss::OverMtu, self.over_mtu);
        // What was left when sending failed, or was stopped.
        let settled = sent + live.lost.iter().map(|(_, packets)| packets).sum::<u64>();
        let all_up = interfaces.iter().all(|interface| interface.is_up());
        let cause = if all_up { Loss::Unread } else { Loss::LinkDown };
        live.lose(cause, self.owed.saturating_sub(settled));
        (live, self.failure.or_else(|| self.plane.check().err()))
    }
}
