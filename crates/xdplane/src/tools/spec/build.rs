//! Builds a frame from its fields. Types, lengths and checksums are right unless they are given.

use xdplane_io::{MAX_FRAME_LEN, MIN_FRAME_LEN};

use super::headers::{self, Named};
use super::layer::Layer;
use super::node::Node;
use crate::Result;
use crate::packet::fields::{HEADERS, Header};

const KEYS: &str = "payload text length hex capture number";
const TRANSPORTS: &str = "tcp udp icmp icmpv6";
const EXTENSIONS: &str = "hop_by_hop routing fragment destination_options";

pub(super) fn frame(packet: &Node) -> Result<Vec<u8>> {
    let layers = layers(packet)?;
    let mut payload = match (packet.get("payload"), packet.get("text")) {
        (Some(_), Some(text)) => return Err(text.error("give `payload` or `text`, not both")),
        (Some(payload), None) => bytes(payload)?,
        (None, text) => text.map(Node::string).transpose()?.unwrap_or_default().into(),
    };
    let headers: usize = layers.iter().map(|layer| layer.size()).sum();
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

/// The headers on one side of a tunnel, or all of them if there is none.
#[derive(Default)]
struct Side(Vec<Layer>);

fn layers(packet: &Node) -> Result<Vec<Layer>> {
    let [mut outer, mut inner] = [(); 2].map(|()| Side::default());
    for (path, node) in packet.leaves() {
        if KEYS.split(' ').any(|key| key == path) {
            continue;
        }
        let Named { header, is_inner, field, .. } = headers::find(&path, node, KEYS)?;
        let layer = if is_inner { &mut inner } else { &mut outer }.add(header);
        if let Some(field) = field {
            let value = field.2.read(&node.text());
            layer.give(field, &value.map_err(|problem| node.error(format!("{path}: {problem}")))?);
        }
    }
    let is_over_udp = outer.count("vxlan geneve") > 0;
    let carries_frame = outer.count("vxlan") + inner.count("eth") > 0
        || outer.count("geneve") > 0 && !outer.has_given("geneve", "protocol");
    let second_tag =
        inner.take(if carries_frame && outer.count("vlan") == 0 { "" } else { "vlan" });
    let has_tunnel = is_over_udp || outer.count("gre") > 0 || !inner.0.is_empty();
    outer.imply("ipv6", outer.count("icmpv6") > 0 && outer.count("arp ipv4 gre vxlan geneve") == 0);
    // Without a prefix, a transport header is the innermost.
    inner.0.extend(outer.take(match has_tunnel {
        true if is_over_udp => "tcp icmp icmpv6",
        true => TRANSPORTS,
        false => "",
    }));
    if outer.count("ipv6") == 0 && inner.count("ipv6") > 0 {
        inner.0.extend(outer.take(EXTENSIONS));
    }
    outer.imply("eth", true);
    outer.imply("vlan", !second_tag.is_empty());
    outer.0.extend(second_tag);
    outer.imply("udp", is_over_udp);
    inner.imply("eth", carries_frame);
    outer.imply_ip(has_tunnel);
    inner.imply_ip(false);
    if !outer.is_possible(has_tunnel)
        || !inner.is_possible(false)
        || inner.count("gre vxlan geneve") > 0
    {
        return Err(packet.error("those headers cannot be in one packet"));
    }
    let mut all = Vec::from_iter([outer, inner].into_iter().flat_map(Side::in_order));
    all.iter_mut().for_each(Layer::fill_in);
    Ok(all)
}

impl Side {
    fn add(&mut self, header: &'static Header) -> &mut Layer {
        match self.0.iter().position(|layer| layer.kind() == header.name) {
            Some(at) => &mut self.0[at],
            None => self.0.push_mut(Layer::new(header)),
        }
    }

    fn imply(&mut self, kind: &str, is_implied: bool) {
        Header::named(kind).filter(|_| is_implied).map(|header| self.add(header));
    }

    fn imply_ip(&mut self, has_tunnel: bool) {
        let needs_ipv6 = self.count("icmpv6") + self.count(EXTENSIONS) > 0;
        let is_needed = has_tunnel || needs_ipv6 || self.count(TRANSPORTS) > 0;
        let is_missing = self.count("arp ipv4 ipv6") == 0;
        self.imply(if needs_ipv6 { "ipv6" } else { "ipv4" }, is_needed && is_missing);
    }

    /// `kinds` are separated by spaces.
    fn count(&self, kinds: &str) -> usize {
        self.0.iter().filter(|layer| kinds.split(' ').any(|kind| kind == layer.kind())).count()
    }

    fn take(&mut self, kinds: &str) -> Vec<Layer> {
        self.0.extract_if(.., |layer| kinds.split(' ').any(|kind| kind == layer.kind())).collect()
    }

    fn has_given(&self, kind: &str, field: &str) -> bool {
        self.0.iter().any(|layer| layer.kind() == kind && layer.is_given(field))
    }

    fn is_possible(&self, has_tunnel: bool) -> bool {
        let groups = ["arp ipv4 ipv6", "tcp udp icmp icmpv6 gre", "vxlan geneve"];
        groups.iter().all(|kinds| self.count(kinds) <= 1)
            && (self.count("arp") == 0 || !has_tunnel && self.count(TRANSPORTS) == 0)
            && (self.count(EXTENSIONS) == 0 || self.count("ipv6") > 0)
    }

    fn in_order(mut self) -> Vec<Layer> {
        self.0.sort_by_key(|layer| HEADERS.iter().position(|header| header.name == layer.kind()));
        self.0
    }
}

/// From the inside out, as each header describes what follows it.
fn assemble(mut layers: Vec<Layer>, mut rest: Vec<u8>) -> Vec<u8> {
    let mut next = None;
    while let Some(layer) = layers.pop() {
        let header = layer.header;
        rest = layer.around(next, rest, &layers);
        next = Some(header);
    }
    rest
}
