//! Puts an engine's programs on every hook of some interfaces, or on none.
//!
//! Linux changes one hook at a time, so the order matters. Hooks are added first, from egress to
//! XDP, so that a firewall tracks requests before it starts to drop replies. Then the programs are
//! swapped, XDP first because its driver may refuse. Hooks are removed last, as that cannot be
//! undone. `pins/recovery.rs` relies on this order.

use std::path::PathBuf;
use std::sync::Arc;

use xdplane_kernel::ProgramHandle;

use super::holder::{self, Holder};
use super::setup::Setup;
use super::{HookProgram, Interface, Mode, warnings, xdp};
use crate::engine::{Installed, commit};
use crate::{Engine, Hook, Result};

/// The program on one hook of one interface.
#[derive(Clone, Debug)]
pub(super) struct Placed {
    /// `None` if the interface is in another network namespace.
    pub index: Option<u32>,
    pub hook: Hook,
    pub mode: Mode,
    pub holder: Arc<Holder>,
    /// `None` if it cannot be opened, and so cannot be put back.
    pub program: Option<ProgramHandle>,
}

/// A change from the `old` programs, if there are any, to an engine's.
pub(super) struct Switch<'a> {
    pub engine: &'a Engine,
    pub installed: &'a Installed,
    pub interfaces: &'a [Interface],
    pub old: &'a [Placed],
    /// The mode for the hooks that are added.
    pub mode: Option<Mode>,
    /// Where to pin a hook that is added to the interface with an index.
    pub folder: &'a dyn Fn(u32, Hook) -> Option<PathBuf>,
}

impl Switch<'_> {
    /// Returns all that is attached afterwards, and what the user should know. If it fails, or
    /// `finish` does, the old programs are on every hook.
    pub fn run(
        &self,
        setup: &mut Setup,
        finish: impl FnOnce() -> Result<()>,
    ) -> Result<(Vec<Placed>, Vec<String>)> {
        let (hooks, mut notes) = (self.engine.attachable()?.hooks()?, Vec::new());
        let (staying, leaving): (Vec<_>, Vec<_>) =
            self.old.iter().partition(|old| hooks.contains(&old.hook));
        let successors = staying.iter().map(|old| self.successor(old, setup));
        let mut all = successors.collect::<Result<Vec<_>>>()?;
        all.sort_by_key(|placed| placed.hook);
        let vacancies = self.vacancies(&hooks)?;
        let undo = |added: &Vec<Placed>| {
            for Placed { holder, program, .. } in &staying {
                program.iter().for_each(|program| _ = holder.update(program));
            }
            added.iter().rev().for_each(|it| _ = it.holder.withdraw(self.folder_of(it).as_deref()));
        };
        let switch = || {
            let mut added = Vec::new();
            let made = vacancies.iter().try_for_each(|&(interface, hook, mode)| {
                self.add(interface, hook, mode, setup, &mut notes).map(|it| added.push(it))
            });
            let done = made
                .and_then(|()| added.iter().try_for_each(|placed| self.keep(placed)))
                .and_then(|()| all.iter().try_for_each(update));
            done.inspect_err(|_| undo(&added)).map(|()| added)
        };
        let added = commit(&[self.engine], switch, undo)?;
        finish().inspect_err(|_| undo(&added))?;
        setup.commit();
        notes.extend(leaving.into_iter().filter_map(|old| self.remove(old, setup)));
        notes.extend(setup.take_notes());
        all.extend(added);
        all.sort_by_key(|placed| placed.hook);
        for placed in &all {
            let Some(interface) = self.interface_of(placed) else { continue };
            let own = placed.holder.describe(placed.hook, placed.mode).into_iter();
            notes.extend(own.flat_map(|own| warnings::about_neighbours(interface, &own)));
            notes.extend(warnings::at_start(self.engine, self.installed, interface, placed.mode));
        }
        let is_first = |at: &usize| !notes[..*at].contains(&notes[*at]);
        Ok((all, (0..notes.len()).filter(is_first).map(|at| notes[at].clone()).collect()))
    }

    fn interface_of(&self, placed: &Placed) -> Option<&Interface> {
        self.interfaces.iter().find(|interface| Some(interface.index()) == placed.index)
    }

    fn folder_of(&self, placed: &Placed) -> Option<PathBuf> {
        (self.folder)(placed.index?, placed.hook)
    }

    /// Prepares a hook that stays for its new program.
    fn successor(&self, old: &Placed, setup: &mut Setup) -> Result<Placed> {
        let program = match self.interface_of(old).filter(|_| old.hook == Hook::Xdp) {
            Some(interface) => setup.prepare(self.engine, self.installed, interface, old.mode),
            None => self.engine.attachable()?.program_at(old.hook),
        };
        Ok(Placed { program: Some(program?), ..old.clone() })
    }

    /// The hooks to add, in order, each with its mode. It fails before any is added if it can.
    fn vacancies(&self, hooks: &[Hook]) -> Result<Vec<(&Interface, Hook, Option<Mode>)>> {
        let mut vacancies = Vec::new();
        for &hook in hooks.iter().rev() {
            for interface in self.interfaces {
                let place = (Some(interface.index()), hook);
                if self.old.iter().all(|old| (old.index, old.hook) != place) {
                    vacancies.push((interface, hook, mode_for(interface, hook, self.mode)?));
                }
            }
        }
        Ok(vacancies)
    }

    fn add(
        &self,
        interface: &Interface,
        hook: Hook,
        mode: Option<Mode>,
        setup: &mut Setup,
        notes: &mut Vec<String>,
    ) -> Result<Placed> {
        let (name, index) = (interface.name(), interface.index());
        let (holder, mode, program) = match mode.filter(|mode| mode.is_for_tc()) {
            None => {
                let (xdp, program) = setup.attach(self.engine, self.installed, interface, mode)?;
                notes.extend(xdp.notes);
                (Holder::Link(xdp.link), xdp.mode, program)
            }
            Some(mode) => {
                let program = self.engine.attachable()?.program_at(hook)?;
                let had_qdisc = mode == Mode::Tcx || interface.has_clsact();
                let folder = (self.folder)(index, hook);
                let holder = Holder::for_tc(&program, interface, (hook, mode), folder.as_deref());
                let holder = holder.map_err(|error| error.about(hook).about(name))?;
                setup.include(index);
                notes.extend((!had_qdisc && interface.has_clsact()).then(|| {
                    format!("{name}: it has a clsact qdisc until xdplane leaves, for the filters")
                }));
                (holder, mode, program)
            }
        };
        Ok(Placed { index: Some(index), hook, mode, holder: holder.into(), program: Some(program) })
    }

    fn keep(&self, placed: &Placed) -> Result<()> {
        let keep = |program| placed.holder.keep(program, self.folder_of(placed).as_deref());
        placed.program.iter().try_for_each(keep)
    }

    /// The new programs are running by now, so a failure is only reported.
    fn remove(&self, old: &Placed, setup: &mut Setup) -> Option<String> {
        let removed = old.holder.detach().and_then(|()| match (old.hook, old.index) {
            (Hook::Xdp, Some(index)) => setup.leave_xdp(index),
            _ => Ok(()),
        });
        let interface = self.interface_of(old)?;
        let name = interface.name();
        match removed {
            Err(error) => Some(format!("{name}: {} is not fully removed: {error}", old.hook)),
            Ok(()) => (old.mode == Mode::Clsact && !interface.has_clsact())
                .then(|| format!("{name}: the clsact qdisc that xdplane had added is removed")),
        }
    }
}

