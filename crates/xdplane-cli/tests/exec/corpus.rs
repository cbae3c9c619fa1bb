//! Other people's tools and programs, unmodified.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use xdplane_testkit::{corpus, corpus_6_12, shared, tool};

use crate::support::{Folder, HOSTS, read_capture};

/// The helpers that read a clock or a random number.
const VARIABLE: [u8; 5] = [5, 7, 125, 160, 208];
/// The helpers that would write to the machine's trace buffer.
const PRINTS: [u8; 2] = [6, 177];
/// It reads the kernel's own `struct sk_buff`, and so loads but cannot run.
const READS_THE_KERNEL: &str = "decap_sanity.o";

/// With both corpora, as `old` and `new`.
fn folder() -> Option<Folder> {
    let folder = Folder::new()?;
    for (name, path) in [("old", corpus("")?), ("new", corpus_6_12("..")?)] {
        let path = path.canonicalize().unwrap();
        folder.copy(&path);
        fs::rename(folder.path(path.file_name()?.to_str()?), folder.path(name)).unwrap();
    }
    Some(folder)
}

/// The XDP and tc programs, as their objects' paths and their names, and whether the reference kernel
/// refuses each for a helper that it lacks.
fn programs() -> Option<Vec<(String, String, bool)>> {
    let mut all = Vec::new();
    for (folder, index) in [("old", "programs.tsv"), ("new/programs", "programs-6.12.tsv")] {
        let index = fs::read_to_string(shared(&format!("corpus/{index}"))?).unwrap();
        let rows = index.lines().map(|row| Vec::from_iter(row.split('\t')));
        let rows = rows.filter(|row| ["xdp", "tc"].contains(&row[2]));
        all.extend(
            rows.map(|row| (format!("{folder}/{}", row[0]), row[1].into(), row[4] == "refuses")),
        );
    }
    Some(all)
}

fn calls_any(object: &Path, helpers: &[u8]) -> bool {
    let is_call = |bytes: &[u8]| matches!(bytes, [0x85, 0, 0, 0, helper, 0, 0, 0] if helpers.contains(helper));
    fs::read(object).unwrap().windows(8).any(is_call)
}

/// What a script has printed after each `== NAME`.
fn sections(printed: &str) -> BTreeMap<&str, &str> {
    printed.split("== ").filter_map(|section| section.split_once('\n')).collect()
}

#[test]
fn the_oracle_gives_what_it_gives_in_linux() {
    let (Some(folder), Some(programs), Some(oracle)) =
        (folder(), programs(), shared("kernel-oracle"))
    else {
        return;
    };
    let Some(_) = tool("python3") else { return };
    folder.copy(&oracle);
    let captures =
        ["wikipedia", "DnsPackets", "icmp_dot1q", "ipv6-routing-header", "vxlan", "various_gre"];
    let captures = captures.map(|name| shared(&format!("captures/{name}.pcap")));
    let packets = captures
        .into_iter()
        .flatten()
        .flat_map(|it| read_capture(&it).into_iter().step_by(3).take(8));
    folder.write_capture("in.pcap", 0, packets);

    let line = |(object, name, _): &(String, String, bool)| {
        format!(
            "echo '== {object}:{name}'; python3 -S kernel-oracle {object}:{name} in.pcap 2>/dev/null || echo refused\n"
        )
    };
    let calls =
        |it: &(String, String, bool), helpers: &[u8]| calls_any(&folder.path(&it.0), helpers);
    let programs =
        Vec::from_iter(programs.into_iter().filter(|it| !it.0.ends_with(READS_THE_KERNEL)));
    let ours = HOSTS
        .map(|host| folder.exec(host, "", &programs.iter().map(line).collect::<String>()).ok());
    let in_linux = Vec::from_iter(programs.iter().filter(|it| !it.2 && !calls(it, &PRINTS)));
    let Some(linux) = folder.in_linux(&in_linux.iter().copied().map(line).collect::<String>())
    else {
        return;
    };

    let (linux, mut same, mut different) = (sections(&linux), 0, Vec::new());
    for ours in ours.each_ref().map(|printed| sections(printed)) {
        for program in &in_linux {
            let name = format!("{}:{}", program.0, program.1);
            let [ours, linux] = [&ours, &linux].map(|all| all[name.as_str()]);
            let is_variable =
                calls(program, &VARIABLE) && ours.lines().count() == linux.lines().count();
            same += usize::from(ours == linux && linux != "refused\n");
            different.extend((ours != linux && !is_variable).then_some(name));
        }
    }
    println!(
        "{} of {} programs ran and printed the same; {} were compared",
        same / 2,
        programs.len(),
        in_linux.len()
    );
    assert!(different.is_empty() && same >= 200, "{same} were the same, but not {different:#?}");
}

#[test]
fn veristat_gives_the_verdicts_that_it_gives_in_linux() {
    let (Some(folder), Some(programs)) = (folder(), programs()) else { return };
    let script = "new/bin/veristat -q -o csv -e file,prog,verdict -s file,prog new/programs/*.o old/*/*.o 2>/dev/null";
    let ours = HOSTS.map(|host| folder.exec(host, "", script).ok());
    let Some(linux) = folder.in_linux(script) else { return };
    let verdict = |printed: &str, (object, name, _): &(String, String, bool)| {
        let start = format!("{},{name},", object.rsplit('/').next().unwrap());
        Vec::from_iter(
            printed.lines().filter_map(|line| Some(line.strip_prefix(&start)?.to_owned())),
        )
    };
    let (mut compared, mut different) = (0, Vec::new());
    for program in programs.iter().filter(|it| !it.2) {
        let linux = verdict(&linux, program);
        compared += usize::from(linux == ["success"]);
        different.extend(ours.iter().any(|it| verdict(it, program) != linux).then_some(program));
    }
    println!("{compared} programs load in Linux");
    assert!(
        different.is_empty() && compared >= 150,
        "{compared} load, and these differ: {different:#?}"
    );
}

#[test]
#[ignore = "it makes millions of calls, which takes minutes"]
fn the_selftest_of_tries_passes() {
    let Some(folder) = folder() else { return };
    for host in HOSTS {
        assert_eq!(folder.exec(host, "", "new/bin/test_lpm_map").ok(), "test_lpm: OK\n");
    }
}
