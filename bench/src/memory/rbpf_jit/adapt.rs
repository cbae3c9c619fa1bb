//! The least change to linked code that lets rbpf run it.

use anyhow::{Context, Result, bail, ensure};
use rbpf::ebpf::{
    ADD64_REG, BPF_JMP, BPF_JMP32, BPF_LDX, CALL, EXIT, JA, LD_DW_REG, LD_W_REG, MOV32_IMM,
    MOV32_REG, MOV64_IMM, MOV64_REG, ST_DW_REG, ST_DW_XADD,
};
use xdplane_object::{Insn, pseudo};

use super::helpers::Handle;

const CLASS: u8 = 7;
const ATOMIC_ADD: i32 = 0;

pub fn for_rbpf(insns: &[Insn], maps: &[Handle]) -> Result<Vec<u8>> {
    let mut insns = insns.to_vec();
    widen_context_loads(&mut insns)?;
    place_maps(&mut insns, maps)?;
    while let Some(at) = insns.iter().position(|insn| insn.code == ST_DW_XADD) {
        replace_atomic_add(&mut insns, at)?;
    }
    Ok(insns.into_iter().flat_map(Insn::to_bytes).collect())
}

/// A host address does not fit in `xdp_md`'s 32-bit fields. The built-ins read `data` and
/// `data_end` first of all, so this follows the context only until r1 is overwritten.
fn widen_context_loads(insns: &mut [Insn]) -> Result<()> {
    for insn in insns {
        match *insn {
            Insn { code: LD_W_REG, src: 1, off: 0 | 4, .. } => {
                *insn = Insn { code: LD_DW_REG, off: insn.off * 2, ..*insn };
            }
            Insn { src: 1, .. } => break,
            _ if is_jump(insn) => break,
            _ => {}
        }
        if insn.dst == 1 && (insn.code & CLASS == BPF_LDX || is_move(insn)) {
            return Ok(());
        }
    }
    bail!("the program does more with its context than read data and data_end at its start")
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
        waiting.extend(target(insn, pc));
        waiting.extend((!matches!(insn.code, JA | EXIT)).then_some(pc + 1));
    }
    (1..10).find(|&register| !named[usize::from(register)])
}

fn is_move(insn: &Insn) -> bool {
    matches!(insn.code, MOV64_IMM | MOV64_REG | MOV32_IMM | MOV32_REG)
}

fn is_jump(insn: &Insn) -> bool {
    matches!(insn.code & CLASS, BPF_JMP | BPF_JMP32)
}

fn target(insn: &Insn, pc: usize) -> Option<usize> {
    let has_target = is_jump(insn) && !matches!(insn.code, CALL | EXIT);
    has_target.then(|| (pc + 1).wrapping_add_signed(insn.off.into()))
}
