//! Applies the settings of the engine that is being replaced, and records the builder's own.

use std::collections::BTreeSet;

use crate::types::bail;
use xdplane_abi::remedy::Remedy;
use xdplane_object::chain::{Actions, Member};
use xdplane_object::{Object, ProgramKind, ProgramSpec};

use super::NamedValue;
use crate::engine::prepared::Prepared;
use crate::engine::replace::setting_owner;
use crate::engine::settings::Value;
use crate::engine::{PreviousEngine, Settings};
use crate::types::list;
use crate::{EngineBuilder, Error, ErrorKind, Result, Setting, Verdict};

pub(super) const CARRIED_OVER: &str = "setting carried over";

impl EngineBuilder {
    /// Resets a global, a map's size, or a program's hooks, priority and chain-call actions to the
    /// object's own, instead of inheriting the setting from the engine that is being replaced.
    pub fn reset(mut self, name: impl Into<String>) -> Self {
        self.resets.push(name.into());
        self
    }

    /// Frees a map that is [kept](crate::Engine::kept_maps), or would be. A program's name means
    /// all of its kept maps.
    pub fn discard(mut self, name: impl Into<String>) -> Self {
        self.discards.push(name.into());
        self
    }

    /// Says that [`load_lists`](crate::Engine::load_lists) will fill a map, so that its old entries
    /// need not fit a new size.
    pub fn refill(mut self, map: impl Into<String>) -> Self {
        self.refills.push(map.into());
        self
    }

    /// Hooks decide which programs there are, so they are inherited before any other setting. One
    /// is dropped if its function is gone, or if only another function of that object is named.
    pub(super) fn with_inherited_hooks(mut self) -> (Self, Vec<String>) {
        let Some(old) = self.replaces.clone() else { return (self, Vec::new()) };
        let mut carried = BTreeSet::new();
        // A snapshot may have been given its objects afterwards, under other names.
        let is_renamed = |member: &Member| {
            old.saved.is_some() && old.sources.iter().all(|it| it.object.name() != member.source)
        };
        for choice in &mut self.programs {
            let inherited = |setting: &Setting| {
                let (name, hook) = (&setting.name, setting.hook()?);
                let program = choice.object.choose(name).ok()?;
                let is_it = |other: &String| choice.object.choose(other).ok() == Some(program);
                let ProgramSpec { name: function, kind, .. } =
                    &choice.object.parsed.programs[program];
                let is_running = |it: &Member| {
                    let is_its = it.source == choice.object.name() || is_renamed(it);
                    is_its && (it.function(), it.hook) == (function, hook)
                };
                let is_wanted = match choice.stays {
                    true => old.running().object.members.iter().any(is_running),
                    false => choice.added.is_none() && choice.function.as_ref().is_none_or(is_it),
                };
                let applies = (*kind == ProgramKind::Unknown || kind.is_tc() == hook.is_tc())
                    && is_wanted
                    && !choice.hooks.iter().any(|(given, _)| is_it(given))
                    && !self.resets.contains(name);
                carried.extend(applies.then(|| format!("{CARRIED_OVER}: {setting}")));
                applies.then(|| (name.clone(), hook))
            };
            let hooks: Vec<_> = old.settings.0.iter().filter_map(inherited).collect();
            choice.hooks.splice(..0, hooks);
        }
        (self, carried.into_iter().collect())
    }

