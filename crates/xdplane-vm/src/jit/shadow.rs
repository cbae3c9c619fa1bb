//! Runs the steps of a [`Tracking`], in the few programs that have one.
//!
//! The shadow is on the host's stack. An index into it is clamped, whatever the analysis says.

#![allow(unsafe_code)]

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, StackSlot, Value, condcodes::IntCC};
use cranelift_frontend::FunctionBuilder;

use super::memory::Address;
use super::parked::slot_of_words;
use super::runtime::{Session, Site};
use super::translator::Translator;
use crate::analysis::State;
use crate::analysis::unwritten::{Cell, Mask, Node, Step, Tracking};
use crate::graph::BlockId;
use crate::isa::Pc;
use crate::limits::STACK_SIZE;
use crate::machine::leftover::{Leftover, Sink};
use crate::{FaultKind, Frame};

/// What a failed check leaves for [`report`]: its sink, its number of words, and those words.
type Report = [u64; 2 + STACK_SIZE as usize / 8];

#[derive(Clone, Copy)]
pub(super) struct Shadow<'a> {
    tracking: &'a Tracking,
    /// The shadow, and then a [`Report`].
    slot: StackSlot,
}

impl<'a> Shadow<'a> {
    pub(super) fn new(b: &mut FunctionBuilder<'_>, tracking: &'a Tracking) -> Self {
        Self { tracking, slot: slot_of_words(b, (tracking.size + size_of::<Report>()) / 8) }
    }
}

impl Translator<'_> {
    /// Generates the steps before an instruction of a block, or at its end.
    pub(super) fn track(&mut self, id: BlockId, pc: Pc, state: &State) {
        let Some(Shadow { tracking, slot }) = self.shadow else { return };
        let site = Site::new(pc, state.depth());
        for step in tracking.before(id, pc) {
            let scene = (self.b.ins().stack_addr(I64, slot, 0), state, site);
            match step {
                Step::Fill(bytes, bits) => {
                    let word = self.constant(u64::from_le_bytes([*bits; 8]));
                    for at in bytes.clone().step_by(8) {
                        self.write((scene.0, at as i32), (bytes.end - at).min(8) as u32, word);
                    }
                }
                Step::Set(cell, mask) => {
                    let (address, word) = (self.locate(cell, scene), self.evaluate(mask, scene));
                    self.write(address, cell.size, word);
                }
                Step::Check(sink, words) => {
                    let words: Vec<_> = words.iter().map(|it| self.evaluate(it, scene)).collect();
                    self.require_written(*sink, &words, (scene.0, tracking.size as i32), site);
                }
            }
        }
    }

    fn require_written(&mut self, sink: Sink, words: &[Value], (base, at): Address, site: Site) {
        self.release();
        let zero = self.constant(0);
        let any = words.iter().fold(zero, |any, &word| self.b.ins().bor(any, word));
        let (failed, next) = (self.cold_block(), self.b.create_block());
        self.b.ins().brif(any, failed, &[], next, &[]);
        self.enter(failed);
        let header = [sink as u64, words.len() as u64].map(|number| self.constant(number));
        for (at, &word) in (at..).step_by(8).zip(header.iter().chain(words)) {
            self.write((base, at), 8, word);
        }
        let address = self.b.ins().iadd_imm_s(base, i64::from(at));
        self.call(report, site, address);
        self.b.ins().jump(self.abort, &[]);
        self.enter(next);
    }

    fn evaluate(&mut self, mask: &Mask, scene @ (_, state, site): (Value, &State, Site)) -> Value {
        match &mask.node {
            Node::Constant => self.constant(mask.may),
            Node::Shadow(cell) => {
                let address = self.locate(cell, scene);
                self.read(address, cell.size)
            }
            Node::Register(reg) => self.reg(state, *reg),
            Node::Stack(place) => self.load(state, site, *place, false),
            Node::Alu(op, parts) => {
                let [a, b] = parts.each_ref().map(|part| self.evaluate(part, scene));
                let result = self.arithmetic(*op, a, b);
                self.widen(result)
            }
            Node::Below(parts) => {
                let [a, b] = parts.each_ref().map(|part| self.evaluate(part, scene));
                let is_below = self.b.ins().icmp(IntCC::UnsignedLessThan, a, b);
                self.b.ins().bmask(I64, is_below)
            }
        }
    }

    fn locate(&mut self, cell: &Cell, (shadow, state, _): (Value, &State, Site)) -> Address {
        let start = cell.within.start as i32;
        let Some(index) = cell.index else { return (shadow, start) };
        let (pointer, frame) = (self.reg(state, index.base), self.stack_pointer(index.depth));
        let skipped = self.b.ins().isub(pointer, frame);
        let skipped = self.b.ins().iadd_imm_s(skipped, index.offset);
        let (skipped, most) = (self.truncate(skipped, 32), self.constant(cell.last_start()));
        let skipped = self.b.ins().umin(skipped, most);
        (self.b.ins().iadd(shadow, skipped), start)
    }
}

/// Records the fault.
///
/// # Safety
/// `address` is that of a [`Report`], initialised as far as it says.
unsafe extern "C" fn report(
    session: &mut Session<'_>,
    frame: &mut Frame,
    site: Site,
    address: u64,
) -> u64 {
    let start = std::ptr::with_exposed_provenance::<u64>(address as usize);
    // SAFETY: the caller's promise.
    let word = |index: u64| unsafe { start.add(index as usize).read() };
    let sink = Sink::FAULTING.into_iter().find(|&sink| sink as u64 == word(0));
    let leftover = sink.and_then(|sink| Leftover::find(sink, (2..2 + word(1)).map(word)));
    session.serve(frame, site, |_, _| leftover.map_or(Ok(0), |it| Err(FaultKind::leftover(it))))
}
