//! `bpf_csum_diff` over a few bytes whose place is certain.

use cranelift_codegen::ir::{InstBuilder, Value};

use super::{Call, buffer};
use crate::isa::{Place, mask};
use crate::jit::memory::is_certain;
use crate::jit::translator::Translator;

impl Translator<'_> {
    /// In the steps of `helpers::checksum`, which decide between the two zeroes.
    pub(super) fn checksum_difference(&mut self, call: Call<'_>) -> Option<Value> {
        let [from, to] = [buffer(call.state, 1)?, buffer(call.state, 3)?];
        if [from, to].iter().any(|&part| part.size > 0 && !is_certain(call.state, part)) {
            return None;
        }
        let seed = self.reg(call.state, 5);
        let seed = self.truncate(seed, 32);
        let not = |this: &mut Self, sum| this.b.ins().bxor_imm_u(sum, mask(32) as i64);
        let sum = match (from.size, to.size) {
            (0, _) => self.sum(call, to, seed),
            (_, 0) => {
                let seed = not(self, seed);
                let sum = self.sum(call, from, seed);
                not(self, sum)
            }
            _ => {
                let zero = self.constant(0);
                let (added, removed) = (self.sum(call, to, seed), self.sum(call, from, zero));
                let removed = not(self, removed);
                let both = self.b.ins().iadd(added, removed);
                self.add_carries(both, 32)
            }
        };
        Some(self.add_carries(sum, 16))
    }

    fn sum(&mut self, call: Call<'_>, bytes: Place, seed: Value) -> Value {
        let mut sum = seed;
        // Headers are written in fields of up to 4 bytes, and a wider load would wait for those.
        for offset in (0..bytes.size).step_by(4) {
            let part = Place { offset: offset as i16, size: (bytes.size - offset).min(4), ..bytes };
            let part = self.words(call.state, call.site, part)[0];
            sum = self.b.ins().iadd(sum, part);
        }
        self.add_carries(sum, 32)
    }

    /// Folds a sum of up to twice `bits` bits to `bits`.
    fn add_carries(&mut self, sum: Value, bits: u32) -> Value {
        (0..2).fold(sum, |sum, _| {
            let carries = self.b.ins().ushr_imm_u(sum, i64::from(bits));
            let low = self.truncate(sum, bits);
            self.b.ins().iadd(low, carries)
        })
    }
}
