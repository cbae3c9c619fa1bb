//! Emulates `XDP_PASS`, which AF_XDP does not have.

use std::fmt::Debug;
use std::sync::atomic::Ordering::Relaxed;

use xdplane_io::port::{self, Descriptor};

use super::{LiveWorker, frame_pool};
use crate::live::checksum;
use crate::live::device::HostStack;
use crate::{Loss, Verdict};

#[derive(Debug, Default)]
pub(in crate::live) enum PassTo {
    #[default]
    Nowhere,
    Host(Box<dyn HostStack>),
    Interface(usize),
}

impl LiveWorker {
    pub(super) fn pass(&mut self, iface: usize, descriptors: &mut [Descriptor]) {
        if let PassTo::Nowhere = self.ifaces[iface].pass {
            return self.pool.recycle(descriptors);
        }
        self.finish_checksums(iface, descriptors);
        match &self.ifaces[iface].pass {
            &PassTo::Interface(to) => self.send_out(to, descriptors),
            PassTo::Nowhere => {}
            PassTo::Host(host) => {
                let refused = port::packets(descriptors)
                    .filter(|packet| !host.take(whole(&self.pool, packet, &mut self.scratch)))
                    .count();
                self.ifaces[iface].lose(Loss::HostRefused, refused);
                self.pool.recycle(descriptors);
            }
        }
    }

    /// Handles packets that were in flight when their queue was given back to the host.
    #[cold]
    pub(super) fn pass_unsteered(&mut self, iface: usize, descriptors: &mut [Descriptor]) {
        let (packets, bytes) = port::measure(descriptors);
        if let PassTo::Host(_) = self.ifaces[iface].pass {
            self.ifaces[iface].report.counts.verdicts[Verdict::Pass.code() as usize] +=
                packets as u64;
            self.pass(iface, descriptors);
        } else {
            self.ifaces[iface].report.counts.bytes -= bytes;
            self.discard(iface, Loss::Unread, descriptors);
        }
    }

    /// Completes the checksums that a veth's peer left to hardware offload.
    #[inline]
    pub(super) fn finish_checksums(&mut self, iface: usize, descriptors: &mut [Descriptor]) {
        if !self.ifaces[iface].is_veth {
            return;
        }
        for packet in descriptors.split_inclusive_mut(|descriptor| !descriptor.has_more()) {
            let Some((at, sum)) =
                checksum::unfinished(whole(&self.pool, packet, &mut self.scratch))
            else {
                continue;
            };
            let first = frame_pool::bytes_mut(self.pool.umem.arena(), &mut packet[0]);
            if let Some(field) = first.get_mut(at..at + sum.len()) {
                field.copy_from_slice(&sum);
                self.common.finished_checksums.store(true, Relaxed);
            }
        }
    }
}

/// A packet's bytes as one slice. A multi-buffer packet is copied to `scratch`.
fn whole<'a>(
    pool: &'a frame_pool::FramePool,
    packet: &'a [Descriptor],
    scratch: &'a mut Vec<u8>,
) -> &'a [u8] {
    if let [only] = packet {
        return frame_pool::bytes(pool.umem.arena(), only);
    }
    scratch.clear();
    pool.gather(packet, scratch);
    scratch
}
