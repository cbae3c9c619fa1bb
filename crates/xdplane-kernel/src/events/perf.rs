//! Reads one CPU's share of a perf event array.

use super::EventBuffer;
use crate::sys::{self, Fd, Mapping};
use crate::{Error, Map, Result};

const PERF_EVENT_PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";
/// Room for the records of one run. It is the most that a user may lock by default.
const DATA_BYTES: usize = 512 << 10;
/// Where the first page has the kernel's position, and ours.
const HEAD: usize = 1024;
const TAIL: usize = 1032;
/// The type of a record that carries data.
const SAMPLE: u32 = 9;
/// A sample has a header of 8 bytes, then the length of its data in 4.
const LEN_OFFSET: u64 = 8;
const DATA_OFFSET: u64 = 12;

#[derive(Debug)]
pub struct PerfRing {
    pub event: Fd,
    memory: Mapping,
    page: usize,
}

impl PerfRing {
    pub fn open(map: &Map, cpu: usize, keys: &[usize]) -> Result<PerfRing> {
        let failed = |errno| Error::System {
            action: format!("open a perf event for map `{}`", map.spec().name),
            errno,
            hint: errno.is_denial().then(|| {
                privilege_for(&std::fs::read_to_string(PERF_EVENT_PARANOID).unwrap_or_default())
                    .into()
            }),
        };
        let (event, page) = (sys::open_perf_output(cpu).map_err(failed)?, sys::page_size());
        let memory = Mapping::new(&event, 0, page + DATA_BYTES, true).map_err(failed)?;
        for key in keys.iter().map(|&key| key as u32).filter(|&key| key < map.spec().max_entries) {
            map.hold(&key.to_ne_bytes(), &event)?;
        }
        Ok(PerfRing { event, memory, page })
    }

    /// EventBuffer of losses are skipped: the program saw each of them as an error.
    pub(super) fn drain(&mut self, channel: usize, records: &mut EventBuffer) {
        let (mut position, end) = (self.memory.load(TAIL), self.memory.load(HEAD));
        while position < end {
            let header = self.memory.load(self.offset(position));
            if header as u32 == SAMPLE {
                let len = self.memory.load(self.offset(position + LEN_OFFSET)) as u32 as usize;
                records.add(channel, |out| self.append_to(out, position + DATA_OFFSET, len));
            }
            position += (header >> 48).max(LEN_OFFSET);
        }
        self.memory.store(TAIL, end);
    }

    fn append_to(&self, out: &mut Vec<u8>, position: u64, len: usize) {
        let before_wrap = len.min(DATA_BYTES - position as usize % DATA_BYTES);
        self.memory.append_to(out, self.offset(position), before_wrap);
        self.memory.append_to(out, self.page, len - before_wrap);
    }

    fn offset(&self, position: u64) -> usize {
        self.page + position as usize % DATA_BYTES
    }
}

/// Debian's and Ubuntu's kernels have levels above 2, which do not accept `CAP_PERFMON`.
fn privilege_for(paranoia: &str) -> &'static str {
    match paranoia.trim().parse::<i32>() {
        Ok(3..) => {
            "with kernel.perf_event_paranoid above 2 that needs root or CAP_SYS_ADMIN; \
             `sysctl kernel.perf_event_paranoid=2` makes CAP_PERFMON enough"
        }
        _ => "that needs root or CAP_PERFMON",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debians_default_asks_for_more_privilege() {
        let asks = |paranoia| privilege_for(paranoia).contains("CAP_SYS_ADMIN");
        assert_eq!(["3\n", "4\n", "2\n", "-1\n", ""].map(asks), [true, true, false, false, false]);
    }
}
