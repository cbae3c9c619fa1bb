//! The kernel functions that ask the driver about a packet, such as `bpf_xdp_metadata_rx_hash`.
//!
//! Linux allows them only in a program that is bound to an interface, and test-runs no such
//! program. So an unbound load has stand-ins for them. `clock/metadata.rs` has those of a replay.

use xdplane_abi::asm::{Imm, Reg, assemble};
use xdplane_abi::opcode::jump::JEQ;
use xdplane_abi::program_type::layout::xdp_md;
use xdplane_abi::{Helper, helper};
use xdplane_object::{Insn, LinkedProgram, pseudo};

use crate::host::vmlinux;
use crate::rewrite::splice;
use crate::{Errno, Result};

/// A function, with the size of each result that it stores through an argument.
pub type Function = (&'static Helper, &'static [u32]);

const FUNCTIONS: [Function; 3] = [
    (&helper::XDP_METADATA_RX_TIMESTAMP, &[8]),
    (&helper::XDP_METADATA_RX_HASH, &[4, 4]),
    (&helper::XDP_METADATA_RX_VLAN_TAG, &[2, 2]),
];

/// Whether a program calls one that this kernel has.
pub fn is_read_by(program: &LinkedProgram) -> bool {
    program.insns.iter().any(|insn| called(program, insn).is_some())
}

/// Makes each call give `-EOPNOTSUPP` in a test run, whose queue is 0. The verifier does not know
/// the queue, so it still checks what the program does with an answer.
pub fn stand_in(program: &mut LinkedProgram) -> Result<()> {
    let calls = calls(program);
    splice::replace(program, |at, _| {
        let (_, sizes) = calls[at]?;
        Some(assemble(|asm| {
            asm.mov(0, Imm(-Errno::EOPNOTSUPP.0));
            asm.load(4, 4, 1, xdp_md::RX_QUEUE_INDEX as i16);
            asm.load(4, 5, 1, xdp_md::INGRESS_IFINDEX as i16);
            asm.unless(JEQ, 4, Imm(0), |asm| {
                (2..).zip(sizes).for_each(|(pointer, &size)| asm.store(size, pointer, 0, Reg(5)));
                asm.mov(0, Imm(0));
            });
        }))
    })
}

/// For each instruction of a program that is yet to be bound, the function that it calls.
pub fn calls(program: &LinkedProgram) -> Vec<Option<Function>> {
    program.insns.iter().map(|insn| called(program, insn)).collect()
}

fn called(program: &LinkedProgram, insn: &Insn) -> Option<Function> {
    let is_call = (insn.code, insn.src) == (Insn::CALL, pseudo::CALL_KFUNC);
    let called = program.kfuncs.get(insn.imm as usize).filter(|_| is_call)?;
    let called = Helper::kfunc(&called.name)?;
    let function = FUNCTIONS.into_iter().find(|&(function, _)| function == called)?;
    program.kind.program_type().may_call(called).then_some(())?;
    vmlinux::types().ok()?.find(called.name).next().map(|_| function)
}
