//! Unions that hold an address of either family, and which of the two is in use.
//!
//! The choice only decides how the bytes are shown. Either text reads back as the same bytes.

use std::ops::Range;

use super::output::Scalar;
use super::part::Columns;
use super::shape::Family;
use super::words::{self, Word};
use super::{Form, Layout, Member, Part, Problem, Role, Shape, integer, names, prefix};

/// What the field beside a union says.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FamilyHint {
    Ipv4,
    LikelyIpv4,
    Ipv6,
}

fn columns(shape: &Shape) -> Vec<Part<'_>> {
    Part { start: shape.range.start, shape }.columns().into_iter().map(|(_, part)| part).collect()
}

fn is_ipv6(part: &Part<'_>) -> bool {
    matches!(part.shape.form.bare(), Form::Ipv6)
}

/// Beside an address of the other family, a digit in the name is enough to make it one.
fn upgrade(shape: &mut Shape, name: &str, (digit, size): (char, usize)) {
    let is_named =
        (names::has_version(name, digit) || names::is_address(name)) && !names::is_padding(name);
    let (has_size, id) = (shape.range.len() == size, shape.id);
    match &mut shape.form {
        Form::Struct(members) if is_named => {
            let has_exclusive_access =
                members.iter().filter(|it| it.role == Role::Column).count() == 1;
            for member in members.iter_mut().filter(|it| it.role == Role::Column) {
                let name = if has_exclusive_access { name } else { &member.name };
                upgrade(&mut member.shape, name, (digit, size));
            }
        }
        Form::Typed { bits: 0, .. } | Form::Array(_) | Form::Hex if is_named && has_size => {
            shape.refine(if size == 4 { Form::Ipv4(id) } else { Form::Ipv6 });
        }
        _ => {}
    }
}

/// Finds the members that hold IPv4 in the bytes of one that holds IPv6, and counts the latter.
pub(super) fn pair_up(members: &mut [Member]) -> usize {
    const MAX_MEMBERS: usize = 256;
    if members.len() > MAX_MEMBERS || members.iter().all(|member| member.role != Role::Hidden) {
        return 0;
    }
    (0..members.len()).filter(|&wide| pair(members, wide).is_some()).count()
}

fn pair(members: &mut [Member], wide: usize) -> Option<()> {
    let Member { name, shape, role: Role::Column, .. } = &members[wide] else { return None };
    let (range, mut found) = (shape.range.clone(), Vec::<(usize, Shape)>::new());
    for (index, Member { name, shape, role, .. }) in members.iter().enumerate() {
        let is_free =
            found.last().map_or(range.start, |(_, last)| last.range.end) <= shape.range.start;
        if range.len() >= 16 && *role == Role::Hidden && is_free && shape.range.end <= range.end {
            let mut shape = shape.clone();
            upgrade(&mut shape, name, ('4', 4));
            let has_ipv4 = |part: &Part<'_>| matches!(part.shape.form, Form::Ipv4(_));
            if columns(&shape).iter().any(has_ipv4)
                && !columns(&shape).iter().any(is_ipv6)
                && !names::is_padding(name)
            {
                found.push((index, shape));
            }
        }
    }
    let narrow: Vec<_> = found.iter().flat_map(|(_, shape)| columns(shape)).collect();
    // The four words of an IPv6 address are no IPv4 addresses.
    let used: usize = narrow.iter().map(|part| part.range().len()).sum();
    if found.is_empty() || used == range.len() {
        return None;
    }
    let mut shape = shape.clone();
    upgrade(&mut shape, name, ('6', 16));
    let only = match (&columns(&shape)[..], &narrow[..]) {
        (wide, _) if !wide.iter().any(is_ipv6) => return None,
        ([wide], [narrow]) => narrow.start.checked_sub(wide.start).filter(|&at| at <= 12),
        _ => None,
    };
    if let Some(at) = only {
        sole_column(&mut shape).family = Family::Ipv4At(at);
    }
    members[wide].shape = shape;
    for (index, shape) in found {
        (members[index].shape, members[index].role) = (shape, Role::Ipv4(wide));
    }
    Some(())
}

fn sole_column(shape: &mut Shape) -> &mut Shape {
    let members = Part { start: 0, shape }.members();
    match (members.iter().position(|member| member.role == Role::Column), shape) {
        (Some(at), Shape { form: Form::Struct(members), .. }) => {
            sole_column(&mut members[at].shape)
        }
        (_, shape) => shape,
    }
}

pub(super) fn mark_tag(Member { name, shape, role, .. }: &mut Member) {
    if *role == Role::Column && matches!(shape.form, Form::Typed { .. }) {
        let flag = names::family_flag(name).map(|is_ipv6| Family::Flag { is_ipv6 });
        shape.family =
            flag.or(names::is_family(name).then_some(Family::Tag)).unwrap_or(shape.family);
    }
}

