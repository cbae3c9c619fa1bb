//! Removes the instructions and block parameters that no effect depends on.

use super::Context;
use crate::ir::Function;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let order = function.order();
    let (predecessors, mut parameters) = (function.predecessors(&order), function.per_value(None));
    let mut pending = Vec::new();
    for &block in &order {
        let data = &function[block];
        (0..).zip(&data.parameters).for_each(|(index, &it)| parameters[it] = Some((block, index)));
        pending.extend(data.insts.iter().filter(|&&value| function[value].op.has_effect()));
        pending.extend(&data.exit.args);
    }
    let mut is_live = function.per_value(false);
    while let Some(value) = pending.pop() {
        match parameters[value] {
            _ if std::mem::replace(&mut is_live[value], true) => {}
            Some((block, index)) => {
                pending.extend(
                    predecessors[block].iter().map(|&edge| function.edge(edge).args[index]),
                );
            }
            None => pending.extend(&function[value].args),
        }
    }
    function.retain_parameters(&order, |parameter| is_live[parameter]);
    order.iter().for_each(|&block| function[block].insts.retain(|&value| is_live[value]));
}
