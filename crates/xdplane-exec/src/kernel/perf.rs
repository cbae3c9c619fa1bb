//! The perf events that carry the output of `bpf_perf_event_output`. Any other is left to Linux.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use parking_lot::Mutex;
use xdplane_abi::Errno;

use super::attr::require;
use super::objects::{Access, Object, Waker};
use super::{Answer, Kernel, MapRequest, reopen};
use crate::caller::{Caller, FileId};
use crate::sys::PAGE;
use crate::sys::memory::Shared;

const SOFTWARE: u32 = 1;
const BPF_OUTPUT: u64 = 10;
const SAMPLE_TIME: u64 = 1 << 2;
const SAMPLE_RAW: u64 = 1 << 10;
/// Among the bits of `perf_event_attr`.
const DISABLED: u64 = 1;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const WRITE_BACKWARD: u64 = 1 << 27;
const RECORD_LOST: u64 = 2;
const RECORD_SAMPLE: u64 = 9;
/// In `struct perf_event_mmap_page`.
const HEAD: u64 = 1024;
const TAIL: u64 = 1032;
const DATA_OFFSET: u64 = 1040;
const DATA_SIZE: u64 = 1048;
const MOST_BYTES: u64 = 1 << 30;

pub(crate) struct PerfEvent {
    has_time: bool,
    state: Mutex<State>,
    pub waker: Mutex<Waker>,
}

#[derive(Default)]
struct State {
    is_enabled: bool,
    /// Made when it is first mapped, with the size of its data.
    buffer: Option<(Shared, u64)>,
    head: u64,
    /// The records that have found no room since the last that did.
    lost: u64,
}

impl State {
    fn unread(&self) -> u64 {
        let Some((memory, size)) = &self.buffer else { return 0 };
        self.head.wrapping_sub(memory.word(TAIL).load(Acquire)).min(*size)
    }
}

impl PerfEvent {
    pub fn memory(&self, MapRequest { offset, len, writes }: MapRequest) -> Result<File, Errno> {
        let size = len.saturating_sub(1) / PAGE * PAGE;
        require(offset == 0 && size.is_power_of_two() && size <= MOST_BYTES)?;
        let buffer = &mut self.state.lock().buffer;
        let (memory, own_size) = match buffer {
            Some(buffer) => buffer,
            None => {
                let memory = Shared::new("perf_event", PAGE + size).map_err(|_| Errno::ENOMEM)?;
                memory.word(DATA_OFFSET).store(PAGE, Relaxed);
                memory.word(DATA_SIZE).store(size, Relaxed);
                buffer.insert((memory, size))
            }
        };
        require(*own_size == size)?;
        reopen(&memory.file, writes)
    }

    pub fn unread(&self) -> u64 {
        self.state.lock().unread()
    }

    /// Whether it is more than half full.
    pub fn is_behind(&self) -> bool {
        let state = self.state.lock();
        state.buffer.as_ref().is_some_and(|(_, size)| state.unread() > size / 2)
    }

    /// Adds a sample, or counts it as lost.
    pub fn push(&self, sample: &[u8], time: u64) {
        let state = &mut *self.state.lock();
        let unread = state.unread();
        let Some((memory, size)) = state.buffer.as_ref().filter(|_| state.is_enabled) else {
            return;
        };
        let padded = (sample.len() + 4).next_multiple_of(8) - 4;
        let len = 12 + 8 * u64::from(self.has_time) + padded as u64;
        let mut words = Vec::new();
        if state.lost > 0 {
            words.extend([RECORD_LOST | 24 << 48, 0, state.lost]);
        }
        words.extend([RECORD_SAMPLE | len << 48].into_iter().chain(self.has_time.then_some(time)));
        let mut bytes = Vec::from_iter(words.into_iter().flat_map(u64::to_ne_bytes));
        bytes.extend((padded as u32).to_ne_bytes());
        bytes.extend(sample);
        let room = (bytes.len() as u64).next_multiple_of(8);
        if unread + room >= *size || len > u16::MAX.into() {
            state.lost += 1;
            return;
        }
        memory.store(&bytes, |offset| PAGE + (state.head + offset) % size);
        (state.head, state.lost) = (state.head + room, 0);
        memory.word(HEAD).store(state.head, Release);
    }
}

impl Kernel {
    /// `None` for an event of any other kind.
    pub fn open_perf_event(&mut self, caller: &mut dyn Caller, attr: u64) -> Option<Answer> {
        let mut field = |offset| caller.read_u64(attr.wrapping_add(offset)).ok();
        (field(0)? as u32 == SOFTWARE && field(8)? == BPF_OUTPUT).then_some(())?;
        let (fields, bits) = (field(24)?, field(40)?);
        if fields & !SAMPLE_TIME != SAMPLE_RAW || bits & (WRITE_BACKWARD | SAMPLE_ID_ALL) != 0 {
            let what =
                "perf events that overwrite, or whose samples have more than a time and data";
            return Some(Err(self.report.lacks(what, Errno::EINVAL)));
        }
        let state = Mutex::new(State { is_enabled: bits & DISABLED == 0, ..State::default() });
        let event = PerfEvent { has_time: fields != SAMPLE_RAW, state, waker: Mutex::default() };
        Some(self.descriptors.open(caller, Object::PerfEvent(Arc::new(event)), Access::ALL))
    }

    /// Answers an `ioctl`. `None` unless the file is such an event.
    pub fn control_perf_event(&mut self, file: FileId, request: u32) -> Option<Answer> {
        let Object::PerfEvent(event) = self.descriptors.object(file)? else { return None };
        match request as u8 {
            number @ (0 | 1) => event.state.lock().is_enabled = number == 0,
            2 => return Some(Err(self.report.lacks("PERF_EVENT_IOC_REFRESH", Errno::EINVAL))),
            _ => {}
        }
        Some(Ok(0))
    }
}
