//! Both ends of a tail call.
//!
//! A target is a function of the frame, the session, the tail calls that the packet has made and
//! the bytes of stack beneath it. It returns the verdict or [`FAULTED`], and the new number of tail
//! calls. The caller names its target by a [`Symbol`], so a change to an array compiles no caller.

use std::mem::offset_of;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, Block, ExtFuncData, ExternalName, FuncRef, InstBuilder, SigRef, Signature, Value,
    condcodes::IntCC,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FunctionBuilder;
use xdplane_abi::map_type::Operation;

use super::function::{Form, Symbol};
use super::parked::Rare;
use super::runtime::{self, Session, Site};
use super::translator::{MAPPED, Translator, Var};
use crate::analysis::State;
use crate::dispatch::{LINKS_CHOICES, LONGEST_TABLE};
use crate::helpers::{TAIL_CALL, errno};
use crate::isa::SAVED;
use crate::limits::{MAX_TAIL_CALLS, STACK_SIZE};

/// No verdict. The session says what went wrong.
pub(super) const FAULTED: u64 = 1 << 32;

const TARGET_PARAMS: usize = 4;

/// What the code for a packet starts from.
pub(super) struct Inputs {
    pub arena: Value,
    pub frame: Value,
    pub session: Value,
    pub worker: Value,
    pub stack: Value,
    pub tail_calls: Value,
    pub beneath: Value,
}

enum Callee {
    Linked(Symbol),
    At(Value),
}

/// All arguments are in registers, so a target need not know of those that a choice takes.
fn signature(params: usize) -> Signature {
    let mut signature = Signature::new(CallConv::Tail);
    signature.params = vec![AbiParam::new(I64); params];
    signature.returns = vec![AbiParam::new(I64); 2];
    signature
}

