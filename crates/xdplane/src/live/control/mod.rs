//! A plane's state, and the steps that change it. Nothing here is on the packet path.

mod frames;
mod inspect;
mod programs;
mod queues;
mod sockets;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
pub(super) use programs::Attached;
pub(super) use sockets::Claim;
use xdplane_abi::remedy::Remedy;
use xdplane_arena::Arena;
use xdplane_io::Bell;
use xdplane_io::port::{MAX_PIECES, Umem};

use super::Report;
use super::builder::Settings;
use super::device::{Device, State};
use super::packet_loop::shared::Common;
use super::packet_loop::{Lane, Mailbox, Side};
use crate::{Error, ErrorKind, Loss, Result};

/// An Ethernet header and a VLAN tag, which the MTU does not count.
const LINK_HEADER: u32 = 18;
const MAX_WORKERS: usize = 1024;

#[derive(Debug)]
pub(super) struct Control {
    pub common: Arc<Common>,
    pub lanes: Vec<Arc<Mutex<Lane>>>,
    pub interfaces: Vec<Interface>,
    /// Why the plane cannot go on as it was asked to.
    pub failure: Option<Error>,
    workers: Vec<JoinHandle<()>>,
    total: Report,
    start: Instant,
    is_closed: bool,
    told_of_checksums: bool,
    tried_outputs: BTreeSet<u32>,
    /// How many of the interfaces it was given, rather than found as outputs.
    given: usize,
}

#[derive(Debug)]
pub(super) struct Interface {
    pub device: Box<dyn Device>,
    pub state: State,
    pub multi_buffer: bool,
    pub program: Option<Attached>,
    /// The queues that have a socket for receiving.
    pub sockets: BTreeSet<u32>,
    pub report: Report,
    pub is_gone: bool,
    steered: BTreeSet<u32>,
    /// How many times in a row its state could not be read.
    failed_looks: u32,
    unclaimed_counted: u64,
}

impl Control {
    pub fn new(
        arena: &Arc<Arena>,
        mut devices: Vec<Box<dyn Device>>,
        mut settings: Settings,
    ) -> Result<Self> {
        let queues = devices.iter_mut().map(|device| Ok(present(&mut **device)?.queues as usize));
        let queues: Vec<_> = queues.collect::<Result<_>>()?;
        let Some(&widest) = queues.iter().max() else {
            return Err(Error::new(ErrorKind::BadArgument, "a plane needs at least one interface"));
        };
        let count = settings.workers.unwrap_or(widest.min(MAX_WORKERS));
        if !(1..=MAX_WORKERS).contains(&count) {
            let message = format!("a plane has 1 to {MAX_WORKERS} workers, not {count}");
            return Err(Error::new(ErrorKind::BadArgument, message));
        }
        let expected = devices.iter().zip(queues).map(|(it, now)| it.queues_to_expect(now as u32));
        let shares = frames::shares(&Vec::from_iter(expected), count);
        let is_real = devices.iter().any(|device| device.is_real());
        frames::fit_rings(&mut settings, &shares, is_real);
        let bells = (0..count).map(|_| Bell::new().map(Mailbox::new)).collect::<Result<_, _>>();
        let common =
            Common::new(settings, bells.map_err(|cause| Error::new(ErrorKind::Io, cause))?);
        let common = Arc::new(common);
        let lane = |index: usize| {
            // A real interface's packets are in no cache of ours yet, so staggering gains nothing.
            let umem = frames::allocate(arena, shares[index], &common.settings, !is_real)?;
            let huge_pages = common.settings.huge_pages.then(|| umem.prefer_huge_pages());
            if let (0, Some(Err(cause))) = (index, huge_pages) {
                common.notify(format!("frames are in ordinary pages: {cause}"));
            }
            Ok(Arc::new(Mutex::new(Lane::new(index, umem, &common))))
        };
        let mut control = Self {
            lanes: (0..count).map(lane).collect::<Result<_>>()?,
            common,
            interfaces: Vec::new(),
            failure: None,
            workers: Vec::new(),
            total: Report::default(),
            start: Instant::now(),
            is_closed: false,
            told_of_checksums: false,
            tried_outputs: BTreeSet::new(),
            given: devices.len(),
        };
        devices.into_iter().try_for_each(|device| control.add(device).map(drop))?;
        Ok(control)
    }

    /// Returns the interface's place, which is also that of its side in every lane.
    fn add(&mut self, mut device: Box<dyn Device>) -> Result<usize> {
        let (state, settings) = (present(&mut *device)?, &self.common.settings);
        let room = settings.frame_size - Umem::HEADROOM - LINK_HEADER;
        if state.mtu > room && settings.multi_buffer == Some(false) {
            let problem = format!(
                "its MTU of {} is too large for a frame, which allows {room}; lower it, or let \
                 packets span several frames ({})",
                state.mtu,
                Remedy::MultiBuffer
            );
            return Err(Error::new(ErrorKind::Limit, problem).about(device.name()));
        }
        let multi_buffer = settings.multi_buffer.unwrap_or(state.mtu > room);
        for lane in &self.lanes {
            lane.lock().sides.push(Side::new(device.index(), multi_buffer, device.is_veth()));
        }
        self.interfaces.push(Interface {
            multi_buffer,
            unclaimed_counted: device.unclaimed(),
            device,
            state,
            program: None,
            sockets: BTreeSet::new(),
            report: Report::default(),
            steered: BTreeSet::new(),
            is_gone: false,
            failed_looks: 0,
        });
        let side = self.interfaces.len() - 1;
        self.publish_state(side);
        if !state.is_up {
            self.notify(side, "the link is down, so nothing comes or goes until it is up");
        }
        Ok(side)
    }

