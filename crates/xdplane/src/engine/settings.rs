//! The settings that a replacement inherits. Pinned attachments store them, so fields may only be
//! added.

use std::fmt;

use serde::{Deserialize, Serialize};
use xdplane_abi::remedy::Remedy;
use xdplane_object::Object;
use xdplane_object::chain::{Actions, Member};

use crate::{Hook, Verdict};

/// A builder option that replacements inherit until it is [reset](crate::EngineBuilder::reset). It
/// displays as the call that sets it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    /// The name of its chain member. Empty if it applies to the whole engine.
    pub(crate) program: String,
    /// The name of that member's object.
    pub(crate) source: String,
    /// The name of a global, a map or a function with a hook, within the member's own object.
    pub(crate) name: String,
    pub(crate) value: Value,
    /// Whether it applies to a program that is running.
    pub(crate) is_active: bool,
    /// It was inferred from a current value, so the user may never have set it.
    pub(crate) is_presumed: bool,
    /// For a global that can change, what it was set to.
    pub(crate) initial: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Value {
    Text(String),
    /// With their text.
    Bytes(Vec<u8>, String),
    MapSize(u32),
    InnerSize(u32),
    InnerMap(String),
    MapType(String, String),
    Priority(u32),
    ChainOn(u8),
    Fuel(u32),
    Seed(u64),
    Hook(String),
}

impl Value {
    pub fn bytes(bytes: Vec<u8>) -> Self {
        let text = format!("0x{}", hex::encode(&bytes));
        Self::Bytes(bytes, text)
    }

    /// Writes it to a global's initial data, if it is the value of a global.
    pub fn set_global(&self, object: &mut Object, name: &str) -> Result<(), xdplane_object::Error> {
        match self {
            Self::Text(text) => object.set_global(name, text),
            Self::Bytes(bytes, _) => object.set_global_bytes(name, bytes),
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Settings(pub Vec<Setting>);

impl Setting {
    pub(crate) fn new(owner: Option<&Member>, name: &str, value: Value) -> Self {
        let (program, source) =
            owner.map(|it| (it.name.clone(), it.source.clone())).unwrap_or_default();
        let name = owner.map_or(name, |owner| owner.plain(name)).into();
        Self { program, source, name, value, is_active: true, is_presumed: false, initial: None }
    }

    pub(crate) fn of_hook(function: &str, hook: Hook) -> Self {
        Self::new(None, function, Value::Hook(hook.to_string()))
    }

    /// The kind of setting, such as `set` or `map-size`.
    pub fn option(&self) -> &'static str {
        match self.value {
            Value::Text(_) | Value::Bytes(..) => "set",
            Value::MapSize(_) => "map-size",
            Value::InnerSize(_) => "inner-size",
            Value::InnerMap(_) => "inner-map",
            Value::MapType(..) => "map-type",
            Value::Priority(_) => "priority",
            Value::ChainOn(_) => "chain-on",
            Value::Fuel(_) => "fuel",
            Value::Seed(_) => "seed",
            Value::Hook(_) => "hook",
        }
    }

    /// The name by which it is reset: that of a global, a map or a program, or `fuel` or `seed`.
    pub fn name(&self) -> &str {
        [&self.name, &self.program]
            .into_iter()
            .find(|it| !it.is_empty())
            .map_or(self.option(), |it| it)
    }

    /// The name of the program that it is for, unless it is for all.
    pub fn program(&self) -> Option<&str> {
        Some(&*self.program).filter(|name| !name.is_empty())
    }

    /// Its value as text. A seed is a secret, and is not shown.
    pub fn value(&self) -> String {
        match &self.value {
            Value::Text(text)
            | Value::Bytes(_, text)
            | Value::InnerMap(text)
            | Value::Hook(text) => text.clone(),
            Value::MapSize(n) | Value::InnerSize(n) | Value::Priority(n) | Value::Fuel(n) => {
                n.to_string()
            }
            Value::MapType(field, type_name) => format!("{field}={type_name}"),
            Value::ChainOn(0) => "none".into(),
            Value::ChainOn(bits) => {
                let names = Actions(*bits).codes().map(|code| Verdict::from_code(code).name());
                names.collect::<Vec<_>>().join(",").to_lowercase()
            }
            Value::Seed(_) => "(hidden)".into(),
        }
    }

    /// Whether it applies to a running program. If not, it is kept in case its program returns.
    pub fn is_active(&self) -> bool {
        self.is_active
    }

    /// The hook that it gives to the function that it [names](Self::name).
    pub(crate) fn hook(&self) -> Option<Hook> {
        if let Value::Hook(hook) = &self.value { hook.parse().ok() } else { None }
    }

    pub(crate) fn is_of_global(&self) -> bool {
        self.option() == "set"
    }

    /// Whether `name` names this setting, or the variable of which it sets a part.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let plain = name.strip_prefix(&self.program).and_then(|rest| rest.strip_prefix(':'));
        match self.name.is_empty() {
            true => name == self.name() || name == self.source,
            false => is_within(&self.name, plain.unwrap_or(name)),
        }
    }

    /// Whether it completely replaces an earlier setting.
    pub(crate) fn overrides(&self, earlier: &Self) -> bool {
        let is_same_field = match (&self.value, &earlier.value) {
            (Value::MapType(field, _), Value::MapType(other, _)) => is_within(other, field),
            // A function can be on both tc hooks.
            (Value::Hook(hook), Value::Hook(other)) => hook == other,
            _ => true,
        };
        (self.option(), &self.program, self.is_active)
            == (earlier.option(), &earlier.program, earlier.is_active)
            && is_within(&earlier.name, &self.name)
            && is_same_field
    }

    /// Whether the member has the global or map that it names.
    pub(crate) fn suits(&self, member: &Member, object: &Object) -> bool {
        let name = member.qualify(&self.name);
        match self.is_of_global() {
            _ if self.name.is_empty() => true,
            true => object.global_place(&name).is_ok(),
            false => object.map_index(&name).is_some(),
        }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let of_name = |remedy: Remedy| remedy.with(self.name()).with(self.value());
        let call = match &self.value {
            Value::Text(_) | Value::Bytes(..) => of_name(Remedy::Set),
            Value::MapSize(_) => of_name(Remedy::MapSize),
            Value::InnerSize(_) => of_name(Remedy::InnerSize),
            Value::InnerMap(_) => of_name(Remedy::InnerMap),
            Value::MapType(field, type_name) => {
                Remedy::MapType.with(format!("{}.{field}", self.name())).with(type_name)
            }
            Value::Priority(_) => of_name(Remedy::Priority),
            Value::ChainOn(_) => of_name(Remedy::ChainOn),
            Value::Hook(_) => of_name(Remedy::Hook),
            Value::Fuel(_) => Remedy::Fuel.with(self.value()),
            Value::Seed(_) => Remedy::Seed.with(self.value()),
        };
        call.fmt(f)
    }
}

fn is_within(path: &str, whole: &str) -> bool {
    path.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
}

impl Settings {
    pub fn add(&mut self, setting: Setting) {
        self.0.retain(|earlier| !setting.overrides(earlier));
        self.0.push(setting);
    }

