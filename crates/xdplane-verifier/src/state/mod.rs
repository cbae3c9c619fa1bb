//! All that is known at one point of one path.

mod cover;
mod links;
mod merge;
mod origins;
mod sums;
mod value;

pub use cover::{Comparer, Strictness};
pub use links::{Link, Links};
pub use merge::OTHER_SHAPE;
pub use origins::{Mark, Origin, Origins};
pub use sums::{MAX_SUMS, Sum};
pub use value::{Kind, Memory, Note, Object, Position, Source, Structure, Value, Window};

use crate::code::{Code, MapId, Reg};
use crate::tables::Section;

#[derive(Clone, Debug)]
pub struct State {
    pub pc: usize,
    /// The functions that are running, with the innermost last. There is at least one.
    pub frames: Vec<Frame>,
    /// What must be released or ended, in the order that it was taken.
    pub held: Vec<Held>,
    /// The rounds that iterators, callbacks and `may_goto` have begun.
    pub progress: u32,
    /// The instruction before, in the same function.
    pub from: Option<usize>,
    /// The newest is first.
    pub sums: Vec<Sum>,
    /// Something has been forgotten on the way here, so a mistake may not be a real one.
    pub is_general: bool,
    pub history: History,
}

#[derive(Clone, Debug)]
pub struct Frame {
    pub function: usize,
    pub role: Role,
    /// The instruction that called it.
    pub call: usize,
    pub regs: [Value; 11],
    /// Eight bytes each, from the top of the frame downwards.
    pub stack: Vec<Slot>,
    /// How often the callback of the helper that it is calling has run.
    pub rounds: u32,
    /// How much was held when it was called.
    pub held_before: usize,
}

/// Why a function is running, which decides what it may return.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Program,
    /// It is verified apart from its callers.
    Alone {
        returns: bool,
    },
    Timer,
    Called,
    Callback,
}

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    /// In the order of their addresses. Those of a spill come first.
    pub bytes: [Byte; 8],
    /// The origin of `bytes`.
    pub origin: Origin,
    /// What was spilled.
    pub value: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Byte {
    Unwritten,
    Any,
    Zero,
    Spill,
}

#[derive(Clone, Copy, Debug)]
pub struct Held {
    pub what: Resource,
    /// For a lock, the id of the value that it is in.
    pub id: u32,
    /// The call that took it.
    pub at: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    Record,
    Socket,
    Connection,
    /// Another object of the kernel.
    Reference,
    Iterator,
    Lock(MapId),
    Section(Section),
}

/// The latest checks of the packet on this path. They only serve to word a finding.
#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    /// The newest is first.
    pub checks: [Option<Check>; 6],
    /// The last call that moved the packet.
    pub moved: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct Check {
    pub at: u32,
    /// The id and the fixed offset of the pointer.
    pub id: u32,
    pub reach: i32,
    pub passed: bool,
}

impl History {
    pub fn add(&mut self, check: Check) {
        let same = |old: &Option<Check>| {
            old.is_some_and(|old| (old.id, old.passed) == (check.id, check.passed))
        };
        let at = self.checks.iter().position(same).unwrap_or(self.checks.len() - 1);
        if !(check.passed
            && same(&self.checks[at])
            && self.checks[at].is_some_and(|old| old.reach > check.reach))
        {
            self.checks[at] = Some(check);
        }
        self.checks[..=at].rotate_right(1);
    }
}

impl Slot {
    pub const UNWRITTEN: Slot =
        Slot { bytes: [Byte::Unwritten; 8], origin: Origin::NONE, value: Value::UNSET };

    /// A slot that is filled by one value.
    pub fn of(value: Value) -> Slot {
        Slot { bytes: [Byte::Spill; 8], origin: Origin::NONE, value }
    }

    /// The bytes of the spill.
    pub fn spilled(&self) -> u32 {
        self.bytes.iter().take_while(|&&byte| byte == Byte::Spill).count() as u32
    }

    /// Makes the spill into bytes of which nothing is known.
    pub fn blur(&mut self) {
        if self.bytes[0] == Byte::Spill {
            self.bytes = self.bytes.map(|byte| if byte == Byte::Spill { Byte::Any } else { byte });
            self.value = Value::UNSET;
        }
    }
}

