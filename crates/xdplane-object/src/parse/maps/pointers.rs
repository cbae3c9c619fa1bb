//! Variables whose first value holds an address. No loader for Linux fills that in, so a program
//! would find a null or a stray number there.

use std::collections::BTreeSet;
use std::ops::Range;

use super::Maps;
use crate::elf::Elf;

/// A variable that holds an address.
pub struct Holder {
    bytes: Range<u64>,
    /// Empty for a constant of the compiler's own.
    name: String,
}

impl Maps {
    /// Notes the variables of a data section that have a relocation.
    pub(super) fn find_pointers(&mut self, elf: &Elf, section: usize) {
        let symbols: Vec<_> = elf.symbols_in(section).filter(|symbol| symbol.size > 0).collect();
        let places = elf.sections[section].relocations().map(|relocation| {
            let next = symbols.partition_point(|symbol| symbol.value <= relocation.offset);
            let end = symbols[..next].last().map_or(0, |it| it.value.saturating_add(it.size));
            (next, end, relocation.offset < end)
        });
        let holder = |(next, end, is_named): (usize, u64, bool)| match is_named {
            true => {
                let symbol = symbols[next - 1];
                let name = if symbol.name.starts_with(".L") { "" } else { symbol.name };
                Holder { bytes: symbol.value..end, name: name.into() }
            }
            // What has no symbol may fill all the room between two that have.
            false => {
                let bytes = end..symbols.get(next).map_or(u64::MAX, |symbol| symbol.value);
                Holder { bytes, name: String::new() }
            }
        };
        let places: BTreeSet<_> = places.collect();
        let mut holders: Vec<_> = places.into_iter().map(holder).collect();
        holders.sort_by_key(|holder| holder.bytes.start);
        self.with_pointers.insert(section, holders);
    }

    /// Refuses the use of a byte of global data that belongs to such a variable.
    pub fn check_no_pointer(&self, section: usize, byte: u64) -> Result<(), String> {
        let holders = self.with_pointers.get(&section).map_or(&[][..], Vec::as_slice);
        let before = &holders[..holders.partition_point(|holder| holder.bytes.start <= byte)];
        let what = match before.last().filter(|holder| holder.bytes.contains(&byte)) {
            None => return Ok(()),
            Some(Holder { name, .. }) if name.is_empty() => "a constant table".into(),
            Some(Holder { name, .. }) => format!("the global `{name}`"),
        };
        Err(format!(
            "{what}, which is initialised with a pointer; eBPF loaders do not relocate addresses \
             in global data, so store the data itself, or an index"
        ))
    }
}
