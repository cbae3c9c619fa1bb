//! Calls from generated code to Rust.
//!
//! A call that may change registers makes Cranelift keep values in memory throughout the batch
//! loop, on the paths with no call too. So on x86-64 calls go through a stub that saves them.

#![allow(unsafe_code)]

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, InstBuilder, SigRef, Signature, StackSlot, StackSlotData, StackSlotKind, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::FunctionBuilder;

use super::translator::{MAPPED, Translator};

const ARGUMENTS: usize = 4;

/// What all of a function's calls share.
#[derive(Clone, Copy)]
pub(super) struct Calling {
    signature: SigRef,
    /// For the stub: the callee, which its result replaces, and then the arguments.
    record: StackSlot,
}

impl Calling {
    pub(super) fn new(b: &mut FunctionBuilder<'_>, host: CallConv) -> Self {
        let words = |count| vec![AbiParam::new(I64); count];
        let (call_conv, params, returns) = match STUB {
            Some(_) => (CallConv::PreserveAll, words(1), words(0)),
            None => (host, words(ARGUMENTS), words(1)),
        };
        let signature = b.import_signature(Signature { params, returns, call_conv });
        Self { signature, record: words_on_stack(b, 1 + ARGUMENTS) }
    }
}

/// Room on the host's stack.
pub(super) fn words_on_stack(b: &mut FunctionBuilder<'_>, count: usize) -> StackSlot {
    b.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, 8 * count as u32, 3))
}

impl Translator<'_> {
    /// Calls the `extern "C"` function at an address. Its arguments and result are whole words.
    pub(super) fn call_host(&mut self, function: usize, args: [Value; ARGUMENTS]) -> Value {
        let (Calling { signature, record }, callee) =
            (self.calling, self.constant(function as u64));
        let Some(stub) = STUB else {
            let call = self.b.ins().call_indirect(signature, callee, &args);
            return self.b.inst_results(call)[0];
        };
        let record = self.put_on_stack(record, &[&[callee], &args[..]].concat());
        let stub = self.constant(stub as usize as u64);
        self.b.ins().call_indirect(signature, stub, &[record]);
        self.read((record, 0), 8)
    }

    /// Returns their host address.
    pub(super) fn put_on_stack(&mut self, slot: StackSlot, words: &[Value]) -> Value {
        let start = self.b.ins().stack_addr(I64, slot, 0);
        for (offset, &word) in (0..).step_by(8).zip(words) {
            self.b.ins().store(MAPPED, word, start, offset);
        }
        start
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
