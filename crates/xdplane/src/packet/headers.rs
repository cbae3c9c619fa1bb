//! Says how two frames differ, by the fields of their headers.

use std::net::{Ipv4Addr, Ipv6Addr};

use etherparse::{
    IpNumber, Ipv4Header, Ipv6Header, LaxPacketHeaders, LaxPayloadSlice, LinkExtHeader, LinkHeader,
    NetHeaders, TcpHeader, TransportHeader,
};

use crate::types::{Change, byte_changes};

/// How many IP headers within IP headers are decoded.
const MAX_TUNNELS: usize = 3;

/// Each header's name and fields, the outermost first.
pub(crate) fn decode(frame: &[u8]) -> impl Iterator<Item = (String, Fields)> {
    Decoded::new(frame).layers.into_iter().map(|layer| (layer.name, layer.fields))
}

pub(crate) fn changes(frames: [&[u8]; 2]) -> Vec<Change> {
    let [left, right] = frames.map(Decoded::new);
    let mut changes = Vec::new();
    for layer in &left.layers {
        match right.layer(&layer.name) {
            Some(other) => changes.extend(layer.changes(other)),
            None => {
                changes.push(Change::new(&layer.name, [layer.summary(), Change::ABSENT.into()]))
            }
        }
    }
    let added = right.layers.iter().filter(|layer| left.layer(&layer.name).is_none());
    changes.extend(
        added.map(|layer| Change::new(&layer.name, [Change::ABSENT.into(), layer.summary()])),
    );
    changes.extend(byte_changes("payload", [left.payload, right.payload]));
    if changes.is_empty() {
        changes = byte_changes("frame", frames);
    }
    let length = Change::between("length", frames.map(|frame| frame.len().to_string()));
    length.into_iter().chain(changes).collect()
}

/// All that follows the headers.
pub(crate) fn payload(frame: &[u8]) -> &[u8] {
    Decoded::new(frame).payload
}

type Fields = Vec<(&'static str, String)>;

macro_rules! fields {
    ($($name:ident: $value:expr),* $(,)?) => { vec![$((stringify!($name), $value.to_string())),*] };
}

struct Layer {
    name: String,
    fields: Fields,
}

impl Layer {
    fn changes(&self, other: &Self) -> impl Iterator<Item = Change> {
        self.fields.iter().zip(&other.fields).filter_map(|((field, left), (_, right))| {
            Change::between(format!("{}.{field}", self.name), [left.clone(), right.clone()])
        })
    }

    /// The first fields are those that identify it.
    fn summary(&self) -> String {
        let fields = self.fields.iter().take(2).map(|(name, value)| format!("{name}={value}"));
        format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
    }
}

struct Decoded<'a> {
    layers: Vec<Layer>,
    /// All that follows the headers.
    payload: &'a [u8],
}

impl<'a> Decoded<'a> {
    fn new(frame: &'a [u8]) -> Self {
        let mut decoded = Self { layers: Vec::new(), payload: frame };
        let mut next = LaxPacketHeaders::from_ethernet(frame).ok();
        for _ in 0..=MAX_TUNNELS {
            let Some(headers) = next else { break };
            decoded.add_all(&headers);
            let start = headers.payload.slice().first().and_then(|byte| frame.element_offset(byte));
            decoded.payload = start.map_or(&[], |start| &frame[start..]);
            next = match headers.payload {
                LaxPayloadSlice::Ip(ip)
                    if !ip.fragmented
                        && matches!(ip.ip_number, IpNumber::IPV4 | IpNumber::IPV6) =>
                {
                    LaxPacketHeaders::from_ip(ip.payload).ok()
                }
                _ => None,
            };
        }
        decoded
    }

    fn layer(&self, name: &str) -> Option<&Layer> {
        self.layers.iter().find(|layer| layer.name == name)
    }

    /// A header that comes again is `inner.ipv4`.
    fn add(&mut self, name: &str, fields: Fields) {
        let mut name = name.to_owned();
        while self.layer(&name).is_some() {
            name.insert_str(0, "inner.");
        }
        self.layers.push(Layer { name, fields });
    }

