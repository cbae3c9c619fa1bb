//! Integers, booleans, enumerations and floating-point numbers, whole or as bitfields.

use super::output::Scalar;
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

/// What a C type says of a number. It is worked out once, since that takes a walk through typedefs.
#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    pub(super) class: Class,
    signed: bool,
    is_big_endian: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Class {
    Integer,
    Boolean,
    Enumeration,
    Float,
}

impl Encoding {
    pub(super) fn of(btf: &Btf, id: TypeId) -> Self {
        let class = match btf.kind_of(id) {
            Kind::Int { boolean: true, .. } => Class::Boolean,
            Kind::Enum { .. } => Class::Enumeration,
            Kind::Float { .. } => Class::Float,
            _ => Class::Integer,
        };
        Self { class, signed: btf.is_signed(id), is_big_endian: btf.is_big_endian(id) }
    }

    /// An integer that has all of 1, 2, 4 or 8 bytes.
    #[inline(always)]
    fn whole(self, bytes: &[u8]) -> Option<Scalar<'static>> {
        let word = match *bytes {
            [a] => a.into(),
            [a, b] => u16::from_le_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
            _ => u64::from_le_bytes(bytes.try_into().ok()?),
        };
        let unused = 64 - 8 * bytes.len();
        let high = if self.is_big_endian { word.swap_bytes() } else { word << unused };
        Some(match self.signed {
            true => Scalar::Signed(high as i64 >> unused),
            false => Scalar::Unsigned(high >> unused),
        })
    }
}

/// A part whose form is [`Form::Typed`], from its bytes.
#[inline(always)]
pub(super) fn decode<'a>(btf: &'a Btf, part: Part<'_>, bytes: &[u8]) -> Option<Scalar<'a>> {
    match part.shape.form {
        Form::Typed {
            bits: 0,
            encoding: encoding @ Encoding { class: Class::Integer, .. },
            ..
        } if let Some(number) = encoding.whole(bytes) => Some(number),
        _ => decode_any(btf, part, bytes),
    }
}

fn decode_any<'a>(btf: &'a Btf, part: Part<'_>, bytes: &[u8]) -> Option<Scalar<'a>> {
    let (&Form::Typed { id, encoding, .. }, bits) = (part.shape.form.bare(), Bits::of(part)?)
    else {
        return None;
    };
    let raw = bits.ordered(bits.get(bytes), encoding.is_big_endian);
    let number = bits.extended(raw, encoding.signed);
    let finite =
        |number: f64| if number.is_finite() { Scalar::Float(number) } else { Scalar::Null };
    Some(match encoding.class {
        Class::Enumeration
            if let Some(named) =
                btf.enumerators(id).iter().find(|it| it.value == number as i64) =>
        {
            Scalar::String(&named.name)
        }
        Class::Float => match btf.size_of(id) {
            Some(4) => finite(f32::from_bits(raw as u32).into()),
            Some(8) => finite(f64::from_bits(raw as u64)),
            _ => Scalar::Null,
        },
        Class::Boolean if raw < 2 => Scalar::Boolean(raw == 1),
        _ if bits.width > 64 => Scalar::Wide(raw),
        _ => Scalar::integer(number),
    })
}

impl Layout {
    /// The value of an integer, `bool` or enumeration, from its bytes.
    pub(super) fn integer(&self, part: Part<'_>, bytes: &[u8]) -> Option<i128> {
        let (signed, is_big_endian) = match *part.shape.form.bare() {
            Form::Number { signed, network_order } => (signed, network_order),
            Form::Interface => (false, false),
            Form::Typed { encoding, .. } if encoding.class != Class::Float => {
                (encoding.signed, encoding.is_big_endian)
            }
            _ => return None,
        };
        let bits = Bits::of(part)?;
        Some(bits.extended(bits.ordered(bits.get(bytes), is_big_endian), signed))
    }
}
