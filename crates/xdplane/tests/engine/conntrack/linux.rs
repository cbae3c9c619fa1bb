//! The same calls in Linux, in a network namespace that has a table of its own.

use xdplane::Backend;
use xdplane_testkit::net::Namespace;

use super::*;
use crate::common::{linux, run_on_both};

/// No connection expires while the test runs, and no port is left to chance.
fn request(random: &mut fastrand::Rng) -> Request {
    let mut pick = |numbers: &[u64]| numbers[random.usize(..numbers.len())];
    let allocates = pick(&[0, 0, 1]) == 1;
    let status = [
        SEEN_REPLY,
        ASSURED,
        CONFIRMED,
        CONFIRMED | SEEN_REPLY,
        CONFIRMED | FIXED_TIMEOUT,
        0xfdf6,
        0xfdfe,
    ];
    Request {
        allocates,
        hosts: [pick(&[1, 2, 3, 4]), pick(&[1, 2, 3, 4, 9])],
        tuple_size: pick(&[12, 12, 12, 12, 12, 36, 36, 16]),
        options_size: pick(&[16, 16, 16, 16, 16, 16, 12, 8]),
        protocol: pick(&[TCP, TCP, TCP, TCP, TCP, UDP, UDP, 1]),
        namespace: pick(&[0, 0, 0, 0, 0, 0, 0, 0, 0, 0, !0, 77]) as i64,
        zone: [pick(&[0, 0, 0, 5]), pick(&[0, 0, 1, 2, 3])],
        status: (pick(&[0, 1]) * pick(&status.map(u64::from))) as u32,
        timeout: pick(&[600_000, 3_600_000, u32::MAX.into(), if allocates { 600_000 } else { 0 }]),
        mark: pick(&[0, 0, 3, 4]),
        nat: [pick(&[0, 0, 1, 2]), pick(&[1, 9])],
    }
}

#[test]
fn random_calls_give_the_results_of_linux() {
    for (seed, flags) in [(1, &[][..]), (2, &["-DTC"])] {
        let (Some(calls), Some(()), Some(namespace)) =
            (calls(flags), linux::available(), Namespace::new())
        else {
            return;
        };
        if !linux::has_type("bpf_ct_set_nat_info") || !has_zones() {
            return xdplane_testkit::skip("the kernel has no conntrack kfuncs with zones")
                .unwrap_or(());
        }
        let mut random = fastrand::Rng::with_seed(seed);
        let requests = Vec::from_iter((0..1500).map(|_| request(&mut random)));
        let packets = Vec::from_iter(requests.iter().map(|request| request.packet()));
        let ours = run_on_both(&calls, &packets);
        // The second engine would find the first one's connections, if they were in the caller's table.
        for _ in 0..2 {
            let mut kernel = calls.clone().backend(Backend::Kernel).build().unwrap();
            assert_says(kernel.notes().concat(), &["namespace of its own"]);
            let theirs = namespace.run(|| {
                let home = || std::fs::read_link("/proc/thread-self/ns/net").unwrap();
                let (before, outcomes) = (home(), kernel.run_batch(&packets).unwrap());
                assert_eq!(home(), before);
                outcomes
            });
            for ((request, ours), theirs) in requests.iter().zip(&ours).zip(theirs) {
                assert_eq!(words(ours.data())[16..], words(theirs.data())[16..], "{request:?}");
            }
        }
        assert!(ours.iter().filter(|outcome| words(outcome.data())[16] == 1).count() > 200);
    }
}

/// Linux 6.11 added them to the options.
fn has_zones() -> bool {
    xdplane_kernel::types_with("bpf_ct_opts").is_some_and(|types| {
        types.find_struct("bpf_ct_opts").is_some_and(|id| types.field(id, "ct_zone_id").is_some())
    })
}
