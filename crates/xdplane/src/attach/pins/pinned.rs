//! A pinned attachment, opened.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use xdplane_io::host::XdpMode;

use super::PinDir;
use super::folder::Folder;
use super::lock::Lock;
use crate::attach::counters::{self, Losses};
use crate::attach::setup::Setup;
use crate::attach::{Counters, Events, Interface, Mode, Occupant, warnings};
use crate::engine::backend::kernel::installed::Installed;
use crate::engine::replace::Legacy;
use crate::{EngineBuilder, Error, ErrorKind, Map, Result, Setting};

/// The programs that a [`PinDir`] had for an interface when it was asked. Its maps and counters are
/// the live ones. Dropping it changes nothing.
#[derive(Clone, Debug)]
pub struct Pinned {
    pub(super) folder: Folder,
    lost_before: Losses,
    /// Those of all its interfaces.
    folders: Vec<Folder>,
    interfaces: Vec<Interface>,
    interface: Interface,
    occupant: Occupant,
    installed: Arc<Installed>,
    notes: Vec<String>,
}

impl Pinned {
    pub(super) fn open(pins: &PinDir, folder: Folder, interface: Interface) -> Result<Self> {
        let program = folder.link()?.ok_or_else(|| detached(interface.name()))?.1.program;
        let now = Interface::at(interface.index())?.ok_or_else(|| detached(interface.name()))?;
        let occupant = now.occupants().into_iter().find(|occupant| occupant.id() == program);
        let occupant = occupant.ok_or_else(|| detached(interface.name()))?;
        let (installed, lost_before) = folder.read(program)?;
        let losses = counters::losses(&now, &lost_before);
        let notes = warnings::about_losses(&now, &losses).collect();
        let (folders, links): (_, Vec<_>) = pins.running(program)?.into_iter().unzip();
        let interfaces = links.iter().filter_map(|&(_, index)| Interface::at(index).ok()?);
        let has_it = |it: &Interface| it.0.xdp.iter().any(|attached| attached.id == program);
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
        let is_native = |it: &Interface| it.0.program(XdpMode::Native) == Some(self.id());
        self.interfaces
            .iter()
            .map(move |it| (it, if is_native(it) { Mode::Native } else { Mode::Generic }))
    }

    /// Has its interface take packets for any address, until it is detached. With the built-in
    /// `forward` it does so anyway.
    pub fn set_promiscuous(&self) -> Result<()> {
        let mut setup = Setup::lasting();
        let done = setup.set_promiscuous(&self.interface).map(|()| setup.commit());
        done.map_err(|error| error.about(self.interface.name()))
    }

    /// Gets the interfaces that its devmaps name now, and those with the indices `next`, ready to
    /// send what is redirected to them. Call it before adding an entry, and after removing one.
    pub fn open_outputs(&self, next: impl IntoIterator<Item = u32>) -> Result<()> {
        Setup::lasting().follow(&self.installed, next, self.modes())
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

    /// The kernel's number for the program that runs them all.
    pub fn id(&self) -> u32 {
        self.occupant.id()
    }

    /// The directory that has the pins `link` and `maps/NAME`.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// What the user should know, a sentence each: a fallback to generic mode, lost packets.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// The totals since it was first attached.
    pub fn counters(&self) -> Result<Counters> {
        Counters::read(&self.installed, counters::losses(&self.interface, &self.lost_before))
    }

    /// The programs' maps and sections of globals, with their types. A per-CPU map has a copy of
    /// each value for every CPU.
    pub fn maps(&self) -> Vec<Map> {
        self.installed.own_maps()
    }

    /// One of [`maps`](Self::maps), by a name as for [`Engine::map`](crate::Engine::map).
    pub fn map(&self, name: &str) -> Result<Map> {
        self.installed.map_named(name)
    }

    /// As [`Engine::kept_maps`](crate::Engine::kept_maps).
    pub fn kept_maps(&self) -> Vec<Map> {
        self.installed.kept_maps()
    }

    /// As [`Engine::settings`](crate::Engine::settings).
    pub fn settings(&self) -> Vec<Setting> {
        self.installed.settings()
    }

    /// As [`Engine::boot_time`](crate::Engine::boot_time).
    pub fn boot_time(&self) -> Option<SystemTime> {
        self.installed.boot_time()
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
        self.after(Legacy::attached(&old.installed))
    }
}

/// The right to an attachment's events, and a way to notice its replacement.
#[derive(Debug)]
pub(crate) struct Subscription {
    folder: Folder,
    place: String,
    link: u32,
    program: u32,
    _locks: Vec<Lock>,
}

impl Subscription {
    /// `all` are the folders that share the maps. `place` is what messages call the attachment.
    pub(super) fn start(
        folder: &Folder,
        all: &[Folder],
        place: &str,
        program: u32,
        installed: &Arc<Installed>,
    ) -> Result<Events> {
        let taken = || {
            let problem = "another process is following its events, and each goes to only one";
            Error::new(ErrorKind::Io, problem).about(place)
        };
        let locks = all.iter().map(|folder| Lock::try_take(folder.path())?.ok_or_else(taken));
        let locks = locks.collect::<Result<_>>()?;
        let mut events = Events::of(Arc::clone(installed))?;
        let link = folder.link()?.ok_or_else(|| detached(place))?.1.id;
        let (folder, place) = (folder.clone(), place.into());
        events.subscription = Some(Self { folder, place, link, program, _locks: locks });
        Ok(events)
    }

    /// The programs that have taken over since the last call, if any have.
    pub fn successor(&mut self) -> Result<Option<Arc<Installed>>> {
        if self.present_program()? == self.program {
            return Ok(None);
        }
        let _unchanging = PinDir::open(self.folder.pin_dir())?;
        self.program = self.present_program()?;
        Ok(Some(self.folder.read(self.program)?.0.into()))
    }

    fn present_program(&self) -> Result<u32> {
        let link = self.folder.link()?.filter(|(_, info)| info.id == self.link);
        Ok(link.ok_or_else(|| detached(&self.place))?.1.program)
    }
}

fn detached(place: &str) -> Error {
    let problem = "the programs have been detached, or the interface or cgroup deleted";
    Error::new(ErrorKind::NotFound, problem).about(place)
}
