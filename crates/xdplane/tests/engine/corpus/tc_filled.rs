//! Linux 6.12's data planes with their maps filled, so that their deep paths run.

use std::collections::BTreeSet;

use etherparse::PacketBuilder;
use xdplane::{Backend, Engine, EngineBuilder, Object, Outcome, Verdict};

use super::filled::{agreed, flow, insert, padded};
use crate::common::{kernel, run_on_both};

fn builder(object: &str) -> Option<EngineBuilder> {
    kernel::available()?;
    Some(Engine::builder(&Object::open(xdplane_testkit::corpus_6_12(object)?).unwrap()))
}

fn count(outcomes: &[Outcome], test: impl Fn(&Outcome) -> bool) -> usize {
    outcomes.iter().filter(|outcome| test(outcome)).count()
}

/// What a packet's sender or receiver can tell of the outcomes.
fn results(outcomes: &[Outcome]) -> Vec<(Option<i32>, &[u8])> {
    outcomes.iter().map(|outcome| (outcome.code(), outcome.data())).collect()
}

#[test]
fn l4lb_balances_alike() {
    let Some(mut packets) = super::tc::packets() else { return };
    // The variants without inlining serve only two flows, whose sources and ports are all zero.
    let ethernet = || PacketBuilder::ethernet2([2; 6], [4; 6]);
    let zeros = || [ethernet().ipv4([0; 4], [0; 4], 64), ethernet().ipv6([0; 16], [0; 16], 64)];
    for ip in std::iter::repeat_with(zeros).take(30).flatten() {
        let mut frame = Vec::new();
        ip.tcp(0, 0, 1, 512).write(&mut frame, &[]).unwrap();
        packets.push(frame);
    }
    let flows = packets.iter().filter_map(|packet| flow(packet));
    let all: Vec<_> = flows.map(|flow| (flow.destination, flow.protocol)).collect();
    let mut services = Vec::from_iter(BTreeSet::from_iter(all.iter().copied()));
    services.sort_by_cached_key(|service| all.iter().filter(|other| *other != service).count());
    let fill = |engine: &Engine| {
        insert(engine, "reals", [0; 4], padded::<20>(&[&[10, 1, 2, 3]]));
        insert(engine, "reals", [1, 0, 0, 0], padded::<20>(&[&[0xfd; 16], &[1]]));
        (0..engine.map("ch_rings").unwrap().max_entries()).step_by(2).for_each(|slot| {
            insert(engine, "ch_rings", slot.to_le_bytes(), 1_u32.to_le_bytes());
        });
        insert(engine, "ctl_array", [1, 0, 0, 0], padded::<8>(&[&[4]]));
        insert(engine, "ctl_array", [2, 0, 0, 0], padded::<8>(&[&[6]]));
        for (index, flow) in (0..12).zip(&services) {
            let vip: [u8; 24] = padded(&[&flow.0, &[0; 4], &[flow.1]]);
            insert(engine, "vip_map", vip, [0, 0, 0, 0, index, 0, 0, 0]);
        }
    };
    let mut plain = Vec::new();
    for object in ["test_l4lb.o", "test_l4lb_noinline.o"] {
        let Some(builder) = builder(object) else { return };
        let (_, outcomes) = agreed(&builder.program("balancer_ingress"), &packets, fill);
        let sent = |is_ipv6| {
            count(&outcomes, |it| it.tunnel().is_some_and(|it| it.remote.is_ipv6() == is_ipv6))
        };
        println!(
            "{object}: {} packets sent to an IPv4 server and {} to an IPv6 one",
            sent(false),
            sent(true)
        );
        assert!(sent(false) + sent(true) >= 60, "{object}");
        plain = outcomes;
    }
    // Not every kernel accepts this one, but it is meant to do the same.
    let builder = builder("test_l4lb_noinline_dynptr.o").unwrap().program("balancer_ingress");
    let mut engine = builder.build().unwrap();
    fill(&engine);
    let outcomes = engine.run_batch(&packets).unwrap();
    assert_eq!(
        count(&outcomes, |it| it.tunnel().is_some()),
        count(&plain, |it| it.tunnel().is_some())
    );
}

/// A frame's IP packet in GUE for 192.0.2.9:7777, with a list of two hops of which `next` is next.
fn in_gue(frame: &[u8], next: u8, flags: u8) -> Vec<u8> {
    let protocol = if frame[12] == 0x08 { 4 } else { 41 };
    let headers = [3, protocol, 0, 0, flags, 0, next, 2, 192, 0, 2, 20, 192, 0, 2, 21];
    let mut wrapped = Vec::new();
    PacketBuilder::ethernet2([2; 6], [4; 6])
        .ipv4([192, 0, 2, 1], [192, 0, 2, 9], 64)
        .udp(1234, 7777)
        .write(&mut wrapped, &[&headers, &frame[14..]].concat())
        .unwrap();
    wrapped
}

