//! Ctrl-C, SIGTERM and `--duration`, wherever the run is waiting.

use std::io::{Read, Write};
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};

use crate::packets::{Packet, encode, with_ttls};
use crate::support::{Folder, Run, wait_for};

fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

#[test]
fn a_long_run_shows_rates_and_ends_cleanly() {
    let folder = Folder::new();
    let runs = [
        ("count --mix udp", "proto 17: ", Signal::INT),
        ("drop --workers 2", "DROP: ", Signal::TERM),
        ("drop --workers 2 -w out.pcap", "DROP: ", Signal::INT),
    ];
    let children =
        runs.map(|(options, ..)| folder.start(&format!("run {options} --generate 1000T --json")));
    for (mut child, (_, label, signal)) in children.into_iter().zip(runs) {
        assert!(wait_for(&mut child.stderr, label).ends_with(" pkt/s"));
        send(&child, signal);
        let summary = Run::finish(child).exits(0).json();
        assert!(summary["packets"].as_u64() > Some(0));
        assert_eq!(summary["packets"], summary["verdicts"]["DROP"]);
    }
}

#[test]
fn a_signal_ends_the_wait_for_a_silent_pipe_and_completes_the_outputs() {
    // The warning about the second tells when the first has run.
    let packets = [Packet::udp(0, 1), Packet::new(0, vec![0; 5])];
    for workers in [1, 2] {
        let folder = Folder::new();
        let mut child =
            folder.start(&format!("run pass -r - -w out.gz --json --workers {workers}"));
        child.stdin.as_mut().unwrap().write_all(&encode(&packets)).unwrap();
        wait_for(&mut child.stderr, "skipped");
        send(&child, Signal::TERM);
        assert_eq!(Run::finish(child).exits(0).json()["packets"], 2);
        assert_eq!(folder.capture("out.gz"), packets[..1]);
    }
}

#[test]
fn a_signal_ends_the_wait_for_a_reader_that_has_stalled() {
    let folder = Folder::new();
    let mut child = folder.start("run pass --generate 1T -w -");
    let mut stalled = child.stdout.take().unwrap();
    stalled.read_exact(&mut [0]).unwrap();
    send(&child, Signal::INT);
    Run::finish(child).exits(2).says("stopped while nothing was reading it").says("jit backend");
}

#[test]
fn a_named_pipe_is_written_once_it_has_a_reader() {
    let packets = with_ttls([1, 2]);
    let folder = Folder::with_capture(&packets);
    Run::of(Command::new("mkfifo").arg(folder.path("pipe"))).exits(0);
    let child = folder.start("run pass -r in.pcap -w pipe");
    assert_eq!(folder.capture("pipe"), packets);
    Run::finish(child).exits(0);
}

#[test]
fn duration_ends_the_wait_for_a_pipe_before_and_after_its_header() {
    for sent in [Vec::new(), encode(&[])] {
        let folder = Folder::new();
        let mut child = folder.start("run pass -r - --duration 200ms --json");
        child.stdin.as_mut().unwrap().write_all(&sent).unwrap();
        assert_eq!(Run::finish(child).exits(0).json()["packets"], 0);
    }
}
