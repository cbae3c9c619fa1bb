//! Long runs, each in a process of its own so that its memory and descriptors can be counted.

use std::process::Command;
use std::{env, fs, thread};

use xdplane::Verdict;
use xdplane::live::Pass;
use xdplane::unstable::{PortFault, frames_out, set_fault};

use super::*;
use crate::common::builtin;

/// Whether this is the test's own process. If not, it has been run in one.
fn has_exclusive_access() -> bool {
    const MARK: &str = "XDPLANE_TEST_IS_ALONE";
    if env::var_os(MARK).is_some() {
        return true;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let output =
        child.args(["--exact", thread::current().name().unwrap()]).env(MARK, "1").output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(text.contains("1 passed"), "{text}{}", String::from_utf8_lossy(&output.stderr));
    false
}

/// Resident KiB, and open descriptors.
fn footprint() -> (u64, usize) {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    let kib = resident.trim_end_matches("kB").trim().parse().unwrap();
    (kib, fs::read_dir("/proc/self/fd").unwrap().count())
}

#[track_caller]
fn assert_flat((memory, descriptors): (u64, usize)) {
    let now = footprint();
    assert!(
        now.0 < memory + 2048 && now.1 == descriptors,
        "from {memory} KiB and {descriptors} to {now:?}"
    );
}

#[test]
fn ten_million_packets_with_faults_leave_every_frame_in_its_pool() {
    const ROUNDS: u64 = 500;
    const EACH: u64 = 5000;
    let source = r#"
        MAP(ports, DEVMAP, __u32, __u32, 1);
        MAP(cpus, CPUMAP, __u32, __u32, 4);
        SEC("xdp") int scatter(struct xdp_md *ctx) {
            __u32 dice = bpf_get_prandom_u32() % 256;
            if (dice == 0) return bpf_redirect_map(&cpus, 3 - ctx->rx_queue_index, 0);
            if (dice < 8) return dice;
            return dice < 128 ? XDP_TX : bpf_redirect_map(&ports, 0, 0);
        }"#;
    let Some(program) = program(source).filter(|_| has_exclusive_access()) else { return };
    let out = MemoryInterface::new("out", 4).unwrap();
    let choices = Plane::builder().memory(&out).ring_size(256).pass(Pass::Interface("out".into()));
    let (wire, plane) = in_memory(4, choices);
    [&wire, &out].iter().for_each(|wire| wire.keep_packets(false));
    let mut engine = attach(&plane, "mem", program);
    engine.insert_interface("ports", 0, out.index(), None).unwrap();
    (0..4).for_each(|cpu| engine.insert_cpu("cpus", cpu, None).unwrap());

    use PortFault::{CompletionsWithheld, LinkDown, Starved, TxDropping, TxStalled};
    let faults = [Starved, TxStalled, TxDropping, CompletionsWithheld, LinkDown];
    let set_all = |on: &mut dyn FnMut() -> bool| {
        [&wire, &out]
            .iter()
            .for_each(|wire| faults.iter().for_each(|&it| set_fault(wire, it, on())));
    };
    let (mut random, mut warm) = (fastrand::Rng::with_seed(1), footprint());
    for round in 0..ROUNDS {
        set_all(&mut || random.u8(..10) == 0);
        (0..4).for_each(|queue| wire.flood(queue, numbered(0), EACH));
        assert!(wait_until(PATIENCE, || wire.pending() == 0));
        if round == ROUNDS / 5 {
            warm = footprint();
        }
    }
    set_all(&mut || false);
    let report = plane.close();
    assert_flat(warm);
    assert_eq!(frames_out(&plane), 0);
    let ended = report.verdict(Verdict::Aborted) + report.verdict(Verdict::Drop);
    assert_eq!(
        ended + wire.sent() + out.sent() + all_lost(&report),
        ROUNDS * EACH * 4,
        "{report:?}"
    );
    assert_eq!(report.sent(), wire.sent() + out.sent());
    assert!(report.losses().count() >= 4, "{report:?}");
}

#[test]
fn ten_thousand_replacements_miss_nothing_and_leak_nothing() {
    if !has_exclusive_access() {
        return;
    }
    let (wire, plane) = in_memory(2, Plane::builder());
    let mut engine = attach(&plane, "mem", builtin("count"));
    let (count, mut warm) = (builtin("count"), footprint());
    for round in 0..10_000 {
        wire.inject(round % 2, numbered(round));
        engine = attach(&plane, "mem", count.clone().replacing(&engine));
        if round == 1000 {
            warm = footprint();
        }
    }
    assert_flat(warm);
    let report = plane.close();
    assert_eq!((report.packets(), losses(&report)), (10_000, vec![]));
    assert_eq!(engine.map("protocols").unwrap().sum(17_u32.to_ne_bytes()).unwrap(), Some(10_000));
}
