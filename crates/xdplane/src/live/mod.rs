//! Packets from real interfaces, through AF_XDP.
//!
//! A [`Socket`] by itself is the fastest way to receive a queue's packets. The engine runs no
//! program, and the other queues still deliver to the host's stack:
//!
//! ```no_run
//! use std::time::Duration;
//!
//! let mut socket = xdplane::live::Socket::bind("eth0", 0)?;
//! for packet in socket.receive(Duration::from_secs(1))?.iter() {
//!     println!("{} bytes", packet.len());
//! }
//! # Ok::<(), xdplane::Error>(())
//! ```
//!
//! A [`Plane`] holds several interfaces, and runs programs on them. A [`MemoryInterface`] stands in
//! for a real one, and needs no privilege:
//!
//! ```
//! use xdplane::live::{MemoryInterface, Plane};
//! use xdplane::{Engine, Object, Verdict};
//!
//! let wire = MemoryInterface::new("mem0", 1)?;
//! let plane = Plane::builder().memory(&wire).open()?;
//! let engine = plane.load(Engine::builder(&Object::builtin("bounce")?))?;
//! plane.attach("mem0", &engine)?;
//!
//! wire.inject(0, [0; 60]);
//! assert_eq!(plane.close().verdict(Verdict::Tx), 1);
//! assert_eq!(wire.take_sent(0).len(), 1);
//! # Ok::<(), xdplane::Error>(())
//! ```

mod builder;
mod checksum;
mod clock;
mod control;
pub(crate) mod device;
pub(crate) mod hosted;
mod link_watcher;
mod packet_loop;
pub(crate) mod plane;
mod record;
mod settings;
mod socket;
mod status;
pub(crate) mod tap;

pub use builder::PlaneBuilder;
pub use control::Receive;
pub use device::memory::MemoryInterface;
pub use plane::Plane;
pub use record::{Record, Recorded};
pub use settings::Pass;
pub use socket::{Batch, Socket, SocketBuilder};
pub use status::InterfaceStatus;

pub use crate::types::Report;

/// The largest number of packets in a batch.
const BATCH: usize = 64;
