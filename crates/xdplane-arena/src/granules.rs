//! Which parts of an arena are free.

use std::collections::BTreeMap;
use std::ops::Range;

/// Free runs of granules, as start and end, with neighbours merged.
#[derive(Debug)]
pub(crate) struct Granules(BTreeMap<u32, u32>);

impl Granules {
    pub(crate) fn new(usable: Range<u32>) -> Self {
        Self(BTreeMap::from([(usable.start, usable.end)]))
    }

    pub(crate) fn take(&mut self, count: u32) -> Option<Range<u32>> {
        let (&start, &end) = self.0.iter().find(|&(start, end)| end - start >= count)?;
        self.0.remove(&start);
        if start + count < end {
            self.0.insert(start + count, end);
        }
        Some(start..start + count)
    }

    pub(crate) fn release(&mut self, run: Range<u32>) {
        let end = self.0.remove(&run.end).unwrap_or(run.end);
        let before = self.0.range(..run.start).next_back();
        let start = before.filter(|&(_, &end)| end == run.start).map_or(run.start, |(&s, _)| s);
        self.0.insert(start, end);
    }

    pub(crate) fn free(&self) -> u32 {
        self.0.iter().map(|(start, end)| end - start).sum()
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn freed_neighbours_merge() {
        let mut granules = Granules::new(1..10);
        let [a, b, c] = [3, 3, 3].map(|count| granules.take(count).unwrap());
        assert_eq!(granules.take(1), None);
        granules.release(a);
        granules.release(c);
        assert_eq!((granules.free(), granules.take(4)), (6, None));
        granules.release(b);
        assert_eq!(granules.take(9), Some(1..10));
    }
}
