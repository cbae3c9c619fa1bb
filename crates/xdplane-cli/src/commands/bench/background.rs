//! A thread that receives packets until it is dropped.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Result, anyhow};

/// The longest that a receiver may wait for a packet, which is how long it takes to stop.
pub const PATIENCE: Duration = Duration::from_millis(100);

pub struct Background {
    /// The thread ends when it alone holds this.
    packets: Arc<AtomicU64>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Background {
    /// Calls `receive`, which returns a number of packets, over and over.
    pub fn start(mut receive: impl FnMut() -> Result<usize> + Send + 'static) -> Result<Self> {
        let packets = Arc::new(AtomicU64::new(0));
        let shared = Arc::clone(&packets);
        let thread = thread::Builder::new().name("receiver".into()).spawn(move || {
            while Arc::strong_count(&shared) > 1 {
                shared.store(shared.load(Relaxed) + receive()? as u64, Relaxed);
            }
            Ok(())
        })?;
        Ok(Self { packets, thread: Some(thread) })
    }

    pub fn packets(&mut self) -> Result<u64> {
        if let Some(thread) = self.thread.take_if(|thread| thread.is_finished()) {
            thread.join().unwrap_or_else(|_| Err(anyhow!("a receiver panicked")))?;
        }
        Ok(self.packets.load(Relaxed))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.packets = Arc::default();
        self.thread.take().map(JoinHandle::join);
    }
}
