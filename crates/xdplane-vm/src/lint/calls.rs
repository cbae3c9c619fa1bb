//! Lints about calls and returns.

use xdplane_abi::Helper;
use xdplane_abi::helper::{Arg, CONNECTION, Effect, Returns};

use super::{Lint, Linter, registers};
use crate::analysis::{Access, Analysis, Pointer, Region, Value};
use crate::isa::{MemOperand, Op, Pc, Reg};
use crate::limits::STACK_SIZE;

/// Linux rounds each function's stack up to a multiple of this.
const STACK_STEP: u32 = 16;

impl Linter<'_> {
    pub(super) fn licence(&self, op: Op) -> Option<Lint> {
        let Op::Helper(Helper { name, gpl_only, .. }) = op else { return None };
        gpl_only.then(|| {
            let message = format!("{name} is only for programs whose licence suits the GPL");
            let help = "if yours does, say so: `char LICENSE[] SEC(\"license\") = \"GPL\";`";
            self.lint("licence", message, help)
        })
    }

    pub(super) fn call(&self, helper: &Helper) -> Option<Lint> {
        let handles =
            || (1..).zip(helper.args).find_map(|(reg, &arg)| self.handle(helper, reg, arg));
        let lint = self.under_lock(helper).or_else(handles).or_else(|| self.buffers(helper));
        lint.or_else(|| self.dynptr_arguments(helper))
    }

    /// Only a single path shows which critical sections are open.
    pub(super) fn unpaired(&self, op: Op) -> Option<Lint> {
        let Op::Helper(helper @ Helper { effect: Some(Effect::Leave), .. }) = op else {
            return None;
        };
        self.history.sections.iter().all(|section| section.1 != helper).then(|| {
            let message = format!("{helper} ends a critical section that has not begun");
            self.lint("lock", message, "pair the calls on every path")
        })
    }

    fn under_lock(&self, helper: &Helper) -> Option<Lint> {
        let lock = self.history.lock.filter(|_| helper.effect != Some(Effect::Unlock))?;
        let message = format!("{} is called while a lock is held", helper.name);
        let lint = self.lint("lock", message, "call it before locking, or after unlocking");
        Some(lint.because(self.cause(Some(lock), "locked here")))
    }

    /// An argument that must be the context or a map.
    fn handle(&self, helper: &Helper, reg: Reg, arg: Arg) -> Option<Lint> {
        let wanted = match (arg, self.state.reg(reg)) {
            (Arg::Context | Arg::Map, Value::Pointer(pointer)) if pointer.nullable => {
                return Some(self.maybe_null(pointer));
            }
            (Arg::Context, Value::Pointer(Pointer { region: Region::Context, .. })) => return None,
            (Arg::Map, Value::Pointer(Pointer { region: Region::Map { .. }, .. })) => {
                return self.map_type(helper);
            }
            (Arg::Context, _) => "the context",
            (Arg::Map, _) => "a map",
            _ => return None,
        };
        let message = format!("argument {reg} of {} is not known to be {wanted}", helper.name);
        Some(self.lint("argument", message, "pass `ctx` as it came, and a map as `&name`"))
    }

    fn map_type(&self, helper: &Helper) -> Option<Lint> {
        let map = self.state.map_argument(helper, self.analysis.resources)?;
        (!map.allows(helper.map_operation?)).then(|| {
            let (name, kind) = (&map.definition().name, map.definition().kind);
            let message = format!("{} cannot be used on the {kind} map `{name}`", helper.name);
            self.lint("map-type", message, "change the map's type or flags, or the helper")
                .certain_if(true)
        })
    }

    fn buffers(&self, helper: &Helper) -> Option<Lint> {
        self.state.helper_accesses(helper).into_iter().find_map(|buffer| {
            let (reg, size, name) = (buffer.reg, buffer.size, helper.name);
            let (what, least) = match helper.args[usize::from(reg) - 1] {
                Arg::FormatArg | Arg::BytesWithPointers | Arg::Address => return None,
                Arg::Bytes | Arg::BytesOut | Arg::BytesOutOrNull => {
                    ("buffer", self.state.reg(reg + 1).range().umin)
                }
                _ if size == u32::MAX => return None,
                Arg::Key | Arg::KeyOut => ("key", size.into()),
                Arg::Value | Arg::ValueOut => ("value", size.into()),
                _ => ("buffer", size.into()),
            };
            let place = MemOperand { base: reg, offset: 0, size };
            let Some(mut lint) = self.access(place, buffer.kind).filter(|_| size > 0) else {
                return (least == 0 && helper.needs_length).then(|| {
                    let message = format!("the length given to {name} may be zero");
                    self.lint("argument", message, "test for zero just before the call")
                });
            };
            let is_exact = least == u64::from(size);
            if !is_exact && lint.code.ends_with("bounds") {
                lint.help = "compare the length, as an unsigned number, with the buffer's size";
            }
            lint.message = format!("the {what} given to {name}: {}", lint.message);
            lint.certain &= is_exact && lint.code != "read-only";
            Some(lint)
        })
    }

    pub(super) fn unset_register(&self, op: Op) -> Option<Lint> {
        // The engine's own instructions count on registers starting at zero.
        let is_own = self.analysis.code.is_own(self.pc);
        (is_own && registers::read_by(op) & self.history.unset != 0).then(|| {
            let message = "a variable or an argument is used before it has a value";
            self.lint("unset", message, "give it one on every path; clang -Wall may name it")
        })
    }

    /// Whether the call at `pc` returns or takes a connection, and not a record.
    pub(super) fn concerns_connection(&self, pc: Pc) -> bool {
        matches!(self.analysis.code.ops[pc], Op::Helper(helper)
            if helper.returns == Returns::Connection || helper.args == [CONNECTION])
    }

    /// What the program may not leave behind.
    pub(super) fn exit(&self) -> Option<Lint> {
        let left = |pc, code, message, help| {
            let lint = self.analysis.lint(pc, code, message, help);
            lint.because(self.cause(Some(self.pc), "returns here"))
        };
        if self.state.depth() > 0 {
            None
        } else if let Some(pc) = self.history.lock {
            let message = "the program can return with this lock held";
            Some(left(pc, "lock", message, "unlock it on every path").labelled("locked here"))
        } else if let Some(&(pc, _)) = self.history.sections.first() {
            let message = "the program can return within this critical section";
            Some(left(pc, "lock", message, "end it on every path").labelled("begun here"))
        } else if let Some(&(pc, _)) = self.history.open_records.first() {
            if self.concerns_connection(pc) {
                let message = "the program can return with this connection held";
                let help = "give it to bpf_ct_release on every path";
                return Some(left(pc, "record", message, help).labelled("acquired here"));
            }
            let message = "the program can return with this record open";
            let help = "submit or discard it on every path";
            Some(left(pc, "record", message, help).labelled("reserved here"))
        } else {
            (self.history.unset & registers::of(0) != 0).then(|| {
                let message = "the program can end without a verdict";
                self.lint("unset", message, "return one on every path")
            })
        }
    }
}

