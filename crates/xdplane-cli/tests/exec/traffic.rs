//! Packets for the programs that a loader attaches.

use std::io::{BufRead, BufReader, Read};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use xdplane_testkit::net::{Net, Udp};
use xdplane_testkit::tool;

use crate::support::{Folder, HOSTS, Host, Ran, read_capture};

const STAMP: &str = "#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
SEC(\"tc\") int stamp(struct __sk_buff *skb) {
  char mark = 0x55;
  return bpf_skb_store_bytes(skb, 20, &mark, 1, 0);
}";

const ATTACH: &str = "ip link set dev lo xdpgeneric obj filter.o sec xdp";

/// The filter drops the one whose number is odd.
fn packet(number: u32) -> Vec<u8> {
    let mut packet = vec![0; 64];
    packet[5] = 6 + number as u8 % 2;
    packet[30..34].copy_from_slice(&number.to_be_bytes());
    packet
}

#[test]
fn a_loader_sees_every_event_of_a_replay() {
    let Some(folder) = Folder::with_filter() else { return };
    // Their events fill each buffer several times.
    folder.write_capture("in.pcap", 1_000_000_000, (0..3000).map(packet));
    for (host, how) in HOSTS.into_iter().flat_map(|host| [(host, "link"), (host, "netlink")]) {
        let script = format!("exec ./skeleton {how} 1");
        let ran = folder.exec(host, "-r in.pcap -w out.pcap --interrupt", &script);
        let ran = ran.says(0, "replayed 3,000 packets, 1,500 DROP, 1,500 PASS\n");
        assert_eq!(ran.stdout, "attached\n1500 drops, 1500 passes\nseen 3000\n", "{host:?} {how}");
        assert!(
            read_capture(&folder.path("out.pcap")).into_iter().eq((0..3000).step_by(2).map(packet))
        );
    }
}

#[test]
fn a_paced_replay_keeps_the_gaps() {
    let Some(folder) = Folder::with_filter() else { return };
    folder.write_capture("in.pcap", 300_000_000, (0..3).map(packet));
    let start = Instant::now();
    let ran = folder.exec(
        Host::Plain,
        "-r in.pcap --paced --delay 0s --interrupt",
        "exec ./skeleton link 1",
    );
    assert!(ran.ok().ends_with("seen 3\n") && start.elapsed() >= Duration::from_millis(600));
}

#[test]
fn what_iproute2_attaches_outlives_it_and_runs_as_a_pipeline() {
    let (Some(folder), Some(_)) = (Folder::with_filter(), tool("tc")) else { return };
    let Some(()) = folder.object("stamp", STAMP) else { return };
    folder.write_capture("in.pcap", 0, [vec![0; 64], vec![1; 64]]);
    let script = "
        tc qdisc add dev lo clsact
        tc filter add dev lo ingress bpf da obj stamp.o sec tc
        tc filter add dev lo egress bpf da obj stamp.o sec tc
        tc filter del dev lo egress
        ip link set dev lo xdpgeneric obj filter.o sec xdp
        ip link set dev lo xdpgeneric obj filter.o sec xdp 2>/dev/null || echo taken
        ip link show lo | grep -o xdpgeneric
        tc filter show dev lo ingress | grep -o 'pref 49152 .*handle 0x1' | cut -d' ' -f2
        tc filter show dev lo egress";
    assert!(folder.same_as_linux(script).is_none_or(|it| it == "taken\nxdpgeneric\n49152\n"));
    for host in HOSTS {
        folder.exec(host, "-r in.pcap -w out.pcap --delay 1h", script).says(0, "1 DROP, 1 PASS");
        let mut stamped = vec![1; 64];
        stamped[20] = 0x55;
        assert_eq!(read_capture(&folder.path("out.pcap")), [stamped]);
    }
}

#[test]
fn libbpf_manages_clsact_filters_as_in_linux() {
    let Some(folder) = Folder::new() else { return };
    let Some(()) = folder.object("stamp", STAMP).and(folder.build("tc_hook", &["-lbpf"])) else {
        return;
    };
    let printed = folder.same_as_linux("./tc_hook stamp.o");
    assert!(printed.is_none_or(|it| it.contains("handle 1, priority 49152, id 1")));
}

