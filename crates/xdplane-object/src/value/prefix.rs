//! A trie's key, a length and then data, written as `address/length`.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

use super::shape::{Form, Member, Role, Shape};
use super::{Problem, words};

/// The bytes of the length, with which every key starts.
pub const LENGTH: usize = 4;
/// The length of a key that is being read, until its text gives one.
pub const UNSET: [u8; LENGTH] = [0xff; LENGTH];
/// A member of this name before a 16-byte address lets one trie hold both families.
const VERSION: &str = "ip_version";

/// The key as a record that starts with its length, whatever type it was declared with.
pub fn with_length(shape: Shape) -> Shape {
    if let Form::Record(members) = &shape.form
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

pub fn length_then(form: Form, size: usize) -> Form {
    let member = |name: &str, range, form| Member {
        name: name.into(),
        shape: Shape::new(range, form),
        role: Role::Column,
    };
    let length = Form::Number { signed: false, network_order: false };
    Form::Record(vec![
        member("prefixlen", 0..LENGTH, length),
        member("address", LENGTH..LENGTH + size, form),
    ])
}

/// Hides the length, and makes the last column carry it.
pub fn fold(mut shape: Shape) -> Shape {
    if let Form::Record(members) = &mut shape.form {
        members[0].role = Role::Hidden;
        let last = members.iter().rposition(|member| member.role == Role::Column).unwrap_or(0);
        let (before, rest) = members.split_at_mut(last);
        let has_room = rest[0].shape.range.len() == 16;
        let version = before.iter_mut().find(|member| member.name == VERSION && has_room);
        let version = version.map(|member| {
            member.role = Role::Hidden;
            member.shape.range.start
        });
        mark(&mut rest[0].shape, version);
    }
    shape
}

fn mark(shape: &mut Shape, version: Option<usize>) {
    let size = shape.range.len();
    let address = match &mut shape.form {
        Form::Record(members) if version.is_none() => {
            // Any member of a union may be the one that the text names.
            let columns = members.iter().filter(|member| member.role == Role::Column);
            let last = columns.map(|member| member.shape.range.start).max();
            let ends = members.iter_mut().filter(|member| Some(member.shape.range.start) == last);
            return ends.for_each(|member| mark(&mut member.shape, None));
        }
        _ if version.is_some() => Form::Ipv6,
        // A trie compares bits in network order, so it has no use for a host's numbers.
        Form::Typed { bits: 0, .. } | Form::Ipv4(_) if size == 4 => Form::Ipv4(None),
        Form::List(_) | Form::Text => by_size(size),
        Form::Typed { bits: 0, .. } if size == 16 => Form::Ipv6,
        form => form.clone(),
    };
    shape.form = Form::Prefix { address: Box::new(address), version };
}

/// The number after the slash, or the bits in a mask such as `255.255.240.0`.
pub fn length(text: &str, most: usize) -> Result<usize, Problem> {
    let from_mask = || ipnet::ip_mask_to_prefix(text.parse::<IpAddr>().ok()?).ok().map(usize::from);
    let length = text.parse().ok().or_else(from_mask).filter(|&length| length <= most);
    length.ok_or_else(|| format!("`{text}` is not a prefix length from 0 to {most}"))
}

/// `198.51.100.0/24` that has lost its last digit would cover a quarter of all addresses.
pub fn check_not_cut(address: &str, length: usize) -> Result<(), Problem> {
    let prefix = address.parse().ok().and_then(|address| IpNet::new(address, length as u8).ok());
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
