//! Runs the commands of the tutorials and of the incident guide, and looks for the output that they
//! show.

use std::path::Path;
use std::process::Command;

use xdplane_testkit::net::Namespace;
use xdplane_testkit::{checkout, compile, skip, tool};

use crate::support::{BINARY, Folder, Run};

/// Named namespaces and pins go to file systems that end with the script.
const PRIVATE_MOUNTS: &str = "mount -t tmpfs tmpfs /run\nmount -t bpf bpf /sys/fs/bpf\n";
const END_OF_BLOCK: &str = "--- end of block ---";

/// Each block of commands, with the output that follows it.
fn blocks(tutorial: &str) -> Vec<(&str, &str)> {
    let mut blocks = Vec::new();
    for fenced in tutorial.split("```").skip(1).step_by(2) {
        match fenced.split_once('\n').unwrap() {
            ("sh", commands) => blocks.push((commands, "")),
            ("text", output) => blocks.last_mut().unwrap().1 = output,
            (other, _) => panic!("a block of {other:?}"),
        }
    }
    blocks
}

fn script(blocks: &[(&str, &str)]) -> String {
    let line = |line: &str| match line.split_once("# exits with ") {
        Some((command, code)) => format!("s=0; {command} || s=$?; [ $s = {code} ]\n"),
        None => format!("{line}\n"),
    };
    let lines = blocks.iter().flat_map(|(commands, _)| {
        commands.lines().map(line).chain([format!("echo '{END_OF_BLOCK}'\n")])
    });
    // Some commands wait for packets, and must not do so for ever if none come.
    format!("sudo() {{ timeout 120 \"$@\"; }}\n{}", lines.collect::<String>())
}

/// A shell with a network and mounts of its own.
fn as_root() -> Option<Command> {
    tool("unshare").and(tool("ping"))?;
    let mut shell = Namespace::new()?.command("unshare");
    shell.args(["--mount", "--propagation", "private", "bash"]);
    Some(shell)
}

#[test]
fn the_tutorial_works_as_written() {
    follow("docs/start/tutorial.md");
}

#[test]
fn the_firewall_tutorial_works_as_written() {
    follow("docs/start/firewall.md");
}

#[test]
fn the_incident_guide_works_as_written() {
    let Some(_) = tool("tcpdump").and(tool("python3")) else { return };
    follow("docs/guides/incidents.md");
}

fn follow(page: &str) {
    let Some(_) = compile("", &[]) else { return };
    let Ok(tutorial) = std::fs::read_to_string(checkout().join(page)) else {
        return skip("a package has no docs folder").unwrap_or_default();
    };
    let (mut blocks, root) = (blocks(&tutorial), as_root());
    let mounts = if root.is_some() { PRIVATE_MOUNTS } else { "" };
    if root.is_none() {
        blocks.truncate(blocks.iter().position(|block| block.0.contains("sudo")).unwrap());
    }
    let (folder, binaries) = (Folder::new(), Path::new(BINARY).parent().unwrap());
    folder.write("script", format!("{mounts}{}", script(&blocks)));
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut shell = root.unwrap_or_else(|| Command::new("bash"));
    let run = Run::of(shell.args(["-ex", "script"]).env("PATH", path).current_dir(folder.path("")));

    let (text, words) =
        (run.exits(0).text(), |text: &str| Vec::from_iter(text.split_whitespace()).join(" "));
    assert_eq!(text.matches(END_OF_BLOCK).count(), blocks.len());
    for (output, (commands, excerpt)) in text.split(END_OF_BLOCK).zip(blocks) {
        assert!(words(output).contains(&words(excerpt)), "{commands}printed:\n{output}");
    }
}
