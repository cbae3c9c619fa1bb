//! Linux feeds AF_XDP sockets only through a program. This is the shortest one.

mod programs;

use programs::{DIRECT, Programs, SOCKETS};
use xdplane_abi::MapType;
use xdplane_abi::map_type::{TargetKind, update};

use crate::{
    Errno, Error, ExplainRefusal, Link, LinkTarget, Map, Mode, ProgramHandle, Result, XdpLink,
};

/// Sends each queue's frames to its socket. Nothing of it outlives the processes that use it.
#[derive(Debug)]
pub struct Steering {
    sockets: Map,
    origin: Origin,
    /// Absent where the program is not xdplane's.
    attachment: Option<Attachment>,
    mode: Option<Mode>,
    fallback: Option<String>,
    closed: bool,
}

/// Whose program feeds the sockets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    /// This [`Steering`] attached it.
    Own,
    /// Another one attached `xdplane_direct`. It stays until both are gone.
    Direct,
    /// Some other program, which decides what the sockets get and may go at any time.
    Program {
        /// Its id.
        id: u32,
        /// Its name.
        name: String,
    },
}

#[derive(Debug)]
struct Attachment {
    link: Link,
    ifindex: u32,
    programs: Programs,
}

impl Steering {
    /// Attaches `xdplane_direct`: see [`XdpLink::create`]. Until a queue has a socket, its frames
    /// go to the host.
    pub fn attach(ifindex: u32, mode: Option<Mode>) -> Result<Steering> {
        Self::with_explanation(ifindex, mode, &|_| None)
    }

    /// The same, with Linux's reason for a refusal of native mode.
    pub fn with_explanation(
        ifindex: u32,
        mode: Option<Mode>,
        ask: ExplainRefusal<'_>,
    ) -> Result<Steering> {
        let sockets = programs::socket_map()?;
        let programs = Programs::load(&sockets)?;
        let xdp = XdpLink::with_explanation(&programs.direct, ifindex, mode, ask)?;
        let (mode, fallback) = (Some(xdp.mode), xdp.fallback());
        let attachment = Some(Attachment { link: xdp.link, ifindex, programs });
        Ok(Steering { sockets, origin: Origin::Own, attachment, mode, fallback, closed: false })
    }

    /// Shares the map of sockets of a program that is attached already.
    ///
    /// The error is [`Error::Unsupported`] if it has none, and has the number `ENOENT` if the
    /// program has just gone.
    pub fn join(program: u32) -> Result<Steering> {
        let handle = ProgramHandle::by_id(program)?;
        let name = handle.info()?.name;
        let maps = handle
            .maps()?
            .into_iter()
            .filter(|map| map.kind().targets() == Some(TargetKind::Socket));
        let sockets = maps.min_by_key(|map| map.spec().name != SOCKETS).ok_or_else(|| {
            Error::Unsupported(format!(
                "the attached program `{name}` (id {program}) has no xskmap, so it feeds no socket"
            ))
        })?;
        let (origin, attachment) = if name == DIRECT {
            let (link, ifindex) = link_of(program)?;
            (
                Origin::Direct,
                Some(Attachment { link, ifindex, programs: Programs::load(&sockets)? }),
            )
        } else {
            (Origin::Program { id: program, name }, None)
        };
        Ok(Steering { sockets, origin, attachment, mode: None, fallback: None, closed: false })
    }

    /// Which of the first queues have a socket in an attached program's `xsks_map`. `None` if it
    /// has no such map.
    pub fn fed_queues(program: u32, queues: u32) -> Result<Option<Vec<u32>>> {
        let maps = ProgramHandle::by_id(program)?.maps()?;
        let sockets =
            maps.iter().find(|it| it.kind() == MapType::XSKMAP && it.spec().name == SOCKETS);
        sockets.map(|sockets| programs::filled(sockets, queues)).transpose()
    }

    /// Whether a socket of any process is on one of the first queues.
    pub fn has_sockets(&self, queues: u32) -> Result<bool> {
        Ok(!programs::filled(&self.sockets, queues)?.is_empty())
    }

    /// Whether a program is one that [`suspend`](Self::suspend) moves out of the way.
    pub fn gives_way(program: u32) -> Result<bool> {
        Ok(ProgramHandle::by_id(program)?.info()?.name == DIRECT)
    }

    /// Takes the interface from the [`Steering`]s that use a program, if that is `xdplane_direct`,
    /// and says whether it was. They get it back through [`resume`](Self::resume).
    pub fn suspend(program: u32) -> Result<bool> {
        let is_direct = Self::gives_way(program)?;
        if is_direct {
            link_of(program)?.0.detach()?;
        }
        Ok(is_direct)
    }

