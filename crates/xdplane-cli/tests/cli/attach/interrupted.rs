//! Each command, killed just before each of its system calls that could change anything.

use super::*;

/// Not every architecture has all of these.
const CALLS: [&str; 6] = [
    "bpf",
    "?mkdir,mkdirat",
    "?rename,?renameat",
    "?symlink,symlinkat",
    "?unlink,?rmdir",
    "unlinkat",
];

/// Calls `check` after each death, and after the run that completes. Gives the number of deaths.
fn kill_at_every_step(host: &Host, arguments: &str, mut check: impl FnMut()) -> usize {
    let mut deaths = 0;
    for calls in CALLS {
        let steps = changing_calls(host, calls, arguments);
        check();
        for step in steps {
            let strace =
                format!("strace -o trace -e {calls} -e inject={calls}:signal=KILL:when={step}");
            let run = Run::of(&mut host.wrapped(&strace, arguments));
            assert!(matches!(run.code, None | Some(0)), "{calls} {step}: {}", run.stderr);
            deaths += usize::from(run.code.is_none());
            check();
        }
    }
    deaths
}

/// The positions, among a whole run's calls of one sort, of those that others could notice.
fn changing_calls(host: &Host, calls: &str, arguments: &str) -> Vec<usize> {
    const LASTING: [&str; 4] = ["OBJ_PIN", "LINK_CREATE", "LINK_UPDATE", "LINK_DETACH"];
    Run::of(&mut host.wrapped(&format!("strace -o trace -e {calls}"), arguments)).exits(0);
    let trace = String::from_utf8(host.folder.read("trace")).unwrap();
    let lasts = |line: &str| calls != "bpf" || LASTING.iter().any(|word| line.contains(word));
    let lines = (1..).zip(trace.lines().filter(|line| line.contains('(')));
    lines.filter(|(_, line)| lasts(line)).map(|(step, _)| step).collect()
}

fn host() -> Option<Host> {
    tool("strace")?;
    Host::with(FILTER)
}

/// The programs work, the map that they count in is the one pinned by name, and nothing is left over.
fn assert_whole(host: &Host, pins: usize) -> Value {
    let status = host.send(1);
    assert_eq!((&status["verdicts"]["ABORTED"], host.pins().len()), (&json!(0), pins));
    let own = format!("{}/maps/seen", status["pins"].as_str().unwrap());
    let id =
        |path| host.bpftool(&format!("map show pinned {path}")).map(|mut map| map["id"].take());
    assert_eq!(id(own.as_str()), id("seen"));
    status
}

#[test]
fn a_killed_attach_is_completed_or_cleared() {
    let Some(host) = host() else { return };
    let (mut pins, mut completed) = (None, 0);
    let deaths = kill_at_every_step(&host, "attach test.o -i v0", || {
        if !host.status().is_null() {
            assert_whole(&host, *pins.get_or_insert(host.pins().len()));
            host.run("detach -i v0").exits(0);
            std::fs::remove_file(host.bpffs.path().join("seen")).unwrap();
            completed += 1;
        }
        assert_eq!(host.pins(), ["xdplane"]);
    });
    assert!(deaths > 10 && completed > CALLS.len(), "{deaths} {completed}");
}

#[test]
fn a_killed_replace_leaves_the_old_programs_or_the_new() {
    let Some(host) = host() else { return };
    host.run("attach test.o -i v0").exits(0);
    let (pins, mut ids, mut packets) = (host.pins().len(), std::collections::BTreeSet::new(), 0);
    let deaths = kill_at_every_step(&host, "replace test.o -i v0 --fresh-map seen", || {
        // This one arrives before any command has tidied up.
        host.net.peer.sender("p0").send(&Udp::default().frame());
        packets += 2;
        assert!(wait_until(PATIENCE, || host.status()["packets"] == packets - 1));
        ids.insert(assert_whole(&host, pins)["id"].as_u64());
    });
    assert!(deaths > 10 && ids.len() > CALLS.len() + 1 && ids.len() < deaths, "{deaths} {ids:?}");
}

#[test]
fn a_killed_add_or_remove_is_completed_or_has_done_nothing() {
    let Some(host) = host() else { return };
    host.run("attach test.o -i v0").exits(0);
    let (add, remove) = ("add pass -i v0 --for 1h", "remove pass -i v0");
    for (command, undo, when_done) in [(add, remove, 2), (remove, add, 1)] {
        let (pins, mut completed) = (host.pins().len(), 0);
        let deaths = kill_at_every_step(&host, command, || {
            if host.status()["programs"].as_array().unwrap().len() == when_done {
                host.run(undo).exits(0);
                completed += 1;
            }
            assert_whole(&host, pins);
        });
        assert!(
            deaths > 10 && completed > CALLS.len() && completed < deaths,
            "{deaths} {completed}"
        );
        host.run(command).exits(0);
    }
}

#[test]
fn a_killed_detach_is_completed_or_has_done_nothing() {
    let Some(host) = host() else { return };
    host.run("attach test.o -i v0").exits(0);
    let pins = host.pins().len();
    let deaths = kill_at_every_step(&host, "detach -i v0", || {
        if host.status().is_null() {
            assert_eq!(host.pins(), ["seen", "xdplane"]);
            host.run("attach test.o -i v0").exits(0);
        } else {
            assert_whole(&host, pins);
        }
    });
    assert!(deaths > 5, "{deaths}");
}
