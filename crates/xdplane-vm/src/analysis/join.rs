//! What holds where two paths meet.

use std::mem::discriminant;
use std::rc::Rc;

use super::link::LinkJoiner;
use super::stack::{Slot, StackFrame, words};
use super::value::{Pointer, PointerId, Storage};
use super::{Backing, Range, Region, Slice, State, Value};

/// How a loop's head stops changing.
pub(crate) struct Widening {
    /// The numbers that a bound jumps to when the loop keeps moving it.
    steps: Vec<i64>,
    /// Whether to stop looking for the tightest bounds.
    is_late: bool,
}

impl Widening {
    pub(super) fn new(tested: impl Iterator<Item = u64>, is_late: bool) -> Self {
        let near = |number: u64| [-1, 0, 1].map(|step| (number as i64).wrapping_add(step));
        let usual = [i32::MIN.into(), 0, u16::MAX.into(), i32::MAX.into(), u32::MAX.into()];
        Self {
            steps: tested
                .take(if is_late { 0 } else { usize::MAX })
                .flat_map(near)
                .chain(usual)
                .collect(),
            is_late,
        }
    }

    fn range(&self, old: Range, mut new: Range) -> Range {
        let signed = || self.steps.iter().copied();
        let unsigned = || signed().map(|number| number as u64);
        if new.umin < old.umin {
            new.umin = unsigned().filter(|&step| step <= new.umin).max().unwrap_or(0);
        }
        if new.umax > old.umax {
            new.umax = unsigned().filter(|&step| step >= new.umax).min().unwrap_or(u64::MAX);
        }
        if new.smin < old.smin {
            new.smin = signed().filter(|&step| step <= new.smin).max().unwrap_or(i64::MIN);
        }
        if new.smax > old.smax {
            new.smax = signed().filter(|&step| step >= new.smax).min().unwrap_or(i64::MAX);
        }
        new.tidy()
    }
}

impl State {
    /// A state that covers both. Pointer ids are numbered in order of appearance, so that a state
    /// which has stopped growing compares equal.
    pub(crate) fn join(&self, new: &Self, widening: Option<&Widening>) -> Self {
        let mut joiner = Joiner {
            widening,
            min_lens: [self.min_len, new.min_len],
            writes_packet: self.program_type.writes_packet,
            ids: Vec::new(),
            links: LinkJoiner::new(self.last_class),
        };
        let regs = std::array::from_fn(|i| joiner.value(self.regs[i], new.regs[i]));
        let frames = self.frames.iter().zip(&new.frames).map(|(old, new)| {
            let joined = joiner.frame(old, new);
            if joined == **old { Rc::clone(old) } else { Rc::new(joined) }
        });
        let frames = frames.collect();
        let min_len = match widening {
            Some(_) if new.min_len < self.min_len => 0,
            _ => self.min_len.min(new.min_len),
        };
        let (last_id, last_class) = (joiner.ids.len() as u32, joiner.links.last_class);
        let mut joined =
            Self { regs, frames, min_len, last_id, last_class, program_type: self.program_type };
        if widening.is_some_and(|it| !it.is_late) {
            joined.tighten_classes();
        }
        joined
    }
}

/// Pointers stay related if they were related in the same way on both paths: the same two
/// ids (`None` for a null), with the same difference between their deltas.
type IdKey = ([Option<u32>; 2], i64);

struct Joiner<'a> {
    widening: Option<&'a Widening>,
    min_lens: [i64; 2],
    writes_packet: bool,
    /// Each new id, with the old delta of its first member.
    ids: Vec<(IdKey, i64)>,
    links: LinkJoiner,
}

