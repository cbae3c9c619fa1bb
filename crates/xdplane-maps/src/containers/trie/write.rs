//! The writer's side of the trie. There is one writer at a time.
//!
//! Every node but the root holds at least two things, entries or nodes: an addition makes a node
//! only where two of them diverge, and a removal dissolves a node that is left with one.

use xdplane_abi::map_type::MAX_PREFIX_SIZE;

use super::Trie;
use super::node::{Child, Node, STRIDE};
use super::prefix::{Prefix, StoredPrefix};

/// Allocates numbers from 1, and reuses the most recently freed one first.
#[derive(Debug, Default)]
pub(crate) struct IdAllocator {
    highest: u32,
    free: Vec<u32>,
}

impl IdAllocator {
    pub(crate) fn take(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.highest += 1;
            self.highest
        })
    }

    pub(crate) fn release(&mut self, number: u32) {
        self.free.push(number);
    }

    pub(crate) fn highest(&self) -> u32 {
        self.highest
    }

    pub(crate) fn in_use(&self) -> u32 {
        self.highest - self.free.len() as u32
    }
}

/// Where a prefix is or would be: the last node on its path.
pub(crate) struct Position<'a> {
    trie: &'a Trie,
    prefix: Prefix<'a>,
    node: Node<'a>,
    /// The node above and this node's number, except at the root.
    above: Option<(Node<'a>, u32)>,
    /// The entry with exactly this prefix.
    pub entry: Option<u32>,
}

impl<'a> Position<'a> {
    pub(crate) fn find(trie: &'a Trie, prefix: Prefix<'a>) -> Self {
        let (mut node, mut above) = (trie.root(), None);
        while let Some((number, child)) = trie.descend(node, node.cell(prefix).child(), prefix) {
            (node, above) = (child, Some((node, number)));
        }
        let candidate = match node.cell(prefix).load() {
            (cover, _) if prefix.len <= node.end => trie.first_within(cover, prefix.len),
            (_, Child::Leaf(entry)) => entry,
            _ => 0,
        };
        let is_exact =
            |record: StoredPrefix<'_>| record.len() == prefix.len && record.contains(prefix);
        let entry =
            Some(candidate).filter(|&entry| entry != 0 && is_exact(trie.entries.get(entry)));
        Self { trie, prefix, node, above, entry }
    }

    /// Gives the prefix to `entry`. Once this returns, the entry that had it may be reused.
    pub(crate) fn put(self, entry: u32, nodes: &mut IdAllocator) {
        let Self { trie, prefix, node, .. } = self;
        trie.entries.get(entry).store(prefix);
        let cell = node.cell(prefix);
        match (self.entry, cell.child()) {
            (Some(old), _) => {
                trie.attach(node, prefix, entry);
                trie.retire(old);
            }
            (None, other) if prefix.len > node.end && other != Child::Nothing => {
                let (number, fork) = trie.fork(prefix, other, nodes);
                trie.attach(fork, prefix, entry);
                cell.set_child(node.link_to(number, fork.start));
            }
            (None, _) => trie.attach(node, prefix, entry),
        }
    }

    /// Removes the prefix, and returns its entry, which may then be reused.
    pub(crate) fn remove(self, nodes: &mut IdAllocator) -> Option<u32> {
        let Self { trie, prefix, node, .. } = self;
        let entry = self.entry?;
        trie.bump_version();
        if prefix.len <= node.end {
            trie.relink(node, prefix, trie.entries.get(entry).shorter());
        } else {
            node.cell(prefix).set_child(Child::Nothing);
        }
        if let Some((parent, number)) = self.above
            && let Some(survivor) = trie.sole_content(node)
        {
            parent.cell(prefix).set_child(survivor);
            nodes.release(number);
        }
        trie.retire(entry);
        Some(entry)
    }
}

impl Trie {
    /// Links `entry` into `node`, in the place of any entry with the same prefix.
    fn attach(&self, node: Node<'_>, prefix: Prefix<'_>, entry: u32) {
        let cell = node.cell(prefix);
        if prefix.len > node.end {
            return cell.set_child(Child::Leaf(entry));
        }
        let shorter =
            prefix.len.checked_sub(1).map_or(0, |len| self.first_within(cell.cover(), len));
        self.entries.get(entry).set_shorter(shorter);
        self.relink(node, prefix, entry);
    }

    /// Makes each chain that `prefix` covers continue, after its longer entries, with `entry`.
    fn relink(&self, node: Node<'_>, prefix: Prefix<'_>, entry: u32) {
        let if_longer = |number: u32| {
            Some(self.entries.get(number)).filter(|record| number != 0 && record.len() > prefix.len)
        };
        let mut cells = node.covered(prefix);
        while !cells.is_empty() {
            let cell = node.nth(cells.start);
            let longer = std::iter::successors(if_longer(cell.cover()), |record| {
                if_longer(record.shorter())
            });
            cells.start += match longer.last() {
                // All the chains under that entry go through it.
                Some(record) => {
                    record.set_shorter(entry);
                    node.span(record.len())
                }
                None => {
                    cell.set_cover(entry);
                    1
                }
            };
        }
    }

    /// A new node, not yet linked, at the bits where `prefix` diverges from `other`, which it holds.
    fn fork(&self, prefix: Prefix<'_>, other: Child, nodes: &mut IdAllocator) -> (u32, Node<'_>) {
        let (record, theirs) = match other {
            Child::Leaf(entry) => (self.entries.get(entry), entry),
            Child::Next(node) | Child::Far(node) => (self.labels.get(node), node),
            Child::Nothing => unreachable!("an empty cell needs no fork"),
        };
        let shared = record.common(prefix).min(prefix.len.min(record.len()) - 1);
        let start = shared - shared % STRIDE;
        let number = nodes.take();
        let fork = self.node(number, start);
        fork.cells().for_each(|cell| cell.store(0, Child::Nothing));
        self.labels.get(number).store(Prefix { len: start, ..prefix });

        let data = &mut [0; MAX_PREFIX_SIZE as usize][..prefix.data.len()];
        let path = record.load(data);
        match other {
            Child::Leaf(_) => self.attach(fork, path, theirs),
            _ => fork.cell(path).set_child(fork.link_to(theirs, path.len)),
        }
        (number, fork)
    }

    /// If `node` holds just one thing, the link to that from the node above.
    fn sole_content(&self, node: Node<'_>) -> Option<Child> {
        let as_leaf = |entry| if entry == 0 { Child::Nothing } else { Child::Leaf(entry) };
        let mut contents = node
            .cells()
            .map(|cell| cell.load())
            .flat_map(|(cover, child)| {
                [as_leaf(cover), as_leaf(self.entries.get(cover).shorter()), child]
            })
            .filter(|&content| content != Child::Nothing);
        let first = contents.next()?;
        contents.all(|content| content == first).then_some(match first {
            Child::Next(child) => Child::Far(child),
            other => other,
        })
    }

    /// Makes readers retry, so that an unlinked entry and any node unlinked with it can be reused.
    fn retire(&self, entry: u32) {
        self.bump_version();
        self.entries.get(entry).clear();
    }
}
