//! The paths that a packet can take through a plane, set up in memory or on veth.

pub mod memory;

use std::time::Duration;

use anyhow::Result;

use crate::attach::Mode;
use crate::live::{Pass, Plane, Socket};
use crate::tools::bench::fixtures;
use crate::tools::bench::veth::{self, Counter, Veth};
use crate::{Engine, Object, Verdict};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Path {
    /// To a socket by direct receive.
    Direct(Action),
    /// To a socket, by a program's redirect.
    ThroughProgram(Action),
    /// No further than a program's `XDP_DROP` or `XDP_TX`.
    InProgram(Action),
    /// Back out of its port, by a program's `XDP_REDIRECT`.
    Redirected,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Drop,
    /// Back out of its port, with its Ethernet addresses swapped.
    Forward,
}

/// A socket, and what is done with its packets.
struct Reader(Socket, Action);

impl Path {
    fn action(self) -> Action {
        match self {
            Self::Direct(action) | Self::ThroughProgram(action) | Self::InProgram(action) => action,
            Self::Redirected => Action::Forward,
        }
    }

    /// The program on this path, by object and function.
    fn program(self) -> Result<Option<(Object, &'static str)>> {
        Ok(Some(match self {
            Self::Direct(_) => return Ok(None),
            Self::ThroughProgram(_) => (fixtures::programs()?, "to_socket"),
            Self::InProgram(Action::Drop) => (Object::builtin("drop")?, "drop"),
            Self::InProgram(Action::Forward) => (Object::builtin("bounce")?, "bounce"),
            Self::Redirected => (fixtures::programs()?, "bounce_by_redirect"),
        }))
    }

    /// Sets the path up on an interface's first queue. Without a reader, the worker does it all.
    fn open(self, plane: &Plane, name: &str, index: u32) -> Result<Option<Reader>> {
        if let Some((object, function)) = self.program()? {
            let engine = plane.load(Engine::builder(&object).program(function))?;
            if self == Self::Redirected {
                engine.map("ports")?.insert([0; 4], index.to_ne_bytes())?;
            }
            plane.attach(name, &engine)?;
        }
        let (Self::Direct(action) | Self::ThroughProgram(action)) = self else { return Ok(None) };
        Ok(Some(Reader(plane.socket(name, 0).bind()?, action)))
    }

    /// Opens a plane on a veth pair. A forwarded packet counts only if it reaches the sender.
    pub fn in_engine(self, veth: &Veth) -> Result<Counter> {
        let (plane, mut reader) = veth.in_receiver(|| {
            let plane = Plane::builder().interface(Veth::INTERFACE).pass(Pass::Drop);
            let plane = plane.cpus([veth.cpu()]).mode(Mode::Native).open()?;
            let reader = self.open(&plane, Veth::INTERFACE, veth.index())?;
            let reader =
                reader.map(|mut it| veth::spawn(move || it.receive(veth::RECEIVE_TIMEOUT)));
            Ok((plane, reader.transpose()?))
        })?;
        Ok(Box::new(move |veth| {
            let read = reader.as_mut().map(|count| count(veth)).transpose()?;
            match self.action() {
                Action::Drop => Ok(read.unwrap_or_else(|| plane.report().verdict(Verdict::Drop))),
                Action::Forward => veth.returned(),
            }
        }))
    }

    /// Does the same work with a native program in the kernel.
    pub fn in_kernel(self, veth: &Veth) -> Result<Counter> {
        let Some((object, name)) = self.program()?.filter(|_| self.action() == Action::Forward)
        else {
            return kernel_drop(veth, true);
        };
        let program = veth.attach(&object, name, true)?;
        Ok(Box::new(move |veth| {
            let _attached = &program;
            veth.returned()
        }))
    }
}

/// Attaches a program that counts and drops.
pub fn kernel_drop(veth: &Veth, native: bool) -> Result<Counter> {
    let program = veth.attach(&fixtures::programs()?, "mirror", native)?;
    Ok(Box::new(move |_| program.packets()))
}

impl Reader {
    /// Handles one batch, and returns its number of packets.
    #[inline]
    fn receive(&mut self, timeout: Duration) -> Result<usize> {
        let mut batch = self.0.receive(timeout)?;
        let packets = batch.len();
        if self.1 == Action::Forward {
            for addresses in batch.iter_mut().filter_map(|packet| packet.first_chunk_mut::<12>()) {
                let (destination, source) = addresses.split_at_mut(6);
                destination.swap_with_slice(source);
            }
            batch.send_back()?;
        }
        Ok(packets)
    }
}
