//! Program arrays that change, and what a tail call's target brings to its batch.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use xdplane::{Engine, Verdict};

use super::tail_calls::with_target;
use crate::common::{
    assert_says, builder, column, compile, engines, marked_line, packet, run_on_both,
};

/// `test` calls the slot in the packet's first word. Each `stageN` writes N into the second.
fn stages(count: u32, slots: u32) -> Option<Engine> {
    let stage = |n| format!("STAGE({n})\n");
    let source = format!(
        r#"MAP(jumps, PROG_ARRAY, __u32, __u32, {slots});
        SEC("xdp") int test(struct xdp_md *ctx) {{
            PACKET(__u64, words, 2);
            bpf_tail_call(ctx, &jumps, words[0]);
            return XDP_PASS;
        }}
        #define STAGE(n) SEC("xdp") int stage##n(struct xdp_md *ctx) {{ \
            PACKET(__u64, words, 2); words[1] = n; return XDP_TX; }}
        {}"#,
        (1..=count).map(stage).collect::<String>()
    );
    Some(builder(&compile(&source)?).program("test").workers(2).build().unwrap())
}

#[test]
fn each_of_256_programs_is_reached_from_when_it_goes_in_until_it_comes_out() {
    let Some(mut engine) = stages(256, 256) else { return };
    let packets: Vec<_> = (0..=256).map(|slot| packet(&[slot])).collect();
    let mut expected = vec![0; packets.len()];
    // 101 is odd, so this visits every slot, out of order.
    let order = (0..256).map(|step| step * 101 % 256);
    for slot in order.clone() {
        engine.insert_program("jumps", slot, &format!("stage{}", slot + 1)).unwrap();
        expected[slot as usize] = u64::from(slot) + 1;
        assert_eq!(column(&engine.run_batch(&packets).unwrap(), 1), expected);
    }
    for slot in order {
        assert!(engine.map("jumps").unwrap().remove(slot.to_ne_bytes()).unwrap());
        expected[slot as usize] = 0;
        assert_eq!(column(&engine.run_batch(&packets).unwrap(), 1), expected);
    }
    assert!(!engine.map("jumps").unwrap().remove([0; 4]).unwrap());
}

#[test]
fn a_very_long_array_works_to_its_last_slot() {
    let Some(mut engine) = stages(1, 1_000_000) else { return };
    engine.insert_program("jumps", 999_999, "stage1").unwrap();
    let packets = [0, 999_999, 1_000_000].map(|slot| packet(&[slot]));
    assert_eq!(column(&engine.run_batch(packets).unwrap(), 1), [0, 1, 0]);
}

#[test]
fn another_thread_removes_programs_while_workers_run() {
    const SLOTS: u32 = 32;
    let Some(mut engine) = stages(1, SLOTS) else { return };
    (0..SLOTS).for_each(|slot| engine.insert_program("jumps", slot, "stage1").unwrap());
    let (jumps, emptied) = (engine.map("jumps").unwrap(), AtomicBool::new(false));

    // Each slot twice, to show that a batch sees one state of the array.
    let packets: Vec<_> = (0..2 * SLOTS).map(|n| packet(&[(n % SLOTS).into()])).collect();
    let started = std::sync::Barrier::new(3);
    std::thread::scope(|scope| {
        for worker in engine.workers() {
            scope.spawn(|| {
                let mut reached = packets.len();
                started.wait();
                while reached > 0 {
                    let must_be_empty = emptied.load(SeqCst);
                    let marks = column(&worker.run_batch(&packets).unwrap(), 1);
                    let (marks, again) = marks.split_at(SLOTS as usize);
                    assert_eq!(marks, again);
                    let now = marks.iter().take_while(|&&mark| mark == 1).count();
                    assert!(now <= reached && !marks[now..].contains(&1), "{marks:?}");
                    assert!(now == 0 || !must_be_empty);
                    reached = now;
                }
            });
        }
        started.wait();
        (0..SLOTS).rev().for_each(|slot| assert!(jumps.remove(slot.to_ne_bytes()).unwrap()));
        emptied.store(true, SeqCst);
    });
}

/// It starts itself again, to be alone in the process whose memory it measures.
#[cfg(target_os = "linux")]
#[test]
fn ten_thousand_updates_leave_memory_flat() {
    const ALONE: &str = "XDPLANE_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        let name = std::thread::current().name().unwrap().to_string();
        let output = test.args(["--exact", &name]).env(ALONE, "1").output().unwrap();
        return assert_says(String::from_utf8_lossy(&output.stdout), &["ok. 1 passed"]);
    }
    let Some(mut engine) = stages(2, 4) else { return };
    let mut pages_after = |updates: u64| {
        for stage in (0..updates).map(|update| 1 + update % 2) {
            engine.insert_program("jumps", 0, &format!("stage{stage}")).unwrap();
            assert_eq!(column(&engine.run_batch([packet(&[0])]).unwrap(), 1), [stage]);
        }
        let sizes = std::fs::read_to_string("/proc/self/statm").unwrap();
        sizes.split(' ').nth(1).unwrap().parse::<u64>().unwrap()
    };
    let (before, after) = (pages_after(100), pages_after(10_000));
    assert!(after < before + 100, "{before} pages became {after}");
}

#[test]
fn a_targets_events_and_lock_are_settled_packet_by_packet() {
    let target = r#"bpf_printk("slot %d", words[1]);
        struct guarded *value = bpf_map_lookup_elem(&locks, &(int){0});
        if (!value) return XDP_DROP;
        bpf_spin_lock(&value->lock); // here
        if (words[1] != 1) bpf_spin_unlock(&value->lock);
        return XDP_TX;"#;
    let source = "struct guarded { struct bpf_spin_lock lock; };
        MAP(locks, ARRAY, int, struct guarded, 1);"
        .to_string()
        + &with_target("bpf_tail_call(ctx, &jumps, 0); return XDP_PASS;", target);
    let Some(object) = compile(&source) else { return };
    let outcomes = run_on_both(&builder(&object), &[0, 1, 2].map(|n| packet(&[0, n])));
    let verdicts: Vec<_> = outcomes.iter().map(|outcome| outcome.verdict()).collect();
    assert_eq!(verdicts, [Verdict::Tx, Verdict::Aborted, Verdict::Tx]);
    assert!(outcomes.iter().all(|outcome| outcome.events().len() == 1));
    let place = format!("test.c:{}", marked_line(&source));
    assert_says(outcomes[1].fault().unwrap(), &[&place, "lock held"]);
}

#[test]
fn a_constant_call_follows_its_slot() {
    let test = "bpf_tail_call(ctx, &jumps, 1); return XDP_PASS;";
    let Some(object) = compile(&with_target(test, "return XDP_TX;")) else { return };
    for mut engine in engines(&builder(&object)) {
        let verdict = |engine: &mut Engine| engine.run(packet(&[])).unwrap().verdict();
        assert_eq!(verdict(&mut engine), Verdict::Pass);
        engine.insert_program("jumps", 1, "target").unwrap();
        assert_eq!(verdict(&mut engine), Verdict::Tx);
        engine.map("jumps").unwrap().remove(1_u32.to_ne_bytes()).unwrap();
        assert_eq!(verdict(&mut engine), Verdict::Pass);
    }
}
