//! Finds the headers of a frame, through any tunnels.

use std::ops::Range;

use etherparse::{
    EtherType, IpNumber, LaxPacketHeaders, LaxPayloadSlice, LinkExtHeader, NetHeaders,
    TransportHeader,
};

use super::fields::{BRIDGED, Field, GENEVE_PORT, GRE_WORDS, HEADERS, Header, VXLAN_PORT};

/// How many tunnels within tunnels are decoded.
const MAX_TUNNELS: usize = 3;
const ETHERNET: usize = 14;
/// What a VXLAN device uses unless it is told otherwise.
const LINUX_VXLAN_PORT: u16 = 8472;

pub(crate) type Fields = Vec<(&'static str, String)>;

/// A header in a frame.
pub(crate) struct Layer {
    /// Its kind, such as `ipv4`. A repeated one gets a prefix, as in `inner.ipv4`.
    pub name: String,
    pub kind: &'static str,
    pub bytes: Range<usize>,
    pub fields: Fields,
    is_in_tunnel: bool,
}

pub(crate) struct Layers<'a> {
    pub frame: &'a [u8],
    /// The outermost first.
    pub all: Vec<Layer>,
    /// All that follows the last header.
    pub payload: &'a [u8],
    /// The same, if VXLAN, Geneve and GRE are not taken for headers.
    pub tunnel_payload: Option<&'a [u8]>,
    is_in_tunnel: bool,
}

impl<'a> Layers<'a> {
    pub fn of(frame: &'a [u8]) -> Self {
        let mut layers = Self {
            frame,
            all: Vec::new(),
            payload: frame,
            tunnel_payload: None,
            is_in_tunnel: false,
        };
        let mut next = LaxPacketHeaders::from_ethernet(frame).ok().map(|headers| (0, headers));
        for _ in 0..=MAX_TUNNELS {
            let Some((start, headers)) = next else { break };
            let end = layers.add_all(start, &headers);
            layers.payload = if headers.payload.slice().is_empty() { &[] } else { &frame[end..] };
            next = layers.open_tunnel(end, &headers);
            layers.is_in_tunnel = true;
        }
        layers
    }

    /// The header of this name. `inner.` also finds the first of its kind behind a tunnel.
    pub fn find(&self, name: &str) -> Option<&Layer> {
        let is_behind_tunnel =
            |it: &&Layer| it.is_in_tunnel && name.strip_prefix("inner.") == Some(it.kind);
        self.named(name).or_else(|| self.all.iter().find(is_behind_tunnel))
    }

    pub fn named(&self, name: &str) -> Option<&Layer> {
        self.all.iter().find(|layer| layer.name == name)
    }

    fn add_fields(&mut self, kind: &'static str, bytes: Range<usize>, fields: Fields) {
        let mut name = kind.to_owned();
        while self.named(&name).is_some() {
            name.insert_str(0, "inner.");
        }
        self.all.push(Layer { name, kind, bytes, fields, is_in_tunnel: self.is_in_tunnel });
    }

    /// Returns where the header ends.
    fn add(&mut self, kind: &'static str, start: usize, len: usize) -> usize {
        self.add_fields(kind, start..start + len, fields(kind, &self.frame[start..start + len]));
        start + len
    }

    /// Returns where the last of them ends.
    fn add_all(&mut self, mut at: usize, headers: &LaxPacketHeaders<'_>) -> usize {
        if headers.link.is_some() {
            at = self.add("eth", at, ETHERNET);
        }
        for extension in &headers.link_exts {
            if let LinkExtHeader::Vlan(_) = extension {
                self.add("vlan", at, extension.header_len());
            }
            at += extension.header_len();
        }
        let end = at + headers.net.as_ref().map_or(0, NetHeaders::header_len);
        match &headers.net {
            Some(NetHeaders::Ipv4(ip, _)) => _ = self.add("ipv4", at, ip.header_len()),
            Some(NetHeaders::Ipv6(ip, _)) => {
                let first = self.add("ipv6", at, ip.header_len());
                self.add_extensions(ip.next_header.0, first..end);
            }
            // An ARP packet gives its own address lengths, so its fields have no fixed offsets.
            Some(NetHeaders::Arp(arp)) => {
                let fields = vec![
                    ("sender", hex::encode(arp.sender_protocol_addr())),
                    ("target", hex::encode(arp.target_protocol_addr())),
                    ("operation", arp.operation.0.to_string()),
                    ("sender_mac", hex::encode(arp.sender_hw_addr())),
                    ("target_mac", hex::encode(arp.target_hw_addr())),
                ];
                self.add_fields("arp", at..end, fields);
            }
            None => {}
        }
        let Some(transport) = &headers.transport else { return end };
        let kind = match transport {
            TransportHeader::Tcp(_) => "tcp",
            TransportHeader::Udp(_) => "udp",
            TransportHeader::Icmpv4(_) => "icmp",
            TransportHeader::Icmpv6(_) => "icmpv6",
            _ => return end + transport.header_len(),
        };
        self.add(kind, end, transport.header_len())
    }

