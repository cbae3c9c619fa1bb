//! The pcapng of a tap and its extcap interface, as Wireshark's tshark reads them.

use super::*;

const FIELDS: [&str; 6] = [
    "frame.interface_name",
    "frame.verdict.ebpf_xdp",
    "frame.verdict.ebpf_tc",
    "frame.packet_flags_direction",
    "frame.len",
    "frame.comment",
];

/// Prints [`FIELDS`], and finds `xdplane` as its only external capture program.
fn tshark(host: &Host) -> Option<Command> {
    tool("tshark")?;
    let folder = host.folder.path("home/.config/wireshark/extcap");
    std::fs::create_dir_all(&folder).unwrap();
    let _ = std::os::unix::fs::symlink(BINARY, folder.join("xdplane"));
    let mut tshark = host.net.host.command("tshark");
    tshark.env("HOME", host.folder.path("home")).env_remove("XDG_CONFIG_HOME");
    tshark.args(["-n", "-T", "fields", "-E", "separator=|"]).current_dir(host.folder.path(""));
    tshark.args(FIELDS.iter().flat_map(|field| ["-e", field]));
    tshark.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped());
    Some(tshark)
}

#[test]
fn a_capture_has_each_verdict_and_program_and_can_be_replayed() {
    let Some(host) = Host::with(PROGRAMS) else { return };
    let Some(mut tshark) = tshark(&host) else { return };
    host.run(&format!("attach {PIPELINE} -i v0")).exits(0);
    let mut tap = host.command("tap -i v0 -c 3 -w out.pcapng.gz").spawn().unwrap();
    wait_for(&mut tap.stderr, "ready");
    host.deliver(&[to_port(1, 61)]);
    host.deliver(&[to_port(2, 202)]);
    host.net.host.sender("v0").send(&to_port(2, 67));
    Run::finish(tap).exits(0).says("3 packets, 0 lost");
    let read = Run::of(tshark.args(["-r", "out.pcapng.gz"])).exits(0).text();
    let expected = [
        "v0|1||0x00000001|61|DROP by by_port at xdp",
        "v0||2|0x00000001|202|DROP by arrived at tc-ingress",
        "v0||-1|0x00000002|67|PASS by leaving at tc-egress",
    ];
    assert_eq!(Vec::from_iter(read.lines()), expected);
    let replayed = host.folder.summary(&format!("run {PIPELINE} -r out.pcapng.gz"));
    assert_eq!([&replayed["verdicts"]["DROP"], &replayed["verdicts"]["PASS"]], [2, 1]);
}

#[test]
fn tshark_captures_through_the_extcap_interface() {
    let Some(host) = Host::with(PROGRAMS) else { return };
    let Some(mut tshark) = tshark(&host) else { return };
    host.run("attach test.o:by_port -i v0").exits(0);
    let pins = format!("extcap.xdplane_v0.pindir:{}", host.bpffs.path().display());
    tshark.args(["-i", "xdplane-v0", "-c", "1", "-a", "duration:60", "-f", "greater 100"]);
    let mut tshark =
        tshark.args(["-o", &pins, "-o", "extcap.xdplane_v0.verdict:drop"]).spawn().unwrap();
    let sender = host.net.peer.sender("p0");
    assert!(wait_until(2 * PATIENCE, || {
        sender.send_all([to_port(1, 64), to_port(2, 200), to_port(1, 300)]);
        tshark.try_wait().unwrap().is_some()
    }));
    let ended = Run::finish(tshark).exits(0);
    assert!(
        ended.text().ends_with("|1||0x00000001|300|DROP by by_port at xdp\n"),
        "{}",
        ended.text()
    );
    assert!(!ended.stderr.contains("rror"), "{}", ended.stderr);
}

#[test]
fn an_expression_is_checked_as_it_is_typed() {
    let check = |filter: &str| {
        let mut command =
            Folder::new().command("--extcap-interface xdplane-lo --extcap-capture-filter");
        Run::of(command.arg(filter).current_dir("/")).exits(0).text()
    };
    if tool("tcpdump").is_some() {
        assert_eq!(check("udp port 53"), "");
        assert!(check("udp port").contains("syntax error"));
    }
}
