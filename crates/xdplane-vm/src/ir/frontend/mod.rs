//! Translates an analysed program into the IR.
//!
//! This is the only place where the analysis's proofs are used. What it has not proven gets an
//! explicit check here, and what the passes need of it is recorded on the calls of helpers.

mod arithmetic;
mod calls;
mod control;
mod memory;
mod provenance;
mod unwritten;

use std::collections::BTreeSet;
use std::ops::Range;

use super::{
    Block, Builder, Exit, Field, Form, Function, Input, Op as IrOp, Service, Site, StackRange,
};
use super::{Order, Terminator, Value, Var};
use crate::analysis::unwritten::Tracking;
use crate::analysis::{Analysis, State};
use crate::cfg::BlockId;
use crate::isa::{FRAME_POINTER, Op, Operand, Reg};
use crate::limits::STACK_SIZE;
use crate::pointer;
use crate::runtime::provenance::FIRST_EPOCH;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    pub form: Form,
    /// Loop iterations for each packet.
    pub fuel: u32,
    /// Whether the function itself cleans up after a packet, rather than its caller.
    pub cleans_up: bool,
    /// Whether it advances [`Field::Packet`] as each packet starts.
    pub counts_packets: bool,
    /// Whether to catch forged pointers and uses of unwritten stack.
    pub tracks_origins: bool,
}

pub(crate) fn translate(analysis: &Analysis<'_>, settings: Settings) -> Function {
    let b = Builder::new(settings.form);
    let (start, finish, unreachable) = (b.block(), b.block(), b.cold_block());
    let (blocks, tracks_bases) = (
        0..analysis.graph.blocks.len(),
        settings.tracks_origins && provenance::is_needed(analysis),
    );
    let mut frontend = Frontend {
        b: &b,
        analysis,
        fuel: settings.fuel,
        blocks: blocks.map(|id| analysis.entry(id).map_or(unreachable, |_| b.block())).collect(),
        finish,
        tracks_bases,
        indirect_words: if tracks_bases {
            provenance::indirect_words(analysis)
        } else {
            Default::default()
        },
        unchecked: None,
        tracking: settings.tracks_origins.then(|| analysis.tracking()).flatten().map(|it| &**it),
        locals: Vec::new(),
        exposed: BTreeSet::new(),
        exposed_depths: 0,
    };
    b.enter(start);
    if settings.counts_packets {
        let cpu = b.input(Input::Cpu);
        let next = b.add(b.emit(IrOp::Read(Field::Packet), &[cpu]), 1);
        b.emit(IrOp::Write(Field::Packet), &[cpu, next]);
    }
    frontend.start();
    for &id in &analysis.graph.order {
        analysis.entry(id).inspect(|&state| frontend.block(id, state.clone()));
    }
    b.enter(finish);
    end_packet(&b, b.parameter(finish), settings);
    b.enter(Function::ENTRY);
    frontend.exposed_slots().for_each(|slot| _ = b.emit(IrOp::Expose(slot), &[]));
    b.jump(start);
    let shadow_bytes = frontend.tracking.map_or(0, |tracking| tracking.size as u32);
    let mut function = b.finish();
    function.shadow_bytes = shadow_bytes;
    function
}

fn end_packet(b: &Builder, code: Value, settings: Settings) {
    if settings.form != Form::Batch {
        let results = [b.truncate(code, 32), b.get(Var::TailCalls)];
        return b.end(Exit::new(Terminator::Return, &results));
    }
    b.write(Field::Verdict, code);
    if settings.cleans_up {
        b.rarely(b.get(Var::NeedsCleanup), || _ = b.emit(IrOp::Service(Service::CleanUp), &[]));
    }
    b.end(Exit::new(Terminator::Next, &[]));
}

struct Frontend<'a> {
    b: &'a Builder,
    analysis: &'a Analysis<'a>,
    fuel: u32,
    /// For each block of the graph, its translation.
    blocks: Vec<Block>,
    /// Ends the packet. Takes the return code.
    finish: Block,
    /// Whether each register has a base: see `runtime::provenance`.
    tracks_bases: bool,
    indirect_words: provenance::Words,
    /// That of the access being translated, if it has yet to be checked.
    unchecked: Option<provenance::Origin>,
    tracking: Option<&'a Tracking>,
    /// The variables that this block of the graph has used. They are set only at its end.
    locals: Vec<Local>,
    /// The stack bytes that some access reaches through a pointer whose offset is not fixed.
    exposed: BTreeSet<StackRange>,
    /// A bit for each depth of call at which every frame is exposed.
    exposed_depths: u32,
}

struct Local {
    var: Var,
    value: Value,
    is_changed: bool,
}

