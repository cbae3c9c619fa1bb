//! Makes a function notice when it accesses bytes of the packet that a capture did not save.
//!
//! This code is compiled only once a capture has a truncated packet within the program's reach.

use std::rc::Rc;

use super::Context;
use crate::ir::{Call, Field, Function, Memory, Op, Rewrite, Service, Space};
use crate::isa::Cond;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.rewrite(
        |_, inst| !inst.op.is_pure(),
        |b, inst| match (&inst.op, inst.op.memory()) {
            // The helper notices for itself, so it must not be inlined.
            (Op::Call(call), _) if call.accesses_packet => {
                let call = Call { is_final: true, ..Call::clone(call) };
                Rewrite::With(b.emit(Op::Call(Rc::new(call)), &inst.args))
            }
            (_, Some(Memory { space: Space::Packet | Space::Arena, size, offset, .. })) => {
                let start = b.truncate(b.add(inst.args[0], offset), 32);
                let is_past =
                    b.compare(Cond::Gt, b.add(start, size), b.read(Field::FirstTruncated));
                b.rarely(is_past, || _ = b.emit(Op::Service(Service::AccessTruncated), &[start]));
                Rewrite::Keep
            }
            _ => Rewrite::Keep,
        },
    );
}
