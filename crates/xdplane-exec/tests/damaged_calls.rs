//! The decoder of a command's calls, on valid calls and on damaged ones.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use xdplane_exec::fuzz::{calls, example};

#[test]
fn damaged_calls_get_errors_and_do_no_harm() {
    let valid = calls(&example());
    assert!(valid.len() > 20 && valid.iter().all(Result::is_ok), "{valid:?}");
    let mut refused = 0;
    for seed in xdplane_testkit::seeds(0..300) {
        let (mut random, mut bytes) = (fastrand::Rng::with_seed(seed), example());
        for _ in 0..4 {
            let at = random.usize(..bytes.len());
            bytes[at] = random.choice([0, 1, 4, 0x80, 0xff, bytes[at] ^ 1]).unwrap();
        }
        refused += calls(&bytes).iter().filter(|result| result.is_err()).count();
    }
    assert!(refused > 0);
}
