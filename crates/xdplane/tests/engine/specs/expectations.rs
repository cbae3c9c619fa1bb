//! Checksums, redirects, interfaces and comparisons in specs, and the trace of a test.

use xdplane::spec::Spec;
use xdplane::trace::Tracer;
use xdplane::{EngineBuilder, Verdict};

use super::{failures, spec};
use crate::common::{assert_says, builder, builtin, compile};

/// Changes the destination address, and forgets that TCP's checksum covers it.
const NAT: &str = r#"SEC("xdp") int nat(struct xdp_md *ctx) {
    PACKET(__u16, words, 17);
    __u32 sum = (__u16)~words[12] + (__u16)~words[16] + 0x0707;
    words[16] = 0x0707;
    sum = (sum & 0xffff) + (sum >> 16);
    words[12] = ~(sum + (sum >> 16));
    return words[11] & 0xff ? XDP_TX : XDP_DROP;
}"#;

const ROUTER: &str = r#"MAP(ports, DEVMAP, __u32, __u32, 4);
    __s32 balance;
    char label[8] = "> 0";
    SEC("xdp") int route(struct xdp_md *ctx) {
        balance -= 3;
        switch (ctx->rx_queue_index) {
        case 0: return bpf_redirect(ctx->ingress_ifindex + 10, 0);
        case 1: return bpf_redirect_map(&ports, 0, BPF_F_BROADCAST | BPF_F_EXCLUDE_INGRESS);
        default: return XDP_REDIRECT;
        }
    }"#;

fn program(source: &str) -> Option<EngineBuilder> {
    Some(builder(&compile(source)?))
}

#[test]
fn a_checksum_that_the_program_broke_fails_the_test() {
    let Some(nat) = program(NAT) else { return };
    let run = |format, rest| {
        failures(format, &nat, &format!("expect.packet.ipv4.dst = '198.51.7.7'\n{rest}"))
    };
    assert_says(run(2, "packet.tcp = {}"), &["spec:5: tcp.checksum: expected 0x", "would reject"]);
    assert_says(run(1, "packet.tcp = {}\nchecksums = 'kept'"), &["tcp.checksum"]);
    assert_says(run(2, "packet.icmp = {}\nexpect.checksums = 'invalid'"), &["found valid"]);
    assert_eq!(run(1, "packet.tcp = {}"), "");
    for harmless in [
        "packet.icmp = {}",
        "packet.udp.checksum = 0",
        "packet.tcp.checksum = 1",
        "packet = { ipv4.ttl = 0, tcp = {} }",
        "packet.tcp = {}\nchecksums = 'ignored'",
        "packet.tcp = {}\nexpect.checksums = 'invalid'",
    ] {
        assert_eq!(run(2, harmless), "", "{harmless}");
    }
}

#[test]
fn a_header_that_the_program_made_unreadable_fails_the_test() {
    let source = r#"__u8 at, byte;
        SEC("xdp") int poke(struct xdp_md *ctx) {
            __u8 *place = DATA + at;
            if ((void *)(place + 1) <= DATA_END) *place = byte;
            return XDP_TX;
        }"#;
    let Some(poke) = program(source) else { return };
    let run = |packet: &str, at: u8, byte: u8| {
        let set = format!("set = {{ at = {at}, byte = {byte} }}\nexpect.verdict = 'TX'");
        failures(2, &poke, &format!("{set}\npacket = {{ {packet} }}"))
    };
    for (packet, at, byte, says) in [
        ("udp = {}", 14, 0x40, "after eth: expected ipv4, found a short or malformed"),
        ("udp = {}", 14, 0x4f, "after eth: expected ipv4"),
        ("vlan = {}, udp = {}", 18, 0x05, "after vlan: expected ipv4"),
        ("tcp = {}", 46, 0x00, "after ipv4: expected tcp"),
        ("hop_by_hop = {}, tcp = {}", 74, 0xf0, "after hop_by_hop: expected tcp"),
        ("gre = {}, udp = {}", 38, 0x00, "after gre: expected ipv4"),
        // A header that was missing from the start does not excuse the others.
        ("ipv4.protocol = 6", 22, 1, "ipv4.checksum"),
    ] {
        assert_says(run(packet, at, byte), &[says]);
        assert_eq!(run(packet, 0, 4), "", "{packet}");
    }
    let fragment = "packet = { ipv4.more_fragments = true, udp = {} }\nexpect.checksums = 'valid'";
    assert_eq!(failures(2, &builtin("pass"), fragment), "");
    let mixed = "packet = { eth.type = 0x0800, ipv6 = {} }\nexpect.checksums = 'valid'";
    assert_says(failures(2, &builtin("pass"), mixed), &["after eth: expected ipv4"]);
}

