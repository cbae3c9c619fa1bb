//! xdplane's filters on a clsact qdisc, for kernels without tcx.
//!
//! Each filter has a [`Trampoline`], whose id is in its name. A note on the interface says that
//! xdplane added the qdisc, so whichever process removes the last filter can remove that too.

use std::io;
use std::path::Path;

use xdplane_io::host::{self, FilterQdisc};
use xdplane_kernel::{LinkInfo, LinkTarget, ProgramHandle, Trampoline};

use super::Interface;
use super::interface::from_host;
use crate::types::bail;
use crate::{Error, ErrorKind, Result};

const NAME_PREFIX: &str = "xdplane:";
/// The key of the note that says that xdplane added the qdisc.
const QDISC_NOTE: &str = "undo-clsact";

#[derive(Debug)]
pub(super) struct Filter {
    pub trampoline: Trampoline,
    /// A filter does not follow its interface into another namespace.
    pub namespace: u64,
    pub index: u32,
    pub egress: bool,
}

impl Filter {
    /// Adds a filter, which does nothing until its trampoline starts `program`. That is pinned
    /// first, so that the next command knows what a killed one has left.
    pub fn new(
        program: &ProgramHandle,
        Interface { link }: &Interface,
        egress: bool,
        pin: Option<&Path>,
    ) -> Result<Self> {
        let (trampoline, entry) = Trampoline::new(program, egress).map_err(Error::from_kernel)?;
        pin.map_or(Ok(()), |path| trampoline.pin(path)).map_err(Error::from_kernel)?;
        let name = format!("{NAME_PREFIX}{}", trampoline.id().map_err(Error::from_kernel)?);
        let namespace = host::namespace_id().map_err(from_host)?;
        let filter = Self { trampoline, namespace, index: link.index, egress };
        let added = tidy(link.index).and_then(|_| add_qdisc(link)).and_then(|()| {
            link.add_filter(egress, entry.descriptor(), &name)
                .map_err(cannot("add a filter, which needs Linux's cls_bpf"))
        });
        added.inspect_err(|_| _ = filter.detach()).map(|()| filter)
    }

    /// Whether it belongs to the calling thread's network namespace.
    pub fn is_here(&self) -> bool {
        host::namespace_id().is_ok_and(|id| id == self.namespace)
    }

    /// The filter on its qdisc, if that is still there and this namespace shows it.
    pub fn find(&self) -> Result<Option<host::Filter>> {
        let Some(interface) = Interface::at(self.index)?.filter(|_| self.is_here()) else {
            return Ok(None);
        };
        let id = self.trampoline.id().map_err(Error::from_kernel)?;
        let filters = interface.link.filters(self.egress).map_err(from_host)?;
        Ok(filters.into_iter().find(|filter| trampoline_of(filter) == Some(id)))
    }

    /// Describes it as if it were a link. In another namespace, only its trampoline can be asked.
    pub fn info(&self) -> Result<LinkInfo> {
        let id = self.trampoline.id().map_err(Error::from_kernel)?;
        let program = self.trampoline.program().map_err(Error::from_kernel)?;
        let target = match program.is_some() && (!self.is_here() || self.find()?.is_some()) {
            true => LinkTarget::Tc { ifindex: self.index, egress: self.egress },
            false => LinkTarget::Gone,
        };
        Ok(LinkInfo { id, program: program.unwrap_or(0), target })
    }

    /// Stops the program, and removes the filter and any qdisc that is no longer needed.
    pub fn detach(&self) -> Result<()> {
        self.trampoline.detach().map_err(Error::from_kernel)?;
        let Some(interface) = Interface::at(self.index)?.filter(|_| self.is_here()) else {
            return Ok(());
        };
        self.find()?.map_or(Ok(()), |filter| remove(&interface.link, &filter))?;
        release_qdisc(&interface.link).map(drop)
    }
}

