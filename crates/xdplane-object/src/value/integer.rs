//! Integers, booleans, enumerations and floating-point numbers, whole or as bitfields.

use serde_json::Value;

use super::text::{self, Number};
use super::{Form, Layout, Part, Problem, list};
use crate::btf::{Btf, Kind, TypeId};

/// A number in two's complement, if it fits in `bits`; with no sign given, as either.
fn check_range(number: Number, bits: u32, signed: Option<bool>) -> Result<u128, Problem> {
    let (Number { negative, magnitude }, all) = (number, u128::MAX >> (128 - bits));
    let lowest = if signed == Some(false) { 0 } else { all / 2 + 1 };
    let highest = if signed == Some(true) { all / 2 } else { all };
    if magnitude > if negative { lowest } else { highest } {
        let [sign, lowest_sign] = [negative, lowest > 0].map(|is| if is { "-" } else { "" });
        return Err(format!(
            "{sign}{magnitude} is outside its range, {lowest_sign}{lowest} to {highest}"
        ));
    }
    Ok(if negative { magnitude.wrapping_neg() } else { magnitude })
}

/// Flags are often declared as integers.
pub(super) fn number_or_boolean(text: &str) -> Option<Number> {
    let flag = || text::boolean(text).map(|on| Number { negative: false, magnitude: on.into() });
    text::number(text).or_else(flag)
}

/// Writes `text` as a little-endian integer of all the bytes in `out`, which has 1 to 16.
pub fn encode_integer(text: &str, signed: bool, out: &mut [u8]) -> Result<(), Problem> {
    encode_with_sign(text, Some(signed), out)
}

pub(super) fn encode_with_sign(
    text: &str,
    signed: Option<bool>,
    out: &mut [u8],
) -> Result<(), Problem> {
    let number = number_or_boolean(text).ok_or_else(|| format!("`{text}` is not a number"))?;
    let number = check_range(number, out.len() as u32 * 8, signed)?;
    out.copy_from_slice(&number.to_le_bytes()[..out.len()]);
    Ok(())
}

/// Where a number is within its bytes, of which there are at most 16.
#[derive(Clone, Copy)]
pub(super) struct Bits {
    shift: u32,
    width: u32,
}

impl Bits {
    pub fn of(part: Part<'_>) -> Option<Self> {
        let size = Some(part.range().len()).filter(|size| (1..=16).contains(size))?;
        let (shift, width) = part.bitfield().unwrap_or((0, size as u8 * 8));
        Some(Self { shift: shift.into(), width: width.into() })
    }

    fn mask(self) -> u128 {
        u128::MAX >> (128 - self.width)
    }

    pub fn get(self, bytes: &[u8]) -> u128 {
        word(bytes) >> self.shift & self.mask()
    }

    /// Whether a number fits, as signed or as unsigned.
    pub fn holds(self, number: i128) -> bool {
        self.width == 128 || number >> self.width == 0 || number >> (self.width - 1) == -1
    }

    /// Stores as much of a number as fits.
    pub fn set(self, bytes: &mut [u8], number: u128) {
        let changed = ((self.get(bytes) ^ number) & self.mask()) << self.shift;
        bytes.copy_from_slice(&(word(bytes) ^ changed).to_le_bytes()[..bytes.len()]);
    }

    fn ordered(self, number: u128, is_big_endian: bool) -> u128 {
        let swaps = is_big_endian && self.shift == 0 && self.width.is_multiple_of(8);
        if swaps { number.swap_bytes() >> (128 - self.width) } else { number }
    }

    fn extended(self, number: u128, signed: bool) -> i128 {
        let unused = if signed { 128 - self.width } else { 0 };
        (number << unused) as i128 >> unused
    }
}

fn word(bytes: &[u8]) -> u128 {
    bytes.iter().rfold(0, |high, &byte| high << 8 | u128::from(byte))
}

