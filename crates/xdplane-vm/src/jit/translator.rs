//! The batch loop, and what every part of the translation shares.

use std::collections::HashMap;
use std::mem::offset_of;

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, Block, Function, InstBuilder, MemFlagsData, SigRef, Signature, Value,
    condcodes::IntCC,
};
use cranelift_codegen::isa::TargetFrontendConfig;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

use super::call;
use super::copies::Held;
use super::function::Form;
use super::parked::{Parked, Rare};
use super::plan::Plan;
use super::runtime::{self, Service, Session, Site};
use super::scout::Route;
use super::shadow::Shadow;
use super::tail_call::{self, FAULTED, Inputs};
use crate::Frame;
use crate::analysis::{Analysis, State};
use crate::isa::{FRAME_POINTER, Operand, Reg, SAVED};
use crate::limits::STACK_SIZE;
use crate::machine::pointer;

/// See `executable::Entry`.
const PARAMS: usize = 6;

/// Every address that the code uses is mapped, but need not be aligned.
pub(super) const MAPPED: MemFlagsData = MemFlagsData::new().with_notrap();

/// The names of the SSA variables. Each holds 64 bits.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Var {
    /// Each depth of call has its own r6 to r9, so a call saves nothing.
    Reg {
        reg: Reg,
        depth: usize,
    },
    /// See `machine::provenance`.
    Base {
        reg: Reg,
        depth: usize,
    },
    Epoch,
    /// Zero-extended stack bytes.
    Cell {
        depth: usize,
        offset: u32,
        end: u32,
    },
    /// Which of its callers a shared function returns to.
    Caller {
        depth: usize,
    },
    Fuel,
    /// Nonzero once the packet has called a helper that lingers.
    Lingers,
    /// How many the packet has made.
    TailCalls,
}

impl Var {
    pub(super) fn register(reg: Reg, depth: usize) -> Self {
        Self::Reg { reg, depth: own_depth(reg, depth) }
    }

    pub(super) fn base(reg: Reg, depth: usize) -> Self {
        Self::Base { reg, depth: own_depth(reg, depth) }
    }
}

pub(super) struct Translator<'a> {
    pub b: FunctionBuilder<'a>,
    pub analysis: &'a Analysis<'a>,
    pub plan: &'a Plan,
    pub form: Form,
    /// The code for each block of the graph that can be reached.
    pub blocks: Vec<Option<Block>>,
    /// The host address of the arena.
    pub arena: Value,
    /// The host address of the current [`Frame`].
    pub frame: Value,
    /// For what is best moved out of the batch loop.
    pub worker: Value,
    pub parked: Parked,
    /// The bytes of stack that the programs which made tail calls hold.
    pub beneath: Value,
    /// Ends a packet. Takes the verdict.
    pub finish: Block,
    /// Ends a packet whose fault has been recorded.
    pub abort: Block,
    /// Returns with a fault that the session describes.
    pub unwind: Block,
    /// What a store split into cells, so that a load of those same cells need not rebuild it.
    pub wholes: HashMap<Vec<(u32, Value)>, Value>,
    pub held: Held,
    /// Returns from a failed check. Takes the site and the pointer.
    fault: Block,
    /// That of every call to Rust.
    pub signature: SigRef,
    /// Only in a scout.
    pub route: Option<&'a Route>,
    pub shadow: Option<Shadow<'a>>,
    variables: HashMap<Var, Variable>,
}

