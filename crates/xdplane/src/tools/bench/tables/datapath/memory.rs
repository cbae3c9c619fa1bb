//! Compares paths on ports in memory, which shows the engine's own speed.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Action, Path, Reader};
use crate::live::{MemoryInterface, Plane, PlaneBuilder};
use crate::tools::bench::{Samples, Sampling, fixtures};

const NAME: &str = "measured";
/// How often a worker's progress is read. Few intervals this short include a preemption.
const POLL_INTERVAL: Duration = Duration::from_micros(150);

/// A port that is flooded while it is being sampled.
pub struct Port {
    reader: Option<Reader>,
    pub plane: Plane,
    interface: MemoryInterface,
    path: Path,
}

impl Port {
    pub fn new(plane: PlaneBuilder, path: Path) -> Result<Self> {
        let interface = MemoryInterface::new(NAME, 1)?;
        interface.keep_packets(false);
        let plane = plane.memory(&interface).open()?;
        Ok(Self { reader: path.open(&plane, NAME, interface.index())?, plane, interface, path })
    }

    /// Returns ns a packet.
    fn sample(&mut self, sampling: Sampling) -> Result<f64> {
        let (interface, packet) = (&self.interface, fixtures::packet([2; 6]));
        let flood = |count| interface.flood(0, &packet, count);
        let Some(reader) = &mut self.reader else {
            flood(u64::MAX);
            let time = time_worker(interface, sampling);
            flood(0);
            return time;
        };
        // Takes the queue back from the worker, which has served it since the last sample.
        reader.receive(Duration::ZERO)?;
        flood(u64::MAX);
        let time = sampling.time(|| (0..256).map(|_| reader.receive(Duration::ZERO)).sum());
        flood(0);
        time
    }

    fn check(&self) -> Result<()> {
        let (packets, sent) = (self.plane.close().packets(), self.interface.sent());
        let is_right = match self.path.action() {
            Action::Drop => sent == 0,
            // A reader that is preempted loses some packets.
            Action::Forward => sent > 0 && self.reader.is_some() || sent == packets,
        };
        ensure!(is_right, "a port took {packets} packets and sent {sent}");
        Ok(())
    }
}

/// Times a worker by the rate at which it takes packets from the interface.
fn time_worker(interface: &MemoryInterface, sampling: Sampling) -> Result<f64> {
    let mut seen = u64::MAX;
    Sampling { duration: 4 * sampling.duration, ..sampling }.time(|| {
        let (start, before) = (Instant::now(), seen);
        while seen == before {
            ensure!(start.elapsed().as_secs() < 30, "a worker takes no packets");
            sleep(POLL_INTERVAL);
            seen = interface.pending();
        }
        Ok((before - seen) as usize)
    })
}

/// Returns ns a packet for each.
pub fn compare(sampling: Sampling, ports: &mut [Port]) -> Result<Vec<Samples>> {
    let times = sampling.interleave(ports, |port| port.sample(sampling))?;
    ports.iter().try_for_each(Port::check).map(|()| times)
}

/// As [`compare`], with a plane of its own for each path.
pub fn compare_paths(sampling: Sampling, paths: &[Path]) -> Result<Vec<Samples>> {
    let ports = paths.iter().map(|&path| Port::new(Plane::builder(), path));
    compare(sampling, &mut ports.collect::<Result<Vec<_>>>()?)
}
