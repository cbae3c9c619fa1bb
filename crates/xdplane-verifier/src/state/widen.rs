//! Makes a state more general, so that it covers the states of later rounds or other paths too.
//!
//! This never makes an unsafe program pass. It can make a safe one fail.

use super::{Byte, Kind, Link, Mark, Origins, Position, Slot, State, Value, Window};
use crate::number::Range;

impl State {
    /// Calls `change` with each value, and the value that `old` has in its place.
    fn with_older(&mut self, old: &State, mut change: impl FnMut(&mut Value, &Value)) {
        for (new, old) in self.frames.iter_mut().zip(&old.frames) {
            new.regs[..10].iter_mut().zip(&old.regs).for_each(|(new, old)| change(new, old));
            for (new, old) in
                new.stack.iter_mut().zip(&old.stack).filter(|(a, b)| a.spilled() == b.spilled())
            {
                change(&mut new.value, &old.value);
            }
        }
    }

    /// Forgets the numbers that have changed since `old`, unless their ranges have mattered.
    /// It says whether there were any.
    pub fn forget_changes(&mut self, old: &State, origins: &Origins) -> bool {
        let mut has_forgotten = false;
        self.with_older(old, |new, old| {
            let has_changed = new.is_number() && old.is_number() && new.range != old.range;
            if has_changed && origins.mark_of(old.origin) < Mark::Precise {
                (new.range, new.link, has_forgotten) = (Range::ANY, Link::NONE, true);
            }
        });
        has_forgotten
    }

    /// Widens every number and offset to cover that of `old` too. Bounds move by `steps`.
    pub fn widen(&mut self, old: &State, steps: &[i64], last_id: &mut u32) {
        self.with_older(old, |new, old| match (new.kind, old.kind) {
            (Kind::Number, Kind::Number) if new.range != old.range => {
                (new.range, new.link) = (old.range.widened(&new.range, steps), Link::NONE);
            }
            (Kind::Packet(window), Kind::Packet(before))
                if window.is_metadata == before.is_metadata =>
            {
                let (mut proven, min_len) =
                    (window.proven.min(before.proven), window.min_len.min(before.min_len));
                if (new.offset, new.range) != (old.offset, old.range) {
                    proven = room(new, window).min(room(old, before));
                    *last_id += 1;
                    new.id = *last_id;
                    widen_offset(new, old, steps);
                }
                let position = if window.position == before.position {
                    window.position
                } else {
                    Position::Unknown
                };
                new.kind = Kind::Packet(Window { proven, min_len, position, ..window });
            }
            (Kind::MapValue(_) | Kind::Stack(_) | Kind::Memory(_) | Kind::MapKey(_), kind)
                if kind == new.kind
                    && !new.nullable
                    && (new.offset, new.range) != (old.offset, old.range) =>
            {
                widen_offset(new, old, steps);
            }
            _ => {}
        });
        for (new, old) in self.frames.iter_mut().zip(&old.frames) {
            new.stack.iter_mut().zip(&old.stack).for_each(|(new, old)| widen_bytes(new, old));
        }
    }
}

/// The bytes that are known to follow a packet pointer.
fn room(pointer: &Value, window: Window) -> i32 {
    let room = i64::from(window.proven).saturating_sub(pointer.offset);
    i32::try_from(room).ok().filter(|&room| room >= 0).unwrap_or(Window::UNPROVEN)
}

fn widen_offset(new: &mut Value, old: &Value, steps: &[i64]) {
    (new.range, new.offset, new.link) =
        (old.whole_offset().widened(&new.whole_offset(), steps), 0, Link::NONE);
}

fn widen_bytes(new: &mut Slot, old: &Slot) {
    if new.value.is_number() && old.spilled() == 0 && old.bytes[0] != Byte::Unwritten {
        new.blur();
    }
    for (new, old) in new.bytes.iter_mut().zip(old.bytes) {
        if *new == Byte::Zero && matches!(old, Byte::Any | Byte::Spill) {
            *new = Byte::Any;
        }
    }
}
