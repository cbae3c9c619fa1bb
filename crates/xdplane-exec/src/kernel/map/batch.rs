//! The commands that concern many elements of a map.

use std::sync::Arc;

use xdplane_abi::map_type::update;
use xdplane_abi::{Errno, MapType};

use super::Map;
use super::elements::{READS, WRITES};
use super::order::{END, hash};
use super::references::index;
use crate::caller::Caller;
use crate::kernel::attr::{Attr, require, require_or};
use crate::kernel::objects::Access;
use crate::kernel::{Answer, Kernel};

const IN_CURSOR: usize = 0;
const OUT_CURSOR: usize = 8;
const KEYS: usize = 16;
const VALUES: usize = 24;
const COUNT: usize = 32;
const ELEMENT_FLAGS: usize = 40;
const FLAGS: usize = 48;

/// So many bytes are gathered before they are written.
const FLUSH_BYTES: usize = 256 << 10;

/// The elements that a lookup has found.
struct Found<'a> {
    caller: &'a mut dyn Caller,
    /// For the keys and for the values: where the next go, and those that are yet to be written.
    arrays: [(u64, Vec<u8>); 2],
    count: u32,
    is_last: bool,
}

impl Found<'_> {
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<(), Errno> {
        self.arrays.iter_mut().zip([key, value]).for_each(|((_, all), bytes)| all.extend(bytes));
        self.count += 1;
        if self.arrays.iter().any(|(_, all)| all.len() > FLUSH_BYTES) {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<(), Errno> {
        for (address, bytes) in &mut self.arrays {
            self.caller.write(*address, bytes)?;
            *address += std::mem::take(bytes).len() as u64;
        }
        Ok(())
    }
}

impl Map {
    fn has_buckets(&self) -> bool {
        self.is_hashed() || self.kind() == MapType::HASH_OF_MAPS
    }
}

impl Kernel {
    fn batch_map(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
        (needed, deletes): (Access, bool),
    ) -> Result<Arc<Map>, Errno> {
        attr.ends_at(56)?;
        let map = self.map_for(caller, attr.u32(36), needed)?;
        let has_command = map.has_buckets()
            || map.kind().has_prefix_keys() && !(deletes && needed.reads)
            || (map.kind().is_array() || map.kind() == MapType::ARRAY_OF_MAPS) && !deletes;
        require_or(has_command, Errno::ENOTSUPP)?;
        require(attr.u64(ELEMENT_FLAGS) & !update::LOCK == 0)?;
        map.check_lock(attr.u64(ELEMENT_FLAGS)).map(|()| map)
    }

    pub(in crate::kernel) fn read_batch(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
        deletes: bool,
    ) -> Answer {
        let map =
            self.batch_map(caller, attr, (if deletes { Access::ALL } else { READS }, deletes))?;
        require(!map.has_buckets() || attr.u64(FLAGS) == 0)?;
        if attr.u32(COUNT) == 0 {
            return Ok(0);
        }
        attr.put(caller, COUNT, 0)?;
        let len = if map.has_buckets() { 4 } else { map.definition.key_size };
        let cursor = attr.u64(IN_CURSOR);
        let cursor = (cursor != 0).then(|| caller.read(cursor, len.into())).transpose()?;
        let arrays = [KEYS, VALUES].map(|field| (attr.u64(field), Vec::new()));
        let found = &mut Found { caller, arrays, count: 0, is_last: false };
        let cursor = match map.has_buckets() {
            true => {
                self.buckets(&map, attr, (cursor.as_deref().map_or(0, index), deletes), found)?
            }
            false => self.walk(&map, attr, cursor, found)?,
        };
        found.flush()?;
        found.caller.write(attr.u64(OUT_CURSOR), &cursor)?;
        attr.put(found.caller, COUNT, found.count)?;
        require_or(!found.is_last, Errno::ENOENT).map(|()| 0)
    }

    /// Returns the next cursor. That is a hash, so keys that share one come in the same call.
    fn buckets(
        &mut self,
        map: &Arc<Map>,
        attr: &Attr,
        (mut cursor, deletes): (u32, bool),
        found: &mut Found<'_>,
    ) -> Result<Vec<u8>, Errno> {
        require_or(cursor < END, Errno::ENOENT)?;
        loop {
            let keys = map.bucket_from(cursor, self.engine.activity());
            if keys.is_empty() {
                (cursor, found.is_last) = (END, true);
                break;
            } else if keys.len() > (attr.u32(COUNT) - found.count) as usize {
                require_or(found.count > 0, Errno::ENOSPC)?;
                break;
            }
            for key in &keys {
                let Ok(value) = self.value(map, key, attr.u64(ELEMENT_FLAGS)) else { continue };
                found.push(key, &value)?;
                _ = deletes.then(|| self.delete(map, key));
            }
            cursor = hash(&keys[0]) + 1;
        }
        Ok(cursor.to_ne_bytes().into())
    }

    /// Returns the next cursor, which is the last key, or nothing to leave the caller's as it is.
    fn walk(
        &self,
        map: &Map,
        attr: &Attr,
        mut key: Option<Vec<u8>>,
        found: &mut Found<'_>,
    ) -> Result<Vec<u8>, Errno> {
        while found.count < attr.u32(COUNT) {
            let next = match map.holds_references() {
                true => map.filled_after(key.as_deref()),
                false => self.key_after(map, key.as_deref()).ok(),
            };
            let Some(next) = next else {
                found.is_last = true;
                break;
            };
            match self.value(map, &next, attr.u64(ELEMENT_FLAGS)) {
                Err(Errno::ENOENT) => {}
                value => found.push(&next, &value?)?,
            }
            key = Some(next);
        }
        Ok(key.filter(|_| found.count > 0).unwrap_or_default())
    }

    pub(in crate::kernel) fn write_batch(
        &mut self,
        caller: &mut dyn Caller,
        attr: &Attr,
        deletes: bool,
    ) -> Answer {
        let map = self.batch_map(caller, attr, (WRITES, deletes))?;
        let mut write = |caller: &mut dyn Caller, index: u32| {
            let mut element = |array, len: u64| {
                caller.read(attr.u64(array).wrapping_add(len.wrapping_mul(index.into())), len)
            };
            let key = element(KEYS, map.definition.key_size.into())?;
            if deletes {
                return self.delete(&map, &key);
            }
            let value = element(VALUES, map.value_len())?;
            self.update(caller, &map, (&key, &value), attr.u64(ELEMENT_FLAGS))
        };
        for index in 0..attr.u32(COUNT) {
            if let Err(errno) = write(caller, index) {
                return attr.put(caller, COUNT, index).and(Err(errno));
            }
        }
        Ok(0)
    }
}
