//! A minimal program that makes tail calls, run on the VM directly so that only dispatch is timed.

use std::sync::Arc;

use anyhow::Result;
use xdplane_abi::MapType;
use xdplane_abi::asm::{Assembler, Imm, Reg, assemble};
use xdplane_abi::helper::TAIL_CALL;
use xdplane_abi::opcode::{jump, pseudo};
use xdplane_arena::{Arena, Block};
use xdplane_maps::{Definition, Map};
use xdplane_object::{Function, LinkedProgram};
use xdplane_vm::{Cpu, Environment, Frame, Options, Program, SlotChange};

use super::strategy::Strategy;

const BATCH: usize = 64;
const MISSED: u32 = 1000;

/// A program that makes a tail call to the slot that its packet's first byte names, and an array of
/// programs that each return their own index.
#[derive(Debug)]
pub struct TailCalls {
    program: Program,
    programs: u32,
    cpu: Cpu,
    /// Packet `n` starts at byte `n`, so one copy gives a whole batch its targets.
    packets: Block,
    frames: [Frame; BATCH],
}

impl TailCalls {
    /// With an array that `programs` programs fill.
    pub fn new(programs: u32, strategy: Strategy) -> Result<Self> {
        let environment = Arc::new(Environment::new(Arena::new()?, 1));
        strategy.apply(&environment);
        let definition = Definition {
            kind: MapType::PROG_ARRAY,
            key_size: 4,
            value_size: 4,
            max_entries: programs,
            ..Definition::default()
        };
        let array = environment.add_map(Ok(Arc::new(Map::new(&environment.arena, definition, 1)?)));
        let caller = program_returning(MISSED, |asm| call_by_first_byte(asm, array));
        let program = Program::load(caller, Arc::clone(&environment), Options::default())?;
        let slot = |index| {
            let source = program_returning(index, |_| {});
            let target = Program::load_target(source, Arc::clone(&environment), Options::default());
            target.map(|target| SlotChange { array, index, program: Some(target.id()) })
        };
        let slots = (0..programs).map(slot).collect::<Result<Vec<_>, _>>()?;
        environment.change_slots(&slots)?;
        let packets = Block::new(&environment.arena, 2 * BATCH as u64)?;
        let frames = std::array::from_fn(|n| Frame::new(packets.start() + n as u32, 64, 0));
        Ok(Self { program, programs, cpu: Cpu::new(&environment, 0)?, packets, frames })
    }

    /// Runs a packet for each of `slots`, in whole batches of 64.
    pub fn run(&mut self, slots: &[u8]) {
        for batch in slots.as_chunks::<BATCH>().0 {
            self.packets.arena().write(self.packets.start(), batch);
            self.program.run(&mut self.cpu, &mut self.frames);
        }
    }

    /// Whether each packet reaches the program in its slot, and none if there is no such slot.
    pub fn is_right_for(&mut self, slots: &[u8]) -> bool {
        let programs = self.programs;
        let expected = |&slot: &u8| if u32::from(slot) < programs { slot.into() } else { MISSED };
        slots.chunks(BATCH).all(|batch| {
            self.run(batch);
            self.frames.iter().map(|frame| frame.verdict).eq(batch.iter().map(expected))
        })
    }
}

fn call_by_first_byte(asm: &mut Assembler, array: u32) {
    asm.load(4, 3, 1, 0); // r3 = ctx->data
    asm.load(4, 2, 1, 4); // r2 = ctx->data_end
    asm.address(4, 3, 1);
    asm.unless(jump::JGT, 4, Reg(2), |asm| {
        asm.load(1, 3, 3, 0);
        asm.load_pseudo(2, pseudo::LOAD_MAP, array, 0);
        asm.call_helper(&TAIL_CALL);
    });
}

fn program_returning(code: u32, body: impl FnOnce(&mut Assembler)) -> LinkedProgram {
    let insns = assemble(|asm| {
        body(asm);
        asm.mov(0, Imm(code as i32));
        asm.exit();
    });
    let (name, len) = ("bench".into(), insns.len());
    let functions = vec![Function { name, start: 0, len, global: false, type_id: None }];
    LinkedProgram { insns, functions, ..LinkedProgram::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_strategy_finds_every_target() {
        let slots: Vec<_> = (0..=255).collect();
        for programs in [1, 2, 3, 5, 200] {
            for strategy in Strategy::ALL {
                let mut workload = TailCalls::new(programs, strategy).unwrap();
                assert!(workload.is_right_for(&slots), "{strategy:?} with {programs} programs");
            }
        }
    }
}
