//! A replaced engine leaves nothing behind.

#![cfg(target_os = "linux")]

use std::process::Command;
use std::{env, fs};

use xdplane::{Backend, Stage, Verdict};

use crate::chains::stages;
use crate::common::{builtin, kernel, packet};

const ALONE: &str = "XDPLANE_TEST_IS_ALONE";

/// Resident KiB, mappings and descriptors.
fn in_use() -> [usize; 3] {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    [
        resident.trim_end_matches("kB").trim().parse().unwrap(),
        fs::read_to_string("/proc/self/maps").unwrap().lines().count(),
        fs::read_dir("/proc/self/fd").unwrap().count(),
    ]
}

fn replace_often(backend: Backend) {
    const WARM_UP: u64 = 20;
    let builder = builtin("count").chain_on([Verdict::Drop]).then(builtin("pass"));
    let mut engine = builder.clone().backend(backend).build().unwrap();
    let (rounds, mut before) = (WARM_UP + xdplane_testkit::seeds(0..150).count() as u64, [0; 3]);
    for round in 0..rounds {
        before = if round == WARM_UP { in_use() } else { before };
        let fresh = builder.clone().fresh_map("protocols");
        engine = fresh.replacing(&engine).build().unwrap();
        engine.run(packet(&[])).unwrap();
    }
    let after = in_use();
    println!("{backend}: {before:?}, and after {rounds} replacements {after:?}");
    assert!(after[0] < before[0] + 1024 && after[1] < before[1] + 8 && after[2] == before[2]);
    assert_eq!(stages(&engine, Stage::packets), [rounds; 2]);
}

/// It measures its whole process, so it starts one of its own.
#[test]
fn memory_and_descriptors_stay_flat() {
    if env::var_os(ALONE).is_some() {
        return kernel::all_backends().into_iter().for_each(replace_often);
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut alone = Command::new(env::current_exe().unwrap());
    let output = alone.args(["--exact", &name, "--nocapture"]).env(ALONE, "1").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && text.contains("1 passed"), "{text}");
    println!("{text}");
}
