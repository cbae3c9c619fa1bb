//! Removes each block parameter that only ever holds one other value, such as one that is carried
//! unchanged round a loop. Each would take a register.

use super::Context;
use crate::ir::{Function, Table, Value};

/// A loop that passes values along a row of variables can take a round for each of them.
const MOST_ROUNDS: usize = 32;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let order = function.order();
    let predecessors = function.predecessors(&order);
    let mut candidates = Vec::new();
    for &block in &order {
        for (index, &parameter) in function[block].parameters.iter().enumerate() {
            let args = predecessors[block].iter().map(|&edge| function.edge(edge).args[index]);
            candidates.push((parameter, args.collect()));
        }
    }
    if let Some(originals) = find_originals(function, candidates) {
        function.retain_parameters(&order, |parameter| originals[parameter].is_none());
        function.replace_uses(&order, |value| originals[value].unwrap_or(value));
    }
}

/// For each parameter that is a copy, the value that it is a copy of. `candidates` are the
/// parameters in order, each with the arguments that it gets.
///
/// A parameter is taken for a copy if its arguments agree, apart from those that are later
/// parameters. If one of these turns out to differ, the candidate is dropped and the rest are tried
/// again.
fn find_originals(
    function: &Function,
    mut candidates: Vec<(Value, Vec<Value>)>,
) -> Option<Table<Value, Option<Value>>> {
    let mut is_pending = function.per_value(false);
    for _ in 0..MOST_ROUNDS {
        let mut originals = function.per_value(None);
        candidates.iter().for_each(|&(parameter, _)| is_pending[parameter] = true);
        for (parameter, args) in &candidates {
            let known = args.iter().filter(|&&arg| !is_pending[arg]);
            let mut known = known.map(|&arg| originals[arg].unwrap_or(arg));
            let first = known.next();
            originals[*parameter] = first.filter(|&first| known.all(|other| other == first));
            is_pending[*parameter] = false;
        }
        let count = candidates.len();
        candidates.retain(|(parameter, args)| {
            let is_copy_of =
                |copied| args.iter().all(|&arg| originals[arg].unwrap_or(arg) == copied);
            originals[*parameter].is_none_or(is_copy_of)
        });
        if candidates.len() == count {
            return Some(originals);
        }
    }
    None
}
