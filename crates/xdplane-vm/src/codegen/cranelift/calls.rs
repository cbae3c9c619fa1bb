//! Calls from generated code to Rust.
//!
//! A call that may change registers makes Cranelift keep values in memory throughout the batch loop,
//! even on the paths with no call. So on x86-64 calls go through a stub that saves them.

#![allow(unsafe_code)]

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, Signature};
use cranelift_codegen::isa::CallConv;
use xdplane_abi::map_type::Operation;

use super::entry::Invariant;
use super::lowering::Lowering;
use super::memory::MAPPED;
use crate::codegen::map_calls;
use crate::codegen::services::{self, HELPER_ARGUMENTS};
use crate::ir::{Function, Service, Site, Value};

const ARGUMENTS: usize = 4;
/// The stub's record: the callee, which its result replaces, and then the arguments.
const RECORD_WORDS: usize = 1 + ARGUMENTS;

/// The room for the record, and for the longest list of words that a call hands over.
pub(super) fn scratch_words(function: &Function) -> u32 {
    let lengths = function.insts().filter(|inst| inst.op.is_call()).map(|inst| inst.args.len());
    (RECORD_WORDS + lengths.fold(HELPER_ARGUMENTS, usize::max)) as u32
}

pub(super) fn signature(host: CallConv) -> Signature {
    let words = |count| vec![AbiParam::new(I64); count];
    match STUB {
        Some(_) => {
            Signature { params: words(1), returns: words(0), call_conv: CallConv::PreserveAll }
        }
        None => Signature { params: words(ARGUMENTS), returns: words(1), call_conv: host },
    }
}

impl Lowering<'_> {
    pub(super) fn call_helper(&mut self, site: Site, args: &[Value]) -> clif::Value {
        let mut words = self.words(args);
        words.resize(HELPER_ARGUMENTS, self.constant(0));
        let words = self.hand_over(&words);
        self.call_checked(services::call_helper, site, words);
        self.load_at((words, 0), 8)
    }

    /// A single argument is passed as it is, and several by their address.
    pub(super) fn call_service(
        &mut self,
        service: Service,
        site: Site,
        args: &[Value],
    ) -> clif::Value {
        let argument = match &self.words(args)[..] {
            [] => self.constant(0),
            &[only] => only,
            words => self.hand_over(words),
        };
        self.call_checked(services::function(service), site, argument)
    }

    pub(super) fn call_map(&mut self, operation: Operation, args: &[Value]) -> clif::Value {
        let words = self.words(args);
        let (mut value, key) = (words[1], self.hand_over(&words[3..]));
        if operation == Operation::Update {
            let (addr, worker) = (self.low_half(value), self.invariant(Invariant::Worker));
            let worker = self.cursor.ins().ishl_imm_u(worker, 32);
            value = self.cursor.ins().bor(addr, worker);
        }
        self.call(map_calls::function(operation) as usize, [words[0], key, value, words[2]])
    }

    /// Ends the packet if the callee records a fault.
    fn call_checked(
        &mut self,
        callee: services::Function,
        site: Site,
        argument: clif::Value,
    ) -> clif::Value {
        let (site, session) = (self.site(site), self.invariant(Invariant::Session));
        let result = self.call(callee as usize, [session, self.entry.frame, site, argument]);
        self.guard(result, self.entry.abort, |_| {});
        result
    }

    /// Calls the `extern "C"` function at an address. Its arguments and result are whole words.
    fn call(&mut self, function: usize, args: [clif::Value; ARGUMENTS]) -> clif::Value {
        let callee = self.constant(function as u64);
        let Some(stub) = STUB else {
            let call = self.cursor.ins().call_indirect(self.entry.signature, callee, &args);
            return self.cursor.func.dfg.first_result(call);
        };
        let record = self.fill_scratch(0, &[&[callee], &args[..]].concat());
        let stub = self.constant(stub as usize as u64);
        self.cursor.ins().call_indirect(self.entry.signature, stub, &[record]);
        self.load_at((record, 0), 8)
    }

    /// Puts words where the next call can read them, and returns their host address.
    fn hand_over(&mut self, words: &[clif::Value]) -> clif::Value {
        self.fill_scratch(RECORD_WORDS, words)
    }

    fn fill_scratch(&mut self, first: usize, words: &[clif::Value]) -> clif::Value {
        let scratch = self.invariant(Invariant::Scratch);
        for (index, &word) in (first as i32..).zip(words) {
            self.cursor.ins().store(MAPPED, word, scratch, 8 * index);
        }
        self.cursor.ins().iadd_imm_s(scratch, 8 * first as i64)
    }
}

const STUB: Option<unsafe extern "C" fn(*mut u64)> = cfg_select! {
    all(target_arch = "x86_64", unix) => Some(keeping_registers),
    _ => None,
};

/// Makes the call that `record` describes. It does not keep vector registers, in which generated
/// code holds nothing across a call.
///
/// # Safety
/// The callee must accept the arguments.
#[cfg(all(target_arch = "x86_64", unix))]
// SAFETY: it returns with the stack and every general register as they were. Nine pushes and the
// return address leave the stack aligned for the call.
#[unsafe(naked)]
unsafe extern "C" fn keeping_registers(record: *mut u64) {
    std::arch::naked_asm!(
        "push rax; push rcx; push rdx; push rsi; push r8; push r9; push r10; push r11; push rdi",
        "mov rax, [rdi]",
        "mov rsi, [rdi + 16]; mov rdx, [rdi + 24]; mov rcx, [rdi + 32]; mov rdi, [rdi + 8]",
        "call rax",
        "pop rdi",
        "mov [rdi], rax",
        "pop r11; pop r10; pop r9; pop r8; pop rsi; pop rdx; pop rcx; pop rax",
        "ret",
    )
}
