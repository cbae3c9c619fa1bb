//! Fits a chain into Linux's limits on one program.
//!
//! Members that fit together form a segment, which calls them directly and ends with a tail call
//! to the next. A member that leaves no room even for a caller runs apart: a function of the
//! segment tail-calls it, so it is verified exactly as it would be alone, and returns to the
//! segment.

use std::collections::BTreeSet;
use std::ops::Range;

use xdplane_abi::opcode::alu::{ADD, MOV};
use xdplane_abi::opcode::{FRAME_POINTER, FROM_REGISTER, class};

use super::Member;
use crate::{Error, Insn, LinkedProgram, Object, pseudo};

/// Linux's 64 maps, less the counters, the segments and a test run's clock.
const MAPS: usize = 61;
/// Those that a tap point takes of them.
const TAP_MAPS: usize = 3;
/// Linux's 256 functions, less the wrapper's own.
const FUNCTIONS: usize = 250;
/// Well under the million that Linux verifies, as it follows most instructions more than once.
const INSNS: usize = 100_000;
/// Linux's 8 frames, less the caller's.
const FRAMES: usize = 7;
/// Before Linux 6.9 even a frame without variables takes 32 of the 512 bytes.
const STACK: u32 = 512 - STACK_GRANULE;
const STACK_GRANULE: u32 = 32;
pub(super) const TAIL_CALLS: usize = 33;

/// The licences under which Linux lets a program call every helper.
const GPL_COMPATIBLE: [&str; 6] =
    ["GPL", "GPL v2", "GPL and additional rights", "Dual BSD/GPL", "Dual MIT/GPL", "Dual MPL/GPL"];

/// How the members of a chain are spread over programs.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub enum Packing {
    /// All in one, whatever Linux would say.
    Whole,
    /// As Linux's limits require, and with at most this many in each. How long the verifier takes
    /// over a member shows only when it is loaded.
    AtMost(usize),
    /// Each in a program of its own.
    Apart,
    /// A lone program, with no caller, for a kernel that allows no tail call in a program that has
    /// functions. Its loader [adds the counting](Object::counts_inline) to its code.
    Inline,
}

pub(super) struct Plan {
    /// Ranges of members, each on one hook.
    pub segments: Vec<Range<usize>>,
    /// For each member, whether it is reached by a tail call.
    pub apart: Vec<bool>,
}

impl Plan {
    /// `members` are the first of the object's.
    pub fn new(object: &Object, members: &[Member], packing: Packing) -> Result<Plan, Error> {
        let mut plan = Plan { segments: Vec::new(), apart: Vec::new() };
        for hook in members.chunk_by(|a, b| a.hook == b.hook) {
            let hook = plan.apart.len()..plan.apart.len() + hook.len();
            if let Packing::AtMost(most) = packing {
                plan.fit(object, hook.clone(), most)?;
            } else {
                plan.segments.push(hook.clone());
                plan.apart.resize(hook.end, packing == Packing::Apart);
            }
            let needed = plan.tail_calls(hook);
            if needed > TAIL_CALLS {
                return Err(Error::Unsupported(format!(
                    "to fit Linux's limits this chain needs {needed} tail calls, and Linux allows \
                     {TAIL_CALLS} for a packet; chain fewer programs, or use the jit backend"
                )));
            }
        }
        Ok(plan)
    }

    /// Those for the members of one hook.
    pub fn tail_calls(&self, hook: Range<usize>) -> usize {
        let segments = self.segments.iter().filter(|segment| hook.contains(&segment.start));
        segments.count() - 1 + self.apart[hook].iter().filter(|&&apart| apart).count()
    }

