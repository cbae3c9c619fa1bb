//! `bpf_map_lookup_elem` without a call, on a key that is in registers.

use cranelift_codegen::ir::types::{I64, I128};
use cranelift_codegen::ir::{Block, InstBuilder, Value, condcodes::IntCC};
use xdplane_maps::table::{Layout, Seeds};
use xdplane_maps::{Inline, SlabLayout};

use super::plan::MOST_FLUSHED;
use super::runtime::Site;
use super::translator::{MAPPED, Translator};
use crate::analysis::{Access, State};
use crate::helpers::Helper;
use crate::isa::{Place, Touch};

/// Where a lookup goes. Both blocks are yet to be filled.
#[derive(Clone, Copy)]
pub(super) struct Lookup {
    pub hit: Block,
    /// The value's arena address, in `hit`.
    pub addr: Value,
    pub miss: Block,
}

impl Translator<'_> {
    /// Generates nothing, and returns `None`, unless the map and the key's place are certain.
    pub(super) fn inline_lookup(
        &mut self,
        state: &State,
        site: Site,
        helper: &Helper,
    ) -> Option<Lookup> {
        let map =
            state.map_argument(helper, self.analysis.environment).filter(|_| helper.is_lookup())?;
        let (inline, definition) = (map.inline()?, map.definition());
        let key = self.key(state, site, Place { base: 2, offset: 0, size: definition.key_size })?;
        let (hit, miss) = (self.b.create_block(), self.b.create_block());
        let (slot, slab) = match inline {
            Inline::Array(slab) => {
                if !state.index_is_in_bounds(map, self.analysis.environment) {
                    let len = i64::from(definition.max_entries);
                    let exists = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, key[0], len);
                    self.go_on_if(exists, miss);
                }
                (key[0], slab)
            }
            Inline::Lru(table, slab, marks) => {
                let slot = self.find(&table, &key, miss);
                self.mark_used(marks, slot);
                (slot, slab)
            }
            Inline::Hash(table, slab) => (self.find(&table, &key, miss), slab),
        };
        let addr = self.slot_address(slab, slot);
        self.b.ins().jump(hit, &[]);
        Some(Lookup { hit, addr, miss })
    }

    /// The key as zero-padded words, if reading it cannot fault.
    fn key(&mut self, state: &State, site: Site, place: Place) -> Option<Vec<Value>> {
        match state.access(place, Touch::Read) {
            _ if place.size as usize > MOST_FLUSHED => None,
            Access::Slot(slot) => Some(slot.words().map(|word| self.load_stack(&word)).collect()),
            Access::Global { .. } | Access::Proven { unless_null: false } => {
                let (base, start) = self.address(state, site, place, Touch::Read);
                let word = |at: u32| self.read((base, start + at as i32), (place.size - at).min(8));
                Some((0..place.size).step_by(8).map(word).collect())
            }
            _ => None,
        }
    }

    fn slot_address(&mut self, slab: SlabLayout, slot: Value) -> Value {
        let mut start = self.constant(slab.start.into());
        if slab.worker_stride != 0 {
            let copy = self.b.ins().imul_imm_u(self.worker, i64::from(slab.worker_stride));
            start = self.b.ins().iadd(start, copy);
        }
        // In 32 bits, so that the address needs no truncation later.
        let [slot, start] = [slot, start].map(|value| self.narrow(value, 32));
        let offset = self.b.ins().imul_imm_u(slot, i64::from(slab.stride));
        let addr = self.b.ins().iadd(offset, start);
        self.widen(addr)
    }

    /// The reader's side of `xdplane_maps::table`, which says why it is right. Continues with the
    /// slot, or goes to `miss`.
    fn find(&mut self, table: &Layout, key: &[Value], miss: Block) -> Value {
        let hash = self.hash(&table.seeds, key);
        let [start, compare, different, absent] = [(); 4].map(|()| self.b.create_block());
        let retry = self.cold_block();
        self.b.ins().jump(start, &[]);

        self.b.switch_to_block(start);
        let masks = self.constant(table.masks as u64);
        let mask = self.shared_word(masks, 0);
        let index = self.b.ins().band(hash, mask);
        let bucket = self.element(table.buckets, index, 8);
        let seen = self.shared_word(bucket, 0);
        let first = self.truncate(seen, 32);
        self.b.ins().brif(first, compare, &[first.into()], absent, &[]);

        let link = self.b.append_block_param(compare, I64);
        self.b.switch_to_block(compare);
        let node = self.element(table.nodes, link, table.node_size);
        for (offset, &word) in (8..).step_by(8).zip(key) {
            let stored = self.key_word(node, offset);
            let same = self.b.ins().icmp(IntCC::Equal, stored, word);
            self.go_on_if(same, different);
        }
        let found = self.b.create_block();
        let unchanged = self.is_still(bucket, 0, seen);
        self.b.ins().brif(unchanged, found, &[], retry, &[]);

        self.b.set_cold_block(different);
        self.enter(different);
        let next = self.shared_word(node, 0);
        let next = self.truncate(next, 32);
        let unchanged = self.is_still(bucket, 0, seen);
        self.go_on_if(unchanged, retry);
        self.b.ins().brif(next, compare, &[next.into()], absent, &[]);
        self.b.seal_block(compare);

        self.enter(absent);
        let settled = self.is_still(masks, 8, mask);
        self.b.ins().brif(settled, miss, &[], retry, &[]);

        self.enter(retry);
        self.b.ins().jump(start, &[]);
        self.b.seal_block(start);

        self.enter(found);
        self.b.ins().iadd_imm_s(link, -1)
    }

    /// Stores only if it must, so that workers can keep sharing the cache line.
    fn mark_used(&mut self, marks: usize, slot: Value) {
        let (mark, unmarked, marked) =
            (self.element(marks, slot, 1), self.cold_block(), self.b.create_block());
        let is_marked = self.read((mark, 0), 1);
        self.b.ins().brif(is_marked, marked, &[], unmarked, &[]);
        self.enter(unmarked);
        let one = self.constant(1);
        self.write((mark, 0), 1, one);
        self.b.ins().jump(marked, &[]);
        self.enter(marked);
    }

    fn element(&mut self, array: usize, index: Value, size: u32) -> Value {
        let offset = self.b.ins().imul_imm_u(index, i64::from(size));
        self.b.ins().iadd_imm_u(offset, array as i64)
    }

    fn shared_word(&mut self, base: Value, offset: i64) -> Value {
        let address = self.b.ins().iadd_imm_s(base, offset);
        self.b.ins().atomic_load(I64, MAPPED.with_aligned(), address)
    }

    /// x86-64 keeps plain loads in order, and the atomic loads around this one stop Cranelift from
    /// moving it. A plain load can be part of the comparison.
    fn key_word(&mut self, node: Value, offset: i64) -> Value {
        if cfg!(target_arch = "x86_64") {
            self.read((node, offset as i32), 8)
        } else {
            self.shared_word(node, offset)
        }
    }

    fn is_still(&mut self, base: Value, offset: i64, expected: Value) -> Value {
        let now = self.shared_word(base, offset);
        self.b.ins().icmp(IntCC::Equal, now, expected)
    }

    fn hash(&mut self, seeds: &Seeds, key: &[Value]) -> Value {
        let mut sum = self.constant(0);
        for (pair, seeds) in key.chunks(2).zip(seeds.0) {
            let [first, second] = [0, 1].map(|half| {
                let seed = self.constant(seeds[half]);
                pair.get(half).map_or(seed, |&word| self.b.ins().bxor(word, seed))
            });
            let product = self.fold(first, second);
            sum = self.b.ins().bxor(sum, product);
        }
        let finish = self.constant(Seeds::FINISH);
        self.fold(sum, finish)
    }

    fn fold(&mut self, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|factor| self.b.ins().uextend(I128, factor));
        let product = self.b.ins().imul(a, b);
        let (low, high) = self.b.ins().isplit(product);
        self.b.ins().bxor(low, high)
    }
}
