//! Prepares interfaces for an engine's programs, and restores them afterwards.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use xdplane_abi::remedy::Remedy;
use xdplane_io::host::{self, Promiscuous, Setting};
use xdplane_kernel::ProgramHandle;

use super::nic_settings::{self, Changes, Reader};
use super::redirect_targets::{self, DummyPrograms};
use super::xdp::{self, XdpHook};
use super::{Interface, Mode, clsact, requirements};
use crate::engine::Installed;
use crate::types::bail;
use crate::{Engine, Error, Result};

const READS_METADATA: &str = "the program reads the driver's metadata, such as the packet's hash";
const IS_OUTPUT: &str = "another attachment redirects to it natively, and would lose those packets";

/// All that an attachment changes on interfaces, besides putting its programs there.
///
/// Dropping it undoes the changes that have not been [committed](Self::commit). Unless it is
/// [pinned](Self::pinned), it undoes the rest too, so drop it after the programs have been
/// detached.
#[derive(Debug, Default)]
pub(super) struct Setup {
    changes: Changes,
    dummies: DummyPrograms,
    promiscuous: BTreeMap<u32, Option<Promiscuous>>,
    /// The interfaces that have become promiscuous since the last commit.
    newly_promiscuous: Vec<u32>,
    /// The interfaces that have the programs, each with the outputs of its native redirects.
    inputs: BTreeMap<u32, BTreeSet<u32>>,
    is_dry_run: bool,
    /// In another namespace, the ifindexes would mean different interfaces.
    namespace: Option<u64>,
}

struct ModeChoice {
    mode: Option<Mode>,
    /// Why generic mode will not do.
    needs_native: Option<&'static str>,
    /// Why native mode will not do.
    obstacle: Option<Error>,
}

impl Setup {
    pub fn transient() -> Self {
        let mut this = Self::default();
        this.namespace = host::namespace_id().ok();
        this
    }

    /// For a pinned attachment, whose end calls [`leave`].
    pub fn pinned() -> Self {
        let mut this = Self::transient();
        this.dummies.is_pinned = true;
        this
    }

    /// Attaches an engine's XDP programs to one more interface, and returns the attached program.
    pub fn attach(
        &mut self,
        engine: &Engine,
        installed: &Installed,
        interface: &Interface,
        asked: Option<Mode>,
    ) -> Result<(XdpHook, ProgramHandle)> {
        let (index, name) = (interface.index(), interface.name());
        let about = |error: Error| error.about(name);
        let interface = &Interface::at(index)?.unwrap_or_else(|| interface.clone());
        let own_dummy = self.dummies.take(index);
        self.inputs.insert(index, BTreeSet::new());
        let is_output = own_dummy.is_some() || interface.dummy().is_some();
        let choice = self.choose_mode(engine, installed, interface, asked, is_output);
        let ModeChoice { mode, needs_native, obstacle } = choice.map_err(about)?;
        let program = engine.attachable()?.entry_on(index).map_err(about)?;
        self.adjust(engine, interface).map_err(about)?;
        let hook = match own_dummy {
            Some(link) => xdp::update(&link, &program, index).map(|()| XdpHook {
                link,
                mode: Mode::Native,
                notes: Vec::new(),
            }),
            None => nic_settings::recording_offloads(interface, || {
                XdpHook::new(&program, interface, mode)
            }),
        };
        let mut hook = hook.map_err(|error| match needs_native {
            Some(why) => error.followed_by(format!("; native mode is needed, as {why}")),
            None => error,
        })?;
        let mut adjusted = self.adjust_to_mode(engine, interface, hook.mode).map_err(about);
        if hook.mode == Mode::Generic {
            self.inputs.insert(index, BTreeSet::new());
            adjusted = adjusted.and_then(|()| self.dummies.keep_only(&self.inputs));
        }
        adjusted.inspect_err(|_| _ = hook.link.detach())?;
        let fallback = obstacle
            .map(|why| format!("{name}: using generic mode, which is slower, because {why}"));
        hook.notes.extend(fallback.into_iter().chain(self.take_notes()));
        Ok((hook, program))
    }

    /// Records that an interface has tc programs, which need no change to it.
    pub fn include(&mut self, index: u32) {
        self.inputs.entry(index).or_default();
    }

    /// Call when a replacement has left an interface with only tc programs. It stays promiscuous.
    pub fn leave_xdp(&mut self, index: u32) -> Result<()> {
        self.inputs.insert(index, BTreeSet::new());
        let restored = nic_settings::restore_except(index, &[Setting::Promiscuous]);
        restored.and(self.dummies.keep_only(&self.inputs)).and(redirect_targets::reconcile())
    }

