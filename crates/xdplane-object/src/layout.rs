//! Whether a map that was made for one definition can serve another.
//!
//! Types are compared by structure: typedefs, qualifiers and the names of structures do not
//! matter, while the name, place, width, sign and byte order of every field do.

use std::collections::HashSet;

use crate::btf::{Btf, Field, Kind, TypeId};
use crate::limits::MAX_TYPE_DEPTH;
use crate::{MapSpec, Object, map_type_name};

/// A map's definition, and the types that it refers to.
#[derive(Copy, Clone, Debug)]
pub struct Shape<'a> {
    /// Without types, only sizes are compared.
    pub btf: Option<&'a Btf>,
    /// The definition.
    pub spec: &'a MapSpec,
}

/// A type, with those that it refers to.
pub type Typed<'a> = (&'a Btf, TypeId);

impl Object {
    /// The shape of one of [`Object::maps`].
    pub fn shape(&self, map: usize) -> Shape<'_> {
        Shape { btf: self.btf.as_ref(), spec: &self.maps[map] }
    }
}

/// The first thing that `new` has otherwise than `old`, as in
/// "`value.bytes` has moved from byte 8 to byte 0".
pub fn change(old: Shape<'_>, new: Shape<'_>) -> Option<String> {
    let (was, is) = (old.spec, new.spec);
    let number = |what: &str, was: u64, is: u64| {
        (was != is).then(|| format!("its {what} has changed from {was} to {is}"))
    };
    let typed = |what, was: Option<TypeId>, is: Option<TypeId>| {
        type_change(what, old.btf.zip(was)?, new.btf.zip(is)?)
    };
    let inner = || {
        let (was, is) = (was.inner.as_deref()?, is.inner.as_deref()?);
        let found = change(Shape { spec: was, ..old }, Shape { spec: is, ..new })?;
        Some(format!("for its inner maps {found}"))
    };
    let kinds = (was.kind != is.kind).then(|| [was.kind, is.kind].map(map_type_name));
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
    Comparison { old: old.0, new: new.0, seen: HashSet::new() }.types(name, old.1, new.1, 0)
}

struct Comparison<'a> {
    old: &'a Btf,
    new: &'a Btf,
    /// Each pair is compared once, however often it is nested.
    seen: HashSet<(TypeId, TypeId)>,
}

impl Comparison<'_> {
    fn types(&mut self, path: &str, was: TypeId, is: TypeId, depth: usize) -> Option<String> {
        if depth == MAX_TYPE_DEPTH || !self.seen.insert((was, is)) {
            return None;
        }
        let (old, new) = (self.old, self.new);
        let (inside, is_alike) = match (old.kind_of(was), new.kind_of(is)) {
            (
                Kind::Struct { .. } | Kind::Union { .. },
                Kind::Struct { .. } | Kind::Union { .. },
            )
            | (Kind::DataSection { .. }, Kind::DataSection { .. }) => {
                (self.fields(path, &old.fields(was), &new.fields(is), depth), true)
            }
            (&Kind::Array { element: a, len: m, .. }, &Kind::Array { element: b, len: n, .. }) => {
                (self.types(&format!("{path}[]"), a, b, depth + 1), m == n)
            }
            (Kind::Int { .. }, Kind::Int { .. }) => {
                let sort = |btf: &Btf, id| (btf.is_signed(id), btf.is_big_endian(id));
                (None, sort(old, was) == sort(new, is))
            }
            // Compilers differ on the sign of an enumeration.
            (Kind::Int { .. } | Kind::Enum { .. }, Kind::Int { .. } | Kind::Enum { .. }) => {
                (None, true)
            }
            (a, b) => (None, std::mem::discriminant(a) == std::mem::discriminant(b)),
        };
        let sizes = [old.size_of(was), new.size_of(is)].map(Option::unwrap_or_default);
        if inside.is_some() || (is_alike && sizes[0] == sizes[1]) {
            return inside;
        }
        let mut names = [old.type_name(was), new.type_name(is)];
        if names[0] == names[1] {
            names = [old.type_name(old.resolve(was)), new.type_name(new.resolve(is))];
        }
        if names[0] == names[1] {
            names = sizes.map(|size| format!("{size} bytes"));
        }
        Some(format!("`{path}` has changed from {} to {}", names[0], names[1]))
    }

    /// What comes, goes or changes its type is named before what it merely pushes along.
    fn fields(&mut self, path: &str, old: &[Field], new: &[Field], depth: usize) -> Option<String> {
        let [old_names, new_names] = [old, new].map(|fields| {
            fields
                .iter()
                .map(|field| (field.name, *field))
                .collect::<std::collections::HashMap<_, _>>()
        });
        let gone = old.iter().find(|field| !new_names.contains_key(field.name));
        let added = new.iter().find(|field| !old_names.contains_key(field.name));
        match (gone.map(|field| field.name), added.map(|field| field.name)) {
            (Some(gone), Some(added)) => {
                return Some(format!("`{path}.{gone}` is gone and `{path}.{added}` is new"));
            }
            (Some(gone), None) => return Some(format!("`{path}.{gone}` is gone")),
            (None, Some(added)) => return Some(format!("`{path}.{added}` is new")),
            (None, None) => {}
        }
        let pairs =
            || old.iter().map(|was| (format!("{path}.{}", was.name), was, new_names[was.name]));
        let retyped = pairs().find_map(|(path, was, is)| {
            let widths = [was.bitfield_size, is.bitfield_size].map(|bits| match bits {
                0 => "a whole number".into(),
                _ => format!("{bits} bits"),
            });
            (widths[0] != widths[1])
                .then(|| format!("`{path}` has changed from {} to {}", widths[0], widths[1]))
                .or_else(|| self.types(&path, was.type_id, is.type_id, depth + 1))
        });
        retyped.or_else(|| {
            let (path, was, is) = pairs().find(|(_, was, is)| was.bit_offset != is.bit_offset)?;
            Some(format!("`{path}` has moved from {} to {}", place(was), place(&is)))
        })
    }
}

fn place(field: &Field) -> String {
    match field.bitfield_size {
        0 => format!("byte {}", field.bit_offset / 8),
        _ => format!("bit {}", field.bit_offset),
    }
}
