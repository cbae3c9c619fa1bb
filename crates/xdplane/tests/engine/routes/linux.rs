//! The engine, given what `ip` prints in a network namespace, answers as Linux does there.

use std::io::Write;
use std::process::{Command, Stdio};

use rustix::thread::{UnshareFlags, unshare_unsafe};
use xdplane::Routes;
use xdplane_testkit::net::{PATIENCE, wait_until};

use super::{DIRECT, FIB_LOOKUP, MARK, OUTPUT, Query, SKIP_NEIGHBOUR, SOURCE, TABLE, summary};
use crate::common::{builder, column, compile, linux, packet, run_on_both};

const NETWORK: &str = "
    link set lo up
    link add wan index 10 address 02:00:00:00:00:a1 type veth peer lan index 11 address 02:00:00:00:00:b1 mtu 9000
    link set wan up
    link set lan up
    addr add 192.0.2.2/24 dev wan
    addr add 10.0.0.1/24 dev lan
    addr add 10.0.1.1/24 dev lan
    addr add 2001:db8:a::2/64 dev wan nodad
    addr add 2001:db8:b::1/64 dev lan nodad
    route add default via 192.0.2.1 metric 100
    route add 10.8.0.0/13 via 192.0.2.1 metric 20
    route add 10.8.0.0/13 via 10.0.1.9 metric 10 mtu lock 1400
    route add 10.20.0.0/16 via inet6 fe80::9 dev lan
    route add 10.21.0.0/16 via 192.0.2.1 src 10.0.0.1 mtu 1350
    route add blackhole 10.9.0.0/16
    route add unreachable 10.10.0.0/16
    route add prohibit 10.11.0.0/16
    route add throw 10.12.0.0/16
    route add 10.0.0.0/8 via 10.0.0.9 table 7
    route add default via fe80::1 dev wan mtu 1350
    route add 2001:db8:c::/47 via 2001:db8:b::9 metric 5 mtu lock 1300
    route add 2001:db8:c::/47 via 2001:db8:a::1 metric 6
    route add blackhole 2001:db8:d::/48
    route add unreachable 2001:db8:e::/48
    route add prohibit 2001:db8:f::/48
    route add 2001:db8::/32 via 2001:db8:b::9 table 7
    neigh add 192.0.2.1 dev wan lladdr 02:00:00:00:00:a2
    neigh add 10.0.0.9 dev lan lladdr 02:00:00:00:00:b9 nud stale
    neigh add 10.0.1.9 dev lan lladdr 02:00:00:00:00:b8
    neigh add fe80::1 dev wan lladdr 02:00:00:00:00:a6 router
    neigh add fe80::9 dev lan lladdr 02:00:00:00:00:b6
    neigh add 2001:db8:b::9 dev lan lladdr 02:00:00:00:00:b7";

const DESTINATIONS: &str = "8.8.8.8 192.0.2.1 192.0.2.2 192.0.2.77 192.0.2.255 10.0.0.1 10.0.0.0 10.0.0.9 \
    10.0.1.9 10.15.0.1 10.9.0.1 10.10.0.1 10.11.0.1 10.12.0.1 10.20.0.1 10.21.0.1 127.0.0.5 \
    224.0.0.1 255.255.255.255 2600::1 2001:db8:a::2 2001:db8:b:: 2001:db8:b::9 2001:db8:b::77 \
    2001:db8:c::1 2001:db8:d::1 2001:db8:e::1 2001:db8:f::1 fe80::1 ff02::1 ::1";

/// Runs `work` on a thread with a router's namespace of its own, which ends with the thread.
fn in_a_router(work: impl FnOnce() + Send) {
    if linux::available().and(xdplane_testkit::tool("ip")).is_none() {
        return;
    }
    std::thread::scope(|scope| {
        scope.spawn(|| {
            #[expect(unsafe_code, reason = "no safe call gives one thread a namespace")]
            // SAFETY: only unsharing the table of file descriptors is unsafe, and this does not.
            if let Err(errno) = unsafe { unshare_unsafe(UnshareFlags::NEWNET) } {
                xdplane_testkit::skip::<()>(&format!("cannot make a network namespace: {errno}"));
                return;
            }
            for family in ["ipv4", "ipv6"] {
                std::fs::write(format!("/proc/sys/net/{family}/conf/all/forwarding"), "1").unwrap();
            }
            ip(NETWORK);
            work();
        });
    });
}

/// Runs commands in the calling thread's namespace, and returns what they print.
fn ip(commands: &str) -> String {
    ip_with("", commands)
}

