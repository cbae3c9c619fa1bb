//! One attachment on several interfaces.

use super::*;

fn host() -> Option<Host> {
    Host::on(Net::builder().addresses(false).far())
}

fn ids(host: &Host) -> Vec<Value> {
    let status = host.ok("status -i v0 -i v1 --json").json();
    status["attachments"].as_array().unwrap().iter().map(|it| it["id"].clone()).collect()
}

#[test]
fn they_share_maps_and_counters_and_are_replaced_together() {
    let Some(host) = host() else { return };
    host.ok("attach block -i v0 -i v1 --set rate=1000").prints("to v0 in").prints("to v1 in");
    host.ok("map set blocked 192.0.2.1 -i v1");
    assert_eq!(host.passes("192.0.2.1", 2), 0);
    host.net.far().sender("p1").send(&from([192, 0, 2, 1].into()));
    assert!(wait_until(PATIENCE, || host.status()["verdicts"]["DROP"] == 3));
    host.ok("status --metrics -i v0 -i v1").prints(r#"{interface="v0,v1",verdict="DROP"} 3"#);

    let before = ids(&host);
    host.ok("replace block flows -i v1").prints("runs on v0").prints("runs on v1");
    let after = ids(&host);
    assert!(after[0] == after[1] && after != before, "{before:?} {after:?}");
    host.ok("detach -i v1").prints("stay on v0");
    assert_eq!((ids(&host).len(), host.passes("192.0.2.1", 1)), (1, 0));

    host.ask("attach pass -i v1 -i v0").refuses("already exists");
    host.ok("attach pass -i v1");
    host.ask("replace pass -i v0 -i v1").refuses("do not share");
    host.ask("map list -i v0 -i v1").refuses("give -i once");
    host.ok("detach -i v0 -i v1");
    assert_eq!(ids(&host), [Value::Null; 0]);
}

#[test]
fn one_drivers_refusal_leaves_all_as_they_were() {
    let frags = r#"SEC("xdp.frags") int frags(void *ctx) { return XDP_PASS; }"#;
    let plain = frags.replace("xdp.frags", "xdp");
    let objects = [("frags.o", frags), ("plain.o", &plain)];
    let Some(host) = host().and_then(|host| host.with(&objects)) else { return };
    host.net.host.ip("link set v1 mtu 9000");
    host.net.far().ip("link set p1 mtu 9000");
    host.ask("attach plain.o -i v0 -i v1 --mode native").refuses("MTU");
    assert_eq!(ids(&host), [Value::Null; 0]);
    host.ok("attach frags.o -i v0 -i v1 --mode native");
    let before = ids(&host);
    host.ask("replace plain.o").refuses("MTU");
    assert_eq!(ids(&host), before);
}

#[test]
fn a_command_that_is_killed_between_them_is_completed_or_taken_back() {
    let (Some(host), Some(_)) = (host(), xdplane_testkit::tool("strace")) else { return };
    for (arguments, call) in
        [("attach pass -i v0 -i v1", "LINK_CREATE"), ("replace pass", "LINK_UPDATE")]
    {
        let prepare = || {
            ["detach -i v0", "detach -i v1"].iter().for_each(|detach| _ = host.ask(detach));
            (call == "LINK_UPDATE").then(|| host.ok("attach pass -i v0 -i v1"))
        };
        prepare();
        Run::of(&mut host.wrapped("strace -o trace -e bpf", arguments)).exits(0);
        let trace = String::from_utf8(host.folder.read("trace")).unwrap();
        let first =
            trace.lines().filter(|line| line.contains('(')).position(|it| it.contains(call));
        for step in first.unwrap()..first.unwrap() + 8 {
            prepare();
            let strace = format!("strace -o trace -e bpf -e inject=bpf:signal=KILL:when={step}");
            assert_eq!(Run::of(&mut host.wrapped(&strace, arguments)).code, None);
            // The links of a killed process go a moment after it.
            let is_whole = || {
                matches!(&ids(&host)[..], [one, other] if one == other)
                    || call == "LINK_CREATE" && ids(&host).is_empty()
            };
            assert!(wait_until(PATIENCE, is_whole), "{arguments}, step {step}: {:?}", ids(&host));
        }
    }
}
