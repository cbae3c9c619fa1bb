//! Builds a frame from its fields. Types, lengths and checksums are right unless they are given.

use etherparse::checksum::Sum16BitWords;
use xdplane_io::{MAX_FRAME_LEN, MIN_FRAME_LEN};

use super::headers;
use super::node::Node;
use crate::Result;
use crate::packet::fields::{Field, Form, HEADERS, Header};

const KEYS: &str = "payload text length hex capture number";

struct Layer {
    header: &'static Header,
    bytes: Vec<u8>,
    given: Vec<&'static str>,
}

pub(super) fn frame(packet: &Node) -> Result<Vec<u8>> {
    let layers = layers(packet)?;
    let mut payload = match (packet.get("payload"), packet.get("text")) {
        (Some(_), Some(text)) => return Err(text.error("give `payload` or `text`, not both")),
        (Some(payload), None) => bytes(payload)?,
        (None, text) => text.map(Node::string).transpose()?.unwrap_or_default().into(),
    };
    let headers: usize = layers.iter().map(|layer| layer.bytes.len()).sum();
    let length = packet.get("length").map(Node::number).transpose()?;
    let length = length.map_or(headers + payload.len(), |length| length as usize);
    check_length(packet, length)?;
    payload.resize(payload.len().max(length.saturating_sub(headers)), 0);
    if headers + payload.len() > usize::from(u16::MAX) {
        return Err(packet.error("that is too long for its headers; give the packet in `hex`"));
    }
    let mut frame = assemble(layers, payload);
    frame.truncate(length);
    Ok(frame)
}

pub(super) fn check_length(packet: &Node, length: usize) -> Result<()> {
    match (MIN_FRAME_LEN..=MAX_FRAME_LEN).contains(&length) {
        true => Ok(()),
        false => Err(packet
            .error(format!("a frame has {MIN_FRAME_LEN} to {MAX_FRAME_LEN} bytes, not {length}"))),
    }
}

/// Hex digits, with any spaces, line ends or colons among them.
pub(super) fn bytes(node: &Node) -> Result<Vec<u8>> {
    let digits = node.string()?.replace(|letter: char| letter.is_whitespace() || letter == ':', "");
    hex::decode(digits.strip_prefix("0x").unwrap_or(&digits))
        .map_err(|_| node.error(format!("`{}` must be two hex digits for each byte", node.key)))
}

fn layers(packet: &Node) -> Result<Vec<Layer>> {
    let mut layers: Vec<Option<Layer>> = HEADERS.iter().map(|_| None).collect();
    for (path, node) in packet.leaves() {
        if KEYS.split(' ').any(|key| key == path) {
            continue;
        }
        let (index, field) = headers::find(&path, node, KEYS)?;
        let layer = layers[index].get_or_insert_with(|| Layer::new(&HEADERS[index]));
        if let Some(field) = field {
            let value = field.2.read(&node.text());
            layer.put(field, &value.map_err(|problem| node.error(format!("{path}: {problem}")))?);
            layer.given.push(field.0);
        }
    }
    let count = |names: &str| {
        let present = layers.iter().flatten().map(|layer| layer.header.name);
        present.filter(|name| names.split(' ').any(|known| known == *name)).count()
    };
    let [network, tunnel, transport] =
        ["arp ipv4 ipv6", "inner.ipv4 inner.ipv6", "tcp udp icmp icmpv6"].map(count);
    if network.max(tunnel).max(transport) > 1 || count("arp") > 0 && tunnel + transport > 0 {
        return Err(packet.error("those headers cannot be in one packet"));
    }
    let ip = if count("icmpv6") > 0 { "ipv6" } else { "ipv4" };
    let ip = (network == 0 && tunnel + transport > 0).then_some(ip);
    let implied = [Some("eth"), ip, (count("inner.vlan") > 0).then_some("vlan")];
    let layers = layers.into_iter().zip(HEADERS).filter_map(|(layer, header)| {
        layer.or_else(|| implied.contains(&Some(header.name)).then(|| Layer::new(header)))
    });
    Ok(layers.collect())
}

/// From the inside out, as each header describes what follows it.
fn assemble(mut layers: Vec<Layer>, mut rest: Vec<u8>) -> Vec<u8> {
    let mut next = None;
    while let Some(mut layer) = layers.pop() {
        layer.complete(next, &rest, layers.last());
        rest.splice(..0, layer.bytes);
        next = Some(layer.header.numbers);
    }
    rest
}

impl Layer {
    fn new(header: &'static Header) -> Self {
        let bytes = xdplane_object::value::hex(header.template).unwrap_or_default();
        Self { header, bytes, given: Vec::new() }
    }

    fn kind(&self) -> &'static str {
        self.header.name.trim_start_matches("inner.")
    }

    fn put(&mut self, &(_, start, form): &Field, value: &[u8]) {
        if matches!(form, Form::Options) {
            return self.bytes.extend(value);
        }
        let spare = value.len() * 8 - form.bits();
        for bit in 0..form.bits() {
            let (from, to) = (spare + bit, start + bit);
            self.bytes[to / 8] &= !(0x80 >> (to % 8));
            self.bytes[to / 8] |= (value[from / 8] << (from % 8) & 0x80) >> (to % 8);
        }
    }

    /// Sets a field that the spec has left alone.
    fn default(&mut self, name: &str, value: usize) {
        let field = self.header.fields.iter().find(|field| field.0 == name);
        if let Some(field) = field.filter(|_| !self.given.contains(&name)) {
            self.put(field, &(value as u64).to_be_bytes());
        }
    }

    fn complete(&mut self, next: Option<(u16, u8)>, rest: &[u8], outer: Option<&Layer>) {
        let (words, length) = ((self.bytes.len() / 4) as u8, self.bytes.len() + rest.len());
        match (self.kind(), next) {
            ("eth" | "vlan", Some((ether_type, _))) => self.default("type", ether_type.into()),
            ("ipv4", Some((_, protocol))) => self.default("protocol", protocol.into()),
            ("ipv6", Some((_, protocol))) => self.default("next_header", protocol.into()),
            ("tcp", _) => self.bytes[12] = words << 4 | self.bytes[12] & 0xf,
            _ => {}
        }
        self.default("length", length);
        self.default("payload_length", rest.len());
        let sum = match (self.kind(), outer) {
            ("ipv4", _) => {
                self.bytes[0] = 0x40 | words;
                Sum16BitWords::new().add_slice(&self.bytes)
            }
            ("tcp" | "udp" | "icmpv6", Some(ip)) => Sum16BitWords::new()
                .add_slice(&ip.bytes[if ip.kind() == "ipv4" { 12..20 } else { 8..40 }])
                .add_2bytes([0, self.header.numbers.1])
                .add_2bytes((length as u16).to_be_bytes())
                .add_slice(&self.bytes)
                .add_slice(rest),
            _ => Sum16BitWords::new().add_slice(&self.bytes).add_slice(rest),
        };
        let is_udp = self.kind() == "udp";
        let checksum =
            if is_udp { sum.to_ones_complement_with_no_zero() } else { sum.ones_complement() };
        self.default("checksum", checksum.to_be().into());
    }
}
