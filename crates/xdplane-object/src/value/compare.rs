//! Says how two layouts differ.
//!
//! Typedefs, qualifiers and the names of structures do not matter, while the name, place, width,
//! sign and byte order of every field do.

use std::collections::HashMap;

use super::{Form, Layout, Part};
use crate::btf::Kind;

pub(super) type Parts<'a> = [Part<'a>; 2];

/// The first way in which the second layout differs from the first, as in
/// "`value.bytes` has moved from byte 8 to byte 0". Without types only sizes are compared.
pub fn change(name: &str, layouts: [&Layout; 2]) -> Option<String> {
    Sides(layouts).change(name, layouts.map(Layout::whole))
}

#[derive(Clone, Copy)]
pub(super) struct Sides<'a>(pub [&'a Layout; 2]);

impl Sides<'_> {
    pub fn change(self, path: &str, parts: Parts<'_>) -> Option<String> {
        let parts = parts.map(Part::plain);
        let types = [0, 1].map(|side| self.0[side].btf.as_ref().zip(parts[side].shape.id));
        let sizes = parts.map(|part| part.range().len());
        let differs = |[was, is]: [String; 2]| {
            (was != is).then(|| format!("`{path}` has changed from {was} to {is}"))
        };
        let [Some((old, was)), Some((new, is))] = types else {
            return differs([sizes[0].to_string(), sizes[1].to_string()]).map(|it| it + " bytes");
        };
        let widths = parts.map(|part| part.bitfield().map(|(_, bits)| format!("{bits} bits")));
        let inside = match parts.map(|part| &part.shape.form) {
            [Form::Struct(_), Form::Struct(_)] => self.members(path, parts),
            [Form::Array(a), Form::Array(b)] => {
                self.change(&format!("{path}[]"), [a, b].map(|shape| Part { start: 0, shape }))
            }
            _ => differs(widths.map(|width| width.unwrap_or_else(|| "a whole number".into()))),
        };
        let is_alike = match (old.kind_of(was), new.kind_of(is)) {
            (Kind::Int { .. }, Kind::Int { .. }) => {
                old.is_signed(was) == new.is_signed(is)
                    && old.is_big_endian(was) == new.is_big_endian(is)
            }
            // Compilers differ on the sign of an enumeration.
            (Kind::Int { .. } | Kind::Enum { .. }, Kind::Int { .. } | Kind::Enum { .. })
            | (
                Kind::Struct { .. } | Kind::Union { .. },
                Kind::Struct { .. } | Kind::Union { .. },
            ) => true,
            (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b),
        };
        if inside.is_some() || is_alike && old.size_of(was) == new.size_of(is) {
            return inside;
        }
        differs([old.type_name(was), new.type_name(is)])
            .or_else(|| differs([old.type_name(old.resolve(was)), new.type_name(new.resolve(is))]))
            .or_else(|| differs(sizes.map(|size| format!("{size} bytes"))))
    }

    /// What comes, goes or changes its type is named before what it merely pushes along.
    fn members(self, path: &str, records: Parts<'_>) -> Option<String> {
        let (pairs, [gone, added]) = by_name(records);
        match [gone.first(), added.first()].map(|it| it.map(|(name, _)| format!("`{path}.{name}`")))
        {
            [Some(gone), Some(added)] => return Some(format!("{gone} is gone and {added} is new")),
            [Some(gone), None] => return Some(format!("{gone} is gone")),
            [None, Some(added)] => return Some(format!("{added} is new")),
            [None, None] => {}
        }
        let retyped =
            pairs.iter().find_map(|(name, it)| self.change(&format!("{path}.{name}"), *it));
        retyped.or_else(|| {
            let mut places = pairs.iter().map(|(name, parts)| (name, parts.map(place)));
            let (name, [was, is]) = places.find(|(_, [was, is])| was != is)?;
            Some(format!("`{path}.{name}` has moved from {was} to {is}"))
        })
    }
}

pub(super) fn place(member: Part<'_>) -> String {
    match (member.shape.range.start, member.bitfield()) {
        (byte, Some((shift, _))) => format!("bit {}", byte * 8 + usize::from(shift)),
        (byte, None) => format!("byte {byte}"),
    }
}

type Named<'a, T> = Vec<(&'a str, T)>;

/// The members that both records have, and those that only each has.
pub(super) fn by_name<'a>(records: Parts<'a>) -> (Named<'a, Parts<'a>>, [Named<'a, Part<'a>>; 2]) {
    let members = records.map(|record| {
        Vec::from_iter(
            record.members().iter().map(|it| (it.name.as_str(), record.inner(&it.shape))),
        )
    });
    let known = members.each_ref().map(|side| side.iter().copied().collect::<HashMap<_, _>>());
    let both =
        members[0].iter().filter_map(|&(name, was)| Some((name, [was, *known[1].get(name)?])));
    let only = |side: usize| {
        members[side]
            .iter()
            .copied()
            .filter(|(name, _)| !known[1 - side].contains_key(name))
            .collect()
    };
    (both.collect(), [only(0), only(1)])
}
