//! A key or a value as bpftool prints it: its bytes, or by its BTF type.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};

use super::integer::Bits;
use super::{Form, Layout, Part, Problem};
use crate::btf::Kind;

/// Unlike serde_json's value, it keeps several members of one name: anonymous ones are all `""`.
#[derive(Clone, Debug, PartialEq)]
pub enum Json {
    /// `"0x2a"`
    Byte(u8),
    /// A number or a boolean.
    Number(i128),
    /// Any other string.
    Text(String),
    /// An array.
    List(Vec<Json>),
    /// An object, in order.
    Object(Vec<(String, Json)>),
}

impl Json {
    /// A member, which may be inside an anonymous one.
    pub fn get(&self, name: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.iter().find_map(|(own, member)| match own.as_str() {
            "" => member.get(name),
            own => (own == name).then_some(member),
        })
    }

    /// The bytes, if that is how it was printed.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        let Self::List(items) = self else { return None };
        items
            .iter()
            .map(|item| if let Self::Byte(byte) = *item { Some(byte) } else { None })
            .collect()
    }

    /// The same as a person would write it in a list.
    pub fn text(&self) -> String {
        let join = |items: Vec<String>| items.join(", ");
        match self {
            Self::Byte(byte) => format!("{byte:#x}"),
            Self::Number(number) => number.to_string(),
            Self::Text(text) => format!("\"{text}\""),
            Self::List(items) => format!("[{}]", join(items.iter().map(Self::text).collect())),
            Self::Object(members) => {
                let members = members.iter().map(|(name, it)| format!("{name}={}", it.text()));
                format!("{{{}}}", join(members.collect()))
            }
        }
    }
}

impl Layout {
    /// The bytes that bpftool printed as `json`. It shows every integer in host order, a `__be32` too.
    pub fn parse_bpftool(&self, json: &Json) -> Result<Vec<u8>, Problem> {
        let mut out = vec![0; self.size()];
        self.store(self.whole(), json, &mut out).map(|()| out)
    }

    fn store(&self, part: Part<'_>, json: &Json, out: &mut [u8]) -> Result<(), Problem> {
        let part = part.plain();
        match (&part.shape.form, json) {
            (Form::Struct(members), Json::Object(given)) => {
                let is_known = |name: &str| name.is_empty() || part.member(name).is_some();
                if let Some((name, _)) = given.iter().find(|(name, _)| !is_known(name)) {
                    return Err(format!("`{}` has no member `{name}`", self.type_name(part)));
                }
                members.iter().try_for_each(|member| {
                    let missing = || format!("`{}` is missing", member.name);
                    let json = json.get(&member.name).ok_or_else(missing)?;
                    self.store(part.inner(&member.shape), json, out)
                })
            }
            (Form::Array(_), Json::List(items)) if items.len() == part.elements().len() => {
                part.elements().zip(items).try_for_each(|(it, item)| self.store(it, item, out))
            }
            (Form::Array(element), Json::Text(text))
                if element.range.len() == 1 && text.len() <= part.range().len() =>
            {
                out[part.start..][..text.len()].copy_from_slice(text.as_bytes());
                Ok(())
            }
            _ => (self.store_number(part, json, &mut out[part.range()]))
                .ok_or_else(|| format!("{} is not a `{}`", json.text(), self.type_name(part))),
        }
    }

    fn store_number(&self, part: Part<'_>, json: &Json, out: &mut [u8]) -> Option<()> {
        let (&Form::Typed { id, .. }, Some(btf)) = (&part.shape.form, &self.btf) else {
            return None;
        };
        let number = match json {
            _ if matches!(btf.kind_of(id), Kind::Float { .. }) => return None,
            Json::Byte(byte) => (*byte).into(),
            Json::Number(number) => *number,
            Json::Text(text) => match text.strip_prefix("0x") {
                Some(digits) => u128::from_str_radix(digits, 16).ok()? as i128,
                None => {
                    btf.enumerators(id).iter().find(|it| it.name == text.as_str())?.value.into()
                }
            },
            _ => return None,
        };
        // The members of a union overlap, and some show only a part of their bits.
        let bits = Bits::of(part).filter(|bits| bits.holds(number))?;
        bits.set(out, bits.get(out) | number as u128);
        Some(())
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(JsonVisitor)
    }
}

struct JsonVisitor;

impl<'de> Visitor<'de> for JsonVisitor {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key or a value as bpftool prints it")
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Json, E> {
        Ok(Json::Number(flag.into()))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Json, E> {
        Ok(Json::Number(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Json, E> {
        Ok(Json::Number(number.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json, E> {
        let digits = text.strip_prefix("0x").filter(|digits| digits.len() == 2);
        let byte = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        Ok(byte.map_or_else(|| Json::Text(text.into()), Json::Byte))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Json, A::Error> {
        let members = std::iter::from_fn(|| members.next_entry().transpose());
        members.collect::<Result<_, _>>().map(Json::Object)
    }
}
