//! Taps that are slow, or are killed.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use super::*;

impl Host {
    /// The bytes of the tap point's switches that say which seats are on.
    fn switches(&self) -> Option<Vec<Value>> {
        let pins = self.status()["pins"].as_str().unwrap().to_owned();
        let dump =
            self.bpftool(&format!("map dump pinned {pins}/maps/xdplane_tap_xdp_switches"))?;
        Some(dump[0]["value"].as_array().unwrap()[..56].into())
    }
}

/// Sends bursts until `is_done`, each after the last has arrived. Returns how many packets it sent.
fn send_until(host: &Host, is_done: &AtomicBool) -> u64 {
    const BURST: u64 = 100;
    let (sender, receiver) = (host.net.peer.sender("p0"), host.net.peer.receiver("p0"));
    let (burst, mut sent) = (vec![to_port(3, 64); BURST as usize], 0);
    while !is_done.load(Relaxed) && sent < 50_000_000 {
        sender.send_all(&burst);
        assert_eq!(receiver.take(burst.len()), burst);
        sent += BURST;
    }
    sent
}

fn start_and_kill_a_hundred(owner: Option<&str>) {
    let Some(host) = Host::with(PROGRAMS) else { return };
    let run = host.install("test.o:by_port test.o:stamp", owner);
    let (before, is_done) = (host.status(), AtomicBool::new(false));
    let sent = thread::scope(|scope| {
        let sender = scope.spawn(|| send_until(&host, &is_done));
        let killer = scope.spawn(|| {
            for round in 0..100 {
                let options = ["", "--after", "--verdict drop", "--sample 10"][round % 4];
                let mut tap = host.command(&format!("tap -i v0 {options}")).spawn().unwrap();
                // Some die while they set up, and the others once they are copying.
                match round % 5 {
                    0 => thread::sleep(std::time::Duration::from_millis(round as u64 / 4)),
                    _ => _ = wait_for(&mut tap.stderr, "ready"),
                }
                tap.kill().and_then(|()| tap.wait()).unwrap();
            }
        });
        let killed = killer.join();
        is_done.store(true, Relaxed);
        killed.and(sender.join()).unwrap()
    });
    let after = host.status();
    assert!(sent > 0);
    assert_eq!([&after["packets"], &after["verdicts"]["TX"]], [sent; 2]);
    assert_eq!(after["id"], before["id"]);
    let tap = host.tap("", "");
    host.deliver(&[to_port(1, 64)]);
    assert_eq!(stop(tap).len(), 1);
    host.release(run);
}

#[test]
fn a_hundred_killed_taps_cost_an_attachment_no_packet() {
    start_and_kill_a_hundred(OWNERS[0]);
}

#[test]
fn nor_do_they_cost_a_run_any() {
    OWNERS[1..].iter().copied().for_each(start_and_kill_a_hundred);
}

#[test]
fn the_next_packet_switches_a_killed_tap_off_and_the_next_command_frees_it() {
    let Some(host) = Host::with(PROGRAMS) else { return };
    host.run("attach test.o:stamp -i v0").exits(0);
    let Some(off) = host.switches() else { return };
    let maps = host.status()["pins"].as_str().unwrap().to_owned() + "/maps";
    let dump = |name: &str| host.bpftool(&format!("map dump pinned {maps}/{name}")).unwrap();
    let (empty, mut tap) = (dump("xdplane_tap_xdp"), host.tap("", ""));
    assert_ne!(host.switches().unwrap(), off);

    tap.kill().and_then(|()| tap.wait()).unwrap();
    assert!(wait_until(PATIENCE, || {
        host.net.peer.sender("p0").send(&to_port(1, 64));
        dump("xdplane_tap_xdp_switches")[0]["value"].as_array().unwrap()[..56] == off
    }));
    assert_ne!(dump("xdplane_tap_xdp"), empty);
    host.status();
    assert_eq!(dump("xdplane_tap_xdp"), empty);
}

#[test]
fn a_reader_that_stalls_loses_only_copies_and_counts_them() {
    const SENT: usize = 30_000;
    let Some(host) = Host::with(PROGRAMS) else { return };
    for owner in OWNERS {
        let run = host.install("test.o:by_port", owner);
        let mut slow = host.command("tap -i v0").spawn().unwrap();
        wait_for(&mut slow.stderr, "ready");
        kill_process(Pid::from_child(&slow), Signal::STOP).unwrap();
        let (sender, receiver) = (host.net.peer.sender("p0"), host.net.peer.receiver("p0"));
        for burst in vec![to_port(3, 1500); SENT].chunks(50) {
            sender.send_all(burst);
            receiver.take(burst.len());
        }
        kill_process(Pid::from_child(&slow), Signal::CONT).unwrap();
        kill_process(Pid::from_child(&slow), Signal::INT).unwrap();
        let ended = Run::finish(slow).exits(0);
        let summary = ended.stderr.lines().last().unwrap().replace(',', "");
        let numbers = Vec::from_iter(summary.split(' ').filter_map(|it| it.parse::<usize>().ok()));
        let [copied, lost @ (1..)] = numbers[..] else { panic!("{summary}") };
        assert_eq!((ended.text().lines().count(), copied + lost), (copied, SENT));
        host.release(run);
    }
}
