//! A pinned attachment, opened.

use std::sync::Arc;

use xdplane_io::host::XdpMode;

use super::folder::PinFolder;
use super::subscription::{Subscription, detached};
use crate::attach::counters::{self, Losses};
use crate::attach::setup::Setup;
use crate::attach::{Counters, Events, Interface, Mode, Occupant, PinDir, warnings};
use crate::engine::{Installed, PreviousEngine};
use crate::{EngineBuilder, Result};

/// An attachment that is pinned in a [`PinDir`], as it was when looked up. Its maps and counters
/// are the live ones. Dropping this does not detach it.
#[derive(Clone, Debug)]
pub struct Pinned {
    pub(super) folder: PinFolder,
    lost_before: Losses,
    folders: Vec<PinFolder>,
    interfaces: Vec<Interface>,
    interface: Interface,
    occupant: Occupant,
    installed: Arc<Installed>,
    notes: Vec<String>,
}

impl Pinned {
    pub(super) fn open(pins: &PinDir, folder: PinFolder, interface: Interface) -> Result<Self> {
        let program = folder.link()?.ok_or_else(|| detached(interface.name()))?.1.program;
        let now = Interface::at(interface.index())?.ok_or_else(|| detached(interface.name()))?;
        let occupant = now.occupants().into_iter().find(|occupant| occupant.id() == program);
        let occupant = occupant.ok_or_else(|| detached(interface.name()))?;
        let (installed, lost_before) = folder.read(program)?;
        let losses = counters::losses(&now, &lost_before);
        let notes = warnings::about_losses(&now, &losses).collect();
        let (folders, links): (_, Vec<_>) = pins.running(program)?.into_iter().unzip();
        let interfaces = links.iter().filter_map(|&(_, index)| Interface::at(index).ok()?);
        let has_it = |it: &Interface| it.link.xdp.iter().any(|attached| attached.id == program);
        Ok(Self {
            folder,
            folders,
            interfaces: interfaces.filter(has_it).collect(),
            lost_before,
            interface: now,
            occupant,
            installed: installed.into(),
            notes,
        })
    }

    /// Completes a change, after which its devmaps may name other interfaces.
    pub(super) fn changed(self, mut notes: Vec<String>) -> Self {
        notes.extend(self.open_outputs([]).err().map(|error| error.to_string()));
        Self { notes, ..self }
    }

    pub(super) fn modes(&self) -> impl Iterator<Item = (&Interface, Mode)> {
        let is_native = |it: &Interface| it.link.program(XdpMode::Native) == Some(self.id());
        self.interfaces
            .iter()
            .map(move |it| (it, if is_native(it) { Mode::Native } else { Mode::Generic }))
    }

    /// Makes its interface promiscuous until it is detached. The built-in `forward` implies this.
    pub fn set_promiscuous(&self) -> Result<()> {
        let mut setup = Setup::pinned();
        let done = setup.set_promiscuous(&self.interface).map(|()| setup.commit());
        done.map_err(|error| error.about(self.interface.name()))
    }

    /// Prepares the interfaces in its devmaps, and those with the indices `next`, as redirect
    /// targets. Call it before adding an entry, and after removing one.
    pub fn open_outputs(&self, next: impl IntoIterator<Item = u32>) -> Result<()> {
        Setup::pinned().follow(&self.installed, next, self.modes())
    }

    /// Where the programs are.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// All the interfaces of this namespace that share its programs, maps and counters.
    pub fn interfaces(&self) -> &[Interface] {
        &self.interfaces
    }

    /// The mode in use.
    pub fn mode(&self) -> Mode {
        self.occupant.mode()
    }

    /// The kernel's id for the program that runs them all.
    pub fn id(&self) -> u32 {
        self.occupant.id()
    }

    pinned_accessors!();

    /// What the user should know, one sentence each: a fallback to generic mode, lost packets.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The totals since it was first attached.
    pub fn counters(&self) -> Result<Counters> {
        Counters::read(&self.installed, counters::losses(&self.interface, &self.lost_before))
    }

    /// Follows its events. Only one process can at a time.
    pub fn events(&self) -> Result<Events> {
        Subscription::start(
            &self.folder,
            &self.folders,
            self.interface.name(),
            self.id(),
            &self.installed,
        )
    }
}

impl EngineBuilder {
    /// Like [`replacing`](Self::replacing), for the programs of a pinned attachment.
    /// [`PinDir::replace`] then puts the engine in their place.
    pub fn replacing_pinned(mut self, old: &Pinned) -> Self {
        self.pin_dir.get_or_insert_with(|| old.folder.pin_dir().into());
        self.after(PreviousEngine::attached(&old.installed))
    }
}
