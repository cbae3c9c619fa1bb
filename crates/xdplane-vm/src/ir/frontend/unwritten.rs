//! Runs the steps that track unwritten stack, in the few programs that have any.
//!
//! The shadow is on the host's stack, so an index into it is clamped whatever the analysis says.

use super::Frontend;
use crate::analysis::State;
use crate::analysis::unwritten::{Cell, Mask, Node, Step};
use crate::cfg::BlockId;
use crate::ir::{Address, Input, Op, Order, Service, Space, Value};
use crate::isa::{Cond, Pc};

impl Frontend<'_> {
    /// Emits the steps before an instruction of a block, or at its end.
    pub(super) fn track_unwritten(&mut self, id: BlockId, pc: Pc, state: &State) {
        let b = self.b;
        for step in self.tracking.into_iter().flat_map(|tracking| tracking.before(id, pc)) {
            match step {
                Step::Fill(bytes, bits) => {
                    let shadow = b.input(Input::Shadow);
                    let word = b.constant(u64::from_le_bytes([*bits; 8]));
                    for at in bytes.clone().step_by(8) {
                        b.store(
                            Space::Host,
                            (shadow, at as i32),
                            (bytes.end - at).min(8) as u32,
                            word,
                        );
                    }
                }
                Step::Set(cell, mask) => {
                    let (address, word) = (self.locate(cell, state), self.evaluate(mask, state));
                    b.store(Space::Host, address, cell.size, word);
                }
                Step::Check(sink, words) => {
                    let words: Vec<_> = words.iter().map(|it| self.evaluate(it, state)).collect();
                    let any = words.iter().fold(b.constant(0), |any, &word| b.or(any, word));
                    let header = [*sink as u64, words.len() as u64].map(|it| b.constant(it));
                    // The service ends the packet, so the block needs no exit of its own.
                    let (failed, next) = (b.cold_block(), b.block());
                    b.branch(any, failed, next);
                    b.enter(failed);
                    b.emit(Op::Service(Service::ReportUnwritten), &[&header, &words[..]].concat());
                    b.enter(next);
                }
            }
        }
    }

    fn evaluate(&mut self, mask: &Mask, state: &State) -> Value {
        let b = self.b;
        match &mask.node {
            Node::Constant => b.constant(mask.may),
            Node::Shadow(cell) => b.load(Space::Host, self.locate(cell, state), cell.size),
            Node::Register(reg) => self.register(state, *reg),
            Node::Stack(operand) => self.load(state, *operand, Order::Plain),
            Node::Alu(op, parts) => {
                let [left, right] = parts.each_ref().map(|part| self.evaluate(part, state));
                b.alu(*op, true, left, right)
            }
            Node::Below(parts) => {
                let [left, right] = parts.each_ref().map(|part| self.evaluate(part, state));
                b.sub(0, b.compare(Cond::Lt, left, right))
            }
        }
    }

    fn locate(&mut self, cell: &Cell, state: &State) -> Address {
        let (b, start) = (self.b, cell.within.start as i32);
        let shadow = b.input(Input::Shadow);
        let Some(index) = cell.index else { return (shadow, start) };
        let skipped = b.sub(self.register(state, index.base), self.frame_start(index.depth));
        let skipped = b.truncate(b.add(skipped, index.offset), 32);
        (b.add(shadow, b.min(skipped, cell.last_start())), start)
    }
}
