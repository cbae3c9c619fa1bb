//! Decides which programs of each object run, and on which hooks.

use std::collections::BTreeSet;

use xdplane_abi::remedy::Remedy;
use xdplane_object::{Insn, ProgramKind, Slot, XdpAttach, pseudo};

use super::chain::ProgramChoice;
use crate::object::needs_hook;
use crate::types::{bail, list};
use crate::{EngineBuilder, Hook, Result};

impl EngineBuilder {
    /// Runs a function on a hook, in addition to the object's other programs. This places a tc
    /// program whose section gives no direction, and overrides a section that does.
    ///
    /// An engine with tc programs is a host's pipeline. An incoming packet meets XDP and, if that
    /// passes it, the tc ingress programs. An outgoing packet meets the tc egress programs. Those on
    /// one tc hook run in the order given, until one returns something other than -1. Programs from
    /// one object share its maps.
    ///
    /// ```no_run
    /// use xdplane::{Direction, Engine, Hook, Object, Verdict};
    ///
    /// # let (request, reply) = ([0; 60], [0; 60]);
    /// let firewall = Engine::builder(&Object::open("firewall.o")?);
    /// let mut engine = firewall.hook("open_flow", Hook::TcEgress).build()?;
    /// assert_eq!(engine.run_in(Direction::Egress, request)?.code(), Some(0));
    /// assert_eq!(engine.run_in(Direction::Ingress, reply)?.verdict(), Verdict::Pass);
    /// # Ok::<(), xdplane::Error>(())
    /// ```
    pub fn hook(mut self, function: impl Into<String>, hook: Hook) -> Self {
        let placed = (function.into(), hook);
        let has_it = |choice: &ProgramChoice| choice.object.choose(&placed.0).is_ok();
        // If no object has it, the last one reports that.
        let (is_known, last) = (self.programs.iter().any(has_it), self.programs.len() - 1);
        for (position, choice) in self.programs.iter_mut().enumerate() {
            if has_it(choice) || !is_known && position == last {
                choice.hooks.push(placed.clone());
            }
        }
        self
    }

    /// The programs to check in a single object: those that are named, or else all.
    pub(crate) fn candidates(&self) -> Result<Vec<String>> {
        let [choice] = &self.programs[..] else {
            bail!(BadArgument, "take its programs one at a time");
        };
        let programs = &choice.object.parsed.programs;
        let runnable = |&index: &usize| programs[index].kind != ProgramKind::Other;
        let mut indices: Vec<_> = (0..programs.len()).filter(runnable).collect();
        if choice.function.is_some() || indices.is_empty() {
            indices = choice.select()?.into_iter().map(|(program, _)| program).collect();
        }
        Ok(indices.into_iter().map(|index| programs[index].name.clone()).collect())
    }

    /// Runs one function and no other, on the hook that it was given, if any.
    pub(crate) fn alone(&self, function: &str) -> Self {
        let mut builder = self.clone().program(function);
        let ProgramChoice { object, hooks, .. } = builder.latest();
        hooks.retain(|(name, _)| object.choose(name).ok() == object.choose(function).ok());
        builder
    }

    /// Gives the programs of a single object the types that their hooks imply.
    pub(crate) fn type_hooked(&self, object: &mut xdplane_object::Object) -> Result<()> {
        let choice = &self.programs[0];
        let given = choice.given_hooks().map_err(|error| error.about(self.subject()))?;
        let tc = given.iter().filter(|(_, hook)| hook.is_tc()).map(|&(program, _)| program);
        object.programs.clone_from(&choice.object.parsed.programs);
        type_as_tc(object, &Vec::from_iter(tc), true);
        Ok(())
    }

    /// What was assumed or left out for lack of a direction. An attachment assumes nothing.
    pub(super) fn direction_notes(&self) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for choice in self.programs.iter().filter(|_| !self.is_trial) {
            let mut undirected = choice.undirected();
            let Some(function) = &choice.function else {
                // Any of them may be meant as the target of a tail call.
                let maps = &choice.object.parsed.maps;
                let is_plain =
                    choice.hooks.is_empty() && !maps.iter().any(|it| it.kind.holds_programs());
                undirected.retain(|_| is_plain);
                notes.extend(undirected.first().map(|first| {
                    format!(
                        "tc programs whose sections give no direction do not run: {}; {} or \
                         tc-egress adds one",
                        list(undirected.iter().copied()),
                        Remedy::Hook.with(first).with(Hook::TcIngress)
                    )
                }));
                continue;
            };
            let name = &choice.object.parsed.programs[choice.object.choose(function)?].name;
            match undirected.contains(&name.as_str()) {
                true if self.is_attachable() => bail!(BadArgument, "{}", needs_hook(name)),
                true => notes.push(format!(
                    "the section of `{name}` gives no direction, so it runs on incoming packets; {} \
                     runs it on outgoing ones",
                    Remedy::Hook.with(name).with(Hook::TcEgress)
                )),
                false => {}
            }
        }
        Ok(notes)
    }
}