#[test]
fn a_replay_that_cannot_finish_fails() {
    let Some(folder) = Folder::with_filter() else { return };
    folder.write_capture("in.pcap", 3_600_000_000_000, (0..2).map(packet));
    folder.exec(Host::Plain, "-r in.pcap", "./skeleton").says(1, "the command attached no program");
    let script = "timeout --preserve-status -s INT 3 ./skeleton link 1";
    folder.exec(Host::Plain, "-r in.pcap --paced", script).says(1, "1 packet, 1 PASS, and then");
    let whole = std::fs::read(folder.path("in.pcap")).unwrap();
    std::fs::write(folder.path("cut.pcap"), &whole[..whole.len() - 9]).unwrap();
    folder
        .exec(Host::Plain, "-r cut.pcap --interrupt", "exec ./skeleton link 1")
        .says(2, "cut.pcap");
}

#[test]
fn the_interruption_reaches_a_loader_behind_a_shell() {
    let Some(folder) = Folder::with_filter() else { return };
    folder.write_capture("in.pcap", 0, (0..2).map(packet));
    for host in HOSTS {
        let script = "trap : INT; ./skeleton link 1; echo after";
        let printed = folder.exec(host, "-r in.pcap --interrupt", script).ok();
        assert_eq!(printed, "attached\n1 drops, 1 passes\nseen 2\nafter\n");
    }
}

#[test]
fn the_interruption_ends_a_background_job_and_hides_no_error() {
    let (Some(folder), Some(_)) = (Folder::with_filter(), tool("ip")) else { return };
    folder.write_capture("in.pcap", 0, (0..2).map(packet));
    let whole = std::fs::read(folder.path("in.pcap")).unwrap();
    std::fs::write(folder.path("cut.pcap"), &whole[..whole.len() - 9]).unwrap();
    for (capture, code, text) in [("in.pcap", 0, "2 packets"), ("cut.pcap", 2, "cut.pcap")] {
        let script = format!(
            "./xdplane exec -r {capture} --interrupt -- sh -c '{ATTACH}; sleep 60; echo slept' &
             wait $!"
        );
        let ran = Ran::of(folder.as_user("/bin/sh").args(["-c", &script]));
        assert_eq!(ran.says(code, text).stdout, "");
    }
}

#[test]
fn a_replay_says_that_it_waits_for_another_interface() {
    let (Some(folder), Some(_)) = (Folder::with_filter(), tool("ip")) else { return };
    folder.write_capture("in.pcap", 0, [packet(0)]);
    let ran = folder.exec(Host::Plain, "-r in.pcap --ifindex 7", ATTACH);
    ran.says(1, "on interface 7, but the command has attached one to interface 1");
}

#[test]
fn a_signal_after_the_command_ends_the_replay_with_its_outputs_whole() {
    let (Some(folder), Some(_)) = (Folder::with_filter(), tool("ip")) else { return };
    folder.write_capture("in.pcap", 60_000_000_000, [packet(0), packet(2)]);
    // With this delay, the first packet runs only when the command has ended.
    let options = "-r in.pcap -w out.pcap --lcov bpf.info --paced --delay 1h --trace 1";
    let mut command = folder.command(Host::Plain, options, ATTACH);
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line == "verdict: PASS"));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    assert!(lines.any(|line| line.contains("a signal has ended the replay")));
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(read_capture(&folder.path("out.pcap")), [packet(0)]);
    assert!(std::fs::read_to_string(folder.path("bpf.info")).unwrap().contains("DA:24,1"));
}

#[test]
fn the_same_loader_drives_the_live_engine() {
    let (Some(folder), Some(net)) =
        (Folder::with_filter(), Net::builder().addresses(false).far().build())
    else {
        return;
    };
    let index = net.host.ip("link show v0").split(':').next().unwrap().to_owned();
    let mut command = net.host.command(folder.path("xdplane"));
    command.args("exec --backend jit -i v0 --pass v1 --".split(' ')).arg(folder.path("skeleton"));
    let mut child = command.args(["link", &index]).stdout(Stdio::piped()).spawn().unwrap();
    let (mut stdout, mut printed) = (BufReader::new(child.stdout.take().unwrap()), String::new());
    stdout.read_line(&mut printed).unwrap();
    assert_eq!(printed, "attached\n");

    let frames = Vec::from_iter((1..=20).map(|number| {
        let mut frame = Udp::default().numbered(number, 64);
        frame[5] = 6 + number as u8 % 2;
        frame
    }));
    let receiver = net.far().receiver("p1");
    net.peer.sender("p0").send_all(&frames);
    assert!(receiver.take(10).iter().eq(frames.iter().skip(1).step_by(2)));
    // The events are handed on a little later than the packets.
    std::thread::sleep(Duration::from_secs(1));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    stdout.read_to_string(&mut printed).unwrap();
    assert_eq!(printed, "attached\n10 drops, 10 passes\nseen 20\n");
    assert!(child.wait().unwrap().success() && !net.host.ip("link show v0").contains("xdp"));
}
