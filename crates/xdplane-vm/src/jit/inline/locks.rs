//! Taking a spin lock that is free, and releasing the one that is held.

use std::mem::offset_of;

use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{InstBuilder, Value, condcodes::IntCC};
use xdplane_maps::spin_lock;

use super::Call;
use crate::Cpu;
use crate::analysis::Access;
use crate::isa::{Place, Touch};
use crate::jit::function::Form;
use crate::jit::memory::Address;
use crate::jit::runtime::Session;
use crate::jit::translator::{MAPPED, Translator, Var};

const LOCK: Place = Place { base: 1, offset: 0, size: spin_lock::SIZE };
/// In [`Var::Lingers`]. Unlocking clears it, so that the packet needs no settling.
const HOLDS_LOCK: i64 = 2;

impl Translator<'_> {
    pub(super) fn lock(&mut self, call: Call<'_>) -> Option<Value> {
        let (addr, word) = self.lock_word(call)?;
        Some(self.unless_unusual(call, |this, otherwise| {
            let cpu = this.cpu();
            let held = this.read((cpu, offset_of!(Cpu, lock) as i32), 4);
            let holds_none = this.b.ins().icmp_imm_u(IntCC::Equal, held, 0);
            this.go_on_if(holds_none, otherwise);
            let one = this.b.ins().iconst(I32, 1);
            let is_alone = this.analysis.environment.is_alone();
            let old = if is_alone {
                this.read(word, LOCK.size)
            } else {
                let (address, zero) = (this.aligned(word, LOCK.size), this.b.ins().iconst(I32, 0));
                this.b.ins().atomic_cas(MAPPED, address, zero, one)
            };
            let was_free = this.b.ins().icmp_imm_u(IntCC::Equal, old, 0);
            this.go_on_if(was_free, otherwise);
            if is_alone {
                this.b.ins().store(MAPPED, one, word.0, word.1);
            }
            this.note_lock(call, cpu, addr);
        }))
    }

    pub(super) fn unlock(&mut self, call: Call<'_>) -> Option<Value> {
        let (addr, word) = self.lock_word(call)?;
        let held = (self.cpu(), offset_of!(Cpu, lock) as i32);
        let holds = self.read(held, 4);
        let holds_it = self.b.ins().icmp(IntCC::Equal, holds, addr);
        Some(self.usually(call, &[holds_it], |this| {
            let zero = this.b.ins().iconst(I32, 0);
            this.b.ins().store(MAPPED, zero, held.0, held.1);
            // x86-64 keeps stores in order, and Cranelift would add a fence there.
            if cfg!(target_arch = "x86_64") || this.analysis.environment.is_alone() {
                this.b.ins().store(MAPPED, zero, word.0, word.1);
            } else {
                let address = this.aligned(word, LOCK.size);
                this.b.ins().atomic_store(MAPPED, zero, address);
            }
            let lingers = this.get(Var::Lingers);
            let lingers = this.b.ins().band_imm_s(lingers, !HOLDS_LOCK);
            this.set(Var::Lingers, lingers);
        }))
    }

    /// The lock's address in the arena and on the host, if it needs no check.
    fn lock_word(&mut self, call: Call<'_>) -> Option<(Value, Address)> {
        let access = call.state.access(LOCK, Touch::Atomic);
        matches!(access, Access::Global { .. } | Access::Proven { unless_null: false }).then(|| {
            let pointer = self.reg(call.state, LOCK.base);
            (self.truncate(pointer, 32), self.in_arena(pointer, 0))
        })
    }

    /// For the fault, should the packet end with the lock held.
    fn note_lock(&mut self, call: Call<'_>, cpu: Value, addr: Value) {
        let program = match self.form {
            Form::Target { program } => self.constant(program.into()),
            Form::Batch => self.session_field(offset_of!(Session<'_>, program)),
        };
        let pc = self.constant(call.site.pc() as u64);
        self.write((cpu, offset_of!(Cpu, lock) as i32), 4, addr);
        self.write((cpu, offset_of!(Cpu, locked_at.program) as i32), 4, program);
        self.write((cpu, offset_of!(Cpu, locked_at.pc) as i32), size_of::<usize>() as u32, pc);
        let lingers = self.get(Var::Lingers);
        let lingers = self.b.ins().bor_imm_u(lingers, HOLDS_LOCK);
        self.set(Var::Lingers, lingers);
    }
}
