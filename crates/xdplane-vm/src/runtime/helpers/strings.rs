//! The string functions, and `bpf_probe_read_kernel`.
//!
//! Linux lets these read any of its memory. The engine has only what the program owns, so a call
//! that reads anything else fails with `EFAULT`, and the packet's result is unknown.

use std::cmp::Ordering;

use xdplane_abi::{Errno, helper};
use xdplane_arena::{Addr, NULL_ZONE};

use super::{Args, Functions, Outcome};
use crate::isa::AccessKind;
use crate::runtime::{FaultKind, Machine, Unknown};

pub(super) static FUNCTIONS: Functions = &[
    (&helper::PROBE_READ_KERNEL, |machine, args| probe(machine, args, false)),
    (&helper::PROBE_READ_KERNEL_STR, |machine, args| probe(machine, args, true)),
    (&helper::STRNCMP, compare_with_constant),
    (&helper::STRCMP, |m, [a, b, ..]| on(m, [a, b], |[a, b]| compare(a, b, LONGEST, same))),
    (&helper::STRCASECMP, |m, [a, b, ..]| on(m, [a, b], |[a, b]| compare(a, b, LONGEST, lower))),
    (&helper::STRNCASECMP, |m, [a, b, len, ..]| on(m, [a, b], |[a, b]| compare(a, b, len, lower))),
    (&helper::STRCHR, |m, [text, byte, ..]| {
        on(m, [text], |[text]| find(text, LONGEST, byte as u8))
    }),
    (&helper::STRNCHR, |m, [text, len, byte, ..]| {
        on(m, [text], |[text]| find(text, len, byte as u8))
    }),
    (&helper::STRCHRNUL, |m, [text, byte, ..]| {
        on(m, [text], |[text]| text.span(LONGEST, |it| Ok(it != byte as u8)))
    }),
    (&helper::STRRCHR, |m, [text, byte, ..]| on(m, [text], |[text]| find_last(text, byte as u32))),
    (&helper::STRLEN, |m, [text, ..]| on(m, [text], |[text]| text.span(LONGEST, |_| Ok(true)))),
    (&helper::STRNLEN, |m, [text, len, ..]| on(m, [text], |[text]| text.span(len, |_| Ok(true)))),
    (&helper::STRSPN, |m, [text, set, ..]| {
        on(m, [text, set], |[text, set]| text.span(LONGEST, |byte| set.has(byte)))
    }),
    (&helper::STRCSPN, |m, [text, set, ..]| {
        on(m, [text, set], |[text, set]| text.span(LONGEST, |byte| Ok(!set.has(byte)?)))
    }),
    (&helper::STRSTR, |m, [a, b, ..]| on(m, [a, b], |[a, b]| search(a, b, LONGEST, same))),
    (&helper::STRNSTR, |m, [a, b, len, ..]| on(m, [a, b], |[a, b]| search(a, b, len, same))),
    (&helper::STRCASESTR, |m, [a, b, ..]| on(m, [a, b], |[a, b]| search(a, b, LONGEST, lower))),
    (&helper::STRNCASESTR, |m, [a, b, len, ..]| on(m, [a, b], |[a, b]| search(a, b, len, lower))),
];

/// A kfunc that has read this many bytes of a string gives up with `E2BIG`.
const LONGEST: u64 = 1 << 16;

/// `EFAULT` means that the program does not own a byte.
type Found<T = u64> = Result<T, Errno>;

/// The bytes from a pointer on.
#[derive(Clone, Copy)]
pub(super) struct Text<'a, 'b> {
    machine: &'a Machine<'b>,
    start: Addr,
    /// How many of them the program owns.
    owned: u32,
}

impl<'a, 'b> Text<'a, 'b> {
    /// Linux on x86-64 refuses a null pointer, with or without a field's offset, before it reads.
    pub(super) fn at(machine: &'a Machine<'b>, pointer: u64) -> Found<Self> {
        if pointer < NULL_ZONE.into() {
            return Err(Errno::ERANGE);
        }
        Ok(Self { machine, start: pointer as Addr, owned: machine.readable(pointer) })
    }

    pub(super) fn get(self, index: u64) -> Found<u8> {
        if index >= self.owned.into() {
            return Err(Errno::EFAULT);
        }
        self.machine.access_packet(self.start + index as u32, 1);
        Ok(self.machine.arena().load(self.start + index as u32, 1) as u8)
    }

    /// How many bytes, up to `most`, come before a zero or the first that is not `wanted`.
    fn prefix(self, most: u64, wanted: impl Fn(u8) -> Found<bool>) -> Found {
        for index in 0..most {
            let byte = self.get(index)?;
            if byte == 0 || !wanted(byte)? {
                return Ok(index);
            }
        }
        Ok(most)
    }

    /// The length of the string, or `most` if that is less.
    pub(super) fn length(self, most: u64) -> Found {
        self.prefix(most, |_| Ok(true))
    }

