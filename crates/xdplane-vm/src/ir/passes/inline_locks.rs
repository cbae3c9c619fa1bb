//! Inlines taking a spin lock that is free, and releasing the one that is held.

use xdplane_abi::helper::Intrinsic;
use xdplane_maps::spin_lock;

use super::Context;
use crate::ir::{CallSite, Fact, Field, Function, Input, Memory, Op, Order, Space, Value, Var};
use crate::isa::{AtomicOp, Cond};

const LOCK: Memory =
    Memory { space: Space::Value, order: Order::Plain, size: spin_lock::SIZE, offset: 0 };
/// A bit of [`Var::NeedsCleanup`]. Unlocking clears it, so that the packet needs no cleanup.
const HOLDS_LOCK: u64 = 2;

pub(super) fn run(function: &mut Function, context: Context<'_>) {
    let has_exclusive_access = context.resources.has_exclusive_access();
    function.replace_calls(|site| match (site.call.helper.intrinsic?, &site.call.facts[..]) {
        (Intrinsic::SpinLock, [Fact::ValidValue]) => Some(lock(site, has_exclusive_access)),
        (Intrinsic::SpinUnlock, [Fact::ValidValue]) => Some(unlock(site, has_exclusive_access)),
        _ => None,
    });
}

fn lock(site @ CallSite { b, args, .. }: CallSite<'_>, has_exclusive_access: bool) -> Value {
    site.with_fast_path(|unusual| {
        let (cpu, zero, one) = (b.input(Input::Cpu), b.constant(0), b.constant(1));
        b.guard(b.compare(Cond::Eq, b.emit(Op::Read(Field::Lock), &[cpu]), 0), unusual);
        let old = match has_exclusive_access {
            true => b.emit(Op::Load(LOCK), args),
            false => b.emit(Op::Atomic(AtomicOp::CompareExchange, LOCK), &[args[0], one, zero]),
        };
        b.guard(b.compare(Cond::Eq, old, 0), unusual);
        if has_exclusive_access {
            b.emit(Op::Store(LOCK), &[args[0], one]);
        }
        // The fault names this call if the packet ends with the lock held.
        b.emit(Op::Write(Field::Lock), &[cpu, args[0]]);
        b.emit(Op::Write(Field::LockProgram), &[cpu, b.input(Input::ProgramId)]);
        b.emit(Op::Write(Field::LockPc), &[cpu, b.constant(b.site.get().pc)]);
        b.set(Var::NeedsCleanup, b.or(b.get(Var::NeedsCleanup), HOLDS_LOCK));
    })
}

fn unlock(site @ CallSite { b, args, .. }: CallSite<'_>, has_exclusive_access: bool) -> Value {
    site.with_fast_path(|unusual| {
        let (cpu, zero) = (b.input(Input::Cpu), b.constant(0));
        let held = b.emit(Op::Read(Field::Lock), &[cpu]);
        b.guard(b.compare(Cond::Eq, held, b.truncate(args[0], 32)), unusual);
        b.emit(Op::Write(Field::Lock), &[cpu, zero]);
        let order = if has_exclusive_access { Order::Plain } else { Order::Ordered };
        b.emit(Op::Store(Memory { order, ..LOCK }), &[args[0], zero]);
        b.set(Var::NeedsCleanup, b.and(b.get(Var::NeedsCleanup), !HOLDS_LOCK));
    })
}
