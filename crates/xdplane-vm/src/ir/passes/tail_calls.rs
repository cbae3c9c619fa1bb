//! Keeps tail calls in generated code.
//!
//! The caller names its target by a [`Symbol`], so a change to a program array compiles no caller.

use xdplane_abi::Errno;

use super::Context;
use crate::ir::{Block, CallSite, Exit, Fact, Form, Function, Input, Op, Service, Space, Symbol};
use crate::ir::{Terminator, Value, Var};
use crate::isa::Cond;
use crate::limits::{MAX_TAIL_CALLS, STACK_SIZE};
use crate::runtime::Resources;

/// A longer program array gets no table, and a variable index into it is looked up by a call.
const LONGEST_TABLE: u32 = 4096;

/// Whether the linker can choose how a variable target is reached. If not, it is by its address.
const LINKS_CHOICES: bool = cfg!(target_arch = "x86_64");

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let is_target = function.form != Form::Batch;
    function.replace_calls(|site @ CallSite { b, .. }| {
        if !site.call.helper.is_tail_call() {
            return None;
        }
        let (not_made, done, depth) = (b.cold_block(), b.block(), u32::from(b.site.get().depth));
        let (symbol, target) = find_target(site, context.resources, not_made);
        let made = b.get(Var::TailCalls);
        b.guard(b.compare(Cond::Lt, made, MAX_TAIL_CALLS), not_made);
        let stack_in_use = b.add(b.input(Input::StackBeneath), (depth + 1) * STACK_SIZE);
        let args = [vec![b.add(made, 1), stack_in_use], target].concat();
        if is_target && depth == 0 {
            b.end(Exit::new(Terminator::TailJump(symbol), &args));
        } else {
            let verdict = b.emit(Op::TailCall(symbol), &args);
            b.set(Var::TailCalls, b.emit(Op::TailCallCount, &[verdict]));
            b.jump(done.with(&[verdict]));
        }
        b.enter(not_made);
        b.jump(done.with(&[b.constant(Errno::ENOENT.negated())]));
        b.enter(done);
        Some(b.parameter(done))
    });
}

/// The symbol to call, and the last arguments of an [`Op::TailCall`]. An empty slot goes to `empty`.
fn find_target(
    site @ CallSite { b, args, .. }: CallSite<'_>,
    resources: &Resources,
    empty: Block,
) -> (Option<Symbol>, Vec<Value>) {
    let array = site.map(resources).filter(|_| site.call.facts[0] == Fact::Context);
    match (array.map(|(index, map)| (index, map.definition().max_entries)), site.constant(2)) {
        (Some((array, _)), Some(index)) => {
            let slot = Symbol::Slot(array, index as u32);
            b.guard(b.emit(Op::Symbol(slot), &[]), empty);
            (Some(slot), Vec::new())
        }
        (Some((array, len)), None) if len <= LONGEST_TABLE => {
            // The table is outside the arena, so the index is checked whatever the analysis says.
            let index = b.truncate(args[2], 32);
            b.guard(b.compare(Cond::Lt, index, len), empty);
            let entry = b.add(b.emit(Op::Symbol(Symbol::Table(array)), &[]), b.shl(index, 3));
            let address = b.load(Space::Host, (entry, 0), 8);
            b.guard(address, empty);
            match LINKS_CHOICES {
                true => (Some(Symbol::Choice(array)), vec![index, address]),
                false => (None, vec![address]),
            }
        }
        _ => {
            let address = b.emit(Op::Service(Service::FindTarget), args);
            b.guard(b.compare(Cond::Ne, address, Service::NO_TARGET), empty);
            (None, vec![address])
        }
    }
}
