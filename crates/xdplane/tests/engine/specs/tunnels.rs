//! Tunnels and extension headers in specs, as tcpdump reads them.

use std::io::Write;

use xdplane::trace::Tracer;

use super::{failures, spec};
use crate::common::{assert_says, builtin};

/// A packet's fields, and what tcpdump must find in it.
const CASES: [(&str, &[&str]); 11] = [
    (
        "udp.src_port = 50000, vxlan.vni = 42, tcp.dst_port = 443",
        &["udp sum ok", "vni 42", ".443: Flags", "(correct)"],
    ),
    (
        "ipv6 = {}, udp.src_port = 50000, vxlan = {}, inner.vlan.id = 9, inner.udp.dst_port = 7",
        &["vlan 9", ".7: [udp sum ok"],
    ),
    (
        "udp.src_port = 50000, geneve = { vni = 7, options = '0102030100000005' }, icmpv6 = {}",
        &["vni 0x7", "icmp6 sum ok"],
    ),
    ("gre = {}, udp = {}", &["GREv0, Flags [none]", "udp sum ok"]),
    (
        "gre = { key = 5, seq = 6, has_checksum = true }, inner.ipv6 = {}, tcp = {}",
        &["key=0x5, seq 6", "(correct)"],
    ),
    (
        "gre.key = 1, inner.eth.src = '02:00:00:00:00:07', inner.arp = {}",
        &["TEB", "00:07 >", "who-has"],
    ),
    (
        "hop_by_hop.options = '05020000', icmpv6 = {}",
        &["HBH (rtalert: 0x0000) (padn)", "icmp6 sum ok"],
    ),
    ("routing.segments = ['2001:db8::9', '2001:db8::2'], udp = {}", &["segleft=1", "udp sum ok"]),
    (
        "routing = { type = 2, segments = ['2001:db8::9'], segments_left = 1 }, tcp = {}",
        &["(correct)"],
    ),
    (
        "hop_by_hop = {}, destination_options = {}, tcp = {}",
        &["HBH (padn) DSTOPT (padn)", "(correct)"],
    ),
    ("fragment = { offset = 185, more = true, id = 77 }", &["frag (0x0000004d:1480|3)"]),
];

fn frame(fields: &str) -> Vec<u8> {
    let spec = spec(2, &format!("packet = {{ {fields}, text = 'odd' }}\nexpect.verdict = 'PASS'"));
    let traced = spec.tests()[0].trace(builtin("pass"), &Tracer::new()).unwrap();
    traced.last_packet.unwrap().1.packet
}

#[test]
fn tcpdump_reads_what_a_spec_describes() {
    for (fields, wanted) in CASES {
        let Some(mut tcpdump) = xdplane_testkit::tool("tcpdump") else { return };
        let (frame, mut file) = (frame(fields), tempfile::NamedTempFile::new().unwrap());
        let len = frame.len() as u32;
        let headers = [0xa1b2_c3d4, 0x4_0002, 0, 0, 65535, 1, 0, 0, len, len].map(u32::to_le_bytes);
        file.write_all(&[headers.as_flattened(), &frame].concat()).unwrap();
        let output = tcpdump.args(["-nevv", "-r", "-"]).stdin(file.reopen().unwrap()).output();
        let text = String::from_utf8(output.unwrap().stdout).unwrap();
        assert_says(&text, wanted);
        assert!(!text.contains("bad") && !text.contains("incorrect"), "{text}");
    }
}

#[test]
fn each_field_that_was_given_is_found_again() {
    for (fields, _) in CASES {
        let packet = format!("{{ {fields}, text = 'odd' }}");
        let body =
            format!("packet = {packet}\nexpect = {{ packet = {packet}, checksums = 'valid' }}");
        assert_eq!(failures(2, &builtin("pass"), &body), "", "{fields}");
    }
}

#[test]
fn a_wrong_checksum_is_found_at_any_depth() {
    for (fields, field) in [
        ("vxlan = {}, inner.ipv4.checksum = 1, tcp = {}", "inner.ipv4.checksum"),
        ("vxlan = {}, inner.udp.checksum = 1", "inner.udp.checksum"),
        ("vxlan = {}, udp.checksum = 1, tcp = {}", " udp.checksum"),
        ("gre.checksum = 1, tcp = {}", "gre.checksum"),
        ("ipv6 = {}, udp.checksum = 0", "udp.checksum"),
        ("routing = {}, icmpv6.checksum = 1", "icmpv6.checksum"),
        ("ipv4.length = 99, udp = {}", "ipv4.length: expected 28, found 99"),
    ] {
        let body = format!("packet = {{ {fields} }}\nexpect.checksums = 'valid'");
        let found = failures(2, &builtin("pass"), &body);
        assert!(found.contains(field) && found.lines().count() == 1, "{fields}: {found}");
    }
    for fields in
        ["udp.checksum = 0", "ipv6 = {}, udp.checksum = 0, vxlan = {}", "tcp = {}, length = 99"]
    {
        let body = format!("packet = {{ {fields} }}\nexpect.checksums = 'valid'");
        assert_eq!(failures(2, &builtin("pass"), &body), "");
    }
}

#[test]
fn in_format_1_a_tunnel_is_payload() {
    let tunnel = "0800000000000100 020000000002 020000000001 88b5 ff";
    let body =
        format!("packet = {{ udp.dst_port = 4789, payload = '{tunnel}' }}\nexpect.packet.payload");
    assert_eq!(failures(1, &builtin("pass"), &format!("{body} = '{tunnel}'")), "");
    assert_eq!(failures(2, &builtin("pass"), &format!("{body} = 'ff'")), "");
}