#[test]
fn cls_redirect_forwards_and_unwraps_alike() {
    const LAST_HOP_GRE: u8 = 4;
    const FORWARD_SYN: u8 = 8;
    let (Some(builder), Some(mut inner)) = (builder("test_cls_redirect.o"), super::tc::packets())
    else {
        return;
    };
    inner
        .retain(|frame| frame.len() < 1400 && matches!(frame[12..14], [0x08, 0x00] | [0x86, 0xdd]));
    let ways = [(0, 0), (1, LAST_HOP_GRE), (2, 0), (0, FORWARD_SYN), (1, 0)].into_iter().cycle();
    let packets: Vec<_> =
        inner.iter().zip(ways).map(|(frame, (next, flags))| in_gue(frame, next, flags)).collect();
    let configure = |builder: EngineBuilder| {
        let builder = builder.program("cls_redirect").no_sockets();
        builder
            .set_bytes("ENCAPSULATION_IP", [192, 0, 2, 9])
            .set_bytes("ENCAPSULATION_PORT", 7777_u16.to_be_bytes())
    };
    let (_, outcomes) = agreed(&configure(builder), &packets, |_| ());
    let is_gre = |it: &Outcome| it.verdict() == Verdict::Redirect && it.data()[23] == 47;
    let [gre, unwrapped, forwarded] = [
        count(&outcomes, is_gre),
        count(&outcomes, |it| {
            it.redirect().is_some_and(|to| to.destination == xdplane::Destination::Ingress(1))
        }),
        count(&outcomes, |it| it.data().get(30..34) == Some(&[192, 0, 2, 20])),
    ];
    println!("{gre} packets sent in GRE, {unwrapped} unwrapped and {forwarded} forwarded");
    assert!(gre > 10 && unwrapped > 5 && forwarded > 10);
    let with_dynptrs = configure(self::builder("test_cls_redirect_dynptr.o").unwrap());
    assert!(results(&run_on_both(&with_dynptrs, &packets)) == results(&outcomes));
}

/// Linux's cookies have a secret, so its sequence numbers differ, and the checksums with them.
#[test]
fn synproxy_answers_alike() {
    let Some(builder) = builder("xdp_synproxy_kern.o") else { return };
    let segment = |index: u8| {
        let ethernet = PacketBuilder::ethernet2([2; 6], [4; 6]);
        let ip = match index % 2 {
            0 => ethernet.ipv4([192, 0, 2, index], [198, 51, 100, 1], 64),
            _ => ethernet.ipv6([index; 16], [0x20; 16], 64),
        };
        let tcp = ip.tcp(1000 + u16::from(index), [80, 443, 22][usize::from(index % 3)], 77, 512);
        let mut frame = Vec::new();
        if index.is_multiple_of(5) { tcp.ack(9) } else { tcp.syn() }
            .write(&mut frame, &[])
            .unwrap();
        frame
    };
    let packets: Vec<_> = (1..=60).map(segment).collect();
    for program in ["syncookie_tc", "syncookie_xdp"] {
        let [ours, linux] = [Backend::Jit, Backend::Kernel].map(|backend| {
            let mut engine = builder.clone().program(program).backend(backend).build().unwrap();
            insert(&engine, "allowed_ports", [0; 4], 80_u16.to_le_bytes());
            insert(&engine, "allowed_ports", [1, 0, 0, 0], 443_u16.to_le_bytes());
            let without_cookie = |outcome: Outcome| {
                let mut data = outcome.data().to_vec();
                let tcp = if data[12] == 0x08 { 34 } else { 54 };
                data[tcp + 4..tcp + 8].fill(0);
                data[tcp + 16..tcp + 18].fill(0);
                (outcome.verdict(), outcome.code(), outcome.redirect().cloned(), data)
            };
            let results: Vec<_> =
                engine.run_batch(&packets).unwrap().into_iter().map(without_cookie).collect();
            (results, engine.map("values").unwrap().get([1, 0, 0, 0]).unwrap())
        });
        assert_eq!(ours, linux, "{program}");
        assert_eq!(ours.1, Some(32_u64.to_le_bytes().into()), "{program}: the SYN-ACKs");
    }
}
