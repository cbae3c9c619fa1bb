//! `bpf_redirect` and `bpf_redirect_map`.

use xdplane_abi::verdict::xdp;

use super::{Probe, input};
use crate::common::{column, engines, linux, words};

const ABORTED: i64 = xdp::ABORTED as i64;
const PASS: i64 = xdp::PASS as i64;
const REDIRECT: i64 = xdp::REDIRECT as i64;
const BROADCAST: i64 = 8;
const EXCLUDE_INGRESS: i64 = 16;

fn through(kind: &str) -> Option<Probe> {
    let map = format!("MAP(targets, {kind}, __u32, __u32, 4);");
    Probe::new(&map, "return bpf_redirect_map(&targets, a, b);")
}

#[test]
fn a_plain_redirect_takes_any_interface_and_no_flag() {
    let Some(probe) = Probe::new("", "return bpf_redirect(a, b);") else { return };
    probe.check(&[([1, 0], REDIRECT), ([9999, 0], REDIRECT), ([1, 1], ABORTED)]);
}

#[test]
fn a_missing_entry_gives_the_fallback_and_only_devices_can_be_broadcast_to() {
    for kind in ["DEVMAP", "DEVMAP_HASH", "CPUMAP", "XSKMAP"] {
        let Some(probe) = through(kind) else { return };
        let of_devices = |verdict| if kind.starts_with("DEVMAP") { verdict } else { ABORTED };
        probe.check(&[
            ([0, 0], ABORTED),
            ([0, 1], 1),
            ([3, PASS], PASS),
            ([4, 3], 3),
            ([0, 4 | PASS], ABORTED),
            ([0, 1 << 40 | PASS], ABORTED),
            ([0, BROADCAST], of_devices(REDIRECT)),
            ([99, BROADCAST | EXCLUDE_INGRESS | PASS], of_devices(REDIRECT)),
            ([0, EXCLUDE_INGRESS | PASS], of_devices(PASS)),
        ]);
    }
}

#[test]
fn an_entry_gives_redirect() {
    let (key, loopback) = (2_u32.to_le_bytes(), 1_u32.to_le_bytes());
    let packets = [2, 3, 1 << 32 | 2].map(|key| input(&[key, PASS], 64));
    let expected = [REDIRECT, PASS, REDIRECT].map(|verdict| verdict as u64);
    for kind in ["DEVMAP", "DEVMAP_HASH", "CPUMAP"] {
        let Some(probe) = through(kind) else { return };
        for mut engine in engines(&probe.builder()) {
            engine.map("targets").unwrap().insert(key, loopback).unwrap();
            assert_eq!(column(&engine.run_batch(&packets).unwrap(), 0), expected, "{kind}");
        }
        // Whether Linux has a CPU 2 depends on the machine.
        if kind != "CPUMAP"
            && let Some((_, mut loaded)) = linux::load(&probe.object, 0)
        {
            loaded.map(0).unwrap().update(&key, &loopback, 0).unwrap();
            let mut batch = loaded.batch().unwrap();
            let results = packets.each_ref().map(|at| words(batch.run(at, 0).unwrap().data)[0]);
            assert_eq!(results, expected, "{kind} in Linux");
        }
    }
}
