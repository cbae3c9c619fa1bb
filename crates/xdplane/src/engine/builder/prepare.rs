//! From a builder's choices to one object that has them all, before anything is created.

use std::collections::BTreeSet;

use xdplane_abi::MapType;
use xdplane_abi::remedy::Remedy;
use xdplane_kernel::Refusal;
use xdplane_object::chain::Packing;
use xdplane_object::{MapSpec, Object, Sizing};

use super::{Named, Setting};
use crate::map::sizes;
use crate::object::{find_map, kernel_types, unknown_name};
use crate::{EngineBuilder, Error, ErrorKind, Result};

/// A builder's programs, joined and configured.
#[derive(Clone, Debug)]
pub(crate) struct Prepared {
    /// Its `members` describe the programs, a lone one too.
    pub object: Object,
    /// The program to run. A chain has one only once it is wrapped.
    pub entry: usize,
    /// The maps that declare no size.
    pub sized_by_default: Vec<u32>,
    /// The maps that are not to be carried over: as asked, or because the map file lists them.
    pub fresh: BTreeSet<usize>,
    /// The settings of globals, under the names that they have in `object`.
    globals: Vec<(String, Setting)>,
}

impl EngineBuilder {
    /// Joins the programs, sizes their maps and sets their globals.
    pub(crate) fn prepare(&self) -> Result<Prepared> {
        let about = |error: Error| error.about(self.subject());
        let mut object = self.join()?;
        object.target = kernel_types::target(self.btf.as_ref());
        xdplane_kernel::read_kconfig(&mut object);
        self.shape_maps(&mut object, None).map_err(about)?;
        super::byte_order::attach(&mut object);
        // On real traffic a map has the size that it is given, as under any other loader.
        let is_offline = self.arena.is_none() && !self.is_attachable() && !self.is_trial;
        let mut fresh = BTreeSet::new();
        if let Some(file) = &self.maps {
            file.restore_sizes(&mut object, is_offline);
            file.restore_globals(&mut object)?;
            fresh.extend(file.names().filter_map(|name| object.map_index(name)));
        }
        let mut globals = Vec::new();
        for named in &self.settings {
            let owner = object.members.iter().find(|member| Some(member.position) == named.owner);
            let name = owner.map_or_else(|| named.name.clone(), |owner| owner.qualify(&named.name));
            match named.setting {
                Setting::FreshMap => _ = fresh.insert(find_map(&object, &name).map_err(about)?),
                Setting::MapSize(_) | Setting::InnerSize(_) | Setting::InnerMap(_) => {}
                _ => globals.push((name, named.setting.clone())),
            }
        }
        let sizing = if is_offline { Sizing::Guessed } else { Sizing::Declared };
        let maps = (0..).zip(&mut object.maps);
        let sized =
            maps.filter_map(|(index, spec)| sizes::give_default(spec, sizing).then_some(index));
        let (sized_by_default, entry) = (sized.collect(), object.members[0].program);
        let mut prepared = Prepared { object, entry, sized_by_default, fresh, globals };
        prepared.set_globals().map_err(about)?;
        Ok(prepared)
    }

    /// Inner sizes come last, as another setting may supply the template.
    fn shape_maps(&self, object: &mut Object, owner: Option<usize>) -> Result<()> {
        let mut own: Vec<_> = self.settings.iter().filter(|named| named.owner == owner).collect();
        own.sort_by_key(|named| matches!(named.setting, Setting::InnerSize(_)));
        own.into_iter().try_for_each(|named| shape_map(object, named))
    }

    fn join(&self) -> Result<Object> {
        let mut parts = Vec::new();
        for (position, choice) in self.programs.iter().enumerate() {
            let about = |error: Error| error.about(&choice.object.name);
            let mut part = choice.part(self.programs.len() == 1).map_err(about)?;
            self.shape_maps(&mut part.object, Some(position)).map_err(about)?;
            parts.push(part);
        }
        Object::join(parts).map_err(Error::from_object)
    }
}

impl Prepared {
    pub fn is_chain(&self) -> bool {
        self.object.members.len() > 1
    }

    /// Puts the builder's values into the initial data, over whatever is there.
    pub fn set_globals(&mut self) -> Result<()> {
        for (name, setting) in &self.globals {
            let done = match setting {
                Setting::GlobalText(text) => self.object.set_global(name, text),
                Setting::GlobalBytes(bytes) => self.object.set_global_bytes(name, bytes),
                _ => Ok(()),
            };
            done.map_err(Error::from_object)?;
        }
        Ok(())
    }

    /// The globals, or parts of them, that the builder sets.
    pub fn set_names(&self) -> impl Iterator<Item = &str> {
        self.globals.iter().map(|(name, _)| name.as_str())
    }

    /// Adds the program that calls the members, and its maps after all the others.
    pub fn wrap(&mut self, packing: Packing, totals: bool) -> Result<()> {
        self.entry = self.object.wrap(packing, totals).map_err(Error::from_object)?;
        Ok(())
    }

