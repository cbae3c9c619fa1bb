//! A mutex that a worker locks once for a whole batch of packets.
//!
//! Inside a [`BatchScope`], the first `lock` of a [`BatchMutex`] takes a *lease* on it, which lasts
//! until the scope ends. Further `lock` calls by that thread cost no atomic read-modify-write. Any
//! other thread takes an ordinary mutex, and then waits for the lease to end.
//!
//! - **Exclusion.** A lease starts only under the ordinary mutex, when there is no other lease.
//!   Only its holder changes the state word until that is zero again.
//! - **No starvation.** A thread waits for a lease while holding the ordinary mutex, so the worker
//!   cannot start another. It waits for at most one batch. Leases are then suspended for a while,
//!   so a long series of updates from the host does not wait for a batch each.
//! - **No deadlock.** A thread ends all its leases before it waits for anything here.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::sync::{self, AtomicUsize, Mutex, MutexGuard, UnsafeCell, per_thread};

/// How many times a worker locks in the ordinary way after a thread has had to wait for a lease.
const BACKOFF: u32 = if cfg!(loom) { 1 } else { 4096 };
/// The bit of the state word that is set while a guard uses the lease. The other bits are the
/// holder's [`thread_id`], or zero.
const IN_USE: usize = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(align(2))]
enum Phase {
    Outside,
    InBatch,
    HasLeases,
}

per_thread!(static PHASE: Cell<Phase> = Cell::new(Phase::Outside));
per_thread!(static LEASES: RefCell<Vec<Lease>> = RefCell::new(Vec::new()));

/// An even number that is not zero, and that no other living thread has.
#[inline(always)]
fn thread_id() -> usize {
    PHASE.with(|phase| std::ptr::from_ref(phase).addr())
}

/// A mutex's state word, which names this thread until the value is dropped.
struct Lease(Arc<Padded<AtomicUsize>>);

impl Drop for Lease {
    /// If a guard is still using the lease, the state reaches zero when that is dropped.
    fn drop(&mut self) {
        self.0.store(self.0.load(Relaxed) & IN_USE, Release);
    }
}

#[inline(never)]
fn end_leases() {
    // If the thread is exiting, the list's own destructor has ended them.
    _ = LEASES.try_with(|leases| leases.borrow_mut().clear());
}

/// While this lives, the thread keeps each [`BatchMutex`] that it locks. Other threads may be
/// waiting for those, so the thread must not block on anything else meanwhile.
#[derive(Debug)]
#[must_use]
pub struct BatchScope(PhantomData<*const ()>);

impl BatchScope {
    /// Starts a batch on this thread. Scopes do not nest: dropping any one ends the batch.
    #[inline]
    pub fn enter() -> Self {
        PHASE.with(|phase| {
            if phase.get() == Phase::Outside {
                phase.set(Phase::InBatch);
            }
        });
        Self(PhantomData)
    }

    /// What a mutex's [state word](BatchMutex::state_address) holds while this thread has a lease
    /// on it and no guard.
    #[inline]
    pub fn thread(&self) -> usize {
        thread_id()
    }
}

impl Drop for BatchScope {
    #[inline]
    fn drop(&mut self) {
        if PHASE.with(|phase| phase.replace(Phase::Outside)) == Phase::HasLeases {
            end_leases();
        }
    }
}

/// A mutex without poisoning, for data that one worker nearly always has to itself.
#[repr(C)]
pub struct BatchMutex<T> {
    /// Every thread reads the pointer first, and a lease's holder writes the word.
    state: Padded<Arc<Padded<AtomicUsize>>>,
    /// How many more times to lock without a lease. `None` if there is never to be one.
    backoff: Mutex<Option<u32>>,
    value: UnsafeCell<T>,
}

/// A value with cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

impl<T> Deref for Padded<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

// SAFETY: only a guard reaches the value, and there is one guard at a time.
unsafe impl<T: Send> Sync for BatchMutex<T> {}

impl<T> BatchMutex<T> {
    /// An unlocked mutex. With more than one worker it is an ordinary one, and never leased.
    pub fn new(value: T, workers: u32) -> Self {
        let (state, backoff) = (Padded::default(), (workers == 1).then_some(0));
        Self { state, backoff: Mutex::new(backoff), value: UnsafeCell::new(value) }
    }

