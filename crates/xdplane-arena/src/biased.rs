//! A mutex that costs no atomic operation while only one thread uses it.
//!
//! A thread that takes the lock many times in a row becomes its favourite. From then on it enters
//! by setting a flag and checking that it is still the favourite, with no barrier in between. Any
//! other thread takes an ordinary mutex, ends the favour, makes every thread pass a barrier, and
//! waits for the flag to clear. After that barrier, either the flag is visible or the favourite's
//! check is yet to come and will fail.
//!
//! Each thread has its own flag, since one that has lost the favour may still set and clear it.

use std::cell::UnsafeCell;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::barrier;

/// The turns in a row that earn the favour. Ending it takes microseconds, which this many repay.
const STREAK: u32 = 4096;
/// How many threads can be a lock's favourite over its life. Later ones use the ordinary mutex.
const SEATS: usize = 32;
const NOBODY: usize = 0;

/// A number that no other living thread has: a multiple of [`SEATS`], and not [`NOBODY`].
#[inline]
fn this_thread() -> usize {
    #[repr(align(32))]
    struct Mark {
        _byte: u8,
    }
    const { assert!(align_of::<Mark>() == SEATS) };
    thread_local!(static MARK: Mark = const { Mark { _byte: 0 } });
    MARK.with(|mark| std::ptr::from_ref(mark).addr())
}

/// A mutex without poisoning, for data that one thread nearly always has to itself.
#[repr(C)]
pub struct BiasedMutex<T> {
    favour: Favour,
    /// `None` if there is never to be a favourite. Small, to share a cache line with the value.
    turns: Mutex<Option<Box<Turns>>>,
    value: UnsafeCell<T>,
}

/// Every thread reads this first, so it lies apart from what threads that take turns write.
#[derive(Default)]
#[repr(align(128))]
struct Favour {
    /// The favourite thread plus its seat, or [`NOBODY`]. It changes only under `turns`.
    favourite: AtomicUsize,
    /// By seat: that thread has entered as the favourite, or is trying to.
    inside: [AtomicBool; SEATS],
}

// SAFETY: only a guard reaches the value, and there is one guard at a time.
unsafe impl<T: Send> Sync for BiasedMutex<T> {}

#[derive(Default)]
struct Turns {
    last_thread: usize,
    streak: u32,
    /// The thread in each seat.
    seated: Vec<usize>,
    /// The seat whose thread may be inside without this mutex.
    favoured_seat: Option<usize>,
}

impl Turns {
    fn seat_of(&mut self, thread: usize) -> Option<usize> {
        let seat = self.seated.iter().position(|&seated| seated == thread);
        seat.or_else(|| {
            (self.seated.len() < SEATS).then(|| {
                self.seated.push(thread);
                self.seated.len() - 1
            })
        })
    }
}

impl<T> BiasedMutex<T> {
    /// An unlocked mutex for this many busy threads. With several, it never has a favourite.
    pub fn new(value: T, busy_threads: u32) -> Self {
        let turns = Mutex::new((busy_threads == 1).then(Box::default));
        Self { favour: Favour::default(), turns, value: UnsafeCell::new(value) }
    }

    /// Waits for the lock. A thread that already holds it waits for ever.
    #[inline(always)]
    pub fn lock(&self) -> BiasedGuard<'_, T> {
        let way_in = match self.enter_as_favourite() {
            Some(inside) => WayIn::Favour(inside),
            None => WayIn::Turn(self.take_turn()),
        };
        BiasedGuard { mutex: self, way_in, value: PhantomData }
    }

    #[inline]
    fn enter_as_favourite(&self) -> Option<&AtomicBool> {
        let favourite = self.favour.favourite.load(Relaxed);
        let (seat, thread) = (favourite % SEATS, favourite - favourite % SEATS);
        let inside = &self.favour.inside[seat];
        if thread != this_thread() || inside.load(Relaxed) {
            return None;
        }
        inside.store(true, Relaxed);
        compiler_fence(SeqCst);
        if self.favour.favourite.load(Acquire) == favourite {
            return Some(inside);
        }
        inside.store(false, Release);
        None
    }

    #[inline(always)]
    fn take_turn(&self) -> MutexGuard<'_, Option<Box<Turns>>> {
        let mut held = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(turns) = &mut *held {
            self.end_favour(turns);
        }
        held
    }

    #[cold]
    fn end_favour(&self, turns: &mut Turns) {
        let Some(seat) = turns.favoured_seat else { return };
        self.favour.favourite.store(NOBODY, SeqCst);
        barrier::in_every_thread();
        while self.favour.inside[seat].load(Acquire) {
            std::thread::yield_now();
        }
        // Only now, so that a barrier that panics leaves the next thread to do the same.
        turns.favoured_seat = None;
    }

    /// The favour starts only here, as the thread lets go: sooner, it could enter a second time.
    #[cold]
    fn end_turn(&self, turns: &mut Turns) {
        let thread = this_thread();
        turns.streak = if turns.last_thread == thread { turns.streak + 1 } else { 1 };
        turns.last_thread = thread;
        if turns.streak == STREAK {
            turns.streak = 0;
            if let Some(seat) = turns.seat_of(thread).filter(|_| barrier::is_available()) {
                turns.favoured_seat = Some(seat);
                self.favour.favourite.store(thread + seat, Relaxed);
            }
        }
    }
}

