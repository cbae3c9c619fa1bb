//! Gives pointers to map values their tags, or leaves the tags out if nothing checks them.

use xdplane_abi::helper::Arg;

use super::Context;
use crate::ir::{Fact, Function, Op, Rewrite, Service, Space};
use crate::pointer;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    let needs_tags = function.insts().any(|inst| checks_tag(&inst.op));
    function.rewrite(
        |_, inst| matches!(inst.op, Op::ValuePointer | Op::Call(_)),
        |b, inst| match &inst.op {
            Op::ValuePointer if needs_tags => Rewrite::With(b.mul(inst.args[0], pointer::TAGGER)),
            Op::ValuePointer => Rewrite::With(inst.args[0]),
            // Pointers to one value must compare equal, whether a helper or inline code made them.
            Op::Call(call) if call.returns_value && !needs_tags => {
                Rewrite::With(b.truncate(b.emit(inst.op.clone(), &inst.args), 32))
            }
            _ => Rewrite::Keep,
        },
    );
}

fn checks_tag(op: &Op) -> bool {
    match op {
        Op::Load(memory) => memory.space == Space::Bounds,
        Op::Service(service) => matches!(service, Service::Resolve | Service::CheckProvenance),
        Op::Call(call) => call.helper.args.iter().zip(&call.facts).any(|(arg, fact)| {
            !matches!(arg, Arg::Number | Arg::Context | Arg::Map)
                && fact.stack().is_none()
                && !matches!(fact, Fact::Null | Fact::ValidPacket | Fact::Packet)
        }),
        _ => false,
    }
}
