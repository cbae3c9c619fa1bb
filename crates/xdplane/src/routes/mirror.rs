//! A copy of some of the host's state, which is read again after each change.
//!
//! Applying each netlink notification would be wrong: Linux removes many routes without one.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use xdplane_io::host::{Changes, Follower, Routing, Watch};

/// The sockets for a mirror, which cost nothing until it starts.
pub(super) struct Subscription(Watch, Routing);

pub(super) struct Mirror<T> {
    current: Arc<ArcSwap<T>>,
    _follower: Follower,
}

impl Subscription {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Watch::of(Changes::NONE)?, Routing::new()?))
    }

    pub fn mirror<T: Send + Sync + 'static>(
        self,
        kinds: Changes,
        read: fn(&mut Routing) -> io::Result<T>,
    ) -> io::Result<Mirror<T>> {
        let Self(watch, mut routing) = self;
        let watch = watch.starting(kinds)?;
        let current = Arc::new(ArcSwap::from_pointee(read(&mut routing)?));
        let shared = Arc::clone(&current);
        let follower = watch.follow(move |_| {
            let old = shared.swap(Arc::new(read(&mut routing)?));
            // The old copy is freed by its last holder, which must not be a worker.
            while Arc::strong_count(&old) > 1 {
                std::thread::sleep(Duration::from_micros(100));
            }
            Ok(())
        })?;
        Ok(Mirror { current, _follower: follower })
    }
}

impl<T> Mirror<T> {
    /// Takes no lock.
    pub fn read<R>(&self, read: impl FnOnce(&T) -> R) -> R {
        read(&self.current.load())
    }
}
