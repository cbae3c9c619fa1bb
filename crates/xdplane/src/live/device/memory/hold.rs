//! What a plane does with an interface in memory.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use xdplane_io::port::memory::MemoryPort;
use xdplane_io::port::{Port, Umem};

use super::{Inner, MemoryInterface};
use crate::live::builder::Settings;
use crate::live::device::{Device, Feed, State};
use crate::live::packet_loop::Host;
use crate::{Error, ErrorKind, Result};

/// One plane's hold on a [`MemoryInterface`].
#[derive(Debug)]
pub(in crate::live) struct InMemory {
    interface: MemoryInterface,
    has_taken: bool,
}

impl InMemory {
    pub fn new(interface: MemoryInterface) -> Self {
        Self { interface, has_taken: false }
    }

    fn inner(&self) -> parking_lot::MutexGuard<'_, Inner> {
        self.interface.0.inner.lock()
    }
}

impl Device for InMemory {
    fn name(&self) -> &str {
        &self.interface.0.name
    }

    fn index(&self) -> u32 {
        self.interface.index()
    }

    fn state(&mut self) -> Result<Option<State>> {
        let (inner, queues) = (self.inner(), self.interface.0.wires.len() as u32);
        Ok(Some(State {
            mtu: inner.mtu,
            queues,
            tx_queues: queues,
            lapses: 0,
            is_up: !inner.is_down,
        }))
    }

    fn open(
        &mut self,
        queue: u32,
        umem: &Arc<Umem>,
        multi_buffer: bool,
        settings: &Settings,
        _: Duration,
    ) -> Result<Box<dyn Port>> {
        Ok(Box::new(MemoryPort::new(
            self.interface.wire(queue),
            umem,
            settings.ring_size,
            multi_buffer,
        )))
    }

    fn take_over(&mut self, _: bool, settings: &Settings, _: &dyn Fn(String)) -> Result<Feed> {
        let was_taken = std::mem::replace(&mut self.inner().is_taken, true);
        if was_taken && !self.has_taken {
            let problem = "a plane that receives from it already exists; close that first";
            return Err(Error::new(ErrorKind::AlreadyExists, problem));
        }
        self.has_taken = true;
        self.inner().ring_size = settings.ring_size as usize;
        Ok(Feed::Direct)
    }

    fn steer(&mut self, queue: u32, to: Option<BorrowedFd<'_>>) -> Result<()> {
        let steered = &mut self.inner().steered;
        let _ = if to.is_some() { steered.insert(queue) } else { steered.remove(&queue) };
        Ok(())
    }

    fn set_closed(&mut self, closed: bool) -> Result<()> {
        if self.has_taken {
            self.inner().is_closed = closed;
        }
        Ok(())
    }

    fn release(&mut self) {
        if std::mem::take(&mut self.has_taken) {
            let inner = &mut *self.inner();
            (inner.is_taken, inner.is_closed, inner.steered) = Default::default();
        }
    }

    fn unclaimed(&self) -> u64 {
        self.inner().unclaimed
    }

    fn hosts(&mut self, lanes: usize) -> Result<Vec<Box<dyn Host>>> {
        Ok((0..lanes).map(|_| Box::new(self.interface.clone()) as Box<dyn Host>).collect())
    }

    fn feed(&self) -> Option<Feed> {
        self.has_taken.then_some(Feed::Direct)
    }
}

impl Host for MemoryInterface {
    fn take(&self, packet: &[u8]) -> bool {
        self.0.inner.lock().pass(packet)
    }
}