impl Joiner<'_> {
    fn frame(&mut self, old: &StackFrame, new: &StackFrame) -> StackFrame {
        let in_both = |&(at, backing): &(u32, Backing)| Some((at, backing.join(new.dynptr(at)?)));
        let mut joined = StackFrame {
            dynptrs: old.dynptrs.iter().filter_map(in_both).collect(),
            instance: old.instance.filter(|_| old.instance == new.instance),
            saved: std::array::from_fn(|i| self.value(old.saved[i], new.saved[i])),
            slots: Vec::with_capacity(old.slots.len()),
            written: old.written | new.written,
            tainted: old.tainted | new.tainted,
        };
        // The old layout is kept, so that slots cannot come and go for ever.
        let is_fresh = |slot: &&Slot| old.written & words(&slot.bytes()) == 0;
        let mut places: Vec<_> =
            old.slots.iter().chain(new.slots.iter().filter(is_fresh)).collect();
        places.sort_unstable_by_key(|slot| slot.offset);
        for &Slot { offset, size, .. } in places {
            let value = self.value(old.load(offset, size), new.load(offset, size));
            joined.slots.push(Slot { offset, size, value });
        }
        for spill in new.slots.iter().filter(|slot| slot.value.may_reach_stack()) {
            if !joined.slots.iter().any(|slot| slot.bytes() == spill.bytes()) {
                joined.tainted |= words(&spill.bytes());
            }
        }
        joined
    }

    fn value(&mut self, old: Value, new: Value) -> Value {
        let joined = match (old, new) {
            (Value::Scalar(old), Value::Scalar(new)) => Some(Value::Scalar(self.range(old, new))),
            (Value::Pointer(old), Value::Pointer(new)) => self.pointer([Some(old), Some(new)]),
            (Value::Pointer(old), _) if new.constant() == Some(0) => {
                self.pointer([Some(old), None])
            }
            (_, Value::Pointer(new)) if old.constant() == Some(0) => {
                self.pointer([None, Some(new)])
            }
            _ => (old == new).then_some(old),
        };
        joined.unwrap_or(old.blend(new))
    }

    fn range(&mut self, old: Range, new: Range) -> Range {
        Range { link: self.links.join(old, new), ..self.bounds(old, new) }
    }

    fn bounds(&self, old: Range, new: Range) -> Range {
        self.widening.map_or(old.join(new), |widening| widening.range(old, old.join(new)))
    }

    /// Joins two pointers, either of which may be null instead.
    fn pointer(&mut self, mut sides: [Option<Pointer>; 2]) -> Option<Value> {
        if let [Some(old), Some(new)] = sides
            && discriminant(&old.region) != discriminant(&new.region)
        {
            sides = Slice::covering([old, new], self.min_lens, self.writes_packet)?.map(Some);
        }
        let (old, new) = (sides[0].or(sides[1])?, sides[1].or(sides[0])?);
        let rooms = [0, 1].map(|side| sides[side].map(|pointer| pointer.room(self.min_lens[side])));
        let region = match (old.region, new.region) {
            (Region::Packet { .. }, Region::Packet { .. }) => {
                let least = rooms.into_iter().flatten().min().flatten();
                let shrinks = rooms[0].is_some_and(|old| least < old);
                Region::Packet {
                    room: least.filter(|_| !shrinks || self.widening.is_none_or(|it| !it.is_late)),
                }
            }
            (
                Region::Value { readable, writable, storage },
                Region::Value { readable: r, writable: w, storage: other },
            ) => {
                let storage = match (storage, other) {
                    _ if storage == other => storage,
                    (Storage::Anywhere, _) | (_, Storage::Anywhere) => Storage::Anywhere,
                    _ => Storage::Map,
                };
                Region::Value { readable: readable.min(r), writable: writable.min(w), storage }
            }
            (Region::Map { index, shape }, Region::Map { index: other, shape: same })
                if shape == same =>
            {
                Region::Map { index: index.filter(|_| index == other), shape }
            }
            (Region::Slice(old), Region::Slice(new)) => Region::Slice(old.join(new)?),
            (old, new) => (old == new).then_some(old)?,
        };
        let nullable = sides.iter().any(|side| side.is_none_or(|pointer| pointer.nullable));
        // On a path where it is null, its offset says nothing of the others in its class.
        let offset = if nullable {
            self.bounds(old.offset, new.offset)
        } else {
            self.range(old.offset, new.offset)
        };
        let id = match offset.constant() {
            Some(offset) if !nullable => PointerId { number: 0, delta: offset as i64 },
            _ => self.id(sides.map(|side| side.map(|pointer| pointer.id))),
        };
        Some(Value::Pointer(Pointer { region, offset, nullable, id }))
    }

    fn id(&mut self, sides: [Option<PointerId>; 2]) -> PointerId {
        let [old, new] = sides.map(|id| id.map_or(0, |id| id.delta));
        let key = (sides.map(|id| id.map(|id| id.number)), old.wrapping_sub(new));
        let index = self.ids.iter().position(|&(known, _)| known == key).unwrap_or_else(|| {
            self.ids.push((key, old));
            self.ids.len() - 1
        });
        PointerId { number: index as u32 + 1, delta: old.wrapping_sub(self.ids[index].1) }
    }
}