impl Frame {
    /// The frame at `depth` of a function that gets `args`.
    pub fn new(function: usize, role: Role, depth: usize, args: &[Value]) -> Frame {
        let mut regs = [Value::UNSET; 11];
        regs[1..=args.len()].copy_from_slice(args);
        regs[10] = Value::new(Kind::Stack(depth as u8));
        Frame { function, role, call: 0, regs, stack: Vec::new(), rounds: 0, held_before: 0 }
    }
}

impl State {
    pub fn new(pc: usize, frame: Frame) -> State {
        let (frames, history) = (vec![frame], History::default());
        State {
            pc,
            frames,
            held: Vec::new(),
            progress: 0,
            from: None,
            sums: Vec::new(),
            is_general: false,
            history,
        }
    }

    pub fn frame(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }

    pub fn frame_mut(&mut self) -> &mut Frame {
        let innermost = self.frames.len() - 1;
        &mut self.frames[innermost]
    }

    pub fn reg(&self, reg: Reg) -> &Value {
        &self.frame().regs[usize::from(reg)]
    }

    pub fn reg_mut(&mut self, reg: Reg) -> &mut Value {
        &mut self.frame_mut().regs[usize::from(reg)]
    }

    /// Every register and spill of every frame.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        self.frames.iter_mut().flat_map(|frame| {
            frame.regs[..10].iter_mut().chain(frame.stack.iter_mut().map(|slot| &mut slot.value))
        })
    }

    /// The number of values, as a measure of memory and of the time to copy them.
    pub fn weight(&self) -> usize {
        self.frames.iter().map(|frame| frame.regs.len() + frame.stack.len()).sum::<usize>()
            + self.held.len()
    }

    pub fn jump(&mut self, to: usize) {
        (self.from, self.pc) = (Some(self.pc), to);
    }

    pub fn forget_dead_registers(&mut self, code: &Code) {
        let mut pc = self.pc;
        for frame in self.frames.iter_mut().rev() {
            let live = code.points[pc].live;
            for (reg, value) in frame.regs[..10].iter_mut().enumerate() {
                if live >> reg & 1 == 0 && !matches!(value.kind, Kind::Unset) {
                    *value = Value::UNSET;
                }
            }
            // A callback returns to the call of its helper.
            pc = frame.call + usize::from(frame.role == Role::Called);
        }
        let mut sums = std::mem::take(&mut self.sums);
        sums.retain(|sum| {
            let is_live = |link: &&Link| {
                link.is_some() && self.values_mut().any(|value| value.link.root == link.root)
            };
            sum.links.iter().filter(is_live).count() > 1
        });
        self.sums = sums;
    }

    /// Gives everything an unmarked origin, and drops the links that relate nothing.
    pub fn renew(&mut self, origins: &mut Origins) {
        let mut roots = Vec::new();
        for value in self.values_mut().filter(|value| !matches!(value.kind, Kind::Unset)) {
            value.origin = origins.after(value.origin);
            roots.extend(value.link.is_some().then_some(value.link.root));
        }
        for slot in self.frames.iter_mut().flat_map(|frame| &mut frame.stack) {
            if slot.bytes != Slot::UNWRITTEN.bytes {
                slot.origin = origins.after(slot.origin);
            }
        }
        for sum in &mut self.sums {
            sum.origin = origins.after(sum.origin);
            roots.extend(sum.links.map(|link| link.root));
        }
        roots.sort_unstable();
        for value in self.values_mut().filter(|value| value.link.is_some()) {
            let first = roots.partition_point(|&root| root < value.link.root);
            if roots.get(first + 1) != Some(&value.link.root) {
                value.link = Link::NONE;
            }
        }
    }

    /// Passes the marks of a checkpoint on to the state that it stands for.
    pub fn stand_in_for(&self, other: &State, origins: &mut Origins, is_final: bool) {
        for own in &self.sums {
            let covered = other.sums.iter().filter(|other| own.covers(other));
            covered.for_each(|other| origins.stand_in(own.origin, other.origin, is_final));
        }
        for (own, other) in self.frames.iter().zip(&other.frames) {
            for (own, other) in own.regs[..10].iter().zip(&other.regs) {
                origins.stand_in(own.origin, other.origin, is_final);
            }
            for (own, other) in own.stack.iter().zip(&other.stack) {
                origins.stand_in(own.origin, other.origin, is_final);
                origins.stand_in(own.value.origin, other.value.origin, is_final);
            }
        }
    }
}
