//! What `xdplane bench` needs from the inside. It is no part of the API, and may change at any time.

mod looping;
mod machine;
mod pool;
mod tail_calls;
#[cfg(target_os = "linux")]
mod veth;

use std::net::Ipv4Addr;
use std::sync::Arc;

use etherparse::PacketBuilder;
pub use looping::{EngineLoop, Laps, Looping};
pub use machine::Machine;
pub use pool::{Layout, Pool};
pub use tail_calls::TailCalls;
#[cfg(target_os = "linux")]
pub use veth::{InKernel, Turn, Veth};
use xdplane_arena::Arena;
use xdplane_object::LinkedProgram;
use xdplane_vm::Frame;
pub use xdplane_vm::{Strategy, write_perf_map};

use crate::engine::worker::Staging;
use crate::{Engine, Object, Result};

/// Where [`packet`] goes: an address that is set aside for benchmarks, and the discard port.
pub const DESTINATION: (Ipv4Addr, u16) = (Ipv4Addr::new(198, 18, 0, 1), 9);

/// The programs of `programs/bench.c`.
pub fn programs() -> Result<Object> {
    Object::from_bytes(include_bytes!("../../../programs/bench.o"))
}

/// A program that passes IPv4 and drops the rest.
pub fn link() -> Result<Object> {
    Object::from_bytes(include_bytes!("../../../programs/bench_link.o"))
}

/// A UDP datagram in a frame of 64 bytes, for the interface with this Ethernet address.
pub fn packet(to: [u8; 6]) -> Vec<u8> {
    let (mut frame, (address, port)) = (Vec::new(), DESTINATION);
    let ethernet = PacketBuilder::ethernet2([2, 0, 0, 0, 0, 1], to);
    let headers = ethernet.ipv4([198, 18, 0, 2], address.octets(), 64).udp(4000, port);
    headers.write(&mut frame, &[0; 22]).expect("the payload fits a datagram");
    frame
}

/// An engine with a batch that it runs again and again where it lies.
#[derive(Debug)]
pub struct WarmBatch {
    /// What runs it.
    pub engine: Engine,
    frames: Vec<Frame>,
    _staging: Staging,
}

impl WarmBatch {
    /// With 64 copies of [`packet`].
    pub fn new(engine: Engine) -> Result<Self> {
        let (mut staging, packet) = (Staging::new(&engine.environment)?, packet([2; 6]));
        let frames = (0..64).map_while(|_| staging.push(&packet, 0)).collect();
        Ok(Self { engine, frames, _staging: staging })
    }

    /// Returns the number of packets.
    pub fn run(&mut self, batches: usize) -> usize {
        (0..batches).map(|_| self.engine.workers[0].run_frames(&mut self.frames)).sum()
    }
}

/// What a peer needs to run an engine's program on that engine's maps. None for the kernel.
pub fn parts(engine: &Engine) -> Option<(LinkedProgram, Arc<Arena>, Vec<Arc<xdplane_maps::Map>>)> {
    let map = |index| engine.map_at(index).ok()?.0.vm().cloned();
    let maps = (0..engine.object.maps.len()).map(map).collect::<Option<_>>()?;
    Some((engine.object.link(engine.program).ok()?, Arc::clone(&engine.environment.arena), maps))
}

/// Has every socket in a group's tree make the filter call, even if it has no filter.
#[cfg(feature = "bench-slow-path")]
pub fn give_up_fast_path(group: &crate::groups::Group) {
    group.give_up_fast_path();
}
