//! Inlines `bpf_check_mtu` for the interface that the packet arrived on.
//!
//! The helper answers the first call of each batch, and leaves what it has found for the others.

use std::mem::offset_of;

use xdplane_abi::helper::Intrinsic;

use super::Context;
use crate::ir::{
    Block, Builder, CallSite, Fact, Field, Function, Input, Op, Space, StackRange, Value,
};
use crate::isa::Cond;
use crate::runtime::Mark;
use crate::runtime::helpers::packet::ETHERNET_HEADER;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.replace_calls(|site| match site.call.facts[..] {
        [Fact::Context, _, Fact::Stack(len), ..] if site.is(Intrinsic::CheckMtu) => {
            Some(site.with_fast_result(|unusual| check(site, len, unusual)))
        }
        _ => None,
    });
}

fn check(CallSite { b, args, .. }: CallSite<'_>, len: StackRange, unusual: Block) -> Value {
    let (interface, mtu) = (b.truncate(args[1], 32), b.read(Field::Mtu));
    if b.as_constant(args[1]) != Some(0) {
        let is_arrival = b.compare(Cond::Eq, interface, b.read(Field::Interface));
        b.guard(b.or(is_arrival, b.compare(Cond::Eq, interface, 0)), unusual);
    }
    b.guard(b.compare(Cond::Eq, args[4], 0), unusual);
    b.guard(mtu, unusual);
    let marked = b.block();
    b.guard(b.read(Field::MtuMarks), marked);
    mark(b, b.read(Field::MtuReason), unusual);
    b.jump(marked);
    b.enter(marked);

    let given = b.emit(Op::StackLoad(len), &[]);
    let own = b.sub(b.sub(b.read(Field::End), b.read(Field::Data)), ETHERNET_HEADER);
    let payload = b.select(given, b.sign_extend(given, 32), own);
    b.emit(Op::StackStore(len), &[mtu]);
    b.compare(Cond::SignedGt, b.add(payload, b.sign_extend(args[3], 32)), mtu)
}

/// As `CpuState::mark`, for a packet that has no mark yet. The log's capacity bounds the index.
fn mark(b: &Builder, what: Value, unusual: Block) {
    let (cpu, packet, index) =
        (b.input(Input::Cpu), b.read(Field::Packet), b.read(Field::MarksLen));
    b.guard(b.compare(Cond::Ne, b.read(Field::Marked), packet), unusual);
    b.guard(b.compare(Cond::Lt, index, b.read(Field::MarksCapacity)), unusual);
    b.emit(Op::Write(Field::Marked), &[cpu, packet]);
    b.emit(Op::Write(Field::MarksLen), &[cpu, b.add(index, 1)]);
    let mark = b.add(b.read(Field::Marks), b.mul(index, size_of::<Mark>() as u64));
    for (offset, size, value) in [
        (offset_of!(Mark, frame), 4, packet),
        (offset_of!(Mark, program), 4, b.input(Input::ProgramId)),
        (offset_of!(Mark, pc), 4, b.constant(b.site.get().pc)),
        (offset_of!(Mark, what), 1, what),
    ] {
        b.store(Space::Host, (mark, offset as i32), size, value);
    }
}
