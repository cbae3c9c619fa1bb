//! `lpm_trie`: the longest stored prefix that matches a key.
//!
//! A key is a 32-bit length and then the data, most significant bit first. As in Linux, the data's
//! bits past that length never decide a match but are listed with the key, a lookup ignores entries
//! longer than its own length, and an update puts the value in a new slot, so that a reader never
//! sees half of it. An entry's number is its slot plus one.

use std::sync::Arc;

use xdplane_abi::Errno;
use xdplane_arena::{Arena, BatchMutex};

use crate::containers::growth::Growth;
use crate::containers::slab::Slab;
use crate::containers::trie::{IdAllocator, Position, Prefix, Trie};
use crate::store::{Keys, Store, check_flags, check_presence};
use crate::{CreateError, Definition, Footprint, Inline, Source};

const LENGTH_SIZE: u32 = 4;

#[derive(Debug)]
pub(crate) struct Lpm {
    trie: Trie,
    slab: Slab,
    max_entries: u32,
    key_size: u32,
    growth: Growth,
    writer: BatchMutex<Writer>,
}

#[derive(Debug, Default)]
struct Writer {
    entries: IdAllocator,
    nodes: IdAllocator,
}

impl Lpm {
    pub(crate) fn new(
        arena: &Arc<Arena>,
        definition: &Definition,
        workers: u32,
    ) -> Result<Self, CreateError> {
        let Definition { key_size, max_entries, .. } = *definition;
        // The spare lets an entry of a full trie be replaced.
        let slots = u64::from(max_entries) + 1;
        let slab = Slab::growing(arena, definition, slots, 1)?;
        let trie = Trie::new(key_size - LENGTH_SIZE, slots)?;
        let growth = Growth::new(definition);
        let writer = BatchMutex::new(Writer::default(), workers);
        Ok(Self { trie, slab, max_entries, key_size, growth, writer })
    }

    fn live_slots(&self, first: u32, writer: &Writer) -> impl Iterator<Item = u32> {
        (first..writer.entries.highest()).filter(|slot| self.trie.entries.get(slot + 1).is_live())
    }

    fn copy_key(&self, slot: u32, key: &mut [u8]) {
        let (len, data) = key.split_at_mut(LENGTH_SIZE as usize);
        len.copy_from_slice(&self.trie.entries.get(slot + 1).load(data).len.to_le_bytes());
    }
}

impl Store for Lpm {
    fn slab(&self) -> Option<&Slab> {
        Some(&self.slab)
    }

    fn len(&self) -> u32 {
        self.writer.lock().entries.in_use()
    }

    #[inline]
    fn find(&self, key: &[u8]) -> Option<u32> {
        self.trie.read(Prefix::parse(key)?, |entry| entry - 1)
    }

    fn read(&self, key: &[u8]) -> Option<Vec<u8>> {
        self.trie.read(Prefix::parse(key)?, |entry| self.slab.read(entry - 1))
    }

    fn update(&self, key: &[u8], value: Source<'_>, flags: u64) -> Result<(), Errno> {
        check_flags(flags)?;
        let prefix = Prefix::parse(key).ok_or(Errno::EINVAL)?;
        let Writer { entries, nodes } = &mut *self.writer.lock();
        let position = Position::find(&self.trie, prefix);
        let old = position.entry;
        check_presence(flags, old.is_some())?;
        if old.is_none() && entries.in_use() == self.max_entries {
            return Err(Errno::ENOSPC);
        }
        let entry = entries.take();
        self.slab.initialise(entry - 1, value);
        position.put(entry, nodes);
        if let Some(old) = old {
            entries.release(old);
        }
        if self.growth.has_grown_with(entry - 1) {
            self.trie.grow_to(nodes.highest(), entry);
            self.slab.grow_to(entry);
        }
        Ok(())
    }

    fn delete(&self, key: &[u8], _worker: u32) -> Result<(), Errno> {
        let prefix = Prefix::parse(key).ok_or(Errno::EINVAL)?;
        let Writer { entries, nodes } = &mut *self.writer.lock();
        entries.release(Position::find(&self.trie, prefix).remove(nodes).ok_or(Errno::ENOENT)?);
        Ok(())
    }

    fn next_entry(&self, slot: u32, key: &mut [u8]) -> Option<u32> {
        let writer = self.writer.lock();
        self.live_slots(slot, &writer).next().inspect(|&slot| self.copy_key(slot, key))
    }

    fn keys(&self, key_size: usize) -> Keys<'_> {
        let writer = self.writer.lock();
        let keys = self.live_slots(0, &writer).map(|slot| {
            let mut key = vec![0; key_size];
            self.copy_key(slot, &mut key);
            key
        });
        Box::new(keys.collect::<Vec<_>>().into_iter())
    }

    fn inline(&self) -> Option<Inline> {
        Some(Inline::Trie(self.trie.layout(), self.slab.layout()))
    }

    fn footprint(&self) -> Footprint {
        self.growth.footprint()
    }

    fn prefetch(&self, hints: &[u8], worker: u32) {
        let key = LENGTH_SIZE as usize..(LENGTH_SIZE + self.key_size) as usize;
        let hints = hints.chunks_exact(key.end.next_multiple_of(8));
        let keys = hints.filter_map(|hint| Prefix::parse(&hint[key.clone()]));
        self.trie.prefetch(keys, |entry| self.slab.prefetch(entry.saturating_sub(1), worker));
    }
}
