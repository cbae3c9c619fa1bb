//! No output, client or terminal stops or stalls a filter.

use std::io::Write;
use std::net::TcpStream;

use rustix::process::Signal;

use super::*;

const BLOCKED: &str = "192.0.2.1";
const BLOCK: &str = "block --map blocked=list.txt";

fn host() -> Option<Host> {
    Host::new().inspect(|host| host.folder.write("list.txt", BLOCKED))
}

/// In bursts that no ring overflows with.
fn flood(host: &Host, bursts: usize) {
    (0..bursts).for_each(|_| assert_eq!(host.passes(BLOCKED, 500), 0));
}

#[test]
fn a_full_disk_costs_only_that_output_and_its_losses_are_counted() {
    for place in [Place::Kernel, Place::Engine] {
        let (Some(host), Some(_)) = (host(), xdplane_testkit::tool("prlimit")) else { return };
        let arguments = run_of(place, &format!("{BLOCK} --events events.jsonl --json"));
        let mut run = ready(host.wrapped("prlimit --fsize=50000", &arguments).spawn().unwrap());
        flood(&host, 2);
        run.wait_for("cannot write events.jsonl");
        flood(&host, 2);
        let summary = run.stop(Signal::TERM).exits(2).says("it lacks").json();
        let written = host.folder.json_lines("events.jsonl").len() as u64;
        assert!(written > 0);
        assert_eq!([&summary["verdicts"]["DROP"], &summary["unwritten"]], [2000, 2000 - written]);
    }
}

#[test]
fn a_closed_standard_error_shows_only_in_the_exit_code() {
    for place in [Place::Kernel, Place::Engine] {
        let Some(host) = host() else { return };
        let mut run = host.start(&run_of(place, &format!("{BLOCK} --json")));
        drop(run.0.as_mut().unwrap().stderr.take());
        // The run logs each replacement.
        for _ in 0..3 {
            host.ok("replace block");
            flood(&host, 1);
        }
        assert_eq!(run.stop(Signal::TERM).exits(2).json()["verdicts"]["DROP"], 1500);
    }
}

#[test]
fn a_pipe_that_nobody_reads_holds_nothing_up() {
    for (place, output) in [(Place::Kernel, "-"), (Place::Engine, "-"), (Place::Kernel, "fifo")] {
        let Some(host) = host() else { return };
        host.net.host.output(&format!("mkfifo {}", host.folder.path("fifo").display()));
        let arguments = run_of(place, &format!("{BLOCK} --events {output} --metrics 9464"));
        let mut run = host.start(&arguments);
        flood(&host, 4);
        let page = scrape(&host);
        assert!(page.contains("verdict=\"DROP\"} 2000"), "{page}");
        host.ok("detach");
        run.signal(Signal::TERM);
        run.wait_for("nothing was reading it; it lacks");
        assert_eq!(run.0.as_mut().unwrap().wait().unwrap().code(), Some(2));
    }
}

#[test]
fn a_stalled_standard_error_keeps_neither_commands_nor_the_end_waiting() {
    let Some(host) = host() else { return };
    let (reader, mut writer) = std::io::pipe().unwrap();
    writer.write_all(&[b'.'; 64 << 10]).unwrap();
    let mut command = host.wrapped("", &format!("run {BLOCK}"));
    let mut run = Started(Some(command.stderr(writer).spawn().unwrap()), String::new());
    assert!(wait_until(PATIENCE, || host.status()["owner"] == "run"));
    host.ok("replace block");
    flood(&host, 1);
    run.signal(Signal::TERM);
    assert_eq!(run.0.as_mut().unwrap().wait().unwrap().code(), Some(2));
    drop(reader);
}

#[test]
fn a_capture_with_a_program_goes_on_filtering_without_its_file() {
    let Some(host) = host() else { return };
    let mut run = host.start(&format!("capture {BLOCK} -w /dev/full --json"));
    run.wait_for("given up");
    flood(&host, 1);
    let summary = run.stop(Signal::INT).exits(2).json();
    assert_eq!([&summary["captured"], &summary["lost"]["unread"]], [0, 500]);
}

