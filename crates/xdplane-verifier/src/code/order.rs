//! An order of the instructions in which paths that meet arrive together.
//!
//! Each instruction comes after all that lead to it, apart from the jumps that close loops, and the
//! instructions of a loop are next to each other. A poor order costs precision but never safety.

use super::{Code, Op};

/// How many instructions are visited to find loops, which bounds the time for any code.
const MAX_VISITS: usize = 4_000_000;

#[derive(Debug, Default)]
pub struct Order {
    /// The place of each instruction.
    pub places: Vec<u32>,
    /// For the head of a loop, the last place in it. For any other instruction, its own.
    pub ends: Vec<u32>,
}

impl Order {
    pub fn of(code: &Code) -> Order {
        let (sequence, before) = (reverse_postorder(code), code.predecessors(|_, _| true));
        let mut ranks = vec![0; code.ops.len()];
        (0..).zip(&sequence).for_each(|(rank, &pc)| ranks[pc] = rank);
        // The heads of the loops around each instruction, outermost first, and then itself.
        let (mut paths, mut visits) = (vec![Vec::new(); code.ops.len()], 0);
        for &head in &sequence {
            let rank: u32 = ranks[head];
            let mut pending = before[head].clone();
            paths[head].push(rank);
            while visits < MAX_VISITS
                && let Some(pc) = pending.pop()
            {
                if ranks[pc] > rank && paths[pc].last() != Some(&rank) {
                    paths[pc].push(rank);
                    pending.extend(&before[pc]);
                    visits += 1;
                }
            }
        }
        let mut sorted = sequence.clone();
        sorted.sort_by(|&a, &b| paths[a].cmp(&paths[b]));
        let mut order = Order { places: vec![0; code.ops.len()], ends: vec![0; code.ops.len()] };
        for (place, &pc) in (0..).zip(&sorted) {
            order.places[pc] = place;
            paths[pc].iter().for_each(|&rank| order.ends[sequence[rank as usize]] = place);
        }
        order
    }
}

fn reverse_postorder(code: &Code) -> Vec<usize> {
    let (mut seen, mut finished) = (vec![false; code.ops.len()], Vec::new());
    for function in &code.functions {
        let mut stack = vec![function.insns.start];
        seen[function.insns.start] = true;
        while let Some(&pc) = stack.last() {
            let op: Op = code.ops[pc];
            match op.successors(pc).filter(|&next| !seen[next]).last() {
                Some(next) => {
                    seen[next] = true;
                    stack.push(next);
                }
                None => finished.extend(stack.pop()),
            }
        }
    }
    finished.reverse();
    finished
}
