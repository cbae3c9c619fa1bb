//! Says how two frames differ, by the fields of their headers.

use etherparse::{
    IpNumber, LaxPacketHeaders, LaxPayloadSlice, LinkExtHeader, LinkHeader, NetHeaders,
    TransportHeader,
};

use super::fields::HEADERS;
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

pub(crate) fn payload(frame: &[u8]) -> &[u8] {
    Decoded::new(frame).payload
}

type Fields = Vec<(&'static str, String)>;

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

    fn summary(&self) -> String {
        let fields = self.fields.iter().take(2).map(|(name, value)| format!("{name}={value}"));
        format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
    }
}

struct Decoded<'a> {
    layers: Vec<Layer>,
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

    /// A repeated header gets a prefix, as in `inner.ipv4`.
    fn add(&mut self, name: &str, fields: Fields) {
        let mut name = name.to_owned();
        while self.layer(&name).is_some() {
            name.insert_str(0, "inner.");
        }
        self.layers.push(Layer { name, fields });
    }

    fn add_header(&mut self, name: &str, bytes: &[u8]) {
        let fields = HEADERS.iter().filter(|header| header.name == name).flat_map(|it| it.fields);
        self.add(
            name,
            fields.map(|&(name, start, form)| (name, form.show(bytes, start))).collect(),
        );
    }

    fn add_all(&mut self, headers: &LaxPacketHeaders<'_>) {
        if let Some(LinkHeader::Ethernet2(eth)) = &headers.link {
            self.add_header("eth", &eth.to_bytes());
        }
        for extension in &headers.link_exts {
            if let LinkExtHeader::Vlan(tag) = extension {
                self.add_header("vlan", &tag.to_bytes());
            }
        }
        match &headers.net {
            Some(NetHeaders::Ipv4(ip, _)) => self.add_header("ipv4", &ip.to_bytes()),
            Some(NetHeaders::Ipv6(ip, _)) => self.add_header("ipv6", &ip.to_bytes()),
            // An ARP packet gives its own address lengths, so its fields have no fixed offsets.
            Some(NetHeaders::Arp(arp)) => {
                let fields = vec![
                    ("sender", hex::encode(arp.sender_protocol_addr())),
                    ("target", hex::encode(arp.target_protocol_addr())),
                    ("operation", arp.operation.0.to_string()),
                    ("sender_mac", hex::encode(arp.sender_hw_addr())),
                    ("target_mac", hex::encode(arp.target_hw_addr())),
                ];
                self.add("arp", fields);
            }
            None => {}
        }
        match &headers.transport {
            Some(TransportHeader::Tcp(tcp)) => self.add_header("tcp", &tcp.to_bytes()),
            Some(TransportHeader::Udp(udp)) => self.add_header("udp", &udp.to_bytes()),
            Some(TransportHeader::Icmpv4(icmp)) => self.add_header("icmp", &icmp.to_bytes()),
            Some(TransportHeader::Icmpv6(icmp)) => self.add_header("icmpv6", &icmp.to_bytes()),
            _ => {}
        }
    }
}
