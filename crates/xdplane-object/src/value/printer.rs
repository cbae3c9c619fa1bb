//! Walks a value, and chooses the parts to show and the form of each.

use std::net::Ipv6Addr;
use std::ops::Range;

use smallvec::SmallVec;

use super::family::FamilyHint;
use super::integer::{self, Bits, Class};
use super::output::{self, Output, Scalar, Shown};
use super::{Form, Layout, Member, Order, Part, Role, digits, prefix};

/// Roughly the bytes of JSON that a plain value may take. Unions of unions have no other bound.
const MAX_COST: usize = 1 << 20;
const COST_OF_A_PART: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// Every member, by its C type alone. The bytes may be too few.
    Plain,
    Json,
    Text,
    /// As `Text`, with the padding that is zero.
    Full,
}

/// How far the length of a trie's key has been shown.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PrefixLength {
    Unwanted,
    Wanted,
    Shown,
}

/// Each method that gives `None` has found something that text cannot say. Its caller then takes
/// back what has been put out.
pub(super) struct Printer<'a, O> {
    layout: &'a Layout,
    copies: &'a [u8],
    style: Style,
    out: &'a mut O,
    slash: PrefixLength,
    /// The bits that are set in some copy, and that no part has shown yet.
    pub unshown: SmallVec<[u8; 128]>,
    /// What is left of [`MAX_COST`].
    budget: usize,
    /// Where the latest record is, or what it holds if that is one member.
    core: Range<usize>,
}

/// A record that is being put out.
struct Record<'a> {
    part: Part<'a>,
    members: &'a [Member],
    /// The family of its addresses.
    hint: Option<FamilyHint>,
    shown: SmallVec<[Shown; 16]>,
    /// That of the latest member.
    core: Range<usize>,
}

impl<'a> Record<'a> {
    #[inline]
    fn member(&self, index: usize) -> Part<'a> {
        self.part.inner(&self.members[index].shape)
    }
}

impl<'a, O: Output> Printer<'a, O> {
    #[inline]
    pub fn new(layout: &'a Layout, copies: &'a [u8], style: Style, out: &'a mut O) -> Self {
        let (slash, unshown) = (PrefixLength::Unwanted, SmallVec::new());
        Self { layout, copies, style, out, slash, unshown, budget: MAX_COST, core: 0..0 }
    }

    /// Shows one part, or all of the value.
    pub fn show(&mut self, part: Part<'_>) -> Option<()> {
        if self.style != Style::Plain {
            self.note_bits();
        }
        self.part(part, None)
    }

    fn note_bits(&mut self) {
        let (first, others) = self.copies.split_at(self.layout.size().min(self.copies.len()));
        self.unshown.clear();
        self.unshown.extend_from_slice(first);
        for copy in others.chunks(first.len().max(1)) {
            self.unshown.iter_mut().zip(copy).for_each(|(all, byte)| *all |= byte);
        }
    }

    /// With a slash where the length ends in an address, and else with the length as a field.
    pub fn show_trie_key(&mut self) -> Option<()> {
        let (whole, start) = (self.layout.whole(), self.out.position());
        let mut attempt = |slash, length_bits| {
            self.out.truncate(start);
            self.note_bits();
            prefix::clear_host_bits(&mut self.unshown);
            self.unshown[..prefix::LENGTH].fill(length_bits);
            self.slash = slash;
            self.part(whole, None).map(|()| self.slash)
        };
        if attempt(PrefixLength::Wanted, 0) != Some(PrefixLength::Shown) {
            return attempt(PrefixLength::Unwanted, 0xff).map(drop);
        }
        // A key that is only a prefix needs no braces around it.
        if whole.count_columns() == 1 {
            self.out.unwrap(start, self.core.clone());
        }
        Some(())
    }

