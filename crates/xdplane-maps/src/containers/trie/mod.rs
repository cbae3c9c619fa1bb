//! A multi-bit trie from prefixes to entry numbers, and its readers.
//!
//! The root consumes 8 or 16 bits and every other node 4, at one cache line a step. An entry
//! whose prefix ends in a node is written into each cell that it covers there, and links to the
//! next shorter entry of that node, so a cell heads a chain of all its matches, longest first.
//! Paths are compressed: a lone entry hangs from a cell as a leaf, and nodes with one child are
//! skipped. So there are fewer nodes than entries, and a change touches only one node's cells.
//!
//! Why lock-free reads are correct: an addition or a replacement is built unlinked and appears in any one
//! chain or cell by a single store, so a walk finds a match at least as long as the best when it
//! began. A removal changes the version before it unlinks, the version changes again before
//! anything unlinked is reused, and a reader that sees a change starts again. Until it notices, it
//! may be walking reused memory; every number it meets there is still in range, and it only ever
//! goes to later bits or shorter prefixes, so it ends. A reader never waits for a writer.
//!
//! The JIT generates `Trie::read` inline from a [`TrieLayout`]. Keep the two in step.

mod node;
mod prefetch;
mod prefix;
mod write;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use xdplane_arena::Words;
use xdplane_arena::sync::{AtomicU64, fence};

use crate::CreateError;
use node::{Child, MAX_NUMBER, Node, STRIDE};
pub(crate) use prefix::Prefix;
use prefix::PrefixArray;
pub(crate) use write::{IdAllocator, Position};

/// A wide root saves two steps, but a short prefix then has 256 times the cells to fill.
const WIDE_ROOT_ENTRIES: u32 = 4096;

/// The host addresses and constants that a reader needs.
///
/// A cell is a word: the covering entry in its high half, and in its low half a number and then two
/// bits for the kind of its child. A record is a word whose low 16 bits are a length, and big-endian data.
#[derive(Clone, Copy, Debug)]
pub struct TrieLayout {
    /// The address of the version.
    pub version: usize,
    /// The address of the root's cells.
    pub root: usize,
    /// The bits that the root consumes.
    pub root_bits: u32,
    /// The address of the other nodes' cells, by number.
    pub nodes: usize,
    /// The address of the nodes' records, by number.
    pub labels: usize,
    /// The address of the entries' records, by number.
    pub entries: usize,
}

impl TrieLayout {
    /// The bits that a node below the root consumes.
    pub const STRIDE: u32 = STRIDE;
    /// The cell's child is one entry. Zero means that it has none.
    pub const LEAF: u32 = 1;
    /// Its child is a node that starts where this one ends.
    pub const NEXT: u32 = 2;
    /// Its child is a node that starts where its record ends.
    pub const FAR: u32 = 3;
}

#[derive(Debug)]
pub(crate) struct Trie {
    version: AtomicU64,
    root: Words,
    root_bits: u32,
    nodes: Words,
    /// For each node, the prefix that leads to it.
    pub labels: PrefixArray,
    pub entries: PrefixArray,
}

impl Trie {
    /// A trie for entries numbered from 1 to `entries`.
    pub(crate) fn new(data_size: u32, entries: u64) -> Result<Self, CreateError> {
        let count = u32::try_from(entries).ok().filter(|&count| count <= MAX_NUMBER);
        let count = count
            .ok_or_else(|| CreateError::TooLarge("it has too many entries to number".into()))?;
        let root_bits = if count > WIDE_ROOT_ENTRIES && data_size > 1 { 16 } else { 8 };
        Ok(Self {
            version: AtomicU64::new(0),
            root: Words::new(1 << root_bits)?,
            root_bits,
            nodes: Words::new((entries + 1) << STRIDE)?,
            labels: PrefixArray::new(count, data_size)?,
            entries: PrefixArray::new(count, data_size)?,
        })
    }

    /// Valid while the trie stays where it is.
    pub(crate) fn layout(&self) -> TrieLayout {
        let [root, nodes, labels, entries] =
            [&self.root, &self.nodes, &self.labels.words, &self.entries.words]
                .map(|it| it.as_ptr().expose_provenance());
        let version = std::ptr::from_ref(&self.version).expose_provenance();
        TrieLayout { version, root, root_bits: self.root_bits, nodes, labels, entries }
    }

    #[inline]
    fn root(&self) -> Node<'_> {
        Node { cells: &self.root, start: 0, end: self.root_bits }
    }

    #[inline]
    fn node(&self, number: u32, start: u32) -> Node<'_> {
        let cells = &self.nodes[(number as usize) << STRIDE..][..1 << STRIDE];
        Node { cells, start, end: start + STRIDE }
    }

    /// Moves the arrays that are large enough to huge pages.
    pub(crate) fn grow_to(&self, nodes: u32, entries: u32) {
        self.nodes.grow_to((nodes as usize) << STRIDE);
        self.labels.grow_to(nodes);
        self.entries.grow_to(entries);
    }

    /// Makes every reader that is under way start again. Only the one writer may call it.
    fn bump_version(&self) {
        self.version.store(self.version.load(Relaxed) + 1, Release);
        fence(Release);
    }

    /// What `read` made of the longest match, during a time when that entry was not reused.
    #[inline]
    pub(crate) fn read<T>(&self, key: Prefix<'_>, read: impl Fn(u32) -> T) -> Option<T> {
        loop {
            let version = self.version.load(Acquire);
            let found = Some(self.longest_match(key)).filter(|&entry| entry != 0).map(&read);
            fence(Acquire);
            if self.version.load(Acquire) == version {
                return found;
            }
        }
    }

    #[inline]
    fn longest_match(&self, key: Prefix<'_>) -> u32 {
        let (mut node, mut best) = (self.root(), 0);
        loop {
            let (cover, child) = node.cell(key).load();
            if key.len < node.end {
                return Some(self.first_within(cover, key.len))
                    .filter(|&entry| entry != 0)
                    .unwrap_or(best);
            }
            best = if cover != 0 { cover } else { best };
            node = match child {
                Child::Leaf(entry) if self.entries.get(entry).contains(key) => return entry,
                _ => match self.descend(node, child, key) {
                    Some((_, child)) => child,
                    None => return best,
                },
            };
        }
    }

    /// The node that `child` links `parent` to, and its number, if `prefix` goes on into it.
    #[inline]
    fn descend(
        &self,
        parent: Node<'_>,
        child: Child,
        prefix: Prefix<'_>,
    ) -> Option<(u32, Node<'_>)> {
        let (number, start) = match child {
            Child::Next(number) => (number, parent.end),
            Child::Far(number) => {
                let label = self.labels.get(number);
                let start = label.len();
                (start > parent.end && label.contains(prefix)).then_some((number, start))?
            }
            Child::Nothing | Child::Leaf(_) => return None,
        };
        (prefix.len > start).then(|| (number, self.node(number, start)))
    }

    /// The first entry of at most `len` bits in the chain from `entry`, or 0.
    fn first_within(&self, mut entry: u32, len: u32) -> u32 {
        let mut previous_len = u32::MAX;
        while entry != 0 {
            let record = self.entries.get(entry);
            let entry_len = record.len();
            if entry_len <= len || entry_len >= previous_len {
                break;
            }
            (entry, previous_len) = (record.shorter(), entry_len);
        }
        entry
    }
}
