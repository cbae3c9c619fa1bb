//! Fits the copies of a per-CPU value to another number of workers, and keeps their totals.

use super::integer::Bits;
use super::{Form, Layout, Part, Role, Shape, show};
use crate::btf::Kind;

impl Layout {
    /// Copy `n` goes to worker `n % workers`, and a worker without one gets zero.
    pub fn fit(&self, copies: &[u8], workers: usize) -> Vec<u8> {
        let size = self.size();
        let (kept, surplus) = copies.split_at(copies.len().min(size * workers));
        let mut fitted = kept.to_vec();
        fitted.resize(size * workers, 0);
        let words = (self.is_untyped() && !surplus.is_empty()).then(|| self.clone().into_words());
        let layout = words.as_ref().unwrap_or(self);
        for (index, copy) in surplus.chunks(size).enumerate() {
            match &mut fitted[index % workers * size..][..size] {
                total if show::is_zero(total) => total.copy_from_slice(copy),
                total => layout.merge(layout.whole(), total, copy),
            }
        }
        fitted
    }

    /// As [`fit`](Self::fit), for the copies on a live host's CPUs. A value that is the same on all
    /// of them was set there, so every worker gets it.
    pub fn fit_from_host(&self, copies: &[u8], workers: usize) -> Vec<u8> {
        let first = &copies[..self.size().min(copies.len())];
        match copies.len() > self.size() && copies.chunks(self.size()).all(|copy| copy == first) {
            true => first.repeat(workers),
            false => self.fit(copies, workers),
        }
    }

    /// Takes a value without a type for unsigned integers, as most such values are counters.
    pub fn into_words(mut self) -> Self {
        let (size, form) = (self.size(), Form::Number { signed: false, network_order: false });
        match size {
            _ if !self.is_untyped() => {}
            1 | 2 | 4 | 8 => self.shape.form = form,
            _ if let Some(word) = [8, 4].into_iter().find(|&word| size.is_multiple_of(word)) => {
                self.shape.form = Form::Array(Box::new(Shape::new(0..word, form)));
            }
            _ => {}
        }
        self
    }

    /// Integers add up. Anything else, such as an address, is the first that is not zero.
    fn merge(&self, part: Part<'_>, total: &mut [u8], copy: &[u8]) {
        let range = part.range();
        match (&part.shape.form, Bits::of(part)) {
            (Form::Struct(members), _) => {
                let own =
                    members.iter().filter(|it| matches!(it.role, Role::Column | Role::Padding));
                own.for_each(|member| self.merge(part.inner(&member.shape), total, copy));
            }
            (Form::Array(_), _) => part.elements().for_each(|it| self.merge(it, total, copy)),
            (_, Some(bits)) if self.adds_up(part) || part.is_zero(total) => {
                let sum = bits.get(&total[range.clone()]) + bits.get(&copy[range.clone()]);
                bits.set(&mut total[range], sum);
            }
            _ if part.is_zero(total) => total[range.clone()].copy_from_slice(&copy[range]),
            _ => {}
        }
    }

    pub(super) fn adds_up(&self, part: Part<'_>) -> bool {
        let is_counter = match (&part.shape.form, &self.btf) {
            (&Form::Typed { id, .. }, Some(btf)) => {
                matches!(btf.kind_of(id), Kind::Int { boolean: false, size: ..=8, .. })
                    && !btf.is_big_endian(id)
            }
            (form, _) => matches!(form, Form::Number { network_order: false, .. }),
        };
        is_counter && part.shape.order.keeps_numbers()
    }
}
