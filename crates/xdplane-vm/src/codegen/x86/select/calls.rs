//! Calls to Rust, and tail calls.
//!
//! The target of a tail call finds the frame and the arena where they always are. It takes the session
//! in rsi, the number of tail calls that the packet has made in rdx, and the bytes of stack beneath it
//! in rcx. It returns the verdict or [`FAULTED`] in rax, and the new number of tail calls in rdx.

use xdplane_abi::map_type::Operation;

use super::Selector;
use crate::codegen::x86::code::{Exit, Fixed, Operand, Source};
use crate::codegen::x86::encode::Immediate;
use crate::codegen::x86::opcodes::{self, Basic, Condition};
use crate::codegen::x86::operands::{FRAME, R8, R9, RAX, RCX, RDI, RDX, RSI, RSP, Reg, RegSet};
use crate::codegen::{map_calls, services};
use crate::ir::{Input, Inst, Service, Site, Symbol, Value};
use crate::isa::{AluOp, Cond};

impl Selector<'_> {
    pub(super) fn call_helper(&mut self, inst: &Inst) -> Reg {
        let words = self.hand_over(&inst.args);
        self.call_checked(services::call_helper, inst.site, words);
        self.define(opcodes::MOV.wide(true), Operand::Memory(RSP.plus(0)))
    }

    /// A single argument is passed as it is, and several by their address.
    pub(super) fn call_service(&mut self, service: Service, inst: &Inst) -> Reg {
        let argument = match inst.args[..] {
            [] => Source::Constant(0),
            [only] => self.source(only),
            _ => self.hand_over(&inst.args),
        };
        self.call_checked(services::function(service), inst.site, argument)
    }

    pub(super) fn call_map(&mut self, operation: Operation, args: &[Value]) -> Reg {
        let (key, mut value) = (self.hand_over(&args[3..]), self.source(args[1]));
        if operation == Operation::Update {
            let (pointer, worker) = (self.reg(args[1]), self.input(Input::Worker));
            let (addr, worker) =
                (self.low_half(pointer), self.shift_by(AluOp::Shl, true, worker, 32));
            value =
                Source::Reg(self.update(Basic::Or.opcode().wide(true), addr, Operand::Any(worker)));
        }
        let args = [self.source(args[0]), key, value, self.source(args[2])];
        self.call(map_calls::function(operation) as usize, args)
    }

    /// Ends the packet if the callee records a fault.
    fn call_checked(&mut self, callee: services::Function, site: Site, argument: Source) -> Reg {
        let args = [Source::Reg(self.entry.session), Source::Reg(FRAME), self.site(site), argument];
        let result = self.call(callee as usize, args);
        self.test_reg(result, true);
        self.guard(Condition::of(Cond::Ne), Self::abort);
        result
    }

    /// Calls the `extern "C"` function at an address. Its arguments and result are whole words.
    fn call(&mut self, function: usize, args: [Source; 4]) -> Reg {
        let (callee, result) = (self.in_pool(&function.to_le_bytes()), self.new_reg());
        let inputs = args.into_iter().zip([RDI, RSI, RDX, RCX]).collect();
        let fixed = Fixed { inputs, outputs: vec![(result, RAX)], clobbered: RegSet::CALLER_SAVED };
        let (opcode, digit) = opcodes::CALL_INDIRECT;
        self.pair(opcode, Operand::Digit(digit), Operand::Memory(callee)).fixed =
            Some(fixed.into());
        result
    }

    /// Puts words at the bottom of the host's stack, and returns their address.
    fn hand_over(&mut self, words: &[Value]) -> Source {
        (0..)
            .step_by(8)
            .zip(words)
            .for_each(|(at, &word)| self.store_value((RSP.plus(at), 8), word));
        Source::Reg(RSP)
    }

    pub(super) fn address_of(&mut self, symbol: Symbol) -> Reg {
        let result = self.new_reg();
        self.pair(opcodes::MOV_IMMEDIATE.wide(true), Operand::None, Operand::Def(result))
            .immediate = Immediate::Symbol(symbol);
        result
    }

    fn tail_call_inputs(&mut self, args: &[Value]) -> Vec<(Source, Reg)> {
        let regs: &[_] = if args.len() == 4 { &[RDX, RCX, R8, R9] } else { &[RDX, RCX, R9] };
        let session = (Source::Reg(self.entry.session), RSI);
        args.iter().zip(regs).map(|(&arg, &reg)| (self.source(arg), reg)).chain([session]).collect()
    }

    pub(super) fn tail_call(&mut self, symbol: Option<Symbol>, args: &[Value]) -> Reg {
        let (inputs, verdict, count) =
            (self.tail_call_inputs(args), self.new_reg(), self.new_reg());
        let (opcode, digit) = opcodes::CALL_INDIRECT;
        let call = match symbol {
            Some(_) => self.emit(opcodes::CALL, [Operand::None; 3]),
            None => self.pair(opcode, Operand::Digit(digit), Operand::Use(R9)),
        };
        call.immediate = symbol.map_or(Immediate::None, Immediate::Symbol);
        call.fixed = Some(
            Fixed { inputs, outputs: vec![(verdict, RAX), (count, RDX)], clobbered: RegSet::ALL }
                .into(),
        );
        self.test_reg(verdict, true);
        self.guard(Condition::of(Cond::SignedGe), |this| this.jump(this.entry.unwind));
        verdict
    }

    pub(super) fn tail_jump(&mut self, symbol: Option<Symbol>, args: &[Value]) {
        let inputs = self.tail_call_inputs(args);
        self.fix(Fixed { inputs, ..Fixed::default() });
        self.end(Exit::TailJump(symbol));
    }

    pub(super) fn return_from_target(&mut self, [verdict, count]: [Source; 2]) {
        self.fix(Fixed { inputs: vec![(verdict, RAX), (count, RDX)], ..Fixed::default() });
        self.end(Exit::Return);
    }
}

/// No verdict. The session says what went wrong.
pub(super) const FAULTED: u64 = u64::MAX;
