//! A key or a value as bpftool prints it: its bytes, or by its BTF type.

use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use xdplane_object::btf::{Btf, Kind, TypeId};
use xdplane_object::value::Problem;

/// Unlike serde_json's value, it keeps several members of one name: anonymous ones are all `""`.
#[derive(Clone, PartialEq)]
pub(super) enum Json {
    /// `"0x2a"`
    Byte(u8),
    Number(i128),
    Text(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

impl Json {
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

    /// Writes it at `bit` in `out`. bpftool shows every integer in host order, a `__be32` too.
    pub fn store(&self, btf: &Btf, id: TypeId, bit: usize, out: &mut [u8]) -> Result<(), Problem> {
        let bits = |id| btf.size_of(id).unwrap_or(0) as usize * 8;
        let unsuitable = || format!("{} is not a `{}`", self.text(), btf.type_name(id));
        match (btf.kind_of(id), self) {
            (Kind::Struct { .. } | Kind::Union { .. }, Self::Object(members)) => {
                let fields = btf.fields(id);
                let is_known =
                    |name: &str| name.is_empty() || fields.iter().any(|it| it.name == name);
                if let Some((name, _)) = members.iter().find(|(name, _)| !is_known(name)) {
                    return Err(format!("`{}` has no member `{name}`", btf.type_name(id)));
                }
                fields.iter().try_for_each(|field| {
                    let member = self
                        .get(field.name)
                        .ok_or_else(|| format!("`{}` is missing", field.name))?;
                    let bit = bit + field.bit_offset as usize;
                    match field.bitfield_size {
                        0 => member.store(btf, field.type_id, bit, out),
                        width => member
                            .store_number(btf, field.type_id, bit, width.into(), out)
                            .ok_or_else(unsuitable),
                    }
                })
            }
            (&Kind::Array { element, len, .. }, Self::List(items))
                if items.len() == len as usize =>
            {
                let mut items = items.iter().enumerate();
                items.try_for_each(|(at, item)| {
                    item.store(btf, element, bit + at * bits(element), out)
                })
            }
            (&Kind::Array { element, len, .. }, Self::Text(text))
                if bits(element) == 8 && text.len() <= len as usize =>
            {
                let room = out.get_mut(bit / 8..bit / 8 + text.len()).ok_or_else(unsuitable)?;
                room.copy_from_slice(text.as_bytes());
                Ok(())
            }
            (Kind::Int { .. } | Kind::Enum { .. } | Kind::Pointer(_), _) => {
                self.store_number(btf, id, bit, bits(id), out).ok_or_else(unsuitable)
            }
            _ => Err(unsuitable()),
        }
    }

    fn store_number(
        &self,
        btf: &Btf,
        id: TypeId,
        bit: usize,
        width: usize,
        out: &mut [u8],
    ) -> Option<()> {
        let number = match self {
            Self::Byte(byte) => (*byte).into(),
            Self::Number(number) => *number,
            Self::Text(text) => match text.strip_prefix("0x") {
                Some(digits) => u128::from_str_radix(digits, 16).ok()? as i128,
                None => {
                    btf.enumerators(id).iter().find(|it| it.name == text.as_str())?.value.into()
                }
            },
            _ => return None,
        };
        let fits = width == 128
            || (1..128).contains(&width) && (number >> width == 0 || number >> (width - 1) == -1);
        for at in fits.then_some(0..width)? {
            *out.get_mut((bit + at) / 8)? |= ((number >> at) as u8 & 1) << ((bit + at) % 8);
        }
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
