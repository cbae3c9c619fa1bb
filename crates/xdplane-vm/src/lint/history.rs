//! What has happened on one path, beyond what the state says.

use xdplane_abi::Helper;
use xdplane_abi::helper::{Arg, Effect, PacketEffect, Returns};

use super::registers::{self, Set};
use crate::analysis::{Backing, Pointer, Region, State, Value};
use crate::isa::{Cond, Op, Pc, Test};

/// A loop that only begins critical sections must not make their list grow for ever.
const MOST_SECTIONS: usize = 64;

/// A comparison of a packet pointer with the end of the packet, or of the metadata.
#[derive(Clone, Copy)]
pub(super) struct Check {
    pub pc: Pc,
    pub id: u32,
    /// How many bytes from the base of the pointer's id it asked for.
    pub reach: i64,
    /// The path took the side where they are there.
    pub passed: bool,
    pub of_metadata: bool,
}

/// A call, and the id of the pointer that it gave or took.
pub(super) type TrackedCall = (Pc, u32);

/// A path has no joins, so a pointer's id stays the same all along it. The lists keep only the
/// latest entry for an instruction, or a loop would make them grow.
#[derive(Clone, Default)]
pub(super) struct History {
    pub checks: Vec<Check>,
    pub lookups: Vec<TrackedCall>,
    /// Ring-buffer records and connections.
    pub open_records: Vec<TrackedCall>,
    pub released_records: Vec<TrackedCall>,
    /// The latest call that may have moved the packet.
    pub moved: Option<Pc>,
    pub lock: Option<Pc>,
    /// The calls that have begun critical sections, each with the helper that must end it.
    pub sections: Vec<(Pc, &'static Helper)>,
    /// The registers that hold nothing yet.
    pub unset: Set,
    /// A mistake has turned a pointer into a number, which explains later uses of it.
    pub lost_pointer: bool,
}

pub(super) fn call_for(calls: &[TrackedCall], id: u32) -> Option<Pc> {
    calls.iter().find(|call| call.1 == id).map(|call| call.0)
}

fn note(calls: &mut Vec<TrackedCall>, call: TrackedCall) {
    calls.retain(|known| known.0 != call.0);
    calls.push(call);
}

fn id_of(value: Value) -> Option<u32> {
    match value {
        Value::Pointer(pointer) => Some(pointer.id.number),
        _ => None,
    }
}

/// The id of what a call is about to work on: the record of its dynptr, or else the pointer in r1.
pub(super) fn subject(op: Op, before: &State) -> Option<u32> {
    let Op::Helper(helper) = op else { return None };
    match before.dynptr_made_by(helper).map(|made| made.1).or(before.dynptr(1)) {
        // No pointer's id gets that high.
        Some(Backing::Record { place }) => place.map(|place| u32::MAX - u32::from(place)),
        _ => id_of(before.reg(1)).filter(|_| !helper.args.contains(&Arg::DynptrMut)),
    }
}

impl History {
    pub(super) fn at_start() -> Self {
        Self { unset: registers::UNSET_AT_START, ..Self::default() }
    }

    /// Notes an instruction. `given` is its [`subject`].
    pub(super) fn step(&mut self, pc: Pc, op: Op, given: Option<u32>, after: &State) {
        self.unset = registers::unset_after(op, self.unset);
        if let Op::Helper(helper) = op {
            self.call(pc, helper, given, id_of(after.reg(0)));
        }
    }

    fn call(&mut self, pc: Pc, helper: &Helper, given: Option<u32>, result: Option<u32>) {
        if helper.packet >= PacketEffect::Pulls {
            self.moved = Some(pc);
            self.checks.clear();
        }
        if let Some(id) = result {
            note(&mut self.lookups, (pc, id));
            if matches!(helper.returns, Returns::Record | Returns::Connection) {
                note(&mut self.open_records, (pc, id));
            }
        }
        match (helper.effect, given) {
            // Linux wants a dynptr's record given up even if it could not be reserved.
            (_, Some(id)) if helper.reserves_record() && result.is_none() => {
                note(&mut self.open_records, (pc, id))
            }
            (Some(Effect::Enter(end)), _) if self.sections.len() < MOST_SECTIONS => {
                self.sections.push((pc, end))
            }
            (Some(Effect::Leave), _) => {
                let latest = self.sections.iter().rposition(|section| section.1 == helper);
                latest.inspect(|&at| _ = self.sections.remove(at));
            }
            (Some(Effect::Lock), _) => self.lock = Some(pc),
            (Some(Effect::Unlock), _) => self.lock = None,
            (Some(Effect::Release), Some(id)) => {
                self.open_records.retain(|call| call.1 != id);
                note(&mut self.released_records, (pc, id));
            }
            (Some(Effect::Release), None) => self.open_records.clear(),
            _ => {}
        }
    }

    /// Notes that the path went on where `test` holds.
    pub(super) fn assume(&mut self, pc: Pc, test: Test, before: &State) {
        let (left, right) = (before.reg(test.left), before.operand(test.right));
        if test.cond == Cond::Eq && right.constant() == Some(0) {
            self.open_records.retain(|call| Some(call.1) != id_of(left));
        }
        self.compare(pc, left, test.cond, right);
        self.compare(pc, right, test.cond.mirrored(), left);
    }

    fn compare(&mut self, pc: Pc, tested: Value, cond: Cond, limit: Value) {
        let Value::Pointer(Pointer { region: Region::Packet { .. }, id, .. }) = tested else {
            return;
        };
        let of_metadata = match limit {
            Value::PacketEnd => false,
            Value::Pointer(Pointer { region: Region::Packet { .. }, offset, .. })
                if offset.constant() == Some(0) =>
            {
                true
            }
            _ => return,
        };
        let passed = matches!(cond, Cond::Le | Cond::Lt | Cond::Eq);
        let reach = id.delta.saturating_add(matches!(cond, Cond::Lt | Cond::Ge).into());
        self.checks.retain(|check| check.pc != pc);
        self.checks.push(Check { pc, id: id.number, reach, passed, of_metadata });
    }

    /// Whether whatever is wrong after `self` is also wrong after `other`, in the same state.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let calls = |history: &Self| history.open_records.iter().map(|call| call.0).collect();
        let [ours, theirs]: [Vec<_>; 2] = [self, other].map(calls);
        (self.lock, self.unset, &self.sections) == (other.lock, other.unset, &other.sections)
            && ours == theirs
    }
}