    pub fn add_type(&mut self, object: &Object, map: usize, field: &str, type_name: &str) {
        if let Some(owner) = object.members.iter().find(|member| member.maps.contains(&map)) {
            let value = Value::MapType(field.into(), type_name.into());
            self.add(Setting::new(Some(owner), &object.maps[map].name, value));
        }
    }

    pub fn types(&self) -> impl Iterator<Item = Setting> {
        self.0.iter().filter(|it| it.is_active && matches!(it.value, Value::MapType(..))).cloned()
    }

    /// The fields of a map that have been given a type, each with the type's name.
    pub fn types_of(&self, object: &Object, map: usize) -> Vec<(String, String)> {
        let index = |it: &Setting| object.map_index(&format!("{}:{}", it.program, it.name));
        let own = self.types().filter(|setting| index(setting) == Some(map));
        own.filter_map(|it| {
            if let Value::MapType(field, name) = it.value { Some((field, name)) } else { None }
        })
        .collect()
    }

    /// The settings, except those of globals that have changed since. `section` reads a data
    /// section.
    pub fn in_force(
        &self,
        object: &Object,
        section: impl Fn(usize) -> Option<Vec<u8>>,
    ) -> Vec<Setting> {
        let has_changed = |setting: &Setting| {
            let initial = setting.initial.as_ref().filter(|_| setting.is_active)?;
            let (map, range) =
                object.global_place(&format!("{}:{}", setting.program, setting.name)).ok()?;
            Some(section(map)?.get(range)? != initial)
        };
        self.0
            .iter()
            .filter(|it| !it.is_presumed && has_changed(it) != Some(true))
            .cloned()
            .collect()
    }
}

impl FromIterator<Setting> for Settings {
    fn from_iter<I: IntoIterator<Item = Setting>>(all: I) -> Self {
        Self(all.into_iter().collect())
    }
}
