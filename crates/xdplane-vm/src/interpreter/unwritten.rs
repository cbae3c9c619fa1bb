//! Runs a [`Tracking`]'s steps beside the interpreter.

use std::ops::Range as Bytes;

use super::{Observer, Snapshot, next_block};
use crate::analysis::unwritten::{Cell, Mask, Node, Step, Tracking};
use crate::cfg::{BlockId, Exit, Graph};
use crate::isa::Pc;
use crate::runtime::FaultKind;
use crate::runtime::unwritten::{Sink, Unwritten};

/// One packet's shadow, and how far the packet has come.
pub(super) struct Tracker<'a> {
    tracking: &'a Tracking,
    graph: &'a Graph,
    shadow: Vec<u8>,
    block: BlockId,
    callers: Vec<BlockId>,
    /// The last instruction ended a block that has no jump.
    has_fallen_out: bool,
}

impl<'a> Tracker<'a> {
    pub(super) fn new(tracking: &'a Tracking, graph: &'a Graph) -> Self {
        let shadow = vec![0; tracking.size];
        Self { tracking, graph, shadow, block: 0, callers: Vec::new(), has_fallen_out: false }
    }

    pub(super) fn before(
        &mut self,
        now: &Snapshot<'_>,
        observer: &mut impl Observer,
    ) -> Result<(), FaultKind> {
        let Snapshot { pc, registers, .. } = *now;
        if self.has_fallen_out {
            let block = &self.graph.blocks[self.block];
            self.run(block.body.end, now, observer)?;
            self.block = block.next;
        }
        self.run(pc, now, observer)?;
        let block = &self.graph.blocks[self.block];
        self.has_fallen_out = matches!(block.exit, Exit::FallThrough) && pc + 1 == block.body.end;
        if pc == block.body.end {
            self.block = next_block(self.graph, self.block, &mut self.callers, registers);
        }
        Ok(())
    }

    fn run(
        &mut self,
        pc: Pc,
        now: &Snapshot<'_>,
        observer: &mut impl Observer,
    ) -> Result<(), FaultKind> {
        for step in self.tracking.before(self.block, pc) {
            match step {
                Step::Fill(bytes, bits) => self.shadow[bytes.clone()].fill(*bits),
                Step::Set(cell, mask) => {
                    let bytes = self.evaluate(mask, now).to_le_bytes();
                    self.shadow[locate(cell, now)].copy_from_slice(&bytes[..cell.size as usize]);
                }
                Step::Check(sink, words) => {
                    let words = words.iter().map(|word| self.evaluate(word, now));
                    let Some(unwritten) = Unwritten::find(*sink, words) else { continue };
                    if sink.faults() {
                        return Err(FaultKind::unwritten(unwritten));
                    } else if *sink != Sink::Test {
                        observer.leak(now.program, pc);
                    }
                }
            }
        }
        Ok(())
    }

    fn evaluate(
        &self,
        mask: &Mask,
        now @ Snapshot { registers, machine, .. }: &Snapshot<'_>,
    ) -> u64 {
        let both = |parts: &[Mask; 2]| parts.each_ref().map(|part| self.evaluate(part, now));
        match &mask.node {
            Node::Constant => mask.may,
            Node::Shadow(cell) => {
                let bytes = self.shadow[locate(cell, now)].iter().rev();
                bytes.fold(0, |word, &byte| word << 8 | u64::from(byte))
            }
            Node::Register(reg) => registers[usize::from(*reg)],
            Node::Stack(place) => {
                let pointer = registers[usize::from(place.base)] as u32;
                machine.arena().load(pointer.wrapping_add_signed(place.offset.into()), place.size)
            }
            Node::Alu(op, parts) => {
                let [a, b] = both(parts);
                op.apply(true, a, b)
            }
            Node::Below(parts) => {
                let [a, b] = both(parts);
                u64::from(a < b).wrapping_neg()
            }
        }
    }
}

fn locate(cell: &Cell, Snapshot { registers, machine, .. }: &Snapshot<'_>) -> Bytes<usize> {
    let skipped = cell.index.map_or(0, |index| {
        let address = registers[usize::from(index.base)].wrapping_add_signed(index.offset) as u32;
        u64::from(address.wrapping_sub(machine.cpu.stack_frame(index.depth))).min(cell.last_start())
    });
    let start = cell.within.start + skipped as usize;
    start..start + cell.size as usize
}
