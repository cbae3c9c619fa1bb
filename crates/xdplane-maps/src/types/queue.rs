//! `queue` and `stack`.
//!
//! Programs only ever copy items in and out, so the items live outside the arena, under one lock,
//! in a buffer that grows with their number.

use std::collections::VecDeque;
use std::sync::Arc;

use xdplane_abi::Errno;
use xdplane_abi::map_type::update;
use xdplane_arena::{Addr, Arena, BatchMutex};

use crate::store::Store;
use crate::{Definition, Source};

/// Items are padded to whole words, which move without a call.
type Word = [u8; 8];

#[derive(Debug)]
pub(crate) struct Queue {
    arena: Arc<Arena>,
    item_size: usize,
    item_words: usize,
    max_words: usize,
    newest_first: bool,
    /// The items end to end, oldest first.
    words: BatchMutex<VecDeque<Word>>,
}

impl Queue {
    pub(crate) fn new(arena: &Arc<Arena>, definition: &Definition, workers: u32) -> Self {
        let item_size = definition.value_size as usize;
        let item_words = item_size.div_ceil(8);
        Self {
            arena: Arc::clone(arena),
            item_size,
            item_words,
            max_words: item_words * definition.max_entries as usize,
            newest_first: definition.kind.properties().newest_first,
            words: BatchMutex::new(VecDeque::new(), workers),
        }
    }

    /// Copies the next item to `to`.
    #[inline(always)]
    fn copy_next(&self, words: &VecDeque<Word>, to: Addr) -> Result<(), Errno> {
        let Some(newest) = words.len().checked_sub(self.item_words) else {
            self.arena.zero(to, self.item_size as u32);
            return Err(Errno::ENOENT);
        };
        let first = if self.newest_first { newest } else { 0 };
        for nth in 0..self.item_words {
            let (at, word) = (to.wrapping_add(8 * nth as u32), words[first + nth]);
            match self.item_size - 8 * nth {
                // The usual sizes are spared the loop in `write`.
                size @ (4 | 8..) => {
                    self.arena.store(at, size.min(8) as u32, u64::from_le_bytes(word))
                }
                size => self.arena.write(at, &word[..size]),
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn drop_item(&self, words: &mut VecDeque<Word>, newest: bool) {
        for _ in 0..self.item_words {
            _ = if newest { words.pop_back() } else { words.pop_front() };
        }
    }
}

impl Store for Queue {
    fn len(&self) -> u32 {
        (self.words.lock().len() / self.item_words) as u32
    }

    fn push(&self, value: Source<'_>, flags: u64) -> Result<(), Errno> {
        if flags != update::ANY && flags != update::EXIST {
            return Err(Errno::EINVAL);
        }
        let mut words = self.words.lock();
        if words.len() == self.max_words {
            if flags != update::EXIST {
                return Err(Errno::E2BIG);
            }
            self.drop_item(&mut words, false);
        }
        for offset in (0..self.item_words).map(|nth| 8 * nth) {
            let mut word = Word::default();
            match self.item_size - offset {
                8.. => value.skip(offset).copy_to(&self.arena, &mut word),
                size => value.skip(offset).copy_to(&self.arena, &mut word[..size]),
            }
            words.push_back(word);
        }
        Ok(())
    }

    fn pop(&self, to: Addr) -> Result<(), Errno> {
        let mut words = self.words.lock();
        self.copy_next(&words, to)?;
        self.drop_item(&mut words, self.newest_first);
        Ok(())
    }

    fn peek(&self, at: Addr) -> Result<(), Errno> {
        self.copy_next(&self.words.lock(), at)
    }

    fn items(&self) -> Vec<Vec<u8>> {
        let item = |words: &[Word]| words.as_flattened()[..self.item_size].to_vec();
        self.words.lock().make_contiguous().chunks(self.item_words).map(item).collect()
    }
}
