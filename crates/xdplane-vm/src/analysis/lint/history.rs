//! What has happened on one path, beyond what the state says.

use super::registers::{self, Set};
use crate::analysis::{Pointer, Region, State, Value};
use crate::helpers::{Helper, Name, PacketEffect, Returns};
use crate::isa::{Cond, Op, Pc, Test};

const LOCK: Name = Name::Numbered(93);
pub(super) const UNLOCK: Name = Name::Numbered(94);
const RELEASES: [Name; 2] = [Name::Numbered(132), Name::Numbered(133)];

/// A comparison of a packet pointer with the end of the packet, or of the metadata.
#[derive(Clone, Copy)]
pub(super) struct Check {
    pub pc: Pc,
    pub family: u32,
    /// How many bytes from the family's base it asked for.
    pub reach: i64,
    /// The path took the side where they are there.
    pub passed: bool,
    pub of_metadata: bool,
}

/// A call, and the family of the pointer that it gave or took.
pub(super) type Deed = (Pc, u32);

/// A path has no joins, so a family's number stays the same all along it. The lists keep only the
/// latest entry for an instruction, or a loop would make them grow.
#[derive(Clone, Default)]
pub(super) struct History {
    pub checks: Vec<Check>,
    pub lookups: Vec<Deed>,
    pub open_records: Vec<Deed>,
    pub released_records: Vec<Deed>,
    /// The latest call that may have moved the packet.
    pub moved: Option<Pc>,
    pub lock: Option<Pc>,
    /// The registers that hold nothing yet.
    pub unset: Set,
    /// A mistake has turned a pointer into a number, which explains later uses of it.
    pub lost_pointer: bool,
}

pub(super) fn call_for(deeds: &[Deed], family: u32) -> Option<Pc> {
    deeds.iter().find(|deed| deed.1 == family).map(|deed| deed.0)
}

fn note(deeds: &mut Vec<Deed>, deed: Deed) {
    deeds.retain(|known| known.0 != deed.0);
    deeds.push(deed);
}

fn family(value: Value) -> Option<u32> {
    match value {
        Value::Pointer(pointer) => Some(pointer.kin.family),
        _ => None,
    }
}

impl History {
    pub(super) fn at_start() -> Self {
        Self { unset: registers::UNSET_AT_START, ..Self::default() }
    }

    /// Notes an instruction. `first` is what r1 held before it.
    pub(super) fn step(&mut self, pc: Pc, op: Op, first: Value, after: &State) {
        self.unset = registers::unset_after(op, self.unset);
        if let Op::Helper(helper) = op {
            self.call(pc, helper, family(first), family(after.reg(0)));
        }
    }

    fn call(&mut self, pc: Pc, helper: &Helper, given: Option<u32>, result: Option<u32>) {
        if helper.packet == PacketEffect::Resizes {
            self.moved = Some(pc);
            self.checks.clear();
        }
        if let Some(family) = result {
            note(&mut self.lookups, (pc, family));
            if helper.returns == Returns::Record {
                note(&mut self.open_records, (pc, family));
            }
        }
        match (helper.name, given) {
            (LOCK, _) => self.lock = Some(pc),
            (UNLOCK, _) => self.lock = None,
            (name, Some(family)) if RELEASES.contains(&name) => {
                self.open_records.retain(|deed| deed.1 != family);
                note(&mut self.released_records, (pc, family));
            }
            (name, None) if RELEASES.contains(&name) => self.open_records.clear(),
            _ => {}
        }
    }

    /// Notes that the path went on where `test` holds.
    pub(super) fn assume(&mut self, pc: Pc, test: Test, before: &State) {
        let (left, right) = (before.reg(test.left), before.operand(test.right));
        if test.cond == Cond::Eq && right.constant() == Some(0) {
            self.open_records.retain(|deed| Some(deed.1) != family(left));
        }
        self.compare(pc, left, test.cond, right);
        self.compare(pc, right, test.cond.mirrored(), left);
    }

    fn compare(&mut self, pc: Pc, tested: Value, cond: Cond, limit: Value) {
        let Value::Pointer(Pointer { region: Region::Packet { .. }, kin, .. }) = tested else {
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
        let reach = kin.delta.saturating_add(matches!(cond, Cond::Lt | Cond::Ge).into());
        self.checks.retain(|check| check.pc != pc);
        self.checks.push(Check { pc, family: kin.family, reach, passed, of_metadata });
    }

    /// Whether whatever is wrong after `self` is also wrong after `other`, in the same state.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let calls = |history: &Self| history.open_records.iter().map(|deed| deed.0).collect();
        let [ours, theirs]: [Vec<_>; 2] = [self, other].map(calls);
        (self.lock, self.unset) == (other.lock, other.unset) && ours == theirs
    }
}
