//! Prepares for `number_values` to remove a lookup that repeats an earlier one.
//!
//! Whether two keys are the same shows only after `ssa`, by when each lookup has become a search. So
//! each is given a way round it here, which is taken if its result turns out to be known.

use xdplane_abi::helper::Intrinsic;
use xdplane_maps::Inline;

use super::Context;
use super::inline_lookups::KEY;
use crate::ir::{CallSite, Fact, FastMap, Function, Op};

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let mut lookups = FastMap::<u32, u32>::default();
    for inst in function.insts() {
        if let Op::Call(call) = &inst.op
            && let (true, [Fact::Map(index), ..]) = (call.helper.is_lookup(), &call.facts[..])
        {
            *lookups.entry(*index).or_default() += 1;
        }
    }
    // Otherwise a program may look again just because another thread can change the map.
    if !context.resources.has_exclusive_access() || lookups.values().all(|&count| count < 2) {
        return;
    }
    function.replace_calls(|site @ CallSite { b, call, args }| {
        let (index, map) = site.map(context.resources).filter(|_| site.is(Intrinsic::MapLookup))?;
        let key_size = map.definition().key_size;
        // An array's lookup is arithmetic, which needs no help.
        if lookups[&index] < 2
            || !site.can_load(KEY, key_size)
            || matches!(map.inline(), Some(Inline::Array(_)))
        {
            return None;
        }
        let question = [vec![b.constant(index)], site.load_words(KEY, 0, key_size)].concat();
        let (recalled, look_up, done) = (b.emit(Op::Recall, &question), b.block(), b.block());
        b.branch(b.emit(Op::IsRecalled, &[recalled]), done.with(&[recalled]), look_up);
        b.enter(look_up);
        b.jump(done.with(&[b.emit(Op::Call(call.clone().into()), args)]));
        b.enter(done);
        let result = b.parameter(done);
        b.emit(Op::Remember, &[vec![result], question].concat());
        Some(result)
    });
}
