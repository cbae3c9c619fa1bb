//! The fields of packet headers, by the names that `diff` and `trace` show and specs use.

use std::net::{Ipv4Addr, Ipv6Addr};

use xdplane_object::value;

const FLAGS: [&str; 9] = ["FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR", "NS"];

pub(crate) struct Header {
    pub name: &'static str,
    /// Its bytes before any field is set, in hex.
    pub template: &'static str,
    /// The EtherType and the IP protocol number that announce this header.
    pub numbers: (u16, u8),
    /// The first two identify the header in a summary.
    pub fields: &'static [Field],
}

/// A name, the first bit, and what it holds.
pub(crate) type Field = (&'static str, usize, Form);

#[derive(Clone, Copy)]
pub(crate) enum Form {
    /// Of this many bits.
    Number(usize),
    /// Of this many bytes.
    Address(usize),
    /// A 16-bit number that is shown in hex.
    Hex16,
    Flag,
    TcpFlags,
    /// The rest of an ICMP header.
    Rest,
    /// Bytes after the fixed part, in words.
    Options,
    /// The options of an IPv6 extension header, which are padded to fill it.
    PaddedOptions,
    /// A list of IPv6 addresses after the fixed part.
    Segments,
}

use Form::{Address, Flag, Hex16, Number, Options, PaddedOptions, Rest, Segments, TcpFlags};

const ICMP: &[Field] =
    &[("type", 0, Number(8)), ("code", 8, Number(8)), ("checksum", 16, Hex16), ("rest", 32, Rest)];

const EXTENSION: &[Field] =
    &[("next_header", 0, Number(8)), ("length", 8, Number(8)), ("options", 16, PaddedOptions)];

/// The EtherType by which a tunnel announces an Ethernet frame.
pub(crate) const BRIDGED: u16 = 0x6558;
pub(crate) const VXLAN_PORT: u16 = 4789;
pub(crate) const GENEVE_PORT: u16 = 6081;

const VLAN: Header = Header {
    name: "vlan",
    template: "0001 0000",
    numbers: (0x8100, 0),
    fields: &[
        ("id", 4, Number(12)),
        ("type", 16, Hex16),
        ("priority", 0, Number(3)),
        ("dei", 3, Flag),
    ],
};

const IPV4: Header = Header {
    name: "ipv4",
    template: "4500 0000 0000 0000 40fd 0000 c0000201 c6336401",
    numbers: (0x0800, 4),
    fields: &[
        ("src", 96, Address(4)),
        ("dst", 128, Address(4)),
        ("dscp", 8, Number(6)),
        ("ecn", 14, Number(2)),
        ("length", 16, Number(16)),
        ("id", 32, Number(16)),
        ("dont_fragment", 49, Flag),
        ("more_fragments", 50, Flag),
        ("fragment_offset", 51, Number(13)),
        ("ttl", 64, Number(8)),
        ("protocol", 72, Number(8)),
        ("checksum", 80, Hex16),
        ("options", 160, Options),
    ],
};

const IPV6: Header = Header {
    name: "ipv6",
    template: "60000000 0000 3b40 20010db8000000000000000000000001 20010db8000000000000000000000002",
    numbers: (0x86dd, 41),
    fields: &[
        ("src", 64, Address(16)),
        ("dst", 192, Address(16)),
        ("traffic_class", 4, Number(8)),
        ("flow_label", 12, Number(20)),
        ("payload_length", 32, Number(16)),
        ("next_header", 48, Number(8)),
        ("hop_limit", 56, Number(8)),
    ],
};

/// In the order that they have in a frame. Behind a tunnel, the order starts again.
pub(crate) const HEADERS: &[Header] = &[
    Header {
        name: "eth",
        template: "020000000002 020000000001 88b5",
        numbers: (BRIDGED, 143),
        fields: &[("src", 48, Address(6)), ("dst", 0, Address(6)), ("type", 96, Hex16)],
    },
    VLAN,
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
    Header { name: "hop_by_hop", template: "3b00", numbers: (0, 0), fields: EXTENSION },
    Header {
        name: "routing",
        template: "3b00 0400 0000 0000",
        numbers: (0, 43),
        fields: &[
            ("type", 16, Number(8)),
            ("segments_left", 24, Number(8)),
            ("next_header", 0, Number(8)),
            ("length", 8, Number(8)),
            ("last_entry", 32, Number(8)),
            ("flags", 40, Number(8)),
            ("tag", 48, Number(16)),
            ("segments", 64, Segments),
        ],
    },
    Header {
        name: "fragment",
        template: "3b00 0000 00000000",
        numbers: (0, 44),
        fields: &[
            ("offset", 16, Number(13)),
            ("id", 32, Number(32)),
            ("next_header", 0, Number(8)),
            ("more", 31, Flag),
        ],
    },
    Header { name: "destination_options", template: "3b00", numbers: (0, 60), fields: EXTENSION },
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
            ("checksum", 128, Hex16),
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
            ("checksum", 48, Hex16),
        ],
    },
    Header { name: "icmp", template: "0800 0000 00000000", numbers: (0, 1), fields: ICMP },
    Header { name: "icmpv6", template: "8000 0000 00000000", numbers: (0, 58), fields: ICMP },
    // Its last three fields are optional, and a frame has only those that its flags announce.
    Header {
        name: "gre",
        template: "0000 88b5 0000 0000 00000000 00000000",
        numbers: (0, 47),
        fields: &[
            ("protocol", 16, Hex16),
            ("version", 13, Number(3)),
            ("checksum", 32, Hex16),
            ("key", 64, Number(32)),
            ("seq", 96, Number(32)),
            ("has_checksum", 0, Flag),
        ],
    },
    Header {
        name: "vxlan",
        template: "08000000 00000100",
        numbers: (0, 0),
        fields: &[("vni", 32, Number(24)), ("flags", 0, Number(8))],
    },
    Header {
        name: "geneve",
        template: "0000 6558 00000100",
        numbers: (0, 0),
        fields: &[("vni", 32, Number(24)), ("protocol", 16, Hex16), ("options", 64, Options)],
    },
];