    /// Returns the builder with the inherited settings before its own, the object that it prepares,
    /// all the settings for the new engine to record, and a sentence for each change.
    pub(super) fn with_inherited_settings(
        &self,
    ) -> Result<(Self, Prepared, Settings, Vec<String>)> {
        let prepared = self.prepare()?;
        let own = self.recorded(&prepared.object);
        let Some(old) = &self.replaces else {
            let name = self.resets.first().or(self.discards.first());
            let problem = name.map(|name| format!("`{name}`: nothing is being replaced"));
            return match problem {
                Some(problem) => bail!(BadArgument, "{problem}"),
                None => Ok((self.clone(), prepared, own, Vec::new())),
            };
        };
        let bare = Self { settings: Vec::new(), maps: None, ..self.clone() }.prepare()?.object;
        let (mut builder, mut all, mut changes) = (self.clone(), Settings::default(), Vec::new());
        builder.settings = self.initial_values(old, &bare)?;
        let (reset, rest): (Vec<_>, Vec<_>) = (old.settings.0.iter())
            .filter(|it| it.initial.is_none() || old.holds_global(it, &self.discards))
            .partition(|it| self.resets.iter().any(|name| it.answers_to(name)));
        for setting in reset.into_iter().filter(|it| !it.is_presumed) {
            if setting.initial.is_some() && bare.global_place(&setting.name).is_err() {
                let (name, program) = (setting.name(), &setting.program);
                bail!(
                    BadArgument,
                    "{}: its value is in a map that is kept for `{program}`; reset it when that \
                     comes back, or give {}",
                    Remedy::Reset.with(name),
                    Remedy::Discard.with(program)
                );
            }
            changes.push(format!("setting reset: {setting}"));
        }
        let rest: Vec<_> = rest.into_iter().filter(|it| it.hook().is_none()).collect();
        for (setting, inherited) in inherit_all(&rest, &old.running().object.members, &bare) {
            if own.0.iter().any(|new| new.overrides(&inherited)) || is_fresh(&inherited, &prepared)
            {
                continue;
            }
            if inherited.is_active {
                builder.apply(&inherited, &bare)?;
                changes.push(format!("{CARRIED_OVER}: {inherited}"));
            } else if setting.is_active && !setting.is_presumed {
                changes.push(format!("setting kept, though no program has it: {inherited}"));
            }
            all.add(inherited);
        }
        builder.settings.extend_from_slice(&self.settings);
        // Changed constants and sizes are reported later, with their old values.
        let is_new = |it: &&Setting| match it.value {
            Value::Text(_) | Value::Bytes(..) | Value::MapSize(_) => it.initial.is_some(),
            _ => !old.settings.0.contains(it),
        };
        changes.extend(own.0.iter().filter(is_new).map(|it| format!("setting given: {it}")));
        own.0.into_iter().for_each(|setting| all.add(setting));
        let prepared = builder.prepare()?;
        Ok((builder, prepared, all, changes))
    }

    /// The writes that reset mutable globals, which would otherwise keep their values.
    fn initial_values(&self, old: &PreviousEngine, bare: &Object) -> Result<Vec<NamedValue>> {
        let mut writes = Vec::new();
        for name in &self.resets {
            let is_known = old.settings.0.iter().any(|setting| setting.answers_to(name))
                || bare.map_index(name).is_some()
                || bare.members.iter().any(|it| it.name == *name || it.source == *name);
            match bare.global_place(name).and_then(|(map, _)| Ok((map, bare.global_bytes(name)?))) {
                Ok((map, _)) if bare.maps[map].read_only => {}
                Ok((_, bytes)) => {
                    writes.push(NamedValue {
                        owner: None,
                        name: name.clone(),
                        value: Value::bytes(bytes),
                    });
                }
                Err(_) if is_known => {}
                Err(_) => {
                    let names =
                        old.settings.0.iter().filter(|it| !it.is_presumed).map(Setting::name);
                    let problem = match list(names) {
                        names if names.is_empty() => {
                            format!("{}: nothing has been set", Remedy::Reset.with(name))
                        }
                        names => {
                            format!("{}: the settings are {names}", Remedy::Reset.with(name))
                        }
                    };
                    bail!(NotFound, "{problem}");
                }
            }
        }
        Ok(writes)
    }

    fn apply(&mut self, setting: &Setting, bare: &Object) -> Result<()> {
        let member = bare.members.iter().find(|member| member.name == setting.program);
        let (owner, position) = (member.map(|it| it.position), member.map_or(0, |it| it.position));
        let name = member.map(|member| member.qualify(&setting.name)).unwrap_or_default();
        let refused = |why: xdplane_object::Error| {
            let reset = setting.name();
            let problem = format!(
                "{setting} cannot be carried over: {why}; set it anew, or give {}",
                Remedy::Reset.with(reset)
            );
            Error::new(ErrorKind::BadArgument, problem)
        };
        match setting.value.clone() {
            // The global keeps its present value, because its section is reused.
            _ if setting.initial.is_some() && !is_constant(bare, &name) => {}
            Value::Priority(priority) => self.programs[position].priority = Some(priority),
            Value::ChainOn(bits) => {
                let verdicts = Actions(bits).codes().map(Verdict::from_code);
                self.programs[position].chain_on = Some(verdicts.collect());
            }
            Value::Fuel(fuel) => self.fuel = Some(fuel),
            Value::Seed(seed) => self.seed = seed,
            Value::MapType(..) => {}
            value => {
                value.set_global(&mut bare.clone(), &name).map_err(refused)?;
                self.settings.push(NamedValue { owner, name: setting.name.clone(), value });
            }
        }
        Ok(())
    }

