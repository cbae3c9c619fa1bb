//! Finds the folders of interfaces' hooks, and what each has attached.

use std::path::Path;
use std::sync::Arc;

use xdplane_io::host::{self, XdpMode};
use xdplane_kernel::{LinkInfo, LinkTarget, TcxProgram};

use super::folder::PinFolder;
use super::{HOME, folders_in};
use crate::attach::holder::Holder;
use crate::attach::interface::from_host;
use crate::attach::{Interface, Mode, PinDir};
use crate::{Hook, Result};

/// A folder that has a program on a hook of an interface, in any namespace.
#[derive(Clone, Debug)]
pub(super) struct PinnedHook {
    pub folder: PinFolder,
    pub holder: Arc<Holder>,
    pub info: LinkInfo,
    pub hook: Hook,
    pub index: u32,
}

impl PinnedHook {
    /// Those in a pin directory, in the order of their interfaces and then of their hooks.
    pub fn all(pin_dir: &Path) -> Result<Vec<Self>> {
        let found = folders_in(pin_dir)?.into_iter().filter_map(|it| Self::of(it).transpose());
        let mut all = found.collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|pinned| (pinned.index, pinned.hook));
        Ok(all)
    }

    fn of(folder: PinFolder) -> Result<Option<Self>> {
        let Some((holder, info)) = folder.link()? else { return Ok(None) };
        let (hook, index) = match info.target {
            LinkTarget::Interface(index) => (Hook::Xdp, index),
            LinkTarget::Tc { ifindex, egress: false } => (Hook::TcIngress, ifindex),
            LinkTarget::Tc { ifindex, egress: true } => (Hook::TcEgress, ifindex),
            _ => return Ok(None),
        };
        Ok(Some(Self { folder, holder: holder.into(), info, hook, index }))
    }

    /// The id that all the hooks and interfaces of its attachment have in common.
    pub fn attachment(&self) -> u32 {
        self.folder.attachment(self.info.program)
    }

    /// Its mode, if it is on this interface and not on one of the same index in another namespace.
    pub fn mode_on(&self, interface: &Interface) -> Option<Mode> {
        match &*self.holder {
            _ if interface.index() != self.index => None,
            Holder::Filter(filter) => filter.is_here().then_some(Mode::Clsact),
            Holder::Link(_) if self.hook.is_tc() => {
                let programs = TcxProgram::all(self.index, self.hook.is_egress()).ok()??;
                programs.iter().any(|it| it.link == Some(self.info.id)).then_some(Mode::Tcx)
            }
            Holder::Link(_) => {
                let program = interface.link.xdp.iter().find(|it| it.id == self.info.program)?;
                Some(if program.mode == XdpMode::Native { Mode::Native } else { Mode::Generic })
            }
        }
    }
}

impl PinDir {
    /// Those of one attachment, on all its interfaces.
    pub(super) fn hooks_of(&self, attachment: u32) -> Result<Vec<PinnedHook>> {
        Ok(PinnedHook::all(&self.path)?
            .into_iter()
            .filter(|it| it.attachment() == attachment)
            .collect())
    }

    /// An interface keeps its links when it moves to another namespace, so a folder's name only
    /// breaks ties. What counts is that the interface has the link's program.
    pub(super) fn hooks_on(&self, interface: &Interface) -> Result<Vec<PinnedHook>> {
        let namespace = host::namespace_id().map_err(from_host)?;
        let is_foreign =
            |it: &PinnedHook| it.folder.place() != Some((it.hook, namespace, it.index));
        let mut own = PinnedHook::all(&self.path)?;
        own.retain(|pinned| pinned.mode_on(interface).is_some());
        own.sort_by_key(|pinned| (pinned.hook, is_foreign(pinned)));
        own.dedup_by_key(|pinned| pinned.hook);
        Ok(own)
    }

    pub(super) fn new_folder(&self, interface: &Interface, hook: Hook) -> Result<PinFolder> {
        let namespace = host::namespace_id().map_err(from_host)?;
        let name = PinFolder::name_for(hook, namespace, interface.index());
        let mut path = self.path.join(HOME).join(name);
        while path.exists() {
            path.as_mut_os_string().push("-new");
        }
        Ok(PinFolder::new(path))
    }
}
