//! Spin locks in map values.

use std::thread;

use super::{EINVAL, Probe};
use crate::common::{engines, packet, words};

const MAPS: &str = "struct account { struct bpf_spin_lock lock; long left, right; };
    MAP(accounts, ARRAY, __u32, struct account, 2);
    MAP(plain, HASH, __u32, long, 1);";

fn with_account(body: &str) -> Option<Probe> {
    let find = "__u32 key = 0;
        volatile struct account *account = bpf_map_lookup_elem(&accounts, &key);
        if (!account) return -1;
        void *lock = (void *)&account->lock;";
    Probe::new(MAPS, &format!("{find}\n{body}"))
}

#[test]
fn two_workers_lose_no_update() {
    const EACH: usize = 20_000;
    let body = "bpf_spin_lock(lock);
        long left = ++account->left, right = ++account->right;
        bpf_spin_unlock(lock);
        return left == right ? left : -2;";
    let Some(probe) = with_account(body) else { return };
    probe.check(&[([], 1), ([], 2)]);
    for mut engine in engines(&probe.builder().workers(2)) {
        thread::scope(|scope| {
            for worker in engine.workers() {
                scope.spawn(|| {
                    let outcomes = worker.run_batch(vec![packet(&[]); EACH]).unwrap();
                    assert!(outcomes.iter().all(|outcome| words(outcome.data())[0] as i64 > 0));
                });
            }
        });
        let account = engine.map("accounts").unwrap().get([0; 4]).unwrap().unwrap();
        assert_eq!(words(&account), [0, 2 * EACH as u64, 2 * EACH as u64]);
    }
}

#[test]
fn an_update_under_the_lock_needs_a_value_that_has_one() {
    let body = "struct account new = { .left = b };
        if (a) return bpf_map_update_elem(&plain, &key, &b, BPF_F_LOCK);
        return bpf_map_update_elem(&accounts, &key, &new, BPF_F_LOCK) ?: account->left;";
    let Some(probe) = with_account(body) else { return };
    probe.check(&[([0, 9], 9), ([1, 9], EINVAL)]);
}

#[test]
fn a_lock_left_held_is_a_fault_and_is_released() {
    let body = "bpf_spin_lock(lock); // here
        if (!a) bpf_spin_unlock(lock);
        return 0;";
    let Some(probe) = with_account(body) else { return };
    probe.check_fault(0, 1, &["lock held"]);
}

#[test]
fn a_lock_and_a_record_are_each_accounted_for() {
    let ring = r#"struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(".maps");
        struct bpf_spin_lock lock SEC(".data.lock");"#;
    let body = "void *record = bpf_ringbuf_reserve(&ring, 8, 0); // here
        bpf_spin_lock(&lock);
        bpf_spin_unlock(&lock);
        if (record && !a) bpf_ringbuf_submit(record, 0);
        return 0;";
    let Some(probe) = Probe::new(ring, body) else { return };
    probe.check_fault(0, 1, &["record"]);
}

#[test]
fn a_second_lock_and_a_stray_unlock_are_faults() {
    let twice = "bpf_spin_lock(lock);
        if (a) bpf_spin_lock(lock); // here
        return bpf_spin_unlock(lock);";
    let Some(probe) = with_account(twice) else { return };
    probe.check_fault(0, 1, &["a second lock"]);
    let Some(probe) = with_account("if (a) bpf_spin_unlock(lock); // here\nreturn 0;") else {
        return;
    };
    probe.check_fault(0, 1, &["does not hold"]);
}
