//! What each part of a key, a value, a global or an event is.

use std::collections::HashSet;
use std::ops::Range;

use super::{Encoding, Order};
use crate::btf::{Btf, TypeId};

/// A value, or a part of one.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Its bytes within the part that holds it.
    pub range: Range<usize>,
    /// How it is written.
    pub form: Form,
    /// How it is stored.
    pub order: Order,
    pub(super) id: Option<TypeId>,
    /// What its C type alone makes it, where `form` says more: an address may be an array.
    pub(super) plain: Option<Box<Shape>>,
    /// The source calls it an address, so a few leading bytes are a mistake.
    pub(super) is_named_address: bool,
    pub(super) family: Family,
}

/// How a part is written.
#[derive(Clone, Debug)]
pub enum Form {
    /// A number, `bool` or enumeration, just as its C type says.
    Typed {
        /// The type.
        id: TypeId,
        /// The bits before it in its first byte.
        shift: u8,
        /// Its width if it is a bitfield, or else 0.
        bits: u8,
        /// How its bits are to be read.
        encoding: Encoding,
    },
    /// An integer without a C type.
    Number {
        /// Whether it can be negative.
        signed: bool,
        /// Whether its highest byte comes first.
        network_order: bool,
    },
    /// With the type of a number that is accepted too, where it may not be an address after all.
    Ipv4(Option<TypeId>),
    /// An IPv6 address.
    Ipv6,
    /// IPv6, with IPv4 inside `::ffff:0:0/96`.
    Ip,
    /// An Ethernet address.
    Mac,
    /// An interface's index.
    Interface,
    /// Characters, and then zeroes.
    Text,
    /// Bytes of no known meaning.
    Hex,
    /// A part of a trie's key in which the prefix may end.
    Prefix {
        /// What comes before the slash.
        address: Box<Form>,
        /// The offset of a byte that holds 4 or 6.
        version: Option<usize>,
    },
    /// A struct or union, with the members of its anonymous members.
    Struct(Vec<Member>),
    /// As many elements as fill the range.
    Array(Box<Shape>),
}

/// A named part of a struct or union.
#[derive(Clone, Debug)]
pub struct Member {
    /// As in the source.
    pub name: String,
    /// What and where it is.
    pub shape: Shape,
    /// When it is shown.
    pub role: Role,
    /// Its name as JSON, and a colon.
    pub(super) json_label: String,
    /// An earlier member has the same name.
    pub(super) repeats_name: bool,
}

impl Member {
    /// A member for [`Form::record`].
    pub fn new(name: &str, shape: Shape, role: Role) -> Self {
        let json_label = format!("{}:", serde_json::Value::from(name));
        Self { name: name.into(), shape, role, json_label, repeats_name: false }
    }
}

/// Any member can be set by its name, and is shown if it has bits that no other shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It has a place in the order of fields.
    Column,
    /// It is normally zero.
    Padding,
    /// Another member shows its bits.
    Hidden,
    /// For IPv4 it is shown in place of the member with this index, which holds IPv6.
    Ipv4(usize),
}

/// What a part has to do with the family of an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    Neither,
    /// It holds IPv6, and the union has IPv4 this far into it.
    Ipv4At(usize),
    /// It is a number that stands for the family.
    Tag,
    /// It is a flag, which is set for IPv6 or else for IPv4.
    Flag {
        is_ipv6: bool,
    },
}

/// The whole of a key, a value, a global or an event.
#[derive(Clone, Debug)]
pub struct Layout {
    /// The types that its parts refer to.
    pub btf: Option<Btf>,
    /// Its parts.
    pub shape: Shape,
    /// For a trie's key, its shape before the length was folded into the address.
    pub unfolded: Option<Shape>,
    /// Finds an interface by name. At first it finds none, as this crate does not ask the host.
    pub interface_index: fn(&str) -> Option<u32>,
    /// Every bit of a key counts, and one that is partly given would just match nothing.
    pub(super) is_key: bool,
}

impl Shape {
    /// With no C type, and in the order that its form declares.
    pub fn new(range: Range<usize>, form: Form) -> Self {
        let (order, family) = (Order::Declared, Family::Neither);
        Self { range, form, order, id: None, plain: None, is_named_address: false, family }
    }

    /// Gives it a form that says more than its C type, and keeps that.
    pub(super) fn refine(&mut self, form: Form) {
        let plain = Self::new(0..self.range.len(), std::mem::replace(&mut self.form, form));
        self.plain.get_or_insert(Box::new(Self { id: self.id, ..plain }));
    }
}

impl Form {
    /// A struct or union.
    pub fn record(mut members: Vec<Member>) -> Self {
        let mut names = HashSet::new();
        for Member { name, repeats_name, .. } in &mut members {
            *repeats_name = !names.insert(name.as_str());
        }
        Self::Struct(members)
    }

    /// For a prefix, the form of its address.
    #[inline]
    pub(super) fn bare(&self) -> &Self {
        if let Self::Prefix { address, .. } = self { address } else { self }
    }

    pub(super) fn is_ip(&self) -> bool {
        matches!(self.bare(), Self::Ipv4(_) | Self::Ipv6 | Self::Ip)
    }
}

impl Layout {
    /// In bytes.
    #[inline]
    pub fn size(&self) -> usize {
        self.shape.range.len()
    }

    /// Whether it is only so many bytes.
    pub fn is_opaque(&self) -> bool {
        matches!(self.shape.form, Form::Hex)
    }

    /// Whether not even its C type is known.
    pub fn is_untyped(&self) -> bool {
        self.is_opaque() && self.shape.id.is_none()
    }
}
