//! A C value as a flat list of its numbers and byte strings, by its BTF type.

use crate::btf::{Btf, Kind, TypeId};

/// Types come from the user's object, and may contain themselves or be unions without end.
const MAX_DEPTH: usize = 32;
const MAX_STEPS: usize = 100_000;
const MAX_PATH: usize = 256;

/// A part of a value. Parts never overlap: in a union, the first member to cover a bit has it.
#[derive(Clone, Debug)]
pub struct Field {
    /// As in `.peer.ports[2]`; empty for the whole value.
    pub path: String,
    /// In bits.
    pub start: usize,
    pub width: usize,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Integer {
        signed: bool,
    },
    NetworkOrder,
    /// A `bool` or an enumeration.
    Choice(TypeId),
    Bytes,
}

/// The fields of a value of `size` bytes. Without a type it is taken for unsigned words.
pub fn of(btf: Option<&Btf>, id: Option<TypeId>, size: usize) -> Vec<Field> {
    let Some((btf, id)) = btf.zip(id) else { return words(size) };
    let mut walk = Walk { btf, fields: Vec::new(), free: 0..size * 8, steps: 0 };
    walk.visit(id, String::new(), 0, 0);
    walk.fields
}

fn words(size: usize) -> Vec<Field> {
    let Some(word) = [8, 4]
        .into_iter()
        .chain((size <= 2).then_some(size))
        .find(|&word| word > 0 && size.is_multiple_of(word))
    else {
        return vec![Field { path: String::new(), start: 0, width: size * 8, form: Form::Bytes }];
    };
    let field = |at: usize| Field {
        path: if word == size { String::new() } else { format!("[{at}..{}]", at + word) },
        start: at * 8,
        width: word * 8,
        form: Form::Integer { signed: false },
    };
    (0..size).step_by(word).take(MAX_STEPS).map(field).collect()
}

struct Walk<'a> {
    btf: &'a Btf,
    fields: Vec<Field>,
    /// The bits after the latest field.
    free: std::ops::Range<usize>,
    steps: usize,
}

impl Walk<'_> {
    /// Returns `None` once the walk has gone on too long.
    fn visit(&mut self, id: TypeId, path: String, start: usize, depth: usize) -> Option<()> {
        self.steps += 1;
        if self.steps > MAX_STEPS || depth > MAX_DEPTH || path.len() > MAX_PATH {
            return None;
        }
        let bits = |id| self.btf.size_of(id).unwrap_or(0) as usize * 8;
        match *self.btf.kind_of(id) {
            Kind::Struct { .. } | Kind::Union { .. } | Kind::DataSection { .. } => {
                for member in self.btf.fields(id) {
                    let path = format!("{path}.{}", member.name);
                    let start = start + member.bit_offset as usize;
                    match member.bitfield_size {
                        0 => self.visit(member.type_id, path, start, depth + 1)?,
                        width => self.add(member.type_id, path, start, width.into()),
                    }
                    self.steps += 1;
                }
            }
            Kind::Array { element, len, .. } if bits(element) > 8 => {
                let stride = bits(element);
                for index in 0..len as usize {
                    self.visit(
                        element,
                        format!("{path}[{index}]"),
                        start + index * stride,
                        depth + 1,
                    )?;
                }
            }
            _ => self.add(id, path, start, bits(id)),
        }
        Some(())
    }

    fn add(&mut self, id: TypeId, path: String, start: usize, width: usize) {
        if width == 0 || start < self.free.start || start + width > self.free.end {
            return;
        }
        let is_whole = (start | width).is_multiple_of(8);
        let form = match self.btf.kind_of(id) {
            _ if width > 64 => Form::Bytes,
            Kind::Int { boolean: true, .. } | Kind::Enum { .. } => Form::Choice(id),
            Kind::Int { .. } if is_whole && self.btf.is_big_endian(id) => Form::NetworkOrder,
            Kind::Int { signed, .. } => Form::Integer { signed: *signed },
            _ => Form::Bytes,
        };
        self.free.start = start + width;
        self.fields.push(Field { path, start, width, form });
    }
}

impl Field {
    /// The bytes that hold it.
    pub fn range(&self) -> std::ops::Range<usize> {
        self.start / 8..(self.start + self.width).div_ceil(8)
    }

    /// Its bits as a little-endian number. It must be no wider than 64.
    pub fn number(&self, value: &[u8]) -> u64 {
        (self.word(value) >> (self.start % 8)) as u64 & self.mask()
    }

    /// Stores as much of a number as fits.
    pub fn set_number(&self, value: &mut [u8], number: u64) {
        let changed = u128::from((self.number(value) ^ number) & self.mask()) << (self.start % 8);
        let bytes = (self.word(value) ^ changed).to_le_bytes();
        value[self.range()].copy_from_slice(&bytes[..self.range().len()]);
    }

    pub fn show(&self, btf: Option<&Btf>, value: &[u8]) -> String {
        let bytes = &value[self.range()];
        let signed = || (self.number(value) << (64 - self.width)) as i64 >> (64 - self.width);
        match self.form {
            Form::Integer { signed: false } => self.number(value).to_string(),
            Form::Integer { signed: true } => signed().to_string(),
            Form::NetworkOrder => match <[u8; 4]>::try_from(bytes) {
                Ok(address) => std::net::Ipv4Addr::from(address).to_string(),
                Err(_) => (self.number(value).swap_bytes() >> (64 - self.width)).to_string(),
            },
            Form::Choice(id) => {
                let number = self.number(value);
                let mut names = btf.into_iter().flat_map(|btf| btf.enumerators(id));
                let named = names.find(|named| [number as i64, signed()].contains(&named.value));
                named.map_or_else(|| number.to_string(), |named| named.name.as_str().into())
            }
            Form::Bytes => short_hex(bytes),
        }
    }

    fn word(&self, value: &[u8]) -> u128 {
        value[self.range()].iter().rfold(0, |high, &byte| high << 8 | u128::from(byte))
    }

    fn mask(&self) -> u64 {
        u64::MAX >> (64 - self.width)
    }
}

/// Bytes for a message, cut short if there are many.
pub fn short_hex(bytes: &[u8]) -> String {
    const MOST: usize = 32;
    match bytes.len() {
        ..=MOST => hex::encode(bytes),
        len => format!("{}... ({len} bytes)", hex::encode(&bytes[..MOST])),
    }
}
