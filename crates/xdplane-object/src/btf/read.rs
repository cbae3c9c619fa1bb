//! Decodes a `.BTF` section.

use super::types::code;
use super::{Btf, Enumerator, Kind, Linkage, Member, Param, Placement, Strings, Type, TypeId};
use crate::Error;
use crate::bytes::{Words, u32_at};
use crate::limits::{self, MAX_BTF_BYTES, MAX_TYPES};

impl Btf {
    /// Decodes a `.BTF` section, or a kernel's `/sys/kernel/btf/vmlinux`.
    pub fn parse(bytes: &[u8]) -> Result<Btf, Error> {
        if !bytes.starts_with(&code::SIGNATURE) {
            return Err(Error::damaged("`.BTF` is not little-endian BTF of version 1"));
        }
        let (Some(types), Some(strings)) = (part(bytes, 8), part(bytes, 16)) else {
            return Err(Error::damaged("the header of `.BTF` points outside the section"));
        };
        limits::check(types.len().max(strings.len()), MAX_BTF_BYTES, "bytes of BTF")?;
        let mut reader = Reader { words: Words(types), strings: Strings::new(strings), highest: 0 };
        let mut types = vec![Type::default()];
        while !reader.words.is_empty() {
            limits::check(types.len(), MAX_TYPES, "BTF types")?;
            types.push(reader.next_type(types.len())?);
        }
        if reader.highest as usize >= types.len() {
            return Err(Error::damaged(format!("BTF refers to a missing type {}", reader.highest)));
        }
        Ok(Btf::new(types, reader.strings))
    }
}

/// The part of `.BTF` or `.BTF.ext` whose offset and length are at `field` in the header.
pub(super) fn part(bytes: &[u8], field: usize) -> Option<&[u8]> {
    let (header, body) = bytes.split_at_checked(u32_at(bytes, 4)? as usize)?;
    let (offset, len) = (u32_at(header, field)?, u32_at(header, field + 4)?);
    body.get(offset as usize..)?.get(..len as usize)
}

struct Reader<'a> {
    words: Words<'a>,
    strings: Strings,
    /// The highest id referred to so far.
    highest: u32,
}

/// The fields that every type starts with, after its name.
struct Head {
    code: u32,
    count: u32,
    flag: bool,
    size_or_type: u32,
}

impl Reader<'_> {
    fn next_type(&mut self, id: usize) -> Result<Type, Error> {
        let malformed = || Error::damaged(format!("BTF type {id} is malformed"));
        let [name, info, size_or_type] = self.words.take().ok_or_else(malformed)?;
        let (code, count, flag) = (info >> 24 & 0x1f, info & 0xffff, info >> 31 == 1);
        if code > code::ENUM64 {
            return Err(Error::Unsupported(format!(
                "BTF type {id} is of kind {code}, which xdplane does not know; \
                 the object is damaged, or from a newer compiler"
            )));
        }
        let kind = self.kind(Head { code, count, flag, size_or_type }).ok_or_else(malformed)?;
        Ok(Type { name: self.strings.name(name).ok_or_else(malformed)?, kind })
    }

    fn kind(&mut self, head: Head) -> Option<Kind> {
        let Head { flag, size_or_type: size, .. } = head;
        Some(match head.code {
            code::INT => self.int(size)?,
            code::FLOAT => Kind::Float { size },
            code::ARRAY => {
                let [element, index, len] = self.words.take()?;
                Kind::Array { element: self.id(element), index: self.id(index), len }
            }
            code::STRUCT => Kind::Struct { size, members: self.list(&head, Self::member)? },
            code::UNION => Kind::Union { size, members: self.list(&head, Self::member)? },
            code::ENUM | code::ENUM64 => {
                Kind::Enum { size, signed: flag, values: self.list(&head, Self::enumerator)? }
            }
            code::FORWARD => Kind::Forward { union: flag },
            code::DATA_SECTION => {
                Kind::DataSection { size, variables: self.list(&head, Self::placement)? }
            }
            _ => self.referring_kind(&head)?,
        })
    }

    /// The kinds that have a type where the others have a size.
    fn referring_kind(&mut self, head: &Head) -> Option<Kind> {
        let Head { count, flag, .. } = *head;
        let target = self.id(head.size_or_type);
        Some(match head.code {
            code::POINTER => Kind::Pointer(target),
            code::TYPEDEF => Kind::Typedef(target),
            code::VOLATILE => Kind::Volatile(target),
            code::CONST => Kind::Const(target),
            code::RESTRICT => Kind::Restrict(target),
            code::TYPE_TAG => Kind::TypeTag { target, attribute: flag },
            code::DECL_TAG => {
                Kind::DeclTag { target, component: self.word()? as i32, attribute: flag }
            }
            code::FUNCTION => Kind::Function { prototype: target, linkage: linkage(count)? },
            code::PROTOTYPE => {
                Kind::Prototype { returns: target, params: self.list(head, Self::param)? }
            }
            code::VARIABLE => Kind::Variable { type_id: target, linkage: linkage(self.word()?)? },
            _ => return None,
        })
    }

    fn int(&mut self, size: u32) -> Option<Kind> {
        let encoding = self.word()?;
        (1..=16).contains(&size).then_some(Kind::Int {
            size,
            signed: encoding & code::INT_SIGNED != 0,
            boolean: encoding & code::INT_BOOLEAN != 0,
            bits: encoding as u8,
            shift: (encoding >> 16) as u8,
        })
    }

    fn list<T>(&mut self, head: &Head, item: fn(&mut Self, &Head) -> Option<T>) -> Option<Vec<T>> {
        (0..head.count).map(|_| item(self, head)).collect()
    }

    fn member(&mut self, head: &Head) -> Option<Member> {
        let [name, type_id, place] = self.words.take()?;
        let (bit_offset, bitfield_size) =
            if head.flag { (place & 0xff_ffff, (place >> 24) as u8) } else { (place, 0) };
        let name = self.strings.name(name)?;
        Some(Member { name, type_id: self.id(type_id), bit_offset, bitfield_size })
    }

    fn enumerator(&mut self, head: &Head) -> Option<Enumerator> {
        let [name, low] = self.words.take()?;
        let value = match (head.code, head.flag) {
            (code::ENUM64, _) => i64::from(self.word()?) << 32 | i64::from(low),
            (_, true) => i64::from(low as i32),
            (_, false) => i64::from(low),
        };
        Some(Enumerator { name: self.strings.name(name)?, value })
    }

    fn param(&mut self, _: &Head) -> Option<Param> {
        let [name, type_id] = self.words.take()?;
        Some(Param { name: self.strings.name(name)?, type_id: self.id(type_id) })
    }

    fn placement(&mut self, _: &Head) -> Option<Placement> {
        let [variable, offset, size] = self.words.take()?;
        Some(Placement { variable: self.id(variable), offset, size })
    }

    fn word(&mut self) -> Option<u32> {
        self.words.take().map(|[word]| word)
    }

    fn id(&mut self, id: u32) -> TypeId {
        self.highest = self.highest.max(id);
        TypeId(id)
    }
}

fn linkage(number: u32) -> Option<Linkage> {
    [Linkage::Static, Linkage::Global, Linkage::Extern].get(number as usize).copied()
}