#[test]
fn a_function_that_a_spec_puts_into_a_program_array_runs_and_is_verified() {
    let source = r#"MAP(jumps, PROG_ARRAY, __u32, __u32, 2);
        SEC("xdp") int first(void *ctx) { bpf_tail_call(ctx, &jumps, 1); return XDP_PASS; }
        SEC("xdp") int careful(void *ctx) { return XDP_DROP; }
        SEC("xdp") int careless(struct xdp_md *ctx) { return *(__u8 *)DATA ? XDP_DROP : XDP_TX; }"#;
    let Some(programs) = program(source) else { return };
    for (function, refusals) in [("careful", 0), ("careless", 1)] {
        let body =
            format!("maps.jumps.1 = '{function}'\npacket.udp = {{}}\nexpect.verdict = 'DROP'");
        let spec = spec(2, &body);
        let test = &spec.tests()[0];
        let mut engine = test.engine(programs.clone().program("first")).unwrap();
        assert_eq!(test.run(&mut engine).unwrap(), []);
        assert_eq!(test.verify(&engine).len(), refusals, "{function}");
    }
}

#[test]
fn each_step_chooses_its_interface_and_expects_a_target() {
    let Some(router) = program(ROUTER) else { return };
    let run = |step: &str| {
        let first = "[[test.step]]\nifindex = 9\npacket.udp = {}\nexpect.redirect = 19";
        let test = format!("ifindex = 2\nmaps.ports = {{ 0 = 2, 1 = 3, 2 = 4 }}\n{first}");
        failures(2, &router, &format!("{test}\n[[test.step]]\npacket.udp = {{}}\n{step}"))
    };
    for right in [
        "expect.redirect = { ifindex = 12, ingress = false }",
        "queue = 1\nexpect.redirect.broadcast = [4, 3]",
        "queue = 1\nifindex = 3\nexpect.redirect.broadcast = [2, 4]",
        "queue = 2\nexpect.redirect = {}",
    ] {
        assert_eq!(run(right), "", "{right}");
    }
    assert_says(run("expect.redirect = 19"), &["redirect: expected 19, found 12"]);
    assert_says(run("expect.redirect.cpu = 12"), &["expected {cpu=12}, found interface 12"]);
    assert_says(run("expect.redirect = {}"), &["found interface 12"]);
    assert_says(run("queue = 2\nexpect.verdict = 'REDIRECT'"), &["Linux would drop the packet"]);
}

#[test]
fn numbers_can_be_compared() {
    let Some(router) = program(ROUTER) else { return };
    let run =
        |expect| failures(2, &router, &format!("packet.udp = {{}}\nrepeat = 3\nexpect.{expect}"));
    for (right, wrong, found) in [
        ("globals.balance = '< -8'", "globals.balance = '> -9'", "found -9"),
        ("globals.label = '> 0'", "globals.label = '> 1'", "> 0"),
        (
            "verdicts.REDIRECT = '>= 3 and < 4'",
            "verdicts.REDIRECT = '> 0 and <= 2'",
            "{REDIRECT=3}",
        ),
        ("packet.ipv4.ttl = '>0'", "packet.ipv4.ttl = '< 0x40'", "expected < 0x40, found 64"),
        ("packet.ipv4.src = '!= 1.1.1.1'", "packet.ipv4.src = '!= 192.0.2.1'", "found 192.0.2.1"),
        ("packet.length = '<= 42'", "packet.length = '== 41'", "found 42"),
        ("events = 0", "events = '> 0'", "events: expected > 0, found 0"),
        ("redirect = '> 10'", "redirect = '> 11'", "found 11"),
    ] {
        assert_eq!(run(right), "", "{right}");
        assert_says(run(wrong), &[found]);
    }
    let spec = spec(2, "packet.udp = {}\nexpect.packet.ipv4.src = '> 1.1.1.1'");
    let test = &spec.tests()[0];
    let error = test.run(&mut test.engine(router).unwrap()).unwrap_err();
    assert_says(error, &["spec:5: only `==` and `!=`"]);
    let text = "format = 2\n[[test]]\nname = ''\npacket.udp = {}\nexpect.mark = '> many'";
    assert_says(Spec::from_text(text).unwrap_err(), &["spec:5: `many` is not a whole number"]);
}

#[test]
fn the_packet_that_failed_is_traced_in_the_state_that_it_met() {
    let spec = spec(
        2,
        "set = { rate = 10, burst = 2 }\npacket.udp = {}\nrepeat = 9\nexpect.verdict = 'PASS'",
    );
    let traced = spec.tests()[0].trace(builtin("block"), &Tracer::new()).unwrap();
    let (number, trace) = traced.last_packet.unwrap();
    assert_eq!((number, trace.outcome.verdict()), (3, Verdict::Drop));
    assert!(!trace.steps.is_empty());
    assert_says(&traced.failures[0], &["packet 3: verdict: expected PASS, found DROP"]);
}
