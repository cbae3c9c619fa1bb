//! Reads all of a map.

use xdplane_abi::map_type::Class;

use super::{KEYED, Map};
use crate::{Errno, Result};

/// About how much one batched lookup copies.
const BATCH_BYTES: usize = 256 << 10;

impl Map {
    /// Calls `visit` with each key and its whole value, in the kernel's order.
    /// An array has all its indices; a devmap or cpumap only those in use.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        self.require("list the entries of", KEYED)?;
        if let Some(key) = self.only_key() {
            self.lookup(key)?.inspect(|value| visit(key, value));
            return Ok(());
        }
        if self.kind().holds_data() && self.read_in_batches(&mut visit)? {
            return Ok(());
        }
        self.read_key_by_key(visit)
    }

    /// Every key and its whole value, as [`for_each`](Self::for_each) gives them.
    pub fn entries(&self) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let mut entries = Vec::new();
        self.for_each(|key, value| entries.push((key.to_vec(), value.to_vec())))?;
        Ok(entries)
    }

    /// Every key in use, also of a program array or a map of maps.
    pub fn keys(&self) -> Result<Vec<Vec<u8>>> {
        let mut keys = Vec::new();
        let keep = |key: &[u8], _: &[u8]| keys.push(key.to_vec());
        match self.kind().class() {
            Class::Programs | Class::Maps => self.read_key_by_key(keep)?,
            _ => self.for_each(keep)?,
        }
        Ok(keys)
    }

    /// Says whether the kernel has batched lookups for this map.
    fn read_in_batches(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<bool> {
        let (key_len, value_len) = (self.spec().key_size as usize, self.value_len());
        let mut room =
            BATCH_BYTES.div_ceil(key_len + value_len).min(self.spec().max_entries as usize);
        let (mut cursor, mut keys, mut values) = (Vec::new(), Vec::new(), Vec::new());
        loop {
            keys.resize(room * key_len, 0);
            values.resize(room * value_len, 0);
            match self.raw().lookup_batch(&mut cursor, &mut keys, &mut values) {
                Ok(batch) => {
                    let entries = keys.chunks(key_len).zip(values.chunks(value_len));
                    entries.take(batch.count).for_each(|(key, value)| visit(key, value));
                    if batch.is_last {
                        return Ok(true);
                    }
                }
                // A hash bucket is read whole or not at all.
                Err(Errno::ENOSPC) => room *= 2,
                Err(Errno::EINVAL | Errno::ENOTSUPP | Errno::EOPNOTSUPP) if cursor.is_empty() => {
                    return Ok(false);
                }
                Err(errno) => return Err(self.failed("read", errno)),
            }
        }
    }

    pub(crate) fn read_key_by_key(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let failed = |errno| self.failed("read", errno);
        let (mut previous, mut key) = (Vec::new(), vec![0; self.spec().key_size as usize]);
        let mut value = vec![0; self.value_len()];
        while self.raw().next_key(&previous, &mut key).map_err(failed)? {
            if self.raw().lookup(&key, &mut value).map_err(failed)? {
                visit(&key, &value);
            }
            previous.clone_from(&key);
        }
        Ok(())
    }
}
