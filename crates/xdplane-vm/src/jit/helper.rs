//! Calls to helpers.

use std::mem::offset_of;

use cranelift_codegen::ir::{InstBuilder, Value};

use super::lookup::Lookup;
use super::runtime::{self, Site};
use super::translator::{Translator, Var};
use crate::analysis::{self, Access, Pointer, Region, State};
use crate::helpers::{Args, Helper, Returns};
use crate::isa::{SAVED, Touch};
use crate::machine::pointer;
use crate::{Cpu, Frame};

/// One call of a helper.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub state: &'a State,
    pub site: Site,
    pub helper: &'a Helper,
}

impl Translator<'_> {
    /// Leaves the result in r0, unless it returns the two outcomes of an inline lookup.
    pub(super) fn helper(
        &mut self,
        state: &State,
        after: &State,
        site: Site,
        helper: &Helper,
    ) -> Option<Lookup> {
        let is_watched = self.may_touch_unsaved(state, helper);
        if !is_watched && let Some(lookup) = self.inline_lookup(state, site, helper) {
            return Some(lookup);
        }
        let result = match helper.returns {
            _ if is_watched => self.call_helper(state, site, helper),
            Returns::Constant(number) if !helper.lingers => self.constant(number),
            Returns::Time => {
                let time = self.read((self.frame, offset_of!(Frame, time) as i32), 8);
                let cpu = self.cpu();
                let boot = self.read((cpu, offset_of!(Cpu, arrival.boot_time) as i32), 8);
                let time = self.b.ins().umax(time, boot);
                self.b.ins().isub(time, boot)
            }
            Returns::Worker => self.worker,
            _ if self.route.is_some() => self.give_up(),
            _ => {
                let quick = self.shortcut(state, site, helper);
                quick.unwrap_or_else(|| self.call_helper(state, site, helper))
            }
        };
        // Pointers to one value must compare equal, whether a helper or inline code made them.
        let is_value = matches!(
            after.reg(0),
            analysis::Value::Pointer(Pointer { region: Region::Value { .. }, .. })
        );
        let result = if is_value && !self.plan.tags { self.truncate(result, 32) } else { result };
        self.set_reg(state.depth(), 0, result);
        self.follow_helper(state.depth(), helper);
        self.clear_regs(state.depth(), 1..SAVED.start);
        None
    }

    /// The helper's result, if it needs no call or one with no checks. If not, generates nothing.
    fn shortcut(&mut self, state: &State, site: Site, helper: &Helper) -> Option<Value> {
        self.inline_redirect(state, helper)
            .or_else(|| self.inline_helper(state, site, helper))
            .or_else(|| self.change_map(state, site, helper))
            .or_else(|| self.move_item(state, helper))
    }

    /// Whether r1 is sure to be the context.
    pub(super) fn has_context(&self, state: &State) -> bool {
        matches!(
            state.reg(1),
            analysis::Value::Pointer(Pointer { region: Region::Context, offset, nullable: false, .. })
                if offset.constant() == Some(self.analysis.code.context() - pointer::CONTEXT)
        )
    }

    pub(super) fn call_helper(&mut self, state: &State, site: Site, helper: &Helper) -> Value {
        let on_stack = state.helper_accesses(helper).into_iter();
        let on_stack: Vec<_> = on_stack
            .filter_map(|arg| match arg.access {
                Access::Slot(within) | Access::Stack { within, .. } => Some((within, arg.touch)),
                _ => None,
            })
            .collect();
        // Even bytes that it only writes: a helper that fails leaves them as they were.
        on_stack.iter().for_each(|(within, _)| self.flush(within));

        if helper.lingers {
            let yes = self.constant(1);
            self.set(Var::Lingers, yes);
        }
        let args = self.helper_arguments(state, helper);
        self.call(runtime::helper, site, args);
        let written = on_stack.iter().filter(|(_, touch)| *touch != Touch::Read);
        written.for_each(|(within, _)| self.reload(within));
        self.read((args, 0), 8)
    }

    /// Puts the arguments in memory, and returns their host address.
    pub(super) fn helper_arguments(&mut self, state: &State, helper: &Helper) -> Value {
        let args: [Value; size_of::<Args>() / 8] = std::array::from_fn(|index| {
            let is_used = index < helper.args.len();
            if is_used { self.reg(state, 1 + index as u8) } else { self.constant(0) }
        });
        self.hand_over(&args)
    }
}
