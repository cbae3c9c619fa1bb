//! Inlines the helpers that only read something: the clock, the CPU's number, a random number, the
//! cgroup's id or a constant.

use xdplane_abi::helper::{Intrinsic, Returns};

use super::Context;
use crate::ir::{Builder, CallSite, Fact, Field, Function, Input, Op, Value};
use crate::runtime::CpuState;

pub(super) fn run(function: &mut Function, _: Context<'_>) {
    function.replace_calls(|CallSite { b, call, .. }| {
        match (call.helper.returns, call.helper.intrinsic) {
            (Returns::Constant(number), _) if !call.helper.logs => Some(b.constant(number)),
            (_, Some(Intrinsic::KtimeGetNs)) => {
                let (time, boot) = (b.read(Field::Time), b.read(Field::BootTime));
                Some(b.sub(b.max(time, boot), boot))
            }
            (_, Some(Intrinsic::GetProcessorId)) => Some(b.input(Input::Worker)),
            (_, Some(Intrinsic::GetPrandom)) => Some(random(b)),
            (_, Some(Intrinsic::CgroupId)) if matches!(call.facts[..], [] | [Fact::Context]) => {
                Some(b.read(Field::Cgroup))
            }
            _ => None,
        }
    });
}

/// As [`CpuState::random`].
fn random(b: &Builder) -> Value {
    let cpu = b.input(Input::Cpu);
    let state = b.add(b.emit(Op::Read(Field::Random), &[cpu]), CpuState::RANDOM_STEP);
    b.emit(Op::Write(Field::Random), &[cpu, state]);
    let round = |bits, (shift, factor): (u32, u64)| b.mul(b.xor(bits, b.shr(bits, shift)), factor);
    b.shr(CpuState::RANDOM_ROUNDS.into_iter().fold(state, round), 32)
}
