//! The forms that text can take, whatever the type.

use std::net::{Ipv4Addr, Ipv6Addr};

/// A whole number. It is wider than `i128`, so as to hold every `__int128`, signed or not.
#[derive(Copy, Clone, Debug, PartialEq, Eq)]
pub struct Number {
    pub negative: bool,
    pub magnitude: u128,
}

pub fn number(text: &str) -> Option<Number> {
    if let [b'\'', character, b'\''] = *text.as_bytes() {
        return Some(Number { negative: false, magnitude: character.into() });
    }
    let negative = text.starts_with('-');
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text).to_ascii_lowercase();
    let (radix, digits) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (16, digits),
        Some(("0o", digits)) => (8, digits),
        Some(("0b", digits)) => (2, digits),
        _ => (10, unsigned.as_str()),
    };
    if !digits.starts_with(|first: char| first.is_digit(radix)) {
        return None;
    }
    let magnitude = u128::from_str_radix(&digits.replace('_', ""), radix).ok()?;
    Some(Number { negative: negative && magnitude != 0, magnitude })
}

pub fn index(text: &str) -> Option<usize> {
    number(text.trim()).filter(|number| !number.negative)?.magnitude.try_into().ok()
}

/// Whether it is meant as an IPv4 address, and not as IPv6 or as bytes.
pub fn is_dotted(text: &str) -> bool {
    text.contains('.') && !text.contains(':')
}

pub fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// An IPv4, MAC or IPv6 address, as it is on the wire.
pub fn address(text: &str) -> Option<Vec<u8>> {
    let ipv4 = || text.parse().ok().map(|address: Ipv4Addr| address.octets().to_vec());
    let ipv6 = || text.parse().ok().map(|address: Ipv6Addr| address.octets().to_vec());
    separated_hex(text).filter(|mac| mac.len() == 6).or_else(ipv4).or_else(ipv6)
}

/// Bytes such as `de:ad:be:ef` or `de-ad-be-ef`.
pub fn separated_hex(text: &str) -> Option<Vec<u8>> {
    let groups = text.split([':', '-']).map(|group| hex_byte(group.as_bytes()));
    groups.collect::<Option<Vec<u8>>>().filter(|bytes| bytes.len() > 1)
}

/// Bytes such as `deadbeef` or `0xdeadbeef`, in the order written.
pub fn hex(text: &str) -> Option<Vec<u8>> {
    let digits = text.strip_prefix("0x").unwrap_or(text).replace(['_', ' '], "");
    let (pairs @ [_, ..], []) = digits.as_bytes().as_chunks::<2>() else { return None };
    pairs.iter().map(|pair| hex_byte(pair)).collect()
}

fn hex_byte(digits: &[u8]) -> Option<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16).map(|value| value as u8);
    match *digits {
        [low] => digit(low),
        [high, low] => Some(digit(high)? << 4 | digit(low)?),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_come_in_four_bases() {
        for text in ["255", "+255", "0xFF", "0o377", "0b1111_1111", "2_55", "0255"] {
            assert_eq!(number(text), Some(Number { negative: false, magnitude: 255 }), "{text}");
        }
        assert_eq!(number("-0x10"), Some(Number { negative: true, magnitude: 16 }));
        for text in ["", "-", "0x", "--1", "-+1", "_1", "1.5", "12a", "é"] {
            assert_eq!(number(text), None, "{text}");
        }
    }

    #[test]
    fn addresses_are_in_wire_order() {
        assert_eq!(address("192.0.2.1"), Some(vec![192, 0, 2, 1]));
        assert_eq!(address("2:0:0:a:B:ff"), Some(vec![2, 0, 0, 10, 11, 255]));
        assert_eq!(address("::1").map(|bytes| (bytes.len(), bytes[15])), Some((16, 1)));
        assert_eq!(address("192.0.2"), None);
    }
}
