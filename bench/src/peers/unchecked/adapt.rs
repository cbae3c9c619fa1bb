//! The smallest changes to linked bytecode that let a peer load it.

use anyhow::{Context, Result, bail, ensure};
use xdplane_abi::Insn;
use xdplane_abi::asm::{Reg, assemble};
use xdplane_abi::opcode::jump::{JSGE, JSGT, JSLE, JSLT};
use xdplane_abi::opcode::{FROM_REGISTER, OPERATION_MASK, alu, class, mode, pseudo, size};

use super::dataflow::{Known, analyse, load, successors, target};
use super::helpers::Handle;

const ATOMIC_64: u8 = class::STX | mode::ATOMIC | size::bits(8);

/// The peers need host addresses in place of maps and of `xdp_md`'s 32-bit fields.
pub fn for_host(insns: &[Insn], maps: &[Handle]) -> Result<Vec<Insn>> {
    let is_local_call = |insn: &Insn| insn.code == Insn::CALL && insn.src == pseudo::CALL_LOCAL;
    ensure!(!insns.iter().any(is_local_call), "it cannot run calls between functions");
    let mut insns = insns.to_vec();
    for (registers, insn) in analyse(&insns).into_iter().zip(&mut insns) {
        let is_context = registers.is_some_and(|it| it[usize::from(insn.src)] == Known::Context);
        if is_context && insn.code == load(4) && matches!(insn.off, 0 | 4) {
            *insn = Insn { code: load(8), off: insn.off * 2, ..*insn };
        } else if is_context && (insn.code == load(4) || insn.class() == class::STX) {
            bail!("the program does more with its context than read data and data_end");
        }
    }
    place_maps(&mut insns, maps)?;
    Ok(insns)
}

/// DPDK has no 32-bit comparisons. Each becomes the 64-bit one, where that means the same.
pub fn widen_comparisons(insns: &mut [Insn]) -> Result<()> {
    for (registers, insn) in analyse(insns).into_iter().zip(insns) {
        let Some(registers) = registers.filter(|_| insn.class() == class::JMP32) else {
            continue;
        };
        let is_signed = [JSGT, JSGE, JSLT, JSLE].contains(&(insn.code & OPERATION_MASK));
        let fits = |known| known == Known::Small || known == Known::Word && !is_signed;
        let right = match insn.code & FROM_REGISTER {
            0 => Known::of_constant(insn.imm),
            _ => registers[usize::from(insn.src)],
        };
        let left = registers[usize::from(insn.dst)];
        ensure!(fits(left) && fits(right), "it has no 32-bit comparisons");
        insn.code = insn.code & !class::MASK | class::JMP;
    }
    Ok(())
}

/// rbpf has no atomic operations.
pub fn replace_atomic_adds(insns: &mut Vec<Insn>) -> Result<()> {
    while let Some(at) = insns.iter().position(|insn| insn.code == ATOMIC_64) {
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
    ensure!(imm == i32::from(alu::ADD), "only an atomic add has a replacement");
    let spare = spare_register(insns, at).context("no register is free for an atomic add")?;
    let plain = assemble(|asm| {
        asm.load(8, spare, pointer, off);
        asm.alu(alu::ADD, spare, Reg(amount));
        asm.store(8, pointer, off, Reg(spare));
    });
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
        if insn.code == Insn::CALL {
            named[1..=5].fill(true);
        }
        waiting.extend(successors(insn, pc));
    }
    (1..10).find(|&register| !named[usize::from(register)])
}