impl Analysis<'_> {
    /// The engine gives each function a whole stack. In mainline Linux a chain of calls shares one.
    pub(super) fn stack_depth(&self) -> Option<Lint> {
        let (code, graph) = (self.code, self.graph);
        let mut used = vec![0; code.functions.len()];
        self.for_each(|_, op, state| {
            if let Some((place, kind)) = op.memory()
                && let Access::Slot(slot) | Access::Stack { within: slot, proven: true } =
                    state.access(place, kind)
            {
                let used = &mut used[graph.instances[slot.instance].function];
                *used = (STACK_SIZE - slot.bytes.start).next_multiple_of(STACK_STEP).max(*used);
            }
        });
        // The rest are the engine's own, for `bpf_loop` and its like.
        used[code.source.functions.len()..].fill(0);
        let mut totals = Vec::new();
        graph.instances.iter().find_map(|instance| {
            let call = instance.callers.first().map(|&block| &graph.blocks[block]);
            let total = call.map_or(0, |call| totals[call.instance]) + used[instance.function];
            totals.push(total);
            let call = call.filter(|_| total > STACK_SIZE)?;
            let message = format!(
                "with this call the functions use {total} bytes of stack; the usual limit is {STACK_SIZE}"
            );
            let help = "keep large variables in a per-CPU array";
            Some(self.lint(call.body.end, "stack-size", message, help))
        })
    }
}