impl Part<'_> {
    #[inline]
    pub(super) fn tells_family(self) -> bool {
        matches!(self.shape.family, Family::Tag | Family::Flag { .. })
    }
}

impl Layout {
    /// Programs number the families as they like: 2 is `AF_INET`, and in one byte Cilium's IPv6.
    pub(super) fn family_hint(&self, tag: Part<'_>, bytes: &[u8]) -> Option<FamilyHint> {
        let number = self.integer(tag, bytes)?;
        if let Family::Flag { is_ipv6 } = tag.shape.family {
            return Some(if is_ipv6 == (number != 0) {
                FamilyHint::Ipv6
            } else {
                FamilyHint::Ipv4
            });
        }
        match (integer::decode(self.btf.as_ref()?, tag.plain(), bytes)?, number) {
            (Scalar::String(name), _) if name.contains('6') => Some(FamilyHint::Ipv6),
            (Scalar::String(name), _) if name.contains('4') || name.ends_with("INET") => {
                Some(FamilyHint::Ipv4)
            }
            (_, 6 | 10) => Some(FamilyHint::Ipv6),
            (_, 4) => Some(FamilyHint::Ipv4),
            (_, 2) if bytes.len() > 1 => Some(FamilyHint::Ipv4),
            (_, 1) => Some(FamilyHint::LikelyIpv4),
            _ => None,
        }
    }

    /// Whether the bytes `wide` of `value` are better shown as the IPv4 members at `narrow`.
    pub(super) fn is_ipv4(
        &self,
        value: &[u8],
        wide: Range<usize>,
        narrow: &[Range<usize>],
        hint: Option<FamilyHint>,
    ) -> bool {
        let (Some(first), Some(last)) = (narrow.first(), narrow.last()) else { return false };
        let is_unused = |at: usize| value[at] == 0 || narrow.iter().any(|it| it.contains(&at));
        let ends_at =
            self.unfolded.as_ref().map(|_| prefix::stored_length(value) + 8 * prefix::LENGTH);
        let is_prefix = ends_at.is_some_and(|bit| bit <= wide.end * 8);
        let is_long = is_prefix && ends_at > Some(last.end * 8);
        // Only a prefix ends in so many zeroes, and few blocks of IPv6 are in use.
        let looks_like_ipv6 = match value[first.clone()] {
            [0x20, 0x01, ..] | [0xfc..=0xfe, ..] | [0xff, ..=0xfe, ..] => true,
            [0x20 | 0x24 | 0x26 | 0x28 | 0x2a | 0x2c, ..0x40, ..] => is_prefix,
            [0, 0, 0, _] => true,
            _ => false,
        };
        match hint {
            Some(FamilyHint::Ipv4) => true,
            Some(FamilyHint::Ipv6) => false,
            Some(FamilyHint::LikelyIpv4) => wide.into_iter().all(is_unused),
            None => wide.into_iter().all(is_unused) && !is_long && !looks_like_ipv6,
        }
    }
}

/// A key with an address and a family of zero would load, and match nothing.
pub(super) fn check_given(
    record: Part<'_>,
    columns: &Columns<'_>,
    words: &[Word<'_>],
) -> Result<(), Problem> {
    let Some((tag, tag_part)) = columns.iter().find(|(_, part)| part.tells_family()) else {
        return Ok(());
    };
    let parts = words.iter().enumerate().map(|(index, word)| match word.name {
        Some(path) => record.follow(path),
        None => columns.get(index).map(|(_, part)| *part),
    });
    let is_address = |word: &&Word<'_>| word.text.contains(['.', ':']);
    let gives_tag = |(part, word): (Option<Part<'_>>, &Word<'_>)| {
        part.is_some_and(|part| {
            part.range().contains(&tag_part.start) && (!part.tells_family() || !is_address(&word))
        })
    };
    let Some(word) = words.iter().find(is_address) else { return Ok(()) };
    let address = columns.iter().find(|(_, part)| part.shape.form.is_ip());
    let is_past_prefix = address.is_some_and(|(_, part)| part.start < tag_part.start)
        && words.iter().any(|word| word.text.contains('/'));
    if is_past_prefix || parts.zip(words).any(gives_tag) {
        return Ok(());
    }
    let (text, is_ipv6) = (words::unquote(word.text), word.text.contains(':'));
    let ipv4 = record.members().iter().find(|it| !is_ipv6 && matches!(it.role, Role::Ipv4(_)));
    let name = word.name.or(ipv4.map(|it| &*it.name)).or(address.map(|(path, _)| &**path));
    Err(format!(
        "`{tag}` is missing; write {{{tag}=N, {}={text}}}, with the program's number for IPv{}",
        name.unwrap_or("address"),
        if is_ipv6 { 6 } else { 4 }
    ))
}
