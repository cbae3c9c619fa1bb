//! `bpf_trace_printk` and `bpf_trace_vprintk`.

use std::iter::repeat_n;
use std::net::Ipv4Addr;

use xdplane_abi::{Errno, helper};

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::runtime::{Channel, Machine};

pub(super) static FUNCTIONS: Functions =
    &[(&helper::TRACE_PRINTK, print), (&helper::TRACE_VPRINTK, print_array)];

const MAX_ARGUMENTS: u32 = 12;
/// Linux keeps this much of a line, and has this much room for its strings.
const MAX_TEXT: usize = 1023;
const MAX_STRING: u64 = 511;

fn print(machine: &mut Machine<'_>, [format, len, arguments @ ..]: Args) -> Outcome {
    emit(machine, format, len as u32, &arguments)
}

fn print_array(machine: &mut Machine<'_>, [format, len, array, array_len, _]: Args) -> Outcome {
    let array_len = array_len as u32;
    let array = machine.memory(array, array_len, AccessKind::Read)?;
    if !array_len.is_multiple_of(8) || array_len > 8 * MAX_ARGUMENTS {
        return Ok(Errno::EINVAL.negated());
    }
    let arguments = (0..array_len).step_by(8).map(|at| machine.arena().load(array + at, 8));
    emit(machine, format, len as u32, &arguments.collect::<Vec<_>>())
}

fn emit(machine: &mut Machine<'_>, format: u64, len: u32, arguments: &[u64]) -> Outcome {
    let start = machine.memory(format, len, AccessKind::Read)?;
    let bytes = (start..start + len).map(|addr| machine.arena().load(addr, 1) as u8);
    let format: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
    let is_text = format.iter().all(|byte| matches!(byte, b'\t'..=b'\r' | b' '..=b'~'));
    let text =
        (is_text && format.len() < len as usize).then(|| expand(machine, &format, arguments));
    let Some(text) = text.flatten() else { return Ok(Errno::EINVAL.negated()) };
    let kept = &text[..text.len().min(MAX_TEXT)];
    if let Some(event) = machine.cpu.events.push(Channel::Print, kept.len() as u32) {
        event.copy_from_slice(kept);
    }
    Ok(text.len() as u64)
}

/// `None` if Linux would not take the format, or it wants more arguments than there are.
fn expand(machine: &Machine<'_>, mut format: &[u8], arguments: &[u64]) -> Option<Vec<u8>> {
    let (mut text, mut arguments) = (Vec::with_capacity(MAX_TEXT), arguments.iter());
    while let Some((&byte, rest)) = format.split_first() {
        format = rest;
        if byte != b'%' || take_prefix(&mut format, b"%") {
            text.push(byte);
            continue;
        }
        let layout = Layout::parse(&mut format);
        let (sign, body) = convert(machine, &mut format, *arguments.next()?, layout)?;
        layout.write(sign, &body, &mut text);
    }
    Some(text)
}

fn take_prefix(format: &mut &[u8], prefix: &[u8]) -> bool {
    format.strip_prefix(prefix).inspect(|rest| *format = rest).is_some()
}

/// The flags and width of one conversion.
#[derive(Clone, Copy, Default)]
struct Layout {
    left: bool,
    zeroes: bool,
    /// What stands before a signed number that is not negative.
    plus: &'static str,
    width: usize,
}

impl Layout {
    fn parse(format: &mut &[u8]) -> Self {
        let mut layout = Self::default();
        while let Some((&byte, rest)) = format.split_first() {
            match (byte, layout.width) {
                (b'-', 0) => layout.left = true,
                (b'0', 0) => layout.zeroes = true,
                (b'+', 0) => layout.plus = "+",
                (b' ', 0) => layout.plus = layout.plus.max(" "),
                (b'0'..=b'9', width) => {
                    layout.width = (10 * width + usize::from(byte - b'0')).min(1 << 12)
                }
                _ => break,
            }
            *format = rest;
        }
        layout
    }

    /// `sign` is `None` for text, which is never padded with zeroes.
    fn write(self, sign: Option<&str>, body: &[u8], text: &mut Vec<u8>) {
        let prefix = sign.unwrap_or_default().as_bytes();
        let padding = self.width.saturating_sub(prefix.len() + body.len());
        let [before, zeroes, after] = match (self.left, self.zeroes && sign.is_some()) {
            (true, _) => [0, 0, padding],
            (false, true) => [0, padding, 0],
            (false, false) => [padding, 0, 0],
        };
        text.extend(repeat_n(b' ', before));
        text.extend(prefix);
        text.extend(repeat_n(b'0', zeroes));
        text.extend(body);
        text.extend(repeat_n(b' ', after));
    }
}

/// Takes one conversion off the format. Returns its sign, if it is a number, and its text.
fn convert(
    machine: &Machine<'_>,
    format: &mut &[u8],
    argument: u64,
    layout: Layout,
) -> Option<(Option<&'static str>, Vec<u8>)> {
    if [&b"s"[..], b"pks", b"pus"].iter().any(|name| take_prefix(format, name)) {
        let bytes = (0..MAX_STRING).map(|at| read_byte(machine, argument, at));
        return Some((None, bytes.take_while(|&byte| byte != 0).collect()));
    } else if take_prefix(format, b"c") {
        return Some((None, vec![argument as u8]));
    } else if take_prefix(format, b"p") {
        return Some((None, pointer(machine, format, argument)?.into_bytes()));
    }
    let is_long = take_prefix(format, b"ll") || take_prefix(format, b"l");
    let signed = if is_long { argument as i64 } else { (argument as i32).into() };
    let unsigned = if is_long { argument } else { (argument as u32).into() };
    let (sign, digits) = match format.split_off_first()? {
        b'd' | b'i' => {
            (if signed < 0 { "-" } else { layout.plus }, signed.unsigned_abs().to_string())
        }
        b'u' => ("", unsigned.to_string()),
        b'x' => ("", format!("{unsigned:x}")),
        b'X' => ("", format!("{unsigned:X}")),
        _ => return None,
    };
    Some((Some(sign), digits.into_bytes()))
}

/// What follows `%p`. An address is no part of a result, so a plain pointer shows only as such.
fn pointer(machine: &Machine<'_>, format: &mut &[u8], argument: u64) -> Option<String> {
    let bytes: [u8; 16] = std::array::from_fn(|at| read_byte(machine, argument, at as u64));
    let [a, b, c, d, ..] = bytes;
    let groups =
        bytes.as_chunks().0.iter().map(|&pair| format!("{:04x}", u16::from_be_bytes(pair)));
    Some(if take_prefix(format, b"I4") {
        Ipv4Addr::new(a, b, c, d).to_string()
    } else if take_prefix(format, b"i4") {
        format!("{a:03}.{b:03}.{c:03}.{d:03}")
    } else if take_prefix(format, b"I6") {
        groups.collect::<Vec<_>>().join(":")
    } else if take_prefix(format, b"i6") {
        groups.collect()
    } else if [b"K", b"x", b"s", b"S", b"B"].iter().any(|name| take_prefix(format, *name))
        || !format.first().is_some_and(u8::is_ascii_alphanumeric)
    {
        if argument == 0 { "0000000000000000" } else { "(____ptrval____)" }.into()
    } else {
        return None;
    })
}

/// Linux prints what it cannot read as if it were zeroes.
fn read_byte(machine: &Machine<'_>, pointer: u64, offset: u64) -> u8 {
    let addr = machine.memory(pointer.wrapping_add(offset), 1, AccessKind::Read);
    addr.map_or(0, |addr| machine.arena().load(addr, 1) as u8)
}