#[test]
fn a_hang_up_completes_the_outputs_and_leftovers_are_removed() {
    let Some(host) = host() else { return };
    host.folder.write(".xdplane-aB3dE9", "from a run that was killed");
    let outputs = "-w out.pcap.gz --keep drop --dump-maps maps.json";
    let run = host.start(&run_of(Place::Engine, &format!("{BLOCK} {outputs}")));
    // Ctrl-Z would leave the engine's packets waiting.
    run.signal(Signal::TSTP);
    flood(&host, 1);
    run.stop(Signal::HUP).exits(0);
    assert_eq!(host.folder.capture("out.pcap.gz").len(), 500);
    assert_eq!(host.folder.names(), ["list.txt", "maps.json", "out.pcap.gz"]);
}

#[test]
fn under_nohup_a_hang_up_is_ignored() {
    let (Some(host), Some(_)) = (host(), xdplane_testkit::tool("nohup")) else { return };
    let run = ready(host.wrapped("nohup", &format!("run {BLOCK}")).spawn().unwrap());
    run.signal(Signal::HUP);
    flood(&host, 4);
    run.stop(Signal::TERM).exits(0);
}

#[test]
fn followers_have_a_limit_of_their_own_and_status_does_not_wait_for_a_stopped_run() {
    let Some(host) = host() else { return };
    let run = host.start(&format!("run {BLOCK}"));
    let starting: Vec<_> =
        (0..8).flat_map(|_| [(); 8].map(|()| host.spawn("events")).map(ready)).collect();
    host.ask("events").refuses("64 clients are following");
    host.ok(&format!("map get blocked {BLOCKED}"));
    drop(starting);
    run.signal(Signal::STOP);
    let is_stopped = || host.ok("status --json").json()["attachments"][0]["run"].is_null();
    assert!(wait_until(PATIENCE, is_stopped));
    host.ok("status").prints("does not answer");
    host.ask("status --metrics").exits(2).says("does not answer").prints("xdplane_unresponsive");
}

#[test]
fn a_persistent_run_filters_through_its_own_death_and_restart() {
    let Some(host) = host() else { return };
    let arguments = format!("run {BLOCK} --persist --set rate=100000 --events events.jsonl");
    for (round, signal) in [Signal::KILL, Signal::TERM, Signal::KILL].into_iter().enumerate() {
        let run = host.start(&arguments);
        flood(&host, 1);
        run.stop(signal);
        flood(&host, 1);
        assert_eq!(host.status()["verdicts"]["DROP"], 1000 * (round + 1));
    }
    let run = host.start(&arguments);
    host.ok("detach");
    run.end().exits(2).says("have been detached, or the interface deleted");
    host.ask("run block --persist --backend jit --pass host").refuses("only the kernel");
}

#[test]
fn a_filter_stays_on_one_interface_when_another_is_deleted() {
    for place in [Place::Kernel, Place::Engine] {
        let Some(host) = Host::on(Net::builder().addresses(false).far()) else { return };
        host.folder.write("list.txt", BLOCKED);
        let mut run = host.start(&run_of(place, &format!("{BLOCK} -i v1 -i v0")));
        host.net.host.ip("link del v1");
        run.wait_for("the run goes on, on v0");
        host.ok("replace block");
        flood(&host, 1);
        run.stop(Signal::TERM).exits(2).says("error: v1");
    }
}

