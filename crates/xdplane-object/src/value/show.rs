//! Turns bytes into JSON and into text that reads back as the same bytes.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::btf::{Field, Kind};
use serde_json::Value;

use super::shape::{Form, Layout, Part, Role, no_field};
use super::{Order, Problem, prefix};
use super::{copies, decode, fields};

impl Layout {
    /// `bytes` is one value, or several copies whose counters are to be added up.
    pub fn json(&self, bytes: &[u8]) -> Value {
        Shower { layout: self, copies: bytes, quotes: false }.whole()
    }

    pub fn text(&self, bytes: &[u8]) -> String {
        flatten(&Shower { layout: self, copies: bytes, quotes: true }.whole())
    }

    /// One part of one value.
    pub fn part_text(&self, part: Part<'_>, bytes: &[u8]) -> String {
        let shower = Shower { layout: self, copies: bytes, quotes: true };
        shower.part(part).map_or_else(|| hex(&bytes[part.range()]), |value| flatten(&value))
    }

    /// If the part at `path` is not what `text` says: what it says, and what is there.
    pub fn compare(
        &self,
        path: &str,
        text: &str,
        found: &[u8],
    ) -> Result<Option<[String; 2]>, Problem> {
        let part = self.whole().follow(path).ok_or_else(|| no_field(path, &[self.whole()]))?;
        let mut expected = vec![0; self.size()];
        match path {
            "" => expected = self.parse(text)?,
            _ => self.part(part, text, &mut expected)?,
        }
        let shown = [&expected[..], found].map(|bytes| self.part_text(part, bytes));
        Ok((shown[0] != shown[1]).then_some(shown))
    }

    /// Whether all that is known is its size.
    pub fn is_opaque(&self) -> bool {
        matches!(self.shape.form, Form::Hex)
    }
}

fn flatten(value: &Value) -> String {
    let join = |items: Vec<String>| items.join(", ");
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => format!("[{}]", join(items.iter().map(flatten).collect())),
        Value::Object(members) => {
            let members = members.iter().map(|(name, value)| format!("{name}={}", flatten(value)));
            format!("{{{}}}", join(members.collect()))
        }
        other => other.to_string(),
    }
}

/// Bytes in a form that cannot be taken for a number.
pub fn hex(bytes: &[u8]) -> String {
    match bytes.len() {
        1 => format!("{:#04x}", bytes[0]),
        2 | 4 | 8 => with_colons(bytes),
        _ => hex::encode(bytes),
    }
}

fn with_colons(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
}

pub fn all_bytes(bytes: &[u8]) -> String {
    format!("0x{}", hex::encode(bytes))
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().all(|&byte| byte == 0)
}

struct Shower<'a> {
    layout: &'a Layout,
    copies: &'a [u8],
    quotes: bool,
}

