//! What `status` shows of runs.

use rustix::process::Signal;
use serde_json::json;
use xdplane_testkit::net::{PATIENCE, wait_until};

use super::{Host, STAMP};
use crate::live::{PLACES, inside};

#[test]
fn a_program_keeps_its_counts_as_it_joins_and_leaves_a_chain() {
    for place in PLACES {
        let Some(host) = Host::with(STAMP) else { return };
        let _run = host.start(&format!("run test.o -i v0 --priority 1=7 {place}"));
        assert_eq!(host.send(1)["programs"][0]["priority"], 7);
        let mut expected = 1;
        for programs in ["test.o count", "test.o pass", "test.o", "test.o"] {
            host.ask(&format!("replace {programs}")).exits(0);
            expected += 1;
            assert_eq!(host.send(1)["programs"][0]["packets"], expected, "{programs} {place}");
        }
        host.ask("replace drop").exits(0);
        host.ask("replace test.o").exits(0);
        assert_eq!(host.send(1)["programs"][0]["packets"], 1);
    }
}

#[test]
fn the_sockets_of_every_process_are_shown() {
    let Some(host) = Host::with(STAMP) else { return };
    let first = host.start("capture -i v0 --queue 1 -w /dev/null");
    assert_eq!(host.status()["sockets"], json!([1]));
    let _second = host.start("capture -i v0 --queue 0 -w /dev/null");
    assert_eq!(host.status()["sockets"], json!([0, 1]));
    host.ask("status").exits(0).prints("Other processes' sockets on queues");
    first.stop(Signal::INT).exits(0);
    assert_eq!(host.status()["sockets"], json!([0]));
}

#[test]
fn a_run_is_shown_once_under_its_interface_s_new_name() {
    for place in PLACES {
        let Some(host) = Host::with(STAMP) else { return };
        let _run = host.start(&format!("run test.o -i v0 {place}"));
        host.net.host.ip("link set v0 down\nlink set v0 name renamed");
        assert!(wait_until(PATIENCE, || {
            let status = inside(&host.net, &host.folder, "status -i renamed --json").json();
            let [only] = &status["attachments"].as_array().unwrap()[..] else { return false };
            only["interface"] == "renamed" && only["owner"] == "run"
        }));
    }
}

#[test]
fn a_run_shares_maps_by_name_through_a_pin_directory() {
    let pinned = "__uint(pinning, LIBBPF_PIN_BY_NAME); } seen";
    let Some(host) = Host::with(&STAMP.replace("} seen", pinned)) else { return };
    let run = host.start(&format!("run test.o -i v0 --pin-dir {}", host.pins.path().display()));
    host.send(2);
    run.stop(Signal::INT).exits(0);
    host.ask("attach test.o").exits(0);
    host.ask("map get seen 0").exits(0).prints("packets=2");
}
