//! The ways through a plane that the tables compare, in memory and on veth alike.

use std::time::Duration;

use anyhow::Result;
use xdplane::bench;
use xdplane::live::{Plane, Socket};
use xdplane::{Engine, EngineBuilder, Object};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Path {
    /// To a socket by direct receive.
    Direct(Fate),
    /// To a socket, by a program's redirect.
    ThroughProgram(Fate),
    /// No further than a program's `XDP_DROP` or `XDP_TX`.
    InProgram(Fate),
    /// Back out of its port, by a program's `XDP_REDIRECT`.
    Redirected,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Drop,
    /// Back out of its port, with its Ethernet addresses swapped.
    Forward,
}

/// A socket, and what becomes of its packets.
pub struct Reader(Socket, Fate);

impl Path {
    pub fn fate(self) -> Fate {
        match self {
            Self::Direct(fate) | Self::ThroughProgram(fate) | Self::InProgram(fate) => fate,
            Self::Redirected => Fate::Forward,
        }
    }

    /// Sets it up on the first queue of the interface with this name and number. Without a reader,
    /// the plane's worker does it all.
    pub fn open(self, plane: &Plane, name: &str, index: u32) -> Result<Option<Reader>> {
        if let Some(program) = self.program()? {
            let engine = plane.load(program)?;
            if self == Self::Redirected {
                engine.map("ports")?.insert([0; 4], index.to_ne_bytes())?;
            }
            plane.attach(name, &engine)?;
        }
        let (Self::Direct(fate) | Self::ThroughProgram(fate)) = self else { return Ok(None) };
        Ok(Some(Reader(plane.socket(name, 0).bind()?, fate)))
    }

    fn program(self) -> Result<Option<EngineBuilder>> {
        let (object, function) = match self {
            Self::Direct(_) => return Ok(None),
            Self::ThroughProgram(_) => (bench::programs()?, "to_socket"),
            Self::InProgram(Fate::Drop) => (Object::builtin("drop")?, "drop"),
            Self::InProgram(Fate::Forward) => (Object::builtin("bounce")?, "bounce"),
            Self::Redirected => (bench::programs()?, "bounce_by_redirect"),
        };
        Ok(Some(Engine::builder(&object).program(function)))
    }
}

impl Reader {
    /// Deals with one batch, and returns its number of packets.
    #[inline]
    pub fn receive(&mut self, timeout: Duration) -> Result<usize> {
        let mut batch = self.0.receive(timeout)?;
        let packets = batch.len();
        if self.1 == Fate::Forward {
            batch.iter_mut().filter_map(|packet| packet.first_chunk_mut()).for_each(swap_addresses);
            batch.send_back()?;
        }
        Ok(packets)
    }
}

#[inline]
fn swap_addresses(addresses: &mut [u8; 12]) {
    let (destination, source) = addresses.split_at_mut(6);
    destination.swap_with_slice(source);
}
