//! Whether all that holds for one state also holds for another, so that its path can end.

use super::{
    Byte, Frame, Kind, Link, Links, Mark, Memory, Origin, Origins, Slot, State, Sum, Value,
};
use crate::code::Reg;

/// Which of a checkpoint's values must cover those of the new state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strictness {
    /// Every one, because the marks are not final.
    All,
    /// Those that mattered.
    Marked,
}

/// The buffers for comparisons, which are kept to save allocations.
#[derive(Debug, Default)]
pub struct Comparer {
    /// For each id of the old state, the id that is in its place in the new one.
    ids: Vec<(u32, u32)>,
    /// The same for links, first as they are found and then as they are matched.
    found: Vec<(Link, Link)>,
    matched: Vec<(Link, Link)>,
    /// Stack that was never written counts as any bytes.
    pub reads_unwritten: bool,
}

struct Comparison<'a> {
    buffers: &'a mut Comparer,
    origins: &'a Origins,
    strictness: Strictness,
}

impl Comparer {
    /// Whether `old` covers `new`. They are at the same instruction, by the same calls.
    pub fn covers(
        &mut self,
        old: &State,
        new: &State,
        strictness: Strictness,
        origins: &Origins,
        links: &Links,
    ) -> bool {
        self.ids.clear();
        self.found.clear();
        let mut comparison = Comparison { buffers: self, origins, strictness };
        old.frames.len() == new.frames.len()
            && old.frames.iter().zip(&new.frames).rev().all(|(old, new)| comparison.frame(old, new))
            && old.held.len() == new.held.len()
            && old
                .held
                .iter()
                .zip(&new.held)
                .all(|(old, new)| old.what == new.what && comparison.id(old.id, new.id))
            && old.sums.iter().all(|sum| comparison.sum(sum, &new.sums))
            && self.are_related_alike(links)
    }

    /// Whether one value covers another in every respect.
    pub fn covers_value(&mut self, old: &Value, new: &Value, origins: &Origins) -> bool {
        self.ids.clear();
        self.found.clear();
        Comparison { buffers: self, origins, strictness: Strictness::All }.value(old, new)
    }

    /// A register of `old` that mattered in every respect, and does not cover that of `new`.
    pub fn obstacle(
        &mut self,
        old: &State,
        new: &State,
        origins: &Origins,
    ) -> Option<(Reg, Value)> {
        let needed = |value: &Value| if value.is_number() { Mark::Precise } else { Mark::Read };
        let mut regs = (0..10)
            .map(|reg| (reg, old.reg(reg)))
            .filter(|(_, old)| origins.mark_of(old.origin) >= needed(old));
        regs.find(|&(reg, old)| !self.covers_value(old, new.reg(reg), origins))
            .map(|(reg, old)| (reg, *old))
    }

    /// The time that the last comparison took to search its ids, in values copied.
    pub fn effort(&self) -> usize {
        (self.ids.len() + self.found.len()).pow(2) / 16
    }

    /// Whether the new numbers have every relation that the old ones have among themselves.
    fn are_related_alike(&mut self, links: &Links) -> bool {
        self.found.sort_unstable_by_key(|(old, _)| old.root);
        let groups = self.found.chunk_by(|a, b| a.0.root == b.0.root);
        groups.filter(|group| group.len() > 1).all(|group| {
            self.matched.clear();
            group.iter().all(|&(old, new)| match_links(old, new, links, &mut self.matched))
        })
    }
}

fn match_links(old: Link, new: Link, links: &Links, matched: &mut Vec<(Link, Link)>) -> bool {
    if let Some(&(_, known)) = matched.iter().find(|(other, _)| *other == old) {
        return known == new;
    }
    matched.push((old, new));
    match (links.term(old), links.term(new)) {
        (None, _) => new.is_some(),
        (Some(old), Some(new)) => {
            (old.op, old.constant) == (new.op, new.constant)
                && old.before.covers(&new.before)
                && match_links(old.input, new.input, links, matched)
        }
        (Some(_), None) => false,
    }
}

