//! The command's exit code, signals and streams are its own.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Folder, HOSTS, Host, Ran};

/// Starts a script, and waits for its first line.
fn start(folder: &Folder, host: Host, script: &str) -> Child {
    let mut command = folder.command(host, "", script);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, "ready\n");
    child
}

#[test]
fn streams_and_the_exit_code_pass_through() {
    let Some(folder) = Folder::new() else { return };
    for host in HOSTS {
        let mut child = start(&folder, host, "echo ready; yes | head -1; cat; exit 42");
        child.stdin.take().unwrap().write_all(b"typed").unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(42), &b"y\ntyped"[..]));
        let status = folder.command(host, "", "kill -USR1 $$").status().unwrap();
        assert_eq!(status.signal(), Some(Signal::USR1.as_raw()));
    }
}

#[test]
fn a_signal_for_xdplane_reaches_the_command() {
    let Some(folder) = Folder::new() else { return };
    for host in HOSTS {
        let mut child =
            start(&folder, host, "trap 'exit 9' TERM; echo ready; while :; do sleep 0.01; done");
        kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
        assert_eq!(child.wait().unwrap().code(), Some(9));
    }
}

#[test]
fn the_children_end_when_xdplane_is_killed() {
    let Some(folder) = Folder::new() else { return };
    for host in HOSTS {
        let mut child =
            start(&folder, host, "(sleep 100; echo alive) & echo ready; sleep 100; echo alive");
        child.kill().unwrap();
        let mut rest = String::new();
        child.stdout.take().unwrap().read_to_string(&mut rest).unwrap();
        assert_eq!((rest.as_str(), child.wait().unwrap().signal()), ("", Some(9)));
    }
}

#[test]
fn what_the_command_leaves_running_is_ended_and_named() {
    let Some(folder) = Folder::new() else { return };
    let ran = folder.exec(Host::Plain, "", "(sleep 100; echo alive) &");
    assert_eq!(ran.says(0, "left processes running").stdout, "");
}

#[test]
fn a_command_that_cannot_start_is_explained() {
    const PTRACE: &str = "101";
    let Some(folder) = Folder::new() else { return };
    let exec = |command| Ran::of(folder.as_user("xdplane").args(["exec", "--", command]));
    exec("./missing").says(127, "cannot run `./missing`");
    exec("/dev/null").says(126, "cannot run `/dev/null`");
    let mut confined = folder.as_user("confine");
    Ran::of(confined.args([PTRACE, "./xdplane", "exec", "--", "true"])).says(2, "Allow ptrace");
    folder.exec(Host::Plain, "--lcov -", "true").says(2, "the standard streams are the command's");
    folder.write_capture("in.pcap", 0, [vec![0; 60]]);
    folder.exec(Host::Plain, "-r in.pcap -w in.pcap", "true").says(2, "in.pcap");
    folder.exec(Host::Plain, "-r none.pcap", "true").says(2, "none.pcap");
}
