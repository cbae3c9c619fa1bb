//! The programs with which libbpf, cilium/ebpf and Aya find out what the kernel can do.
//!
//! Most are of types that the engine lacks, although they ask about something else. If they were
//! refused, a loader would give up, or strip what it took to be unsupported from the real programs.

use xdplane_abi::opcode::{FROM_REGISTER, class};
use xdplane_abi::program_type::LoadType;
use xdplane_object::{Insn, pseudo};

use super::SOCKET_FILTER;

const KPROBE: u32 = 2;
const TRACEPOINT: u32 = 5;
const CGROUP_SOCK: u32 = 9;
const SOCK_CREATE: u32 = 2;
const PROBE_READ_KERNEL: u32 = 113;
const KTIME_GET_COARSE_NS: u32 = 160;
const MOST_INSNS: usize = 16;

/// Whether a program asks for a feature that the engine has.
pub(super) fn is_for_feature(load_type: LoadType, name: &str, insns: &[Insn]) -> bool {
    let calls = |helper| insns.iter().any(|insn| insn.helper() == Some(helper));
    // Without a way to its context, it runs alike as any type.
    let is_blind = |insn: &Insn| match insn.class() {
        class::ALU32 | class::ALU64 => insn.code & FROM_REGISTER == 0 || insn.src != 1,
        class::ST => true,
        _ if insn.code == Insn::CALL => {
            insn.src == pseudo::CALL_LOCAL || insn.helper() == Some(KTIME_GET_COARSE_NS)
        }
        _ => matches!(insn.code, 0 | Insn::LDDW | Insn::EXIT),
    };
    insns.len() <= MOST_INSNS
        && match load_type.number {
            SOCKET_FILTER => insns.iter().all(is_blind),
            // Whether `expected_attach_type` is known.
            CGROUP_SOCK => {
                load_type.attach_type == SOCK_CREATE && insns.len() == 2 && is_anonymous(name)
            }
            KPROBE | TRACEPOINT => {
                name == "aya_name_check" || is_anonymous(name) && calls(PROBE_READ_KERNEL)
            }
            _ => false,
        }
}

/// Whether a program may ask for some other feature, so that its refusal is no news to the user.
pub(super) fn may_be_probe(load_type: LoadType, name: &str, insns: &[Insn]) -> bool {
    matches!(load_type.number, KPROBE | TRACEPOINT)
        && insns.len() <= MOST_INSNS
        && is_anonymous(name)
}

fn is_anonymous(name: &str) -> bool {
    name.is_empty()
        || ["libbpf_", "det_arg_ctx", "aya_", "probe_"].iter().any(|it| name.starts_with(it))
}
