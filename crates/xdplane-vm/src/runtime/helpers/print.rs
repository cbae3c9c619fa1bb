//! `bpf_trace_printk` and `bpf_trace_vprintk`.

use std::ffi::CStr;
use std::io::Write;
use std::iter::repeat_n;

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
    let mut arguments = [0; MAX_ARGUMENTS as usize];
    let arguments = &mut arguments[..array_len as usize / 8];
    for (at, argument) in (0..).step_by(8).zip(&mut *arguments) {
        *argument = machine.arena().load(array + at, 8);
    }
    emit(machine, format, len as u32, arguments)
}

fn emit(machine: &mut Machine<'_>, format: u64, len: u32, arguments: &[u64]) -> Outcome {
    let start = machine.memory(format, len, AccessKind::Read)?;
    let [mut format, mut text] = std::mem::take(&mut machine.cpu.print_buffers);
    format.resize(len as usize, 0);
    machine.arena().read(start, &mut format);
    text.clear();
    let is_text = |all, byte: &u8| all & matches!(byte, b'\t'..=b'\r' | b' '..=b'~');
    let string = CStr::from_bytes_until_nul(&format).ok().map(CStr::to_bytes);
    let string = string.filter(|string| string.iter().fold(true, is_text));
    let expanded = string.and_then(|string| expand(machine, string, arguments, &mut text));
    let result = expanded.map_or(Errno::EINVAL.negated(), |()| {
        let (kept, cpu) = (&text[..text.len().min(MAX_TEXT)], &mut *machine.cpu);
        if let Some(event) = cpu.events.push(cpu.packet, Channel::Print, kept.len() as u32) {
            event.copy_from_slice(kept);
        }
        text.len() as u64
    });
    machine.cpu.print_buffers = [format, text];
    Ok(result)
}

/// `None` if Linux would not take the format, or it wants more arguments than there are.
fn expand(
    machine: &Machine<'_>,
    mut format: &[u8],
    arguments: &[u64],
    text: &mut Vec<u8>,
) -> Option<()> {
    let mut arguments = arguments.iter();
    while let Some(percent) = format.iter().position(|&byte| byte == b'%') {
        text.extend_from_slice(&format[..percent]);
        format = &format[percent + 1..];
        if take_prefix(&mut format, b"%") {
            text.push(b'%');
            continue;
        }
        let (layout, start) = (Layout::parse(&mut format), text.len());
        let sign = convert(machine, &mut format, *arguments.next()?, layout, text)?;
        layout.pad(start, sign, text);
    }
    text.extend_from_slice(format);
    Some(())
}

#[inline]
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

    /// Pads the text from `start` on. `sign` is the length of a number's sign, which zeroes follow.
    fn pad(self, start: usize, sign: Option<usize>, text: &mut Vec<u8>) {
        let padding @ 1.. = self.width.saturating_sub(text.len() - start) else { return };
        let (at, filler) = match sign {
            _ if self.left => (text.len(), b' '),
            Some(sign) if self.zeroes => (start + sign, b'0'),
            _ => (start, b' '),
        };
        text.splice(at..at, repeat_n(filler, padding));
    }
}

/// Takes one conversion off the format, and appends its text. For a number, returns the length of
/// its sign.
fn convert(
    machine: &Machine<'_>,
    format: &mut &[u8],
    argument: u64,
    layout: Layout,
    text: &mut Vec<u8>,
) -> Option<Option<usize>> {
    if take_prefix(format, b"s") || take_prefix(format, b"pks") || take_prefix(format, b"pus") {
        let bytes = (0..MAX_STRING).map(|at| read_byte(machine, argument, at));
        text.extend(bytes.take_while(|&byte| byte != 0));
        return Some(None);
    } else if take_prefix(format, b"c") {
        text.push(argument as u8);
        return Some(None);
    } else if take_prefix(format, b"p") {
        return pointer(machine, format, argument, text).map(|()| None);
    }
    let is_long = take_prefix(format, b"ll") || take_prefix(format, b"l");
    let signed = if is_long { argument as i64 } else { (argument as i32).into() };
    let unsigned = if is_long { argument } else { (argument as u32).into() };
    let mut sign = "";
    match format.split_off_first()? {
        b'd' | b'i' => {
            sign = if signed < 0 { "-" } else { layout.plus };
            text.extend(sign.bytes());
            decimal(signed.unsigned_abs(), text);
        }
        b'u' => decimal(unsigned, text),
        b'x' => write!(text, "{unsigned:x}").ok()?,
        b'X' => write!(text, "{unsigned:X}").ok()?,
        _ => return None,
    }
    Some(Some(sign.len()))
}

#[inline]
fn decimal(number: impl itoa::Integer, text: &mut Vec<u8>) {
    text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// What follows `%p`. An address is no part of a result, so a plain pointer shows only as such.
fn pointer(
    machine: &Machine<'_>,
    format: &mut &[u8],
    argument: u64,
    text: &mut Vec<u8>,
) -> Option<()> {
    if let [case @ (b'I' | b'i'), version @ (b'4' | b'6'), ref rest @ ..] = **format {
        *format = rest;
        let len = if version == b'4' { 4 } else { 16 };
        let whole = machine.memory(argument, len, AccessKind::Read).ok();
        let byte = |at: u32| match whole {
            Some(addr) => machine.arena().load(addr + at, 1) as u8,
            None => read_byte(machine, argument, at.into()),
        };
        for at in 0..len {
            match (case, version) {
                (_, b'4') if at > 0 => text.push(b'.'),
                (b'I', b'6') if at > 0 && at % 2 == 0 => text.push(b':'),
                _ => {}
            }
            match (case, version) {
                (b'I', b'4') => decimal(byte(at), text),
                (_, b'4') => write!(text, "{:03}", byte(at)).ok()?,
                _ => write!(text, "{:02x}", byte(at)).ok()?,
            }
        }
    } else if [b"K", b"x", b"s", b"S", b"B"].iter().any(|name| take_prefix(format, *name))
        || !format.first().is_some_and(u8::is_ascii_alphanumeric)
    {
        text.extend(if argument == 0 { b"0000000000000000" } else { b"(____ptrval____)" });
    } else {
        return None;
    }
    Some(())
}

/// Linux prints what it cannot read as if it were zeroes.
fn read_byte(machine: &Machine<'_>, pointer: u64, offset: u64) -> u8 {
    let addr = machine.memory(pointer.wrapping_add(offset), 1, AccessKind::Read);
    addr.map_or(0, |addr| machine.arena().load(addr, 1) as u8)
}
