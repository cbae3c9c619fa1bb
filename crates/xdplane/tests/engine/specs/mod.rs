//! The packets that specs build, what specs can expect, and what `block`'s specs reach.

mod expectations;
mod tunnels;

use etherparse::{PacketBuilder, TcpOptionElement, VlanId};
use xdplane::EngineBuilder;
use xdplane::cover::Coverage;
use xdplane::spec::Spec;

fn spec(format: u32, body: &str) -> Spec {
    Spec::from_text(&format!("format = {format}\n[[test]]\nname = ''\n{body}")).unwrap()
}

/// The messages of the failures of a test with this body.
fn failures(format: u32, builder: &EngineBuilder, body: &str) -> String {
    let spec = spec(format, body);
    let test = &spec.tests()[0];
    let all = test.run(&mut test.engine(builder.clone()).unwrap()).unwrap();
    Vec::from_iter(all.iter().map(ToString::to_string)).join("\n")
}

#[track_caller]
fn assert_builds(fields: &str, write: impl FnOnce(&mut Vec<u8>)) {
    let mut frame = Vec::new();
    write(&mut frame);
    let text = format!(
        "format = 1\nprogram = 'pass'\n[[test]]\nname = ''\npacket = {{ {fields}, text = 'odd' }}\n\
         expect.packet.hex = '{}'",
        hex::encode(frame)
    );
    let spec = Spec::from_text(&text).unwrap();
    let test = &spec.tests()[0];
    assert_eq!(test.run(&mut test.engine(spec.builder().unwrap()).unwrap()).unwrap(), []);
}

#[test]
fn the_specs_of_block_run_every_line() {
    let spec = Spec::open(concat!(env!("CARGO_MANIFEST_DIR"), "/programs/block.toml")).unwrap();
    let mut coverage = Coverage::new();
    for test in spec.tests() {
        let mut engine = test.engine(spec.builder().unwrap()).unwrap();
        coverage.watch(&mut engine).unwrap();
        assert_eq!(test.run(&mut engine).unwrap(), []);
        coverage.collect(&mut engine);
    }
    let lines: Vec<_> = coverage.files(&[]).into_iter().flat_map(|file| file.lines).collect();
    let never: Vec<_> = lines.iter().filter(|line| line.runs == Some(0)).collect();
    assert!(lines.len() > 40 && never.is_empty(), "{never:#?}");
}

#[test]
fn lengths_types_and_checksums_are_right() {
    let ethernet = || PacketBuilder::ethernet2([2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2]);
    let ipv4 = || ethernet().ipv4([192, 0, 2, 1], [198, 51, 100, 1], 64);
    let address = |last| std::net::Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, last).octets();
    assert_builds("ipv4.dont_fragment = true, udp.dst_port = 53", |out| {
        ipv4().udp(49152, 53).write(out, b"odd").unwrap();
    });
    assert_builds("ipv4.dont_fragment = true, icmp.rest = '00010002'", |out| {
        ipv4().icmpv4_echo_request(1, 2).write(out, b"odd").unwrap();
    });
    assert_builds("icmpv6 = {}", |out| {
        let ipv6 = ethernet().ipv6(address(1), address(2), 64);
        ipv6.icmpv6_echo_request(0, 0).write(out, b"odd").unwrap();
    });
    assert_builds(
        "vlan.id = 300, ipv6.hop_limit = 9, tcp = { seq = 5, options = '020405b4' }",
        |out| {
            let tagged = ethernet().single_vlan(VlanId::try_new(300).unwrap());
            let tcp = tagged.ipv6(address(1), address(2), 9).tcp(49152, 80, 5, 65535).syn();
            let options = [TcpOptionElement::MaximumSegmentSize(1460)];
            tcp.options(&options).unwrap().write(out, b"odd").unwrap();
        },
    );
}
