//! A trie's key, a length and then data, written as `address/length`.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;

use ipnet::IpNet;

use super::{Form, Layout, Member, Problem, Role, Shape, words};

/// The bytes of the length, with which every key starts.
pub const LENGTH: usize = 4;
/// A member of this name before a 16-byte address lets one trie hold both families.
const VERSION: &str = "ip_version";

impl Layout {
    /// The same bytes as the key of an LPM trie.
    pub fn into_trie_key(self) -> Self {
        let unfolded = with_length(self.shape);
        Self { shape: fold(unfolded.clone()), unfolded: Some(unfolded), ..self }
    }
}

/// The key as a record that starts with its length, whatever type it was declared with.
fn with_length(shape: Shape) -> Shape {
    if let Form::Struct(members) = &shape.form
        && let [length, rest @ ..] = &members[..]
        && length.shape.range == (0..LENGTH)
        && rest.iter().all(|member| member.shape.range.start >= LENGTH)
        && rest.iter().any(|member| member.role == Role::Column)
    {
        return shape;
    }
    let size = shape.range.len().saturating_sub(LENGTH);
    Shape { form: length_then(by_size(size), size), ..shape }
}

fn by_size(size: usize) -> Form {
    match size {
        4 => Form::Ipv4(None),
        16 => Form::Ipv6,
        _ => Form::Hex,
    }
}

pub(super) fn length_then(form: Form, size: usize) -> Form {
    let member = |name, range, form| Member::new(name, Shape::new(range, form), Role::Column);
    let length = Form::Number { signed: false, network_order: false };
    Form::record(vec![
        member("prefixlen", 0..LENGTH, length),
        member("address", LENGTH..LENGTH + size, form),
    ])
}

/// Hides the length, and lets each address and the last column carry it.
fn fold(mut shape: Shape) -> Shape {
    if let Form::Struct(members) = &mut shape.form {
        members[0].role = Role::Hidden;
        let last = members.iter().rposition(|member| member.role == Role::Column).unwrap_or(0);
        let (before, rest) = members.split_at_mut(last);
        let has_room = rest[0].shape.range.len() == 16;
        let version = before.iter_mut().find(|member| member.name == VERSION && has_room);
        let version = version.map(|member| {
            member.role = Role::Hidden;
            member.shape.range.start
        });
        mark(&mut shape, "", true, version, &mut false);
    }
    shape
}

/// Any member of a union may be the one that the text names. `follows_address` tells a port or a
/// mark after the address from an address that is declared as a number.
fn mark(
    shape: &mut Shape,
    name: &str,
    is_last: bool,
    version: Option<usize>,
    follows_address: &mut bool,
) {
    let (size, is_address) = (shape.range.len(), is_last && (!*follows_address || name == "data"));
    if let Some(plain) = shape.plain.as_mut().filter(|it| matches!(it.form, Form::Struct(_))) {
        mark(plain, name, is_last, version, &mut false);
    }
    let address = match &mut shape.form {
        Form::Struct(members) => {
            let columns = members.iter().filter(|member| member.role == Role::Column);
            let last = columns.map(|member| member.shape.range.start).max();
            for Member { name, shape, .. } in
                members.iter_mut().filter(|it| !it.shape.range.is_empty())
            {
                let is_last = is_last && Some(shape.range.start) == last;
                mark(shape, name, is_last, version.filter(|_| is_last), follows_address);
            }
            return;
        }
        form if !is_last && !form.is_ip() => return,
        _ if version.is_some() && size == 16 => Form::Ipv6,
        Form::Ipv4(_) if is_last => Form::Ipv4(None),
        // A trie compares bits in network order, so it has no use for a host's numbers.
        Form::Typed { bits: 0, .. } if is_address && matches!(size, 4 | 16) => by_size(size),
        Form::Array(_) | Form::Text => by_size(size),
        form => form.clone(),
    };
    *follows_address |= address.is_ip();
    shape.refine(Form::Prefix { address: Box::new(address), version });
}

/// What the text of a key has said about its length so far.
#[derive(Default)]
pub(super) struct Length {
    pub has_slash: bool,
    has_prefix: bool,
    /// It has set the length's own field.
    is_stated: bool,
    /// The size of the address that it has put right behind the length.
    address_len: usize,
    /// The end of the furthest part that it has set.
    end: usize,
    /// The length that a slash gave, if that ends within its part, and the part's end.
    cut: Option<(usize, usize)>,
}

