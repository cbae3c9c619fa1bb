//! The trie's nodes: arrays of cells, indexed by a few bits of the key.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Release};

use xdplane_arena::sync::AtomicU64;

use super::TrieLayout;
use super::prefix::Prefix;

/// The bits that a node below the root consumes. Wider nodes would save few steps, and cost
/// kilobytes for each entry of a sparse trie.
pub(super) const STRIDE: u32 = 4;

/// Entries and nodes are numbered from 1 to this.
pub(super) const MAX_NUMBER: u32 = (1 << 30) - 1;

/// What continues a cell, for prefixes too long to end in the cell's node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Child {
    Nothing,
    /// The only such entry.
    Leaf(u32),
    /// A node that starts where this one ends.
    Next(u32),
    /// A node that starts further on. Its label holds the bits in between.
    Far(u32),
}

/// The longest entry that ends in this node and covers the cell, or 0; and its [`Child`].
#[derive(Clone, Copy)]
pub(super) struct Cell<'a>(&'a AtomicU64);

impl Cell<'_> {
    #[inline]
    pub(super) fn prefetch(self) {
        xdplane_arena::prefetch(self.0);
    }

    #[inline]
    pub(super) fn load(self) -> (u32, Child) {
        let word = self.0.load(Acquire);
        let number = word as u32 >> 2;
        let child = match word as u32 & 3 {
            TrieLayout::LEAF => Child::Leaf(number),
            TrieLayout::NEXT => Child::Next(number),
            TrieLayout::FAR => Child::Far(number),
            _ => Child::Nothing,
        };
        ((word >> 32) as u32, child)
    }

    pub(super) fn cover(self) -> u32 {
        self.load().0
    }

    pub(super) fn child(self) -> Child {
        self.load().1
    }

    pub(super) fn set_cover(self, entry: u32) {
        self.store(entry, self.child());
    }

    pub(super) fn set_child(self, child: Child) {
        self.store(self.cover(), child);
    }

    pub(super) fn store(self, cover: u32, child: Child) {
        let child = match child {
            Child::Nothing => 0,
            Child::Leaf(entry) => entry << 2 | TrieLayout::LEAF,
            Child::Next(node) => node << 2 | TrieLayout::NEXT,
            Child::Far(node) => node << 2 | TrieLayout::FAR,
        };
        self.0.store(u64::from(cover) << 32 | u64::from(child), Release);
    }
}

/// The cells for the key's bits from `start` to `end`.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    pub cells: &'a [AtomicU64],
    pub start: u32,
    pub end: u32,
}

impl<'a> Node<'a> {
    #[inline]
    pub(super) fn cell(self, prefix: Prefix<'_>) -> Cell<'a> {
        Cell(&self.cells[prefix.bits(self.start, self.end - self.start)])
    }

    pub(super) fn cells(self) -> impl Iterator<Item = Cell<'a>> {
        self.cells.iter().map(Cell)
    }

    pub(super) fn nth(self, index: usize) -> Cell<'a> {
        Cell(&self.cells[index])
    }

    /// How many cells a prefix of `len` bits, which ends in this node, covers.
    pub(super) fn span(self, len: u32) -> usize {
        1 << (self.end - len)
    }

    /// The indices of the cells that `prefix`, which ends in this node, covers.
    pub(super) fn covered(self, prefix: Prefix<'_>) -> Range<usize> {
        let span = self.span(prefix.len);
        let first = prefix.bits(self.start, self.end - self.start) & !(span - 1);
        first..first + span
    }

    /// The link from one of this node's cells to a node that starts at bit `start`.
    pub(super) fn link_to(self, number: u32, start: u32) -> Child {
        if start == self.end { Child::Next(number) } else { Child::Far(number) }
    }
}