    fn add_extensions(&mut self, mut number: u8, Range { start: mut at, end }: Range<usize>) {
        while let Some(&[next, units, ..]) = self.frame.get(at..end) {
            let header = HEADERS.iter().find(|it| it.is_extension() && it.numbers.1 == number);
            let len = match header.map(|it| it.name) {
                Some("fragment") => 8,
                Some(_) => 8 * (1 + usize::from(units)),
                // An authentication header, which counts in words.
                None => 4 * (2 + usize::from(units)),
            };
            if let Some(header) = header.filter(|_| at + len <= end) {
                self.add(header.name, at, len);
            }
            (number, at) = (next, at + len);
        }
    }

    /// Adds the header of any tunnel that starts at `at`. Gives the headers in it, and their offset.
    fn open_tunnel(
        &mut self,
        at: usize,
        headers: &LaxPacketHeaders<'a>,
    ) -> Option<(usize, LaxPacketHeaders<'a>)> {
        let bytes = headers.payload.slice();
        let number = |at: usize| Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?));
        let (kind, len, protocol) = match (&headers.payload, &headers.transport) {
            (LaxPayloadSlice::Ip(ip), _) if ip.fragmented => return None,
            (LaxPayloadSlice::Ip(ip), _) => match ip.ip_number {
                IpNumber::IPV4 | IpNumber::IPV6 => {
                    return Some((at, LaxPacketHeaders::from_ip(bytes).ok()?));
                }
                IpNumber::GRE if number(0)? & 0x4007 == 0 => {
                    let words = GRE_WORDS.iter().filter(|(_, flag)| bytes[0] & flag != 0);
                    ("gre", 4 + 4 * words.count(), number(2)?)
                }
                _ => return None,
            },
            (_, Some(TransportHeader::Udp(udp))) => match (udp.destination_port, *bytes.first()?) {
                (VXLAN_PORT | LINUX_VXLAN_PORT, _) => ("vxlan", 8, BRIDGED),
                (GENEVE_PORT, words @ ..0x40) => ("geneve", 8 + 4 * usize::from(words), number(2)?),
                _ => return None,
            },
            _ => return None,
        };
        let (header, inner) = bytes.split_at_checked(len)?;
        self.add_fields(kind, at..at + len, fields(kind, header));
        self.tunnel_payload.get_or_insert(self.payload);
        self.payload = &self.frame[at + len..];
        let inner = match protocol {
            BRIDGED => LaxPacketHeaders::from_ethernet(inner).ok()?,
            _ => LaxPacketHeaders::from_ether_type(EtherType(protocol), inner),
        };
        Some((at + len, inner))
    }
}

fn fields(kind: &str, bytes: &[u8]) -> Fields {
    let all = Header::named(kind).into_iter().flat_map(|header| header.fields);
    let show = |&(name, start, form): &Field| {
        let word = GRE_WORDS.iter().position(|word| word.0 == name).filter(|_| kind == "gre");
        let Some(word) = word else { return (name, form.show(bytes, start)) };
        let mut present = GRE_WORDS[..=word].iter().filter(|(_, flag)| bytes[0] & flag != 0);
        match present.position(|word| word.0 == name) {
            Some(nth) => (name, form.show(bytes, 32 * (1 + nth))),
            None => (name, "none".into()),
        }
    };
    all.map(show).collect()
}