    /// As [`prefix`](Self::prefix), within the limit of the kfuncs.
    fn span(self, most: u64, wanted: impl Fn(u8) -> Found<bool>) -> Found {
        within_limit(self.prefix(most.min(LONGEST), wanted)?)
    }

    fn has(self, byte: u8) -> Found<bool> {
        Ok(self.get(self.span(LONGEST, |it| Ok(it != byte))?)? != 0)
    }
}

fn within_limit(len: u64) -> Found {
    if len < LONGEST { Ok(len) } else { Err(Errno::E2BIG) }
}

fn on<const COUNT: usize>(
    machine: &mut Machine<'_>,
    pointers: [u64; COUNT],
    work: impl Fn([Text<'_, '_>; COUNT]) -> Found,
) -> Outcome {
    let found = Text::at(machine, pointers[0]).and_then(|first| {
        let mut texts = [first; COUNT];
        for (text, &pointer) in texts.iter_mut().zip(&pointers).skip(1) {
            *text = Text::at(machine, pointer)?;
        }
        work(texts)
    });
    if found == Err(Errno::EFAULT) {
        machine.depends_on(Unknown::KernelMemory);
    }
    Ok(found.unwrap_or_else(Errno::negated))
}

fn same(byte: u8) -> u8 {
    byte
}

/// Linux's letters are those of Latin-1.
fn lower(byte: u8) -> u8 {
    if matches!(byte, b'A'..=b'Z' | 0xc0..=0xd6 | 0xd8..=0xde) { byte + 0x20 } else { byte }
}

/// The order of two strings as -1, 0 or 1. `None` if they agree in their first `most` bytes, and go on.
fn order(
    left: Text<'_, '_>,
    right: Text<'_, '_>,
    most: u64,
    fold: fn(u8) -> u8,
) -> Found<Option<u64>> {
    for index in 0..most {
        let byte = fold(left.get(index)?);
        let order = byte.cmp(&fold(right.get(index)?));
        if byte == 0 || order != Ordering::Equal {
            return Ok(Some(order as i64 as u64));
        }
    }
    Ok(None)
}

fn compare(left: Text<'_, '_>, right: Text<'_, '_>, most: u64, fold: fn(u8) -> u8) -> Found {
    order(left, right, most.min(LONGEST), fold)?.map_or(within_limit(most).and(Ok(0)), Ok)
}

/// Linux's verifier vouches for both strings of this helper.
fn compare_with_constant(machine: &mut Machine<'_>, [text, len, constant, ..]: Args) -> Outcome {
    let len = len as u32;
    let text = Text { machine, start: machine.memory(text, len, AccessKind::Read)?, owned: len };
    let found = Text::at(machine, constant).and_then(|it| order(text, it, len.into(), same));
    found.map(Option::unwrap_or_default).map_err(|_| FaultKind::NOT_A_STRING)
}

fn find(text: Text<'_, '_>, most: u64, byte: u8) -> Found {
    let index = text.span(most, |it| Ok(it != byte))?;
    if index < most && text.get(index)? == byte { Ok(index) } else { Err(Errno::ENOENT) }
}

fn find_last(text: Text<'_, '_>, byte: u32) -> Found {
    let end = text.span(LONGEST, |_| Ok(true))?;
    (0..=end).rfind(|&index| text.get(index).map(u32::from) == Ok(byte)).ok_or(Errno::ENOENT)
}

/// Where `part` first lies wholly within the first `len` bytes of `text`.
fn search(text: Text<'_, '_>, part: Text<'_, '_>, len: u64, fold: fn(u8) -> u8) -> Found {
    for start in 0..LONGEST {
        for index in 0.. {
            let wanted = part.get(within_limit(index)?)?;
            if wanted == 0 {
                return Ok(start);
            }
            match if start + index == len { 0 } else { text.get(start + index)? } {
                0 => return Err(Errno::ENOENT),
                byte if fold(byte) != fold(wanted) => break,
                _ => {}
            }
        }
    }
    Err(Errno::E2BIG)
}

/// A failure clears the buffer. A string is cut to fit, and its length includes the final zero.
fn probe(machine: &mut Machine<'_>, [to, len, from, ..]: Args, is_string: bool) -> Outcome {
    let (len, arena) = (len as u32, machine.arena());
    let to = machine.memory(to, len, AccessKind::Write)?;
    if is_string && len == 0 {
        return Ok(0);
    }
    let result = on(machine, [from], |[text]| {
        let count = if is_string { text.length((len - 1).into())? as u32 } else { len };
        if count > text.owned {
            return Err(Errno::EFAULT);
        }
        text.machine.access_packet(text.start, count);
        arena.copy(text.start, to, count);
        arena.zero(to + count, is_string.into());
        Ok(if is_string { u64::from(count) + 1 } else { 0 })
    })?;
    if (result as i64) < 0 {
        arena.zero(to, len);
    }
    Ok(result)
}
