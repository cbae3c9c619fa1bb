//! Writes on a thread of its own, so that a full disk or a stalled reader holds nothing up.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// The capacity of a pipe on Linux. Even a slow reader takes this much before the timeout.
const MAX_WRITE: usize = 64 << 10;

/// Writing to it never blocks and never fails. Clones share one queue.
#[derive(Clone)]
pub struct BackgroundWriter(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    has_changed: Condvar,
    /// How many bytes may wait, and how many do.
    room: usize,
    waiting: AtomicUsize,
    has_failed: AtomicBool,
}

#[derive(Default)]
struct State {
    /// An item stays until it has been written.
    queue: VecDeque<Item>,
    /// The count at the latest mark that has been reached.
    records: u64,
    is_on_disk: bool,
    error: Option<String>,
}

enum Item {
    Bytes(Vec<u8>),
    /// The bytes before it are this many whole records.
    Mark(u64),
}

impl BackgroundWriter {
    /// `open` may block, as for a named pipe. If a write fails and the file `is_own`, it is
    /// truncated to its last whole record.
    pub fn start(
        room: usize,
        is_own: bool,
        open: impl FnOnce() -> io::Result<File> + Send + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared { room, ..Shared::default() });
        let writer = Self(Arc::clone(&shared));
        std::thread::Builder::new().name("writer".into()).spawn(move || {
            let error = open().map_or_else(|error| error, |file| shared.drain(file, is_own));
            shared.fail(error.to_string());
        })?;
        Ok(writer)
    }

    /// Whether the queue has room. Call it before writing each record.
    #[inline]
    pub fn has_room(&self) -> bool {
        self.0.waiting.load(Relaxed) < self.0.room && !self.0.has_failed.load(Relaxed)
    }

    /// Notes that the bytes written so far are this many whole records.
    pub fn mark(&self, records: u64) {
        self.add(Item::Mark(records));
    }

    /// How many records are known to have been written.
    pub fn written(&self) -> u64 {
        self.0.state.lock().records
    }

    pub fn failure(&self) -> Option<String> {
        self.0.state.lock().error.clone()
    }

    /// Waits until the queue has been written, unless the reader has stalled or is very slow.
    pub fn drain_queue(&self) -> Result<(), String> {
        const STALL: Duration = Duration::from_secs(1);
        const LONGEST: Duration = Duration::from_secs(10);
        let (mut state, start) = (self.0.state.lock(), Instant::now());
        while !state.queue.is_empty() && state.error.is_none() {
            let timeout = if state.is_on_disk { LONGEST } else { STALL };
            let has_stalled = self.0.has_changed.wait_for(&mut state, timeout).timed_out();
            if has_stalled || !state.is_on_disk && start.elapsed() > LONGEST {
                drop(state);
                self.0.fail("stopped while nothing was reading it".into());
                return Err(self.failure().unwrap_or_default());
            }
        }
        state.error.clone().map_or(Ok(()), Err)
    }

    fn add(&self, item: Item) {
        let mut state = self.0.state.lock();
        if state.error.is_none() {
            state.queue.push_back(item);
            self.0.has_changed.notify_all();
        }
    }
}

impl Write for BackgroundWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(MAX_WRITE)];
        self.0.waiting.fetch_add(bytes.len(), Relaxed);
        self.add(Item::Bytes(bytes.into()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Shared {
    /// Writes until that fails.
    fn drain(&self, mut file: File, is_own: bool) -> io::Error {
        let (mut state, mut length, mut whole_length) = (self.state.lock(), 0, 0);
        state.is_on_disk = file.metadata().is_ok_and(|metadata| metadata.is_file());
        loop {
            match state.queue.front_mut() {
                None => {
                    self.has_changed.wait(&mut state);
                    continue;
                }
                Some(&mut Item::Mark(records)) => (state.records, whole_length) = (records, length),
                Some(Item::Bytes(bytes)) => {
                    let bytes = std::mem::take(bytes);
                    let write = || {
                        let done = file.write_all(&bytes);
                        done.inspect_err(|_| _ = is_own.then(|| file.set_len(whole_length)))
                    };
                    if let Err(error) = parking_lot::MutexGuard::unlocked(&mut state, write) {
                        return error;
                    }
                    length += bytes.len() as u64;
                    self.waiting.fetch_sub(bytes.len(), Relaxed);
                }
            }
            state.queue.pop_front();
            self.has_changed.notify_all();
        }
    }

    fn fail(&self, why: String) {
        let mut state = self.state.lock();
        state.error.get_or_insert(why);
        state.queue.clear();
        self.has_failed.store(true, Relaxed);
        self.has_changed.notify_all();
    }
}
