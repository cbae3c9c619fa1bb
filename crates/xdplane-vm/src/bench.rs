//! What `xdplane bench` times tail calls with. It is no part of the API.

use std::error::Error;
use std::io;
use std::sync::Arc;

use xdplane_abi::MapType;
use xdplane_arena::{Arena, Block};
use xdplane_maps::{Definition, Map};
use xdplane_object::{Function, Insn, LinkedProgram};

pub use crate::dispatch::Strategy;
use crate::{Cpu, Environment, Frame, Options, Program, SlotChange};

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
    pub fn new(programs: u32, strategy: Strategy) -> io::Result<Self> {
        Self::load(programs, strategy).map_err(io::Error::other)
    }

    fn load(programs: u32, strategy: Strategy) -> Result<Self, Box<dyn Error + Send + Sync>> {
        let environment = Arc::new(Environment::new(Arena::new()?, 1));
        environment.dispatch_by(strategy);
        let definition = Definition {
            kind: MapType::PROG_ARRAY,
            key_size: 4,
            value_size: 4,
            max_entries: programs,
            ..Definition::default()
        };
        let array = environment.add_map(Ok(Arc::new(Map::new(&environment.arena, definition, 1)?)));
        let program = Program::load(caller(), Arc::clone(&environment), Options::default())?;
        let slot = |index| {
            let source = linked(&returning(index));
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

const fn insn(code: u8, dst: u8, src: u8, off: i16, imm: i32) -> Insn {
    Insn { code, dst, src, off, imm }
}

fn caller() -> LinkedProgram {
    let call = [
        insn(0x61, 3, 1, 0, 0),  // r3 = ctx->data
        insn(0x61, 2, 1, 4, 0),  // r2 = ctx->data_end
        insn(0xbf, 4, 3, 0, 0),  // r4 = r3
        insn(0x07, 4, 0, 0, 1),  // r4 += 1
        insn(0x2d, 4, 2, 4, 0),  // if r4 > r2 goto missed
        insn(0x71, 3, 3, 0, 0),  // r3 = *(u8 *)r3
        insn(0x18, 2, 5, 0, 0),  // r2 = the array
        insn(0x00, 0, 0, 0, 0),  // (its second half)
        insn(0x85, 0, 0, 0, 12), // bpf_tail_call
    ];
    linked(&[&call[..], &returning(MISSED)].concat())
}

fn returning(code: u32) -> [Insn; 2] {
    [insn(0xb7, 0, 0, 0, code as i32), insn(0x95, 0, 0, 0, 0)]
}

fn linked(insns: &[Insn]) -> LinkedProgram {
    let (name, len) = ("bench".into(), insns.len());
    let functions = vec![Function { name, start: 0, len, global: false, type_id: None }];
    LinkedProgram { insns: insns.into(), functions, ..LinkedProgram::default() }
}
