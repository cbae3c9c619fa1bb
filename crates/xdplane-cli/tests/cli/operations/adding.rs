//! `add` and `remove` change one program, and nothing else.

use std::thread;
use std::time::Duration;

use xdplane_testkit::tool;

use super::*;

/// Commands are split at spaces, so these have none. They match 192.0.2.1 and 192.0.2.2.
const DROP: &str = "drop:ip[12:4]=0xc0000201";
const ALLOW: &str = "allow:ip[12:4]=0xc0000202";

/// libpcap comes with tcpdump.
fn host() -> Option<Host> {
    tool("tcpdump").and_then(|_| Host::new())
}

fn objects(host: &Host) -> Vec<String> {
    let status = host.status();
    let programs = status["programs"].as_array().unwrap().iter();
    programs.map(|program| program["object"].as_str().unwrap().into()).collect()
}

#[test]
fn an_added_program_has_its_own_counter_and_outlasts_a_replacement() {
    let filter = "const volatile int verdict = XDP_DROP; XDP(filter) { return verdict; }";
    for place in PLACES {
        let Some(mut host) = host().and_then(|it| it.with(&[("a.o", filter)])) else { return };
        host.folder.write("list.txt", "192.0.2.2\n");
        host.attach(place, "block a.o --map blocked=list.txt --set verdict=2");
        std::fs::remove_file(host.folder.path("a.o")).unwrap();
        let passed = || ["192.0.2.1", "192.0.2.2", "192.0.2.3"].map(|it| host.passes(it, 2));
        host.ok(&format!("add {DROP} --dry-run")).prints("would be added to v0");
        assert_eq!(passed(), [2, 0, 2]);
        host.ok(&format!("add {DROP}")).prints("added to v0");
        assert_eq!(passed(), [0, 0, 2]);
        host.ok(&format!("add {ALLOW}"));
        assert_eq!(passed(), [0, 2, 2]);

        host.ok("replace block").prints("still in front: allow_");
        assert_eq!(objects(&host), [ALLOW, DROP, "block"]);
        assert_eq!(passed(), [0, 2, 2]);
        let status = host.status();
        let [allow, drop, block] = [0, 1, 2].map(|at| &status["programs"][at]);
        assert_eq!([&allow["allowed"], &drop["verdicts"]["DROP"], &block["packets"]], [4, 6, 14]);
        assert_eq!([&allow["added"], &block["added"]], [&Value::Bool(true), &Value::Null]);

        host.ask("remove nothing").refuses("choose from: allow_");
        host.ok(&format!("remove {ALLOW}")).prints("removed from v0");
        host.ok(&format!("remove {}", drop["name"].as_str().unwrap()));
        assert_eq!(passed(), [2, 0, 2]);
        host.ask("remove block").refuses("is the only program");

        host.ok(&format!("add {DROP}"));
        host.ok("detach");
        host.ok("attach pass");
        assert_eq!(objects(&host), ["pass"]);
    }
}

#[test]
fn a_program_that_was_added_for_a_time_expires_by_itself() {
    for place in PLACES {
        let Some(mut host) = host() else { return };
        host.attach(place, "pass");
        host.ok(&format!("add {DROP} --for 1h")).prints("added for 1h to v0");
        host.ok("replace flows");
        let left = || host.status()["programs"][0]["seconds_left"].as_f64().unwrap();
        assert!((3000.0..3600.0).contains(&left()));
        host.ok("status").prints(" left");
        assert_eq!(host.passes("192.0.2.1", 3), 0);

        // Adding it again sets a new time.
        host.ok(&format!("add {DROP} --for 300ms"));
        thread::sleep(Duration::from_millis(300));
        assert_eq!(host.passes("192.0.2.1", 3), 3);
        assert_eq!((left(), &host.status()["programs"][0]["packets"]), (0.0, &3.into()));
        host.ok("status").prints("expired");
        host.ok(&format!("add {ALLOW}")).prints("programs removed: drop_");
        assert_eq!(objects(&host), [ALLOW, "flows"]);
    }
}

#[test]
fn commands_at_the_same_time_all_take_effect() {
    for place in PLACES {
        let Some(mut host) = host() else { return };
        host.attach(place, "pass");
        let all = |command: &str, lengths: std::ops::Range<u32>| {
            Vec::from_iter(lengths.map(|len| host.spawn(&format!("{command} drop:len={len}"))))
        };
        all("add", 1..5).into_iter().for_each(|child| _ = Run::finish(child).exits(0));
        let others = [all("remove", 1..4), all("add", 5..7), vec![host.spawn("replace flows")]];
        others.into_iter().flatten().for_each(|child| _ = Run::finish(child).exits(0));
        let mut left = objects(&host);
        left.sort();
        assert_eq!(left, ["drop:len=4", "drop:len=5", "drop:len=6", "flows"]);
    }
}

#[test]
fn what_cannot_be_added_changes_nothing() {
    let Some(mut host) = tool("tcpdump").and_then(|_| Host::on(Net::builder())) else { return };
    host.ask(&format!("add {DROP}")).refuses("`xdplane attach pass -i v0` starts one");
    host.attach(Place::Pinned, "pass");
    for (arguments, reason) in [
        ("drop:udp port 53", "put an expression in quotes"),
        ("drop:udp --for 0", "above zero"),
        ("drop:udp --priority 1=9", "takes no --priority"),
        ("drop:port", "syntax error"),
        ("drop", "the host would be cut off"),
    ] {
        host.ask(&format!("add {arguments}")).refuses(reason);
    }
    assert_eq!(objects(&host), ["pass"]);
}

fn miss_no_packet(place: Place) {
    const IN_FLIGHT: u64 = 64;
    let Some(mut host) = host() else { return };
    host.folder.write("list.txt", "192.0.2.2\n");
    host.attach(place, "block --map blocked=list.txt");
    let (sender, receiver) = (host.net.peer.sender("p0"), host.net.host.receiver("v0"));
    let ([blocked, wanted], mut sent) =
        (["192.0.2.2", "192.0.2.3"].map(|it| it.parse().unwrap()), 0);
    thread::scope(|scope| {
        let commands = scope.spawn(|| {
            for _ in 0..100 {
                host.ok(&format!("add {DROP}"));
                host.ok(&format!("remove {DROP}"));
            }
        });
        while !commands.is_finished() {
            sender.send_all((0..IN_FLIGHT).flat_map(|_| [from(blocked), from(wanted)]));
            sent += IN_FLIGHT;
            assert!(receiver.take(IN_FLIGHT as usize).iter().all(|frame| *frame == from(wanted)));
            // Other tests need the processor too.
            thread::sleep(Duration::from_millis(1));
        }
    });
    let status = host.status();
    assert_eq!(
        [&status["verdicts"]["PASS"], &status["verdicts"]["DROP"]],
        [sent, sent],
        "{status}"
    );
    assert_eq!((objects(&host), receiver.drain().len()), (vec!["block".into()], 0));
}

#[test]
fn a_hundred_changes_to_an_attachment_miss_no_packet() {
    miss_no_packet(Place::Pinned);
}

#[test]
fn a_hundred_changes_to_a_run_miss_no_packet() {
    [Place::Kernel, Place::Engine].into_iter().for_each(miss_no_packet);
}