impl<T> fmt::Debug for BiasedMutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BiasedMutex").finish_non_exhaustive()
    }
}

/// A held [`BiasedMutex`]. It stays with the thread that took it.
pub struct BiasedGuard<'a, T> {
    mutex: &'a BiasedMutex<T>,
    way_in: WayIn<'a>,
    /// Threads may share a guard only if they may share a `T`.
    value: PhantomData<&'a mut T>,
}

enum WayIn<'a> {
    Favour(&'a AtomicBool),
    Turn(MutexGuard<'a, Option<Box<Turns>>>),
}

impl<T> Deref for BiasedGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard.
        unsafe { &*self.mutex.value.get() }
    }
}

impl<T> DerefMut for BiasedGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and it is borrowed exclusively.
        unsafe { &mut *self.mutex.value.get() }
    }
}

impl<T> Drop for BiasedGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        match &mut self.way_in {
            WayIn::Favour(inside) => inside.store(false, Release),
            WayIn::Turn(held) => {
                if let Some(turns) = &mut **held {
                    self.mutex.end_turn(turns);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::time::Duration;

    use super::*;

    fn counter() -> BiasedMutex<u64> {
        barrier::register();
        BiasedMutex::new(0, 1)
    }

    fn is_favoured<T>(guard: &BiasedGuard<'_, T>) -> bool {
        matches!(guard.way_in, WayIn::Favour(_))
    }

    /// Whether this thread is the favourite after a streak.
    fn earns_favour(count: &BiasedMutex<u64>) -> bool {
        (0..STREAK).for_each(|_| *count.lock() += 1);
        is_favoured(&count.lock())
    }

    #[test]
    fn a_streak_earns_the_favour_and_another_thread_ends_it() {
        let count = counter();
        for _ in 0..2 * SEATS {
            assert_eq!(earns_favour(&count), barrier::is_available());
            std::thread::scope(|scope| _ = scope.spawn(|| assert!(!is_favoured(&count.lock()))));
            assert!(!is_favoured(&count.lock()));
        }
    }

    #[test]
    fn a_mutex_for_several_threads_has_no_favourite() {
        barrier::register();
        assert!(!earns_favour(&BiasedMutex::new(0, 2)));
    }

    #[test]
    fn another_thread_waits_for_the_favourite_to_leave() {
        let count = counter();
        earns_favour(&count);
        let mut held = count.lock();
        std::thread::scope(|scope| {
            let other = scope.spawn(|| *count.lock());
            std::thread::sleep(Duration::from_millis(20));
            *held = 7;
            drop(held);
            assert_eq!(other.join().unwrap(), 7);
        });
    }

    #[test]
    fn threads_beyond_the_seats_still_take_turns() {
        let threads = SEATS + 3;
        let (count, one_by_one) = (counter(), Mutex::new(0));
        let all_alive = Barrier::new(threads);
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| {
                    let mut favourites = one_by_one.lock().unwrap();
                    *favourites += usize::from(earns_favour(&count));
                    drop(favourites);
                    all_alive.wait();
                });
            }
        });
        assert_eq!(one_by_one.into_inner().unwrap(), SEATS * usize::from(barrier::is_available()));
        assert_eq!(*count.lock(), threads as u64 * u64::from(STREAK));
    }

    #[test]
    fn no_change_is_lost_while_the_favour_comes_and_goes() {
        const VISITS: u64 = 1000;
        let (count, is_over) = (counter(), AtomicBool::new(false));
        let add = || {
            let mut count = count.lock();
            let seen = std::hint::black_box(*count);
            std::hint::spin_loop();
            *count = seen + 1;
        };
        let added = std::thread::scope(|scope| {
            let busy =
                scope.spawn(|| (0..).take_while(|_| !is_over.load(Relaxed)).map(|_| add()).count());
            for _ in 0..VISITS {
                while barrier::is_available() && count.favour.favourite.load(Relaxed) == NOBODY {
                    std::thread::sleep(Duration::from_micros(50));
                }
                add();
            }
            is_over.store(true, Relaxed);
            busy.join().unwrap() as u64
        });
        assert_eq!(*count.lock(), added + VISITS);
    }
}
