//! Makes a state more general, so that it stands for other paths or for later rounds too.
//!
//! This never makes an unsafe program pass. It can make a safe one fail.

use super::{Byte, Kind, Link, Mark, Memory, Note, Origins, Position, Slot, State, Value, Window};
use crate::number::{Operator, Range};

/// From this distance on, merging two states loses a pointer or makes a stack address vary.
pub const OTHER_SHAPE: u32 = 10_000;

impl State {
    /// Forgets the numbers that have changed since `old`, unless their ranges have mattered.
    pub fn forget_changes(&mut self, old: &State, origins: &Origins) {
        for (new, old) in self.frames.iter_mut().zip(&old.frames) {
            let slots =
                new.stack.iter_mut().zip(&old.stack).map(|(new, old)| (&mut new.value, &old.value));
            for (new, old) in new.regs.iter_mut().zip(&old.regs).chain(slots) {
                let has_changed = new.is_number() && old.is_number() && new.range != old.range;
                if has_changed && origins.mark_of(old.origin) < Mark::Precise {
                    (new.range, new.link, self.is_general) = (Range::ANY, Link::NONE, true);
                }
            }
        }
    }

    /// How much a merge with a state at the same place would lose, if they can be merged.
    pub fn distance(&self, other: &State) -> Option<u32> {
        let is_alike =
            self.held.iter().map(|held| held.what).eq(other.held.iter().map(|held| held.what))
                && self
                    .frames
                    .iter()
                    .map(|it| (it.function, it.role))
                    .eq(other.frames.iter().map(|it| (it.function, it.role)));
        let mut sum = is_alike.then_some(0)?;
        for (own, other) in self.frames.iter().zip(&other.frames) {
            for (a, b) in own.regs.iter().zip(&other.regs) {
                sum += distance(a, b)?;
            }
            for index in 0..own.stack.len().max(other.stack.len()) {
                let [a, b] =
                    [own, other].map(|frame| frame.stack.get(index).unwrap_or(&Slot::UNWRITTEN));
                sum += distance(&a.value, &b.value)?;
            }
        }
        Some(sum)
    }

    /// Makes this state cover `other` too. With `steps`, a bound that differs from that of `other`
    /// goes on to the next step, so that the rounds of a loop soon change nothing.
    pub fn merge(&mut self, other: &State, steps: Option<&[i64]>, last_id: &mut u32) {
        let mut merger = Merger { steps, last_id, ids: Vec::new(), links: Vec::new() };
        for (own, other) in self.frames.iter_mut().zip(&other.frames) {
            own.rounds = own.rounds.min(other.rounds);
            own.regs.iter_mut().zip(&other.regs).for_each(|(own, other)| merger.value(own, other));
            for (index, own) in own.stack.iter_mut().enumerate() {
                merger.slot(own, other.stack.get(index).unwrap_or(&Slot::UNWRITTEN));
            }
        }
        for (own, other) in self.held.iter_mut().zip(&other.held) {
            own.id = merger.id(own.id, other.id, 0);
        }
        self.sums.retain(|own| other.sums.iter().any(|other| own.covers(other)));
        self.is_general = true;
    }
}

/// The kind of a value, without what a merge can combine.
fn shape(value: &Value) -> (Kind, bool, bool) {
    let kind = match value.kind {
        Kind::Packet(window) => {
            Kind::Packet(Window { proven: 0, min_len: 0, position: Position::Unknown, ..window })
        }
        Kind::Memory(memory) => Kind::Memory(Memory { dynptr: 0, ..memory }),
        kind => kind,
    };
    (kind, value.nullable, value.owner == 0)
}

fn distance(a: &Value, b: &Value) -> Option<u32> {
    let is_moved = (a.offset, a.range) != (b.offset, b.range);
    Some(match (a.kind, b.kind) {
        (Kind::Unset | Kind::Number, Kind::Unset | Kind::Number) => {
            match a.constant().or(b.constant()) {
                Some(_) if is_moved => 3,
                _ => is_moved.into(),
            }
        }
        (Kind::Object(_), _) | (_, Kind::Object(_))
            if shape(a) != shape(b) && a.owner | b.owner != 0 =>
        {
            return None;
        }
        _ if shape(a) != shape(b) => OTHER_SHAPE,
        (Kind::Stack(_), _) if is_moved => OTHER_SHAPE,
        _ => u32::from(is_moved) + u32::from(a.kind != b.kind),
    })
}

