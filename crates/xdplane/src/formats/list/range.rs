//! Ranges of addresses and of numbers, as text.

use std::borrow::Cow;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use xdplane_object::value::{Problem, words};

const DASHES: [char; 3] = ['-', '–', '—'];
/// What a column's title may have beside `start` or `end`.
const FILLERS: &str = "ip ipv4 ipv6 addr address range port host key index";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    Ipv4,
    Ipv6,
    Decimal,
    Hex,
}

/// Both ends belong to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Range {
    pub first: u128,
    pub last: u128,
    pub notation: Notation,
}

impl Range {
    /// `None` if the text does not look like `first-last`.
    pub fn parse(text: &str) -> Option<Result<Self, Problem>> {
        let (start, end) = text.split_once(DASHES)?;
        let (start, end) = (start.trim(), end.trim());
        let (first, notation) = point(start)?;
        let is_number = |notation| matches!(notation, Notation::Decimal | Notation::Hex);
        let is_alike = |other| other == notation || is_number(other) && is_number(notation);
        Some(match point(end).filter(|&(_, other)| is_alike(other)) {
            Some((last, _)) if first <= last => Ok(Self { first, last, notation }),
            Some(_) => Err(format!("the range `{text}` ends before it starts")),
            None if is_number(notation) => return None,
            None => Err(format!("the range `{text}` must end in a whole address of its family")),
        })
    }

    /// The addresses of a prefix, for a map that is no trie.
    pub fn of_prefix(text: &str) -> Option<Result<Self, Problem>> {
        let (address, length) = text.split_once('/')?;
        let address: IpAddr = address.parse().ok()?;
        let from_mask = || ipnet::ip_mask_to_prefix(length.parse().ok()?).ok();
        let prefix = length.parse().ok().or_else(from_mask);
        Some(match prefix.and_then(|length| IpNet::new(address, length).ok()) {
            None => Err(format!("`{length}` is not a prefix length for {address}")),
            Some(prefix) if prefix.network() != address => Err(format!(
                "`{text}` has host bits, so it may be cut short; write the address alone, or the \
                 prefix {}",
                prefix.trunc()
            )),
            Some(prefix) => {
                let (first, notation) = of_address(address);
                Ok(Self { first, last: of_address(prefix.broadcast()).0, notation })
            }
        })
    }

    pub fn is_of_addresses(self) -> bool {
        matches!(self.notation, Notation::Ipv4 | Notation::Ipv6)
    }

    pub fn len(self) -> u128 {
        (self.last - self.first).saturating_add(1)
    }

    /// A member, as the map's types read it.
    pub fn text(self, member: u128) -> String {
        match self.notation {
            Notation::Ipv4 => Ipv4Addr::from(member as u32).to_string(),
            Notation::Ipv6 => Ipv6Addr::from(member).to_string(),
            // Without a type, digits alone could be bytes in hex.
            Notation::Decimal => format!("+{member}"),
            Notation::Hex => format!("{member:#x}"),
        }
    }

    /// The fewest prefixes that cover exactly these addresses.
    pub fn prefixes(self) -> impl Iterator<Item = String> {
        let width = if self.notation == Notation::Ipv4 { 32 } else { 128 };
        let mut next = Some(self.first);
        std::iter::from_fn(move || {
            let first = next?;
            let fitting = (self.last - first).checked_add(1).map_or(128, u128::ilog2);
            let host_bits = first.trailing_zeros().min(fitting);
            let after = 1_u128.checked_shl(host_bits).and_then(|size| first.checked_add(size));
            next = after.filter(|&after| after <= self.last);
            Some(format!("{}/{}", self.text(first), width - host_bits))
        })
    }
}

fn point(text: &str) -> Option<(u128, Notation)> {
    if let Some(digits) = text.strip_prefix("0x") {
        return Some((u128::from_str_radix(digits, 16).ok()?, Notation::Hex));
    }
    let number = || text.replace('_', "").parse().ok().map(|number| (number, Notation::Decimal));
    text.parse().ok().map(of_address).or_else(number)
}

fn of_address(address: IpAddr) -> (u128, Notation) {
    match address {
        IpAddr::V4(address) => (address.to_bits().into(), Notation::Ipv4),
        IpAddr::V6(address) => (address.to_bits(), Notation::Ipv6),
    }
}

/// Makes one word of `first - last`. In `5 -7` the dash is a sign.
pub(super) fn tighten(line: &str) -> Cow<'_, str> {
    if line.is_ascii() && !line.contains('-') {
        return line.into();
    }
    let is_break = |letter: char| letter.is_whitespace() || ",;={}".contains(letter);
    let mut dashes = words::outside(line).filter(|(_, letter)| DASHES.contains(letter));
    let tight = dashes.find_map(|(at, dash)| {
        let (before, after) = (&line[..at], &line[at + dash.len_utf8()..]);
        let (left, right) = (before.trim_end(), after.trim_start());
        let (start, end) = (left.rsplit(is_break).next()?, right.split(is_break).next()?);
        let is_spaced =
            right.len() < after.len() || left.len() < before.len() && end.parse::<IpAddr>().is_ok();
        (is_spaced && point(start).is_some() && !end.is_empty()).then(|| format!("{left}-{right}"))
    });
    tight.map_or(line.into(), Cow::Owned)
}

/// Which two titles, such as `start_ip` and `end_ip`, head the ends of a range. `from` and `to` may
/// as well head a key and its value.
pub(super) fn ends(titles: &[&str], takes_from_to: bool) -> Option<(usize, usize)> {
    let core = |title: &str| {
        let title = title.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        let mut fillers: Vec<_> = FILLERS.split(' ').collect();
        fillers.sort_by_key(|filler| usize::MAX - filler.len());
        fillers.iter().fold(title, |title, filler| title.replace(filler, ""))
    };
    let pairs = [("start", "end"), ("first", "last"), ("begin", "end"), ("start", "stop")];
    let find = |word| titles.iter().position(|title| core(title) == word);
    let mut pairs = pairs.into_iter().chain(takes_from_to.then_some(("from", "to")));
    pairs.find_map(|(start, end)| find(start).zip(find(end)))
}
