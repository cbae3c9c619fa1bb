//! The least change to linked code that lets a peer load it.

use anyhow::{Context, Result, bail, ensure};
use rbpf::ebpf::{
    ADD64_REG, BPF_JMP, BPF_JMP32, BPF_JSGE, BPF_JSGT, BPF_JSLE, BPF_JSLT, BPF_STX, BPF_X, CALL,
    LD_DW_REG, LD_W_REG, ST_DW_REG, ST_DW_XADD,
};
use xdplane_abi::opcode::{OPERATION_MASK, class};
use xdplane_object::{Insn, pseudo};

use super::facts::{Fact, facts, successors, target};
use super::helpers::Handle;

const ATOMIC_ADD: i32 = 0;

/// What both need: host addresses in the place of maps, and of `xdp_md`'s 32-bit fields.
pub fn for_host(insns: &[Insn], maps: &[Handle]) -> Result<Vec<Insn>> {
    let is_local_call = |insn: &Insn| insn.code == CALL && insn.src == pseudo::CALL_LOCAL;
    ensure!(!insns.iter().any(is_local_call), "its JIT gives a called function no stack frame");
    let mut insns = insns.to_vec();
    for (registers, insn) in facts(&insns).into_iter().zip(&mut insns) {
        let is_context = registers.is_some_and(|it| it[usize::from(insn.src)] == Fact::Context);
        match *insn {
            _ if !is_context => {}
            Insn { code: LD_W_REG, off: 0 | 4, .. } => {
                *insn = Insn { code: LD_DW_REG, off: insn.off * 2, ..*insn };
            }
            Insn { code, .. } if code == LD_W_REG || code & class::MASK == BPF_STX => {
                bail!("the program does more with its context than read data and data_end")
            }
            _ => {}
        }
    }
    place_maps(&mut insns, maps)?;
    Ok(insns)
}

/// DPDK has no 32-bit comparisons. Each becomes the 64-bit one, where that means the same.
pub fn widen_comparisons(insns: &mut [Insn]) -> Result<()> {
    for (registers, insn) in facts(insns).into_iter().zip(insns) {
        let Some(registers) = registers.filter(|_| insn.class() == BPF_JMP32) else {
            continue;
        };
        let is_signed =
            [BPF_JSGT, BPF_JSGE, BPF_JSLT, BPF_JSLE].contains(&(insn.code & OPERATION_MASK));
        let fits = |fact| fact == Fact::Small || fact == Fact::Word && !is_signed;
        let right = match insn.code & BPF_X {
            0 => Fact::of_constant(insn.imm),
            _ => registers[usize::from(insn.src)],
        };
        let left = registers[usize::from(insn.dst)];
        ensure!(fits(left) && fits(right), "it has no 32-bit comparisons");
        insn.code = insn.code & !class::MASK | BPF_JMP;
    }
    Ok(())
}

/// rbpf has no atomic operations.
pub fn replace_atomic_adds(insns: &mut Vec<Insn>) -> Result<()> {
    while let Some(at) = insns.iter().position(|insn| insn.code == ST_DW_XADD) {
        replace_atomic_add(insns, at)?;
    }
    Ok(())
}

fn place_maps(insns: &mut [Insn], maps: &[Handle]) -> Result<()> {
    for at in 0..insns.len() {
        let Insn { code: Insn::LDDW, src, imm, .. } = insns[at] else { continue };
        let address = match src {
            pseudo::LOAD_MAP => &raw const maps[imm as usize] as u64,
            pseudo::LOAD_MAP_VALUE => {
                let globals = maps[imm as usize].find(&[0; 4]).context("no global data")?;
                globals + insns[at + 1].imm as u64
            }
            _ => continue,
        };
        insns[at] = Insn { src: 0, imm: address as i32, ..insns[at] };
        insns[at + 1].imm = (address >> 32) as i32;
    }
    Ok(())
}

/// Makes it a load, an add and a store, and moves the jumps that cross it.
fn replace_atomic_add(insns: &mut Vec<Insn>, at: usize) -> Result<()> {
    let Insn { dst: pointer, src: amount, off, imm, .. } = insns[at];
    ensure!(imm == ATOMIC_ADD, "only an atomic add has a replacement");
    let spare = spare_register(insns, at).context("no register is free for an atomic add")?;
    let plain = [
        Insn { code: LD_DW_REG, dst: spare, src: pointer, off, imm: 0 },
        Insn { code: ADD64_REG, dst: spare, src: amount, off: 0, imm: 0 },
        Insn { code: ST_DW_REG, dst: pointer, src: spare, off, imm: 0 },
    ];
    let moved = |pc: usize| (if pc > at { pc + plain.len() - 1 } else { pc }) as isize;
    for (pc, insn) in insns.iter_mut().enumerate() {
        if let Some(target) = target(insn, pc) {
            insn.off = (moved(target) - moved(pc) - 1).try_into()?;
        }
    }
    insns.splice(at..=at, plain);
    Ok(())
}

/// A register that nothing reachable from `start` names or passes to a call.
fn spare_register(insns: &[Insn], start: usize) -> Option<u8> {
    let (mut named, mut seen, mut waiting) = ([false; 11], vec![false; insns.len()], vec![start]);
    while let Some(pc) = waiting.pop() {
        if std::mem::replace(&mut seen[pc], true) {
            continue;
        }
        let insn = &insns[pc];
        named[usize::from(insn.dst)] = true;
        named[usize::from(insn.src)] = true;
        if insn.code == CALL {
            named[1..=5].fill(true);
        }
        waiting.extend(successors(insn, pc));
    }
    (1..10).find(|&register| !named[usize::from(register)])
}
