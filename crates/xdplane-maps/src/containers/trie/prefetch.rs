//! Fetching ahead for many lookups at once, a level of each at a time.
//!
//! Writers may change anything meanwhile. As for any reader, the walk stays in range and ends.

use super::Trie;
use super::node::{Cell, Child, Node};
use super::prefix::Prefix;

/// Lookups under way together: about as many as a processor has misses in flight.
const IN_FLIGHT: usize = 64;

/// A lookup whose next cell is on its way.
#[derive(Clone, Copy)]
struct Walk<'a> {
    key: Prefix<'a>,
    node: Node<'a>,
    cell: Cell<'a>,
    best: u32,
}

impl Trie {
    /// `fetch_value` gets the entry that each lookup is likely to end at, or 0.
    #[inline]
    pub(crate) fn prefetch<'a>(
        &'a self,
        mut keys: impl Iterator<Item = Prefix<'a>>,
        fetch_value: impl Fn(u32),
    ) {
        let start = |key, node: Node<'a>, best| {
            let cell = node.cell(key);
            cell.prefetch();
            Walk { key, node, cell, best }
        };
        while let Some(first) = keys.next() {
            let (mut walks, mut count) = ([start(first, self.root(), 0); IN_FLIGHT], 1);
            for (walk, key) in walks[1..].iter_mut().zip(&mut keys) {
                *walk = start(key, self.root(), 0);
                count += 1;
            }
            while count > 0 {
                for index in 0..std::mem::take(&mut count) {
                    let Walk { key, node, cell, best } = walks[index];
                    let (cover, child) = cell.load();
                    let best = if cover != 0 { cover } else { best };
                    if let Some((_, child)) = self.descend(node, child, key) {
                        walks[count] = start(key, child, best);
                        count += 1;
                    } else {
                        let leaf = if let Child::Leaf(entry) = child { entry } else { 0 };
                        self.entries.get(leaf).prefetch();
                        fetch_value(if leaf != 0 { leaf } else { best });
                    }
                }
            }
        }
    }
}
