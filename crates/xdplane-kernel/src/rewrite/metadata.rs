//! The kernel functions that ask the driver about a packet, such as `bpf_xdp_metadata_rx_hash`.
//!
//! Linux allows them only in a program that is bound to an interface, and test-runs no such
//! program. So an unbound load has stand-ins for them.

use xdplane_abi::asm::{Imm, Reg, assemble};
use xdplane_abi::opcode::jump::JEQ;
use xdplane_abi::program_type::layout::xdp_md;
use xdplane_abi::{Helper, helper};
use xdplane_object::{Insn, LinkedProgram, pseudo};

use crate::host::vmlinux;
use crate::rewrite::splice;
use crate::{Errno, Result};

/// Each function, with the size of each result that it stores through an argument.
const FUNCTIONS: [(&Helper, &[u32]); 3] = [
    (&helper::XDP_METADATA_RX_TIMESTAMP, &[8]),
    (&helper::XDP_METADATA_RX_HASH, &[4, 4]),
    (&helper::XDP_METADATA_RX_VLAN_TAG, &[2, 2]),
];

/// Whether a program calls one that this kernel has.
pub fn is_read_by(program: &LinkedProgram) -> bool {
    program.insns.iter().any(|insn| outputs(program, insn).is_some())
}

/// Makes each call give `-EOPNOTSUPP` in a test run, whose queue is 0. The verifier does not know
/// the queue, so it still checks what the program does with an answer.
pub fn stand_in(program: &mut LinkedProgram) -> Result<()> {
    let calls: Vec<_> = program.insns.iter().map(|insn| outputs(program, insn)).collect();
    splice::replace(program, |at, _| {
        let sizes = calls[at]?;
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

fn outputs(program: &LinkedProgram, insn: &Insn) -> Option<&'static [u32]> {
    let is_call = (insn.code, insn.src) == (Insn::CALL, pseudo::CALL_KFUNC);
    let called = program.kfuncs.get(insn.imm as usize).filter(|_| is_call)?;
    let called = Helper::kfunc(&called.name)?;
    let (_, sizes) = FUNCTIONS.into_iter().find(|&(function, _)| function == called)?;
    vmlinux::types().ok()?.find(called.name).next().map(|_| sizes)
}