impl ProgramChoice {
    /// The programs that run, each with its hook, in the order that they run on each hook.
    pub fn select(&self) -> Result<Vec<(usize, Hook)>> {
        let (given, programs) = (self.given_hooks()?, &self.object.parsed.programs);
        let is_free = |&index: &usize| given.iter().all(|&(program, _)| program != index);
        let mut selected = Vec::new();
        if let Some(name) = &self.function {
            let named = Some(self.object.choose(name)?).filter(is_free);
            selected.extend(named.map(|index| match &programs[index] {
                spec if spec.kind.is_tc() => (index, spec.tc_hook().unwrap_or(Hook::TcIngress)),
                _ => (index, Hook::Xdp),
            }));
        } else {
            let directed = (0..programs.len()).filter(is_free);
            let directed = directed.filter(|&index| !self.object.is_tail_call_target(index));
            selected.extend(directed.filter_map(|index| Some((index, programs[index].tc_hook()?))));
            let main = self.default_program(&given)?;
            // A cgroup's program, or one that follows a redirect, has no place in a pipeline.
            selected.retain(|_| main.is_none_or(|main| suits_interface(programs[main].kind)));
            selected.splice(..0, main.map(|main| (main, Hook::Xdp)));
        }
        selected.extend(given);
        let others: Vec<_> = selected.iter().filter(|(_, hook)| !hook.is_tc()).collect();
        match others[..] {
            [] if selected.is_empty() => Err(self.object.nothing_to_run()),
            [&(first, _), &(second, _), ..] => bail!(
                BadArgument,
                "`{}` and `{}` cannot both be its XDP program; give each as a program of a chain",
                programs[first].name,
                programs[second].name
            ),
            [&(main, _)] if selected.len() > 1 && !suits_interface(programs[main].kind) => bail!(
                BadArgument,
                "`{}` is in SEC(\"{}\"), so it cannot run in a pipeline with tc programs",
                programs[main].name,
                programs[main].section
            ),
            _ => Ok(selected),
        }
    }

    fn given_hooks(&self) -> Result<Vec<(usize, Hook)>> {
        let mut given: Vec<(usize, Hook)> = Vec::new();
        for (name, hook) in &self.hooks {
            let index = self.object.choose(name)?;
            let spec = &self.object.parsed.programs[index];
            let suits = match spec.kind {
                ProgramKind::Unknown => {
                    given.iter().all(|it| it.0 != index || it.1.is_tc() == hook.is_tc())
                }
                kind if hook.is_tc() => kind.is_tc(),
                kind => suits_interface(kind),
            };
            if !suits {
                let (name, section) = (&spec.name, &spec.section);
                bail!(BadArgument, "`{name}` is in SEC(\"{section}\"), so it cannot run at {hook}");
            }
            if !given.contains(&(index, *hook)) {
                given.push((index, *hook));
            }
        }
        Ok(given)
    }

    /// The program that is not for tc, where none is named.
    fn default_program(&self, given: &[(usize, Hook)]) -> Result<Option<usize>> {
        let object = &self.object.parsed;
        let is_candidate = |&index: &usize| match object.programs[index].kind {
            kind if kind == ProgramKind::Other || kind.is_tc() => false,
            _ if given.is_empty() => true,
            _ if given.iter().any(|&(program, hook)| program == index || !hook.is_tc()) => false,
            // Without types, another free-form section of such an object is more likely for tc.
            ProgramKind::Unknown => object.btf.is_some() && !self.object.is_tail_call_target(index),
            kind => suits_interface(kind),
        };
        self.object.default_among(&Vec::from_iter((0..object.programs.len()).filter(is_candidate)))
    }

    /// The tc programs that neither a section nor the builder has placed.
    fn undirected(&self) -> Vec<&str> {
        let given = self.given_hooks().unwrap_or_default();
        let programs = self.object.parsed.programs.iter().enumerate();
        let programs = programs.filter(|(index, _)| given.iter().all(|it| it.0 != *index));
        let programs = programs.filter(|(_, spec)| spec.kind.is_tc() && spec.tc_hook().is_none());
        programs.map(|(_, spec)| spec.name.as_str()).collect()
    }
}

fn suits_interface(kind: ProgramKind) -> bool {
    matches!(kind, ProgramKind::Xdp { attach: XdpAttach::Device, .. } | ProgramKind::Unknown)
}

/// Gives the type tc to the programs of unknown type that run as such: the `entries`, and those
/// that their program arrays hold. Without an XDP program, any other can only be a target too.
pub(super) fn type_as_tc(object: &mut xdplane_object::Object, entries: &[usize], has_xdp: bool) {
    let mut pending = if has_xdp { entries.to_vec() } else { (0..object.programs.len()).collect() };
    let mut seen = BTreeSet::new();
    while let Some(index) = pending.pop() {
        if object.programs[index].kind == ProgramKind::Unknown {
            object.programs[index].kind = ProgramKind::TC;
        }
        if !has_xdp || !seen.insert(index) {
            continue;
        }
        let insns = object.link(index).map(|linked| linked.insns).unwrap_or_default();
        let maps = insns.iter().filter(|it| (it.code, it.src) == (Insn::LDDW, pseudo::LOAD_MAP));
        let slots = maps.filter_map(|it| object.maps.get(it.imm as usize)).flat_map(|it| &it.slots);
        pending.extend(slots.filter_map(|&(_, slot)| match slot {
            Slot::Program(target) => Some(target),
            Slot::Map(_) => None,
        }));
    }
}