#[test]
fn routes_are_read_before_the_first_packet_and_a_failure_is_an_error() {
    let router = r#"SEC("xdp") int route(struct xdp_md *ctx) {
        struct bpf_fib_lookup lookup = { .family = 2, .ifindex = ctx->ingress_ifindex };
        return bpf_fib_lookup(ctx, &lookup, sizeof lookup, 0) ? XDP_DROP : XDP_PASS;
    }"#;
    let Some(host) = Host::new().and_then(|host| host.with(&[("router.o", router)])) else {
        return;
    };
    let Some(_) = xdplane_testkit::tool("strace") else { return };
    let arguments = run_of(Place::Engine, "router.o --duration 1ms");
    Run::of(&mut host.wrapped("strace -o trace -e sendto", &arguments)).exits(0);
    let trace = String::from_utf8(host.folder.read("trace")).unwrap();
    let mut calls = trace.lines().filter(|line| line.starts_with("sendto("));
    let step = calls.position(|call| call.contains("RTM_GETROUTE")).expect(&trace) + 1;

    let strace = format!("strace -o trace -e sendto -e inject=sendto:error=ENOMEM:when={step}");
    Run::of(&mut host.wrapped(&strace, &arguments)).exits(2).says("Cannot allocate memory");
    assert_eq!(host.status(), Value::Null);
}

#[test]
fn a_command_whose_output_stalls_keeps_no_other_waiting() {
    let Some(host) = host() else { return };
    host.folder.write("empty.txt", "");
    host.ok(&format!("attach {BLOCK}"));
    let (before, (reader, mut writer)) = (host.status()["id"].take(), std::io::pipe().unwrap());
    writer.write_all(&[b'.'; 64 << 10]).unwrap();
    // The empty list gets a note.
    let mut command = host.wrapped("", "replace block --map allowed=empty.txt");
    let mut stalled = command.stderr(writer).spawn().unwrap();
    assert!(wait_until(PATIENCE, || host.status()["id"] != before));
    host.ok("detach");
    drop(reader);
    stalled.wait().unwrap();
}

#[test]
fn a_change_to_a_run_is_reported_despite_ctrl_c() {
    let (Some(host), Some(_)) = (host(), xdplane_testkit::tool("strace")) else { return };
    let _run = host.start("run block");
    // The command shuts its side once the request has gone.
    let strace = "strace -o trace -e shutdown -e inject=shutdown:signal=INT";
    Run::of(&mut host.wrapped(strace, "map load blocked list.txt")).exits(0).says("1 stored");
    assert_eq!(host.passes(BLOCKED, 1), 0);
}

#[test]
fn a_pipe_for_the_maps_does_not_hold_up_the_start() {
    let Some(host) = host() else { return };
    host.net.host.output(&format!("mkfifo {}", host.folder.path("fifo").display()));
    let run = host.start(&format!("run {BLOCK} --dump-maps fifo"));
    flood(&host, 1);
    run.stop(Signal::TERM).exits(2).says("nothing was reading it");
}

#[test]
fn a_persistent_run_checks_its_outputs_first_and_shares_events_with_another_follower() {
    let Some(host) = host() else { return };
    host.ok(&format!("attach {BLOCK}"));
    let before = host.status();
    for output in ["--events missing/events", "--events events.jsonl --event-type drops=missing"] {
        host.ask(&format!("run block --persist --set rate=9 {output}")).refuses("missing");
        assert_eq!((host.status(), host.folder.names().len()), (before.clone(), 1));
    }
    let follower = ready(host.spawn("events"));
    let run = host.start("run block --persist --events events.jsonl");
    follower.stop(Signal::TERM).exits(0);
    flood(&host, 1);
    let lines = || host.folder.read("events.jsonl").split(|&byte| byte == b'\n').count() - 1;
    assert!(wait_until(PATIENCE, || lines() == 500));
    run.stop(Signal::TERM).exits(0);
}

#[test]
fn a_persistent_run_follows_interfaces_that_are_renamed_or_deleted() {
    let Some(host) = Host::on(Net::builder().addresses(false).far()) else { return };
    let run = host.start("run pass -i v1 -i v0 --persist --metrics 9464");
    host.net.host.ip("link del v1\nlink set v0 down\nlink set v0 name renamed");
    let page = scrape(&host);
    assert!(page.contains("xdplane_attached{interface=\"renamed\""), "{page}");
    run.stop(Signal::TERM).exits(0);
}

fn scrape(host: &Host) -> String {
    let mut stream = host.net.host.run(|| TcpStream::connect("127.0.0.1:9464")).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    std::io::read_to_string(stream).unwrap()
}