    fn add_all(&mut self, headers: &LaxPacketHeaders<'_>) {
        if let Some(LinkHeader::Ethernet2(eth)) = &headers.link {
            let (src, dst) = (mac(eth.source), mac(eth.destination));
            self.add("eth", fields![src: src, dst: dst, type: word(eth.ether_type.0)]);
        }
        for extension in &headers.link_exts {
            if let LinkExtHeader::Vlan(tag) = extension {
                let (id, dei) = (tag.vlan_id.value(), tag.drop_eligible_indicator);
                self.add("vlan", fields![id: id, type: word(tag.ether_type.0), priority: tag.pcp.value(), dei: dei]);
            }
        }
        match &headers.net {
            Some(NetHeaders::Ipv4(ip, _)) => self.add("ipv4", ipv4(ip)),
            Some(NetHeaders::Ipv6(ip, _)) => self.add("ipv6", ipv6(ip)),
            Some(NetHeaders::Arp(arp)) => self.add(
                "arp",
                fields![
                    sender: hex::encode(arp.sender_protocol_addr()),
                    target: hex::encode(arp.target_protocol_addr()),
                    operation: arp.operation.0,
                    sender_mac: hex::encode(arp.sender_hw_addr()),
                    target_mac: hex::encode(arp.target_hw_addr()),
                ],
            ),
            None => {}
        }
        match &headers.transport {
            Some(TransportHeader::Tcp(header)) => self.add("tcp", tcp(header)),
            Some(TransportHeader::Udp(udp)) => self.add(
                "udp",
                fields![
                    src_port: udp.source_port,
                    dst_port: udp.destination_port,
                    length: udp.length,
                    checksum: word(udp.checksum),
                ],
            ),
            Some(TransportHeader::Icmpv4(header)) => self.add("icmp", icmp(&header.to_bytes())),
            Some(TransportHeader::Icmpv6(header)) => self.add("icmpv6", icmp(&header.to_bytes())),
            _ => {}
        }
    }
}

fn ipv4(ip: &Ipv4Header) -> Fields {
    fields![
        src: Ipv4Addr::from(ip.source),
        dst: Ipv4Addr::from(ip.destination),
        dscp: ip.dscp.value(),
        ecn: ip.ecn.value(),
        length: ip.total_len,
        id: ip.identification,
        dont_fragment: ip.dont_fragment,
        more_fragments: ip.more_fragments,
        fragment_offset: ip.fragment_offset.value(),
        ttl: ip.time_to_live,
        protocol: ip.protocol.0,
        checksum: word(ip.header_checksum),
        options: options(ip.options.as_slice()),
    ]
}

fn ipv6(ip: &Ipv6Header) -> Fields {
    fields![
        src: Ipv6Addr::from(ip.source),
        dst: Ipv6Addr::from(ip.destination),
        traffic_class: ip.traffic_class,
        flow_label: ip.flow_label.value(),
        payload_length: ip.payload_length,
        next_header: ip.next_header.0,
        hop_limit: ip.hop_limit,
    ]
}

fn tcp(tcp: &TcpHeader) -> Fields {
    let flags = [tcp.fin, tcp.syn, tcp.rst, tcp.psh, tcp.ack, tcp.urg, tcp.ece, tcp.cwr, tcp.ns];
    let names = ["FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR", "NS"];
    let set: Vec<_> =
        names.into_iter().zip(flags).filter(|flag| flag.1).map(|flag| flag.0).collect();
    fields![
        src_port: tcp.source_port,
        dst_port: tcp.destination_port,
        seq: tcp.sequence_number,
        ack: tcp.acknowledgment_number,
        flags: format!("[{}]", set.join(",")),
        window: tcp.window_size,
        checksum: word(tcp.checksum),
        urgent: tcp.urgent_pointer,
        options: options(tcp.options.as_slice()),
    ]
}

fn icmp(header: &[u8]) -> Fields {
    let checksum = word(u16::from_be_bytes([header[2], header[3]]));
    fields![type: header[0], code: header[1], checksum: checksum, rest: hex::encode(&header[4..])]
}

fn mac(address: [u8; 6]) -> String {
    address.map(|byte| format!("{byte:02x}")).join(":")
}

fn word(number: u16) -> String {
    format!("{number:#06x}")
}

fn options(bytes: &[u8]) -> String {
    if bytes.is_empty() { "none".into() } else { hex::encode(bytes) }
}
