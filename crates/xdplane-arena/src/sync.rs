//! The synchronisation primitives of this crate and of the maps: the standard library's, or
//! loom's under `--cfg loom`, so that the model checker runs the real code.

#[cfg(loom)]
pub use model::*;
#[cfg(not(loom))]
pub use real::*;

#[cfg(not(loom))]
mod real {
    pub use std::hint::spin_loop;
    pub use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, fence};
    pub use std::sync::{Mutex, MutexGuard};
    pub use std::thread::{sleep, yield_now};

    /// The standard cell, with the interface of loom's.
    pub(crate) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

    impl<T> UnsafeCell<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(std::cell::UnsafeCell::new(value))
        }

        #[inline(always)]
        pub(crate) fn with_mut<R>(&self, access: impl FnOnce(*mut T) -> R) -> R {
            access(self.0.get())
        }
    }

    macro_rules! per_thread {
        (static $name:ident: $type:ty = $first:expr) => {
            std::thread_local!(static $name: $type = const { $first });
        };
    }
    pub(crate) use per_thread;
}

#[cfg(loom)]
mod model {
    pub(crate) use loom::cell::UnsafeCell;
    pub use loom::hint::spin_loop;
    pub use loom::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, fence};
    pub use loom::sync::{Mutex, MutexGuard};
    pub use loom::thread::yield_now;

    /// A model has no clock.
    pub fn sleep(_: std::time::Duration) {
        yield_now();
    }

    macro_rules! per_thread {
        (static $name:ident: $type:ty = $first:expr) => {
            loom::thread_local!(static $name: $type = $first);
        };
    }
    pub(crate) use per_thread;
}

/// Locks a mutex, whether or not it is poisoned.
#[inline]
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
