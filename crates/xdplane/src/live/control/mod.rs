//! A plane's state, and the steps that change it. Nothing here is on the packet path.

mod link_state;
mod programs;
mod queues;
mod sockets;
mod umem;

use crate::types::bail;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
pub(super) use programs::AttachedProgram;
pub use sockets::Receive;
pub(super) use sockets::RxRequest;
use xdplane_abi::remedy::Remedy;
use xdplane_arena::Arena;
use xdplane_io::Waker;
use xdplane_io::port::{MAX_DESCRIPTORS, Umem};

use super::device::{Device, LinkState};
use super::packet_loop::shared::Shared;
use super::packet_loop::{CrossWorkerQueue, InterfaceState, LiveWorker};
use super::settings::Settings;
use crate::types::Report;
use crate::{Error, ErrorKind, Loss, Result};

/// An Ethernet header and a VLAN tag, which the MTU does not count.
const LINK_HEADER: u32 = 18;
const MAX_WORKERS: usize = 1024;

#[derive(Debug)]
pub(super) struct Control {
    pub common: Arc<Shared>,
    pub workers: Vec<Arc<Mutex<LiveWorker>>>,
    pub interfaces: Vec<PlaneInterface>,
    /// Why the plane cannot go on as it was asked to.
    pub failure: Option<Error>,
    threads: Vec<JoinHandle<()>>,
    total: Report,
    start: Instant,
    is_closed: bool,
    told_of_checksums: bool,
    tried_outputs: BTreeSet<u32>,
    /// How many of the interfaces the user named. The rest were added as redirect targets.
    given: usize,
}