    /// Wraps the programs so that Linux accepts them, and gives what `load` made of the result.
    /// With `totals` a lone program is wrapped too, and the final verdicts and the bytes count
    /// under `Counts::TOTALS`, and events are reported. The counters will have the index
    /// `self.object.maps.len()`.
    ///
    /// Not all of Linux's limits can be foreseen, so after a refusal `load` is called again with
    /// the programs further apart. The last refusal is that of one program by itself.
    pub fn fit_to_kernel<T>(
        self,
        totals: bool,
        mut load: impl FnMut(&Prepared) -> Result<T>,
    ) -> Result<(Prepared, T)> {
        if !totals && !self.is_chain() {
            return load(&self).map(|loaded| (self, loaded));
        }
        let (mut packing, mut failure) = (Packing::AtMost(self.object.members.len()), None);
        loop {
            let mut wrapped = self.clone();
            if let Err(error) = wrapped.wrap(packing, totals) {
                // Too many tail calls. Wholly apart, each member takes exactly one.
                let first = failure.get_or_insert(error);
                match std::mem::replace(&mut packing, Packing::Apart) {
                    Packing::Apart => return Err(first.clone()),
                    _ => continue,
                }
            }
            if totals {
                xdplane_kernel::reporting::prepare(&mut wrapped.object);
            }
            let error = match load(&wrapped) {
                Ok(loaded) => return Ok((wrapped, loaded)),
                Err(error) if error.kind() == ErrorKind::Refused => error,
                Err(error) => return Err(error),
            };
            let log = error.verifier_log().unwrap_or_default();
            packing = match packing {
                Packing::AtMost(1) if !self.is_chain() && Refusal::is_for_mixing_calls(log) => {
                    Packing::Inline
                }
                Packing::AtMost(most @ 2..) if took_too_long(&error) => {
                    Packing::AtMost(most.div_ceil(2))
                }
                Packing::AtMost(_) => Packing::Apart,
                _ => return Err(error),
            };
            failure = Some(error);
        }
    }
}

/// Whether the verifier ran out of its budget for one program.
fn took_too_long(refusal: &Error) -> bool {
    let last_lines = refusal.verifier_log().unwrap_or_default().lines().rev();
    last_lines.take(8).any(|line| line.contains("program is too large"))
}

fn shape_map(object: &mut Object, Named { name, setting, .. }: &Named) -> Result<()> {
    let resize = |spec: &mut MapSpec, size| (spec.max_entries, spec.sizing) = (size, Sizing::Given);
    match setting {
        Setting::MapSize(size) => resize(declared_map(object, name)?, *size),
        Setting::InnerSize(size) => {
            let outer = declared_map(object, name)?;
            let problem = match outer.kind.holds_maps() {
                true => format!(
                    "it declares no inner map; name one with {}",
                    Remedy::InnerMap.with(name).with("MAP")
                ),
                false => format!(
                    "it is not a map of maps; its own size is {}",
                    Remedy::MapSize.with(name).with("N")
                ),
            };
            let error = Error::new(ErrorKind::BadArgument, format!("map `{name}`: {problem}"));
            resize(outer.inner.as_deref_mut().ok_or(error)?, *size);
        }
        Setting::InnerMap(like) => {
            let like = declared_map(object, like)?.clone();
            let (slots, sizing) = Default::default();
            let template = MapSpec { name: format!("{name}.inner"), slots, sizing, ..like };
            declared_map(object, name)?.inner = Some(Box::new(template));
        }
        _ => {}
    }
    Ok(())
}

fn declared_map<'a>(object: &'a mut Object, name: &str) -> Result<&'a mut MapSpec> {
    let declared = object.maps.iter().filter(|map| map.data.is_none());
    match object.map_index(name).filter(|&index| object.maps[index].data.is_none()) {
        Some(index) => Ok(&mut object.maps[index]),
        None => Err(unknown_name(object, "map", name, declared.map(|map| map.name.as_str()))),
    }
}

/// A map of maps that stays empty can have any template, but only in the engine: Linux would
/// verify the program against it. Returns the indices of the maps that got one.
pub(super) fn give_stand_in_templates(object: &mut Object) -> Vec<u32> {
    let stand_in = MapSpec {
        kind: MapType::HASH,
        key_size: 1,
        value_size: 1,
        max_entries: 1,
        ..MapSpec::default()
    };
    let mut given = Vec::new();
    for (index, spec) in (0..).zip(&mut object.maps) {
        if spec.kind.holds_maps() && spec.inner.is_none() {
            spec.inner = Some(Box::new(stand_in.clone()));
            given.push(index);
        }
    }
    given
}

/// Kernels differ too much in what exhausts their verifiers for a real one to show this.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::Engine;

    /// The tail calls of each attempt at a chain of eight, of which all but the last are refused.
    fn attempts(log: &str, refusals: usize) -> (Vec<u32>, bool) {
        let pass = Engine::builder(&crate::Object::builtin("pass").unwrap());
        let chain = vec![pass; 8].into_iter().reduce(EngineBuilder::then).unwrap();
        let mut seen = Vec::new();
        let outcome =
            chain.prepare().unwrap().fit_to_kernel(false, |Prepared { object, .. }| {
                let parts = object.maps.get(object.counters().unwrap() + 1);
                seen.push(parts.map_or(0, |array| array.slots.len() as u32));
                if seen.len() > refusals { Ok(()) } else { Err(Error::refusal(log)) }
            });
        (seen, outcome.is_ok())
    }

    #[test]
    fn a_lone_program_goes_without_a_caller_where_tail_calls_rule_one_out() {
        let log = "tail_calls are not allowed in non-JITed programs with bpf-to-bpf calls";
        let pass = Engine::builder(&crate::Object::builtin("pass").unwrap()).prepare().unwrap();
        let load = |it: &Prepared| match it.object.link(it.entry).unwrap().functions.len() {
            1 => Ok(()),
            _ => Err(Error::refusal(log)),
        };
        assert!(pass.fit_to_kernel(true, load).unwrap().0.object.counts_inline());
    }

    #[test]
    fn a_refused_chain_is_tried_again_in_smaller_parts() {
        let too_long = "BPF program is too large. Processed 1000001 insn";
        assert_eq!(attempts(too_long, 2), (vec![0, 1, 3], true));
        assert_eq!(attempts(too_long, 9), (vec![0, 1, 3, 7, 8], false));
        assert_eq!(attempts("invalid access to packet", 9), (vec![0, 8], false));
    }
}
