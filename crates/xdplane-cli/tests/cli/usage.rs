//! Help, completions, and what a person is shown.

use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::packets::with_ttls;
use crate::support::{BINARY, Folder, Run};

const CTRL_C: &[u8] = b"\x03";

#[test]
fn help_has_examples_and_the_version_names_a_debug_build() {
    let folder = Folder::new();
    folder.run("--help").exits(0).prints("xdplane run count --generate 10M");
    folder.run("run --help").exits(0).prints("built-in: drop, pass, count");
    folder.run("").refuses("Usage:");
    let version = folder.run("--version").exits(0).prints(env!("CARGO_PKG_VERSION"));
    assert_eq!(version.text().contains("debug build"), cfg!(debug_assertions));
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        Folder::new().run(&format!("completions {shell}")).exits(0).prints("map-size");
    }
}

#[test]
fn mistakes_in_the_options_are_explained() {
    let folder = Folder::with_capture(&with_ttls([1]));
    for (arguments, reason) in [
        ("count", "--generate <N>"),
        ("count -r in.pcap --generate 1", "cannot be used with"),
        ("count -r in.pcap --size 64", "cannot be used with"),
        ("count --generate lots", "such as 500, 10k"),
        ("count --generate 1 --duration soon", "such as 10s"),
        ("count --generate 1 --loop 0", "at least 1"),
        ("count --generate 1 --workers 0", "at least 1"),
        ("count --generate 1 --workers 1M", "1 to 1024 workers"),
        ("count --generate 1 --fuel 5G", "32 bits"),
        ("count --generate 1 --keep drop", "--write"),
        ("count --generate 1 -w out --keep dorp", "aborted, drop, pass, tx, redirect, all"),
        ("count --generate 1 --set port", "`=`"),
        ("count --generate 1 --backend gpu", "jit, interp"),
        ("count drop --priority pass=1 --generate 1", "--priority: `pass` is none of the programs"),
    ] {
        folder.run(&format!("run {arguments}")).refuses(reason);
    }
}

#[test]
fn the_summary_names_the_back_end_and_the_protocols() {
    let folder = Folder::new();
    let run = folder.run("run count --generate 2k --mix udp --size 100").exits(0);
    let run = run.prints("count: jit backend, 1 worker 2,000 packets, 200.00 kB");
    let run = run.prints("DROP 2,000 100.0%").prints("17 UDP 2,000 100.0%");
    assert_eq!(run.text().contains("debug build"), cfg!(debug_assertions));
    let run = folder.run("run count --generate 5 --mix arp --backend interp --workers 2");
    run.exits(0).prints("interp backend, 2 workers").prints("not IP 5 100.0%");
}

#[test]
fn flows_shows_how_many_and_the_largest() {
    let mut packets = with_ttls([1, 2, 3]);
    packets[0].data[29] = 9;
    let folder = Folder::with_capture(&packets);
    folder.run("run flows -r in.pcap").exits(0).prints(
        "2 flows Largest Packets Bytes \
         UDP 10.0.0.1:1234 > 10.0.0.2:53 2 120 UDP 10.0.0.9:1234 > 10.0.0.2:53 1 60",
    );
    folder.run("run flows --generate 1 --mix tcp,ipv6").exits(0).prints("TCP [2001:db8:1:");
}

#[test]
fn only_a_terminal_gets_a_progress_bar() {
    let (folder, endless) = (Folder::new(), "run drop --generate 1000T");
    let mut child = folder.start(endless);
    // The first rates come later than a bar would.
    let seen = read_until(&mut child.stderr, "pkt/s");
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert!(!(seen + &Run::finish(child).exits(0).stderr).contains('%'));

    let Some(mut script) = folder.on_terminal(endless) else { return };
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert!(read_until(&mut child.stdout, " left").contains('%'));
    child.stdin.as_mut().unwrap().write_all(CTRL_C).unwrap();
    Run::finish(child).exits(0).prints("DROP");
}

/// Returns what a stream has had, up to `end`. A progress bar ends no line.
fn read_until(stream: &mut Option<impl Read>, end: &str) -> String {
    let (mut seen, mut byte) = (Vec::new(), [0]);
    while !seen.ends_with(end.as_bytes()) {
        stream.as_mut().unwrap().read_exact(&mut byte).unwrap();
        seen.extend(byte);
    }
    String::from_utf8(seen).unwrap()
}

#[test]
fn no_privilege_is_needed() {
    const NOBODY: u32 = 65534;
    if !rustix::process::geteuid().is_root() {
        // Then every other test shows it.
        return;
    }
    let folder = Folder::with_capture(&with_ttls([1, 2]));
    // Not `fs::copy`: another test's fork could inherit the open file, which then cannot be run.
    Run::of(Command::new("cp").arg(BINARY).arg(folder.path("xdplane"))).exits(0);
    for name in ["", "in.pcap", "xdplane"] {
        fs::set_permissions(folder.path(name), Permissions::from_mode(0o777)).unwrap();
    }
    let mut command = Command::new(folder.path("xdplane"));
    command.args("run bounce -r in.pcap -w out.pcap --json".split(' '));
    command.current_dir(folder.path("")).uid(NOBODY).gid(NOBODY);
    assert_eq!(Run::of(&mut command).exits(0).json()["verdicts"]["TX"], 2);
    assert_eq!(fs::metadata(folder.path("out.pcap")).unwrap().uid(), NOBODY);
}
