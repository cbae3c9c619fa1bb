//! Finds a part of a value from a path such as `.peers[2].port`.

use std::ops::Range;

use super::{ValueError, list, nearest, refuse, text};
use crate::btf::{Btf, Kind, TypeId};

/// A part of a value: its type, and where it is.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Its type.
    pub type_id: TypeId,
    /// Its distance from the start of the value, in bits.
    pub bit_offset: u64,
    /// Its width if it is a bitfield, or else 0.
    pub bitfield_size: u8,
}

impl Place {
    /// All of a value.
    pub fn whole(type_id: TypeId) -> Place {
        Place { type_id, bit_offset: 0, bitfield_size: 0 }
    }

    /// The part that `path` leads to from here, by `.member` and `[index]`.
    /// The first dot is optional.
    pub fn follow(mut self, btf: &Btf, mut path: &str) -> Result<Place, ValueError> {
        while !path.is_empty() {
            if let Some(rest) = path.strip_prefix('[') {
                let Some((index, rest)) = rest.split_once(']') else { refuse!("a `]` is missing") };
                let Some(number) = text::number(index.trim()).filter(|number| !number.negative)
                else {
                    refuse!("`{index}` is not an index")
                };
                (self, path) = (self.element(btf, number.magnitude)?, rest);
            } else {
                let rest = path.strip_prefix('.').unwrap_or(path);
                let (name, rest) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                (self, path) = (self.member(btf, name)?, rest);
            }
        }
        Ok(self)
    }

    /// Its bytes, in a value of `value_size` bytes. A bitfield has none of its own.
    pub fn byte_range(self, btf: &Btf, value_size: usize) -> Result<Range<usize>, ValueError> {
        if self.bitfield_size != 0 {
            refuse!("it is a bitfield, which has no bytes of its own");
        }
        let Some(size) = btf.size_of(self.type_id) else {
            refuse!("its type, `{}`, has no size", btf.type_name(self.type_id))
        };
        let start = self.bit_offset / 8;
        let end = start + u64::from(size);
        if end > value_size as u64 {
            refuse!("its type reaches past the {value_size} bytes of the value");
        }
        Ok(start as usize..end as usize)
    }

    pub(super) fn element(self, btf: &Btf, index: u128) -> Result<Place, ValueError> {
        let Kind::Array { element, len, .. } = *btf.kind_of(self.type_id) else {
            refuse!("`{}` is not an array", btf.type_name(self.type_id))
        };
        if index >= len.into() {
            refuse!("index {index} is past the end of `{}`", btf.type_name(self.type_id));
        }
        let stride = u64::from(btf.size_of(element).unwrap_or(0)) * 8;
        let bit_offset = self.bit_offset.saturating_add(stride.saturating_mul(index as u64));
        Ok(Place { type_id: element, bit_offset, bitfield_size: 0 })
    }

    fn member(self, btf: &Btf, name: &str) -> Result<Place, ValueError> {
        let fields = btf.fields(self.type_id);
        let Some(field) = fields.iter().find(|field| field.name == name) else {
            let names = || fields.iter().map(|field| field.name);
            let help = match nearest(name, names()) {
                Some(nearest) => format!("; did you mean `{nearest}`?"),
                None if fields.is_empty() => String::new(),
                None => format!("; it has {}", list(names(), 20)),
            };
            refuse!("`{}` has no member `{name}`{help}", btf.type_name(self.type_id))
        };
        Ok(Place {
            type_id: field.type_id,
            bit_offset: self.bit_offset.saturating_add(field.bit_offset),
            bitfield_size: field.bitfield_size,
        })
    }
}
