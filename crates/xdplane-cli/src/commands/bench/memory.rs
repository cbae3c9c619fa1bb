//! Races on ports in memory, which show the engine's own speed.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use xdplane::bench;
use xdplane::live::{MemoryInterface, Plane, PlaneBuilder};

use super::Effort;
use super::measure::Samples;
use super::paths::{Fate, Path, Reader};

const NAME: &str = "measured";
/// How often a worker's progress is read. Most such spans hold no pause of the scheduler's making.
const GLANCE: Duration = Duration::from_micros(150);

/// A port that is flooded during its turns.
pub struct Port {
    reader: Option<Reader>,
    pub plane: Plane,
    wire: MemoryInterface,
    path: Path,
}

impl Port {
    pub fn new(plane: PlaneBuilder, path: Path) -> Result<Self> {
        let wire = MemoryInterface::new(NAME, 1)?;
        wire.keep_packets(false);
        let plane = plane.memory(&wire).open()?;
        Ok(Self { reader: path.open(&plane, NAME, wire.index())?, plane, wire, path })
    }

    /// Gives ns a packet.
    fn turn(&mut self, effort: Effort) -> Result<f64> {
        let (wire, packet) = (&self.wire, bench::packet([2; 6]));
        let flood = |count| wire.flood(0, &packet, count);
        let Some(reader) = &mut self.reader else {
            flood(u64::MAX);
            let time = watch(wire, effort);
            flood(0);
            return time;
        };
        // Takes the queue back from the worker, which has stood in since the last turn.
        reader.receive(Duration::ZERO)?;
        flood(u64::MAX);
        let time = effort.time(|| (0..256).map(|_| reader.receive(Duration::ZERO)).sum());
        flood(0);
        time
    }

    fn check(&self) -> Result<()> {
        let (packets, sent) = (self.plane.close().packets(), self.wire.sent());
        let is_right = match self.path.fate() {
            Fate::Drop => sent == 0,
            // A reader that the scheduler holds up loses some.
            Fate::Forward => sent > 0 && self.reader.is_some() || sent == packets,
        };
        ensure!(is_right, "a port took {packets} packets and sent {sent}");
        Ok(())
    }
}

/// Times a worker, by what it takes from the flood.
fn watch(wire: &MemoryInterface, effort: Effort) -> Result<f64> {
    let mut seen = u64::MAX;
    Effort { turn: 4 * effort.turn, ..effort }.time(|| {
        let (start, before) = (Instant::now(), seen);
        while seen == before {
            ensure!(start.elapsed().as_secs() < 30, "a worker takes no packets");
            sleep(GLANCE);
            seen = wire.pending();
        }
        Ok((before - seen) as usize)
    })
}

/// Gives ns a packet for each.
pub fn race(effort: Effort, ports: &mut [Port]) -> Result<Vec<Samples>> {
    let times = effort.in_turns(ports, |port| port.turn(effort))?;
    ports.iter().try_for_each(Port::check).map(|()| times)
}

/// As [`race`], with a plane of its own for each path.
pub fn race_paths(effort: Effort, paths: &[Path]) -> Result<Vec<Samples>> {
    let ports = paths.iter().map(|&path| Port::new(Plane::builder(), path));
    race(effort, &mut ports.collect::<Result<Vec<_>>>()?)
}
