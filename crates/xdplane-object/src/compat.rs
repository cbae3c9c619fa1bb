//! Whether a map that was made for one definition can serve another.

use crate::btf::{Btf, TypeId};
use crate::value::{self, Layout};
use crate::{MapSpec, Object};

/// A map's definition, and the types that it refers to.
#[derive(Copy, Clone, Debug)]
pub struct TypedMap<'a> {
    /// Without types, only sizes are compared.
    pub btf: Option<&'a Btf>,
    /// The definition.
    pub spec: &'a MapSpec,
}

/// A type, with those that it refers to.
pub type Typed<'a> = (&'a Btf, TypeId);

impl Object {
    /// One of [`Object::maps`], with its types.
    pub fn typed_map(&self, map: usize) -> TypedMap<'_> {
        TypedMap { btf: self.btf.as_ref(), spec: &self.maps[map] }
    }
}

/// The first way in which `new` differs from `old`, as in
/// "`value.bytes` has moved from byte 8 to byte 0".
pub fn change(old: TypedMap<'_>, new: TypedMap<'_>) -> Option<String> {
    let (was, is) = (old.spec, new.spec);
    let number = |what: &str, was: u64, is: u64| {
        (was != is).then(|| format!("its {what} has changed from {was} to {is}"))
    };
    let typed = |what, was: Option<TypeId>, is: Option<TypeId>| {
        type_change(what, old.btf.zip(was)?, new.btf.zip(is)?)
    };
    let inner = || {
        let (was, is) = (was.inner.as_deref()?, is.inner.as_deref()?);
        let found = change(TypedMap { spec: was, ..old }, TypedMap { spec: is, ..new })?;
        Some(format!("for its inner maps {found}"))
    };
    let kinds = (was.kind != is.kind).then_some([was.kind, is.kind]);
    kinds
        .map(|[was, is]| format!("its type has changed from {was} to {is}"))
        .or_else(|| typed("key", was.key_type, is.key_type))
        .or_else(|| typed("value", was.value_type, is.value_type))
        .or_else(|| number("key_size", was.key_size.into(), is.key_size.into()))
        .or_else(|| number("value_size", was.value_size.into(), is.value_size.into()))
        .or_else(|| number("map_flags", was.flags.into(), is.flags.into()))
        .or_else(|| number("map_extra", was.extra, is.extra))
        .or_else(inner)
        .or_else(|| number("max_entries", was.max_entries.into(), is.max_entries.into()))
}

/// The same for two types, of something that is called `name`.
pub fn type_change(name: &str, old: Typed<'_>, new: Typed<'_>) -> Option<String> {
    let [old, new] = [old, new].map(|(btf, id)| Layout::of_type(btf, id, ""));
    value::change(name, [&old, &new])
}