    /// Tells the lanes what can leave by an interface.
    fn publish_state(&self, side: usize) {
        let Interface { state, multi_buffer, .. } = self.interfaces[side];
        let pieces = if multi_buffer { MAX_PIECES as u32 } else { 1 };
        let room = pieces * (self.common.settings.frame_size - Umem::HEADROOM);
        for lane in &self.lanes {
            let side = &mut lane.lock().sides[side];
            (side.is_up, side.longest) = (state.is_up, room.min(state.mtu + LINK_HEADER));
            side.tx_queues = state.tx_queues;
        }
    }

    /// The place of an interface that can still be used.
    pub fn find(&self, name: &str) -> Result<usize> {
        let names = || self.interfaces.iter().map(|interface| interface.device.name());
        let side = names().position(|known| known == name);
        let side =
            side.ok_or_else(|| Error::not_found("interface in this plane", name, names()))?;
        self.lanes[0].lock().sides[side].failure.clone().map_or(Ok(side), Err)
    }

    pub fn lane_of(&self, queue: u32) -> &Arc<Mutex<Lane>> {
        &self.lanes[queue as usize % self.lanes.len()]
    }

    fn wake_workers(&self) {
        self.common.mailboxes.iter().for_each(|mailbox| mailbox.bell.ring());
    }

    fn notify(&self, side: usize, text: impl std::fmt::Display) {
        self.common.notify(format!("{}: {text}", self.interfaces[side].device.name()));
    }

    fn about(&self, side: usize) -> impl Fn(Error) -> Error + use<> {
        let name = self.interfaces[side].device.name().to_owned();
        move |error| error.about(&name)
    }

    /// Brings each interface's report up to date, and returns their sum.
    pub fn report(&mut self) -> Report {
        for lane in &self.lanes {
            let mut lane = lane.lock();
            lane.count_losses();
            for (side, interface) in lane.sides.iter_mut().zip(&mut self.interfaces) {
                let news = std::mem::take(&mut side.report);
                interface.report.add(&news);
                self.total.add(&news);
            }
        }
        if !self.is_closed {
            self.total.elapsed = self.start.elapsed();
        }
        for interface in &mut self.interfaces {
            let more = interface.device.unclaimed().saturating_sub(interface.unclaimed_counted);
            interface.unclaimed_counted += more;
            interface.report.counts.lost[Loss::UnboundQueue as usize] += more;
            self.total.counts.lost[Loss::UnboundQueue as usize] += more;
            interface.report.elapsed = self.total.elapsed;
        }
        self.total.clone()
    }

    /// Gives every interface back to the host, and finishes the packets that are under way.
    pub fn close(&mut self) {
        if self.is_closed {
            return;
        }
        self.total.elapsed = self.start.elapsed();
        self.is_closed = true;
        for Interface { device, steered, .. } in &mut self.interfaces {
            // A program that others share stays, and would go on feeding our sockets.
            let _ = device.set_closed(false);
            steered.iter().for_each(|&queue| _ = device.steer(queue, None));
        }
        self.stop_workers();
        for side in 0..self.interfaces.len() {
            self.interfaces[side]
                .steered
                .clone()
                .into_iter()
                .for_each(|queue| self.unsteer(side, queue));
        }
        self.finish_mail();
        for side in 0..self.interfaces.len() {
            self.end(side, Error::new(ErrorKind::Io, "its plane has been closed"));
        }
        self.lanes.iter().for_each(|lane| lane.lock().finish_sending());
        self.check_wake_ups(Duration::ZERO);
        // Only now, since a zero-copy socket sends nothing without the program.
        self.interfaces.iter_mut().for_each(|interface| interface.device.close());
    }

    /// Tells an interface's sockets that there will be no more packets.
    fn end(&mut self, side: usize, why: Error) {
        let why = self.about(side)(why);
        for lane in &self.lanes {
            let mut lane = lane.lock();
            lane.sides[side].failure.get_or_insert_with(|| why.clone());
            lane.queues.iter().flat_map(|queue| &queue.inlet).for_each(|inlet| inlet.bell.ring());
        }
    }
}

fn present(device: &mut dyn Device) -> Result<State> {
    let state = device.state().and_then(|state| state.ok_or_else(deleted));
    state.map_err(|error| error.about(device.name()))
}

fn deleted() -> Error {
    let problem = "the interface has been deleted, or moved to another namespace; start again \
                   once it is back";
    Error::new(ErrorKind::NotFound, problem)
}
