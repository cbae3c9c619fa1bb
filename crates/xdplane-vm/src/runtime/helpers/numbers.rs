//! `bpf_strtol` and `bpf_strtoul`.

use xdplane_abi::{Errno, helper};

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::runtime::Machine;

pub(super) static FUNCTIONS: Functions = &[
    (&helper::STRTOL, |machine, args| convert(machine, args, signed)),
    (&helper::STRTOUL, |machine, args| convert(machine, args, unsigned)),
];

/// Linux looks no further than this past the sign.
const MOST_DIGITS: usize = 63;

struct Number {
    is_negative: bool,
    magnitude: u64,
    /// How many bytes it took, with the space before it.
    len: usize,
}

fn signed(&Number { is_negative, magnitude, .. }: &Number) -> Result<u64, Errno> {
    let value = if is_negative { -i128::from(magnitude) } else { magnitude.into() };
    i64::try_from(value).map(|value| value as u64).map_err(|_| Errno::ERANGE)
}

fn unsigned(number: &Number) -> Result<u64, Errno> {
    if number.is_negative { Err(Errno::EINVAL) } else { Ok(number.magnitude) }
}

fn convert(
    machine: &mut Machine<'_>,
    [text, len, base, result, _]: Args,
    value: fn(&Number) -> Result<u64, Errno>,
) -> Outcome {
    let (text, arena) = (machine.memory(text, len as u32, AccessKind::Read)?, machine.arena());
    let (result, bytes) =
        (machine.memory(result, 8, AccessKind::Write)?, &mut machine.cpu.print_buffers[0]);
    arena.store(result, 8, 0);
    bytes.resize(len as u32 as usize, 0);
    arena.read(text, bytes);
    let converted = parse(bytes, base).and_then(|number| Ok((value(&number)?, number.len)));
    Ok(converted.map_or_else(Errno::negated, |(value, len)| {
        arena.store(result, 8, value);
        len as u64
    }))
}

fn parse(text: &[u8], base: u64) -> Result<Number, Errno> {
    let spaces = text.iter().take_while(|byte| matches!(byte, b'\t'..=b'\r' | b' ' | 0xa0)).count();
    let is_negative = text.get(spaces) == Some(&b'-');
    let start = spaces + usize::from(is_negative);
    let text = &text[start..text.len().min(start + MOST_DIGITS)];
    let (radix, prefix) = match (base, text) {
        (0, [b'0', b'x' | b'X', digit, ..]) if digit.is_ascii_hexdigit() => (16, 2),
        (16, [b'0', b'x' | b'X', ..]) => (16, 2),
        (0, [b'0', ..]) => (8, 0),
        (0, _) => (10, 0),
        (8 | 10 | 16, _) => (base as u32, 0),
        _ => return Err(Errno::EINVAL),
    };
    let digits = text[prefix..].iter().map_while(|&byte| char::from(byte).to_digit(radix));
    let append = |high: u64, digit: u32| high.checked_mul(radix.into())?.checked_add(digit.into());
    match (digits.clone().count(), digits.into_iter().try_fold(0, append)) {
        (0, _) => Err(Errno::EINVAL),
        (_, None) => Err(Errno::ERANGE),
        (count, Some(magnitude)) => {
            Ok(Number { is_negative, magnitude, len: start + prefix + count })
        }
    }
}
