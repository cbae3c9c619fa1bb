//! Attaches, replaces or detaches programs on several hooks and interfaces, all or none.
//!
//! Each hook of each interface has a folder of its own. Those of one attachment pin the same maps.

use crate::types::bail;

use xdplane_abi::remedy::Remedy;
use xdplane_kernel::ProgramHandle;

use super::folder::{DETACHED, PinFolder, id_of};
use super::manifest::Origin;
use super::pinned_hook::PinnedHook;
use crate::attach::counters::{self, Losses};
use crate::attach::interface::distinct;
use crate::attach::setup::{self, Setup};
use crate::attach::switch::{self, Placed, Switch};
use crate::attach::{Interface, Mode, PinDir, Pinned};
use crate::{Engine, Error, ErrorKind, Hook, Result};

/// The hooks that a change would leave in use on an interface, each with its mode if that is known.
type Plan = Vec<(Hook, Option<Mode>)>;

/// A folder that is to get a new generation.
struct Target {
    folder: PinFolder,
    hook: Hook,
    /// The index of its interface, if the hook is new.
    added_to: Option<u32>,
    origin: Origin,
}

impl PinDir {
    /// Attaches permanently: see [`Attachment::new`](crate::attach::Attachment::new). The engine's
    /// maps are pinned too. [`Pinned::notes`] has what the user should know.
    pub fn attach(&self, engine: &Engine, interface: &str, mode: Option<Mode>) -> Result<Pinned> {
        self.attach_all(engine, [interface], mode).map(|mut all| all.remove(0))
    }

    /// Attaches to each hook of each interface, or to none. They share the maps and the counters,
    /// and are [replaced](Self::replace) together.
    pub fn attach_all(
        &self,
        engine: &Engine,
        interfaces: impl IntoIterator<Item = impl AsRef<str>>,
        mode: Option<Mode>,
    ) -> Result<Vec<Pinned>> {
        let interfaces = distinct(interfaces)?;
        interfaces.iter().try_for_each(|interface| self.check_unattached(interface.name()))?;
        let notes = self.change(engine, &interfaces, &[], mode)?;
        let open = |interface: &Interface| {
            // A note that names no other interface of the attachment is this one's.
            let others = || interfaces.iter().filter(|other| other.index() != interface.index());
            let is_about =
                |note: &str, it: &Interface| note.split([':', ' ']).next() == Some(it.name());
            let own = notes.iter().filter(|note| !others().any(|other| is_about(note, other)));
            Ok(Pinned::open(self, interface)?.changed(own.cloned().collect()))
        };
        interfaces.iter().map(open).collect()
    }

    /// Swaps an attachment's programs on all its interfaces, so that at each hook a packet is
    /// processed by either the old ones or the new, and adds and removes hooks as the new engine
    /// needs. An engine that was built [`replacing_pinned`](crate::EngineBuilder::replacing_pinned)
    /// keeps its maps and counters. After an error the old programs are still there, and the maps
    /// are as they were.
    pub fn replace(&self, old: &Pinned, engine: &Engine) -> Result<Pinned> {
        let hooks = self.hooks_of(old.attachment)?;
        if !hooks.iter().any(|pinned| pinned.folder.path() == old.path()) {
            let problem = "its programs were replaced or detached meanwhile; try again";
            return Err(Error::new(ErrorKind::Io, problem).about(old.interface().name()));
        }
        let notes = self.change(engine, old.interfaces(), &hooks, old.origin.mode)?;
        Ok(Pinned::open(self, old.interface())?.changed(notes))
    }

    /// Ends the attachment that is pinned here for an interface, and returns whether there was one.
    /// Its maps go with its last interface, except those that are pinned by name.
    pub fn detach(&self, interface: &str) -> Result<bool> {
        let interface = Interface::named(interface)?;
        let folders = Vec::from_iter(self.hooks_on(&interface)?.into_iter().map(|it| it.folder));
        if folders.is_empty() {
            return Ok(false);
        }
        reconciling(&folders, || {
            if folders.len() > 1 {
                folders.iter().try_for_each(|folder| folder.mark_leaving(DETACHED))?;
            }
            folders.iter().try_for_each(PinFolder::unlink)
        })?;
        setup::leave(interface.index()).map(|()| true)
    }

    /// A dry run: fails if attaching is sure to fail. It does not ask any driver.
    #[doc(hidden)]
    pub fn rehearse(engine: &Engine, all: &[Interface], mode: Option<Mode>) -> Result<Vec<Plan>> {
        programs(engine, all, all.len())?;
        all.iter().map(|interface| switch::rehearse(engine, interface, &[], mode)).collect()
    }

    /// The same for a replacement, given the attachment on each of its interfaces.
    #[doc(hidden)]
    pub fn rehearse_replacement(engine: &Engine, all: &[Pinned]) -> Result<Vec<Plan>> {
        let plan = |old: &Pinned| {
            programs(engine, old.interfaces(), all.len())?;
            switch::rehearse(engine, old.interface(), old.hooks(), old.origin.mode)
        };
        all.iter().map(plan).collect()
    }

