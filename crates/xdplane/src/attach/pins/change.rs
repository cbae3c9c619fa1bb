//! Attaches or replaces programs on several interfaces atomically.
//!
//! Each interface has a folder of its own. Those of one attachment pin the same program and maps.

use crate::types::bail;
use std::collections::BTreeSet;

use xdplane_abi::remedy::Remedy;
use xdplane_kernel::{Link, LinkTarget, ProgramHandle};

use super::folder::{PinFolder, id_of};
use crate::attach::counters::{self, Losses};
use crate::attach::hook::{self, Hook};
use crate::attach::interface::distinct;
use crate::attach::setup::Setup;
use crate::attach::{Interface, Mode, PinDir, Pinned, warnings};
use crate::engine::{Installed, commit};
use crate::{Engine, Error, ErrorKind, Result};

impl PinDir {
    /// Attaches permanently: see [`Attachment::new`](crate::attach::Attachment::new). The engine's
    /// maps are pinned too. [`Pinned::notes`] has what the user should know.
    pub fn attach(&self, engine: &Engine, interface: &str, mode: Option<Mode>) -> Result<Pinned> {
        self.attach_all(engine, [interface], mode).map(|mut all| all.remove(0))
    }

    /// Attaches to each interface, or to none. They share the maps and the counters, and are
    /// [replaced](Self::replace) together.
    pub fn attach_all(
        &self,
        engine: &Engine,
        interfaces: impl IntoIterator<Item = impl AsRef<str>>,
        mode: Option<Mode>,
    ) -> Result<Vec<Pinned>> {
        let interfaces = distinct(interfaces)?;
        interfaces.iter().try_for_each(|interface| self.check_vacant(interface.name()))?;
        let (installed, mut setup) = (engine.installed()?, Setup::pinned());
        let program = shared_program(engine, &interfaces[0], interfaces.len())?;
        let folders = interfaces.iter().map(|interface| self.new_folder(interface));
        let folders = folders.collect::<Result<Vec<_>>>()?;
        let detach = |hooks: &Vec<Hook>| hooks.iter().for_each(|hook| _ = hook.link.detach());
        let switch = || {
            let hooks =
                interfaces.iter().map(|it| Ok(setup.attach(engine, &installed, it, mode)?.0));
            let hooks = hooks.collect::<Result<Vec<_>>>()?;
            folders.iter().zip(&hooks).try_for_each(|(it, hook)| it.keep(&hook.link))?;
            Ok(hooks)
        };
        let hooks = change(&folders, || {
            let lost = interfaces.iter().map(|it| Ok(counters::losses(it, &Losses::new())));
            add(&folders, &program, engine, &installed, lost)?;
            commit(&[engine], switch, detach)
        })?;
        setup.commit();
        let open = |((folder, interface), hook): ((PinFolder, _), Hook)| {
            hook.link.release();
            let notes = [hook.notes, warnings::at_start(engine, &installed, &interface, hook.mode)];
            Ok(Pinned::open(self, folder, interface)?.changed(notes.concat()))
        };
        // Every link stays, even if one attachment cannot be read back.
        Vec::from_iter(folders.into_iter().zip(interfaces).zip(hooks).map(open))
            .into_iter()
            .collect()
    }

    /// A dry run: fails if attaching or replacing is sure to fail. It does not ask any driver.
    #[doc(hidden)]
    pub fn rehearse(engine: &Engine, interfaces: &[(Interface, Option<Mode>)]) -> Result<()> {
        interfaces.iter().try_for_each(|(interface, mode)| {
            shared_program(engine, interface, interfaces.len())?;
            Setup::rehearse(engine, interface, *mode)
        })
    }

