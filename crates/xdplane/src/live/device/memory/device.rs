//! Lets a plane use a [`MemoryInterface`] as a device.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

use xdplane_io::port::memory::MemoryPort;
use xdplane_io::port::{Port, Umem};

use super::Inner;
use crate::Result;
use crate::live::MemoryInterface;
use crate::live::device::{Device, HostStack, LinkState, RxPath};
use crate::live::settings::Settings;
use crate::types::bail;

/// One plane's handle on a [`MemoryInterface`].
#[derive(Debug)]
pub(in crate::live) struct MemoryDevice {
    interface: MemoryInterface,
    has_taken: bool,
}

impl MemoryDevice {
    pub fn new(interface: MemoryInterface) -> Self {
        Self { interface, has_taken: false }
    }

    fn inner(&self) -> parking_lot::MutexGuard<'_, Inner> {
        self.interface.0.inner.lock()
    }
}

impl Device for MemoryDevice {
    fn name(&self) -> &str {
        &self.interface.0.name
    }

    fn index(&self) -> u32 {
        self.interface.index()
    }

    fn state(&mut self) -> Result<Option<LinkState>> {
        let (inner, queues) = (self.inner(), self.interface.0.wires.len() as u32);
        Ok(Some(LinkState {
            mtu: inner.mtu,
            queues,
            tx_queues: queues,
            reattachments: 0,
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

    fn acquire(&mut self, _: bool, settings: &Settings, _: &dyn Fn(String)) -> Result<RxPath> {
        let was_taken = std::mem::replace(&mut self.inner().is_taken, true);
        if was_taken && !self.has_taken {
            bail!(AlreadyExists, "a plane that receives from it already exists; close that first");
        }
        self.has_taken = true;
        self.inner().ring_size = settings.ring_size as usize;
        Ok(RxPath::Direct)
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

    fn host_stacks(&mut self, workers: usize) -> Result<Vec<Box<dyn HostStack>>> {
        Ok((0..workers).map(|_| Box::new(self.interface.clone()) as Box<dyn HostStack>).collect())
    }

    fn rx_path(&self) -> Option<RxPath> {
        self.has_taken.then_some(RxPath::Direct)
    }
}

impl HostStack for MemoryInterface {
    fn take(&self, packet: &[u8]) -> bool {
        self.0.inner.lock().pass(packet)
    }
}
