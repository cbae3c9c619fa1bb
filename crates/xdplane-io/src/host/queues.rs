//! How many queues an interface uses.

use super::netlink::{Socket, u32_at};
use super::{Link, Sysfs, sys};

/// Numbers of queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Queues {
    /// Those that receive.
    pub rx: u32,
    /// Those that send.
    pub tx: u32,
}

impl Link {
    /// The queues that are in use now.
    pub fn queues(&self) -> Queues {
        self.queues_in(Sysfs::of(self).ok().as_ref())
    }

    /// The same, for frequent callers. Only sysfs has the exact numbers: many devices have no
    /// channels, and virtio_net counts channels that only XDP sends on. Too many is the safer
    /// mistake, since binding a queue that does not exist fails.
    pub fn queues_in(&self, sysfs: Option<&Sysfs>) -> Queues {
        sysfs.and_then(Sysfs::queues).or_else(|| self.channels()).unwrap_or(self.most_queues)
    }

    /// Whether a native program would crash Linux by sending out of it. With more queues than CPUs
    /// virtio_net assumes that each CPU has a spare queue for XDP, even where there are too few.
    pub fn lacks_xdp_queues(&self, cpus: u32) -> bool {
        let in_use = || Some(Sysfs::of(self).ok()?.queues()?.tx);
        self.most_queues.tx > cpus
            && self.driver().is_some_and(|driver| driver == "virtio_net")
            && in_use().is_some_and(|used| used > cpus && used + cpus > self.most_queues.tx)
    }

    fn channels(&self) -> Option<Queues> {
        const GET_CHANNELS: u32 = 0x3c;
        const RECEIVING: usize = 20;
        const SENDING: usize = 24;
        const COMBINED: usize = 32;
        let channels = sys::ethtool(Socket::new().ok()?, &self.raw_name, &[GET_CHANNELS]).ok()?;
        let count = |at| u32_at(channels.bytes(), at).unwrap_or(0);
        let with_combined = |at| count(at).saturating_add(count(COMBINED)).max(1);
        Some(Queues { rx: with_combined(RECEIVING), tx: with_combined(SENDING) })
    }
}
