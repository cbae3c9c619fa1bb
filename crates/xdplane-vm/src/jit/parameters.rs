//! Removes the block parameters that Cranelift's SSA construction leaves behind, each of which
//! would take a register: those that only carry one value round a loop, and those that nothing needs.

use cranelift_codegen::Context;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, Opcode, Value, ValueDef};

/// For each parameter, the arguments that it gets.
type Incoming = SecondaryMap<Value, Vec<Value>>;

/// The function must have no unreachable block, and `context` its dominator tree.
pub(super) fn prune(context: &mut Context) {
    let order: Vec<Block> = context.domtree.cfg_rpo().copied().collect();
    let function = &mut context.func;
    function.dfg.resolve_all_aliases();
    let incoming = incoming(function, &order);
    let parameters: Vec<Value> =
        order[1..].iter().flat_map(|&block| function.dfg.block_params(block)).copied().collect();
    let same_as = copies(&parameters, &incoming);
    let needed = needed(function, &order, &incoming, &same_as);
    let stays = |parameter| needed.contains(parameter) && same_as[parameter].is_none();

    for inst in instructions(function, &order).collect::<Vec<_>>() {
        let dfg = &mut function.dfg;
        if !has_effect(dfg.insts[inst].opcode())
            && !dfg.inst_results(inst).iter().any(|&result| needed.contains(result))
        {
            function.layout.remove_inst(inst);
            continue;
        }
        let dfg = &mut function.stencil.dfg;
        let calls = dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables);
        let kept: Vec<Vec<bool>> = (calls.iter())
            .map(|call| dfg.block_params(call.block(&dfg.value_lists)))
            .map(|parameters| parameters.iter().map(|&parameter| stays(parameter)).collect())
            .collect();
        let calls =
            dfg.insts[inst].branch_destination_mut(&mut dfg.jump_tables, &mut dfg.exception_tables);
        for (call, kept) in calls.iter_mut().zip(kept) {
            let gone = (0..kept.len()).rev().filter(|&index| !kept[index]);
            gone.for_each(|index| call.remove(index, &mut dfg.value_lists));
        }
    }
    for &parameter in parameters.iter().rev().filter(|&&parameter| !stays(parameter)) {
        function.dfg.remove_block_param(parameter);
        if let Some(original) = same_as[parameter].filter(|_| needed.contains(parameter)) {
            function.dfg.change_to_alias(parameter, original);
        }
    }
}

fn instructions(function: &Function, order: &[Block]) -> impl Iterator<Item = Inst> {
    order.iter().flat_map(|&block| function.layout.block_insts(block))
}

fn incoming(function: &Function, order: &[Block]) -> Incoming {
    let (dfg, mut incoming) = (&function.dfg, Incoming::new());
    for inst in order.iter().filter_map(|&block| function.layout.last_inst(block)) {
        for call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables) {
            let parameters = dfg.block_params(call.block(&dfg.value_lists));
            for (&parameter, arg) in parameters.iter().zip(call.args(&dfg.value_lists)) {
                if let BlockArg::Value(value) = arg {
                    incoming[parameter].push(value);
                }
            }
        }
    }
    incoming
}

/// For each parameter that only ever holds one other value, that value.
///
/// One is taken for a copy if the arguments from earlier blocks agree. If one from a later block
/// then differs it is given up, and the rest are tried again.
fn copies(parameters: &[Value], incoming: &Incoming) -> SecondaryMap<Value, Option<Value>> {
    /// A loop that passes values along a row of variables gives up one each time.
    const MOST_ROUNDS: usize = 32;
    let mut hopeful = parameters.to_vec();
    for _ in 0..MOST_ROUNDS {
        let mut same_as = SecondaryMap::<Value, Option<Value>>::new();
        let mut pending = SecondaryMap::<Value, bool>::new();
        hopeful.iter().for_each(|&parameter| pending[parameter] = true);
        for &parameter in &hopeful {
            let known = incoming[parameter].iter().filter(|&&arg| !pending[arg]);
            let mut known = known.map(|&arg| same_as[arg].unwrap_or(arg));
            let first = known.next();
            same_as[parameter] = first.filter(|&first| known.all(|other| other == first));
            pending[parameter] = false;
        }
        let original = |value: Value| same_as[value].unwrap_or(value);
        let holds = |&parameter: &Value| {
            same_as[parameter]
                .is_none_or(|copied| incoming[parameter].iter().all(|&arg| original(arg) == copied))
        };
        if hopeful.iter().all(holds) {
            return same_as;
        }
        hopeful.retain(holds);
    }
    SecondaryMap::new()
}

/// The values that some effect depends on.
fn needed(
    function: &Function,
    order: &[Block],
    incoming: &Incoming,
    same_as: &SecondaryMap<Value, Option<Value>>,
) -> EntitySet<Value> {
    let (dfg, mut needed) = (&function.dfg, EntitySet::new());
    let effects = instructions(function, order).filter(|&it| has_effect(dfg.insts[it].opcode()));
    let mut pending: Vec<Value> = effects.flat_map(|inst| dfg.inst_args(inst)).copied().collect();
    while let Some(value) = pending.pop() {
        if needed.insert(value) {
            match (dfg.value_def(value), same_as[value]) {
                (ValueDef::Result(inst, _), _) => pending.extend(dfg.inst_args(inst)),
                (_, Some(original)) => pending.push(original),
                (_, None) => pending.extend(&incoming[value]),
            }
        }
    }
    needed
}

/// No load of ours can fault, and no division.
fn has_effect(opcode: Opcode) -> bool {
    opcode.is_terminator() || opcode.is_call() || opcode.can_store() || opcode.other_side_effects()
}
