//! Blocks, jumps, calls and returns.

use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, InstBuilder, condcodes::IntCC};
use cranelift_frontend::Switch;

use super::layout::rare_outcome;
use super::lookup::Lookup;
use super::runtime::Site;
use super::translator::{Translator, Var};
use crate::analysis::State;
use crate::graph::{BlockId, Exit, InstanceId};
use crate::isa::{MAY_GOTO_COUNT, Op, Pc, REGISTERS, SAVED, Test};
use crate::machine::pointer;

/// The most instructions between a lookup and a branch that are worth generating twice.
const MOST_DUPLICATED: usize = 8;

impl Translator<'_> {
    /// Generates one packet's run.
    pub(super) fn program(&mut self, fuel: u32) {
        let (analysis, fuel) = (self.analysis, self.constant(fuel.into()));
        self.set(Var::Fuel, fuel);
        self.start_epoch();
        self.clear_regs(0, 1..SAVED.start);
        self.clear_regs(0, MAY_GOTO_COUNT.into()..REGISTERS);
        let context = self.constant(analysis.code.context());
        self.set_reg(0, 1, context);
        self.enter_instance(0);
        for &id in &analysis.graph.order {
            let (Some(block), Some(state)) = (self.blocks[id], analysis.entry(id)) else {
                continue;
            };
            if !analysis.graph.is_loop_head(id) {
                self.b.seal_block(block);
            }
            self.b.switch_to_block(block);
            self.rest_of_block(id, analysis.graph.blocks[id].body.start, state.clone());
        }
    }

    fn rest_of_block(&mut self, id: BlockId, from: Pc, mut state: State) {
        let analysis = self.analysis;
        for pc in from..analysis.graph.blocks[id].body.end {
            self.track(id, pc, &state);
            let (op, before) = (analysis.code.ops[pc], state.clone());
            state.step(op, analysis.environment);
            let site = Site::new(pc, state.depth());
            self.check_provenance(&before, site, op);
            self.watch_unsaved(&before, site, op);
            if self.hold(&before, op) {
                continue;
            }
            if matches!(op, Op::Helper(helper) if helper.is_tail_call()) && self.route.is_none() {
                // Only a branch follows, which goes on to the next block if the call was made.
                let returned = self.target(analysis.graph.blocks[id].next);
                self.tail_call(&before, site, returned);
                continue;
            }
            let Some(lookup) = self.instruction(pc, op, &before, &state) else { continue };
            if state.assume_null(0, true).is_none() {
                self.enter(lookup.miss);
                self.b.ins().jump(self.abort, &[]);
                self.enter_outcome(lookup, true, state.depth());
                continue;
            }
            if self.null_test_follows(id, pc + 1)
                && let [Some(hit), Some(miss)] =
                    [false, true].map(|null| state.assume_null(0, null))
            {
                // Each outcome gets its own copy of the rest, in which the test folds away.
                for (found, state) in [(true, hit), (false, miss)] {
                    self.enter_outcome(lookup, found, state.depth());
                    self.rest_of_block(id, pc + 1, state);
                }
                return;
            }
            let merged = self.b.create_block();
            for found in [true, false] {
                self.enter_outcome(lookup, found, state.depth());
                self.b.ins().jump(merged, &[]);
            }
            self.enter(merged);
        }
        self.release();
        self.track(id, analysis.graph.blocks[id].body.end, &state);
        self.exit(id, &state);
    }

    fn null_test_follows(&self, id: BlockId, from: Pc) -> bool {
        let block = &self.analysis.graph.blocks[id];
        let between = &self.analysis.code.ops[from..block.body.end];
        matches!(block.exit, Exit::Branch(..))
            && between.len() <= MOST_DUPLICATED
            && !between.iter().any(|op| matches!(op, Op::Helper(_)))
    }

    /// Continues in a lookup's `hit` or `miss`, with its result in r0.
    fn enter_outcome(&mut self, lookup: Lookup, found: bool, depth: usize) {
        self.enter(if found { lookup.hit } else { lookup.miss });
        let result = match (found, lookup.is_map) {
            (true, true) => self.b.ins().bor_imm_s(lookup.found, pointer::map_handle(0) as i64),
            (true, false) => self.value_pointer(lookup.found),
            (false, _) => self.constant(0),
        };
        self.set_reg(depth, 0, result);
        self.make_result_its_base(depth);
        self.clear_regs(depth, 1..SAVED.start);
    }

    /// Generates a straight-line instruction. An inline lookup leaves two blocks to continue in.
    fn instruction(&mut self, pc: Pc, op: Op, state: &State, after: &State) -> Option<Lookup> {
        let site = Site::new(pc, state.depth());
        let (dst, result) = match op {
            Op::Alu { dst, .. } if after.reg(dst).constant().is_some() => {
                (dst, self.reg(after, dst))
            }
            Op::Alu { op, wide, dst, src } => (dst, self.alu(state, op, wide, dst, src)),
            Op::MapHandle { dst, map } => (dst, self.constant(pointer::map_handle(map))),
            Op::Global { dst, map, offset } => {
                let start = self.constant(self.globals(map).into());
                let start = self.value_pointer(start);
                (dst, self.b.ins().iadd_imm_s(start, i64::from(offset)))
            }
            Op::Load { dst, from, signed } => {
                let loaded = self.load(state, site, from, signed);
                (dst, after.reg(dst).constant().map_or(loaded, |number| self.constant(number)))
            }
            Op::Store { to, src } => {
                self.store(state, site, to, src);
                self.spill_base(state, to, src);
                return None;
            }
            Op::Atomic { op, at, src } => {
                let old = self.atomic(state, site, op, at, src);
                (op.result(src)?, old)
            }
            Op::Helper(helper) => return self.helper(state, after, site, helper),
            _ => return None,
        };
        let base = self.base_of(state, op, result);
        self.set_reg(state.depth(), dst, result);
        base.inspect(|&base| self.set(Var::base(dst, state.depth()), base));
        None
    }

    fn exit(&mut self, id: BlockId, state: &State) {
        let graph = self.analysis.graph;
        let block = &graph.blocks[id];
        let site = (block.body.end, state.depth());
        match block.exit {
            Exit::FallThrough => self.jump(block.next),
            Exit::Jump(target) => {
                self.spend_fuel(site);
                self.jump(target);
            }
            Exit::Branch(test, target) => self.branch(state, site, test, [target, block.next]),
            Exit::Call(callee) => {
                self.spend_fuel(site);
                let caller = self.constant(id as u64);
                self.set(Var::Caller { depth: state.depth() + 1 }, caller);
                self.enter_instance(callee);
            }
            Exit::Return if state.depth() == 0 => {
                let code = self.reg(state, 0);
                let verdict = self.b.ins().ireduce(I32, code);
                self.b.ins().jump(self.finish, &[verdict.into()]);
            }
            Exit::Return => self.return_from(block.instance),
        }
    }

    /// The code for a block. No execution goes to one that the analysis did not reach, and a scout
    /// ends where it leaves its route.
    fn target(&self, id: BlockId) -> Block {
        self.blocks[id].unwrap_or(self.abort)
    }

    fn jump(&mut self, id: BlockId) {
        let target = self.target(id);
        self.b.ins().jump(target, &[]);
    }

    fn branch(
        &mut self,
        state: &State,
        site: (Pc, usize),
        test: Test,
        [taken, next]: [BlockId; 2],
    ) {
        match state.branch(test).map(|edge| edge.is_some()) {
            [false, _] => return self.jump(next),
            [true, false] => {}
            [true, true] => {
                let holds = self.test(state, test);
                let (taken, next) = (self.target(taken), self.target(next));
                if !self.analysis.graph.spends_fuel[site.0] {
                    return self.fork(holds, [taken, next], rare_outcome(state, test));
                }
                self.go_on_if(holds, next);
            }
        }
        self.spend_fuel(site);
        self.jump(taken);
    }

    fn spend_fuel(&mut self, (pc, depth): (Pc, usize)) {
        if self.analysis.graph.spends_fuel[pc] {
            let fuel = self.get(Var::Fuel);
            let left = self.b.ins().iadd_imm_s(fuel, -1);
            let enough = self.b.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, left, 0);
            self.require(enough, Site::new(pc, depth), left);
            self.set(Var::Fuel, left);
        }
    }

    fn enter_instance(&mut self, id: InstanceId) {
        let instance = &self.analysis.graph.instances[id];
        self.clear_regs(instance.depth, 0..1);
        self.clear_regs(instance.depth, SAVED);
        self.clear_stack(id, instance.depth);
        self.jump(instance.entry);
    }

    fn return_from(&mut self, id: InstanceId) {
        let graph = self.analysis.graph;
        let (instance, after) = (&graph.instances[id], |caller: BlockId| graph.blocks[caller].next);
        self.clear_regs(instance.depth, 1..SAVED.start);
        let Some((&last, others)) = instance.callers.split_last() else { return };
        if others.is_empty() {
            return self.jump(after(last));
        }
        let mut switch = Switch::new();
        others
            .iter()
            .for_each(|&caller| switch.set_entry(caller as u128, self.target(after(caller))));
        let (caller, last) =
            (self.get(Var::Caller { depth: instance.depth }), self.target(after(last)));
        switch.emit(&mut self.b, caller, last);
    }
}