impl Frontend<'_> {
    fn start(&mut self) {
        let b = self.b;
        b.set(Var::TailCalls, b.input(Input::TailCalls));
        if self.tracks_bases {
            b.set(Var::Epoch, FIRST_EPOCH);
        }
        self.set_register(0, 1, b.constant(pointer::CONTEXT), None);
        self.enter_function(0);
    }

    fn block(&mut self, id: BlockId, mut state: State) {
        let Analysis { code, graph, resources, .. } = *self.analysis;
        self.b.enter(self.blocks[id]);
        let body = graph.blocks[id].body.clone();
        for pc in body.clone() {
            self.b.site.set(Site::new(pc, state.depth()));
            self.track_unwritten(id, pc, &state);
            let (op, before) = (code.ops[pc], state.clone());
            state.step(op, resources);
            self.check_provenance(&before, op);
            self.instruction(op, &before, &state);
        }
        self.b.site.set(Site::new(body.end.min(code.ops.len() - 1), state.depth()));
        self.track_unwritten(id, body.end, &state);
        self.exit(id, &state);
    }

    fn instruction(&mut self, op: Op, state: &State, after: &State) {
        let b = self.b;
        let known = |dst| after.reg(dst).constant().map(|number| b.constant(number));
        let (dst, result) = match op {
            Op::Alu { op, wide, dst, src } => {
                (dst, known(dst).unwrap_or_else(|| self.alu(state, op, wide, dst, src)))
            }
            Op::MapHandle { dst, map } => (dst, b.constant(pointer::map_handle(map))),
            Op::Global { dst, map, offset } => (dst, self.global(map, offset)),
            Op::Load { dst, from, signed, ordered } => {
                let order =
                    if ordered { self.ordered(state, from, Order::Atomic) } else { Order::Plain };
                let loaded = self.load(state, from, order);
                let loaded = if signed { b.sign_extend(loaded, 8 * from.size) } else { loaded };
                (dst, known(dst).unwrap_or(loaded))
            }
            Op::Store { to, src, ordered } => {
                let order =
                    if ordered { self.ordered(state, to, Order::Ordered) } else { Order::Plain };
                self.store(state, to, src, order);
                return self.spill_base(state, to, src);
            }
            Op::Atomic { op, at, src } => {
                let old = self.atomic(state, op, at, src);
                let Some(dst) = op.result(src) else { return };
                (dst, old)
            }
            Op::Helper(helper) => return self.call_helper(helper, state, after),
            _ => return,
        };
        let base = self.base_of(state, op, result);
        self.set_register(state.depth(), dst, result, base);
    }

    fn get(&mut self, var: Var) -> Value {
        if let Some(local) = self.locals.iter().find(|local| local.var == var) {
            return local.value;
        }
        self.locals.push_mut(Local { var, value: self.b.get(var), is_changed: false }).value
    }

    fn set(&mut self, var: Var, value: Value) {
        self.locals.retain(|local| local.var != var);
        self.locals.push(Local { var, value, is_changed: true });
    }

    /// Must come before any jump or branch to another block of the graph.
    fn store_locals(&mut self) {
        let changed = self.locals.drain(..).filter(|local| local.is_changed);
        changed.for_each(|local| self.b.set(local.var, local.value));
    }

    fn register(&mut self, state: &State, reg: Reg) -> Value {
        if let Some(number) = state.reg(reg).constant() {
            self.b.constant(number)
        } else if reg == FRAME_POINTER {
            self.b.add(self.frame_start(state.depth()), STACK_SIZE)
        } else {
            self.get(Var::register(reg, state.depth()))
        }
    }

    fn operand(&mut self, state: &State, operand: Operand) -> Value {
        match operand {
            Operand::Reg(reg) => self.register(state, reg),
            Operand::Imm(number) => self.b.constant(number),
        }
    }

    /// A value without a `base` is a number.
    fn set_register(&mut self, depth: usize, reg: Reg, value: Value, base: Option<Value>) {
        self.set(Var::register(reg, depth), value);
        if self.tracks_bases {
            self.set(Var::base(reg, depth), base.unwrap_or(self.b.constant(0)));
        }
    }

    fn clear_registers(&mut self, depth: usize, regs: Range<usize>) {
        regs.for_each(|reg| self.set_register(depth, reg as Reg, self.b.constant(0), None));
    }

    /// The program's pointer to the lowest byte of a stack frame.
    fn frame_start(&self, depth: usize) -> Value {
        let b = self.b;
        b.mul(b.add(b.input(Input::Stack), depth as u32 * STACK_SIZE), pointer::TAGGER)
    }

    /// The arena address of a map's globals.
    fn globals(&self, map: u32) -> u32 {
        self.analysis.resources.globals(map).map_or(0, |(_, start)| start)
    }

    /// The program's pointer to a global.
    fn global(&self, map: u32, offset: u32) -> Value {
        self.b.add(self.b.value_pointer(self.globals(map)), offset)
    }
}
