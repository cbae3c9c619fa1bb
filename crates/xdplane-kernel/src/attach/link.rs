//! A bpf_link: an attachment that lasts as long as someone holds it.

use std::path::Path;

use crate::host::objects;
use crate::sys::{self, Fd, ObjectKind};
use crate::{Errno, Error, LinkInfo, ProgramHandle, Result};

/// Keeps a program attached until the last descriptor and the last pin are gone, however their
/// owners end.
#[derive(Debug)]
pub struct Link(pub(crate) Fd);

impl Link {
    /// Opens any link on the machine, which then lasts at least as long as this handle.
    pub fn by_id(id: u32) -> Result<Link> {
        objects::by_id(ObjectKind::Link, id).map(Link)
    }

    /// Opens a pinned link.
    pub fn open_pinned(path: &Path) -> Result<Link> {
        objects::open_pinned(ObjectKind::Link, path).map(Link)
    }

    /// The links that attach a program.
    pub fn of_program(program: u32) -> Result<Vec<Link>> {
        Link::all_where(|info| info.program == program)
    }

    /// The links on this machine that pass a test.
    pub fn all_where(is_wanted: impl Fn(LinkInfo) -> bool) -> Result<Vec<Link>> {
        // A link may end, or still be in the making, when its turn comes.
        let links =
            objects::ids(ObjectKind::Link)?.into_iter().filter_map(|id| Link::by_id(id).ok());
        Ok(links.filter(|link| link.info().is_ok_and(&is_wanted)).collect())
    }

    /// Its id, program and target now.
    pub fn info(&self) -> Result<LinkInfo> {
        sys::link_info(&self.0).map_err(|errno| Error::system("describe a link", errno))
    }

    /// Swaps the program, so that each packet meets either the old one or the new.
    pub fn update(&self, program: &ProgramHandle) -> Result<()> {
        sys::update_link(&self.0, &program.0).map_err(|errno| {
            let hint = match errno {
                Errno::ENOLINK => Some("it has been detached, or its target deleted"),
                Errno::ERANGE | Errno::EOPNOTSUPP => super::xdp::cause(errno),
                _ => None,
            };
            Error::with_hint("replace the attached program", errno, hint)
        })
    }

    /// Makes the link outlive this process.
    pub fn pin(&self, path: &Path) -> Result<()> {
        objects::pin(&self.0, path)
    }

    /// Detaches the program before it returns, whoever else holds the link.
    pub fn detach(&self) -> Result<()> {
        sys::detach_link(&self.0).map_err(|errno| Error::system("detach a link", errno))
    }
}
