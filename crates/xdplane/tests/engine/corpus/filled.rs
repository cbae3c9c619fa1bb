//! The same programs with their maps filled from the captures, so that their deep paths run.

use std::collections::BTreeSet;

use xdplane::diff::Comparison;
use xdplane::{Engine, EngineBuilder, Object, Outcome, Verdict};

use crate::common::{kernel, traffic};

const TCP: u8 = 6;
const UDP: u8 = 17;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

/// Addresses are padded to 16 bytes, and ports are in network order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Flow {
    pub is_v6: bool,
    pub protocol: u8,
    source: [u8; 16],
    pub destination: [u8; 16],
    ports: [[u8; 2]; 2],
}

pub fn padded<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let mut bytes = parts.concat();
    bytes.resize(N, 0);
    bytes.try_into().unwrap()
}

pub fn flow(frame: &[u8]) -> Option<Flow> {
    let (is_v6, protocol, at, len) = match frame.get(12..15)? {
        [0x08, 0x00, 0x45] => (false, 23, 26, 4),
        [0x86, 0xdd, _] => (true, 20, 22, 16),
        _ => return None,
    };
    let (addresses, ports) = frame.get(at..at + 2 * len + 4)?.split_at(2 * len);
    let (source, destination) = (padded(&[&addresses[..len]]), padded(&[&addresses[len..]]));
    let ports = [[ports[0], ports[1]], [ports[2], ports[3]]];
    let flow = Flow { is_v6, protocol: frame[protocol], source, destination, ports };
    [TCP, UDP].contains(&flow.protocol).then_some(flow)
}

/// The captures, generated traffic with plenty of IPv6, and up to 60 flows of each IP version.
fn traffic() -> Option<(Vec<Vec<u8>>, Vec<Flow>)> {
    kernel::available()?;
    let packets =
        [traffic::captured_up_to(traffic::TEST_RUN)?, traffic::generated(1000, 200)].concat();
    let flows: BTreeSet<_> = packets.iter().filter_map(|packet| flow(packet)).collect();
    let (v6, v4): (Vec<_>, Vec<_>) = flows.into_iter().partition(|flow| flow.is_v6);
    let spread = |flows: Vec<Flow>| {
        flows.iter().copied().step_by(flows.len().div_ceil(60)).collect::<Vec<_>>()
    };
    Some((packets, [spread(v4), spread(v6)].concat()))
}

fn builder(object: &str) -> Option<EngineBuilder> {
    Some(Engine::builder(&Object::open(xdplane_testkit::corpus(object)?).unwrap()))
}

pub fn insert(engine: &Engine, map: &str, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
    engine.map(map).unwrap().insert(key, value).unwrap();
}

/// Asserts that the JIT and the kernel agree, and returns what the JIT does from the same start.
pub fn agreed(
    builder: &EngineBuilder,
    packets: &[Vec<u8>],
    fill: impl Fn(&Engine),
) -> (Comparison, Vec<Outcome>) {
    let (mut engines, mut alone) = (kernel::pair(builder), builder.clone().build().unwrap());
    engines.iter().chain([&alone]).for_each(fill);
    let comparison = kernel::compare(&mut engines, packets);
    kernel::assert_same(&comparison);
    (comparison, alone.run_batch(packets).unwrap())
}

fn grown_by(bytes: usize, packets: &[Vec<u8>], outcomes: &[Outcome]) -> usize {
    packets
        .iter()
        .zip(outcomes)
        .filter(|(before, after)| after.data().len() == before.len() + bytes)
        .count()
}

