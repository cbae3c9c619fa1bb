//! What a search needs to steer packets into new branches.

use std::collections::HashSet;

use super::Snapshot;

/// The most comparisons kept of one run.
const MOST_COMPARED: usize = 256;

/// The branches that runs have taken, and the numbers that they compared.
#[derive(Debug, Default)]
pub struct Probe {
    sides: HashSet<(u32, usize, bool)>,
    /// The operands of conditional jumps, since the owner last emptied this.
    pub compared: Vec<[u64; 2]>,
    /// The programs and instructions that have passed on stack that was never written.
    pub leaks: HashSet<(u32, usize)>,
    /// Instructions run, in all.
    pub steps: u64,
}

impl Probe {
    /// How many sides of branches have been taken.
    pub fn sides(&self) -> usize {
        self.sides.len()
    }

    pub(super) fn see(&mut self, snapshot: &Snapshot<'_>) {
        self.steps += 1;
        if let Some((operands, is_taken)) = snapshot.branch() {
            self.sides.insert((snapshot.program, snapshot.pc, is_taken));
            if self.compared.len() < MOST_COMPARED {
                self.compared.push(operands);
            }
        }
    }
}
