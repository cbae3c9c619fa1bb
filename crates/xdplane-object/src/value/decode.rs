//! Turns the bytes of a C value into JSON, by its BTF type. docs/events.md lists the forms.
//!
//! Types come from the user's object and may contain themselves, or be unions of unions without
//! end. So a value has a greatest depth and a greatest size, and what lies beyond either is `null`.

use crate::btf::{Btf, Field, Kind, TypeId};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 32;
/// Roughly the bytes of JSON that one value may take.
const MAX_COST: usize = 1 << 20;
const COST_OF_A_PART: usize = 4;

/// Whatever `bytes` is too short for is `null`; an array ends with its last whole element.
pub fn to_json(btf: &Btf, id: TypeId, bytes: &[u8]) -> Value {
    Decoder { btf, budget: MAX_COST }.value(id, bytes, 0).unwrap_or_default()
}

/// The same for one member, which may be a bitfield.
pub fn field_to_json(btf: &Btf, field: Field<'_>, bytes: &[u8]) -> Option<Value> {
    Decoder { btf, budget: MAX_COST }.field(field, bytes, 0)
}

struct Decoder<'a> {
    btf: &'a Btf,
    budget: usize,
}

impl Decoder<'_> {
    fn spend(&mut self, cost: usize) -> Option<()> {
        let left = self.budget.checked_sub(cost);
        self.budget = left.unwrap_or(0);
        left.map(drop)
    }

    fn value(&mut self, id: TypeId, bytes: &[u8], depth: usize) -> Option<Value> {
        self.spend(COST_OF_A_PART).filter(|()| depth < MAX_DEPTH)?;
        match *self.btf.kind_of(id) {
            Kind::Struct { .. } | Kind::Union { .. } | Kind::DataSection { .. } => {
                Some(self.members(id, bytes, depth))
            }
            Kind::Array { element, len, .. } => self.array(element, len, bytes, depth),
            Kind::Float { size } => float(bytes.get(..size as usize)?),
            _ => self.number(id, bytes, 0, self.btf.size_of(id)?.checked_mul(8)?),
        }
    }

    fn members(&mut self, id: TypeId, bytes: &[u8], depth: usize) -> Value {
        let mut members = Map::new();
        for field in self.btf.fields(id) {
            if self.spend(COST_OF_A_PART + field.name.len()).is_none() {
                return Value::Null;
            }
            members.insert(field.name.into(), self.field(field, bytes, depth).unwrap_or_default());
        }
        members.into()
    }

    fn field(&mut self, field: Field<'_>, bytes: &[u8], depth: usize) -> Option<Value> {
        let bytes = bytes.get(usize::try_from(field.bit_offset / 8).ok()?..)?;
        match field.bitfield_size {
            0 => self.value(field.type_id, bytes, depth + 1),
            bits => self.number(field.type_id, bytes, (field.bit_offset % 8) as u32, bits.into()),
        }
    }

    fn array(&mut self, element: TypeId, len: u32, bytes: &[u8], depth: usize) -> Option<Value> {
        let size = self.btf.size_of(element).filter(|&size| size > 0)? as usize;
        let bytes = &bytes[..bytes.len().min(size.saturating_mul(len as usize))];
        if self.btf.get(self.btf.resolve(element)).name == "char" {
            let text = bytes.split(|&byte| byte == 0).next()?;
            self.spend(text.len())?;
            return Some(String::from_utf8_lossy(text).into());
        }
        let mut elements = Vec::new();
        for bytes in bytes.chunks_exact(size) {
            elements.push(self.value(element, bytes, depth + 1)?);
        }
        Some(elements.into())
    }

    /// An integer, enumeration or pointer that starts `shift` bits into `bytes`.
    fn number(&mut self, id: TypeId, bytes: &[u8], shift: u32, bits: u32) -> Option<Value> {
        let unused = u128::BITS.checked_sub(bits).filter(|_| bits > 0)?;
        let bytes = bytes.get(..(shift + bits).div_ceil(8) as usize)?;
        let append = |number: u128, &byte: &u8| number << 8 | u128::from(byte);
        let raw = match self.btf.is_big_endian(id) && shift == 0 && bits.is_multiple_of(8) {
            true => bytes.iter().fold(0, append),
            false => bytes.iter().rfold(0, append) >> shift,
        };
        let (unsigned, signed) = (raw << unused >> unused, (raw << unused) as i128 >> unused);
        let is_signed = self.btf.is_signed(id);
        let wanted = if is_signed { signed as i64 } else { unsigned as i64 };
        if let Some(named) = self.btf.enumerators(id).iter().find(|named| named.value == wanted) {
            self.spend(named.name.len())?;
            return Some((*named.name).into());
        }
        Some(match self.btf.kind_of(id) {
            Kind::Int { boolean: true, .. } if unsigned < 2 => (unsigned == 1).into(),
            // Few readers of JSON could hold such a number.
            _ if bits > 64 => format!("{unsigned:#x}").into(),
            _ if is_signed => wanted.into(),
            _ => (unsigned as u64).into(),
        })
    }
}

fn float(bytes: &[u8]) -> Option<Value> {
    match bytes.try_into() {
        Ok(single) => Some(f32::from_le_bytes(single).into()),
        Err(_) => Some(f64::from_le_bytes(bytes.try_into().ok()?).into()),
    }
}
