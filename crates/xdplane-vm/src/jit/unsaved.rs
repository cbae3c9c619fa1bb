//! The code for cut packets, which notices when a program touches bytes that were not saved.
//!
//! It is compiled only once a capture has such a packet within the program's reach.

use std::mem::offset_of;

use cranelift_codegen::ir::{InstBuilder, condcodes::IntCC};

use super::runtime::{self, Site};
use super::translator::Translator;
use crate::Cpu;
use crate::analysis::State;
use crate::analysis::reach;
use crate::helpers::Helper;
use crate::isa::Op;

impl Translator<'_> {
    /// Shows the runtime a load or a store that ends past the saved bytes.
    pub(super) fn watch_unsaved(&mut self, state: &State, site: Site, op: Op) {
        let Some((place, touch)) = op.memory().filter(|_| self.plan.watches_unsaved) else {
            return;
        };
        if !state.may_be_packet(place.base, &state.access(place, touch)) {
            return;
        }
        self.release();
        let (base, cpu) = (self.reg(state, place.base), self.cpu());
        let pointer = self.b.ins().iadd_imm_s(base, i64::from(place.offset));
        let start = self.truncate(pointer, 32);
        let end = self.b.ins().iadd_imm_s(start, i64::from(place.size));
        let saved = self.read((cpu, offset_of!(Cpu, unsaved.now.start) as i32), 4);
        let is_past = self.b.ins().icmp(IntCC::UnsignedGreaterThan, end, saved);
        let (past, done) = (self.cold_block(), self.b.create_block());
        self.b.ins().brif(is_past, past, &[], done, &[]);
        self.enter(past);
        self.call(runtime::touch, site, pointer);
        self.b.ins().jump(done, &[]);
        self.enter(done);
    }

    /// Whether a helper must be called rather than inlined, so that it notices for itself.
    pub(super) fn may_touch_unsaved(&self, state: &State, helper: &Helper) -> bool {
        self.plan.watches_unsaved && reach::of_helper(state, helper) > 0
    }
}
