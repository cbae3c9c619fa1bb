//! The writer's side of the trie. There is one writer at a time.
//!
//! Every node but the root holds at least two things, entries or nodes: an addition makes a node
//! only where two of them part, and a removal dissolves a node that is left with one.

use super::MAX_DATA_SIZE;
use super::node::{Below, Node, STRIDE};
use super::prefix::{Prefix, Record};
use super::trie::Trie;

/// Hands out numbers from 1, the one freed last first.
#[derive(Debug, Default)]
pub(super) struct Numbers {
    highest: u32,
    free: Vec<u32>,
}

impl Numbers {
    pub(super) fn take(&mut self) -> u32 {
        self.free.pop().unwrap_or_else(|| {
            self.highest += 1;
            self.highest
        })
    }

    pub(super) fn give_back(&mut self, number: u32) {
        self.free.push(number);
    }

    pub(super) fn highest(&self) -> u32 {
        self.highest
    }

    pub(super) fn in_use(&self) -> u32 {
        self.highest - self.free.len() as u32
    }
}

/// Where a prefix is or would be: the last node on its path.
pub(super) struct Place<'a> {
    trie: &'a Trie,
    prefix: Prefix<'a>,
    node: Node<'a>,
    /// The node above and this node's number, except at the root.
    above: Option<(Node<'a>, u32)>,
    /// The entry with exactly this prefix.
    pub entry: Option<u32>,
}

impl<'a> Place<'a> {
    pub(super) fn find(trie: &'a Trie, prefix: Prefix<'a>) -> Self {
        let (mut node, mut above) = (trie.root(), None);
        while let Some((number, child)) = trie.descend(node, node.cell(prefix).below(), prefix) {
            (node, above) = (child, Some((node, number)));
        }
        let candidate = match node.cell(prefix).load() {
            (cover, _) if prefix.len <= node.end => trie.first_within(cover, prefix.len),
            (_, Below::Leaf(entry)) => entry,
            _ => 0,
        };
        let is_exact = |record: Record<'_>| record.len() == prefix.len && record.contains(prefix);
        let entry =
            Some(candidate).filter(|&entry| entry != 0 && is_exact(trie.entries.get(entry)));
        Self { trie, prefix, node, above, entry }
    }

    /// Gives the prefix to `entry`. Once this returns, the entry that had it may be reused.
    pub(super) fn put(self, entry: u32, nodes: &mut Numbers) {
        let Self { trie, prefix, node, .. } = self;
        trie.entries.get(entry).store(prefix);
        let cell = node.cell(prefix);
        match (self.entry, cell.below()) {
            (Some(old), _) => {
                trie.attach(node, prefix, entry);
                trie.retire(old);
            }
            (None, other) if prefix.len > node.end && other != Below::Nothing => {
                let (number, fork) = trie.fork(prefix, other, nodes);
                trie.attach(fork, prefix, entry);
                cell.set_below(node.link_to(number, fork.start));
            }
            (None, _) => trie.attach(node, prefix, entry),
        }
    }

    /// Removes the prefix, and returns its entry, which may then be reused.
    pub(super) fn remove(self, nodes: &mut Numbers) -> Option<u32> {
        let Self { trie, prefix, node, .. } = self;
        let entry = self.entry?;
        trie.disturb_readers();
        if prefix.len <= node.end {
            trie.relink(node, prefix, trie.entries.get(entry).shorter());
        } else {
            node.cell(prefix).set_below(Below::Nothing);
        }
        if let Some((parent, number)) = self.above
            && let Some(survivor) = trie.sole_content(node)
        {
            parent.cell(prefix).set_below(survivor);
            nodes.give_back(number);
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
            return cell.set_below(Below::Leaf(entry));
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

    /// A new node, not yet linked, at the bits where `prefix` parts from `other`, which it holds.
    fn fork(&self, prefix: Prefix<'_>, other: Below, nodes: &mut Numbers) -> (u32, Node<'_>) {
        let (record, theirs) = match other {
            Below::Leaf(entry) => (self.entries.get(entry), entry),
            Below::Next(node) | Below::Far(node) => (self.labels.get(node), node),
            Below::Nothing => unreachable!("an empty cell needs no fork"),
        };
        let shared = record.common(prefix).min(prefix.len.min(record.len()) - 1);
        let start = shared - shared % STRIDE;
        let number = nodes.take();
        let fork = self.node(number, start);
        fork.cells().for_each(|cell| cell.store(0, Below::Nothing));
        self.labels.get(number).store(Prefix { len: start, ..prefix });

        let data = &mut [0; MAX_DATA_SIZE as usize][..prefix.data.len()];
        let path = record.load(data);
        match other {
            Below::Leaf(_) => self.attach(fork, path, theirs),
            _ => fork.cell(path).set_below(fork.link_to(theirs, path.len)),
        }
        (number, fork)
    }

    /// If `node` holds just one thing, the link to that from the node above.
    fn sole_content(&self, node: Node<'_>) -> Option<Below> {
        let as_leaf = |entry| if entry == 0 { Below::Nothing } else { Below::Leaf(entry) };
        let mut contents = node
            .cells()
            .map(|cell| cell.load())
            .flat_map(|(cover, below)| {
                [as_leaf(cover), as_leaf(self.entries.get(cover).shorter()), below]
            })
            .filter(|&content| content != Below::Nothing);
        let first = contents.next()?;
        contents.all(|content| content == first).then_some(match first {
            Below::Next(child) => Below::Far(child),
            other => other,
        })
    }

    /// Ends every reader's claim to an unlinked entry, and to any node unlinked with it.
    fn retire(&self, entry: u32) {
        self.disturb_readers();
        self.entries.get(entry).clear();
    }
}
