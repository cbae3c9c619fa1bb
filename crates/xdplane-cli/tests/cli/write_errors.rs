//! Full disks and closed pipes.

use std::fs::File;
use std::io;
use std::process::{Command, Stdio};

use xdplane_testkit::skip;

use crate::packets::{Packet, with_ttls};
use crate::support::{BINARY, Folder, Run};

fn full_disk() -> Option<File> {
    File::options().write(true).open("/dev/full").ok().or_else(|| skip("there is no /dev/full"))
}

fn closed_pipe() -> Stdio {
    io::pipe().unwrap().1.into()
}

/// Each with the system's words for it.
fn dead_ends() -> Vec<(Stdio, &'static str)> {
    let full = full_disk().map(|file| (file.into(), "No space left"));
    full.into_iter().chain([(closed_pipe(), "Broken pipe")]).collect()
}

#[test]
fn a_full_disk_stops_the_run_and_the_other_outputs_are_completed() {
    let Some(_) = full_disk() else { return };
    let folder = Folder::new();
    // One packet fails only when the buffer is flushed, and endless ones long before their end.
    for source in ["--generate 1", "--generate 1T", "--generate 1T --workers 2"] {
        let run = |outputs| {
            let run = folder.run(&format!("run pass {source} --size 60 {outputs} --json"));
            run.exits(2).says("cannot write /dev/full: No space left").json()["packets"].take()
        };
        assert_eq!(run("-w /dev/full --packets log"), folder.json_lines("log").len());
        assert_eq!(run("--packets /dev/full -w out"), folder.capture("out").len());
    }
}

#[test]
fn a_limit_on_file_size_is_like_a_full_disk() {
    let (folder, mut shell) = (Folder::new(), Command::new("sh"));
    shell.args(["-c", r#"ulimit -f 8 && exec "$0" run pass --generate 1k -w out"#, BINARY]);
    let run = Run::of(shell.current_dir(folder.path("")));
    run.exits(2).says("cannot write out: File too large").prints("PASS");
}

#[test]
fn a_dead_standard_output_is_reported_with_the_summary() {
    for (options, summary) in [
        ("--generate 7", "7 packets"),
        ("--generate 7 --json", r#""packets":7"#),
        ("--generate 1T -w -", "PASS"),
        ("--generate 1T --packets -", "PASS"),
    ] {
        for (stdout, cause) in dead_ends() {
            let run = Run::of(Folder::new().command(&format!("run pass {options}")).stdout(stdout));
            let run = run.exits(2).says(&format!("cannot write standard output: {cause}"));
            assert!(run.stderr.contains(summary), "{}", run.stderr);
        }
    }
}

#[test]
fn help_and_completions_survive_a_dead_standard_output() {
    for arguments in ["--help", "--version", "completions bash"] {
        for (stdout, cause) in dead_ends() {
            Run::of(Folder::new().command(arguments).stdout(stdout)).refuses(cause);
        }
    }
}

#[test]
fn a_dead_standard_error_shows_in_the_exit_code() {
    let snapped = Packet { original_len: 100, ..with_ttls([1]).remove(0) };
    let folder = Folder::with_capture(&[snapped]);
    for (arguments, reports) in [
        ("run pass -r in.pcap --loop 1T", true),
        ("run pass -r missing", false),
        ("nonsense", false),
    ] {
        for (stderr, _) in dead_ends() {
            let run = Run::of(folder.command(arguments).stderr(stderr)).exits(2);
            assert_eq!(run.text().contains("PASS"), reports);
        }
    }
}
