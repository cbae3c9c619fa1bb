//! `bpf_map_lookup_elem` without a call, on a key that is in registers.

mod listed;
mod table;
mod trie;

use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Block, InstBuilder, Value, condcodes::IntCC};
use xdplane_abi::map_type::Operation;
use xdplane_maps::{Inline, Map, SlabLayout};

use super::helper::Call;
use super::memory::Address;
use super::plan::MOST_FLUSHED;
use super::runtime::Site;
use super::translator::{MAPPED, Translator};
use crate::analysis::{Access, State};
use crate::helpers::Helper;
use crate::isa::{Place, Touch};
use table::Table;

/// Where a lookup goes. Both blocks are yet to be filled.
#[derive(Clone, Copy)]
pub(super) struct Lookup {
    pub hit: Block,
    /// In `hit`, the value's arena address or the inner map's index.
    pub found: Value,
    pub is_map: bool,
    pub miss: Block,
}

enum Searched<'a> {
    Known(&'a Map, Box<Inline>),
    /// One that is chosen as the program runs. This is the address of the directory.
    Listed(usize),
}

/// Where a search goes unless it finds the key.
#[derive(Clone, Copy)]
struct Exits {
    miss: Block,
    /// Leaves it to the helper: the key is out of bounds or unusual, or a writer was at work.
    unsure: Block,
}

impl Translator<'_> {
    /// Generates nothing, and returns `None`, unless the map's shape and the key's region are
    /// certain.
    pub(super) fn inline_lookup(
        &mut self,
        state: &State,
        site: Site,
        helper: &Helper,
    ) -> Option<Lookup> {
        let (shape, index) = state.map_shape(helper).filter(|_| helper.is_lookup())?;
        let (environment, key) =
            (self.analysis.environment, Place { base: 2, offset: 0, size: shape.key_size });
        let searched = match index {
            _ if key.size as usize > MOST_FLUSHED => return None,
            Some(index) => {
                let map = environment.map(index).filter(|map| map.allows(Operation::Lookup))?;
                Searched::Known(map, map.inline()?.into())
            }
            None if shape.readable || shape.writable => {
                Searched::Listed(environment.directory.address()?)
            }
            None => return None,
        };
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

        let (found, is_map, is_sure) = match searched {
            Searched::Known(map, inline) => (
                self.find_in_known((map, *inline), Call { state, site, helper }, key, exits),
                map.definition().kind.holds_maps(),
                matches!(*inline, Inline::Array(_) | Inline::IdByIndex(_)),
            ),
            Searched::Listed(directory) => {
                let (handle, key) = (self.reg(state, 1), self.words(state, site, key));
                (self.find_in_listed(directory, (handle, shape), &key, exits), false, false)
            }
        };
        if in_bounds.is_none() && is_sure {
            self.b.ins().jump(hit, &[]);
            return Some(Lookup { hit, found, is_map, miss });
        }
        self.b.ins().jump(hit, &[found.into()]);
        self.enter(exits.unsure);
        let pointer = self.call_helper(state, site, helper);
        let found = self.truncate(pointer, 32);
        self.b.ins().brif(pointer, hit, &[found.into()], miss, &[]);
        Some(Lookup { hit, found: self.b.append_block_param(hit, I64), is_map, miss })
    }

    /// Continues with what [`Lookup::found`] holds.
    fn find_in_known(
        &mut self,
        (map, inline): (&Map, Inline),
        Call { state, site, helper }: Call<'_>,
        key: Place,
        exits: Exits,
    ) -> Value {
        let miss = exits.miss;
        match inline {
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
                self.sparse_word(map, present, index, miss);
                self.slot_address(slab, index)
            }
            Inline::Hash(table, slab) | Inline::Lru(table, slab, _) => {
                let (table, key) = (Table::Known(&table), self.words(state, site, key));
                let hash = self.hash(table, &key);
                self.leave_hint(state, helper, &[hash], Some(miss));
                let address = |this: &mut Self, link| this.slot_address(slab.by_link(), link);
                let (link, addr) = self.find(table, &key, hash, exits, address);
                if let (Inline::Lru(.., marks), None) = (inline, self.route) {
                    let mark = self.element(marks - 1, link, 1);
                    self.mark_used(mark);
                }
                addr
            }
            Inline::Trie(trie, slab) => {
                let key = self.prefix(state, site, key);
                let hint = self.as_hint(&key);
                self.leave_hint(state, helper, &hint, Some(miss));
                let entry = self.longest_match(&trie, &key, exits);
                self.slot_address(slab.by_link(), entry)
            }
            Inline::IdByIndex(words) => {
                let index = self.words(state, site, key)[0];
                let word = self.sparse_word(map, words, index, miss);
                self.truncate(word, 32)
            }
            Inline::IdByKey(table, ids) => {
                let (table, key) = (Table::Known(&table), self.words(state, site, key));
                let hash = self.hash(table, &key);
                let id = |this: &mut Self, link| {
                    let id = this.element(ids - 8, link, 8);
                    this.shared_word((id, 0))
                };
                self.find(table, &key, hash, exits, id).1
            }
        }
    }

    /// Continues with an index's word, unless there is none or it is zero.
    fn sparse_word(&mut self, map: &Map, words: usize, index: Value, miss: Block) -> Value {
        self.go_on_if_index(map, index, miss);
        let word = self.element(words, index, 8);
        let word = self.shared_word((word, 0));
        self.go_on_if(word, miss);
        word
    }

    pub(super) fn go_on_if_index(&mut self, map: &Map, index: Value, otherwise: Block) {
        let len = i64::from(map.definition().max_entries);
        let exists = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, index, len);
        self.go_on_if(exists, otherwise);
    }

    pub(super) fn slot_address(&mut self, slab: SlabLayout, slot: Value) -> Value {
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
