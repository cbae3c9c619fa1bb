//! The text that `conntrack -L` prints.

use xdplane_abi::conntrack::status::{DST_NAT_DONE, OFFLOAD, SRC_NAT, SRC_NAT_DONE};

use super::*;

const TABLE: &str = "\
$ sudo conntrack -L
tcp      6 431999 ESTABLISHED src=10.0.0.1 dst=10.0.0.2 sport=1 dport=2 src=10.0.0.2 dst=10.0.0.9 sport=2 dport=9 [ASSURED] mark=17 use=1
udp      17 5 src=10.0.0.3 dst=10.0.0.4 sport=3 dport=4 packets=1 bytes=60 [UNREPLIED] src=10.0.0.4 dst=10.0.0.3 sport=4 dport=3 packets=0 bytes=0 mark=0 zone=2 use=1
icmp     1 29 src=10.0.0.1 dst=10.0.0.2 type=8 code=0 id=7 src=10.0.0.2 dst=10.0.0.1 type=0 code=0 id=7 mark=0 use=1
ipv6     10 tcp      6 117 TIME_WAIT src=0a00:0005:0000:0000:0000:0000:0000:0000 dst=a00:6:: sport=5 dport=6 src=a00:6:: dst=a00:5:: sport=6 dport=5 [ASSURED] mark=0 secctx=system_u:object_r:unlabeled_t:s0 zone=0 [start=Thu Jan  1 00:00:00 2026] use=2
tcp      6 src=10.0.0.7 dst=10.0.0.8 sport=7 dport=8 src=10.0.0.8 dst=10.0.0.7 sport=8 dport=7 [OFFLOAD] mark=0 use=2
conntrack v1.4.7 (conntrack-tools): 5 flow entries have been shown.
";

#[test]
fn each_connection_has_its_fields_and_expires_after_the_first_packet() {
    const START: u64 = 1_700_000_000_000;
    const OPEN: u32 = CONFIRMED | SEEN_REPLY | ASSURED;
    let Some(table) = with_table(TABLE) else { return };
    for mut engine in engines(&table) {
        engine.workers()[0].set_time(Duration::from_millis(START));
        engine.run([0; 60]).unwrap();
        let mut find = |request: Request| request.at(START + 4999, &mut engine);
        let status = OPEN | SRC_NAT | SRC_NAT_DONE | DST_NAT_DONE;
        let (reply_to, time_left) = ([0x0a00_0009, 9], 431_994_001);
        let translated =
            Found { direction: 0, status, mark: 17, reply_to, tcp_state: 3, time_left };
        assert_eq!(find(lookup(1, 2)), Some(translated));
        assert_eq!(
            [find(lookup(2, 9)), find(lookup(2, 1))],
            [Some(Found { direction: 1, ..translated }), None]
        );
        assert_eq!(
            find(Request { tuple_size: 36, ..lookup(5, 6) }).map(|it| it.tcp_state),
            Some(7)
        );
        assert_eq!(find(lookup(7, 8)).map(|it| it.status), Some(OPEN | OFFLOAD));
        let unreplied = Request { protocol: UDP, zone: [2, 0], ..lookup(3, 4) };
        assert_eq!(find(Request { zone: [0, 0], ..unreplied }), None);
        assert_eq!(find(unreplied).map(|it| (it.status, it.time_left)), Some((CONFIRMED, 1)));
        assert_eq!(unreplied.at(START + 5000, &mut engine), None);
    }
}

#[test]
fn a_line_that_is_no_whole_connection_is_refused_with_its_number() {
    let good = TABLE.lines().nth(1).unwrap();
    for (line, says) in [
        (&good[..90], "the reply has no `sport=`"),
        (&good.replace("ESTABLISHED", "OPEN"), "`OPEN` is not a TCP state"),
        (&good.replace("431999 ", ""), "must follow the timeout"),
        (&good.replace("dport=2", "dport=65536"), "`65536` is not valid as `dport`"),
        (&good.replace("10.0.0.9", "::9"), "both IPv4 and IPv6"),
        (&format!("[NEW] {good}"), "`conntrack -L`"),
        (&format!("{good} {good}"), "more than one connection"),
        ("<conntrack><flow>", "is not a connection"),
        (
            "conntrack v1.4.7 (conntrack-tools): Operation failed: sorry, you must be root",
            "is not a connection",
        ),
    ] {
        assert_says(
            Conntrack::from_text(&format!("{good}\n{line}")).unwrap_err(),
            &["line 2: ", says],
        );
    }
}

#[test]
fn the_kernel_refuses_a_table_that_it_would_ignore() {
    let Some(table) = with_table(TABLE) else { return };
    let error = table.backend(xdplane::Backend::Kernel).build().unwrap_err();
    crate::common::assert_says(error, &["cannot be filled"]);
}
