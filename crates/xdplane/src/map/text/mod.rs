//! Keys and values as text. docs/reference/map-text.md describes the forms and the files.

mod inner;
mod list;

use std::sync::{Arc, OnceLock};

pub(crate) use list::shorten;
pub use list::{List, LoadMode, MapUpdate, TextLoad};
use xdplane_abi::map_type::{Class, TargetKind};
use xdplane_object::btf::{Btf, TypeId};
use xdplane_object::value::{Form, Layout, Member, Role, Shape};
use xdplane_object::{ByteUses, MapSpec};

use crate::{Engine, Error, ErrorKind, Map, Result};

/// A map's types as it was declared. Most maps are never shown, so their shapes wait.
#[derive(Clone, Default)]
pub(crate) struct Declared {
    btf: Option<Btf>,
    key: Option<TypeId>,
    value: Option<TypeId>,
    uses: ByteUses,
    types: OnceLock<Types>,
}

#[derive(Clone, Debug)]
pub(crate) struct Types {
    pub key: Layout,
    pub value: Layout,
}

impl std::fmt::Debug for Declared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Declared").finish_non_exhaustive()
    }
}

impl Declared {
    pub fn new(btf: Option<&Btf>, spec: &MapSpec) -> Arc<Self> {
        let (key, value) = (spec.key_type, spec.value_type);
        Arc::new(Self {
            btf: btf.cloned(),
            key,
            value,
            uses: spec.uses.clone(),
            types: OnceLock::new(),
        })
    }

    fn types_of(&self, map: &Map) -> Types {
        let (btf, kind) = (self.btf.as_ref(), map.kind());
        let is_indexed = map.class() == Class::Array || kind.holds_targets();
        let name = if is_indexed { "index" } else { map.name() };
        let mut key = Layout::of_key(btf, self.key, map.key_size(), name);
        let name = if map.key_size() == 0 { map.name() } else { "" };
        let mut value = Layout::new(btf, self.value, map.value_size(), name);
        let index = Form::Number { signed: false, network_order: false };
        if kind.has_prefix_keys() {
            key = key.into_trie_key();
        } else if is_indexed && key.is_opaque() && key.size() == 4 {
            key.shape.form = index.clone();
        }
        if kind.holds_targets() && value.size() >= 4 {
            let is_devmap = kind.targets() == Some(TargetKind::Interface);
            let name = if is_devmap { "ifindex" } else { "qsize" }.into();
            let shape = Shape::new(0..4, if is_devmap { Form::Interface } else { index });
            value.shape.form = match value.size() {
                4 => shape.form,
                _ => Form::Record(vec![Member { name, shape, role: Role::Column }]),
            };
        }
        (key.interface_index, value.interface_index) = (interface_index, interface_index);
        Types { key: key.with_key_order(&self.uses), value: value.with_value_order(&self.uses, 0) }
    }
}

/// Keys and values as text, by their C types: `10.0.0.0/8`, `DROP`, `{port=80, mac=2:0:0:0:0:1}`.
///
/// ```
/// use xdplane::{Engine, Object};
///
/// let engine = Engine::builder(&Object::builtin("count")?).build()?;
/// let map = engine.map("protocols")?;
/// map.load_text("counts.csv", "protocol,count\n6,40\n17,2 # UDP\n")?;
/// let copies = map.get_all(map.parse_key("17")?)?.unwrap_or_default();
/// assert_eq!(map.value_text(copies.concat()), "2");
/// # Ok::<(), xdplane::Error>(())
/// ```
impl Map {
    /// The bytes of a key. A prefix loses its host bits.
    pub fn parse_key(&self, text: &str) -> Result<Vec<u8>> {
        self.types().key.parse(text).map_err(|problem| self.bad_text("key", &problem))
    }

    /// The bytes of a value. No text at all gives 1, as a bare key gets in a file.
    pub fn parse_value(&self, text: &str) -> Result<Vec<u8>> {
        let layout = &self.types().value;
        let bytes = if text.trim().is_empty() { list::one(layout) } else { layout.parse(text) };
        bytes.map_err(|problem| self.bad_text("value", &problem))
    }

    /// Gives a key the value in `text`. Fields that the text does not name keep the values that
    /// they have, in each copy.
    pub fn set_fields(&self, key: impl AsRef<[u8]>, text: &str) -> Result<()> {
        let (key, value, layout) = (key.as_ref(), self.parse_value(text)?, &self.types().value);
        let Some(mask) = layout.unnamed_bits(&layout.words(text)) else {
            return self.insert(key, value);
        };
        // A trie answers with any prefix that holds the key.
        let is_own = self.matched_prefix(key)?.is_none_or(|matched| matched == key);
        let Some(old) = self.get_all(key)?.filter(|_| is_own) else {
            return self.insert(key, value);
        };
        self.check_writable()?;
        let mut copies = self.value(&value)?.repeat(old.len());
        list::keep_bits(&mut copies, &old.concat(), &mask);
        self.0.write(key, &copies)
    }