    /// Prepares an interface for a replacement, and returns the program to attach.
    pub fn prepare(
        &mut self,
        engine: &Engine,
        installed: &Installed,
        interface: &Interface,
        mode: Mode,
    ) -> Result<ProgramHandle> {
        let about = |error: Error| error.about(interface.name());
        self.choose_mode(engine, installed, interface, Some(mode), false)
            .map_err(|error| about(error.followed_by(" in a new attachment")))?;
        let program = engine.attachable()?.entry_on(interface.index()).map_err(about)?;
        self.adjust(engine, interface).map_err(about)?;
        self.adjust_to_mode(engine, interface, mode).map_err(about).map(|()| program)
    }

    /// A dry run: fails if attaching is sure to fail, and changes nothing.
    pub fn rehearse(engine: &Engine, interface: &Interface, asked: Option<Mode>) -> Result<()> {
        let (mut this, installed) = (Self::default(), engine.installed()?);
        this.is_dry_run = true;
        let is_output = interface.dummy().is_some();
        let choice = this.choose_mode(engine, &installed, interface, asked, is_output);
        choice.map(drop).map_err(|error| error.about(interface.name()))
    }

    /// Weighs the mode that was asked for against what requires native mode and what rules it out.
    fn choose_mode(
        &mut self,
        engine: &Engine,
        installed: &Installed,
        interface: &Interface,
        asked: Option<Mode>,
        is_output: bool,
    ) -> Result<ModeChoice> {
        let reads_metadata = engine.attachable()?.loaded().needs_device();
        let needs_native =
            reads_metadata.then_some(READS_METADATA).or(is_output.then_some(IS_OUTPUT));
        let obstacle = match asked {
            Some(Mode::Generic) => None,
            _ => self.allow_native(engine, installed, interface).err(),
        };
        Ok(ModeChoice {
            mode: choose(asked, needs_native, obstacle.as_ref())?,
            needs_native,
            obstacle,
        })
    }

    /// Fails if the programs would lose packets in native mode.
    fn allow_native(
        &mut self,
        engine: &Engine,
        installed: &Installed,
        interface: &Interface,
    ) -> Result<()> {
        let mut outputs = requirements::outputs(installed);
        outputs.extend(engine.attachable()?.loaded().pending_interfaces());
        if requirements::may_bounce(&engine.object) {
            interface.check_xdp_queues()?;
        }
        if requirements::forwards(&engine.object) {
            // An output is most often the input of the other direction.
            let others = outputs.iter().filter_map(|&index| Interface::at(index).ok()?);
            let mut all = [interface.clone()].into_iter().chain(others);
            if let Some(bond) = all.find(Interface::delegates_xdp) {
                bail!(
                    Unsupported,
                    "{} runs a native program on its ports, whose packets `forward` would drop",
                    bond.name()
                );
            }
        }
        self.open_outputs(interface.index(), outputs)
    }

    /// Tries every output, even after an error.
    fn open_outputs(&mut self, input: u32, outputs: BTreeSet<u32>) -> Result<()> {
        let open = |&index: &u32| match Interface::at(index)? {
            Some(output) => output.check_xdp_queues().and_then(|()| match self.is_dry_run {
                true => redirect_targets::check(input, &output),
                false => self.dummies.open(input, &output),
            }),
            None => Ok(()),
        };
        let opened = outputs.iter().map(open).fold(Ok(()), Result::and);
        self.inputs.insert(input, outputs);
        opened
    }

    fn adjust(&mut self, engine: &Engine, interface: &Interface) -> Result<()> {
        if requirements::may_send(&engine.object) {
            self.changes.keep_vlan_tags(interface, Reader::Program)?;
        }
        if requirements::forwards(&engine.object) {
            self.set_promiscuous(interface)
        } else {
            Ok(())
        }
    }

    fn adjust_to_mode(&mut self, engine: &Engine, interface: &Interface, mode: Mode) -> Result<()> {
        let sends_joined = mode == Mode::Generic && requirements::may_send(&engine.object);
        if sends_joined { self.changes.disable_gro(interface) } else { Ok(()) }
    }