impl Comparison<'_> {
    fn mark(&self, origin: Origin) -> Mark {
        match self.strictness {
            Strictness::All => Mark::Precise,
            Strictness::Marked => self.origins.mark_of(origin),
        }
    }

    fn id(&mut self, old: u32, new: u32) -> bool {
        match self.buffers.ids.iter().find(|(other, _)| *other == old) {
            _ if old == 0 => new == 0,
            Some(&(_, known)) => known == new,
            None => {
                self.buffers.ids.push((old, new));
                true
            }
        }
    }

    fn sum(&mut self, old: &Sum, new: &[Sum]) -> bool {
        if self.mark(old.origin) < Mark::Precise {
            return true;
        }
        self.buffers
            .found
            .extend(old.links.iter().filter(|link| link.is_some()).map(|&link| (link, link)));
        new.iter().any(|new| old.covers(new))
    }

    fn frame(&mut self, old: &Frame, new: &Frame) -> bool {
        let slot = |index| new.stack.get(index).unwrap_or(&Slot::UNWRITTEN);
        (old.call, old.function) == (new.call, new.function)
            && old.rounds <= new.rounds
            && old.regs[..10].iter().zip(&new.regs).all(|(old, new)| self.value(old, new))
            && old.stack.iter().enumerate().all(|(index, old)| self.slot(old, slot(index)))
    }

    fn slot(&mut self, old: &Slot, new: &Slot) -> bool {
        if self.mark(old.origin) == Mark::Unused || old.bytes == Slot::UNWRITTEN.bytes {
            return true;
        }
        let (size, mark) = (old.spilled(), self.mark(old.value.origin));
        let is_spill_needed =
            size > 0 && (mark > Mark::Read || mark == Mark::Read && !old.value.is_number());
        if is_spill_needed && !(new.spilled() == size && self.value(&old.value, &new.value)) {
            return false;
        }
        let may_be_unwritten = self.buffers.reads_unwritten;
        let bytes_match = old.bytes.iter().zip(new.bytes).all(|(&old, new)| match old {
            Byte::Unwritten => true,
            Byte::Zero => new == Byte::Zero,
            Byte::Any | Byte::Spill => may_be_unwritten || new != Byte::Unwritten,
        });
        bytes_match
            && match new.value.kind {
                Kind::Unset | Kind::Number => true,
                Kind::Object(_) => is_spill_needed,
                _ => is_spill_needed || mark == Mark::Unused || size == 0,
            }
    }

    fn value(&mut self, old: &Value, new: &Value) -> bool {
        if matches!(old.kind, Kind::Unset) {
            return true;
        }
        let mark = self.mark(old.origin);
        match (old.kind, new.kind) {
            _ if mark == Mark::Unused => return true,
            (Kind::Number, Kind::Number) if mark == Mark::Read => return true,

            (Kind::Number, Kind::Number) => {}
            (Kind::Packet(a), Kind::Packet(b)) => {
                let is_as_safe =
                    a.proven <= b.proven && a.min_len <= b.min_len && a.position == b.position;
                if a.is_metadata != b.is_metadata || !is_as_safe {
                    return false;
                }
            }
            (Kind::Memory(a), Kind::Memory(b)) => {
                let is_alike = a == Memory { dynptr: a.dynptr, ..b } && self.id(a.dynptr, b.dynptr);
                if !is_alike {
                    return false;
                }
            }
            (a, b) if a != b => return false,
            _ => {}
        }
        if old.offset != new.offset || !old.range.covers(&new.range) {
            return false;
        }
        if old.link.is_some() && old.range.constant().is_none() {
            self.buffers.found.push((old.link, new.link));
        }
        old.nullable == new.nullable && self.id(old.id, new.id) && self.id(old.owner, new.owner)
    }
}
