//! `bpf_map_lookup_elem` without a call, on a key that is in registers.

mod table;
mod trie;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, Value, condcodes::IntCC};
use xdplane_maps::{Inline, Map, Operation, SlabLayout};

use super::memory::Address;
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

/// Where a search goes unless it finds the key.
#[derive(Clone, Copy)]
struct Exits {
    miss: Block,
    /// Leaves it to the helper: the key is out of bounds or unusual, or a writer was at work.
    unsure: Block,
}

impl Translator<'_> {
    /// Generates nothing, and returns `None`, unless the map and the key's region are certain.
    pub(super) fn inline_lookup(
        &mut self,
        state: &State,
        site: Site,
        helper: &Helper,
    ) -> Option<Lookup> {
        let map =
            state.map_argument(helper, self.analysis.environment).filter(|_| helper.is_lookup())?;
        let key = Place { base: 2, offset: 0, size: map.definition().key_size };
        let inline = map
            .inline()
            .filter(|_| key.size as usize <= MOST_FLUSHED && map.allows(Operation::Lookup))?;
        let in_bounds = match state.access(key, Touch::Read) {
            Access::Slot(_) | Access::Global { .. } | Access::Proven { unless_null: false } => None,
            access => {
                let pointer = self.reg(state, key.base);
                Some(match access {
                    Access::Proven { .. } => pointer,
                    Access::Packet => self.is_in_packet(pointer, key.size),
                    Access::Value => self.is_in_value(pointer, key.size, Touch::Read),
                    _ => return None,
                })
            }
        };
        let [hit, miss] = [(); 2].map(|()| self.b.create_block());
        let exits = Exits { miss, unsure: self.cold_block() };
        in_bounds.into_iter().for_each(|ok| self.go_on_if(ok, exits.unsure));

        let found = match inline {
            Inline::Array(slab) => {
                let index = self.words(state, site, key);
                if !state.index_is_in_bounds(map, self.analysis.environment) {
                    self.go_on_if_index(map, index[0], miss);
                }
                self.leave_hint(state, helper, &index, None);
                self.slot_address(slab, index[0])
            }
            Inline::Sparse(slab, present) => {
                let index = self.words(state, site, key)[0];
                self.go_on_if_index(map, index, miss);
                let word = self.element(present, index, 8);
                let is_present = self.shared_word((word, 0));
                self.go_on_if(is_present, miss);
                self.slot_address(slab, index)
            }
            Inline::Hash(table, slab) | Inline::Lru(table, slab, _) => {
                let key = self.words(state, site, key);
                let hash = self.hash(&table, &key);
                self.leave_hint(state, helper, &[hash], Some(miss));
                let (link, addr) = self.find(&table, slab, &key, hash, exits);
                if let (Inline::Lru(.., marks), None) = (inline, self.route) {
                    self.mark_used(marks, link);
                }
                addr
            }
            Inline::Trie(trie, slab) => {
                let key = self.prefix(state, site, key);
                let hint = self.as_hint(&key);
                self.leave_hint(state, helper, &hint, Some(miss));
                let entry = self.longest_match(&trie, &key, exits);
                self.entry_address(slab, entry)
            }
        };
        if in_bounds.is_none() && matches!(inline, Inline::Array(_)) {
            self.b.ins().jump(hit, &[]);
            return Some(Lookup { hit, addr: found, miss });
        }
        self.b.ins().jump(hit, &[found.into()]);
        self.enter(exits.unsure);
        let pointer = self.call_helper(state, site, helper);
        let found = self.truncate(pointer, 32);
        self.b.ins().brif(found, hit, &[found.into()], miss, &[]);
        Some(Lookup { hit, addr: self.b.append_block_param(hit, I64), miss })
    }

    fn go_on_if_index(&mut self, map: &Map, index: Value, otherwise: Block) {
        let len = i64::from(map.definition().max_entries);
        let exists = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, index, len);
        self.go_on_if(exists, otherwise);
    }

    /// For a link or an entry's number, which is its slot plus one.
    fn entry_address(&mut self, slab: SlabLayout, number: Value) -> Value {
        self.slot_address(
            SlabLayout { start: slab.start.wrapping_sub(slab.stride), ..slab },
            number,
        )
    }

    fn slot_address(&mut self, slab: SlabLayout, slot: Value) -> Value {
        if slab.worker_stride == 0 && self.possible_bits(slot) <= u16::MAX.into() {
            // It is plain that this fits in 32 bits, so the start can be a displacement.
            let offset = self.b.ins().imul_imm_u(slot, i64::from(slab.stride));
            let addr = self.b.ins().iadd_imm_u(offset, i64::from(slab.start));
            return self.truncate(addr, 32);
        }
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

    fn element(&mut self, array: usize, index: Value, size: u32) -> Value {
        let offset = self.b.ins().imul_imm_u(index, i64::from(size));
        self.b.ins().iadd_imm_u(offset, array as i64)
    }

    fn shared_word(&mut self, (base, offset): Address) -> Value {
        let address = self.b.ins().iadd_imm_s(base, i64::from(offset));
        self.b.ins().atomic_load(I64, MAPPED.with_aligned(), address)
    }

    /// x86-64 keeps plain loads in order, and the atomic loads around this one stop Cranelift from
    /// moving it. A plain load can be part of another instruction.
    fn ordered_word(&mut self, at: Address) -> Value {
        if cfg!(target_arch = "x86_64") { self.read(at, 8) } else { self.shared_word(at) }
    }

    fn is_still(&mut self, at: Address, expected: Value) -> Value {
        let now = self.shared_word(at);
        self.b.ins().icmp(IntCC::Equal, now, expected)
    }
}
