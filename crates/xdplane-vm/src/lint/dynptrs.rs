//! Lints about dynptrs and their slices.

use xdplane_abi::helper::{Arg, DynptrKind, Effect, Helper, Returns};

use super::{Lint, Linter};
use crate::analysis::{Pointer, Region, Slice, Value};
use crate::isa::{AccessKind, MemOperand, Reg};

impl Linter<'_> {
    pub(super) fn dynptr_arguments(&self, helper: &Helper) -> Option<Lint> {
        let wrong =
            |problem: &str, help| Some(self.lint("dynptr", format!("{helper} {problem}"), help));
        let is_in_value = |reg| {
            matches!(
                self.state.reg(reg),
                Value::Pointer(Pointer { region: Region::Value { .. }, .. })
            )
        };
        let mut given = (1..).zip(helper.args).filter(|(_, arg)| arg.is_dynptr());
        let kind = || self.state.dynptr(1).and_then(|backing| backing.kind());
        if given.any(|(reg, _)| self.state.dynptr(reg).is_none()) {
            wrong(
                "is given something that is not known to be a dynptr",
                "make it on every path, pass its address, and do not write to it or use it after submitting it",
            )
        } else if helper.effect == Some(Effect::Release)
            && kind().is_some_and(|it| it != DynptrKind::Record)
        {
            wrong("is given a dynptr that has no record", "make it with bpf_ringbuf_reserve_dynptr")
        } else if let [Arg::Bytes, .., Arg::DynptrOut(_)] = helper.args
            && !is_in_value(1)
        {
            wrong("is given memory that is not in a map value", "use a global or a per-CPU array")
        } else if let Returns::Slice { .. } = helper.returns
            && self.state.reg(helper.args.len() as Reg).constant().is_none()
        {
            wrong(
                "is given a size that is not a constant",
                "copy the bytes with bpf_dynptr_read instead",
            )
        } else {
            None
        }
    }

    pub(super) fn slice(
        &self,
        pointer: Pointer,
        slice: Slice,
        place: MemOperand,
        kind: AccessKind,
    ) -> Option<Lint> {
        if slice.is_stale {
            let released = self.history.released_records.last().map(|call| call.0);
            let call = if slice.backing.may_be_packet() { self.history.moved } else { released };
            let name = call.map_or("a call".into(), |call| self.name(call));
            let message = format!("this slice dates from before {name}, which took its bytes away");
            let lint = self.lint(
                "stale-pointer",
                message,
                "get the slice again after the call, or use it before",
            );
            Some(
                lint.labelled("used after the call")
                    .because(self.cause(call, "the slice is void after this")),
            )
        } else if kind != AccessKind::Read && !slice.writable {
            let help = "get it with bpf_dynptr_slice_rdwr";
            Some(self.lint("read-only", "a write to a read-only slice", help).certain_if(true))
        } else {
            self.within(pointer, place, kind, slice.size)
        }
    }
}
