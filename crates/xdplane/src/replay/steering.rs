//! Assigns flows to workers, as RSS does. Each worker has one range of flow hashes.

use xdplane_io::{flow_hash, hosts_hash};

pub(super) enum Steering {
    /// The ranges are equal, for this many workers.
    Equal(usize),
    /// Where each range but the first starts.
    Ranges(Vec<u32>),
    /// Like `Equal`, but with all that two hosts send each other as one flow.
    ByHosts(usize),
}

impl Steering {
    /// Gives each worker an equal share of these frames. With equal ranges and 1,000 flows, one of
    /// two workers would get about 5% more, and the other would wait for it.
    pub fn balanced<'a>(frames: impl Iterator<Item = &'a [u8]>, workers: usize) -> Self {
        let mut hashes: Vec<_> = frames.map(flow_hash).collect();
        hashes.sort_unstable();
        let start = |worker| hashes.get(hashes.len() * worker / workers).copied();
        Self::Ranges((1..workers).filter_map(start).collect())
    }

    #[inline(always)]
    pub fn worker_for(&self, frame: &[u8]) -> usize {
        let equal = |hash: u32, workers: usize| ((u64::from(hash) * workers as u64) >> 32) as usize;
        match self {
            Self::Equal(workers) => equal(flow_hash(frame), *workers),
            Self::Ranges(starts) => {
                let hash = flow_hash(frame);
                starts.partition_point(|&start| start <= hash)
            }
            Self::ByHosts(workers) => equal(hosts_hash(frame), *workers),
        }
    }
}
