//! Reads a large array through a mapping, which is many times quicker than the kernel's lookups.

use std::borrow::Cow;

use xdplane_abi::MapType;
use xdplane_abi::map_type::flags::MMAPABLE;
use xdplane_object::MapSpec;

use super::Map;
use crate::Result;
use crate::sys::Mapping;

/// A shorter array is read in a few milliseconds anyway.
const FEWEST_ENTRIES: u32 = 1 << 14;

fn is_large_array(spec: &MapSpec) -> bool {
    spec.kind == MapType::ARRAY && spec.max_entries >= FEWEST_ENTRIES
}

/// The same definitions, in which large arrays can be mapped. An array that may be pinned, or put in
/// a map of maps, must keep the flags that it is declared with.
pub fn with_mappable_arrays(specs: &[MapSpec]) -> Cow<'_, [MapSpec]> {
    let mut adapted = Cow::Borrowed(specs);
    let templates = || specs.iter().filter_map(|outer| outer.inner.as_deref());
    for (index, spec) in specs.iter().enumerate() {
        let may_be_inner =
            templates().any(|inner| (inner.kind, inner.value_size) == (spec.kind, spec.value_size));
        if is_large_array(spec) && !spec.pinned && !may_be_inner {
            adapted.to_mut()[index].flags |= MMAPABLE;
        }
    }
    adapted
}

impl Map {
    /// As [`for_each`](Self::for_each), but it may pass over an array's entries that are all zero.
    pub fn for_each_in_use(&self, mut visit: impl FnMut(&[u8], &[u8])) -> Result<()> {
        let (spec, size) = (self.spec(), self.spec().value_size as usize);
        let stride = size.next_multiple_of(8);
        let len = stride * spec.max_entries as usize;
        // Linux also refuses to map values that have a spin lock.
        let mapping = is_large_array(spec).then(|| Mapping::new(self.raw().fd(), 0, len, false));
        let Some(Ok(mapping)) = mapping else { return self.for_each(visit) };
        let (mut from, mut value) = (0, Vec::new());
        while let Some(word) = (from..len).step_by(8).find(|&word| mapping.load(word) != 0) {
            let start = word - word % stride;
            from = start + stride;
            value.clear();
            value
                .extend((start..from).step_by(8).flat_map(|word| mapping.load(word).to_ne_bytes()));
            visit(&((start / stride) as u32).to_ne_bytes(), &value[..size]);
        }
        Ok(())
    }
}