impl Shower<'_> {
    fn whole(&self) -> Value {
        let (size, len) = (self.layout.size(), self.copies.len());
        if size == 0 || len == 0 || !len.is_multiple_of(size) {
            return hex(self.copies).into();
        }
        if self.layout.is_opaque() {
            return hex(&copies::fit(self.copies, size, 1, &fields::of(None, None, size))).into();
        }
        let mut shown = self.part(self.layout.whole());
        // A trie's key that is only a prefix needs no braces around it.
        while let Some(Value::Object(members)) = &mut shown
            && self.layout.unfolded.is_some()
            && members.len() == 1
        {
            shown = members.values_mut().next().map(Value::take);
        }
        shown.unwrap_or_else(|| all_bytes(self.copies).into())
    }

    fn each(&self, part: Part<'_>) -> impl Iterator<Item = &[u8]> {
        let range = part.range();
        self.copies.chunks(self.layout.size()).map(move |copy| &copy[range.clone()])
    }

    /// What does not add up, such as an address, comes from the first copy that has it.
    fn first(&self, part: Part<'_>) -> &[u8] {
        self.each(part).find(|bytes| !is_zero(bytes)).unwrap_or(&self.copies[part.range()])
    }

    /// `None` where text cannot say it.
    fn part(&self, part: Part<'_>) -> Option<Value> {
        match &part.shape.form {
            Form::Record(members) => {
                let shown = members.iter().filter(|member| match member.role {
                    Role::Padding => !is_zero(self.first(part.inner(&member.shape))),
                    role => role == Role::Column,
                });
                let shown = shown.map(|member| {
                    Some((member.name.clone(), self.part(part.inner(&member.shape))?))
                });
                shown.collect::<Option<_>>().map(Value::Object)
            }
            Form::List(_) => part.elements().map(|element| self.part(element)).collect(),
            Form::Prefix { address, version } => self.prefix(part, address, *version),
            form if part.shape.order.keeps_numbers()
                && self.adds_up(form)
                && self.copies.len() > self.layout.size() =>
            {
                let numbers = self.each(part).map(|bytes| self.scalar(form, bytes));
                let total = numbers.map(|number| number?.as_number()?.as_i128()).sum::<Option<_>>();
                let total: i128 = total?;
                Some(i64::try_from(total).map_or_else(|_| (total as u64).into(), Value::from))
            }
            Form::Hex => self.scalar(&Form::Hex, self.first(part)),
            form if matches!(part.shape.order, Order::Mixed(_)) => {
                Some(self.layout.plain_hex(form, self.first(part)).into())
            }
            form => {
                let mut bytes = self.first(part).to_vec();
                let is_number = matches!(form, Form::Typed { .. } | Form::Number { .. });
                self.layout.reorder(part.shape, !is_number, &mut bytes);
                self.scalar(form, &bytes)
            }
        }
    }

    fn adds_up(&self, form: &Form) -> bool {
        match (form, &self.layout.btf) {
            (&Form::Typed { id, .. }, Some(btf)) => {
                matches!(btf.kind_of(id), Kind::Int { boolean: false, size: ..=8, .. })
                    && !btf.is_big_endian(id)
            }
            _ => matches!(form, Form::Number { network_order: false, .. }),
        }
    }

    fn prefix(&self, part: Part<'_>, form: &Form, version: Option<usize>) -> Option<Value> {
        let (mut bytes, mut form) = (self.first(part), form);
        match version.map(|at| self.copies[at]) {
            Some(4) => (bytes, form) = (&bytes[..4], &Form::Ipv4(None)),
            Some(6) | None => {}
            Some(_) => return None,
        }
        let before = (part.start - prefix::LENGTH) * 8;
        let length = prefix::stored_length(self.copies).checked_sub(before)?;
        let length = Some(length).filter(|&length| length <= bytes.len() * 8)?;
        let address = self.layout.prefix_address(part.shape, bytes, length)?;
        let address = flatten(&self.scalar(form, &address)?);
        let is_mapped = matches!(form, Form::Ip) && !address.contains(':');
        Some(format!("{address}/{}", length.checked_sub(if is_mapped { 96 } else { 0 })?).into())
    }

    fn scalar(&self, form: &Form, bytes: &[u8]) -> Option<Value> {
        let ipv6 = || <[u8; 16]>::try_from(bytes).ok().map(Ipv6Addr::from);
        Some(match *form {
            Form::Typed { id, shift, bits } => {
                let field =
                    Field { name: "", type_id: id, bit_offset: shift.into(), bitfield_size: bits };
                decode::field_to_json(self.layout.btf.as_ref()?, field, bytes)?
            }
            Form::Number { signed, network_order } => number(bytes, signed, network_order),
            Form::Interface => number(bytes, false, false),
            Form::Ipv4(_) => Ipv4Addr::from(<[u8; 4]>::try_from(bytes).ok()?).to_string().into(),
            Form::Ipv6 => ipv6()?.to_string().into(),
            Form::Ip => ipv6()?.to_canonical().to_string().into(),
            Form::Mac => with_colons(bytes).into(),
            Form::Text => self.characters(bytes).into(),
            _ => hex(bytes).into(),
        })
    }

    fn characters(&self, bytes: &[u8]) -> String {
        let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let is_plain = |text: &&str| !text.contains(|c: char| c.is_control() || c == '"');
        match str::from_utf8(&bytes[..end]).ok().filter(is_plain) {
            Some(text) if self.quotes => format!("\"{text}\""),
            Some(text) => text.into(),
            None => all_bytes(bytes),
        }
    }
}

fn number(bytes: &[u8], signed: bool, network_order: bool) -> Value {
    let append = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
    let number =
        if network_order { bytes.iter().fold(0, append) } else { bytes.iter().rfold(0, append) };
    let unused = 64 - 8 * bytes.len();
    if signed { ((number << unused) as i64 >> unused).into() } else { number.into() }
}