#[derive(Debug)]
pub(super) struct PlaneInterface {
    pub device: Box<dyn Device>,
    pub state: LinkState,
    pub multi_buffer: bool,
    pub program: Option<AttachedProgram>,
    /// The queues that have a socket for receiving.
    pub sockets: BTreeSet<u32>,
    pub report: Report,
    pub is_gone: bool,
    steered: BTreeSet<u32>,
    /// How many times in a row its state could not be read.
    failed_polls: u32,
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
            bail!(BadArgument, "a plane needs at least one interface");
        };
        let count = settings.workers.unwrap_or(widest.min(MAX_WORKERS));
        if !(1..=MAX_WORKERS).contains(&count) {
            bail!(BadArgument, "a plane has 1 to {MAX_WORKERS} workers, not {count}");
        }
        let expected = devices.iter().zip(queues).map(|(it, now)| it.queues_to_expect(now as u32));
        let shares = umem::shares(&Vec::from_iter(expected), count);
        let is_real = devices.iter().any(|device| device.is_real());
        umem::fit_rings(&mut settings, &shares, is_real);
        let wakers =
            (0..count).map(|_| Waker::new().map(CrossWorkerQueue::new)).collect::<Result<_, _>>();
        let common = Shared::new(settings, wakers.map_err(Error::io)?);
        let common = Arc::new(common);
        let worker = |index: usize| {
            // A real interface's packets are not in our cache yet, so staggering gains nothing.
            let umem = umem::allocate(arena, shares[index], &common.settings, !is_real)?;
            let huge_pages = common.settings.huge_pages.then(|| umem.prefer_huge_pages());
            if let (0, Some(Err(cause))) = (index, huge_pages) {
                common.notify(format!("frames are in ordinary pages: {cause}"));
            }
            Ok(Arc::new(Mutex::new(LiveWorker::new(index, umem, &common))))
        };
        let mut control = Self {
            workers: (0..count).map(worker).collect::<Result<_>>()?,
            common,
            interfaces: Vec::new(),
            failure: None,
            threads: Vec::new(),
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

    /// Returns the interface's index, which is the same here and in every worker.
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
        for worker in &self.workers {
            worker.lock().ifaces.push(InterfaceState::new(
                device.index(),
                multi_buffer,
                device.is_veth(),
            ));
        }
        self.interfaces.push(PlaneInterface {
            multi_buffer,
            unclaimed_counted: device.unclaimed(),
            device,
            state,
            program: None,
            sockets: BTreeSet::new(),
            report: Report::default(),
            steered: BTreeSet::new(),
            is_gone: false,
            failed_polls: 0,
        });
        let iface = self.interfaces.len() - 1;
        self.publish_state(iface);
        if !state.is_up {
            self.notify(iface, "the link is down, so nothing comes or goes until it is up");
        }
        Ok(iface)
    }

    /// Gives the workers an interface's link state and MTU.
    fn publish_state(&self, iface: usize) {
        let PlaneInterface { state, multi_buffer, .. } = self.interfaces[iface];
        let descriptors = if multi_buffer { MAX_DESCRIPTORS as u32 } else { 1 };
        let room = descriptors * (self.common.settings.frame_size - Umem::HEADROOM);
        for worker in &self.workers {
            let iface = &mut worker.lock().ifaces[iface];
            (iface.is_up, iface.longest) = (state.is_up, room.min(state.mtu + LINK_HEADER));
            iface.tx_queues = state.tx_queues;
        }
    }

    /// The index of an interface that can still be used.
    pub fn find(&self, name: &str) -> Result<usize> {
        let names = || self.interfaces.iter().map(|interface| interface.device.name());
        let iface = names().position(|known| known == name);
        let iface =
            iface.ok_or_else(|| Error::not_found("interface in this plane", name, names()))?;
        self.workers[0].lock().ifaces[iface].failure.clone().map_or(Ok(iface), Err)
    }

    pub fn worker_of(&self, queue: u32) -> &Arc<Mutex<LiveWorker>> {
        &self.workers[queue as usize % self.workers.len()]
    }

    fn wake_workers(&self) {
        self.common.inboxes.iter().for_each(|inbox| inbox.waker.wake());
    }

    fn notify(&self, iface: usize, text: impl std::fmt::Display) {
        self.common.notify(format!("{}: {text}", self.interfaces[iface].device.name()));
    }

    fn about(&self, iface: usize) -> impl Fn(Error) -> Error + use<> {
        let name = self.interfaces[iface].device.name().to_owned();
        move |error| error.about(&name)
    }

    /// Brings each interface's report up to date, and returns their sum.
    pub fn report(&mut self) -> Report {
        for worker in &self.workers {
            let mut worker = worker.lock();
            worker.count_losses();
            for (iface, interface) in worker.ifaces.iter_mut().zip(&mut self.interfaces) {
                let news = std::mem::take(&mut iface.report);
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
        for PlaneInterface { device, steered, .. } in &mut self.interfaces {
            // A steering program that other processes share stays, so remove our sockets from it.
            let _ = device.set_closed(false);
            steered.iter().for_each(|&queue| _ = device.steer(queue, None));
        }
        self.stop_threads();
        for iface in 0..self.interfaces.len() {
            self.interfaces[iface]
                .steered
                .clone()
                .into_iter()
                .for_each(|queue| self.unsteer(iface, queue));
        }
        self.drain_messages();
        for iface in 0..self.interfaces.len() {
            self.end(iface, Error::new(ErrorKind::Io, "its plane has been closed"));
        }
        self.workers.iter().for_each(|worker| worker.lock().finish_sending());
        self.check_wake_ups(Duration::ZERO);
        // This comes last, because a zero-copy socket cannot send without the program.
        self.interfaces.iter_mut().for_each(|interface| interface.device.close());
    }

    /// Tells an interface's sockets that there will be no more packets.
    fn end(&mut self, iface: usize, why: Error) {
        let why = self.about(iface)(why);
        for worker in &self.workers {
            let mut worker = worker.lock();
            worker.ifaces[iface].failure.get_or_insert_with(|| why.clone());
            worker
                .queues
                .iter()
                .flat_map(|queue| &queue.socket)
                .for_each(|socket| socket.waker.wake());
        }
    }
}

fn present(device: &mut dyn Device) -> Result<LinkState> {
    let state = device.state().and_then(|state| state.ok_or_else(deleted));
    state.map_err(|error| error.about(device.name()))
}

fn deleted() -> Error {
    let problem = "the interface has been deleted, or moved to another namespace; start again \
                   once it is back";
    Error::new(ErrorKind::NotFound, problem)
}
