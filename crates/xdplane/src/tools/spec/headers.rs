//! The headers that a spec can build and check. Fields have the names that `diff` gives them.

use xdplane_object::value;

use super::node::Node;
use crate::Result;

pub(super) struct Header {
    pub name: &'static str,
    /// Its bytes before any field is set, in hex.
    pub template: &'static str,
    /// What the header before it calls it: an EtherType, and an IP protocol.
    pub numbers: (u16, u8),
    pub fields: &'static [Field],
}

/// A name, the first bit, and what it holds.
pub(super) type Field = (&'static str, usize, Form);

#[derive(Clone, Copy)]
pub(super) enum Form {
    /// Of this many bits.
    Number(usize),
    /// Of this many bytes.
    Address(usize),
    TcpFlags,
    /// Bytes after the fixed part.
    Options,
}

use Form::{Address, Number, Options, TcpFlags};

const ICMP: &[Field] = &[
    ("type", 0, Number(8)),
    ("code", 8, Number(8)),
    ("checksum", 16, Number(16)),
    ("rest", 32, Address(4)),
];

const VLAN: Header = Header {
    name: "vlan",
    template: "0001 0000",
    numbers: (0x8100, 0),
    fields: &[
        ("priority", 0, Number(3)),
        ("dei", 3, Number(1)),
        ("id", 4, Number(12)),
        ("type", 16, Number(16)),
    ],
};

const IPV4: Header = Header {
    name: "ipv4",
    template: "4500 0000 0000 0000 40fd 0000 c0000201 c6336401",
    numbers: (0x0800, 4),
    fields: &[
        ("dscp", 8, Number(6)),
        ("ecn", 14, Number(2)),
        ("length", 16, Number(16)),
        ("id", 32, Number(16)),
        ("dont_fragment", 49, Number(1)),
        ("more_fragments", 50, Number(1)),
        ("fragment_offset", 51, Number(13)),
        ("ttl", 64, Number(8)),
        ("protocol", 72, Number(8)),
        ("checksum", 80, Number(16)),
        ("src", 96, Address(4)),
        ("dst", 128, Address(4)),
        ("options", 160, Options),
    ],
};

const IPV6: Header = Header {
    name: "ipv6",
    template: "60000000 0000 3b40 20010db8000000000000000000000001 20010db8000000000000000000000002",
    numbers: (0x86dd, 41),
    fields: &[
        ("traffic_class", 4, Number(8)),
        ("flow_label", 12, Number(20)),
        ("payload_length", 32, Number(16)),
        ("next_header", 48, Number(8)),
        ("hop_limit", 56, Number(8)),
        ("src", 64, Address(16)),
        ("dst", 192, Address(16)),
    ],
};

/// In the order that they have in a frame.
pub(super) const HEADERS: &[Header] = &[
    Header {
        name: "eth",
        template: "020000000002 020000000001 88b5",
        numbers: (0, 0),
        fields: &[("dst", 0, Address(6)), ("src", 48, Address(6)), ("type", 96, Number(16))],
    },
    VLAN,
    Header { name: "inner.vlan", ..VLAN },
    Header {
        name: "arp",
        template: "0001 0800 06 04 0001 020000000001 c0000201 000000000000 c6336401",
        numbers: (0x0806, 0),
        fields: &[
            ("operation", 48, Number(16)),
            ("sender_mac", 64, Address(6)),
            ("sender", 112, Address(4)),
            ("target_mac", 144, Address(6)),
            ("target", 192, Address(4)),
        ],
    },
    IPV4,
    IPV6,
    Header { name: "inner.ipv4", ..IPV4 },
    Header { name: "inner.ipv6", ..IPV6 },
    Header {
        name: "tcp",
        template: "c000 0050 00000000 00000000 5002 ffff 0000 0000",
        numbers: (0, 6),
        fields: &[
            ("src_port", 0, Number(16)),
            ("dst_port", 16, Number(16)),
            ("seq", 32, Number(32)),
            ("ack", 64, Number(32)),
            ("flags", 103, TcpFlags),
            ("window", 112, Number(16)),
            ("checksum", 128, Number(16)),
            ("urgent", 144, Number(16)),
            ("options", 160, Options),
        ],
    },
    Header {
        name: "udp",
        template: "c000 0009 0000 0000",
        numbers: (0, 17),
        fields: &[
            ("src_port", 0, Number(16)),
            ("dst_port", 16, Number(16)),
            ("length", 32, Number(16)),
            ("checksum", 48, Number(16)),
        ],
    },
    Header { name: "icmp", template: "0800 0000 00000000", numbers: (0, 1), fields: ICMP },
    Header { name: "icmpv6", template: "8000 0000 00000000", numbers: (0, 58), fields: ICMP },
];

/// The header that a path such as `udp.dst_port` or `udp` is in, by its index, and the field.
/// `others` are the keys that may stand beside headers.
pub(super) fn find(
    path: &str,
    node: &Node,
    others: &str,
) -> Result<(usize, Option<&'static Field>)> {
    let position = |name: &str| HEADERS.iter().position(|header| header.name == name);
    if let Some(header) = position(path) {
        return node.entries().map(|_| (header, None));
    }
    let (name, field) = path.rsplit_once('.').unwrap_or((path, ""));
    let known = HEADERS.iter().map(|header| header.name).chain(others.split(' '));
    let header = position(name).ok_or_else(|| node.unknown("key", name, known))?;
    let fields = HEADERS[header].fields.iter();
    match fields.clone().find(|(known, ..)| *known == field) {
        Some(field) => Ok((header, Some(field))),
        None => Err(node.unknown(&format!("{name} field"), field, fields.map(|field| field.0))),
    }
}

impl Form {
    pub fn bits(self) -> usize {
        match self {
            Number(bits) => bits,
            Address(bytes) => bytes * 8,
            TcpFlags => 9,
            Options => 0,
        }
    }

    /// The value in network order, with any spare bits first. `Err` says what would suit.
    pub fn read(self, text: &str) -> Result<Vec<u8>, String> {
        const FLAGS: [&str; 9] = ["FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR", "NS"];
        let mut bytes = [0; 8];
        let number =
            value::encode_integer(text, false, &mut bytes).map(|()| u64::from_le_bytes(bytes));
        let number = number.ok().filter(|&number| number.unbounded_shr(self.bits() as u32) == 0);
        let (found, wanted) = match self {
            Number(bits) => (number.map(wide), format!("a number of up to {bits} bits")),
            TcpFlags => {
                let bit =
                    |name: &str| FLAGS.iter().position(|flag| flag.eq_ignore_ascii_case(name));
                let names = text.split(['[', ']', ',', '|', ' ']).filter(|name| !name.is_empty());
                let named = || names.map(bit).try_fold(0, |all, bit| Some(all | 1 << bit?));
                (number.or_else(named).map(wide), format!("a list of {}", FLAGS.join(", ")))
            }
            Address(size) => {
                let bytes = value::address(text).or_else(|| value::hex(text));
                (bytes.filter(|bytes| bytes.len() == size), format!("an address of {size} bytes"))
            }
            Options if text == "none" => return Ok(Vec::new()),
            Options => {
                let fits = |bytes: &Vec<u8>| bytes.len() <= 40 && bytes.len().is_multiple_of(4);
                (value::hex(text).filter(fits), "up to ten words of 4 bytes, in hex".into())
            }
        };
        found.ok_or_else(|| format!("`{text}` is not {wanted}"))
    }
}

fn wide(number: u64) -> Vec<u8> {
    number.to_be_bytes().into()
}
