//! Memory that a helper, a kfunc or a global function reads or writes.

use std::ops::RangeInclusive;

use super::super::memory::Access;
use super::Walker;
use crate::code::Reg;
use crate::outcome::Step;
use crate::rules::Rule;
use crate::state::{Byte, Kind, Value};

/// An argument that points to memory.
pub(super) struct Buffer<'a> {
    pub function: &'a str,
    pub takes_packet: bool,
    pub reg: Reg,
    /// What the function takes it as.
    pub noun: &'a str,
    pub usage: Use,
    /// It may be NULL if its size is zero.
    pub is_optional: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Use {
    Read,
    /// It is read as a map's key or value.
    Entry,
    /// All of it is written.
    Fill,
    /// Any of it may be read or written.
    Change,
}

impl Walker<'_> {
    pub(super) fn check_buffer(
        &mut self,
        buffer: &Buffer,
        pointer: &Value,
        sizes: RangeInclusive<u64>,
    ) -> Step {
        let &Buffer { function, reg, noun, usage, .. } = buffer;
        let refuse = |what: &str, help| {
            Err(self.refuse("argument", format!("the {noun} given to {function} {what}"), help))
        };
        match pointer.kind {
            _ if pointer.nullable
                && !(buffer.is_optional && self.rules.has(Rule::UntestedBuffers)) =>
            {
                return Err(self.maybe_null(pointer));
            }
            Kind::Number if pointer.constant() == Some(0) => {
                if buffer.is_optional && *sizes.end() == 0 && self.is_null(pointer) {
                    return Ok(());
                }
            }
            Kind::Packet(_) if !buffer.takes_packet => {
                return refuse(
                    "cannot be in the packet",
                    "copy the bytes to the stack or to a map's value first",
                );
            }
            Kind::Memory(memory) if !memory.is_writable && usage == Use::Entry => {
                return refuse(
                    "cannot be in a read-only slice",
                    "copy the bytes to the stack first",
                );
            }
            Kind::Stack(_)
            | Kind::Packet(_)
            | Kind::MapKey(_)
            | Kind::MapValue(_)
            | Kind::Memory(_) => {}
            Kind::Structure(_) => {
                return Err(self
                    .unknown(format!("the {noun} given to {function} is in a kernel structure")));
            }
            Kind::Context | Kind::Socket(_) => {
                return refuse(
                    "cannot be in the context or a socket",
                    "copy the field to a variable first",
                );
            }
            _ => return Err(self.wrong_argument(function, reg, pointer, "a pointer to memory")),
        }
        let is_exact = sizes.start() == sizes.end();
        let access = Access {
            offset: 0,
            size: (*sizes.end()).min(u32::MAX.into()) as i64,
            writes: matches!(usage, Use::Fill | Use::Change),
        };
        let checked = match pointer.kind {
            Kind::Stack(frame) => {
                self.stack_buffer(frame.into(), pointer, access, usage == Use::Fill && is_exact)
            }
            _ => self.check_memory(pointer, access),
        };
        checked.map_err(|mut finding| {
            finding.message = format!("the {noun} given to {function}: {}", finding.message);
            if !is_exact && finding.code.ends_with("bounds") {
                finding.help =
                    "compare the length, as an unsigned number, with the buffer's size".into();
            }
            finding
        })
    }

    fn stack_buffer(
        &mut self,
        frame: usize,
        pointer: &Value,
        access: Access,
        is_filled: bool,
    ) -> Step {
        let offsets = self.reach_stack(frame, pointer, access)?;
        let is_filled = is_filled && pointer.range.constant().is_some();
        if !is_filled {
            self.read_bytes(frame, offsets.clone())?;
        }
        match access.writes || !self.rules.has(Rule::ReadsKeepStack) {
            true => self.write_bytes(frame, offsets, Byte::Any, is_filled),
            false => Ok(()),
        }
    }
}
