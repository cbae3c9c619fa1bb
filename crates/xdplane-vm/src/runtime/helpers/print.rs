//! `bpf_trace_printk`, `bpf_trace_vprintk` and `bpf_snprintf`.

use std::ffi::CStr;
use std::io::Write;
use std::iter::repeat_n;

use xdplane_abi::{Errno, helper};

use super::strings::Text;
use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::runtime::{Channel, FaultKind, Machine, Unknown};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::TRACE_PRINTK, print),
    (&helper::TRACE_VPRINTK, print_array),
    (&helper::SNPRINTF, print_to_buffer),
];

const MAX_ARGUMENTS: usize = 12;
/// Linux keeps this much of a line.
const MAX_TEXT: usize = 1023;
/// It first packs the arguments, with the bytes of any strings, into this much room.
const MAX_PACKED: usize = 512;

fn print(machine: &mut Machine<'_>, [format, len, arguments @ ..]: Args) -> Outcome {
    emit(machine, format, len as u32, &arguments)
}

fn print_array(machine: &mut Machine<'_>, [format, len, array, array_len, _]: Args) -> Outcome {
    with_array(machine, array, array_len as u32, |machine, arguments| {
        emit(machine, format, len as u32, arguments)
    })
}

fn with_array(
    machine: &mut Machine<'_>,
    array: u64,
    len: u32,
    work: impl FnOnce(&mut Machine<'_>, &[u64]) -> Outcome,
) -> Outcome {
    let (array, mut arguments) =
        (machine.memory(array, len, AccessKind::Read)?, [0; MAX_ARGUMENTS]);
    let Some(arguments) = arguments.get_mut(..len as usize / 8).filter(|_| len.is_multiple_of(8))
    else {
        return Ok(Errno::EINVAL.negated());
    };
    for (at, argument) in (0..).step_by(8).zip(&mut *arguments) {
        *argument = machine.arena().load(array + at, 8);
    }
    work(machine, arguments)
}

fn emit(machine: &mut Machine<'_>, format: u64, len: u32, arguments: &[u64]) -> Outcome {
    with_text(machine, format, len, arguments, |machine, text, _| {
        let (kept, cpu) = (&text[..text.len().min(MAX_TEXT)], &mut *machine.cpu);
        if let Some(event) = cpu.events.push(cpu.packet, Channel::Print, kept.len() as u32) {
            event.copy_from_slice(kept);
        }
        text.len() as u64
    })
}

/// Returns the length that the whole text would have, with its final zero.
fn print_to_buffer(
    machine: &mut Machine<'_>,
    [to, size, format, array, array_len]: Args,
) -> Outcome {
    let to = machine.memory(to, size as u32, AccessKind::Write)?;
    let len = Text::at(machine, format).and_then(|it| it.length(u64::MAX));
    let len = len.map_err(|_| FaultKind::NOT_A_STRING)? as u32 + 1;
    with_array(machine, array, array_len as u32, |machine, arguments| {
        with_text(machine, format, len, arguments, |machine, text, is_known| {
            if let Some(room) = (size as u32).checked_sub(1) {
                let kept = &text[..text.len().min(room as usize)];
                machine.arena().write(to, kept);
                machine.arena().zero(to + kept.len() as u32, 1);
            }
            if !is_known {
                machine.depends_on(Unknown::KernelMemory);
            }
            text.len() as u64 + 1
        })
    })
}

/// Gives `finish` the text, and whether it is sure to be the same in Linux.
fn with_text(
    machine: &mut Machine<'_>,
    format: u64,
    len: u32,
    arguments: &[u64],
    finish: impl FnOnce(&mut Machine<'_>, &[u8], bool) -> u64,
) -> Outcome {
    let start = machine.memory(format, len, AccessKind::Read)?;
    let [mut format, mut text] = std::mem::take(&mut machine.cpu.print_buffers);
    format.resize(len as usize, 0);
    machine.arena().read(start, &mut format);
    text.clear();
    let is_text = |all, byte: &u8| all & matches!(byte, b'\t'..=b'\r' | b' '..=b'~' | 0x80..);
    let string = CStr::from_bytes_until_nul(&format).ok().map(CStr::to_bytes);
    let string = string.filter(|string| string.iter().fold(true, is_text)).ok_or(Errno::EINVAL);
    let mut formatter = Formatter { machine, text: &mut text, packed: 0, is_known: true };
    let expanded = string.and_then(|string| formatter.expand(string, arguments));
    let is_known = formatter.is_known;
    let result = expanded.map_or_else(Errno::negated, |()| finish(machine, &text, is_known));
    machine.cpu.print_buffers = [format, text];
    Ok(result)
}

struct Formatter<'a, 'b> {
    machine: &'a Machine<'b>,
    text: &'a mut Vec<u8>,
    /// How much of [`MAX_PACKED`] the arguments so far would take.
    packed: usize,
    /// The text has no address in it, and nothing from memory that the program does not own.
    is_known: bool,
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

impl Formatter<'_, '_> {
    /// Fails if Linux would not take the format, or it wants more arguments than there are.
    fn expand(&mut self, mut format: &[u8], arguments: &[u64]) -> Result<(), Errno> {
        let mut arguments = arguments.iter();
        while let Some(percent) = format.iter().position(|&byte| byte == b'%') {
            self.text.extend_from_slice(&format[..percent]);
            format = &format[percent + 1..];
            if take_prefix(&mut format, b"%") {
                self.text.push(b'%');
                continue;
            }
            let (layout, start) = (Layout::parse(&mut format), self.text.len());
            let sign =
                self.convert(&mut format, *arguments.next().ok_or(Errno::EINVAL)?, layout)?;
            layout.pad(start, sign, self.text);
        }
        self.text.extend_from_slice(format);
        Ok(())
    }

    /// Takes one conversion off the format, and appends its text. For a number, returns the length of
    /// its sign.
    fn convert(
        &mut self,
        format: &mut &[u8],
        argument: u64,
        layout: Layout,
    ) -> Result<Option<usize>, Errno> {
        if take_prefix(format, b"s") || take_prefix(format, b"pks") || take_prefix(format, b"pus") {
            return end_of_word(format).and_then(|()| self.string(argument)).map(|()| None);
        } else if take_prefix(format, b"c") {
            self.text.push(argument as u8);
            return self.pack(1).map(|()| None);
        } else if take_prefix(format, b"p") {
            return self.pointer(format, argument).map(|()| None);
        }
        let is_long = take_prefix(format, b"ll") || take_prefix(format, b"l");
        let signed = if is_long { argument as i64 } else { (argument as i32).into() };
        let unsigned = if is_long { argument } else { (argument as u32).into() };
        let mut sign = "";
        match format.split_off_first() {
            Some(b'd' | b'i') => {
                sign = if signed < 0 { "-" } else { layout.plus };
                self.text.extend(sign.bytes());
                decimal(signed.unsigned_abs(), self.text);
            }
            Some(b'u') => decimal(unsigned, self.text),
            Some(b'x') => _ = write!(self.text, "{unsigned:x}"),
            Some(b'X') => _ = write!(self.text, "{unsigned:X}"),
            _ => return Err(Errno::EINVAL),
        }
        self.pack_number(if is_long { 8 } else { 4 }).map(|()| Some(sign.len()))
    }

    fn pack(&mut self, len: usize) -> Result<(), Errno> {
        self.packed += len;
        if self.packed <= MAX_PACKED { Ok(()) } else { Err(Errno::ENOSPC) }
    }

    fn pack_number(&mut self, len: usize) -> Result<(), Errno> {
        self.packed = self.packed.next_multiple_of(4);
        self.pack(len)
    }

    /// A string is cut to the room that is left.
    fn string(&mut self, pointer: u64) -> Result<(), Errno> {
        self.pack(1)?;
        let Ok(string) = Text::at(self.machine, pointer) else { return Ok(()) };
        for index in 0..(MAX_PACKED - self.packed) as u64 {
            let byte @ 1.. = self.byte(string, index) else { break };
            self.text.push(byte);
            self.packed += 1;
        }
        Ok(())
    }

    /// Linux prints what it cannot read as if it were zeroes.
    fn byte(&mut self, text: Text<'_, '_>, index: u64) -> u8 {
        text.get(index).inspect_err(|_| self.is_known = false).unwrap_or(0)
    }

    /// What follows `%p`. An address is no part of a result, so a plain pointer shows only as such.
    fn pointer(&mut self, format: &mut &[u8], argument: u64) -> Result<(), Errno> {
        if let [case @ (b'I' | b'i'), version @ (b'4' | b'6'), ref rest @ ..] = **format {
            *format = rest;
            return self.ip_address(argument, case, version);
        } else if ![b"K", b"x", b"s", b"S", b"B"].iter().any(|name| take_prefix(format, *name)) {
            end_of_word(format)?;
        }
        self.is_known &= argument == 0;
        self.text.extend(if argument == 0 { b"0000000000000000" } else { b"(____ptrval____)" });
        self.pack_number(8)
    }

    fn ip_address(&mut self, pointer: u64, case: u8, version: u8) -> Result<(), Errno> {
        let (bytes, start) = (Text::at(self.machine, pointer), self.text.len());
        let len = if version == b'4' { 4 } else { 16 };
        self.pack(len)?;
        for at in 0..len as u64 {
            let byte = bytes.map_or(0, |bytes| self.byte(bytes, at));
            match (case, version) {
                (_, b'4') if at > 0 => self.text.push(b'.'),
                (b'I', b'6') if at > 0 && at % 2 == 0 => self.text.push(b':'),
                _ => {}
            }
            match (case, version) {
                (b'I', b'4') => decimal(byte, self.text),
                (_, b'4') => _ = write!(self.text, "{byte:03}"),
                _ => _ = write!(self.text, "{byte:02x}"),
            }
        }
        // The address is packed as text.
        self.packed += self.text.len() - start + 1 - len;
        Ok(())
    }
}

/// Linux refuses a letter or a digit straight after `%s` or `%p`.
fn end_of_word(rest: &[u8]) -> Result<(), Errno> {
    if rest.first().is_some_and(u8::is_ascii_alphanumeric) { Err(Errno::EINVAL) } else { Ok(()) }
}

#[inline]
fn decimal(number: impl itoa::Integer, text: &mut Vec<u8>) {
    text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