    /// Its own settings, each tied to its member of `object`.
    fn recorded(&self, object: &Object) -> Settings {
        let mut all = Settings::default();
        let member = |position| object.members.iter().find(|it| it.position == position);
        for NamedValue { owner, name, value } in &self.settings {
            let name = owner.and_then(member).map_or_else(|| name.clone(), |it| it.qualify(name));
            let place = matches!(value, Value::Text(_) | Value::Bytes(..))
                .then(|| object.global_place(&name).ok());
            let place = place.flatten();
            let map = place.as_ref().map(|(map, _)| *map).or_else(|| object.map_index(&name));
            let owner =
                object.members.iter().find(|it| map.is_some_and(|map| it.maps.contains(&map)));
            let initial = place.filter(|(map, _)| !object.maps[*map].read_only);
            let initial =
                initial.and_then(|(map, range)| object.maps[map].data.as_ref()?.get(range));
            all.add(Setting {
                initial: initial.map(<[u8]>::to_vec),
                ..Setting::new(owner, &name, value.clone())
            });
        }
        for (position, choice) in self.programs.iter().enumerate() {
            let Some(owner @ Member { config, .. }) = member(position) else { continue };
            let actions = choice.chain_on.as_ref().map(|_| Value::ChainOn(config.actions.0));
            let values = choice.priority.map(Value::Priority).into_iter().chain(actions);
            values.for_each(|value| all.add(Setting::new(Some(owner), "", value)));
        }
        for (function, hook) in self.programs.iter().flat_map(|choice| &choice.hooks) {
            all.add(Setting::of_hook(function, *hook));
        }
        let seed = (self.seed != 0).then_some(Value::Seed(self.seed));
        let values = self.fuel.map(Value::Fuel).into_iter().chain(seed);
        values.for_each(|value| all.add(Setting::new(None, "", value)));
        all
    }
}

/// Pairs each old setting with its inherited form. If several would set the same thing, a program's
/// own wins, then that of a program which is being removed now. The others stay inactive.
fn inherit_all<'a>(
    settings: &[&'a Setting],
    old: &[Member],
    bare: &Object,
) -> Vec<(&'a Setting, Setting)> {
    let all: Vec<_> =
        settings.iter().filter_map(|&it| Some((it, inherited(it, old, bare)?))).collect();
    let claim = |was: &Setting, is: &Setting| (was.program == is.program, was.is_active);
    let resolve = |(was, is): &(&'a Setting, Setting)| {
        let is_beaten = all.iter().any(|(other_was, other)| {
            other.overrides(is) && claim(other_was, other) > claim(was, is)
        });
        (*was, if is_beaten { Setting { is_active: false, ..(*was).clone() } } else { is.clone() })
    };
    all.iter().map(resolve).collect()
}

/// The inherited form of a setting. A presumed one is dropped if it changes nothing.
fn inherited(setting: &Setting, old: &[Member], bare: &Object) -> Option<Setting> {
    if setting.program.is_empty() {
        return Some(setting.clone());
    }
    let Some(owner) = setting_owner(setting, old, bare).map(|at| &bare.members[at]) else {
        return Some(Setting { is_active: false, ..setting.clone() });
    };
    let name = owner.qualify(&setting.name);
    let matters = match &setting.value {
        _ if !setting.is_presumed => true,
        _ if owner.function() != setting.program.split('#').next()? => false,
        Value::Bytes(bytes, _) => bare.global_bytes(&name).is_ok_and(|own| own != *bytes),
        Value::MapSize(size) => *size > bare.maps[bare.map_index(&name)?].max_entries,
        Value::Priority(priority) => *priority != owner.config.priority,
        Value::ChainOn(bits) => *bits != owner.config.actions.0,
        _ => false,
    };
    let (program, source) = (owner.name.clone(), owner.source.clone());
    matters.then(|| Setting {
        program,
        source,
        is_active: true,
        is_presumed: false,
        ..setting.clone()
    })
}

fn is_constant(object: &Object, global: &str) -> bool {
    object.global_place(global).is_ok_and(|(map, _)| object.maps[map].read_only)
}

/// Whether it sets a global in a section that starts afresh.
fn is_fresh(setting: &Setting, new: &Prepared) -> bool {
    let place = new.object.global_place(&format!("{}:{}", setting.program, setting.name));
    setting.initial.is_some() && place.is_ok_and(|(map, _)| new.fresh.contains(&map))
}
