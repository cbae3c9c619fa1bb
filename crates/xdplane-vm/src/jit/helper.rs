//! Calls to helpers.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::types::I64;

use super::lookup::Lookup;
use super::runtime::{self, Site};
use super::translator::{MAPPED, Translator};
use crate::analysis::{Access, State};
use crate::helpers::{Helper, Returns};
use crate::isa::{SAVED, Touch};

impl Translator<'_> {
    /// Leaves the result in r0, unless it returns the two outcomes of an inline lookup.
    pub(super) fn helper(&mut self, state: &State, site: Site, helper: &Helper) -> Option<Lookup> {
        if let Some(lookup) = self.inline_lookup(state, site, helper) {
            return Some(lookup);
        }
        let on_stack = state.helper_accesses(helper, self.analysis.environment).into_iter();
        let on_stack: Vec<_> = on_stack
            .filter_map(|arg| match arg.access {
                Access::Slot(within) | Access::Stack { within, .. } => Some((within, arg.touch)),
                _ => None,
            })
            .collect();
        // Even bytes that it only writes: a helper that fails leaves them as they were.
        on_stack.iter().for_each(|(within, _)| self.flush(within));

        let args = self.b.ins().stack_addr(I64, self.args, 0);
        for (index, reg) in (1..SAVED.start as u8).enumerate() {
            let value =
                if index < helper.args.len() { self.reg(state, reg) } else { self.constant(0) };
            self.b.ins().store(MAPPED, value, args, 8 * index as i32);
        }
        self.call(runtime::helper, site, args);
        // Pointers to one value must compare equal, whether a helper or inline code made them.
        let size = if helper.returns == Returns::Value && !self.plan.tags { 4 } else { 8 };
        let result = self.read((args, 0), size);

        let written = on_stack.iter().filter(|(_, touch)| *touch != Touch::Read);
        written.for_each(|(within, _)| self.reload(within));
        self.set_reg(state.depth(), 0, result);
        self.clear_regs(state.depth(), 1..SAVED.start);
        None
    }
}
