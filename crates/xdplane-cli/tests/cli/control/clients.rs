//! Who gets in, whom a command believes, and clients that go wrong.

use std::io::Write;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::Signal;
use rustix::thread::{Uid, set_thread_uid};
use xdplane::unstable::supervisor::control::Listener;
use xdplane_testkit::net::{PATIENCE, V0, wait_until};
use xdplane_testkit::{checkout, tool};

use super::{Host, OPENING, STAMP, frame, replacement};
use crate::live::{PLACES, Started};
use crate::support::{BINARY, Run, wait_for};

const OWNER: u32 = 61_001;
const STRANGER: u32 = 61_002;

/// `xdplane` as a user with only these capabilities.
fn as_user(host: &Host, user: u32, capabilities: &[String], arguments: &str) -> Command {
    let set: String = capabilities.iter().map(|name| format!(",+{name}")).collect();
    let mut command = host.net.host.command("setpriv");
    command.args([format!("--reuid={user}"), format!("--regid={user}")]);
    command
        .args(["bounding-set", "inh-caps", "ambient-caps"].map(|it| format!("--{it}=-all{set}")));
    // The folders above the binary may be closed to that user.
    command
        .args(["--clear-groups", "--no-new-privs", "./xdplane"])
        .args(arguments.split_whitespace());
    command.current_dir(Path::new(BINARY).parent().unwrap());
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// What a unit in `packaging` grants, as `setpriv` spells it.
fn capabilities(unit: &str) -> Option<Vec<String>> {
    tool("setpriv")?;
    let Ok(unit) = std::fs::read_to_string(checkout().join("packaging").join(unit)) else {
        return xdplane_testkit::skip("a package has no packaging folder");
    };
    let names = unit.lines().filter_map(|line| line.strip_prefix("CapabilityBoundingSet="));
    Some(names.flat_map(str::split_whitespace).map(|name| name[4..].to_lowercase()).collect())
}

#[test]
fn the_units_capabilities_suffice_and_only_root_and_the_owner_get_in() {
    let units = [("xdplane@.service", ""), ("engine.conf", "--backend jit --pass drop")];
    for (unit, place) in units {
        let (Some(host), Some(granted)) = (Host::with(STAMP), capabilities(unit)) else { return };
        let arguments = format!("run count -i v0 {place}");
        let mut child = as_user(&host, OWNER, &granted, &arguments).spawn().unwrap();
        let ready = wait_for(&mut child.stderr, "ready");
        let run = Started(Some(child), ready);
        host.send(2);
        host.ask("replace test.o count --set verdict=2").exits(0);
        assert_eq!(host.send(1)["programs"][0]["packets"], 1);

        let ask = |user, arguments| Run::of(&mut as_user(&host, user, &[], arguments));
        ask(OWNER, "map -i v0 get protocols 17").exits(0).prints("3");
        ask(OWNER, "replace drop -i v0").exits(0);
        ask(STRANGER, "detach -i v0").says("ignoring a control socket").exits(2);
        assert_eq!(host.send(1)["verdicts"]["DROP"], 4);
        run.stop(Signal::TERM).exits(0);
    }
}

#[test]
fn roots_run_turns_other_users_away() {
    let (Some(host), Some(_)) = (Host::with(STAMP), tool("setpriv")) else { return };
    let _run = host.start("run test.o -i v0");
    for command in ["detach -i v0", "replace pass -i v0", "map -i v0 list", "events -i v0"] {
        Run::of(&mut as_user(&host, STRANGER, &[], command)).refuses("only root and the user");
    }
    Run::of(&mut as_user(&host, STRANGER, &[], "status")).exits(0).prints("only root and the user");
    assert_eq!(host.send(1)["verdicts"]["DROP"], 1);
}

#[test]
fn another_users_socket_neither_stops_a_run_nor_misleads_root() {
    let Some(host) = Host::with(STAMP) else { return };
    fn as_stranger<T: Send>(host: &Host, make: impl FnOnce() -> T + Send) -> T {
        host.net.host.run(|| set_thread_uid(Uid::from_raw(STRANGER)).map(|()| make()).unwrap())
    }
    let eager = as_stranger(&host, || Listener::bind("v0").unwrap());
    let mut caller = host.net.host.run(|| host.command("map list").spawn().unwrap());
    let mut stream = None;
    assert!(wait_until(PATIENCE, || {
        stream = eager.accept().unwrap().or(stream.take());
        caller.try_wait().unwrap().is_some()
    }));
    Run::finish(caller).says("ignoring a control socket").refuses("nothing is attached");
    assert_eq!(std::io::read_to_string(stream.unwrap()).unwrap(), "");

    // It sorts before any other name, and never answers.
    let name = SocketAddr::from_abstract_name(format!("xdplane/control/{}/{:016}", V0.index, 0));
    let _silent = as_stranger(&host, || UnixListener::bind_addr(&name.unwrap()).unwrap());
    let _run = host.start("run test.o -i v0");
    host.ask("replace pass").exits(0).prints("pass now runs on v0");
}

#[test]
fn stalled_huge_and_malformed_clients_disturb_nobody() {
    let Some(host) = Host::with(STAMP) else { return };
    let run = host.start(&format!("run test.o -i v0 --json {}", PLACES[1]));
    let whole = replacement(&host.folder.read("test.o"), &serde_json::json!([["verdict", "2"]]));
    // More than the server has room for.
    let stalled = (0..100).map(|index| {
        let mut stream = host.connect();
        stream.write_all(&whole[..index * 7]).unwrap();
        stream
    });
    let _stalled: Vec<_> = stalled.collect();
    let request = |json: &str| [OPENING, &frame(b'?', json.as_bytes()), &frame(b'.', &[])].concat();
    for (bytes, reason) in [
        (b"GET / HTTP/1.1\r\n\r\n".to_vec(), "that is no request"),
        (b"xdplane\0\x02\0\0\0".to_vec(), "protocol 1, and this command speaks 2"),
        ([OPENING, b"?\xff\xff\xff\xff"].concat(), "too large"),
        ([OPENING, &frame(b'f', b"")].concat(), "out of order"),
        (whole[..whole.len() - 5].to_vec(), "ended early"),
        (request(&"[".repeat(100_000)), "does not understand"),
        (request(r#"{"command": "restart"}"#), "unknown variant `restart`"),
        (replacement(b"\x7fELF and no more", &serde_json::json!([])), "test.o: "),
        (
            request(
                r#"{"command": {"replace": {"programs": [{"label": "drop", "builtin": "drop"}],
                    "options": {"routes": "test.o"}, "fresh_maps": [], "json": false}}}"#,
            ),
            "lacks one of its files",
        ),
    ] {
        let (text, code) = host.exchange(&bytes);
        assert!(code == 2 && text.contains(reason), "{reason:?} in {text}");
        host.net.peer.sender("p0").send_all(crate::live::numbers(0..10));
    }
    assert_eq!(host.status()["run"]["replacements"], 0);
    let summary = run.stop(Signal::INT).exits(0).json();
    assert_eq!([&summary["packets"], &summary["verdicts"]["DROP"]], [90, 90]);
}
