//! Random expressions, and packets that the captures lack.

use fastrand::Rng;

const PRIMITIVES: [&str; 20] = [
    "ip",
    "ip6",
    "arp",
    "tcp",
    "udp",
    "icmp",
    "icmp6",
    "vlan",
    "port 53",
    "src port 80",
    "dst portrange 1000-40000",
    "net 192.168.0.0/16",
    "src net 141.142.0.0/16",
    "multicast",
    "dst net 128.0.0.0/1",
    "ip6 net 2000::/3",
    "less 100",
    "greater 600",
    "ip proto 47",
    "ip6 protochain 17",
];
const LAYERS: [&str; 6] = ["ether", "ether", "ip", "ip6", "tcp", "udp"];
const OPERATORS: [&str; 10] = ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"];

fn pick(rng: &mut Rng, all: &[&'static str]) -> &'static str {
    all[rng.usize(..all.len())]
}

pub fn expression(rng: &mut Rng, depth: u32) -> String {
    match rng.u8(if depth == 0 { 0..2 } else { 1..6 }) {
        0 => pick(rng, &PRIMITIVES).into(),
        1 => {
            let relation = pick(rng, &["=", "!=", "<", "<=", ">", ">="]);
            format!("{} {relation} {}", number(rng, 2), number(rng, 1))
        }
        2 => format!("not ({})", expression(rng, depth - 1)),
        _ => {
            let operator = pick(rng, &["and", "or"]);
            format!("({}) {operator} ({})", expression(rng, depth - 1), expression(rng, depth - 1))
        }
    }
}

fn number(rng: &mut Rng, depth: u32) -> String {
    match rng.u8(if depth == 0 { 0..5 } else { 2..9 }) {
        0 => (rng.u32(..) >> rng.u32(..32)).to_string(),
        1 => "len".into(),
        2 => rng.u8(1..32).to_string(),
        kind @ ..6 => {
            let offset = if kind == 5 { number(rng, depth - 1) } else { rng.u8(..48).to_string() };
            format!("{}[{offset}:{}]", pick(rng, &LAYERS), 1 << rng.u8(..3))
        }
        _ => {
            let operator = pick(rng, &OPERATORS);
            format!("({} {operator} {})", number(rng, depth - 1), number(rng, depth - 1))
        }
    }
}

/// UDP over IPv6, behind this many headers of destination options.
pub fn with_extension_headers(count: usize) -> Vec<u8> {
    let next = |index| if index < count { 60 } else { 17 };
    let mut frame = vec![0; 54];
    (frame[12], frame[13], frame[14], frame[20]) = (0x86, 0xdd, 0x60, next(0));
    frame.extend((1..=count).flat_map(|index| [next(index), 0, 1, 4, 0, 0, 0, 0]));
    frame.extend([0, 53, 0, 53, 0, 8, 0, 0]);
    frame
}
