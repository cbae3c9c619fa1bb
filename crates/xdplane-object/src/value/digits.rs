//! Appends numbers and addresses as ASCII text. `std::fmt` takes several times as long.

use std::net::Ipv6Addr;

/// A number in decimal.
#[inline]
pub fn decimal(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Two digits for each byte.
#[inline]
pub fn hex(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    for (pair, &byte) in out[start..].as_chunks_mut().0.iter_mut().zip(bytes) {
        *pair = hex_pair(byte);
    }
}

/// With arithmetic and not a table, so that a loop over it becomes vector instructions.
#[inline]
fn hex_pair(byte: u8) -> [u8; 2] {
    let nibbles = (u16::from(byte) >> 4 | u16::from(byte) << 8) & 0x0f0f;
    let letters = (nibbles + 0x0606) >> 4 & 0x0101;
    (nibbles + 0x3030 + letters * u16::from(b'a' - b'9' - 1)).to_le_bytes()
}

/// As in `02:00:5e`.
pub(super) fn with_colons(bytes: &[u8], out: &mut Vec<u8>) {
    for [high, low] in bytes.iter().map(|&byte| hex_pair(byte)) {
        out.extend_from_slice(&[high, low, b':']);
    }
    out.truncate(out.len() - usize::from(!bytes.is_empty()));
}

/// Bytes in a form that cannot be taken for a number.
pub(super) fn opaque(bytes: &[u8], out: &mut Vec<u8>) {
    match bytes.len() {
        1 => prefixed_hex(bytes, out),
        2 | 4 | 8 => with_colons(bytes, out),
        _ => hex(bytes, out),
    }
}

/// Bytes in the form that stands for all of a struct or an array.
pub(super) fn prefixed_hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"0x");
    hex(bytes, out);
}

/// For each byte, its digits and a dot, and how many characters those are.
static OCTETS: [([u8; 4], u8); 256] = {
    let (mut all, mut octet) = ([([0; 4], 0); 256], 0);
    while octet < all.len() {
        let number = octet as u8;
        let text = [b'0' + number / 100, b'0' + number / 10 % 10, b'0' + number % 10, b'.'];
        let zeroes = (number < 100) as u8 + (number < 10) as u8;
        all[octet] = ((u32::from_le_bytes(text) >> (8 * zeroes)).to_le_bytes(), 4 - zeroes);
        octet += 1;
    }
    all
};

pub(super) fn ipv4(address: [u8; 4], out: &mut Vec<u8>) {
    let mut end = out.len();
    out.extend_from_slice(&[0; 16]);
    for (text, len) in address.map(|octet| OCTETS[usize::from(octet)]) {
        out[end..end + 4].copy_from_slice(&text);
        end += usize::from(len);
    }
    out.truncate(end - 1);
}

/// As RFC 5952 has it: the first of the longest runs of zeroes is left out.
pub(super) fn ipv6(address: Ipv6Addr, out: &mut Vec<u8>) {
    if let Some(mapped) = address.to_ipv4_mapped() {
        out.extend_from_slice(b"::ffff:");
        return ipv4(mapped.octets(), out);
    }
    let (groups, mut gap, mut run) = (address.segments(), 0..0, 0);
    for (end, &group) in (1..).zip(&groups) {
        run = if group == 0 { run + 1 } else { 0 };
        if run > gap.len().max(1) {
            gap = end - run..end;
        }
    }
    for (index, &group) in groups.iter().enumerate() {
        if !gap.contains(&index) {
            let ([a, b], [c, d]) = (hex_pair((group >> 8) as u8), hex_pair(group as u8));
            let zeroes = (group | 1).leading_zeros() / 4;
            let text = u64::from_le_bytes([a, b, c, d, b':', 0, 0, 0]) >> (8 * zeroes);
            out.extend_from_slice(&text.to_le_bytes());
            out.truncate(out.len() - 3 - zeroes as usize - usize::from(index == 7));
        } else if index == gap.start {
            out.extend_from_slice(if index == 0 { b"::" } else { b":" });
        }
    }
}

/// What `write` appends, which must be UTF-8.
pub(super) fn string(write: impl FnOnce(&mut Vec<u8>)) -> String {
    let mut text = Vec::with_capacity(64);
    write(&mut text);
    String::from_utf8(text).expect("only whole strings are written")
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn the_text_is_that_of_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for byte in 0..=255 {
            let octets = [byte, random.u8(..), byte / 16, !byte];
            assert_eq!(string(|out| ipv4(octets, out)), Ipv4Addr::from(octets).to_string());
            assert_eq!(string(|out| hex(&octets, out)), ::hex::encode(octets));
            for _ in 0..20 {
                let groups = std::array::from_fn(|at| match (byte >> at & 1, random.u32(..5)) {
                    (0, _) => 0,
                    (_, 4) => 0xffff,
                    (_, digits) => random.u16(..) >> (4 * digits),
                });
                let address = Ipv6Addr::from(groups as [u16; 8]);
                assert_eq!(string(|out| ipv6(address, out)), address.to_string());
            }
        }
    }
}
