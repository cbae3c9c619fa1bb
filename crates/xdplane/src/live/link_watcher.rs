//! The thread that watches a plane's interfaces for changes.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{io, iter};

use parking_lot::Mutex;
use xdplane_io::Waker;
use xdplane_io::host::{Changes, Watch};

use super::control::Control;

const INTERVAL: Duration = Duration::from_millis(250);
/// Keeps a storm of link events from holding the plane's lock.
const MIN_INTERVAL: Duration = Duration::from_millis(2);

/// It runs in the network namespace of the thread that started it, until it is dropped.
#[derive(Debug)]
pub(super) struct LinkWatcher {
    stop: Arc<AtomicBool>,
    waker: Waker,
    thread: Option<JoinHandle<()>>,
}

impl LinkWatcher {
    pub fn start(control: &Arc<Mutex<Control>>) -> io::Result<Self> {
        let is_real = control.lock().has_real_interfaces();
        let links = iter::once_with(|| Watch::of(Changes::LINKS)).filter(|_| is_real);
        let mut links = links.collect::<io::Result<Vec<_>>>()?;
        let (stop, waker) = (Arc::new(AtomicBool::new(false)), Waker::new()?);
        let (control, stopped, woken) = (Arc::clone(control), Arc::clone(&stop), waker.clone());
        let thread = thread::Builder::new().name("xdplane-links".into()).spawn(move || {
            loop {
                woken.wait(&links, Some(INTERVAL));
                if stopped.load(Relaxed) {
                    return;
                }
                // Every interface is checked, so neither an event's contents nor its loss matters.
                links.iter_mut().for_each(|links| drop(links.drain()));
                control.lock().inspect();
                thread::sleep(MIN_INTERVAL);
            }
        })?;
        Ok(Self { stop, waker, thread: Some(thread) })
    }
}

impl Drop for LinkWatcher {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.waker.wake();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
