//! Reading a routes file.

use std::net::Ipv4Addr;

use xdplane::{ErrorKind, Routes};

use super::{FIB_LOOKUP, Query, SKIP_NEIGHBOUR, answers, summary};
use crate::common::{assert_says, builder, compile, run_everywhere};

const ROUTER: &str = include_str!("router.txt");
const EXPECTED: [(&str, &str); 10] = [
    ("8.8.8.8", "2 192.0.2.1 a1>a2 1500"),
    ("10.0.0.9", "7 10.0.0.9 b1>b9 9000"),
    ("10.0.0.10", "no-neighbour"),
    ("10.0.0.1", "not-forwarded"),
    ("10.15.255.255", "7 10.0.0.9 b1>b9 1400"),
    ("10.16.0.0", "2 192.0.2.1 a1>a2 1500"),
    ("10.9.0.1", "blackhole"),
    ("172.20.0.1", "7 10.0.0.9 b1>b9 9000"),
    ("2001:db8:1::1", "2 fe80::1 a1>a6 1500"),
    ("2001:db8::1", "not-forwarded"),
];

fn open(bytes: &[u8]) -> xdplane::Result<Routes> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("routes.txt"), bytes).unwrap();
    Routes::open(folder.path().join("routes.txt"))
}

#[test]
fn pasted_output_means_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}{}", ROUTER.replace('\n', "\r\n"));
    let files: [Vec<u8>; 8] = [
        ROUTER.into(),
        ROUTER.replace("wan", "\x1b[1;36mwan\x1b[0m").into(),
        ROUTER.replace('\n', "\r").into(),
        ROUTER.replace('\n', " \n\n    ").into(),
        [b"# caf\xe9\n", ROUTER.as_bytes()].concat(),
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
    ];
    for (index, file) in files.iter().enumerate() {
        let queries = EXPECTED.map(|(to, _)| Query::to(to));
        let Some(found) = answers(&open(file).unwrap(), &queries) else { return };
        assert_eq!(found, EXPECTED.map(|(_, answer)| answer), "file {index}");
    }
}

#[test]
fn a_file_by_hand_may_come_in_any_order_and_leave_out_interface_one() {
    let text = "default via 10.0.0.2 dev eth0
        10.0.0.2 dev eth0 lladdr 02-00-00-00-00-22
        5: eth0 link/ether 02:00:00:00:00:11";
    let from = |interface| Query { interface, ..Query::to("1.1.1.1") };
    let Some(found) = answers(&Routes::from_text(text).unwrap(), &[1, 5, 2].map(from)) else {
        return;
    };
    assert_eq!(found, ["5 10.0.0.2 11>22 1500", "5 10.0.0.2 11>22 1500", "-19"]);
}

#[test]
fn a_mistake_names_the_file_the_line_and_the_fix() {
    let mistakes = [
        ("10.0.0.0/8 dev eth9", "add the output of `ip link`"),
        ("10.0.0.0/33 dev eth0", "a prefix such as"),
        ("10.0.0.1/8 dev eth0", "write 10.0.0.0/8"),
        ("10.0.0.0/8 via 10.0.0.256 dev eth0", "an address such as"),
        ("10.0.0.0/8 via 10.0.0.1", "add `dev NAME`"),
        ("10.0.0.0/8 dev eth0 metrc 5", "`metrc` is not part of a route"),
        ("10.0.0.0/8 dev eth0 metric", "needs a value"),
        ("10.0.0.0/8 dev eth0 table blue", "with its number"),
        ("2001:db8::/32 via 10.0.0.1 dev eth0", "same IP version"),
        ("10.0.0.1 dev eth0 lladdr 02:00:00", "a MAC address such as"),
        ("3: eth0: mtu 1500", "give each its own"),
        ("3: eth1: mtu large", "a number such as"),
        ("nexthop via 10.0.0.1 dev eth0", "under a route"),
        ("defualt via 10.0.0.1 dev eth0", "paste the output"),
        ("ip route add default dev eth0", "paste the output"),
    ];
    for (line, fix) in mistakes {
        let error = open(format!("2: eth0:\r\n\r\n{line}\r\n").as_bytes()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::BadFile);
        assert_says(error, &["routes.txt: line 3", line, fix]);
    }
    assert_says(open(b"\xd4\xc3\xb2\xa1\x02\0\x04\0").unwrap_err(), &["not a text file"]);
    assert_says(open(b"# nothing\n").unwrap_err(), &["no interface and no route"]);
    assert_says(Routes::open("no/such.txt").unwrap_err(), &["cannot read no/such.txt"]);
}

#[test]
fn a_large_table_agrees_with_a_linear_search() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mask = |len: u32| u32::MAX << (32 - len);
    let random =
        |_| Some(rng.u32(9..=28)).map(|len| (rng.u32(..1 << 28) & mask(len), len)).unwrap();
    let prefixes: Vec<_> = (0..100_000).map(random).collect();
    let lines = prefixes.iter().map(|&(network, len)| {
        format!(
            "{}/{len} via 192.0.2.{len} dev eth0 proto bgp metric 20\n",
            Ipv4Addr::from(network)
        )
    });
    let routes = Routes::from_text(&(lines.collect::<String>() + "2: eth0:")).unwrap();
    let (queries, expected): (Vec<_>, Vec<_>) = (prefixes.iter().step_by(500))
        .map(|&(network, _)| {
            let to = network ^ rng.u32(..1 << 10);
            let covering = prefixes.iter().filter(|&&(network, len)| to & mask(len) == network);
            let longest = covering.map(|&(_, len)| len).max().unwrap();
            let query = Query::to(&Ipv4Addr::from(to).to_string());
            (Query { flags: SKIP_NEIGHBOUR, ..query }, format!("2 192.0.2.{longest} 0>0 1500"))
        })
        .unzip();
    let Some(found) = answers(&routes, &queries) else { return };
    assert_eq!(found, expected);
}

#[test]
fn without_routes_nothing_is_forwarded_and_the_result_is_unknown() {
    let Some(object) = compile(FIB_LOOKUP) else { return };
    let mut engine = builder(&object).build().unwrap();
    let outcome = engine.run(Query::to("8.8.8.8").packet()).unwrap();
    assert_eq!(summary(outcome.data()), "disabled");
    assert_says(&outcome.unknowns()[0], &["bpf_fib_lookup", "`EngineBuilder::routes("]);
    let routes = Routes::from_text(ROUTER).unwrap();
    let mut engine = builder(&object).routes(&routes).build().unwrap();
    assert!(engine.run(Query::to("8.8.8.8").packet()).unwrap().unknowns().is_empty());

    let mut no_family = Query::to("8.8.8.8").packet();
    no_family[0] = 7;
    let no_such_flag = Query { flags: 1 << 20, ..Query::to("8.8.8.8") }.packet();
    let outcomes = run_everywhere(&object, &[no_family, no_such_flag]);
    assert_eq!([summary(outcomes[0].data()), summary(outcomes[1].data())], ["-97", "-22"]);
}