    /// Goes from the `old` hooks to the engine's, and returns what the user should know.
    fn change(
        &self,
        engine: &Engine,
        interfaces: &[Interface],
        old: &[PinnedHook],
        mode: Option<Mode>,
    ) -> Result<Vec<String>> {
        let (installed, mut setup) = (&engine.installed()?, Setup::pinned());
        let placed: Vec<_> = old.iter().map(|pinned| place(pinned, interfaces)).collect();
        let with_xdp = old.iter().filter(|pinned| pinned.hook == Hook::Xdp).count();
        let programs = programs(engine, interfaces, interfaces.len().max(with_xdp))?;
        let program_at = |hook| programs.iter().find(|it| it.0 == hook).map(|it| &it.1);
        let hooks: Vec<_> = programs.iter().map(|(hook, _)| *hook).collect();
        let targets = self.targets(&hooks, interfaces, (old, &placed), mode)?;
        let leaving = || old.iter().filter(|it| !hooks.contains(&it.hook)).map(|it| &it.folder);
        let folders: Vec<_> =
            targets.iter().map(|it| &it.folder).chain(leaving()).cloned().collect();
        let folder = &|index, hook| {
            let target = targets.iter().find(|it| (it.added_to, it.hook) == (Some(index), hook));
            target.map(|target| target.folder.path().into())
        };
        reconciling(&folders, || {
            let attachment = id_of(&programs[0].1)?;
            for Target { folder, hook, origin, .. } in &targets {
                let Some(program) = program_at(*hook) else { continue };
                let id = id_of(program)?;
                folder.add(program, engine, installed, origin)?;
                folder.join(id, attachment)?;
                (folders.len() > 1).then(|| folder.mark_pending(id)).transpose()?;
            }
            leaving().try_for_each(|folder| folder.mark_leaving(attachment))?;
            let switch = Switch { engine, installed, interfaces, old: &placed, mode, folder };
            Ok(switch.run(&mut setup, || Ok(()))?.1)
        })
    }

    /// The folders of the `hooks` on every interface: those that exist, and then new ones.
    fn targets(
        &self,
        hooks: &[Hook],
        interfaces: &[Interface],
        (old, placed): (&[PinnedHook], &[Placed]),
        mode: Option<Mode>,
    ) -> Result<Vec<Target>> {
        let origin_of = |old: &PinnedHook| old.folder.read(old.info.program).map(|it| it.1);
        let mut targets = Vec::new();
        for pinned in old.iter().filter(|pinned| hooks.contains(&pinned.hook)) {
            let (folder, origin) = (pinned.folder.clone(), origin_of(pinned)?);
            targets.push(Target { folder, hook: pinned.hook, added_to: None, origin });
        }
        let existing = targets.len();
        for interface in interfaces {
            let added_to = Some(interface.index());
            let own = || old.iter().zip(placed).filter(|it| it.1.index == added_to).map(|it| it.0);
            for &hook in hooks.iter().filter(|&&hook| own().all(|it| it.hook != hook)) {
                let origin = match own().next() {
                    Some(pinned) => origin_of(pinned)?,
                    None => {
                        Origin { lost_before: counters::losses(interface, &Losses::new()), mode }
                    }
                };
                let folder = self.new_folder(interface, hook)?;
                targets.push(Target { folder, hook, added_to, origin });
            }
        }
        if targets.len() > existing && placed.iter().any(|it| it.index.is_none()) {
            bail!(
                Unsupported,
                "the attachment also has an interface in another network namespace, where no hook \
                 can be added from here; detach that first"
            );
        }
        Ok(targets)
    }
}

fn place(pinned: &PinnedHook, interfaces: &[Interface]) -> Placed {
    let mode = interfaces.iter().find_map(|interface| pinned.mode_on(interface));
    Placed {
        index: mode.map(|_| pinned.index),
        hook: pinned.hook,
        // The mode in another namespace is not known, and not needed.
        mode: mode.unwrap_or(Mode::Generic),
        holder: pinned.holder.clone(),
        program: pinned.folder.program(pinned.info.program).ok(),
    }
}

/// The one program for each hook of an attachment's `count` interfaces.
fn programs(
    engine: &Engine,
    interfaces: &[Interface],
    count: usize,
) -> Result<Vec<(Hook, ProgramHandle)>> {
    let kernel = engine.attachable()?;
    if count > 1 && kernel.loaded().needs_device() {
        bail!(
            Unsupported,
            "the program reads the driver's metadata, so Linux binds it to one interface; attach \
             it to each by itself, or use {}",
            Remedy::TransientAttachment
        );
    }
    let program = |hook| match (hook, interfaces) {
        (Hook::Xdp, [first, ..]) => {
            kernel.entry_on(first.index()).map_err(|error| error.about(first.name()))
        }
        _ => kernel.program_at(hook),
    };
    kernel.hooks()?.into_iter().map(|hook| Ok((hook, program(hook)?))).collect()
}

/// Runs `work` and then reconciles, which undoes the work unless it has changed the links.
fn reconciling<T>(folders: &[PinFolder], work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (done, reconciled) = (work(), folders.iter().try_for_each(PinFolder::reconcile));
    done.and_then(|value| reconciled.map(|()| value))
}
