//! A map in a snapshot, which can only be read.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use xdplane_abi::map_type::Class;
use xdplane_maps::Definition;

use super::array_index;

#[derive(Clone)]
pub(crate) struct SavedMap {
    pub definition: Arc<Definition>,
    pub copies: usize,
    /// The whole snapshot, which has been checked, and where in it the contents are.
    pub file: Arc<Vec<u8>>,
    pub span: Range<usize>,
}

impl SavedMap {
    pub fn data(&self) -> &[u8] {
        &self.file[self.span.clone()]
    }

    /// Each key with all the copies of its value. An array's zeroes are left out.
    pub fn rows(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let key_len = self.definition.key_size as usize;
        let has_rows = matches!(self.definition.kind.class(), Class::Array | Class::Keyed);
        let data = if has_rows { self.data() } else { &[] };
        data.chunks_exact((key_len + self.value_len()).max(1)).map(move |row| row.split_at(key_len))
    }

    pub fn read(&self, key: &[u8]) -> Option<Vec<u8>> {
        let Definition { kind, max_entries, .. } = *self.definition;
        let zeroes = || kind.is_array() && array_index(key) < max_entries;
        let found = self.rows().find(|(own, _)| *own == key).map(|(_, copies)| copies.to_vec());
        found.or_else(|| zeroes().then(|| vec![0; self.value_len()]))
    }

    pub fn items(&self) -> Vec<Vec<u8>> {
        xdplane_object::snapshot::items(self.data()).map(<[u8]>::to_vec).collect()
    }

    fn value_len(&self) -> usize {
        self.definition.value_size as usize * self.copies
    }
}

impl fmt::Debug for SavedMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SavedMap").field("definition", &self.definition).finish_non_exhaustive()
    }
}
