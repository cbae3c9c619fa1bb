//! The results of the helpers for timers. No timer here expires: see `crate::timers` for that.

use xdplane_abi::Errno;

use super::{EINVAL, Probe};
use crate::common::{assert_says, refusal};

const EBUSY: i64 = Errno::EBUSY.negated() as i64;

const MONOTONIC: i64 = 1;
const HOUR: i64 = 3_600_000_000_000;

/// The first argument chooses the call.
const INIT: i64 = 0;
const SET: i64 = 1;
const START: i64 = 2;
const CANCEL: i64 = 3;
const UPDATE: i64 = 4;
const DELETE: i64 = 5;

fn with_timer(kind: &str) -> Option<Probe> {
    let declarations = format!(
        "struct entry {{ long before; struct bpf_timer timer; long after; }};
        MAP(entries, {kind}, __u32, struct entry, 1000);
        static int callback(void *map, __u32 *key, struct entry *entry) {{ return 0; }}"
    );
    let body = "__u32 key = 3;
        struct entry new = { .before = 1, .after = 2 };
        if (a == 4) return bpf_map_update_elem(&entries, &key, &new, 0);
        if (a == 5) return bpf_map_delete_elem(&entries, &key);
        struct entry *entry = bpf_map_lookup_elem(&entries, &key);
        if (!entry) return 99;
        if (a == 0) return bpf_timer_init(&entry->timer, &entries, b);
        if (a == 1) return bpf_timer_set_callback(&entry->timer, callback);
        if (a == 2) return bpf_timer_start(&entry->timer, b, c);
        return bpf_timer_cancel(&entry->timer);";
    Probe::new(&declarations, body)
}

#[test]
fn each_call_needs_the_ones_before_it() {
    for kind in ["ARRAY", "HASH", "LRU_HASH"] {
        let Some(probe) = with_timer(kind) else { return };
        probe.check(&[
            ([UPDATE, 0, 0], 0),
            ([SET, 0, 0], EINVAL),
            ([START, HOUR, 0], EINVAL),
            ([CANCEL, 0, 0], EINVAL),
            ([INIT, 2, 0], EINVAL),
            ([INIT, 16 + MONOTONIC, 0], EINVAL),
            ([INIT, MONOTONIC, 0], 0),
            ([INIT, MONOTONIC, 0], EBUSY),
            ([START, HOUR, 0], EINVAL),
            ([CANCEL, 0, 0], 0),
            ([SET, 0, 0], 0),
            ([START, HOUR, 4], EINVAL),
            ([START, HOUR, 2], 0),
            ([START, -1, 0], 0),
            ([START, i64::MAX, 1], 0),
            ([CANCEL, 0, 0], 1),
            ([CANCEL, 0, 0], 0),
            // Cancelling has dropped the callback, and an update drops the whole timer.
            ([START, HOUR, 0], EINVAL),
            ([SET, 0, 0], 0),
            ([START, HOUR, 0], 0),
            ([UPDATE, 0, 0], 0),
            ([CANCEL, 0, 0], EINVAL),
            ([INIT, 0, 0], 0),
            ([UPDATE, 0, 0], 0),
            ([INIT, 7, 0], 0),
        ]);
    }
}

#[test]
fn random_calls_give_the_results_of_linux() {
    let mut random = fastrand::Rng::with_seed(16);
    for kind in ["ARRAY", "HASH", "LRU_HASH"] {
        let Some(probe) = with_timer(kind) else { return };
        let call =
            |_| match random.choice([INIT, INIT, SET, SET, START, START, CANCEL, UPDATE, DELETE]) {
                Some(START) => [START, HOUR, random.choice([0, 0, 2, 4]).unwrap()],
                other => [other.unwrap(), random.choice([0, 1, 7, 3]).unwrap(), 0],
            };
        let packets = Vec::from_iter((0..400).map(call).map(|it| super::input(&it, 64)));
        crate::common::run_everywhere(&probe.object, &packets);
    }
}

#[test]
fn only_the_timer_of_a_map_value_will_do() {
    let declarations = "struct entry { struct bpf_timer timer; long rest[4]; };
        MAP(entries, ARRAY, __u32, struct entry, 2);
        MAP(others, ARRAY, __u32, struct entry, 2);";
    for (call, says) in [
        ("bpf_timer_init((void *)entry + 8 * a, &entries, 1)", "not the struct bpf_timer"),
        ("bpf_timer_cancel(a ? &local : &entry->timer)", "not the struct bpf_timer"),
        ("bpf_timer_init(&entry->timer, a ? (void *)&others : &entries, 1)", "a map other than"),
        ("a ? bpf_timer_set_callback(&entry->timer, (void *)a) : 0", "not one of the program's"),
    ] {
        let body = format!(
            "__u32 key = 0;
            struct bpf_timer local = {{}};
            struct entry *entry = bpf_map_lookup_elem(&entries, &key);
            if (!entry) return 0;
            return {call}; // here"
        );
        let Some(probe) = Probe::new(declarations, &body) else { return };
        probe.check_fault(0, 1, &[says]);
    }
}

#[test]
fn a_map_that_cannot_hold_a_timer_is_refused() {
    let Some(probe) = with_timer("PERCPU_HASH") else { return };
    assert_says(refusal(&probe.builder()), &["entries", "percpu_hash cannot hold a bpf_timer"]);
}
