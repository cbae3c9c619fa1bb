//! The kernel functions that ask the driver about a packet, such as `bpf_xdp_metadata_rx_hash`.
//!
//! Linux allows them only in a program that is bound to an interface, and test-runs no such
//! program. So an unbound load has stand-ins for them.

use xdplane_object::{Insn, LinkedProgram, pseudo};

use crate::opcodes::*;
use crate::{Errno, Result, splice, vmlinux};

/// Each function, with the store that fills each of its arguments after the context.
const FUNCTIONS: [(&str, &[u8]); 3] = [
    ("bpf_xdp_metadata_rx_timestamp", &[STORE]),
    ("bpf_xdp_metadata_rx_hash", &[STORE_32, STORE_32]),
    ("bpf_xdp_metadata_rx_vlan_tag", &[STORE_16, STORE_16]),
];
const INTERFACE_IN_CONTEXT: i16 = 12;
const QUEUE_IN_CONTEXT: i16 = 16;

/// Whether a program calls one that this kernel has.
pub fn is_read_by(program: &LinkedProgram) -> bool {
    program.insns.iter().any(|insn| outputs(program, insn).is_some())
}

/// Makes each call give `-EOPNOTSUPP` in a test run, whose queue is 0. The verifier does not know
/// the queue, so it still checks what the program does with an answer.
pub fn stand_in(program: &mut LinkedProgram) -> Result<()> {
    let calls: Vec<_> = program.insns.iter().map(|insn| outputs(program, insn)).collect();
    splice::replace(program, |at, _| {
        let stores = calls[at]?;
        let refuse = [
            immediate(MOVE_IMMEDIATE, 0, -Errno::EOPNOTSUPP.0),
            Insn { off: QUEUE_IN_CONTEXT, ..registers(LOAD_32, 4, 1) },
            Insn { off: INTERFACE_IN_CONTEXT, ..registers(LOAD_32, 5, 1) },
            branch(IF_EQUAL, 4, 0, stores.len() + 1),
        ];
        let answer = stores.iter().zip(2..).map(|(&store, pointer)| registers(store, pointer, 5));
        Some(refuse.into_iter().chain(answer).chain([immediate(MOVE_IMMEDIATE, 0, 0)]).collect())
    })
}

fn outputs(program: &LinkedProgram, insn: &Insn) -> Option<&'static [u8]> {
    let is_call = (insn.code, insn.src) == (Insn::CALL, pseudo::CALL_KFUNC);
    let called = program.kfuncs.get(insn.imm as usize).filter(|_| is_call)?;
    let (name, stores) = FUNCTIONS.into_iter().find(|(name, _)| *name == called.name)?;
    vmlinux::types().ok()?.find(name).next().map(|_| stores)
}