    /// Swaps an attachment's programs on all its interfaces, so that each packet is processed by
    /// either the old ones or the new. An engine that was built
    /// [`replacing_pinned`](crate::EngineBuilder::replacing_pinned) keeps its maps and counters.
    /// After an error the old programs are still there, and the maps are as they were.
    pub fn replace(&self, old: &Pinned, engine: &Engine) -> Result<Pinned> {
        let (installed, mut setup) = (engine.installed()?, Setup::pinned());
        let (folders, links): (Vec<_>, Vec<_>) = self.running(old.id())?.into_iter().unzip();
        if !folders.iter().any(|folder| folder.path() == old.path()) {
            let problem = "its programs were replaced or detached meanwhile; try again";
            return Err(Error::new(ErrorKind::Io, problem).about(old.interface().name()));
        }
        let program = shared_program(engine, old.interface(), links.len())?;
        for (interface, mode) in old.modes() {
            setup.prepare(engine, &installed, interface, mode)?;
        }
        let previous = old.folder.program(old.id());
        let revert = |(): &()| {
            previous.iter().for_each(|old| links.iter().for_each(|(link, _)| _ = link.update(old)));
        };
        let switch = || {
            let done =
                links.iter().try_for_each(|(link, index)| hook::update(link, &program, *index));
            done.inspect_err(|_| revert(&()))
        };
        change(&folders, || {
            let lost = folders.iter().map(|folder| Ok(folder.read(old.id())?.1));
            add(&folders, &program, engine, &installed, lost)?;
            commit(&[engine], switch, revert)
        })?;
        setup.commit();
        let new = Pinned::open(self, old.folder.clone(), old.interface().clone())?;
        let notes = warnings::at_start(engine, &installed, new.interface(), new.mode());
        Ok(new.changed([setup.take_notes(), notes].concat()))
    }

    /// The folders whose links have a program, each with its link and its interface's index.
    pub(super) fn running(&self, program: u32) -> Result<Vec<(PinFolder, (Link, u32))>> {
        let mut found = Vec::new();
        for folder in self.folders()? {
            if let Some((link, info)) = folder.link()?.filter(|(_, info)| info.program == program)
                && let LinkTarget::Interface(index) = info.target
            {
                found.push((folder, (link, index)));
            }
        }
        found.sort_by_key(|(_, (_, index))| *index);
        Ok(found)
    }

    /// Recovers from a change that was killed between two interfaces. A replacement is completed if
    /// the drivers accept it. Otherwise it is rolled back, as a first attachment always is.
    pub(super) fn recover(&self) -> Result<()> {
        let (folders, mut pending) = (self.folders()?, BTreeSet::new());
        for folder in &folders {
            pending.extend(folder.generations()?.into_iter().filter(|&id| folder.is_pending(id)));
        }
        for id in pending {
            let ahead = self.running(id)?;
            let follows = |folder: &PinFolder| match folder.link() {
                Ok(Some((link, info))) => {
                    info.program == id
                        || folder.program(id).is_ok_and(|it| link.update(&it).is_ok())
                }
                _ => folder.was_linked(),
            };
            if ahead.is_empty() || folders.iter().filter(|it| it.is_pending(id)).all(follows) {
                continue;
            }
            for (folder, (link, _)) in self.running(id)? {
                let undone = match folder.generations()?.into_iter().find(|&other| other != id) {
                    Some(old) => link.update(&folder.program(old)?),
                    None => link.detach(),
                };
                undone.map_err(Error::from_kernel)?;
            }
        }
        folders.iter().try_for_each(PinFolder::reconcile)
    }
}

/// The one program for an attachment's `count` interfaces.
fn shared_program(engine: &Engine, first: &Interface, count: usize) -> Result<ProgramHandle> {
    let kernel = engine.attachable()?;
    if count > 1 && kernel.loaded().needs_device() {
        bail!(
            Unsupported,
            "the program reads the driver's metadata, so Linux binds it to one interface; attach \
             it to each by itself, or use {}",
            Remedy::TransientAttachment
        );
    }
    kernel.entry()?;
    kernel.entry_on(first.index()).map_err(|error| error.about(first.name()))
}

fn add(
    folders: &[PinFolder],
    program: &ProgramHandle,
    engine: &Engine,
    installed: &Installed,
    lost_before: impl Iterator<Item = Result<Losses>>,
) -> Result<()> {
    for (folder, lost_before) in folders.iter().zip(lost_before) {
        folder.add(program, engine, installed, &lost_before?)?;
        if folders.len() > 1 {
            folder.mark_pending(id_of(program)?)?;
        }
    }
    Ok(())
}

/// Runs `work` and then reconciles, which undoes the work unless it has changed the links.
fn change<T>(folders: &[PinFolder], work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (done, reconciled) = (work(), folders.iter().try_for_each(PinFolder::reconcile));
    done.and_then(|value| reconciled.map(|()| value))
}