    /// A key as text that [`parse_key`](Self::parse_key) reads.
    pub fn key_text(&self, key: impl AsRef<[u8]>) -> String {
        self.types().key.text(key.as_ref())
    }

    /// A value as text that [`parse_value`](Self::parse_value) reads.
    ///
    /// Several per-CPU copies, end to end, give their total: integers add up field by field, and
    /// anything else, such as an address, is the first that is not zero.
    pub fn value_text(&self, value: impl AsRef<[u8]>) -> String {
        self.types().value.text(value.as_ref())
    }

    /// A key as JSON: a number, a string, or an array or object of them.
    pub fn key_json(&self, key: impl AsRef<[u8]>) -> String {
        self.types().key.json(key.as_ref()).to_string()
    }

    /// A value, or the [total](Self::value_text) of several copies, as JSON.
    pub fn value_json(&self, value: impl AsRef<[u8]>) -> String {
        self.types().value.json(value.as_ref()).to_string()
    }

    /// The same map, whose text takes `field` for a `type_name`.
    ///
    /// The field is `key`, `value`, or a member as in `key.source`. The type is `ipv4`, `ipv6`,
    /// `ip`, `mac`, `port`, `interface`, `text`, `hex`, an integer such as `u16`, `i64` or `be32`,
    /// or members as in `source:ipv4,port:port,pad:hex2`.
    pub fn with_type(&self, field: &str, type_name: &str) -> Result<Self> {
        let mut types = self.types().clone();
        let (layout, path) = match field.split_once('.').unwrap_or((field, "")) {
            ("key", path) => (&mut types.key, path),
            ("value", path) => (&mut types.value, path),
            _ => return Err(self.bad_text(field, "a field starts with `key` or `value`")),
        };
        *layout = layout.describe(path, type_name).map_err(|why| self.bad_text(field, &why))?;
        Ok(Self(self.0.clone(), Arc::new(Declared { types: types.into(), ..(*self.1).clone() })))
    }

    /// A field that the map no longer has is passed over.
    pub(crate) fn with_types(self, types: &[(String, String)]) -> Self {
        types.iter().fold(self, |map, (field, name)| map.with_type(field, name).unwrap_or(map))
    }

    pub(crate) fn types(&self) -> &Types {
        self.1.types.get_or_init(|| self.1.types_of(self))
    }

    fn bad_text(&self, what: &str, problem: &str) -> Error {
        self.error(ErrorKind::BadArgument, format!("{what}: {}", list::shorten(problem, 400)))
    }
}

impl Engine {
    /// Makes [`Map::with_type`] hold for a map wherever this engine gives it out or shows it.
    /// `field` starts with the map's name, as in `flows.key.source`.
    pub fn set_map_type(&mut self, field: &str, type_name: &str) -> Result<()> {
        let starts_side = |&at: &usize| {
            matches!(field[at + 1..].split('.').next(), Some("key" | "value")) && at > 0
        };
        let Some(dot) = field.match_indices('.').map(|(at, _)| at).find(starts_side) else {
            let problem = format!("`{field}` is not MAP.key, MAP.value or a member of either");
            return Err(Error::new(ErrorKind::BadArgument, problem));
        };
        let (index, map) = self.find_any_map(&field[..dot])?;
        self.map_types.insert(index, map.with_type(&field[dot + 1..], type_name)?.1);
        self.carried.settings.add_type(&self.object, index, &field[dot + 1..], type_name);
        Ok(())
    }

    /// Gives the maps the types that their predecessors had been given.
    pub(crate) fn apply_map_types(&mut self) {
        for index in 0..self.object.maps.len() {
            let types = self.carried.settings.types_of(&self.object, index);
            if let Some(map) = (!types.is_empty()).then(|| self.map_at(index).ok()).flatten() {
                self.map_types.insert(index, map.with_types(&types).1);
            }
        }
    }
}

#[cfg(target_os = "linux")]
fn interface_index(name: &str) -> Option<u32> {
    let any_socket = std::os::unix::net::UnixDatagram::unbound().ok()?;
    rustix::net::netdevice::name_to_index(any_socket, name).ok()
}

#[cfg(not(target_os = "linux"))]
fn interface_index(_: &str) -> Option<u32> {
    None
}