/// Stores `text` as the type `id` in `out`, which is the bytes of `part`.
pub(super) fn encode(
    btf: &Btf,
    id: TypeId,
    part: Part<'_>,
    text: &str,
    out: &mut [u8],
) -> Result<(), Problem> {
    let bits = Bits::of(part).ok_or("its type does not fit its bytes")?;
    let no_value = || format!("`{text}` is not a value of `{}`", btf.type_name(id));
    let (signed, names) = (btf.is_signed(id), btf.enumerators(id));
    let named = names.iter().find(|value| value.name == text);
    let named = named.or_else(|| names.iter().find(|value| value.name.eq_ignore_ascii_case(text)));
    let number = named.map(|named| match named.value {
        value if signed => Number { negative: value < 0, magnitude: value.unsigned_abs().into() },
        value => Number { negative: false, magnitude: (value as u64).into() },
    });
    // Hex gives the bits of what has no other text, such as a NaN.
    let is_hex = text.starts_with("0x");
    let number = match (btf.kind_of(id), number.or_else(|| number_or_boolean(text))) {
        (Kind::Int { boolean: true, .. }, _) if !is_hex => {
            text::boolean(text).ok_or_else(|| format!("`{text}` is neither true nor false"))?.into()
        }
        (Kind::Float { .. }, _) if !is_hex || text.len() != 2 + 2 * out.len() => {
            match (out.len(), text.parse::<f64>()) {
                (4, Ok(value)) => (value as f32).to_bits().into(),
                (8, Ok(value)) => value.to_bits().into(),
                _ => return Err(no_value()),
            }
        }
        (_, Some(number)) => {
            check_range(number, bits.width, Some(signed && !(is_hex && bits.width > 64)))?
        }
        _ if names.is_empty() => return Err(no_value()),
        _ => {
            let names = list(names.iter().map(|value| value.name.as_str()), 20);
            return Err(format!("`{text}` is neither a number nor one of {names}"));
        }
    };
    bits.set(out, bits.ordered(number & bits.mask(), btf.is_big_endian(id)));
    Ok(())
}

/// A part whose form is [`Form::Typed`], from its bytes.
pub(super) fn to_json(btf: &Btf, part: Part<'_>, bytes: &[u8]) -> Option<Value> {
    let (&Form::Typed { id, .. }, bits) = (part.shape.form.bare(), Bits::of(part)?) else {
        return None;
    };
    let raw = bits.ordered(bits.get(bytes), btf.is_big_endian(id));
    let number = bits.extended(raw, btf.is_signed(id));
    Some(match btf.kind_of(id) {
        Kind::Enum { values, .. }
            if let Some(named) = values.iter().find(|named| named.value == number as i64) =>
        {
            (*named.name).into()
        }
        Kind::Float { size: 4 } => f32::from_bits(raw as u32).into(),
        Kind::Float { size: 8 } => f64::from_bits(raw as u64).into(),
        Kind::Float { .. } => Value::Null,
        Kind::Int { boolean: true, .. } if raw < 2 => (raw == 1).into(),
        // Few readers of JSON could hold such a number.
        _ if bits.width > 64 => format!("{raw:#x}").into(),
        _ => json_number(number),
    })
}

pub(super) fn json_number(number: i128) -> Value {
    i64::try_from(number).map_or_else(|_| (number as u64).into(), Value::from)
}

impl Layout {
    /// The value of an integer, `bool` or enumeration, from its bytes.
    pub(super) fn integer(&self, part: Part<'_>, bytes: &[u8]) -> Option<i128> {
        let (signed, is_big_endian) = match (part.shape.form.bare(), &self.btf) {
            (&Form::Number { signed, network_order }, _) => (signed, network_order),
            (Form::Interface, _) => (false, false),
            (&Form::Typed { id, .. }, Some(btf))
                if !matches!(btf.kind_of(id), Kind::Float { .. }) =>
            {
                (btf.is_signed(id), btf.is_big_endian(id))
            }
            _ => return None,
        };
        let bits = Bits::of(part)?;
        Some(bits.extended(bits.ordered(bits.get(bytes), is_big_endian), signed))
    }
}
