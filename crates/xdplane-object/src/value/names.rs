//! What the name of a field says about it.
//!
//! A name only ever turns bytes into an address, which reads back as the same bytes. It never
//! decides the byte order of a number, where a wrong guess would change what a file means.

const ADDRESS: &str = "ip ips ipv4 ipv6 ip4 ip6 addr addrs address addresses saddr daddr sip dip \
                       vip srcip dstip gateway nexthop";
/// These are addresses only as a whole name: `src_port` is none.
const END_POINT: &str = "src dst source destination dest";
/// In a value, `ipv4` or `non_ip` is more likely a counter; these are not.
const SURE_ADDRESS: &str = "addr address saddr daddr srcip dstip gateway nexthop";
const OWNER: &str =
    "src dst source dest destination client server peer local remote target backend";
/// A map of such a name, with a key of 4 bytes.
const LIST: &str = "blocklist blacklist denylist allowlist whitelist blocked banned sources \
                    hosts clients attackers";
const MAC: &str = "mac smac dmac hwaddr lladdr ether eth";
const NUMBER: &str = "seq ack spi vni id idx index label len length mark cookie csum checksum \
                      count counter packets bytes flags num port ports proto protocol version is has";
const PADDING: &str = "pad padding reserved unused";

fn has_word(name: &str, known: &str) -> bool {
    let mut words = name.split('_');
    words.any(|word| known.split_whitespace().any(|known| known.eq_ignore_ascii_case(word)))
}

pub fn is_address(name: &str) -> bool {
    let is_end_point = !name.contains('_') && has_word(name, END_POINT);
    (is_end_point || has_word(name, ADDRESS)) && !has_word(name, NUMBER)
}

pub fn is_mac(name: &str) -> bool {
    has_word(name, MAC)
}

pub fn is_number(name: &str) -> bool {
    has_word(name, NUMBER)
}

/// Whether an unsigned integer of 4 bytes is an address.
pub fn is_ipv4(name: &str, is_key: bool) -> bool {
    let last = name.rsplit('_').next().unwrap_or(name);
    let is_sure = has_word(last, SURE_ADDRESS) || has_word(last, ADDRESS) && has_word(name, OWNER);
    is_sure || is_key && (is_address(name) || has_word(name, LIST))
}

/// Whether it is like `v4` or `saddr6`, and not like `p4`, the fourth word of an address.
pub fn has_version(name: &str, digit: char) -> bool {
    let stems = ["v", "ip", "in", "inet", "addr", "src", "dst"];
    name.split_once(digit).is_some_and(|(start, _)| stems.iter().any(|stem| start.ends_with(stem)))
}

/// Whether an integer beside a union of addresses says which of them is in use.
pub fn is_family(name: &str) -> bool {
    has_word(name, "family af ipver ipversion")
        || ["version", "ip_version", "ip_ver"].contains(&name)
}

/// For a flag such as `is_ipv6`, whether it is set for IPv6.
pub fn family_flag(name: &str) -> Option<bool> {
    match name.trim_start_matches("is_").trim_start_matches("ip").trim_start_matches('v') {
        "4" => Some(false),
        "6" => Some(true),
        _ => None,
    }
}

pub fn is_padding(name: &str) -> bool {
    let word = name.trim_matches(|letter: char| letter == '_' || letter.is_ascii_digit());
    PADDING.split(' ').any(|known| known == word)
}