/// Starts `entry`, the first block of a target.
pub(super) fn start_target(b: &mut FunctionBuilder<'_>, entry: Block) -> Inputs {
    b.func.signature = signature(TARGET_PARAMS);
    b.append_block_params_for_function_params(entry);
    b.switch_to_block(entry);
    let [frame, session, tail_calls, beneath] =
        std::array::from_fn::<_, TARGET_PARAMS, _>(|i| b.block_params(entry)[i]);
    // These flags let Cranelift drop what the program does not use.
    let unchanging = MAPPED.with_readonly().with_can_move();
    let [arena, worker, bottom] = [
        offset_of!(Session<'_>, arena),
        offset_of!(Session<'_>, worker),
        offset_of!(Session<'_>, stack),
    ]
    .map(|offset| b.ins().load(I64, unchanging, session, offset as i32));
    let stack = b.ins().iadd(bottom, beneath);
    Inputs { arena, frame, session, worker, stack, tail_calls, beneath }
}

impl Translator<'_> {
    /// Goes to `returned` with the target's verdict in r0, unless the target can return for us.
    /// Continues where the call is not made.
    pub(super) fn tail_call(&mut self, state: &State, site: Site, returned: Block) {
        let (depth, not_made) = (state.depth(), self.cold_block());
        let (callee, choice) = self.find_target(state, site, not_made);
        let made = self.get(Var::TailCalls);
        let allowed =
            self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, made, i64::from(MAX_TAIL_CALLS));
        self.go_on_if(allowed, not_made);

        let made = self.b.ins().iadd_imm_s(made, 1);
        let own = (depth as i64 + 1) * i64::from(STACK_SIZE);
        let beneath = self.b.ins().iadd_imm_s(self.beneath, own);
        let args = [vec![self.frame, self.rare(Rare::Session), made, beneath], choice].concat();
        if depth == 0 && self.form != Form::Batch {
            self.jump_to_target(callee, &args);
        } else {
            let verdict = self.call_target(callee, &args);
            self.set_reg(depth, 0, verdict);
            self.b.ins().jump(returned, &[]);
        }

        self.enter(not_made);
        let error = self.constant(errno::NO_ENTRY);
        self.set_reg(depth, 0, error);
        self.clear_regs(depth, 1..SAVED.start);
    }

    /// Returns what to call, and any arguments that a choice takes. An empty slot goes to `empty`.
    fn find_target(&mut self, state: &State, site: Site, empty: Block) -> (Callee, Vec<Value>) {
        match (self.certain_array(state), state.reg(3).constant()) {
            (Some((array, _)), Some(index)) => {
                let slot = Symbol::Slot(array, index as u32);
                let address = self.address_of(slot);
                self.go_on_if(address, empty);
                (Callee::Linked(slot), Vec::new())
            }
            (Some((array, len)), None) if len <= LONGEST_TABLE => {
                let (index, address) = self.read_table(state, array, len, empty);
                match LINKS_CHOICES {
                    true => (Callee::Linked(Symbol::Choice(array)), vec![index, address]),
                    false => (Callee::At(address), Vec::new()),
                }
            }
            _ => {
                let args = self.helper_arguments(state, &TAIL_CALL);
                let address = self.call(runtime::find_target, site, args);
                let found =
                    self.b.ins().icmp_imm_u(IntCC::NotEqual, address, runtime::EMPTY as i64);
                self.go_on_if(found, empty);
                (Callee::At(address), Vec::new())
            }
        }
    }

    /// The program array and its length, if the context and the array need no check.
    fn certain_array(&self, state: &State) -> Option<(u32, u32)> {
        let index = state.map_shape(&TAIL_CALL).filter(|_| self.has_context(state))?.1?;
        let array = self.analysis.environment.map(index)?;
        array.allows(Operation::TailCall).then(|| (index, array.definition().max_entries))
    }

    /// The table is outside the arena, so the index is checked whatever the analysis says of it.
    fn read_table(&mut self, state: &State, array: u32, len: u32, empty: Block) -> (Value, Value) {
        let index = self.reg(state, 3);
        let index = self.truncate(index, 32);
        if self.possible_bits(index) >= len.into() {
            let exists = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, index, i64::from(len));
            self.go_on_if(exists, empty);
        }
        let (table, offset) =
            (self.address_of(Symbol::Table(array)), self.b.ins().ishl_imm_u(index, 3));
        let entry = self.b.ins().iadd(table, offset);
        let address = self.read((entry, 0), 8);
        self.go_on_if(address, empty);
        (index, address)
    }

    fn jump_to_target(&mut self, callee: Callee, args: &[Value]) {
        let signature = self.b.import_signature(signature(args.len()));
        match callee {
            Callee::Linked(symbol) => {
                let function = self.import(symbol, signature, true);
                self.b.ins().return_call(function, args)
            }
            Callee::At(address) => self.b.ins().return_call_indirect(signature, address, args),
        };
    }

    fn call_target(&mut self, callee: Callee, args: &[Value]) -> Value {
        let signature = self.b.import_signature(signature(args.len()));
        let call = match callee {
            Callee::Linked(symbol) => {
                let function = self.import(symbol, signature, true);
                self.b.ins().call(function, args)
            }
            Callee::At(address) => self.b.ins().call_indirect(signature, address, args),
        };
        let [verdict, made] = [0, 1].map(|i| self.b.inst_results(call)[i]);
        self.set(Var::TailCalls, made);
        let high = self.b.ins().ushr_imm_u(verdict, 32);
        let is_verdict = self.b.ins().icmp_imm_u(IntCC::Equal, high, 0);
        self.go_on_if(is_verdict, self.unwind);
        verdict
    }

    fn address_of(&mut self, symbol: Symbol) -> Value {
        let signature = self.b.import_signature(signature(TARGET_PARAMS));
        let function = self.import(symbol, signature, false);
        self.b.ins().func_addr(I64, function)
    }

    /// A `colocated` function is reached by a relative branch, and any other by its address.
    fn import(&mut self, symbol: Symbol, signature: SigRef, colocated: bool) -> FuncRef {
        let name = ExternalName::User(self.b.func.declare_imported_user_function(symbol.name()));
        self.b.import_function(ExtFuncData { name, signature, colocated, patchable: false })
    }
}
