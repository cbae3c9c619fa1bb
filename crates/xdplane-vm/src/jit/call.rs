//! Calls from generated code to Rust.
//!
//! A call that may change registers makes Cranelift keep values in memory throughout the batch
//! loop, on the paths with no call too. So on x86-64 calls go through a stub that saves them.

#![allow(unsafe_code)]

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{AbiParam, InstBuilder, Signature, Value};
use cranelift_codegen::isa::CallConv;

use super::parked::Rare;
use super::plan::MOST_FLUSHED;
use super::translator::Translator;

const ARGUMENTS: usize = 4;
/// For the stub: the callee, which its result replaces, and then the arguments.
const RECORD_WORDS: usize = 1 + ARGUMENTS;
/// The record, and then a helper's arguments or a key.
pub(super) const SCRATCH_WORDS: usize = RECORD_WORDS + MOST_FLUSHED / 8;

pub(super) fn signature(host: CallConv) -> Signature {
    let words = |count| vec![AbiParam::new(I64); count];
    match STUB {
        Some(_) => {
            Signature { params: words(1), returns: words(0), call_conv: CallConv::PreserveAll }
        }
        None => Signature { params: words(ARGUMENTS), returns: words(1), call_conv: host },
    }
}

impl Translator<'_> {
    /// Calls the `extern "C"` function at an address. Its arguments and result are whole words.
    pub(super) fn call_host(&mut self, function: usize, args: [Value; ARGUMENTS]) -> Value {
        let callee = self.constant(function as u64);
        let Some(stub) = STUB else {
            let call = self.b.ins().call_indirect(self.signature, callee, &args);
            return self.b.inst_results(call)[0];
        };
        let record = self.fill_scratch(0, &[&[callee], &args[..]].concat());
        let stub = self.constant(stub as usize as u64);
        self.b.ins().call_indirect(self.signature, stub, &[record]);
        self.read((record, 0), 8)
    }

    /// Puts words where the next call can read them, and returns their host address.
    pub(super) fn hand_over(&mut self, words: &[Value]) -> Value {
        self.fill_scratch(RECORD_WORDS, words)
    }

    fn fill_scratch(&mut self, first: usize, words: &[Value]) -> Value {
        assert!(first + words.len() <= SCRATCH_WORDS);
        let scratch = self.rare(Rare::Scratch);
        for (index, &word) in (first as i32..).zip(words) {
            self.write((scratch, 8 * index), 8, word);
        }
        self.b.ins().iadd_imm_s(scratch, 8 * first as i64)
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
