//! Integers, booleans and enumerations, as whole values or as bitfields.

use super::text::{self, Number};
use super::{Place, ValueError, list, refuse};
use crate::btf::{Btf, Kind, TypeId};

/// The numbers that some bits can hold.
#[derive(Copy, Clone)]
pub struct Bounds {
    /// The magnitude of the lowest.
    below_zero: u128,
    highest: u128,
}

impl Bounds {
    pub fn new(bits: u32, signed: bool) -> Bounds {
        let all = u128::MAX >> (128 - bits);
        let (below_zero, highest) = if signed { (all / 2 + 1, all / 2) } else { (0, all) };
        Bounds { below_zero, highest }
    }

    /// What fits in `bits` as either a signed or an unsigned number.
    pub fn either_sign(bits: u32) -> Bounds {
        Bounds { highest: Bounds::new(bits, false).highest, ..Bounds::new(bits, true) }
    }

    /// A number in two's complement, if it is within the bounds.
    pub fn admit(self, number: Number) -> Result<u128, ValueError> {
        let Number { negative, magnitude } = number;
        if magnitude > if negative { self.below_zero } else { self.highest } {
            let sign = |is_negative| if is_negative { "-" } else { "" };
            let (lowest, highest) = (self.below_zero, self.highest);
            let (number_sign, lowest_sign) = (sign(negative), sign(lowest > 0));
            refuse!(
                "{number_sign}{magnitude} is outside its range, {lowest_sign}{lowest} to {highest}"
            );
        }
        Ok(if negative { magnitude.wrapping_neg() } else { magnitude })
    }
}

/// Stores an integer, boolean, enumeration or pointer.
pub fn encode(btf: &Btf, place: Place, text: &str, out: &mut [u8]) -> Result<(), ValueError> {
    let size = btf.size_of(place.type_id).unwrap_or(0);
    let is_bitfield = place.bitfield_size != 0;
    let bits = if is_bitfield { place.bitfield_size.into() } else { size.saturating_mul(8) };
    if !(1..=128).contains(&bits)
        || place.bit_offset.saturating_add(bits.into()) > out.len() as u64 * 8
    {
        refuse!("its type does not fit the {} bytes of the value", out.len());
    }
    let mut value = match btf.kind_of(place.type_id) {
        Kind::Int { boolean: true, .. } => match text::boolean(text) {
            Some(value) => value.into(),
            None => refuse!("`{text}` is neither true nor false"),
        },
        _ => integer(btf, place.type_id, bits, text)?,
    };
    if btf.is_big_endian(place.type_id) && !is_bitfield {
        value = value.swap_bytes() >> (128 - bits);
    }
    for bit in 0..bits {
        let at = place.bit_offset + u64::from(bit);
        let (byte, shift) = (&mut out[(at / 8) as usize], at % 8);
        *byte = *byte & !(1 << shift) | ((value >> bit) as u8 & 1) << shift;
    }
    Ok(())
}

fn integer(btf: &Btf, id: TypeId, bits: u32, text: &str) -> Result<u128, ValueError> {
    let signed = btf.is_signed(id);
    let values = btf.enumerators(id);
    let named = values.iter().find(|value| value.name == text);
    let named = named.or_else(|| values.iter().find(|value| value.name.eq_ignore_ascii_case(text)));
    let named = named.map(|named| match named.value {
        value if signed => Number { negative: value < 0, magnitude: value.unsigned_abs().into() },
        value => Number { negative: false, magnitude: (value as u64).into() },
    });
    match named.or_else(|| number_or_boolean(text)) {
        Some(number) => Bounds::new(bits, signed).admit(number),
        None if values.is_empty() => refuse!("`{text}` is not a value of `{}`", btf.type_name(id)),
        None => {
            let names = list(values.iter().map(|value| value.name.as_str()), 20);
            refuse!("`{text}` is neither a number nor one of {names}")
        }
    }
}

/// Flags are often declared as integers.
pub fn number_or_boolean(text: &str) -> Option<Number> {
    let flag = || text::boolean(text).map(|on| Number { negative: false, magnitude: on.into() });
    text::number(text).or_else(flag)
}