impl Length {
    pub fn note(&mut self, written: Range<usize>) {
        self.is_stated |= written.start < LENGTH;
        self.end = self.end.max(written.end);
    }

    /// `unused` is how many of its bits come after the length behind a slash.
    pub fn note_prefix(&mut self, written: Range<usize>, unused: Option<usize>) {
        let cut = |bits| ((written.end - LENGTH) * 8 - bits, written.end);
        self.cut = self.cut.into_iter().chain(unused.filter(|&bits| bits > 0).map(cut)).min();
        if written.start == LENGTH {
            self.address_len = written.len();
        }
        (self.has_prefix, self.has_slash) = (true, self.has_slash || unused.is_some());
        self.note(written);
    }

    pub fn store(&self, key: &mut [u8]) -> Result<(), Problem> {
        let most = (key.len() - LENGTH) * 8;
        let length = match self.cut {
            Some((_, end)) if key[end..].iter().any(|&byte| byte != 0) => {
                return Err("a trie ignores the fields after a prefix; leave them out, or give \
                            the whole address"
                    .into());
            }
            Some((length, _)) => length,
            None if self.is_stated && !self.has_slash => {
                let (bytes, length) = (&key[LENGTH..][..self.address_len], stored_length(key));
                let ipv4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
                let address = ipv4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
                address.map_or(Ok(()), |address| check_not_cut(address, length))?;
                length
            }
            None if self.has_prefix => (self.end - LENGTH) * 8,
            None => return Err("it has no prefix".into()),
        };
        if length > most {
            return Err(format!("a prefix has up to {most} bits, not {length}"));
        }
        key[..LENGTH].copy_from_slice(&(length as u32).to_le_bytes());
        clear_host_bits(key);
        Ok(())
    }
}

/// The number after the slash, or the bits in a mask such as `255.255.240.0`.
pub fn length(text: &str, most: usize) -> Result<usize, Problem> {
    let from_mask = || ipnet::ip_mask_to_prefix(text.parse::<IpAddr>().ok()?).ok().map(usize::from);
    let length = text.parse().ok().or_else(from_mask).filter(|&length| length <= most);
    length.ok_or_else(|| format!("`{text}` is not a prefix length from 0 to {most}"))
}

/// `198.51.100.0/24` that has lost its last digit would cover a quarter of all addresses.
pub(super) fn check_not_cut(address: IpAddr, length: usize) -> Result<(), Problem> {
    let prefix = IpNet::new(address, length as u8).ok();
    let is_short = |net: &IpNet| length < if net.addr().is_ipv4() { 8 } else { 16 };
    match prefix.filter(|net| is_short(net) && net.trunc() != *net) {
        Some(net) => Err(format!(
            "`{net}` has host bits under so short a prefix that it seems cut off; write {} if \
             that is meant",
            net.trunc()
        )),
        None => Ok(()),
    }
}

/// Whether the text is like `255.255.240.0`.
pub fn is_mask(text: &str) -> bool {
    text.starts_with("255.")
        && text.parse::<Ipv4Addr>().is_ok_and(|mask| ipnet::ipv4_mask_to_prefix(mask).is_ok())
}

/// The prefix that a line such as `10.0.0.0,8` may mean.
pub fn in_two_columns(line: &str) -> Option<IpNet> {
    let [address, length, ..] = words::of(line)[..] else { return None };
    let address = words::unquote(address.text).parse().ok()?;
    let length = words::unquote(length.text).parse().ok().filter(|&length| length >= 8)?;
    IpNet::new(address, length).ok().filter(|prefix| prefix.network() == address)
}

/// In bits.
pub fn stored_length(key: &[u8]) -> usize {
    key.first_chunk().map_or(0, |&bytes| u32::from_le_bytes(bytes)) as usize
}

/// Clears the bits past the length, so that one prefix has one key.
pub fn clear_host_bits(key: &mut [u8]) {
    let length = stored_length(key);
    if let Some([partial, rest @ ..]) = key.get_mut(LENGTH + length / 8..) {
        *partial &= !(0xff >> (length % 8));
        rest.fill(0);
    }
}

/// Whether a lookup of `key` matches `prefix`, which is as large.
pub fn holds(prefix: &[u8], key: &[u8]) -> bool {
    let [mut start, mut own] = [[&prefix[..LENGTH], &key[LENGTH..]].concat(), prefix.to_vec()];
    clear_host_bits(&mut start);
    clear_host_bits(&mut own);
    stored_length(prefix) <= stored_length(key) && start == own
}
