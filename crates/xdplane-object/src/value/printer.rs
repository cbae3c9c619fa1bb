//! Chooses the parts of a value to show, and the text of each.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde_json::Value;

use super::family::FamilyHint;
use super::integer::{self, Bits};
use super::show::{all_bytes, flatten, hex, with_colons};
use super::{Form, Layout, Member, Order, Part, Role, prefix};
use crate::btf::Kind;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    Json,
    Text,
    Full,
}

/// How far the length of a trie's key has been shown.
#[derive(Clone, Copy, PartialEq, Eq)]
enum PrefixLength {
    Unwanted,
    Wanted,
    Shown,
}

pub(super) struct Printer<'a> {
    layout: &'a Layout,
    copies: &'a [u8],
    style: Style,
    slash: PrefixLength,
    /// The bits that are set in some copy, and that no part has shown yet.
    pub unshown: Vec<u8>,
}

impl<'a> Printer<'a> {
    pub fn new(layout: &'a Layout, copies: &'a [u8], style: Style) -> Self {
        let mut unshown = vec![0; layout.size()];
        for copy in copies.chunks(layout.size().max(1)) {
            unshown.iter_mut().zip(copy).for_each(|(all, byte)| *all |= byte);
        }
        Self { layout, copies, style, slash: PrefixLength::Unwanted, unshown }
    }

    /// With a slash where the length ends in an address, and else with the length as a field.
    pub fn trie_key(&mut self) -> Option<Value> {
        let whole = self.layout.whole();
        prefix::clear_host_bits(&mut self.unshown);
        let unshown = self.unshown.clone();
        self.unshown[..prefix::LENGTH].fill(0);
        self.slash = PrefixLength::Wanted;
        let Some(mut shown) = self.part(whole, None).filter(|_| self.slash == PrefixLength::Shown)
        else {
            (self.unshown, self.slash) = (unshown, PrefixLength::Unwanted);
            self.unshown[..prefix::LENGTH].fill(0xff);
            return self.part(whole, None);
        };
        // A key that is only a prefix needs no braces around it.
        let has_exclusive_access = whole.columns().len() == 1;
        while let Value::Object(members) = &mut shown
            && has_exclusive_access
            && members.len() == 1
        {
            shown = members.values_mut().next()?.take();
        }
        Some(shown)
    }

    fn each(&self, part: Part<'_>) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let range = part.range();
        self.copies.chunks(self.layout.size().max(1)).map(move |copy| &copy[range.clone()])
    }

