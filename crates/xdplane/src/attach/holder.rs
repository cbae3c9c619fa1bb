//! What keeps a program attached: a bpf_link, or a clsact filter that behaves like one.

use std::fs;
use std::path::Path;

use xdplane_kernel::{Link, LinkInfo, ProgramHandle, TcxProgram};

use super::clsact::{self, Filter};
use super::{HookProgram, Interface, Mode};
use crate::types::bail;
use crate::{Error, Hook, Result};

/// The names of their pins in an attachment's folder.
pub(super) const LINK: &str = "link";
pub(super) const FILTER: &str = "filter";

/// The program stays attached until the last descriptor and the last pin are gone.
#[derive(Debug)]
pub(super) enum Holder {
    Link(Link),
    Filter(Filter),
}

impl Holder {
    /// Attaches a tc program, in a mode from [`tc_mode`]. Call [`keep`](Self::keep) next.
    pub fn for_tc(
        program: &ProgramHandle,
        interface: &Interface,
        (hook, mode): (Hook, Mode),
        folder: Option<&Path>,
    ) -> Result<Self> {
        if mode == Mode::Tcx {
            let link = Link::tcx(program, interface.index(), hook.is_egress());
            return link.map(Self::Link).map_err(Error::from_kernel);
        }
        let pin = folder.map(|folder| folder.join(FILTER));
        Filter::new(program, interface, hook.is_egress(), pin.as_deref()).map(Self::Filter)
    }

    /// Completes a new attachment in one step: pins a link, or starts a filter's program. Until
    /// then, a process that is killed leaves no program running.
    pub fn keep(&self, program: &ProgramHandle, folder: Option<&Path>) -> Result<()> {
        match (self, folder) {
            (Self::Link(_), None) => Ok(()),
            (Self::Link(link), Some(it)) => link.pin(&it.join(LINK)).map_err(Error::from_kernel),
            (Self::Filter(_), _) => self.update(program),
        }
    }

    /// Takes back a new attachment, so that its folder looks as if it had never been made.
    pub fn withdraw(&self, folder: Option<&Path>) -> Result<()> {
        folder.inspect(|folder| _ = fs::remove_file(folder.join(LINK)));
        self.detach()
    }

    pub fn info(&self) -> Result<LinkInfo> {
        match self {
            Self::Link(link) => link.info().map_err(Error::from_kernel),
            Self::Filter(filter) => filter.info(),
        }
    }

    pub fn describe(&self, hook: Hook, mode: Mode) -> Result<HookProgram> {
        let info = self.info()?;
        let (link, filter) = match self {
            Self::Link(_) => (Some(info.id), None),
            Self::Filter(filter) => (None, filter.find()?),
        };
        Ok(HookProgram { hook, mode, id: Some(info.program), name: None, link, filter })
    }

    /// Swaps the program, so that each packet meets either the old one or the new.
    pub fn update(&self, program: &ProgramHandle) -> Result<()> {
        let updated = match self {
            Self::Link(link) => link.update(program),
            Self::Filter(filter) => filter.trampoline.update(program),
        };
        updated.map_err(Error::from_kernel)
    }

    /// Closing it is not enough while another process, such as a child that has just been forked,
    /// holds a descriptor for it.
    pub fn detach(&self) -> Result<()> {
        match self {
            Self::Link(link) => link.detach().map_err(Error::from_kernel),
            Self::Filter(filter) => filter.detach(),
        }
    }
}

/// The mode for a tc program: the one that was asked for, or else tcx if Linux has it.
pub(super) fn tc_mode(interface: &Interface, hook: Hook, asked: Option<Mode>) -> Result<Mode> {
    let present = TcxProgram::all(interface.index(), hook.is_egress());
    match (asked, present.map_err(Error::from_kernel)?) {
        (Some(Mode::Tcx), None) => {
            bail!(Unsupported, "this kernel lacks tcx, which came with Linux 6.6; give no mode")
        }
        (Some(Mode::Clsact), _) | (_, None) => {
            clsact::check(interface, hook.is_egress()).map(|()| Mode::Clsact)
        }
        _ => Ok(Mode::Tcx),
    }
}
