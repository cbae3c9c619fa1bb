//! No mistake on the command line loses a file.

use std::fs::{self, File};
use std::os::unix::fs::symlink;

use crate::packets::with_ttls;
use crate::support::{Folder, Run};

#[test]
fn the_input_is_recognised_under_any_name() {
    let packets = with_ttls([1, 2]);
    let folder = Folder::with_capture(&packets);
    fs::create_dir(folder.path("old")).unwrap();
    symlink("in.pcap", folder.path("soft")).unwrap();
    fs::hard_link(folder.path("in.pcap"), folder.path("old/drop.pcap")).unwrap();
    for output in [
        "-w in.pcap",
        "-w ./old/../in.pcap",
        "-w soft",
        "--packets old/drop.pcap",
        "--split old",
        "--split new -w new/../in.pcap",
    ] {
        folder.run(&format!("run pass -r in.pcap {output}")).refuses("overwrite the input");
    }
    let input = || File::options().read(true).append(true).open(folder.path("in.pcap")).unwrap();
    Run::of(folder.command("run pass -r - -w soft").stdin(input())).refuses("the input");
    Run::of(folder.command("run pass -r soft -w -").stdout(input())).refuses("the input");
    Run::of(folder.command("run pass -r soft --json").stdout(input())).refuses("the input");
    assert_eq!(folder.capture("in.pcap"), packets);
    assert_eq!(folder.names(), ["in.pcap", "old", "soft"]);
}

#[test]
fn the_program_is_not_overwritten() {
    let Some(folder) = Folder::new().with_program("XDP(run) { return 2; }") else { return };
    let object = folder.read("test.o");
    folder.run("run test.o:run --generate 1 -w test.o").refuses("overwrite the program");
    assert_eq!(folder.read("test.o"), object);
}

#[test]
fn two_outputs_cannot_share_a_file_that_does_not_exist_yet() {
    let folder = Folder::new();
    symlink("out", folder.path("dangling")).unwrap();
    for outputs in
        ["-w out --packets ./out", "-w dangling --packets out", "--split out -w out/tx.pcap"]
    {
        folder.run(&format!("run pass --generate 1 {outputs}")).refuses("is the same file");
    }
    assert_eq!(folder.names(), ["dangling"]);
    folder.run("run pass --generate 1 -w /dev/null --packets /dev/null").exits(0);
}

#[test]
fn messages_cannot_land_in_an_output() {
    let folder = Folder::new();
    let mut command = folder.command("run pass --generate 1 -w out");
    Run::of(command.stderr(File::create(folder.path("out")).unwrap())).exits(2);
    assert!(String::from_utf8(folder.read("out")).unwrap().contains("overwrite standard error"));
}

#[test]
fn a_run_that_cannot_start_touches_nothing() {
    let folder = Folder::with_capture(&with_ttls([1]));
    folder.write("old", "precious");
    for (start, reason) in [
        ("in.pcap -r in.pcap --packets log", "in.pcap: "),
        ("pass -r missing --packets log", "missing"),
        ("pass -r in.pcap --set x=1 --packets log", "`x`"),
        ("pass -r in.pcap --packets nowhere/log", "cannot write nowhere/log"),
        ("pass -r in.pcap --packets .", "Is a directory"),
    ] {
        folder.run(&format!("run {start} -w old --split new/deep")).refuses(reason);
        assert_eq!(folder.names(), ["in.pcap", "old"]);
        assert_eq!(folder.read("old"), b"precious");
    }
    folder.run("run pass -r in.pcap --split old").refuses("cannot make the folder old");
}

#[test]
fn no_output_replaces_a_snapshot() {
    let folder = Folder::new();
    folder.write("prod", include_bytes!("../../../xdplane/tests/engine/snapshots/format-1.xdp"));
    for option in ["-w", "--packets", "--events"] {
        folder.run(&format!("run pass --generate 1 {option} prod")).refuses("overwrite a snapshot");
    }
}
