//! The calling convention of tail calls.
//!
//! A target takes the frame, the session, the number of tail calls that the packet has made, and the
//! bytes of stack beneath it. It returns the verdict or [`FAULTED`], and the new number of tail calls.

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    self as clif, AbiParam, ExtFuncData, ExternalName, FuncRef, InstBuilder,
};
use cranelift_codegen::ir::{SigRef, Signature, UserExternalName, condcodes::IntCC};
use cranelift_codegen::isa::CallConv;

use super::entry::Invariant;
use super::lowering::Lowering;
use crate::ir::{Symbol, Value};

/// No verdict. The session says what went wrong.
pub(super) const FAULTED: u64 = 1 << 32;

pub(super) const PARAMETERS: usize = 4;

/// All arguments are in registers, so a target need not know of the two more that a [`Symbol::Choice`] takes.
pub(super) fn signature(parameters: usize) -> Signature {
    let words = |count| vec![AbiParam::new(I64); count];
    Signature { params: words(parameters), returns: words(2), call_conv: CallConv::Tail }
}

enum Callee {
    Linked(FuncRef),
    At(SigRef, clif::Value),
}

impl Lowering<'_> {
    pub(super) fn tail_call(&mut self, symbol: Option<Symbol>, args: &[Value]) -> clif::Value {
        let call = match self.prepare(symbol, args) {
            (Callee::Linked(function), args) => self.cursor.ins().call(function, &args),
            (Callee::At(signature, address), args) => {
                self.cursor.ins().call_indirect(signature, address, &args)
            }
        };
        let verdict = self.cursor.func.dfg.first_result(call);
        let high = self.cursor.ins().ushr_imm_u(verdict, 32);
        let is_verdict = self.cursor.ins().icmp_imm_u(IntCC::Equal, high, 0);
        self.guard(is_verdict, self.entry.unwind, |_| {});
        verdict
    }

    pub(super) fn tail_call_count(&mut self, tail_call: Value) -> clif::Value {
        let (verdict, dfg) = (self.word(tail_call), &self.cursor.func.dfg);
        dfg.inst_results(dfg.value_def(verdict).unwrap_inst())[1]
    }

    pub(super) fn tail_jump(&mut self, symbol: Option<Symbol>, args: &[Value]) {
        match self.prepare(symbol, args) {
            (Callee::Linked(function), args) => self.cursor.ins().return_call(function, &args),
            (Callee::At(signature, address), args) => {
                self.cursor.ins().return_call_indirect(signature, address, &args)
            }
        };
    }

    fn prepare(&mut self, symbol: Option<Symbol>, args: &[Value]) -> (Callee, Vec<clif::Value>) {
        let mut args =
            [vec![self.entry.frame, self.invariant(Invariant::Session)], self.words(args)].concat();
        let callee = match symbol {
            Some(symbol) => Callee::Linked(self.import(symbol, args.len(), true)),
            None => Callee::At(
                self.cursor.func.import_signature(signature(PARAMETERS)),
                args.remove(PARAMETERS),
            ),
        };
        (callee, args)
    }

    pub(super) fn address_of(&mut self, symbol: Symbol) -> clif::Value {
        let function = self.import(symbol, PARAMETERS, false);
        self.cursor.ins().func_addr(I64, function)
    }

    /// A `colocated` function is reached by a relative branch, and any other by its address.
    fn import(&mut self, symbol: Symbol, parameters: usize, colocated: bool) -> FuncRef {
        let (kind, array, index) = match symbol {
            Symbol::Slot(array, index) => (0, array, index),
            Symbol::Table(array) => (1, array, 0),
            Symbol::Choice(array) => (2, array, 0),
        };
        let function = &mut *self.cursor.func;
        let name = function
            .declare_imported_user_function(UserExternalName::new(array << 2 | kind, index));
        let (name, signature) =
            (ExternalName::User(name), function.import_signature(signature(parameters)));
        function.import_function(ExtFuncData { name, signature, colocated, patchable: false })
    }
}

/// The inverse of what `import` does.
pub(super) fn symbol_named(name: &UserExternalName) -> Symbol {
    let array = name.namespace >> 2;
    match name.namespace & 3 {
        0 => Symbol::Slot(array, name.index),
        1 => Symbol::Table(array),
        _ => Symbol::Choice(array),
    }
}