    /// The first copy that has something in `part`, for what does not add up.
    fn first(&self, part: Part<'_>) -> &'a [u8] {
        let mut copies = self.copies.chunks(self.layout.size().max(1));
        copies.find(|copy| !part.is_zero(copy)).unwrap_or(self.copies)
    }

    /// `None` where text cannot say it. `hint` is the family that a record around it gives.
    pub fn part(&mut self, part: Part<'_>, hint: Option<FamilyHint>) -> Option<Value> {
        let shown = match &part.shape.form {
            Form::Struct(members) => return self.record(part, members, hint),
            Form::Array(_) => return part.elements().map(|it| self.part(it, hint)).collect(),
            Form::Prefix { address, version } => return self.prefix(part, address, *version),
            _ if self.copies.len() > self.layout.size() && self.layout.adds_up(part) => {
                let numbers = self.each(part).map(|bytes| self.layout.integer(part, bytes));
                integer::json_number(numbers.sum::<Option<_>>()?)
            }
            form => self.scalar(part, form, &self.first(part)[part.range()])?,
        };
        part.clear(&mut self.unshown);
        Some(shown)
    }

    fn record(
        &mut self,
        part: Part<'_>,
        members: &[Member],
        hint: Option<FamilyHint>,
    ) -> Option<Value> {
        let inner = |at: usize| part.inner(&members[at].shape);
        let tag = (0..members.len()).map(inner).find(|part| part.tells_family());
        let hint =
            tag.map_or(hint, |tag| self.layout.family_hint(tag, &self.first(tag)[tag.range()]));
        let has_ipv4 = members.iter().any(|member| matches!(member.role, Role::Ipv4(_)));
        let mut shown = vec![None; members.len()];
        for at in 0..members.len() {
            let role = members[at].role;
            let is_wanted =
                role == Role::Column || role == Role::Padding && self.style == Style::Full;
            if !is_wanted || self.slash == PrefixLength::Shown {
                continue;
            }
            let ipv4 = (0..members.len() * usize::from(has_ipv4))
                .filter(|&it| members[it].role == Role::Ipv4(at));
            let ranges: Vec<_> = ipv4.clone().map(|it| inner(it).range()).collect();
            if !has_ipv4
                || !self.layout.is_ipv4(self.first(inner(at)), inner(at).range(), &ranges, hint)
            {
                shown[at] = Some(self.part(inner(at), hint)?);
                continue;
            }
            for at in ipv4 {
                shown[at] = (self.slash != PrefixLength::Shown)
                    .then(|| self.part(inner(at), hint))
                    .flatten();
            }
        }
        let mut others: Vec<_> = (0..members.len()).filter(|&at| shown[at].is_none()).collect();
        others.sort_by_key(|&at| members[at].shape.range.len());
        for at in others {
            if !inner(at).is_zero(&self.unshown) {
                shown[at] = Some(self.part(inner(at), hint)?);
            }
        }
        let named =
            members.iter().zip(shown).filter_map(|(it, shown)| Some((it.name.clone(), shown?)));
        Some(Value::Object(named.collect()))
    }

    fn prefix(&mut self, part: Part<'_>, form: &Form, version: Option<usize>) -> Option<Value> {
        let (mut range, mut form) = (part.range(), form);
        match version.map(|at| (at, self.copies[at])) {
            Some((at, 4)) if range.len() >= 4 => {
                (range.end, form, self.unshown[at]) = (range.start + 4, &Form::Ipv4(None), 0);
            }
            Some((at, 6)) if range.len() == 16 => self.unshown[at] = 0,
            Some(_) => return None,
            None => {}
        }
        let bytes = &self.copies[range.clone()];
        let address = self.scalar(part, form, bytes)?;
        match part.bitfield() {
            Some(_) => part.clear(&mut self.unshown),
            None => self.unshown[range.clone()].fill(0),
        }
        let length =
            prefix::stored_length(self.copies).checked_sub((part.start - prefix::LENGTH) * 8);
        let goes_on = || {
            let is_next =
                |(_, next): &(String, Part<'_>)| next.start == range.end && next.shape.form.is_ip();
            range.end < self.layout.size() && self.layout.whole().columns().iter().any(is_next)
        };
        let ends_here =
            |&bits: &usize| bits < bytes.len() * 8 || bits == bytes.len() * 8 && !goes_on();
        let Some(length) =
            length.filter(|bits| self.slash == PrefixLength::Wanted && ends_here(bits))
        else {
            return Some(address);
        };
        self.layout.prefix_address(part.shape, bytes, length)?;
        let address = flatten(&address);
        let is_mapped = matches!(form, Form::Ip) && !address.contains(':');
        self.slash = PrefixLength::Shown;
        Some(format!("{address}/{}", length.checked_sub(if is_mapped { 96 } else { 0 })?).into())
    }

    fn scalar(&self, part: Part<'_>, form: &Form, stored: &[u8]) -> Option<Value> {
        let mut bytes = std::borrow::Cow::from(stored);
        match (form, &part.shape.order) {
            (Form::Hex, _) | (_, Order::Declared) => {}
            (_, Order::Mixed(_)) => return Some(self.layout.plain_hex(form, stored).into()),
            _ => drop(self.layout.reorder(part.shape, form.is_ip(), bytes.to_mut())),
        }
        let ipv6 = || <[u8; 16]>::try_from(&*bytes).ok().map(Ipv6Addr::from);
        Some(match form {
            Form::Typed { .. } => self.typed(part, &bytes)?,
            Form::Number { .. } | Form::Interface => {
                integer::json_number(self.layout.integer(part, &bytes)?)
            }
            Form::Ipv4(_) => Ipv4Addr::from(<[u8; 4]>::try_from(&*bytes).ok()?).to_string().into(),
            Form::Ipv6 => ipv6()?.to_string().into(),
            Form::Ip => ipv6()?.to_canonical().to_string().into(),
            Form::Mac => with_colons(&bytes).into(),
            Form::Text => self.characters(&bytes).into(),
            _ => hex(&bytes).into(),
        })
    }

    /// A NaN, or a `bool` that is neither true nor false, shows as its bits.
    fn typed(&self, part: Part<'_>, bytes: &[u8]) -> Option<Value> {
        let btf = self.layout.btf.as_ref()?;
        let shown = integer::to_json(btf, part, bytes)?;
        let is_flag = matches!(btf.kind_of(part.shape.id?), Kind::Int { boolean: true, .. });
        let (bits, digits) = (Bits::of(part)?.get(bytes), 2 + 2 * bytes.len());
        Some(match shown.is_null() || is_flag && shown.is_number() {
            true => format!("{bits:#0digits$x}").into(),
            false => shown,
        })
    }

    fn characters(&self, bytes: &[u8]) -> String {
        let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let is_plain = |text: &&str| !text.contains(|c: char| c.is_control() || c == '"');
        match str::from_utf8(&bytes[..end]).ok().filter(is_plain) {
            Some(text) if self.style == Style::Json => text.into(),
            Some(text) => format!("\"{text}\""),
            None => all_bytes(bytes),
        }
    }
}
