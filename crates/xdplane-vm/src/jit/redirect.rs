//! Redirects without a call, where the map and the flags are known.

use std::mem::offset_of;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};
use xdplane_abi::map_type::Operation;
use xdplane_maps::{Destination, Target};

use super::translator::{MAPPED, Translator};
use crate::Frame;
use crate::analysis::State;
use crate::helpers::redirect::{self, FALLBACK, REDIRECT, TO_INTERFACE, TO_MAP_ENTRY};
use crate::helpers::{Helper, Name};

impl Translator<'_> {
    /// The helper's result, if it is a redirect that needs no call.
    pub(super) fn inline_redirect(&mut self, state: &State, helper: &Helper) -> Option<Value> {
        let (target, fallback) = match helper.name {
            Name::Numbered(TO_INTERFACE) if state.reg(2).constant() == Some(0) => {
                let (index, sort) = (self.reg(state, 1), Target::new(Destination::Interface(0)));
                let index = self.truncate(index, 32);
                (self.b.ins().bor_imm_u(index, sort.0 as i64), None)
            }
            Name::Numbered(TO_MAP_ENTRY) if state.reg(3).range().umax <= FALLBACK => {
                (self.map_target(state, helper)?, Some(self.reg(state, 3)))
            }
            Name::Numbered(TO_MAP_ENTRY) => {
                let (flags, index) = (state.reg(3).constant()?, state.map_shape(helper)?.1?);
                let map = self.analysis.environment.map(index)?;
                let is_valid = map.allows(Operation::Redirect) && redirect::accepts(map, flags);
                (self.constant(redirect::broadcast(index, flags).filter(|_| is_valid)?.0), None)
            }
            _ => return None,
        };
        self.b.ins().store(MAPPED, target, self.frame, offset_of!(Frame, target) as i32);
        let redirect = self.constant(REDIRECT);
        Some(fallback.map_or(redirect, |fallback| self.b.ins().select(target, redirect, fallback)))
    }

    fn map_target(&mut self, state: &State, helper: &Helper) -> Option<Value> {
        let map = state.map_argument(helper, self.analysis.environment)?;
        let table = map.targets().filter(|_| map.allows(Operation::Redirect))?;
        let (table, past_end) = (table as u64, u64::from(map.definition().max_entries));
        let (key, past_end) = (self.reg(state, 2), self.constant(past_end));
        let key = self.truncate(key, 32);
        let key = self.b.ins().umin(key, past_end);
        let offset = self.b.ins().ishl_imm_u(key, 3);
        let entry = self.b.ins().iadd_imm_s(offset, table as i64);
        Some(self.b.ins().load(I64, MAPPED, entry, 0))
    }
}