struct Merger<'a> {
    steps: Option<&'a [i64]>,
    last_id: &'a mut u32,
    /// Two values keep something in common only if they have it in both states.
    ids: Vec<((u32, u32, i64), u32)>,
    links: Vec<((Link, Link), Link)>,
}

/// What a list has for a key, which is made if it has nothing yet.
fn paired<K: PartialEq, V: Copy>(list: &mut Vec<(K, V)>, key: K, make: impl FnOnce() -> V) -> V {
    let index = list.iter().position(|(other, _)| *other == key).unwrap_or_else(|| {
        list.push((key, make()));
        list.len() - 1
    });
    list[index].1
}

fn next(last_id: &mut u32) -> u32 {
    *last_id += 1;
    *last_id
}

impl Merger<'_> {
    /// The id for two ids. `shift` is the difference of the fixed offsets of two packet pointers.
    fn id(&mut self, own: u32, other: u32, shift: i64) -> u32 {
        if own == other && shift == 0 {
            own
        } else {
            paired(&mut self.ids, (own, other, shift), || next(self.last_id))
        }
    }

    fn range(&self, own: &Range, other: &Range) -> Range {
        self.steps.map_or_else(|| own.join(other), |steps| other.widened(own, steps))
    }

    fn value(&mut self, own: &mut Value, other: &Value) {
        if matches!(own.kind, Kind::Unset) || matches!(other.kind, Kind::Unset) {
            *own = Value::UNSET;
            return;
        } else if shape(own) != shape(other) {
            return own.void(Note::None);
        }
        // The fixed offset becomes that of `other`, and the variable one makes up for it.
        let shift = other.offset - own.offset;
        if shift != 0 || own.range != other.range {
            let whole = self.range(&own.whole_offset(), &other.whole_offset());
            own.offset = other.offset;
            own.range = match other.offset {
                0 => whole,
                offset => Operator::Sub.whole().apply(&whole, &Range::exactly(offset as u64)),
            };
        }
        own.link = match (own.link, other.link) {
            (a, b) if shift != 0 || !a.is_some() || !b.is_some() => Link::NONE,
            (a, b) if a == b => a,
            both => paired(&mut self.links, both, || Link::new(next(self.last_id))),
        };
        own.owner = self.id(own.owner, other.owner, 0);
        own.id =
            self.id(own.id, other.id, if matches!(own.kind, Kind::Packet(_)) { shift } else { 0 });
        match (&mut own.kind, other.kind) {
            (Kind::Memory(own), Kind::Memory(other)) => {
                own.dynptr = self.id(own.dynptr, other.dynptr, 0)
            }
            (Kind::Packet(own), Kind::Packet(other)) => {
                let proven = i32::try_from(i64::from(own.proven) + shift)
                    .ok()
                    .filter(|_| own.proven != Window::UNPROVEN);
                own.proven = proven.unwrap_or(Window::UNPROVEN).min(other.proven);
                own.min_len = own.min_len.min(other.min_len);
                if self.steps.is_some() && own.proven < other.proven {
                    own.proven = Window::UNPROVEN;
                }
                if own.position != other.position {
                    own.position = Position::Unknown;
                }
            }
            _ => {}
        }
    }

    fn slot(&mut self, own: &mut Slot, other: &Slot) {
        if own.spilled() == other.spilled() && shape(&own.value) == shape(&other.value) {
            self.value(&mut own.value, &other.value);
        } else {
            own.blur();
        }
        for (own, other) in
            own.bytes.iter_mut().zip(other.bytes).filter(|(own, other)| **own != *other)
        {
            *own = if other == Byte::Unwritten { other } else { Byte::Any };
        }
    }
}
