//! Joins a builder's programs into one object, and applies its sizes and globals.

use xdplane_abi::MapType;
use xdplane_abi::remedy::Remedy;
use xdplane_kernel::ProgramHandle;
use xdplane_object::chain::{EntryPoint, Part};
use xdplane_object::{MapSpec, Object, Sizing};

use super::selection::type_as_tc;
use super::{NamedValue, ProgramChoice};
use crate::engine::prepared::Prepared;
use crate::engine::settings::Value;
use crate::map::sizes;
use crate::object::rule::Action;
use crate::object::{find_map, kernel_types, unknown_name};
use crate::{Backend, EngineBuilder, Error, ErrorKind, Result};

impl EngineBuilder {
    pub(crate) fn prepare(&self) -> Result<Prepared> {
        let about = |error: Error| error.about(self.subject());
        let mut object = self.join()?;
        object.target = kernel_types::target(self.btf.as_ref());
        if let Some(saved) = self.snapshots.first().filter(|_| self.is_replay_in_engine()) {
            saved.give_kconfig(&mut object);
        }
        xdplane_kernel::read_kconfig(&mut object);
        self.shape_maps(&mut object, None).map_err(about)?;
        super::byte_order::attach(&mut object);
        // On real traffic a map has the size that it is given, as under any other loader.
        let is_offline = self.arena.is_none() && !self.is_attachable() && !self.is_trial;
        let listed = self.maps.as_ref().map(|maps| maps.configure(&mut object, is_offline));
        let mut fresh = listed.transpose()?.unwrap_or_default();
        let qualify = |owner: Option<usize>, name: &str| {
            let owner = object.members.iter().find(|member| Some(member.position) == owner);
            owner.map_or_else(|| name.into(), |owner| owner.qualify(name))
        };
        for (owner, name) in &self.fresh_maps {
            fresh.insert(find_map(&object, &qualify(*owner, name)).map_err(about)?);
        }
        let globals =
            self.settings.iter().filter(|it| matches!(it.value, Value::Text(_) | Value::Bytes(..)));
        let globals = globals.map(|it| (qualify(it.owner, &it.name), it.value.clone())).collect();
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
        own.sort_by_key(|named| matches!(named.value, Value::InnerSize(_)));
        own.into_iter().try_for_each(|named| shape_map(object, named))
    }

    fn join(&self) -> Result<Object> {
        let mut parts: Vec<(&ProgramChoice, Part)> = Vec::new();
        let originals = self.programs.iter().filter(|choice| choice.added.is_none()).count();
        for (position, choice) in self.programs.iter().enumerate() {
            let about = |error: Error| error.about(&choice.object.name);
            let is_lone = originals == 1 && choice.added.is_none();
            let entries = choice.entries(position, is_lone).map_err(about)?;
            let shared = parts.iter().position(|(earlier, part)| {
                earlier.object.bytes() == choice.object.bytes()
                    && (is_named_tc(choice, &entries) || is_named_tc(earlier, &part.entries))
            });
            let index = shared.unwrap_or_else(|| {
                let (object, source) =
                    ((*choice.object.parsed).clone(), choice.object.name.to_string());
                parts.push((choice, Part { object, source, entries: Vec::new() }));
                parts.len() - 1
            });
            let part = &mut parts[index].1;
            for entry in entries {
                let is_same =
                    |it: &EntryPoint| (it.program, it.hook) == (entry.program, entry.hook);
                if !part.entries.iter().any(is_same) {
                    part.entries.push(entry);
                }
            }
            self.shape_maps(&mut part.object, Some(position)).map_err(about)?;
        }
        self.generate_rules(&mut parts)?;
        let parts = parts.into_iter().map(|(_, mut part)| {
            let tc = part.entries.iter().filter(|entry| entry.hook.is_tc());
            let tc: Vec<_> = tc.map(|entry| entry.program).collect();
            type_as_tc(&mut part.object, &tc, tc.len() < part.entries.len());
            part
        });
        Object::join(parts.collect()).map_err(Error::from_object)
    }

    /// Gives each `drop:` and `allow:` program the code that suits the chain and the kernel.
    fn generate_rules(&self, parts: &mut [(&ProgramChoice, Part)]) -> Result<()> {
        let entries = parts.iter().flat_map(|(_, part)| &part.entries);
        let chained = entries.filter(|entry| !entry.hook.is_tc()).count();
        for (choice, part) in parts {
            let Some(rule) = choice.object.rule() else { continue };
            let is_chained = chained > 1 || choice.added.is_some();
            let lacks_frags =
                self.chosen_backend() == Backend::Kernel && ProgramHandle::lacks_fragments();
            part.object = rule.generate(!lacks_frags, is_chained)?;
            part.entries[0].is_allow = is_chained && rule.action == Action::Allow;
        }
        Ok(())
    }
}

/// Whether a choice is only of tc programs, by name. It then needs no maps of its own.
fn is_named_tc(choice: &ProgramChoice, entries: &[EntryPoint]) -> bool {
    choice.function.is_some() && entries.iter().all(|entry| entry.hook.is_tc())
}

fn shape_map(object: &mut Object, NamedValue { name, value, .. }: &NamedValue) -> Result<()> {
    let resize = |spec: &mut MapSpec, size| (spec.max_entries, spec.sizing) = (size, Sizing::Given);
    match value {
        Value::MapSize(size) => resize(declared_map(object, name)?, *size),
        Value::InnerSize(size) => {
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
        Value::InnerMap(like) => {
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

/// Gives a placeholder template to each map of maps that has none, and returns their indices. This
/// works only in the VM, because Linux would verify the program against the template.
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
