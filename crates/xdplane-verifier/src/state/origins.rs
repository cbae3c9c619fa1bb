//! Which values mattered.
//!
//! Every value names the *origin* that it was computed from, and each origin names up to two earlier
//! ones. A checkpoint gives each of its values a fresh origin. When a later instruction depends on a
//! value, it marks that value's origin and all that came before it. So once every path from a
//! checkpoint has ended, the marks on its origins say which of its values a later path must match.
//! A mark stops at an origin that has it already, so all marking together takes linear time.

/// An index into [`Origins`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin(u32);

impl Origin {
    /// That of a constant, which depends on nothing.
    pub const NONE: Origin = Origin(0);
}

/// How much a value mattered. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mark {
    #[default]
    Unused,
    /// Its kind mattered, and for a pointer its offset.
    Read,
    /// Its range mattered.
    Precise,
}

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    parents: [Origin; 2],
    mark: Mark,
}

#[derive(Debug)]
pub struct Origins {
    nodes: Vec<Node>,
    pending: Vec<Origin>,
}

impl Default for Origins {
    fn default() -> Self {
        Origins {
            nodes: vec![Node { mark: Mark::Precise, ..Node::default() }],
            pending: Vec::new(),
        }
    }
}

impl Origins {
    pub fn count(&self) -> usize {
        self.nodes.len()
    }

    fn add(&mut self, parents: [Origin; 2]) -> Origin {
        self.nodes.push(Node { parents, mark: Mark::Unused });
        Origin(self.nodes.len() as u32 - 1)
    }

    /// An unmarked origin that comes from `old`.
    pub fn after(&mut self, old: Origin) -> Origin {
        self.add([old, Origin::NONE])
    }

    /// The origin of something that was computed from two values.
    pub fn both(&mut self, a: Origin, b: Origin) -> Origin {
        match (self.mark_of(a), self.mark_of(b)) {
            (_, Mark::Precise) => a,
            (Mark::Precise, _) => b,
            _ if a == b => a,
            _ => self.add([a, b]),
        }
    }

    pub fn mark_of(&self, origin: Origin) -> Mark {
        self.nodes[origin.0 as usize].mark
    }

    pub fn mark(&mut self, origin: Origin, mark: Mark) {
        if self.mark_of(origin) < mark {
            self.spread(origin, mark);
        }
    }

    fn spread(&mut self, origin: Origin, mark: Mark) {
        let mut next = Some(origin);
        while let Some(Origin(index)) = next {
            let node = &mut self.nodes[index as usize];
            if node.mark < mark {
                node.mark = mark;
                self.pending.extend(node.parents);
            }
            next = self.pending.pop();
        }
    }

    /// Notes that a path ended because a checkpoint's value `kept` stood for its own value `other`.
    /// Unless the checkpoint's marks are final, those that it gets later are passed on too.
    pub fn stand_in(&mut self, kept: Origin, other: Origin, is_final: bool) {
        if kept == Origin::NONE {
            return;
        }
        self.mark(other, self.mark_of(kept));
        if !is_final {
            let others = self.both(self.nodes[kept.0 as usize].parents[1], other);
            self.nodes[kept.0 as usize].parents[1] = others;
        }
    }
}
