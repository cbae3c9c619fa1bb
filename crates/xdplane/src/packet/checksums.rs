//! Works out the checksums that a frame's headers should have.

use etherparse::checksum::Sum16BitWords;

use super::fields::{HEADERS, Header};
use super::layers::{Layer, Layers};

/// A checksum, or a length or a header on which one depends, that a receiver would reject.
pub(crate) struct Invalid {
    /// Such as `tcp.checksum`.
    pub field: String,
    pub expected: String,
    pub found: String,
    /// Whether a whole header is wrong, so that its checksum cannot be found.
    pub is_header: bool,
}

/// Where a header of this kind has its checksum.
fn offset_in(kind: &str) -> Option<usize> {
    let fields = Header::named(kind)?.fields.iter();
    fields.filter(|field| field.0 == "checksum").map(|field| field.1 / 8).next()
}

/// The right checksum for a header, given the bytes that it covers and the IP headers before it.
pub(crate) fn of(kind: &str, covered: &[u8], ip: &[(&str, &[u8])]) -> Option<u16> {
    let (before, after) = covered.split_at_checked(offset_in(kind)?)?;
    let mut sum = Sum16BitWords::new().add_slice(before);
    if let "tcp" | "udp" | "icmpv6" = kind {
        let (source, destination) = addresses(ip)?;
        sum = sum.add_slice(source).add_slice(destination);
        sum = sum.add_2bytes([0, Header::named(kind)?.numbers.1]);
        sum = sum.add_4bytes((covered.len() as u32).to_be_bytes());
    }
    let sum = sum.add_slice(after.get(2..)?);
    let checksum =
        if kind == "udp" { sum.to_ones_complement_with_no_zero() } else { sum.ones_complement() };
    Some(checksum.to_be())
}

/// The source and the final destination in the last IP header, and in the extensions after it.
fn addresses<'a>(headers: &[(&str, &'a [u8])]) -> Option<(&'a [u8], &'a [u8])> {
    const SEGMENT_ROUTING: u8 = 4;
    let at = headers.iter().rposition(|(kind, _)| matches!(*kind, "ipv4" | "ipv6"))?;
    let (kind, ip) = headers[at];
    let (source, next) =
        if kind == "ipv4" { ip[12..20].split_at(4) } else { ip[8..40].split_at(16) };
    let has_hops_left = |(kind, route): &&(&str, &[u8])| *kind == "routing" && route[3] > 0;
    let last = headers[at..].iter().find(has_hops_left).and_then(|(_, route)| {
        let (all, _) = route[8..].as_chunks::<16>();
        if route[2] == SEGMENT_ROUTING { all.first() } else { all.last() }.map(|it| &it[..])
    });
    Some((source, last.unwrap_or(next)))
}

/// What is wrong with a whole frame, from the outside in.
pub(crate) fn invalid(frame: &[u8]) -> Vec<Invalid> {
    let (layers, mut all) = (Layers::of(frame).all, Vec::new());
    let headers = Vec::from_iter(layers.iter().map(|it| (it.kind, &frame[it.bytes.clone()])));
    // Where the IP packet or the UDP datagram that holds the next header ends.
    let mut end = frame.len();
    for (index, Layer { name, kind, bytes, .. }) in layers.iter().enumerate() {
        let number = |at| u16::from_be_bytes([0, 1].map(|byte| frame[bytes.start + at + byte]));
        let length = match *kind {
            "ipv4" => Some(("length", number(2), 0)),
            "ipv6" => Some(("payload_length", number(4), bytes.len())),
            "udp" => Some(("length", number(4), 0)),
            _ => None,
        };
        if let Some((field, found, uncounted)) = length {
            let most = end.saturating_sub(bytes.start + uncounted);
            if !(bytes.len() - uncounted..=most).contains(&found.into()) {
                let field = format!("{name}.{field}");
                let (expected, found) = (most.to_string(), found.to_string());
                all.push(Invalid { field, expected, found, is_header: false });
                return all;
            }
            end = bytes.start + uncounted + usize::from(found);
        }
        let covered =
            &frame[bytes.start..if *kind == "ipv4" { bytes.end } else { end.max(bytes.end) }];
        let offset = offset_in(kind).filter(|_| *kind != "gre" || covered[0] & 0x80 != 0);
        let Some((found, right)) = offset.map(number).zip(of(kind, covered, &headers[..index]))
        else {
            continue;
        };
        // UDP may go without one, though over IPv6 only in a tunnel.
        let is_tunnel = headers.get(index + 1).is_some();
        let is_over_ipv4 = index.checked_sub(1).is_some_and(|outer| headers[outer].0 == "ipv4");
        let is_right = match (*kind, found) {
            ("udp", 0) => is_over_ipv4 || is_tunnel,
            _ => found % u16::MAX == right % u16::MAX,
        };
        if !is_right {
            let [expected, found] = [right, found].map(|it| format!("{it:#06x}"));
            let field = format!("{name}.checksum");
            all.push(Invalid { field, expected, found, is_header: false });
        }
    }
    all.extend(unreadable(frame, &layers));
    all
}

/// The first IP or transport header that is not what the header before it announces.
fn unreadable(frame: &[u8], layers: &[Layer]) -> Option<Invalid> {
    const FRAGMENT_BITS: u16 = 0x3fff;
    for (index, Layer { name, kind, bytes, .. }) in layers.iter().enumerate() {
        let header = &frame[bytes.clone()];
        let word = |at: usize| u16::from_be_bytes([header[at], header[at + 1]]);
        let by_type = |at| HEADERS.iter().find(|it| it.numbers.0 != 0 && it.numbers.0 == word(at));
        let by_protocol = |at: usize| HEADERS.iter().find(|it| it.numbers.1 == header[at]);
        let announced = match *kind {
            "eth" => by_type(12),
            "vlan" | "gre" | "geneve" => by_type(2),
            "ipv4" if word(6) & FRAGMENT_BITS == 0 => by_protocol(9),
            // What follows a fragment's header is payload.
            "ipv4" | "fragment" => break,
            "ipv6" => by_protocol(6),
            "hop_by_hop" | "routing" | "destination_options" => by_protocol(0),
            _ => None,
        };
        let next = layers.get(index + 1).map(|it| it.kind);
        if let Some(kind @ ("ipv4" | "ipv6" | "tcp" | "udp" | "icmp" | "icmpv6")) =
            announced.map(|it| it.name)
            && next != Some(kind)
        {
            return Some(Invalid {
                field: format!("the header after {name}"),
                expected: kind.into(),
                found: next.unwrap_or("a short or malformed header").into(),
                is_header: true,
            });
        }
    }
    None
}

/// What has become wrong in a frame. If it came with a wrong checksum or length, nothing has.
pub(crate) fn broken(before: &[u8], after: &[u8]) -> Vec<Invalid> {
    let known = invalid(before);
    let mut all = if known.iter().all(|it| it.is_header) { invalid(after) } else { Vec::new() };
    all.retain(|it| !it.is_header || known.is_empty());
    all
}