    /// Waits for the lock. A thread that already has a guard for it waits for ever.
    #[inline(always)]
    pub fn lock(&self) -> BatchGuard<'_, T> {
        self.lock_or_lease(true)
    }

    /// As [`lock`](Self::lock), but it starts no lease. This is for another worker's mutex.
    pub fn lock_briefly(&self) -> BatchGuard<'_, T> {
        self.lock_or_lease(false)
    }

    /// The host address of the state word. Generated code that finds its
    /// [own thread](BatchScope::thread) there has the lock until it next calls Rust.
    pub fn state_address(&self) -> usize {
        std::ptr::from_ref::<AtomicUsize>(&self.state).expose_provenance()
    }

    #[inline(always)]
    fn lock_or_lease(&self, may_lease: bool) -> BatchGuard<'_, T> {
        let (state, thread) = (&*self.state.0, thread_id());
        let held = if state.load(Relaxed) == thread {
            state.store(thread | IN_USE, Relaxed);
            None
        } else {
            self.lock_slowly(may_lease)
        };
        BatchGuard { mutex: self, held, value: PhantomData }
    }

    /// Returns the ordinary mutex's guard, or `None` if it took a lease and marked that in use.
    #[inline(never)]
    fn lock_slowly(&self, may_lease: bool) -> Option<MutexGuard<'_, Option<u32>>> {
        let mut held = self.backoff.try_lock().unwrap_or_else(|poisoned_or_busy| {
            drop(poisoned_or_busy);
            end_leases();
            sync::lock(&self.backoff)
        });
        let Some(backoff) = &mut *held else { return Some(held) };
        if self.state.0.load(Acquire) != 0 {
            *backoff = BACKOFF;
            self.wait_for_lease_to_end();
        } else if may_lease && PHASE.with(Cell::get) != Phase::Outside {
            match backoff.checked_sub(1) {
                Some(left) => *backoff = left,
                None if self.start_lease() => return None,
                None => {}
            }
        }
        Some(held)
    }

    fn start_lease(&self) -> bool {
        let started = LEASES.try_with(|leases| {
            leases.borrow_mut().push(Lease(Arc::clone(&self.state.0)));
            self.state.0.store(thread_id() | IN_USE, Relaxed);
            PHASE.with(|phase| phase.set(Phase::HasLeases));
        });
        started.is_ok()
    }

    #[cold]
    fn wait_for_lease_to_end(&self) {
        const YIELDS_BEFORE_SLEEP: usize = 100;
        end_leases();
        for round in (0..).take_while(|_| self.state.0.load(Acquire) != 0) {
            match round < YIELDS_BEFORE_SLEEP {
                true => sync::yield_now(),
                false => sync::sleep(Duration::from_micros(50)),
            }
        }
    }
}

impl<T> fmt::Debug for BatchMutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BatchMutex").finish_non_exhaustive()
    }
}

/// A locked [`BatchMutex`]. It cannot be sent to another thread.
pub struct BatchGuard<'a, T> {
    mutex: &'a BatchMutex<T>,
    /// `None` if this thread has a lease instead.
    held: Option<MutexGuard<'a, Option<u32>>>,
    /// Threads may share a guard only if they may share a `T`.
    value: PhantomData<&'a mut T>,
}

impl<T> Deref for BatchGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        self.mutex.value.with_mut(|value| unsafe { &*value })
    }
}

impl<T> DerefMut for BatchGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed exclusively.
        self.mutex.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T> Drop for BatchGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.held.is_none() {
            let state = &*self.mutex.state.0;
            state.store(state.load(Relaxed) & !IN_USE, Release);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;

    fn is_leased<T>(mutex: &BatchMutex<T>) -> bool {
        mutex.state.0.load(Relaxed) != 0
    }

    #[test]
    fn only_a_lone_worker_in_a_batch_takes_a_lease() {
        let (lone, shared) = (BatchMutex::new(0, 1), BatchMutex::new(0, 2));
        *lone.lock() += 1;
        assert!(!is_leased(&lone));
        let scope = BatchScope::enter();
        *lone.lock_briefly() += 1;
        assert!(!is_leased(&lone));
        *lone.lock() += 1;
        assert_eq!(lone.state.load(Relaxed), scope.thread());
        *shared.lock() += 1;
        assert!(is_leased(&lone) && !is_leased(&shared));
        drop(scope);
        assert!(!is_leased(&lone));
    }

    #[test]
    fn a_guard_that_outlives_its_batch_keeps_the_lock() {
        let count = BatchMutex::new(0, 1);
        let (scope, guard) = (BatchScope::enter(), count.lock());
        drop(scope);
        assert!(is_leased(&count));
        drop(guard);
        assert!(!is_leased(&count));
    }

    #[test]
    fn a_thread_that_waited_suspends_leases_for_a_while() {
        let count = BatchMutex::new(0, 1);
        let scope = BatchScope::enter();
        *count.lock() = 1;
        std::thread::scope(|threads| {
            let host = threads.spawn(|| *count.lock());
            while count.backoff.try_lock().is_ok() {
                std::thread::yield_now();
            }
            *count.lock() = 7;
            drop(scope);
            assert_eq!(host.join().unwrap(), 7);
        });
        // The host may have seen the lease only after it had ended.
        let left = *sync::lock(&count.backoff);
        let _scope = BatchScope::enter();
        let unleased = (0..).take_while(|_| count.lock().held.is_some()).count();
        assert!(Some(unleased as u32) == left && matches!(left, Some(0 | BACKOFF)));
    }

    #[test]
    fn the_host_gets_in_and_loses_no_change_while_a_worker_never_pauses() {
        const VISITS: u64 = 1000;
        let (count, is_over) = (BatchMutex::new(0_u64, 1), AtomicBool::new(false));
        let add = || {
            let mut count = count.lock();
            let seen = std::hint::black_box(*count);
            std::hint::spin_loop();
            *count = seen + 1;
        };
        let batch = |_| {
            let _scope = BatchScope::enter();
            (0..64).for_each(|_| add());
        };
        let batches = std::thread::scope(|threads| {
            let worker =
                threads.spawn(|| (0..).take_while(|_| !is_over.load(Relaxed)).map(batch).count());
            for _ in 0..VISITS {
                while !is_leased(&count) {
                    std::thread::sleep(Duration::from_micros(50));
                }
                add();
            }
            is_over.store(true, Relaxed);
            worker.join().unwrap() as u64
        });
        assert_eq!(*count.lock(), 64 * batches + VISITS);
    }
}