impl Translator<'_> {
    pub(super) fn translate(
        function: &mut Function,
        target: TargetFrontendConfig,
        analysis: &Analysis<'_>,
        plan: &Plan,
        fuel: u32,
        form: Form,
        route: Option<&Route>,
    ) {
        let mut context = FunctionBuilderContext::new();
        let mut b = FunctionBuilder::new(function, &mut context);
        let [entry, packet, finish, abort, fault, unwind] = [(); 6].map(|()| b.create_block());
        let inputs = match form {
            Form::Batch => start_batch(&mut b, target, entry, packet),
            Form::Target { .. } => tail_call::start_target(&mut b, entry),
        };
        let parked = Parked::new(&mut b, &inputs, form);
        let first = b.block_params(entry)[1].into();
        b.ins().jump(packet, (form == Form::Batch).then_some(&first));
        let Inputs { arena, frame, worker, tail_calls, beneath, .. } = inputs;

        let is_wanted = |id| analysis.entry(id).is_some() && route.is_none_or(|it| it.passes(id));
        let ids = 0..analysis.graph.blocks.len();
        let mut translator = Translator {
            blocks: ids.map(|id| is_wanted(id).then(|| b.create_block())).collect(),
            signature: b.import_signature(call::signature(target.default_call_conv)),
            route,
            shadow: analysis
                .tracking()
                .filter(|_| route.is_none())
                .map(|it| Shadow::new(&mut b, it)),
            wholes: HashMap::new(),
            held: Held::default(),
            variables: HashMap::new(),
            b,
            analysis,
            plan,
            form,
            arena,
            frame,
            worker,
            parked,
            beneath,
            finish,
            abort,
            unwind,
            fault,
        };
        translator.b.switch_to_block(packet);
        translator.set(Var::TailCalls, tail_calls);
        let no = translator.constant(0);
        translator.set(Var::Lingers, no);
        translator.program(fuel);
        translator.fault_paths();
        match form {
            Form::Batch => translator.next_packet(packet, translator.b.block_params(entry)[2]),
            Form::Target { .. } => translator.return_verdict(),
        }
        translator.b.seal_all_blocks();
        translator.b.finalize(target);
    }

    fn fault_paths(&mut self) {
        let [site, pointer] = [(); 2].map(|()| self.b.append_block_param(self.fault, I64));
        self.b.set_cold_block(self.fault);
        self.b.switch_to_block(self.fault);
        // Leaving, rather than calling, spares the hot path from keeping registers for a call.
        let session = self.rare(Rare::Session);
        self.write((session, offset_of!(Session<'_>, failed_site) as i32), 8, site);
        self.write((session, offset_of!(Session<'_>, failed_pointer) as i32), 8, pointer);
        self.b.ins().jump(self.unwind, &[]);

        self.b.set_cold_block(self.unwind);
        self.b.switch_to_block(self.unwind);
        let results = match self.form {
            Form::Batch => vec![self.frame],
            Form::Target { .. } => vec![self.constant(FAULTED); 2],
        };
        self.b.ins().return_(&results);

        if self.route.is_none() {
            self.b.set_cold_block(self.abort);
        }
        self.b.switch_to_block(self.abort);
        if self.form == Form::Batch {
            let aborted = self.b.ins().iconst(I32, 0);
            self.b.ins().jump(self.finish, &[aborted.into()]);
        } else {
            let recorded = self.constant(Site::RECORDED.0);
            self.b.ins().jump(self.fault, &[recorded.into(); 2]);
        }
    }

    fn return_verdict(&mut self) {
        let verdict = self.b.append_block_param(self.finish, I32);
        self.b.switch_to_block(self.finish);
        let results = [self.widen(verdict), self.get(Var::TailCalls)];
        self.b.ins().return_(&results);
    }

    fn next_packet(&mut self, packet: Block, end: Value) {
        let verdict = self.b.append_block_param(self.finish, I32);
        self.b.switch_to_block(self.finish);
        if self.route.is_none() {
            self.b.ins().store(MAPPED, verdict, self.frame, offset_of!(Frame, verdict) as i32);
            if self.plan.settles {
                self.settle();
            }
        }
        let next = self.b.ins().iadd_imm_s(self.frame, size_of::<Frame>() as i64);
        let more = self.b.ins().icmp(IntCC::NotEqual, next, end);
        let done = self.b.create_block();
        self.b.ins().brif(more, packet, &[next.into()], done, &[]);
        self.b.switch_to_block(done);
        self.b.ins().return_(&[end]);
    }

    fn settle(&mut self) {
        let (lingers, unsettled, settled) =
            (self.get(Var::Lingers), self.cold_block(), self.b.create_block());
        self.b.ins().brif(lingers, unsettled, &[], settled, &[]);
        self.enter(unsettled);
        let (session, service) = (self.rare(Rare::Session), runtime::settle as Service);
        self.call_host(service as usize, [session, self.frame, lingers, lingers]);
        self.b.ins().jump(settled, &[]);
        self.enter(settled);
    }

    pub(super) fn constant(&mut self, number: u64) -> Value {
        self.b.ins().iconst(I64, number as i64)
    }

    fn variable(&mut self, var: Var) -> Variable {
        *self.variables.entry(var).or_insert_with(|| self.b.declare_var(I64))
    }

    pub(super) fn get(&mut self, var: Var) -> Value {
        let variable = self.variable(var);
        self.b.use_var(variable)
    }

    pub(super) fn set(&mut self, var: Var, value: Value) {
        let variable = self.variable(var);
        self.b.def_var(variable, value);
    }

    pub(super) fn reg(&mut self, state: &State, reg: Reg) -> Value {
        if let Some(number) = state.reg(reg).constant() {
            self.constant(number)
        } else if reg == FRAME_POINTER {
            let start = self.stack_pointer(state.depth());
            self.b.ins().iadd_imm_s(start, i64::from(STACK_SIZE))
        } else {
            self.get(Var::register(reg, state.depth()))
        }
    }

    pub(super) fn operand(&mut self, state: &State, operand: Operand) -> Value {
        match operand {
            Operand::Reg(reg) => self.reg(state, reg),
            Operand::Imm(number) => self.constant(number),
        }
    }

    /// Puts a number into a register. A pointer's base is set afterwards.
    pub(super) fn set_reg(&mut self, depth: usize, reg: Reg, value: Value) {
        self.set(Var::register(reg, depth), value);
        if self.plan.bases {
            let none = self.constant(0);
            self.set(Var::base(reg, depth), none);
        }
    }

    pub(super) fn clear_regs(&mut self, depth: usize, regs: std::ops::Range<usize>) {
        let zero = self.constant(0);
        regs.for_each(|reg| self.set_reg(depth, reg as Reg, zero));
    }

    /// A program's pointer to the lowest byte of a stack frame.
    pub(super) fn stack_pointer(&mut self, depth: usize) -> Value {
        let stack = self.rare(Rare::Stack);
        let start = self.b.ins().iadd_imm_s(stack, depth as i64 * i64::from(STACK_SIZE));
        self.b.ins().imul_imm_s(start, pointer::TAGGER as i64)
    }

    /// A program's pointer to the map value at an arena address.
    pub(super) fn value_pointer(&mut self, addr: Value) -> Value {
        if self.plan.tags { self.b.ins().imul_imm_s(addr, pointer::TAGGER as i64) } else { addr }
    }

    /// Continues in a block that has all its predecessors.
    pub(super) fn enter(&mut self, block: Block) {
        self.b.seal_block(block);
        self.b.switch_to_block(block);
    }

    pub(super) fn cold_block(&mut self) -> Block {
        let block = self.b.create_block();
        self.b.set_cold_block(block);
        block
    }

    /// Goes on if `ok`, and to `otherwise` if not.
    pub(super) fn go_on_if(&mut self, ok: Value, otherwise: Block) {
        let next = self.b.create_block();
        self.b.ins().brif(ok, next, &[], otherwise, &[]);
        self.enter(next);
    }

    /// Faults unless `ok`. The runtime works out why from the site and the pointer.
    pub(super) fn require(&mut self, ok: Value, site: Site, pointer: Value) {
        if self.route.is_some() {
            return self.go_on_if(ok, self.abort);
        }
        let (next, failed) = (self.b.create_block(), self.cold_block());
        self.b.ins().brif(ok, next, &[], failed, &[]);
        self.enter(failed);
        let site = self.site(site);
        self.b.ins().jump(self.fault, &[site.into(), pointer.into()]);
        self.enter(next);
    }

    fn site(&mut self, site: Site) -> Value {
        let Form::Target { program } = self.form else { return self.constant(site.0) };
        self.b.ins().iadd_imm_s(self.beneath, site.in_target(program).0 as i64)
    }

    /// Calls the runtime, and ends the packet if that records a fault.
    pub(super) fn call(&mut self, service: Service, site: Site, argument: Value) -> Value {
        if self.route.is_some() {
            return self.give_up();
        }
        let (site, session) = (self.site(site), self.rare(Rare::Session));
        let result = self.call_host(service as usize, [session, self.frame, site, argument]);
        self.go_on_if(result, self.abort);
        result
    }
}

/// Starts `entry`, the first block of a batch loop.
fn start_batch(
    b: &mut FunctionBuilder<'_>,
    target: TargetFrontendConfig,
    entry: Block,
    packet: Block,
) -> Inputs {
    b.func.signature = Signature::new(target.default_call_conv);
    b.func.signature.params = vec![AbiParam::new(I64); PARAMS];
    b.func.signature.returns = vec![AbiParam::new(I64)];
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    let [arena, _, _, session, worker, stack] =
        std::array::from_fn::<_, PARAMS, _>(|i| b.block_params(entry)[i]);
    let (frame, zero) = (b.append_block_param(packet, I64), b.ins().iconst(I64, 0));
    Inputs { arena, frame, session, worker, stack, tail_calls: zero, beneath: zero }
}

fn own_depth(reg: Reg, depth: usize) -> usize {
    if SAVED.contains(&reg.into()) { depth } else { 0 }
}