    /// The first copy that has something in `part`, for what does not add up.
    #[inline]
    fn first(&self, part: Part<'_>) -> &'a [u8] {
        if self.copies.len() <= self.layout.size() {
            return self.copies;
        }
        let mut copies = self.copies.chunks(self.layout.size().max(1));
        copies.find(|copy| !part.is_zero(copy)).unwrap_or(self.copies)
    }

    /// Always inlined, so that only records and arrays make calls.
    #[inline(always)]
    fn part(&mut self, mut part: Part<'_>, hint: Option<FamilyHint>) -> Option<()> {
        if self.style == Style::Plain {
            self.copies.get(part.start..)?;
            self.spend(COST_OF_A_PART)?;
            part = part.plain();
        }
        match &part.shape.form {
            Form::Struct(members) => self.record(part, members, hint),
            Form::Array(_) => self.array(part, hint),
            _ if self.style == Style::Plain => {
                let bytes = self.copies.get(part.range())?;
                self.plain_scalar(integer::decode(self.layout.btf.as_ref()?, part, bytes)?)
            }
            Form::Prefix { address, version } => self.prefix(part, address, *version),
            form => {
                if self.copies.len() > self.layout.size() && self.layout.adds_up(part) {
                    self.total(part)?;
                } else {
                    let bytes = &self.first(part)[part.range()];
                    scalar((self.layout, self.style), part, form, bytes, self.out)?;
                }
                part.clear(&mut self.unshown);
                Some(())
            }
        }
    }

    #[inline]
    fn spend(&mut self, cost: usize) -> Option<()> {
        let left = self.budget.checked_sub(cost);
        self.budget = left.unwrap_or(0);
        left.map(drop)
    }

    #[inline(always)]
    fn plain_scalar(&mut self, scalar: Scalar<'_>) -> Option<()> {
        match scalar {
            Scalar::String(text) => self.spend(text.len())?,
            Scalar::Wide(number) => self.spend(3 + (number | 1).ilog2() as usize / 4)?,
            _ => {}
        }
        self.out.scalar(scalar);
        Some(())
    }

    fn total(&mut self, part: Part<'_>) -> Option<()> {
        let copies = self.copies.chunks(self.layout.size());
        let numbers = copies.map(|copy| self.layout.integer(part, &copy[part.range()]));
        self.out.scalar(Scalar::integer(numbers.sum::<Option<_>>()?));
        Some(())
    }

    fn array(&mut self, part: Part<'_>, hint: Option<FamilyHint>) -> Option<()> {
        let (copies, start) = (self.copies, self.out.position());
        if self.style == Style::Plain && self.layout.has_characters(part) {
            let own = &copies[part.start..part.range().end.min(copies.len())];
            let text = String::from_utf8_lossy(own.split(|&byte| byte == 0).next()?);
            return self.plain_scalar(Scalar::String(&text));
        }
        self.out.open(b'[');
        for element in part.elements().take_while(|it| it.range().end <= copies.len()) {
            self.part(element, hint)?;
            self.out.end_item();
        }
        self.out.close_array(start);
        Some(())
    }

    fn record(
        &mut self,
        part: Part<'_>,
        members: &[Member],
        hint: Option<FamilyHint>,
    ) -> Option<()> {
        let start = self.out.position();
        let record = &mut Record { part, members, hint, shown: SmallVec::new(), core: 0..0 };
        self.out.open(b'{');
        if self.style == Style::Plain {
            for (index, member) in members.iter().enumerate() {
                self.spend(member.name.len())?;
                self.member(record, index)?;
            }
        } else {
            self.columns(record)?;
            if record.shown.len() < members.len() {
                self.other_members(record)?;
            }
            if !record.shown.is_sorted_by_key(|it| it.index) {
                record.shown.sort_by_key(|it| it.index);
            }
        }
        self.out.close_record(start, members, &record.shown);
        self.core =
            if record.shown.len() == 1 { record.core.clone() } else { start..self.out.position() };
        Some(())
    }

    /// It takes back its own output if it fails. In the plain style, such a member is null.
    #[inline(always)]
    fn member(&mut self, record: &mut Record<'_>, index: usize) -> Option<()> {
        let (part, start) = (record.member(index), self.out.position());
        self.out.start_member(&record.members[index]);
        let value = self.out.position();
        if self.part(part, record.hint).is_none() {
            if self.style != Style::Plain {
                self.out.truncate(start);
                return None;
            }
            self.out.truncate(value);
            self.out.scalar(Scalar::Null);
        }
        record.core = match part.shape.form {
            Form::Struct(_) => self.core.clone(),
            _ => value..self.out.position(),
        };
        self.out.end_item();
        record.shown.push(Shown { index, span: start..self.out.position() });
        Some(())
    }

    /// Shows the members that are always shown, or those that hold IPv4 in their place.
    #[inline]
    fn columns(&mut self, record: &mut Record<'_>) -> Option<()> {
        let members = record.members;
        if let Some(tag) =
            (0..members.len()).map(|at| record.member(at)).find(|it| it.tells_family())
        {
            record.hint = self.layout.family_hint(tag, &self.first(tag)[tag.range()]);
        }
        let has_ipv4 = members.iter().any(|member| matches!(member.role, Role::Ipv4(_)));
        for (index, member) in members.iter().enumerate() {
            let is_wanted = matches!(
                (member.role, self.style),
                (Role::Column, _) | (Role::Padding, Style::Full)
            );
            if is_wanted
                && self.slash != PrefixLength::Shown
                && !(has_ipv4 && self.ipv4_in_place_of(record, index))
            {
                self.member(record, index)?;
            }
        }
        Some(())
    }

    /// Returns whether the member is better shown as IPv4, which it then has been.
    #[inline(never)]
    fn ipv4_in_place_of(&mut self, record: &mut Record<'_>, wide: usize) -> bool {
        let (members, part) = (record.members, record.member(wide));
        let narrow = (0..members.len()).filter(|&at| members[at].role == Role::Ipv4(wide));
        let ranges: SmallVec<[_; 4]> = narrow.clone().map(|at| record.member(at).range()).collect();
        let is_ipv4 = self.layout.is_ipv4(self.first(part), part.range(), &ranges, record.hint);
        for index in narrow.filter(|_| is_ipv4) {
            if self.slash != PrefixLength::Shown {
                self.member(record, index);
            }
        }
        is_ipv4
    }

    /// Shows any further member that has bits which are yet to be shown, the narrowest first.
    #[inline(never)]
    fn other_members(&mut self, record: &mut Record<'_>) -> Option<()> {
        let mut others = SmallVec::<[usize; 8]>::new();
        others.extend(
            (0..record.members.len()).filter(|&at| !record.member(at).is_zero(&self.unshown)),
        );
        if others.is_empty() {
            return Some(());
        }
        record.shown.sort_by_key(|it| it.index);
        others.retain(|at| record.shown.binary_search_by_key(at, |it| it.index).is_err());
        others.sort_by_key(|&at| record.member(at).range().len());
        for index in others {
            if !record.member(index).is_zero(&self.unshown) {
                self.member(record, index)?;
            }
        }
        Some(())
    }

    fn prefix(&mut self, part: Part<'_>, form: &Form, version: Option<usize>) -> Option<()> {
        let (mut range, mut form) = (part.range(), form);
        match version.map(|at| (at, self.copies[at])) {
            Some((at, 4)) if range.len() >= 4 => {
                (range.end, form, self.unshown[at]) = (range.start + 4, &Form::Ipv4(None), 0);
            }
            Some((at, 6)) if range.len() == 16 => self.unshown[at] = 0,
            Some(_) => return None,
            None => {}
        }
        let (bytes, context) = (&self.copies[range.clone()], (self.layout, self.style));
        let length =
            prefix::stored_length(self.copies).checked_sub((part.start - prefix::LENGTH) * 8);
        let goes_on = || {
            let is_next =
                |(_, next): &(String, Part<'_>)| next.start == range.end && next.shape.form.is_ip();
            range.end < self.layout.size() && self.layout.whole().columns().iter().any(is_next)
        };
        let ends_here =
            |&bits: &usize| bits < bytes.len() * 8 || bits == bytes.len() * 8 && !goes_on();
        let length = length.filter(|bits| self.slash == PrefixLength::Wanted && ends_here(bits));
        let mut text = Vec::with_capacity(64);
        match length {
            Some(_) => scalar(context, part, form, bytes, &mut output::text(&mut text))?,
            None => scalar(context, part, form, bytes, self.out)?,
        }
        match part.bitfield() {
            Some(_) => part.clear(&mut self.unshown),
            None => self.unshown[range].fill(0),
        }
        let Some(length) = length else { return Some(()) };
        self.layout.prefix_address(part.shape, bytes, length)?;
        let is_mapped = matches!(form, Form::Ip) && !text.contains(&b':');
        self.slash = PrefixLength::Shown;
        text.push(b'/');
        digits::decimal(length.checked_sub(if is_mapped { 96 } else { 0 })?, &mut text);
        self.out.scalar(Scalar::String(str::from_utf8(&text).ok()?));
        Some(())
    }
}

/// Shows a part that has no parts, in the byte order that the program has it in.
#[inline(always)]
fn scalar(
    context @ (layout, _): (&Layout, Style),
    part: Part<'_>,
    form: &Form,
    stored: &[u8],
    out: &mut impl Output,
) -> Option<()> {
    match (form, &part.shape.order) {
        (Form::Typed { .. }, Order::Declared) => typed(layout, part, stored, out),
        (Form::Hex, _) | (_, Order::Declared) => in_form(context, part, form, stored, out),
        (_, Order::Mixed(_)) => {
            out.scalar(Scalar::String(&layout.plain_hex(form, stored)));
            Some(())
        }
        (_, Order::Inferred(_)) => {
            let mut bytes = SmallVec::<[u8; 16]>::from_slice(stored);
            layout.reorder(part.shape, form.is_ip(), &mut bytes);
            in_form(context, part, form, &bytes, out)
        }
    }
}

fn in_form(
    (layout, style): (&Layout, Style),
    part: Part<'_>,
    form: &Form,
    bytes: &[u8],
    out: &mut impl Output,
) -> Option<()> {
    match form {
        Form::Typed { .. } => typed(layout, part, bytes, out)?,
        Form::Number { .. } | Form::Interface => {
            out.scalar(Scalar::integer(layout.integer(part, bytes)?));
        }
        Form::Ipv4(_) => {
            let address = bytes.try_into().ok()?;
            out.word(|text| digits::ipv4(address, text));
        }
        Form::Ipv6 | Form::Ip => {
            let address = Ipv6Addr::from(<[u8; 16]>::try_from(bytes).ok()?);
            match address.to_ipv4_mapped().filter(|_| matches!(form, Form::Ip)) {
                Some(mapped) => out.word(|text| digits::ipv4(mapped.octets(), text)),
                None => out.word(|text| digits::ipv6(address, text)),
            }
        }
        Form::Mac => out.word(|text| digits::with_colons(bytes, text)),
        Form::Text => characters(style, bytes, out),
        _ => out.word(|text| digits::opaque(bytes, text)),
    }
    Some(())
}

/// A NaN, or a `bool` that is neither true nor false, shows as its bits.
#[inline(always)]
fn typed(layout: &Layout, part: Part<'_>, bytes: &[u8], out: &mut impl Output) -> Option<()> {
    let scalar = integer::decode(layout.btf.as_ref()?, part, bytes)?;
    let is_flag = || matches!(part.shape.form.bare(), Form::Typed { encoding, .. } if encoding.class == Class::Boolean);
    match scalar {
        Scalar::Null => as_bits(part, bytes, out)?,
        Scalar::Signed(_) | Scalar::Unsigned(_) if is_flag() => as_bits(part, bytes, out)?,
        _ => out.scalar(scalar),
    }
    Some(())
}

#[cold]
fn as_bits(part: Part<'_>, bytes: &[u8], out: &mut impl Output) -> Option<()> {
    let bits = Bits::of(part)?.get(bytes).to_be_bytes();
    out.word(|text| digits::prefixed_hex(&bits[bits.len() - bytes.len()..], text));
    Some(())
}

fn characters(style: Style, bytes: &[u8], out: &mut impl Output) {
    let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    let is_plain = |text: &&str| !text.contains(|c: char| c.is_control() || c == '"');
    match str::from_utf8(&bytes[..end]).ok().filter(is_plain) {
        Some(text) if style == Style::Json => out.scalar(Scalar::String(text)),
        Some(text) => out.scalar(Scalar::String(&format!("\"{text}\""))),
        None => out.word(|text| digits::prefixed_hex(bytes, text)),
    }
}