fn ip_with(options: &str, commands: &str) -> String {
    let mut command = Command::new("ip");
    command
        .args(options.split_whitespace())
        .args(["-batch", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    writeln!(child.stdin.take().unwrap(), "{commands}").unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "ip failed on: {commands}");
    String::from_utf8(output.stdout).unwrap()
}

fn routes() -> Routes {
    printed_with("")
}

fn printed_with(options: &str) -> Routes {
    let all = ["link", "addr", "route show table all", "neigh", "rule", "netconf"];
    let all = all.map(|command| ip_with(options, command)).concat();
    Routes::from_text(&(all + &ip_with(&format!("-6 {options}"), "rule"))).unwrap()
}

fn in_linux(object: &[u8], packets: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let (_, mut loaded) = linux::load(object, 0).unwrap();
    let mut batch = loaded.batch().unwrap();
    packets.iter().map(|packet| batch.run(packet, 0).unwrap().data.to_vec()).collect()
}

fn queries() -> Vec<Query> {
    let variations = |to| {
        let plain = Query::to(to);
        let flags = [0, DIRECT, SKIP_NEIGHBOUR, SOURCE, SOURCE | SKIP_NEIGHBOUR];
        let tables = [7, 8, 254].map(|table| Query { flags: DIRECT | TABLE, table, ..plain });
        let outputs = [10, 11].map(|interface| Query { flags: OUTPUT, interface, ..plain });
        let lengths = [1300, 1401, 1501].map(|len| Query { len, interface: 11, ..plain });
        let nowhere = [Query { interface: 99, ..plain }];
        let flagged = flags.map(|flags| Query { flags, ..plain });
        let ruled = [(0x21, 0, 10), (0x20, 3, 10), (0x20, 0x14, 11), (0x22, 0, 11)];
        let ruled = ruled.map(|(from, mark, interface)| Query {
            from,
            mark,
            interface,
            flags: MARK,
            ..plain
        });
        [&flagged[..], &tables, &outputs, &lengths, &nowhere, &ruled].concat()
    };
    DESTINATIONS.split(' ').flat_map(variations).collect()
}

/// The queries that the engine answers otherwise than Linux does just now.
fn differences(object: &[u8], routes: &Routes) -> String {
    compare(object, routes).0
}

/// Those differences that the engine does not own up to, and the share of its answers in doubt.
fn compare(object: &[u8], routes: &Routes) -> (String, f64) {
    let (queries, mut unknown) = (queries(), 0.0);
    let packets: Vec<_> = queries.iter().map(Query::packet).collect();
    let mut engine = builder(object).routes(routes).build().unwrap();
    let mut differences = String::new();
    for ((query, packet), linux) in queries.iter().zip(&packets).zip(in_linux(object, &packets)) {
        let ours = engine.run(packet).unwrap();
        if !ours.unknowns().is_empty() {
            unknown += 1.0;
        } else if ours.data() != linux {
            let show = |packet| format!("{} {}", summary(packet), hex::encode(packet));
            let (ours, linux) = (show(ours.data()), show(&linux));
            differences += &format!("{query:?}\n engine {ours}\n Linux  {linux}\n");
        }
    }
    (differences, unknown / queries.len() as f64)
}

#[test]
fn the_hosts_own_network_is_followed() {
    const CHANGES: [&str; 7] = [
        "link set lan address 02:00:00:00:00:c1 mtu 1450",
        "neigh replace 192.0.2.1 dev wan lladdr 02:00:00:00:00:a9",
        "route add 8.8.0.0/16 via 10.0.0.9 \n route del blackhole 2001:db8:d::/48",
        "nexthop add id 1 via 10.0.0.9 dev lan \n nexthop add id 2 group 1 \n route add 10.15.0.1 nhid 2",
        "route add 10.21.0.1 nexthop via 10.0.0.9 dev lan nexthop dev lan via 10.0.0.9 weight 2",
        // Linux says nothing of the routes that go with these two.
        "addr del 10.0.1.1/24 dev lan",
        "link set wan down",
    ];
    let Some(object) = compile(FIB_LOOKUP) else { return };
    in_a_router(|| {
        let routes = Routes::of_host().unwrap();
        assert_eq!(differences(&object, &routes), "");
        let agree = |change: &str| {
            let is_same = wait_until(PATIENCE, || differences(&object, &routes).is_empty());
            assert!(is_same, "after {change}:\n{}", differences(&object, &routes));
        };
        std::fs::write("/proc/sys/net/ipv4/nexthop_compat_mode", "0").unwrap();
        for change in CHANGES {
            ip(change);
            agree(change);
        }
        for setting in ["ipv4/conf/lo/forwarding", "ipv6/conf/lan/forwarding"] {
            std::fs::write(format!("/proc/sys/net/{setting}"), "0").unwrap();
            agree(setting);
        }
    });
}

#[test]
fn fib_lookup() {
    let Some(object) = compile(FIB_LOOKUP) else { return };
    in_a_router(|| {
        let packets: Vec<_> = queries().iter().map(Query::packet).collect();
        let on_both = run_on_both(&builder(&object).routes(&routes()), &packets);
        assert_eq!(summary(on_both[0].data()), "10 192.0.2.1 a1>a2 1500");
        assert_eq!(compare(&object, &routes()), (String::new(), 0.0));
    });
}

#[test]
fn json_and_policy_give_linux_s_answer_or_none() {
    const POLICY: &str = "
        route change 10.8.0.0/13 via 10.0.1.9 metric 10
        route change default via fe80::1 dev wan
        addr add 10.5.0.1 peer 10.0.0.0/30 dev lan
        nexthop add id 1 via 10.0.0.9 dev lan
        route add 10.15.0.1 nhid 1
        route add 10.20.0.1 nexthop via 10.0.0.9 nexthop via 192.0.2.1
        route add 192.0.2.77 encap ip id 3 dst 198.51.100.1 dev wan
        route add 10.0.1.9 tos 0x10 via 192.0.2.1
        route add 2001:db8:b::77 from 2101::/16 via 2001:db8:a::1
        rule add from 33.0.0.0/8 table 7
        rule add to 10.11.0.0/16 fwmark 3 blackhole
        rule add fwmark 0x10/0xf0 table 7
        rule add iif lan to 8.8.8.0/24 prohibit
        rule add to 10.12.0.0/16 dport 53 unreachable";
    const POLICY_V6: &str = "
        rule add from 2100::/8 table 7
        rule add not from 2000::/7 prohibit";
    let Some(object) = compile(FIB_LOOKUP) else { return };
    in_a_router(|| {
        ip(POLICY);
        ip_with("-6", POLICY_V6);
        for options in ["", "-d", "-j", "-j -p", "-j -d -s"] {
            let (differences, unknown) = compare(&object, &printed_with(options));
            assert_eq!(differences, "", "ip {options}");
            assert!(unknown > 0.0 && unknown < 0.25, "ip {options}: {unknown}");
        }
        std::fs::write("/proc/sys/net/ipv4/conf/wan/forwarding", "0").unwrap();
        for options in ["", "-j"] {
            assert_eq!(differences(&object, &printed_with(options)), "", "ip {options}");
        }
    });
}

#[test]
fn check_mtu() {
    let source = r#"
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(long, words, 4);
            __u32 len = words[1];
            words[0] = bpf_check_mtu(ctx, words[0], &len, words[2], words[3]);
            words[1] = len;
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    // The interface, length, change and flags; then the result and the MTU.
    let cases: [([i64; 4], [i64; 2]); 9] = [
        ([0, 0, 0, 0], [0, 65_536]),
        ([10, 1500, 0, 0], [0, 1500]),
        ([10, 1501, 0, 0], [1, 1500]),
        ([10, 1501, -1, 0], [0, 1500]),
        ([10, 0, 1450, 0], [0, 1500]),
        ([10, 0, 1451, 0], [1, 1500]),
        ([11, 1501, 0, 0], [0, 9000]),
        ([99, 77, 0, 0], [-19, 77]),
        ([10, 77, 0, 1], [-22, 77]),
    ];
    let packets = cases.map(|(arguments, _)| packet(&arguments.map(|number| number as u64)));
    let links = Routes::from_text("10: wan:\n11: lan: mtu 9000").unwrap();
    let by_hand = run_on_both(&builder(&object).routes(&links), &packets);
    for index in 0..2 {
        assert_eq!(column(&by_hand, index), cases.map(|(_, results)| results[index] as u64));
    }
    in_a_router(|| {
        assert_eq!(run_on_both(&builder(&object).routes(&routes()), &packets), by_hand);
        let host = Routes::of_host().unwrap();
        // Only a file leaves open which interface the first packet arrived on.
        let on_host = run_on_both(&builder(&object).routes(&host), &packets);
        assert_eq!((on_host[0].data(), &on_host[1..]), (by_hand[0].data(), &by_hand[1..]));
        assert_eq!([on_host[0].unknowns().len(), by_hand[0].unknowns().len()], [0, 1]);
        let ours: Vec<_> = by_hand.iter().map(|outcome| outcome.data()).collect();
        assert_eq!(ours, in_linux(&object, &packets));
    });
}