    fn fit(&mut self, object: &Object, hook: Range<usize>, most: usize) -> Result<(), Error> {
        let is_gpl = |index: usize| GPL_COMPATIBLE.contains(&&*object.members[index].license);
        let (mut usage, spare) =
            (Usage::default(), object.tapping.as_ref().map_or(0, |_| TAP_MAPS));
        for index in hook.clone() {
            let linked = object.link(object.members[index].program)?;
            let own = Usage::of(&linked);
            let apart = !own.fits(spare) || !leaves_a_frame(&linked);
            let own = if apart { Usage { functions: 1, ..Usage::default() } } else { own };
            usage = usage.with(&own);
            // A program has one licence, and no member may gain or lose by another's.
            let has_room = |last: &Range<usize>| {
                usage.fits(spare) && last.len() < most && is_gpl(last.start) == is_gpl(index)
            };
            match self.segments.last_mut().filter(|_| index > hook.start) {
                Some(last) if has_room(last) => last.end += 1,
                _ => {
                    self.segments.push(index..index + 1);
                    usage = own;
                }
            }
            self.apart.push(apart);
        }
        Ok(())
    }
}

/// What the members of a segment add up to.
#[derive(Default)]
struct Usage {
    maps: BTreeSet<i32>,
    functions: usize,
    insns: usize,
}

impl Usage {
    fn of(program: &LinkedProgram) -> Usage {
        let names_map = |insn: &&Insn| {
            insn.code == Insn::LDDW && matches!(insn.src, pseudo::LOAD_MAP | pseudo::LOAD_MAP_VALUE)
        };
        let maps = program.insns.iter().filter(names_map).map(|insn| insn.imm).collect();
        Usage { maps, functions: program.functions.len(), insns: program.insns.len() }
    }

    fn with(mut self, other: &Usage) -> Usage {
        self.maps.extend(&other.maps);
        Usage {
            functions: self.functions + other.functions,
            insns: self.insns + other.insns,
            ..self
        }
    }

    fn fits(&self, spare_maps: usize) -> bool {
        self.maps.len() + spare_maps <= MAPS && self.functions <= FUNCTIONS && self.insns <= INSNS
    }
}

/// Whether a program's deepest calls leave room for one more frame beneath them.
fn leaves_a_frame(program: &LinkedProgram) -> bool {
    let code = |index: usize| {
        let function = &program.functions[index];
        (function.start..).zip(&program.insns[function.start..][..function.len])
    };
    let callee = |(at, insn): (usize, &Insn)| {
        let kind = (insn.code, insn.src);
        matches!(kind, (Insn::CALL, pseudo::CALL_LOCAL) | (Insn::LDDW, pseudo::LOAD_FUNCTION))
            .then(|| (at + 1).wrapping_add_signed(insn.imm as isize))
            .and_then(|start| program.functions.binary_search_by_key(&start, |f| f.start).ok())
    };
    // The functions that can run at one depth, each with the most stack that lies beneath it.
    let mut level = std::collections::BTreeMap::from([(0, 0)]);
    for _ in 0..FRAMES {
        for (function, beneath) in std::mem::take(&mut level) {
            let stack = beneath + frame_size(code(function).map(|(_, insn)| *insn));
            if stack > STACK {
                return false;
            }
            for callee in code(function).filter_map(callee) {
                let most = level.entry(callee).or_insert(0);
                *most = stack.max(*most);
            }
        }
    }
    level.is_empty()
}

/// Compilers reach the stack at an offset from r10, or by copying r10 and adding to the copy.
fn frame_size(code: impl Iterator<Item = Insn>) -> u32 {
    let (mut lowest, mut copy) = (-1, None);
    for insn in code {
        if insn.code == class::ALU64 | ADD && copy == Some(insn.dst) {
            lowest = lowest.min(insn.imm);
        } else if insn.dst == FRAME_POINTER || insn.src == FRAME_POINTER {
            lowest = lowest.min(insn.off.into());
        }
        copy = (insn.code == class::ALU64 | MOV | FROM_REGISTER && insn.src == FRAME_POINTER)
            .then_some(insn.dst);
    }
    lowest.unsigned_abs().next_multiple_of(STACK_GRANULE)
}