/// Fails if the interface's qdisc rules out a filter in that direction.
pub(super) fn check(Interface { link }: &Interface, egress: bool) -> Result<()> {
    if egress && link.filter_qdisc().map_err(from_host)? == Some(FilterQdisc::Ingress) {
        bail!(
            AlreadyExists,
            "it has an ingress qdisc, which takes no egress filter and leaves no place for a \
             clsact qdisc; move its filters to one, after `tc qdisc del dev {0} ingress` and \
             `tc qdisc add dev {0} clsact`",
            link.name
        );
    }
    Ok(())
}

/// Removes the filters and the qdisc that killed processes have left, and returns whether there
/// were any.
pub(super) fn tidy(index: u32) -> Result<bool> {
    let Some(Interface { link }) = Interface::at(index)? else { return Ok(false) };
    let mut abandoned = all_filters(&link)?;
    abandoned.retain(is_abandoned);
    abandoned.iter().try_for_each(|filter| remove(&link, filter))?;
    Ok(release_qdisc(&link)? || !abandoned.is_empty())
}

/// Whether it is xdplane's and has lost its program. Finding out needs `CAP_SYS_ADMIN`.
pub(super) fn is_abandoned(filter: &host::Filter) -> bool {
    let trampoline = trampoline_of(filter).and_then(|id| Trampoline::by_id(id).ok());
    trampoline.is_some_and(|it| it.is_abandoned().unwrap_or(false))
}

fn trampoline_of(filter: &host::Filter) -> Option<u32> {
    filter.name.as_ref()?.strip_prefix(NAME_PREFIX)?.parse().ok()
}

fn all_filters(link: &host::Link) -> Result<Vec<host::Filter>> {
    let [ingress, egress] = [false, true].map(|egress| link.filters(egress).map_err(from_host));
    Ok([ingress?, egress?].concat())
}

/// Another process may be removing it too.
fn remove(link: &host::Link, filter: &host::Filter) -> Result<()> {
    link.remove_filter(filter).or_else(|error| match all_filters(link)?.contains(filter) {
        true => Err(cannot("remove a filter")(error).about(&link.name)),
        false => Ok(()),
    })
}

fn add_qdisc(link: &host::Link) -> Result<()> {
    if link.filter_qdisc().map_err(from_host)?.is_some() {
        return Ok(());
    }
    link.add_note(QDISC_NOTE, 1).map_err(from_host)?;
    match link.add_clsact() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        added => added.map_err(cannot("add a clsact qdisc, which needs Linux's sch_ingress")),
    }
}

/// Once xdplane has no filter on a qdisc that it added, removes that or leaves it to the other
/// tools that now use it. Returns whether it was removed.
fn release_qdisc(link: &host::Link) -> Result<bool> {
    if link.notes(QDISC_NOTE).next().is_none() {
        return Ok(false);
    }
    let qdisc = link.filter_qdisc().map_err(from_host)?;
    let filters = all_filters(link)?;
    if filters.iter().any(|filter| trampoline_of(filter).is_some()) {
        return Ok(false);
    }
    let is_unused = filters.is_empty() && qdisc == Some(FilterQdisc::Clsact);
    if is_unused {
        let failed = |error| cannot("remove the clsact qdisc")(error).about(&link.name);
        link.remove_clsact().map_err(failed)?;
    }
    link.remove_note(QDISC_NOTE, 1).map_err(from_host).map(|()| is_unused)
}

fn cannot(what: &str) -> impl Fn(io::Error) -> Error {
    move |error| {
        let is_denied = error.kind() == io::ErrorKind::PermissionDenied;
        let kind = if is_denied { ErrorKind::Privilege } else { ErrorKind::Io };
        Error::new(kind, format!("cannot {what}: {error}"))
    }
}

impl Interface {
    /// Whether it has a clsact qdisc.
    pub fn has_clsact(&self) -> bool {
        self.link.filter_qdisc().is_ok_and(|qdisc| qdisc == Some(FilterQdisc::Clsact))
    }
}
