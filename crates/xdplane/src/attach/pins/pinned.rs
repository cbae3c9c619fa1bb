//! A pinned attachment, opened.

use std::sync::Arc;

use super::folder::PinFolder;
use super::manifest::Origin;
use super::subscription::{Subscription, detached};
use crate::attach::counters;
use crate::attach::setup::Setup;
use crate::attach::{Counters, Events, HookProgram, Interface, Mode, PinDir, warnings};
use crate::engine::{Installed, PreviousEngine};
use crate::{EngineBuilder, Result};

/// An attachment that is pinned in a [`PinDir`], as it was when looked up. Its maps and counters
/// are the live ones. Dropping this does not detach it.
#[derive(Clone, Debug)]
pub struct Pinned {
    /// That of its first hook.
    folder: PinFolder,
    pub(super) origin: Origin,
    pub(super) attachment: u32,
    /// Those of all its hooks and interfaces.
    folders: Vec<PinFolder>,
    interfaces: Vec<Interface>,
    /// The mode of the first hook on each of `interfaces`.
    modes: Vec<Mode>,
    interface: Interface,
    /// Never empty.
    hooks: Vec<HookProgram>,
    pub(in crate::attach) installed: Arc<Installed>,
    notes: Vec<String>,
}

impl Pinned {
    pub(super) fn open(pins: &PinDir, interface: &Interface) -> Result<Self> {
        let gone = || detached(interface.name());
        let now = Interface::at(interface.index())?.ok_or_else(gone)?;
        let own = pins.hooks_on(&now)?;
        let first = own.first().ok_or_else(gone)?;
        let hooks =
            own.iter().map(|it| it.holder.describe(it.hook, it.mode_on(&now).ok_or_else(gone)?));
        let hooks = hooks.collect::<Result<Vec<_>>>()?;
        let (installed, origin) = first.folder.read(first.info.program)?;
        pins.clear_killed_taps(&installed);
        let losses = counters::losses(&now, &origin.lost_before);
        let mut notes: Vec<_> = warnings::about_losses(&now, &losses).collect();
        notes.extend(warnings::about_missing_hooks(&now, &installed, &hooks));
        let all = pins.hooks_of(first.attachment())?;
        let mut here = Vec::from_iter(all.iter().filter_map(|pinned| {
            let interface = Interface::at(pinned.index).ok()??;
            pinned.mode_on(&interface).map(|mode| (interface, mode))
        }));
        here.dedup_by_key(|(interface, _)| interface.index());
        let (interfaces, modes) = here.into_iter().unzip();
        Ok(Self {
            folder: first.folder.clone(),
            origin,
            attachment: first.attachment(),
            folders: all.into_iter().map(|pinned| pinned.folder).collect(),
            interfaces,
            modes,
            interface: now,
            hooks,
            installed: installed.into(),
            notes,
        })
    }

    /// Completes a change, after which its devmaps may name other interfaces.
    pub(super) fn changed(self, mut notes: Vec<String>) -> Self {
        notes.extend(self.open_outputs([]).err().map(|error| error.to_string()));
        Self { notes, ..self }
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
        let modes = self.interfaces.iter().zip(self.modes.iter().copied());
        Setup::pinned().follow(&self.installed, next, modes)
    }

    /// Where the programs are.
    pub fn interface(&self) -> &Interface {
        &self.interface
    }

    /// All the interfaces of this namespace that share its programs, maps and counters.
    pub fn interfaces(&self) -> &[Interface] {
        &self.interfaces
    }

    /// What it has on each hook of its interface.
    pub fn hooks(&self) -> &[HookProgram] {
        &self.hooks
    }

    /// The mode in use on its first hook, which is XDP if it has that.
    pub fn mode(&self) -> Mode {
        self.hooks[0].mode()
    }

    /// The kernel's id for the program that runs all those of its first hook.
    pub fn id(&self) -> u32 {
        self.hooks[0].id().unwrap_or_default()
    }

    pinned_accessors!();

    /// What the user should know, one sentence each: a fallback to generic mode, lost packets.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The totals since it was first attached.
    pub fn counters(&self) -> Result<Counters> {
        let lost = counters::losses(&self.interface, &self.origin.lost_before);
        Counters::read(&self.installed, lost)
    }

    /// As [`Engine::without`](crate::Engine::without). [`PinDir::replace`] then puts the engine in
    /// the place of these programs.
    pub fn without(&self, name: &str) -> Result<EngineBuilder> {
        let (sources, members) = (self.installed.sources()?, &self.installed.object.members);
        Ok(EngineBuilder::without(sources, members, name)?.replacing_pinned(self))
    }

    /// Follows its events. Any number of readers can at once, and each gets them all.
    pub fn events(&self) -> Result<Events> {
        self.subscribe()?.events(&self.folders, &self.installed)
    }

    pub(super) fn subscribe(&self) -> Result<Subscription> {
        Subscription::new(&self.folder, self.interface.name(), self.id(), &self.installed)
    }

    /// Whether it has other interfaces too, in any namespace.
    pub(super) fn is_shared(&self) -> bool {
        self.folders.len() > self.hooks.len()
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
