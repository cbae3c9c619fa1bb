//! Jumps, branches, and the calls and returns of the program's own functions.

use super::Frontend;
use crate::analysis::State;
use crate::cfg::{BlockId, Exit, InstanceId};
use crate::ir::{Op, StackRange, Value, Var};
use crate::isa::{Cond, SAVED, Test};
use crate::limits::STACK_SIZE;

impl Frontend<'_> {
    pub(super) fn exit(&mut self, id: BlockId, state: &State) {
        let block = &self.analysis.graph.blocks[id];
        match block.exit {
            Exit::FallThrough => self.jump(block.next),
            Exit::Jump(target) => {
                self.spend_fuel(id);
                self.jump(target);
            }
            Exit::Branch(test, target) => self.branch(id, state, test, target),
            Exit::Call(callee) => {
                self.spend_fuel(id);
                self.b.set(Var::Caller(state.depth() as u8 + 1), id as u64);
                self.enter_function(callee);
            }
            Exit::Return if state.depth() == 0 => {
                let code = self.register(state, 0);
                self.locals.clear();
                self.b.jump(self.finish.with(&[code]));
            }
            Exit::Return => {
                self.clear_registers(state.depth(), 1..SAVED.start);
                self.store_locals();
                let caller = self.b.get(Var::Caller(state.depth() as u8));
                self.return_to(caller, &self.analysis.graph.instances[block.instance].callers);
            }
        }
    }

    fn jump(&mut self, id: BlockId) {
        self.store_locals();
        self.b.jump(self.blocks[id]);
    }

    fn branch(&mut self, id: BlockId, state: &State, test: Test, target: BlockId) {
        let graph = self.analysis.graph;
        let block = &graph.blocks[id];
        match state.branch(test).map(|edge| edge.is_some()) {
            [false, _] => return self.jump(block.next),
            [true, false] => {}
            [true, true] => {
                // The compiler has made the likelier way the one that does not jump.
                let fails = self.test(state, Test { cond: test.cond.negated(), ..test });
                let spends_fuel = graph.spends_fuel[block.body.end];
                let taken = if spends_fuel { self.b.block() } else { self.blocks[target] };
                self.store_locals();
                self.b.branch(fails, self.blocks[block.next], taken);
                if !spends_fuel {
                    return;
                }
                self.b.enter(taken);
            }
        }
        self.spend_fuel(id);
        self.jump(target);
    }

    fn spend_fuel(&self, id: BlockId) {
        let (b, graph) = (self.b, self.analysis.graph);
        if graph.spends_fuel[graph.blocks[id].body.end] {
            b.emit(Op::SpendFuel, &[b.constant(self.fuel)]);
        }
    }

    pub(super) fn enter_function(&mut self, id: InstanceId) {
        let instance = &self.analysis.graph.instances[id];
        self.clear_registers(instance.depth, 0..1);
        self.clear_registers(instance.depth, SAVED);
        self.b.emit(Op::StackClear(whole_frame(id, instance.depth)), &[]);
        self.jump(instance.entry);
    }

    /// Finds `caller` among `callers`, which are in order, by a binary search.
    fn return_to(&self, caller: Value, callers: &[BlockId]) {
        let b = self.b;
        match callers.split_at(callers.len() / 2) {
            (_, []) => {}
            ([], &[only]) => b.jump(self.blocks[self.analysis.graph.blocks[only].next]),
            (low, high) => {
                let to_high = b.block();
                b.guard(b.compare(Cond::Lt, caller, high[0] as u64), to_high);
                self.return_to(caller, low);
                b.enter(to_high);
                self.return_to(caller, high);
            }
        }
    }
}

pub(super) fn whole_frame(instance: InstanceId, depth: usize) -> StackRange {
    StackRange { frame: instance as u32, depth: depth as u8, start: 0, end: STACK_SIZE as u16 }
}