    pub fn set_promiscuous(&mut self, interface: &Interface) -> Result<()> {
        if self.dummies.is_pinned {
            return self.changes.set_promiscuous(interface);
        }
        if !self.promiscuous.contains_key(&interface.index()) {
            self.promiscuous.insert(interface.index(), self.changes.hold_promiscuous(interface)?);
            self.newly_promiscuous.push(interface.index());
        }
        Ok(())
    }

    /// Keeps dummies on exactly the outputs that are in the devmaps now, or in `next`.
    pub fn follow<'a>(
        &mut self,
        installed: &Installed,
        next: impl IntoIterator<Item = u32>,
        interfaces: impl IntoIterator<Item = (&'a Interface, Mode)>,
    ) -> Result<()> {
        let mut outputs = requirements::outputs(installed);
        outputs.extend(next);
        let open = |(interface, mode): (&Interface, Mode)| {
            let outputs = if mode == Mode::Native { outputs.clone() } else { BTreeSet::new() };
            self.open_outputs(interface.index(), outputs).map_err(|error| {
                let problem =
                    format!("{error}; attach with {} to send packets there", Remedy::GenericMode);
                Error::new(error.kind(), problem).about(interface.name())
            })
        };
        let opened = interfaces.into_iter().map(open).fold(Ok(()), Result::and);
        self.dummies.keep();
        opened.and(self.dummies.keep_only(&self.inputs))
    }

    /// What the user should know of the changes, one sentence each.
    pub fn take_notes(&mut self) -> Vec<String> {
        mem::take(&mut self.changes.notes)
    }

    /// Makes the changes so far last as long as the programs.
    pub fn commit(&mut self) {
        self.changes.keep();
        self.dummies.keep();
        self.newly_promiscuous.clear();
    }

    /// Undoes the changes to settings since the last commit.
    pub fn abort(&mut self) {
        self.changes.undo();
        self.changes.notes.clear();
        self.dummies.undo();
        self.newly_promiscuous.drain(..).for_each(|index| _ = self.promiscuous.remove(&index));
    }

    /// Call when the programs have left one of the interfaces.
    pub fn forget(&mut self, index: u32) -> Result<()> {
        self.inputs.remove(&index);
        self.promiscuous.remove(&index);
        self.dummies.keep_only(&self.inputs).and(leave(index))
    }
}

impl Drop for Setup {
    /// A setting that cannot be restored stays recorded, for the next command to retry.
    fn drop(&mut self) {
        if self.is_dry_run || host::namespace_id().ok() != self.namespace {
            return;
        }
        self.abort();
        if self.dummies.is_pinned {
            let _ = redirect_targets::reconcile();
            return;
        }
        while let Some(&index) = self.inputs.keys().next() {
            let _ = self.forget(index);
        }
    }
}

impl Interface {
    /// Restores the settings that xdplane changed for programs which something else has since
    /// detached, and removes their clsact filters. Returns whether there were any.
    pub fn restore(&self) -> Result<bool> {
        let had_filters = clsact::tidy(self.index())?;
        leave(self.index())?;
        Ok(had_filters
            || self.link.is_changed()
                && Self::at(self.index())?.is_some_and(|now| !now.link.is_changed()))
    }
}

/// Call after detaching a program. It restores the interface's settings unless another program has
/// arrived, gives it back any dummy that it needs, and removes the dummies of its outputs.
pub(super) fn leave(index: u32) -> Result<()> {
    let is_vacant =
        Interface::at(index)?.is_some_and(|it| it.link.xdp.is_empty() || it.dummy().is_some());
    let restored = if is_vacant { nic_settings::restore(index) } else { Ok(()) };
    restored.and(redirect_targets::reconcile())
}

/// The mode to ask Linux for, given what requires native mode and what rules it out.
fn choose(
    asked: Option<Mode>,
    needs_native: Option<&str>,
    obstacle: Option<&Error>,
) -> Result<Option<Mode>> {
    let problem = match (asked, needs_native, obstacle) {
        (Some(Mode::Generic), Some(why), _) => {
            format!("generic mode will not do, as {why}; use {}", Remedy::NativeMode)
        }
        (_, Some(why), Some(obstacle)) => {
            format!("native mode is needed, as {why}, but {obstacle}")
        }
        (Some(Mode::Native), None, Some(obstacle)) => {
            format!("{obstacle}; use {}", Remedy::GenericMode)
        }
        (None, None, Some(_)) => return Ok(Some(Mode::Generic)),
        (None, Some(_), None) => return Ok(Some(Mode::Native)),
        _ => return Ok(asked),
    };
    bail!(Unsupported, "{problem}")
}
