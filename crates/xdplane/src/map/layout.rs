//! The C types of a map's keys and values.

use std::sync::{Arc, OnceLock};

use xdplane_abi::map_type::{Class, TargetKind};
use xdplane_object::btf::{Btf, TypeId};
use xdplane_object::value::{Form, Layout, Member, Role, Shape};
use xdplane_object::{ByteUses, MapSpec};

use crate::Map;

/// A map's declared types. Most maps are never shown, so their layouts are computed on demand.
#[derive(Clone, Default)]
pub(crate) struct Declared {
    pub btf: Option<Btf>,
    pub key: Option<TypeId>,
    pub value: Option<TypeId>,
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
        let mut value = match btf.zip(self.value).filter(|_| map.class() == Class::Samples) {
            Some((btf, id)) => Layout::of_type(btf, id, name),
            None => Layout::new(btf, self.value, map.value_size(), name),
        };
        let index = Form::Number { signed: false, network_order: false };
        if kind.has_prefix_keys() {
            key = key.into_trie_key();
        } else if is_indexed && key.is_opaque() && key.size() == 4 {
            key.shape.form = index.clone();
        }
        if kind.holds_targets() && value.size() >= 4 {
            let is_devmap = kind.targets() == Some(TargetKind::Interface);
            let name = if is_devmap { "ifindex" } else { "qsize" };
            let shape = Shape::new(0..4, if is_devmap { Form::Interface } else { index });
            value.shape.form = match value.size() {
                4 => shape.form,
                _ => Form::record(vec![Member::new(name, shape, Role::Column)]),
            };
        }
        (key.interface_index, value.interface_index) = (interface_index, interface_index);
        Types { key: key.with_key_order(&self.uses), value: value.with_value_order(&self.uses, 0) }
    }

    pub fn types(&self, map: &Map) -> &Types {
        self.types.get_or_init(|| self.types_of(map))
    }

    pub fn with_types(&self, types: Types) -> Arc<Self> {
        Arc::new(Self { types: types.into(), ..self.clone() })
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn interface_index(name: &str) -> Option<u32> {
    let any_socket = std::os::unix::net::UnixDatagram::unbound().ok()?;
    rustix::net::netdevice::name_to_index(any_socket, name).ok()
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn interface_index(_: &str) -> Option<u32> {
    None
}
