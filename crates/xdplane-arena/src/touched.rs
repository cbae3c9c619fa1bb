//! Finds the pages of an arena that have been touched. The others hold only zeroes.

use std::ops::Range;

use crate::{Addr, Arena};

/// A shorter range is quicker to read than to ask about.
const SHORTEST: usize = 64 << 10;

impl Arena {
    /// The parts of `range` that may hold anything but zeroes, in order. That is all of it unless
    /// the system can tell otherwise.
    pub fn touched(&self, range: Range<Addr>) -> Vec<Range<Addr>> {
        let base = self.base().addr();
        let host = base + range.start as usize..base + range.end as usize;
        let parts = if host.len() < SHORTEST { None } else { page_map::touched(host.clone()) };
        let in_arena = |part: Range<usize>| (part.start - base) as u32..(part.end - base) as u32;
        parts.unwrap_or(vec![host]).into_iter().map(in_arena).collect()
    }
}

#[cfg(target_os = "linux")]
mod page_map {
    use std::fs::File;
    use std::ops::Range;
    use std::os::unix::fs::FileExt;

    const PAGES_PER_READ: usize = 2048;

    /// Whether a page is in memory or swapped out. `mincore` would not tell the second from untouched.
    pub(super) fn has_contents(entry: &[u8; 8]) -> bool {
        const PRESENT: u64 = 1 << 63;
        const SWAPPED: u64 = 1 << 62;
        u64::from_ne_bytes(*entry) & (PRESENT | SWAPPED) != 0
    }

    /// `range` is private anonymous memory.
    pub(super) fn touched(range: Range<usize>) -> Option<Vec<Range<usize>>> {
        // SAFETY: it only reads a setting.
        let page_size = usize::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }).ok()?;
        let file = File::open("/proc/self/pagemap").ok()?;
        let read = |page: usize, entries: &mut [[u8; 8]]| {
            file.read_exact_at(entries.as_flattened_mut(), 8 * page as u64).ok()
        };
        let mut entries = [[0; 8]; PAGES_PER_READ];
        // Under an emulator the file may describe other addresses, so try it on a page in use.
        read(entries.as_ptr().addr() / page_size, &mut entries[..1])?;
        has_contents(&entries[0]).then_some(())?;

        let (end, mut parts) = (range.end.div_ceil(page_size), Vec::<Range<usize>>::new());
        for first in (range.start / page_size..end).step_by(PAGES_PER_READ) {
            let entries = &mut entries[..PAGES_PER_READ.min(end - first)];
            read(first, entries)?;
            for (page, _) in (first..).zip(&*entries).filter(|(_, entry)| has_contents(entry)) {
                let part = range.start.max(page * page_size)..range.end.min((page + 1) * page_size);
                match parts.last_mut() {
                    Some(last) if last.end == part.start => last.end = part.end,
                    _ => parts.push(part),
                }
            }
        }
        Some(parts)
    }
}

#[cfg(not(target_os = "linux"))]
mod page_map {
    use std::ops::Range;

    pub(super) fn touched(_: Range<usize>) -> Option<Vec<Range<usize>>> {
        None
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::Block;

    #[test]
    fn every_written_byte_is_in_a_touched_part() {
        const LEN: u32 = 100 << 20;
        let arena = Arena::new().unwrap();
        let block = Block::new(&arena, LEN.into()).unwrap();
        let (start, end) = (block.start(), block.start() + LEN);
        let written = [start, start + (8 << 20) - 1, start + (50 << 20), end - 1];
        written.iter().for_each(|&addr| arena.store(addr, 1, 1));

        let parts = arena.touched(start..end);
        assert!(written.iter().all(|addr| parts.iter().any(|part| part.contains(addr))));
        assert!(parts.is_sorted_by(|low, high| low.end < high.start));
        assert_eq!((parts[0].start, parts[parts.len() - 1].end), (start, end));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_page_that_is_swapped_out_has_contents() {
        let (present, swapped, soft_dirty) = (1_u64 << 63, 1 << 62, 1 << 55);
        let entries = [present, swapped, soft_dirty, 0].map(u64::to_ne_bytes);
        assert_eq!(entries.each_ref().map(page_map::has_contents), [true, true, false, false]);
    }
}