fn update(Placed { index, hook, holder, program, .. }: &Placed) -> Result<()> {
    program.iter().try_for_each(|program| match (hook, &**holder, index) {
        (Hook::Xdp, Holder::Link(link), Some(index)) => xdp::update(link, program, *index),
        _ => holder.update(program).map_err(|error| error.about(hook)),
    })
}

/// The mode in which to add a hook, unless something is in the way. For XDP, `None` leaves it to
/// the driver.
fn mode_for(interface: &Interface, hook: Hook, asked: Option<Mode>) -> Result<Option<Mode>> {
    if hook.is_tc() {
        let mode = holder::tc_mode(interface, hook, asked);
        return mode.map(Some).map_err(|error| error.about(interface.name()));
    }
    let now = Interface::at(interface.index())?;
    now.as_ref().map_or(Ok(()), Interface::check_vacant)?;
    Ok(asked.filter(|mode| !mode.is_for_tc()))
}

/// A dry run: fails if a switch from the `present` programs is sure to fail, and changes nothing.
/// Returns the hooks that would be in use, each with its mode if that is known.
pub(super) fn rehearse(
    engine: &Engine,
    interface: &Interface,
    present: &[HookProgram],
    asked: Option<Mode>,
) -> Result<Vec<(Hook, Option<Mode>)>> {
    let plan = |hook: Hook| {
        let mode = match present.iter().find(|program| program.hook == hook) {
            Some(program) => Some(program.mode),
            None => mode_for(interface, hook, asked)?,
        };
        (hook == Hook::Xdp).then(|| Setup::rehearse(engine, interface, mode)).transpose()?;
        Ok((hook, mode))
    };
    engine.attachable()?.hooks()?.into_iter().map(plan).collect()
}