    /// Chooses the mode in which a program that was joined [resumes](Self::resume).
    pub fn resuming_in(mut self, mode: Option<Mode>) -> Steering {
        self.mode = mode;
        self
    }

    /// Attaches again if the program has lost its place and the interface is free. Says whether
    /// the sockets are being fed. Linux announces neither change, so call this now and then, with
    /// the id of the program that the interface has now.
    pub fn resume(&mut self, attached: Option<u32>) -> Result<bool> {
        let Some(attachment) = &mut self.attachment else {
            return Ok(matches!(self.origin, Origin::Program { id, .. } if attached == Some(id)));
        };
        if attachment.link.info()?.target != LinkTarget::Gone {
            return Ok(true);
        }
        if let Some(program) = attached {
            // One that shares these sockets may have been quicker.
            let ours = self.sockets.id()?;
            let info = ProgramHandle::by_id(program).and_then(|program| program.info());
            let is_shared =
                info.is_ok_and(|info| info.name == DIRECT && info.map_ids.contains(&ours));
            let link = is_shared.then(|| link_of(program).ok()).flatten();
            return Ok(link.map(|(link, _)| attachment.link = link).is_some());
        }
        match XdpLink::create(attachment.variant(self.closed), attachment.ifindex, self.mode) {
            Ok(xdp) => attachment.link = xdp.link,
            Err(error) if matches!(error.errno(), Some(Errno::EBUSY | Errno::EEXIST)) => {
                return Ok(false);
            }
            Err(error) => return Err(error),
        }
        Ok(true)
    }

    /// Gives a queue's frames to a socket that is bound to it, until that is closed.
    #[cfg(unix)]
    pub fn insert(&self, queue: u32, socket: std::os::fd::BorrowedFd<'_>) -> Result<()> {
        let number = std::os::fd::AsRawFd::as_raw_fd(&socket);
        self.sockets.update_any(&queue.to_ne_bytes(), &number.to_ne_bytes(), update::ANY)
    }

    /// Stops giving a queue's frames to its socket.
    pub fn remove(&self, queue: u32) -> Result<()> {
        let removed = self.sockets.raw().delete(&queue.to_ne_bytes());
        removed.map(drop).map_err(|errno| self.sockets.failed("delete from", errno))
    }

    /// Chooses, in one step, what becomes of frames on a queue with no socket: `xdplane_engine`
    /// drops and counts them, and `xdplane_direct` passes them to the host.
    /// Only a program of its [own](Origin::Own) can be closed.
    pub fn set_closed(&mut self, closed: bool) -> Result<()> {
        if closed == self.closed {
            return Ok(());
        }
        let attachment =
            self.attachment.as_ref().filter(|_| self.origin == Origin::Own).ok_or_else(|| {
                let problem =
                    "the interface's XDP program belongs to another process; end that first";
                Error::Unsupported(problem.into())
            })?;
        attachment.link.update(attachment.variant(closed))?;
        self.closed = closed;
        Ok(())
    }

    /// How many frames were dropped because their queue had no socket.
    pub fn unclaimed(&self) -> u64 {
        let value = self
            .attachment
            .as_ref()
            .and_then(|attachment| attachment.programs.unclaimed.lookup(&[0; 4]).ok()?);
        value.and_then(|bytes| bytes.try_into().ok()).map_or(0, u64::from_ne_bytes)
    }

    /// Whose program this is.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// The mode in use. Of a program that was joined, only the interface can tell.
    pub fn mode(&self) -> Option<Mode> {
        self.mode
    }

    /// Why the mode is generic, where native mode was tried first.
    pub fn fallback(&self) -> Option<&str> {
        self.fallback.as_deref()
    }
}

impl Drop for Steering {
    /// Another process may hold the link, and must not be left with a closed interface.
    fn drop(&mut self) {
        let _ = self.set_closed(false);
    }
}

impl Attachment {
    fn variant(&self, closed: bool) -> &ProgramHandle {
        if closed { &self.programs.engine } else { &self.programs.direct }
    }
}

/// A steering program is on one interface at most.
fn link_of(program: u32) -> Result<(Link, u32)> {
    let on_interface = |link: Link| match link.info().ok()?.target {
        LinkTarget::Interface(ifindex) => Some((link, ifindex)),
        _ => None,
    };
    let found = Link::of_program(program)?.into_iter().find_map(on_interface);
    found.ok_or_else(|| Error::system(format!("find the link of program {program}"), Errno::ENOENT))
}
