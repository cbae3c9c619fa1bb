//! Loads the callbacks of timers.
//!
//! A callback runs long after the packet that set it, so it is a program of its own. That has the
//! same code, and starts in a short function which fetches the map, the key and the value. There is one
//! for each map that the callback may serve, so the analysis knows all three.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use xdplane_object::{Insn, LinkedProgram, ProgramKind, pseudo};

use super::{Environment, LoadedProgram, Options};
use crate::error::LoadError;
use crate::isa::Code;
use crate::runtime::timers::Callback;

/// The callbacks of one linked program.
struct Family<'a> {
    number: u32,
    source: &'a LinkedProgram,
    options: Options,
    is_inherited: bool,
}

impl Environment {
    /// Loads each callback that a program can set, and each that those can.
    pub(super) fn load_callbacks_of(
        &self,
        program: &LoadedProgram,
        options: Options,
    ) -> Result<(), LoadError> {
        static FAMILIES: AtomicU32 = AtomicU32::new(0);
        self.timers.least_delay.fetch_min(program.info.timers.least_delay.unwrap_or(!0), Relaxed);
        let wanted = self.callbacks_set_by(program);
        if wanted.is_empty() {
            return Ok(());
        }
        let (number, source) = (FAMILIES.fetch_add(1, Relaxed), &program.code.source);
        self.timers.families.push((program.id, number));
        self.load_family(&Family { number, source, options, is_inherited: false }, wanted)
    }

    /// Each function that a program may set as a callback, with each map that it may be for.
    fn callbacks_set_by(&self, program: &LoadedProgram) -> Vec<(usize, u32)> {
        let mut all = Vec::new();
        for (&home, map) in program.info.maps.iter().filter_map(|it| Some((it, self.map(*it)?))) {
            let holder = map.definition().inner.as_deref().unwrap_or(map.definition());
            all.extend(program.info.timers.callbacks_for(holder).map(|function| (function, home)));
        }
        all
    }

    fn load_family(
        &self,
        &Family { number: family, source, options, is_inherited }: &Family<'_>,
        mut wanted: Vec<(usize, u32)>,
    ) -> Result<(), LoadError> {
        while let Some((function, home)) = wanted.pop() {
            let is_it =
                |it: &Callback| (it.family, it.function, it.home) == (family, function, home);
            if self.timers.callbacks().any(is_it) {
                continue;
            }
            let mut code = Code::decode(source.clone(), |index| self.map_or_reason(index))?;
            let is_inner = self.map(home).is_some_and(|map| map.definition().kind.holds_maps());
            code.enter_at_callback(function, home, is_inner);
            // The type has decided which helpers it may call. With no packet, it needs no socket buffer.
            let kind = std::mem::replace(&mut code.source.kind, ProgramKind::Unknown);
            let loaded = LoadedProgram::from_code(code, self, options, true)?;
            let program = loaded.id;
            self.timers.families.push((program, family));
            let callback = Callback { family, function, kind, home, program, is_inherited };
            self.timers.callbacks.push(callback);
            wanted.extend(self.callbacks_set_by(&loaded));
        }
        Ok(())
    }

    /// Loads the callbacks of an environment that this one replaces, so that their timers go on
    /// calling the old code, as in Linux. Returns the name of each that cannot be loaded, and why.
    ///
    /// `lasts` says whether an old map outlives the old programs. `translate` finds or adds the
    /// counterpart of an old map. Both take the map's old index.
    pub fn inherit_callbacks(
        &self,
        old: &Self,
        options: Options,
        lasts: impl Fn(u32) -> bool,
        mut translate: impl FnMut(u32) -> u32,
    ) -> Vec<(String, LoadError)> {
        // The old programs may yet set any of their own.
        let is_needed = |it: &&Callback| lasts(it.home) && (!it.is_inherited || old.uses(it));
        let needed = Vec::from_iter(old.timers.callbacks().filter(is_needed));
        let (mut moved, mut unreached, mut failures) = (BTreeMap::new(), None, Vec::new());
        for &Callback { family, function, kind, home, program, .. } in needed {
            let Some(loaded) = old.program(program) else { continue };
            let relatives = old.timers.callbacks().filter(|it| it.family == family);
            for &map in
                relatives.filter_map(|it| old.program(it.program)).flat_map(|it| &it.info.maps)
            {
                moved.entry(map).or_insert_with(|| translate(map));
            }
            let mut source = LinkedProgram { kind, ..loaded.code.source.clone() };
            for insn in source.insns.iter_mut().filter(|insn| names_map(insn)) {
                let missing = || self.add_map(Err("a map of a program that was replaced".into()));
                let index = moved.get(&(insn.imm as u32)).copied();
                insn.imm = index.unwrap_or_else(|| *unreached.get_or_insert_with(missing)) as i32;
            }
            let family = Family { number: family, source: &source, options, is_inherited: true };
            if let Err(error) = self.load_family(&family, vec![(function, moved[&home])]) {
                failures.push((loaded.code.function_name(function).into(), error));
            }
        }
        failures
    }

    /// Whether some timer has this callback.
    fn uses(&self, callback: &Callback) -> bool {
        let maps = self.timers.maps.iter().filter(|&(_, &index)| callback.serves(index, self));
        let mut timers = maps.filter_map(|(_, &index)| self.map(index)?.timers());
        timers.any(|timers| timers.have_callback(callback.id()))
    }
}

fn names_map(insn: &Insn) -> bool {
    insn.code == Insn::LDDW && matches!(insn.src, pseudo::LOAD_MAP | pseudo::LOAD_MAP_VALUE)
}