/// GRE's optional words, each with the flag that announces it.
pub(crate) const GRE_WORDS: [(&str, u8); 3] = [("checksum", 0x80), ("key", 0x20), ("seq", 0x10)];

impl Header {
    /// One of [`HEADERS`].
    pub fn named(name: &str) -> Option<&'static Self> {
        HEADERS.iter().find(|header| header.name == name)
    }

    /// Whether it is one of IPv6's extension headers.
    pub fn is_extension(&self) -> bool {
        matches!(self.name, "hop_by_hop" | "routing" | "fragment" | "destination_options")
    }
}

impl Form {
    pub fn bits(self) -> usize {
        match self {
            Number(bits) => bits,
            Address(bytes) => bytes * 8,
            Hex16 => 16,
            Flag => 1,
            TcpFlags => 9,
            Rest => 32,
            Options | PaddedOptions | Segments => 0,
        }
    }

    /// The text of the field that starts at bit `start` of a header.
    pub fn show(self, header: &[u8], start: usize) -> String {
        let rest = &header[start / 8..];
        let bits = (start..start + self.bits()).map(|bit| header[bit / 8] >> (7 - bit % 8) & 1);
        let number = bits.fold(0, |high, bit| high << 1 | u128::from(bit));
        match self {
            Number(_) => number.to_string(),
            Hex16 => format!("{number:#06x}"),
            Flag => (number == 1).to_string(),
            Address(4) => Ipv4Addr::from(number as u32).to_string(),
            Address(16) => Ipv6Addr::from(number).to_string(),
            Address(size) => Vec::from_iter(rest[..size].chunks(1).map(hex::encode)).join(":"),
            TcpFlags => {
                let set = (0..).zip(FLAGS).filter(|(bit, _)| number >> bit & 1 == 1);
                format!("[{}]", Vec::from_iter(set.map(|(_, name)| name)).join(","))
            }
            Options if rest.is_empty() => "none".into(),
            Options | PaddedOptions | Rest => hex::encode(rest),
            Segments => {
                let all = rest.as_chunks::<16>().0.iter().map(|&it| Ipv6Addr::from(it).to_string());
                format!("[{}]", Vec::from_iter(all).join(","))
            }
        }
    }

    /// The value in network order, with any spare bits first. `Err` says what would suit.
    pub fn read(self, text: &str) -> Result<Vec<u8>, String> {
        let mut bytes = [0; 8];
        let number =
            value::encode_integer(text, false, &mut bytes).map(|()| u64::from_le_bytes(bytes));
        let number = number.ok().filter(|&number| number.unbounded_shr(self.bits() as u32) == 0);
        let (found, wanted) = match self {
            Number(_) | Hex16 | Flag => {
                (number.map(wide), format!("a number of up to {} bits", self.bits()))
            }
            TcpFlags => {
                let bit =
                    |name: &str| FLAGS.iter().position(|flag| flag.eq_ignore_ascii_case(name));
                let named = || items(text).map(bit).try_fold(0, |all, bit| Some(all | 1 << bit?));
                (number.or_else(named).map(wide), format!("a list of {}", FLAGS.join(", ")))
            }
            Address(_) | Rest => {
                let size = self.bits() / 8;
                let bytes = value::address(text).or_else(|| value::hex(text));
                (bytes.filter(|bytes| bytes.len() == size), format!("an address of {size} bytes"))
            }
            Options if text == "none" => return Ok(Vec::new()),
            Options => {
                let fits = |bytes: &Vec<u8>| bytes.len() <= 40 && bytes.len().is_multiple_of(4);
                (value::hex(text).filter(fits), "up to ten words of 4 bytes, in hex".into())
            }
            PaddedOptions => {
                let options = value::hex(text).filter(|bytes| bytes.len() <= 2046);
                (options.map(padded), "up to 2,046 bytes, in hex".into())
            }
            Segments => {
                let all = items(text).map(|it| it.parse().ok().as_ref().map(Ipv6Addr::octets));
                let all = all.collect::<Option<Vec<_>>>().filter(|all| all.len() <= 127);
                (all.map(|all| all.concat()), "a list of up to 127 IPv6 addresses".into())
            }
        };
        found.ok_or_else(|| format!("`{text}` is not {wanted}"))
    }
}

fn wide(number: u64) -> Vec<u8> {
    number.to_be_bytes().into()
}

fn items(list: &str) -> impl Iterator<Item = &str> {
    list.split(['[', ']', ',', '|', ' ']).filter(|item| !item.is_empty())
}

/// Adds the option that fills an extension header up to a multiple of 8 bytes.
pub(crate) fn padded(mut options: Vec<u8>) -> Vec<u8> {
    const PAD_N: u8 = 1;
    let whole = (options.len() + 2).next_multiple_of(8) - 2;
    if let Some(zeroes) = (whole - options.len()).checked_sub(2) {
        options.extend([PAD_N, zeroes as u8]);
    }
    options.resize(whole, 0);
    options
}
