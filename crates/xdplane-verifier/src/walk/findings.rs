//! The words for findings that several rules share.

use super::Walker;
use crate::outcome::Finding;
use crate::state::{Held, Kind, Note, Resource, Value};
use crate::tables::Section;

/// A loop is blamed for reaching a limit if it has had so many rounds.
const MANY_ROUNDS: u32 = 200;

/// `1,000,000`.
pub(super) fn grouped(number: u32) -> String {
    match number / 1000 {
        0 => number.to_string(),
        thousands => format!("{},{:03}", grouped(thousands), number % 1000),
    }
}

pub(super) fn verb(writes: bool) -> &'static str {
    if writes { "write" } else { "read" }
}

/// The code of a finding about the bounds of what a pointer points to.
pub(super) fn bounds_code(kind: Kind) -> &'static str {
    match kind {
        Kind::Packet(_) => "packet-bounds",
        Kind::Stack(_) => "stack-bounds",
        Kind::Context => "context",
        _ => "value-bounds",
    }
}

pub(super) fn returned_stack(pc: usize) -> Box<Finding> {
    let help = "return an index instead, or inline the function";
    Finding::new(pc, "pointer", "a function returns a pointer to the stack", help)
}

impl Resource {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Resource::Record => "record",
            Resource::Socket => "socket",
            Resource::Connection => "connection",
            Resource::Reference => "reference",
            Resource::Iterator => "iterator",
            Resource::Lock(_) | Resource::Section(Section::Lock) => "lock",
            Resource::Section(_) => "critical section",
        }
    }
}

