//! The arena's concurrent code under the loom model checker. `scripts/test-loom` runs these.

#![cfg(loom)]

use std::sync::Arc;

use loom::thread;
use xdplane_arena::{Arena, BatchMutex, BatchScope, Block};

/// Runs `first` and `second` at the same time, and then `check`.
fn model<T: Send + Sync + 'static>(new: fn() -> T, first: fn(&T), second: fn(&T), check: fn(&T)) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound.get_or_insert(2);
    checker.check(move || {
        let shared = Arc::new(new());
        let theirs = Arc::clone(&shared);
        let other = thread::spawn(move || second(&theirs));
        first(&shared);
        other.join().unwrap();
        check(&shared);
    });
}

fn counter() -> BatchMutex<u32> {
    BatchMutex::new(0, 1)
}

fn add_in_one_batch(counters: [&BatchMutex<u32>; 2]) {
    let _batch = BatchScope::enter();
    counters.into_iter().for_each(|counter| *counter.lock() += 1);
}

#[test]
fn the_host_and_a_worker_with_a_lease_exclude_each_other() {
    model(
        counter,
        |count| (0..2).for_each(|_| add_in_one_batch([count, count])),
        |count| (0..2).for_each(|_| *count.lock() += 1),
        |count| assert_eq!(*count.lock(), 6),
    );
}

/// This happens while one engine replaces another that has the same maps.
#[test]
fn batches_that_lock_in_opposite_orders_do_not_deadlock() {
    model(
        || [counter(), counter()],
        |[a, b]| add_in_one_batch([a, b]),
        |[a, b]| add_in_one_batch([b, a]),
        |[a, b]| assert_eq!([*a.lock(), *b.lock()], [2, 2]),
    );
}

#[test]
fn a_guard_that_outlives_its_batch_still_excludes() {
    let outlive = |count: &BatchMutex<u32>| {
        let (batch, mut guard) = (BatchScope::enter(), count.lock());
        drop(batch);
        *guard += 1;
    };
    model(counter, outlive, |count| *count.lock() += 1, |count| assert_eq!(*count.lock(), 2));
}

#[test]
fn accesses_of_different_sizes_to_one_word_lose_nothing() {
    let change = |block: &Block, offset, size| {
        block.arena().store(block.start() + offset, size, 0x11);
        block.arena().update(block.start() + 4, 4, |count| count + 1);
    };
    loom::model(move || {
        let block = Arc::new(Block::new(&Arena::new().unwrap(), 8).unwrap());
        let theirs = Arc::clone(&block);
        let other = thread::spawn(move || change(&theirs, 2, 2));
        change(&block, 0, 1);
        other.join().unwrap();
        assert_eq!(block.arena().load(block.start(), 8), 0x0000_0002_0011_0011);
    });
}

/// Each worker leases its own mutex, and then locks both in order, as it does to share free slots.
#[test]
fn workers_that_visit_each_others_mutexes_do_not_deadlock() {
    fn visit(counters: &[BatchMutex<u32>; 2], own: usize) {
        let _batch = BatchScope::enter();
        *counters[own].lock() += 1;
        let both = counters.each_ref().map(BatchMutex::lock_briefly);
        both.into_iter().for_each(|mut count| *count += 1);
    }
    model(
        || [counter(), counter()],
        |counters| visit(counters, 0),
        |counters| visit(counters, 1),
        |[a, b]| assert_eq!([*a.lock(), *b.lock()], [3, 3]),
    );
}
