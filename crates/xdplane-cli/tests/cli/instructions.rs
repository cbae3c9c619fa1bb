//! The generated batch loops stay as short as they are, by callgrind's count.
//!
//! Generated code is the same in a debug build. Each budget is about a tenth above today's count:
//! lower it with an improvement, and raise it only with a reason.

use crate::support::{Folder, Run};

/// The number of packets, and their size.
type Traffic = (u64, u32);

const SMALL_PACKETS: Traffic = (400_000, 64);
const LONG_PACKETS: Traffic = (20_000, 1100);
/// A run may make this many calls out of generated code, which is far fewer than it has packets.
const MAX_CALLS: u64 = 8_000;

/// The instructions in generated code for each packet, and all the calls out of that code.
fn count(arguments: &str, (packets, size): Traffic, folder: &Folder) -> Option<(f64, u64)> {
    let arguments = format!("run {arguments} --generate {packets} --size {size} --mix udp --json");
    let xdplane = folder.command(&arguments);
    let mut valgrind = xdplane_testkit::tool("valgrind")?;
    valgrind
        .current_dir(folder.path(""))
        .args(["--tool=callgrind", "--callgrind-out-file=counts", "--compress-strings=no"])
        .arg(xdplane.get_program())
        .args(xdplane.get_args());
    assert_eq!(Run::of(&mut valgrind).exits(0).json()["packets"], packets);

    let counts = String::from_utf8(folder.read("counts")).unwrap();
    let (mut lines, mut is_generated, mut instructions, mut calls) = (counts.lines(), false, 0, 0);
    let field =
        |line: &str, nth| line.split(' ').nth(nth).map_or(0, |it| it.parse::<u64>().unwrap());
    while let Some(line) = lines.next() {
        if let Some(object) = line.strip_prefix("ob=") {
            is_generated = object == "???";
        } else if let Some(call) = line.strip_prefix("calls=") {
            calls += if is_generated { field(call, 0) } else { 0 };
            // What the callee cost.
            lines.next();
        } else if is_generated && line.starts_with(|it: char| "0123456789+-*".contains(it)) {
            instructions += field(line, 1);
        }
    }
    Some((instructions as f64 / packets as f64, calls))
}

fn check(arguments: &str, budget: f64) {
    let folder = Folder::new();
    let prefixes = (0..256).map(|network| format!("10.{network}.{network}.0/24\n"));
    folder.write("list", prefixes.collect::<String>());
    check_in(&folder, arguments, SMALL_PACKETS, budget);
}

/// A program of the benchmark's `loops.c`, which has one budget for `-mcpu=v1` and `-mcpu=v3`.
fn check_loop(function: &str, budget: f64) {
    let include = format!("-I{}", xdplane_testkit::checkout().join("bench/programs").display());
    for cpu in ["v1", "v3"] {
        let flags: [&str; 2] = [&include, &format!("-mcpu={cpu}")];
        let Some(object) = xdplane_testkit::compile("#include <loops.c>", &flags) else { return };
        let folder = Folder::new();
        folder.write(&format!("{cpu}.o"), object);
        check_in(&folder, &format!("{cpu}.o:{function}"), LONG_PACKETS, budget);
    }
}

fn check_in(folder: &Folder, arguments: &str, traffic: Traffic, budget: f64) {
    let Some((instructions, calls)) = count(arguments, traffic, folder) else { return };
    println!("{arguments}: {instructions:.1} instructions a packet, and {calls} calls");
    assert!(instructions <= budget, "{instructions:.1} instructions a packet, not {budget}");
    assert!(instructions > budget / 2.0, "only {instructions:.1} were counted; lower the budget");
    assert!(calls < MAX_CALLS, "{calls} calls: something is no longer inline");
}

#[test]
fn count_keeps_to_its_budget() {
    check("count", 30.0);
}

#[test]
fn bounce_keeps_to_its_budget() {
    check("bounce", 20.0);
}

#[test]
fn flows_keeps_to_its_budget() {
    check("flows --flows 1000", 150.0);
}

#[test]
fn block_keeps_to_its_budget() {
    check("block --map blocked=list --set report_drops=0 --set rate=1000000 --flows 1000", 460.0);
}

#[test]
fn an_unrolled_hash_keeps_to_its_budget() {
    check_loop("mix32", 86.0);
}

#[test]
fn a_checksum_loop_keeps_to_its_budget() {
    check_loop("udp_checksum", 410.0);
}

#[test]
fn a_search_loop_keeps_to_its_budget() {
    check_loop("find_word", 305.0);
}

#[test]
fn a_copy_loop_keeps_to_its_budget() {
    check_loop("copy_bytes", 105.0);
}
