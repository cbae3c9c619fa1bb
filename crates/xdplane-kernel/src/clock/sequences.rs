//! The instructions that stand in for each helper.
//!
//! Each leaves r0 within the bounds that the verifier assumes of the real helper, so a program
//! that relies on those, say to index by CPU, still passes.

use xdplane_object::Insn;

use super::{ATOMIC_TIME, JIFFIES, RANDOM_STATE, TIME};
use crate::opcodes::*;
use crate::program::MAP_VALUE_BY_FD;

/// An XDP program keeps these calls, for the verifier to judge.
const FOR_FILTERS: [i32; 11] = [17, 46, 47, 79, 80, 81, 83, 122, 123, 128, 129];

const RESULT: u8 = 0;
const POINTER: u8 = 1;
const SCRATCH: u8 = 2;

/// The helper that an instruction calls and what replaces it, given the hidden map's descriptor.
pub fn replacement(insn: Insn, map: u32, is_filter: bool) -> Option<(&'static str, Vec<Insn>)> {
    if insn != immediate(Insn::CALL, 0, insn.imm) {
        return None;
    }
    let zero = || vec![immediate(MOVE_IMMEDIATE, RESULT, 0)];
    let one = || vec![immediate(MOVE_IMMEDIATE, RESULT, 1)];
    Some(match insn.imm {
        _ if !is_filter && FOR_FILTERS.contains(&insn.imm) => return None,
        5 => ("bpf_ktime_get_ns", read(map, TIME)),
        7 => ("bpf_get_prandom_u32", split_mix(map)),
        8 => ("bpf_get_smp_processor_id", zero()),
        42 => ("bpf_get_numa_node_id", zero()),
        118 => ("bpf_jiffies64", read(map, JIFFIES)),
        125 => ("bpf_ktime_get_boot_ns", read(map, TIME)),
        160 => ("bpf_ktime_get_coarse_ns", read(map, TIME)),
        208 => ("bpf_ktime_get_tai_ns", read(map, ATOMIC_TIME)),
        // The map's handle has been made the address of its one value.
        81 => ("bpf_get_local_storage", vec![registers(MOVE, RESULT, 1)]),
        17 => ("bpf_get_cgroup_classid", zero()),
        47 => ("bpf_get_socket_uid", zero()),
        46 => ("bpf_get_socket_cookie", one()),
        122 => ("bpf_get_netns_cookie", one()),
        79 => ("bpf_skb_cgroup_id", one()),
        80 => ("bpf_get_current_cgroup_id", one()),
        128 => ("bpf_sk_cgroup_id", one()),
        83 => ("bpf_skb_ancestor_cgroup_id", is_zero(2)),
        123 => ("bpf_get_current_ancestor_cgroup_id", is_zero(1)),
        129 => ("bpf_sk_ancestor_cgroup_id", is_zero(2)),
        _ => return None,
    })
}

/// 1 if the low half of a register is zero, else 0: the root, at level 0, is the only cgroup.
fn is_zero(register: u8) -> Vec<Insn> {
    vec![
        registers(MOVE_32, RESULT, register),
        immediate(ADD_IMMEDIATE, RESULT, -1),
        immediate(SHIFT_RIGHT_IMMEDIATE, RESULT, 63),
    ]
}

/// Leaves a word in `RESULT` and its address in `POINTER`.
fn read(map: u32, offset: usize) -> Vec<Insn> {
    vec![
        Insn { src: MAP_VALUE_BY_FD, ..immediate(Insn::LDDW, POINTER, map as i32) },
        immediate(0, 0, offset as i32),
        registers(LOAD, RESULT, POINTER),
    ]
}

fn split_mix(map: u32) -> Vec<Insn> {
    [
        &read(map, RANDOM_STATE)[..],
        &with_constant(ADD, 0x9e37_79b9_7f4a_7c15),
        &[registers(STORE, POINTER, RESULT)],
        &xor_shifted(30),
        &with_constant(MULTIPLY, 0xbf58_476d_1ce4_e5b9),
        &xor_shifted(27),
        &with_constant(MULTIPLY, 0x94d0_49bb_1331_11eb),
        &xor_shifted(31),
        &[immediate(SHIFT_RIGHT_IMMEDIATE, RESULT, 32)],
    ]
    .concat()
}

fn with_constant(operation: u8, constant: u64) -> [Insn; 3] {
    [
        immediate(Insn::LDDW, SCRATCH, constant as i32),
        immediate(0, 0, (constant >> 32) as i32),
        registers(operation, RESULT, SCRATCH),
    ]
}

fn xor_shifted(bits: i32) -> [Insn; 3] {
    [
        registers(MOVE, SCRATCH, RESULT),
        immediate(SHIFT_RIGHT_IMMEDIATE, SCRATCH, bits),
        registers(XOR, RESULT, SCRATCH),
    ]
}