impl Walker<'_> {
    /// `line 39`.
    pub(super) fn name(&self, pc: usize) -> String {
        self.code.name(pc, self.state.pc)
    }

    pub(super) fn maybe_null(&self, pointer: &Value) -> Box<Finding> {
        let help = "test it first, as in `if (!value) return XDP_PASS;`";
        let null =
            |message: String| self.refuse("null", message, help).labelled("used without a test");
        match pointer.note {
            Note::Made(at) => {
                let is_call = matches!(self.code.ops[at as usize], crate::code::Op::Kernel(_));
                let label = if is_call { "this call can return NULL" } else { "this can be NULL" };
                null(format!("the pointer from {} may be NULL", self.name(at as usize)))
                    .because(at as usize, label)
            }
            Note::Argument(at) => {
                let name = &self.code.function_at(at as usize).name;
                let message = format!(
                    "this argument may be NULL, because `{name}` is verified apart from its callers"
                );
                self.refuse("null", message, "test it first, or make the function static")
                    .labelled("used without a test")
            }
            _ => null("this pointer may be NULL".into()),
        }
    }

    /// The finding for a number that used to be a pointer, if it did.
    pub(super) fn former_pointer(&self, value: &Value) -> Option<Box<Finding>> {
        Some(match value.note {
            Note::Stale { at, is_slice } => {
                let (what, help) = match is_slice {
                    true => ("slice", "take the slice again after the call"),
                    false => (
                        "pointer",
                        "read ctx->data and ctx->data_end again after the call, and check again",
                    ),
                };
                let message = format!(
                    "this {what} dates from before {} moved the packet",
                    self.name(at as usize)
                );
                let finding =
                    self.refuse("stale-pointer", message, help).labelled("used after the call");
                finding.because(at as usize, "every packet pointer is void after this")
            }
            Note::Released { at, what } => {
                let help = match what {
                    Resource::Record => {
                        "fill the record in before submitting it, and submit it once".into()
                    }
                    _ => format!("use the {} only until it is released", what.noun()),
                };
                let message =
                    format!("this {} was given up on {}", what.noun(), self.name(at as usize));
                self.refuse("record", message, &help)
                    .labelled("used afterwards")
                    .because(at as usize, "given up here")
            }
            Note::Mangled(at) => {
                let message =
                    format!("this has not been a pointer since {}", self.name(at as usize));
                let help = "keep pointers in pointer variables, and only add to them or subtract from them";
                self.refuse("pointer", message, help)
                    .because(at as usize, "this makes it a plain number")
            }
            _ => return None,
        })
    }

    /// The finding for an access through something that does not point to memory.
    pub(super) fn no_memory(&self, value: &Value, writes: bool) -> Box<Finding> {
        let verb = verb(writes);
        self.former_pointer(value).unwrap_or_else(|| match value.kind {
            _ if value.nullable => self.maybe_null(value),
            _ if value.constant().is_some_and(|address| address < 4096) => self
                .refuse(
                    "null",
                    format!("a {verb} through NULL"),
                    "see that the test is the right way round",
                )
                .labelled("the pointer is NULL on a way here"),
            Kind::PacketEnd => self.refuse(
                "packet-bounds",
                format!("a {verb} through data_end, which can only be compared"),
                "reach the bytes from the data pointer, and check that against data_end",
            ),
            Kind::Map(_) => self.refuse(
                "pointer",
                format!("a {verb} of a map itself, not of one of its values"),
                "get a value with bpf_map_lookup_elem",
            ),
            _ => self.refuse(
                "pointer",
                format!("a {verb} through something that is not known to be a pointer"),
                "keep pointers in pointer variables, and only add to them or subtract from them",
            ),
        })
    }

    /// The finding for something that is still held when the program can do `what`, as in `return`.
    pub(super) fn still_held(&self, held: &Held, what: &str, here: &str) -> Box<Finding> {
        let noun = held.what.noun();
        let with = format!("with this {noun} held");
        let (code, how, help, label) = match held.what {
            Resource::Record => {
                ("record", "with this record open".into(), "submit or discard it", "reserved here")
            }
            Resource::Socket => ("record", with, "give it to bpf_sk_release", "acquired here"),
            Resource::Connection => ("record", with, "give it to bpf_ct_release", "acquired here"),
            Resource::Reference => ("record", with, "release it", "acquired here"),
            Resource::Iterator => {
                ("iterator", "with this iterator alive".into(), "destroy it", "made here")
            }
            Resource::Lock(_) => ("lock", with, "unlock it", "locked here"),
            Resource::Section(_) => {
                ("lock", "within this critical section".into(), "end it", "begun here")
            }
        };
        let finding = Finding::new(
            held.at,
            code,
            format!("the program can {what} {how}"),
            format!("{help} on every path"),
        );
        finding.labelled(label).because(self.state.pc, here)
    }

    /// The jump back to the start of the loop that has had the most rounds, with their number.
    fn busiest_loop(&self) -> (usize, u32) {
        let rounds = self.rounds.iter().enumerate();
        let (start, &rounds) = rounds.max_by_key(|&(_, rounds)| rounds).unwrap_or((0, &0));
        (self.code.points[start].loop_end.map_or(start, |end| end as usize), rounds)
    }

    pub(super) fn endless_loop(&self, pc: usize) -> Box<Finding> {
        let around = self.code.points[..=pc].iter().rev().filter_map(|point| point.loop_end);
        let end = around.map(|end| end as usize).find(|&end| end >= pc).unwrap_or(pc);
        let message = "this loop can go round without anything that gets nearer its end";
        let mut finding =
            Finding::new(end, "loop", message, "count its rounds, and stop at a constant");
        finding.errno = xdplane_abi::Errno::EINVAL;
        finding
    }

    /// The finding for a limit that was reached, which `why` names.
    pub(super) fn too_complex(&mut self, why: String) -> Box<Finding> {
        self.is_exhausted = true;
        match self.busiest_loop() {
            (end, MANY_ROUNDS..) => {
                let message = format!("nothing bounds this loop tightly enough: {why}");
                Finding::new(end, "loop", message, "stop it at a small constant, or use bpf_loop")
            }
            _ => {
                let help = "move some of it into global functions, which are verified once, or use tail calls";
                self.refuse("complexity", format!("the program is too complex: {why}"), help)
            }
        }
    }
}