#[test]
fn tunnels_encapsulate_alike() {
    let Some((packets, flows)) = traffic() else { return };
    let fill = |engine: &Engine| {
        for flow in &flows {
            let family = if flow.is_v6 { AF_INET6 } else { AF_INET }.to_le_bytes();
            let vip: [u8; 24] =
                padded(&[&flow.destination, &flow.ports[1], &family, &[flow.protocol]]);
            insert(
                engine,
                "vip2tnl",
                vip,
                padded::<40>(&[&[0xf1; 16], &[0xe2; 16], &family, &[2; 6]]),
            );
        }
    };
    let mut plain = Vec::new();
    for object in
        ["samples/xdp_tx_iptunnel_kern.o", "selftests/test_xdp_loop.o", "selftests/test_xdp.o"]
    {
        let Some(builder) = builder(object) else { return };
        let (comparison, outcomes) = agreed(&builder, &packets, fill);
        let [v4, v6] = [20, 40].map(|header| grown_by(header, &packets, &outcomes));
        println!("{object}: {v4} IPv4 and {v6} IPv6 packets encapsulated");
        assert!(v4 > 100 && v6 > 100, "{object}: {v4} and {v6}");
        assert_eq!(comparison.verdict(Verdict::Tx), (v4 + v6) as u64);
        plain = outcomes;
    }
    // Not every kernel accepts this one. Unlike the last, it drops short packets, and takes the new
    // source address from the inner IP header.
    let rest = |outcome: &Outcome| [&outcome.data()[..6], &outcome.data()[12..]].concat();
    let Some(path) = xdplane_testkit::corpus_6_12("test_xdp_dynptr.o") else { return };
    for mut engine in crate::common::engines(&Engine::builder(&Object::open(path).unwrap())) {
        fill(&engine);
        let outcomes = engine.run_batch(&packets).unwrap();
        assert_eq!(outcomes.iter().find_map(Outcome::fault), None);
        let sent = outcomes.iter().zip(&plain).filter(|(ours, _)| ours.verdict() == Verdict::Tx);
        assert!(sent.inspect(|(ours, plain)| assert_eq!(rest(ours), rest(plain))).count() > 200);
    }
}

#[test]
fn the_load_balancer_balances_alike() {
    let Some((mut packets, flows)) = traffic() else { return };
    let Some(builder) = builder("selftests/test_xdp_noinline.o") else { return };
    // Its consistent hash takes only flows whose addresses and ports are all zero.
    let zero_v4 = padded::<54>(&[&[0; 12], &[8, 0, 0x45, 0, 0, 40, 0, 0, 0, 0, 64, TCP]]).to_vec();
    let zero_v6 = padded::<74>(&[&[0; 12], &[0x86, 0xdd, 0x60, 0, 0, 0, 0, 20, TCP]]).to_vec();
    packets.extend([zero_v4, zero_v6]);
    for (program, zero_flow) in [("balancer_ingress_v4", 2), ("balancer_ingress_v6", 1)] {
        let builder = builder.clone().program(program).map_size("lru_cache", 1 << 18);
        let (_, outcomes) = agreed(&builder, &packets, |engine| {
            insert(engine, "ctl_array", [0; 4], [2; 8]);
            insert(engine, "reals", [0; 4], padded::<20>(&[&[10, 1, 2, 3]]));
            insert(engine, "reals", [1, 0, 0, 0], padded::<20>(&[&[0xfd; 16], &[1]]));
            insert(engine, "vip_map", padded::<24>(&[&[0; 20], &[TCP]]), [0; 8]);
            for (index, flow) in (0..).zip(&flows) {
                let vip: [u8; 24] =
                    padded(&[&flow.destination, &flow.ports[1], &[0, 0, flow.protocol]]);
                insert(engine, "vip_map", vip, [0, 0, 0, 0, index, 0, 0, 0]);
                let key = padded::<40>(&[
                    &flow.source,
                    &flow.destination,
                    flow.ports.as_flattened(),
                    &[flow.protocol],
                ]);
                insert(engine, "lru_cache", key, padded::<16>(&[&[index % 2]]));
            }
        });
        // It ends by writing the server's address over the start of the frame.
        let sent_to =
            |server: [u8; 4]| outcomes.iter().filter(|it| it.data()[..4] == server).count();
        let [v4, v6] = [[10, 1, 2, 3], [0xfd; 4]].map(sent_to);
        assert_eq!(grown_by(40, &packets, &outcomes), v6);
        println!("{program}: {v4} packets sent to an IPv4 server and {v6} to an IPv6 one");
        assert!(v4 > 20 && v6 > 20, "{program}: {v4} and {v6}");
        let hashed = packets.len() - zero_flow;
        assert_eq!(outcomes[hashed].data()[..4], [10, 1, 2, 3]);
    }
}

