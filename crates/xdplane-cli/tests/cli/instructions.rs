//! The generated batch loops stay as short as they are, by callgrind's count.
//!
//! Generated code is the same in a debug build. Each budget is about a tenth above today's count:
//! lower it with an improvement, and raise it only with a reason.

use crate::support::{Folder, Run};

const PACKETS: u64 = 400_000;

/// For each packet: the instructions in generated code, and the calls out of it.
fn count(arguments: &str, folder: &Folder) -> Option<(f64, f64)> {
    let arguments = format!("run {arguments} --generate {PACKETS} --size 64 --mix udp --json");
    let xdplane = folder.command(&arguments);
    let mut valgrind = xdplane_testkit::tool("valgrind")?;
    valgrind
        .current_dir(folder.path(""))
        .args(["--tool=callgrind", "--callgrind-out-file=counts", "--compress-strings=no"])
        .arg(xdplane.get_program())
        .args(xdplane.get_args());
    assert_eq!(Run::of(&mut valgrind).exits(0).json()["packets"], PACKETS);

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
    Some((instructions as f64 / PACKETS as f64, calls as f64 / PACKETS as f64))
}

fn check(arguments: &str, budget: f64) {
    let folder = Folder::new();
    let prefixes = (0..256).map(|network| format!("10.{network}.{network}.0/24\n"));
    folder.write("list", prefixes.collect::<String>());
    let Some((instructions, calls)) = count(arguments, &folder) else { return };
    println!("{arguments}: {instructions:.1} instructions and {calls:.3} calls a packet");
    assert!(instructions <= budget, "{instructions:.1} instructions a packet, not {budget}");
    assert!(instructions > budget / 2.0, "only {instructions:.1} were counted; lower the budget");
    assert!(calls < 0.02, "{calls:.3} calls a packet: something is no longer inline");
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