/// Wraps a frame's IP packet as xdpwall expects: in IPv6 and UDP to port 6666.
fn in_gue(frame: &[u8]) -> Vec<u8> {
    let headers: [u8; 54] = padded(&[&frame[..12], &[0x86, 0xdd, 0x60, 0, 0, 0, 0, 0, UDP]]);
    let mut wrapped = [&headers[..], &[0, 1, 0x1a, 0x0a, 0, 0, 0, 0], &frame[14..]].concat();
    wrapped.truncate(1500);
    wrapped
}

#[test]
fn the_firewall_filters_alike() {
    let Some((mut packets, flows)) = traffic() else { return };
    let Some(builder) = builder("selftests/xdpwall.o") else { return };
    let plain = packets.len();
    let tunnelled: Vec<_> =
        packets.iter().filter(|frame| flow(frame).is_some()).map(|frame| in_gue(frame)).collect();
    packets.extend(tunnelled);
    let (_, outcomes) = agreed(&builder, &packets, |engine| {
        for (index, flow) in (0_u8..).zip(flows.iter().step_by(8)) {
            let prefix: [u8; 8] = padded(&[&[9 + index, 0, 0, 0], &flow.source[..4]]);
            insert(engine, "v6_addr_map", flow.source, [1]);
            insert(engine, "v4_addr_map", &flow.source[..4], [1]);
            insert(engine, "v4_lpm_val_map", prefix, padded::<12>(&[&prefix, &[1]]));
            insert(engine, "tcp_port_map", [index, 0, 0, 0], [1]);
            insert(engine, "udp_port_map", [index, 0, 0, 0], [1, 0]);
        }
    });
    // Only the last test, after every lookup, passes a tunnelled packet.
    let passed =
        outcomes[plain..].iter().filter(|outcome| outcome.verdict() == Verdict::Pass).count();
    println!("xdpwall: {passed} of {} tunnelled packets passed", packets.len() - plain);
    assert!(passed > 100 && passed < packets.len() - plain - 100, "{passed}");
}

#[test]
fn xdp_filter_matches_alike() {
    /// Source or destination, TCP or UDP.
    const ANY: [u8; 8] = 0b1111_u64.to_le_bytes();
    let Some((packets, flows)) = traffic() else { return };
    for (policy, on_match) in [("alw", Verdict::Drop), ("dny", Verdict::Pass)] {
        for features in ["all", "eth", "ip", "tcp", "udp"] {
            let Some(builder) = builder(&format!("xdp-tools/xdpfilt_{policy}_{features}.o")) else {
                return;
            };
            let (comparison, _) = agreed(&builder, &packets, |engine| {
                let add =
                    |map, key: &[u8]| engine.map(map).map(|map| map.insert(key, ANY).unwrap());
                for (flow, frame) in
                    flows.iter().step_by(5).zip(packets.iter().step_by(400).cycle())
                {
                    let address = match flow.is_v6 {
                        true => add("filter_ipv6", &flow.source),
                        false => add("filter_ipv4", &flow.source[..4]),
                    };
                    let port = add("filter_ports", &padded::<4>(&[&flow.ports[1]]));
                    address.or(port).or(add("filter_ethernet", &frame[..6])).unwrap();
                }
            });
            let matched = comparison.verdict(on_match);
            println!("xdpfilt_{policy}_{features}: {matched} of {} matched", comparison.packets());
            assert!(
                matched > 20 && matched < comparison.packets() - 20,
                "{policy}_{features}: {matched}"
            );
        }
    }
}
