//! What each part of a key or a value is, as far as text is concerned.

use std::ops::Range;

use crate::btf::{Btf, TypeId};
use crate::value::{list, nearest};

use super::{Order, Problem, infer, prefix};

/// A value, or a part of one.
#[derive(Clone, Debug)]
pub struct Shape {
    /// Its bytes within the part that holds it.
    pub range: Range<usize>,
    pub form: Form,
    pub order: Order,
}

impl Shape {
    /// In the order that its form declares.
    pub fn new(range: Range<usize>, form: Form) -> Self {
        Self { range, form, order: Order::Declared }
    }
}

#[derive(Clone, Debug)]
pub enum Form {
    /// A number, `bool` or enumeration, just as its C type says. `bits` is 0 but in a bitfield.
    Typed {
        id: TypeId,
        shift: u8,
        bits: u8,
    },
    Number {
        signed: bool,
        network_order: bool,
    },
    /// With the type of a number that is accepted too, where it may not be an address after all.
    Ipv4(Option<TypeId>),
    Ipv6,
    /// IPv6, with IPv4 inside `::ffff:0:0/96`.
    Ip,
    Mac,
    Interface,
    Text,
    Hex,
    /// The last part of a trie's key. `version` is the offset of a byte that holds 4 or 6.
    Prefix {
        address: Box<Form>,
        version: Option<usize>,
    },
    Record(Vec<Member>),
    /// As many as fill the range.
    List(Box<Shape>),
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub shape: Shape,
    pub role: Role,
}

/// Any member can be set by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Column,
    /// It is shown only where it is not zero.
    Padding,
    /// Another member shows its bits.
    Hidden,
}

/// The whole of a key, a value, a global or an event.
#[derive(Clone, Debug)]
pub struct Layout {
    pub btf: Option<Btf>,
    pub shape: Shape,
    /// For a trie's key, its shape before the length was folded into the address.
    pub unfolded: Option<Shape>,
    /// Finds an interface by name. At first it finds none, as this crate does not ask the host.
    pub interface_index: fn(&str) -> Option<u32>,
}

/// A part with its place in the whole value.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub start: usize,
    pub shape: &'a Shape,
}

impl Layout {
    /// `name` is what the source calls the value, which may show that it is an address.
    pub fn new(btf: Option<&Btf>, id: Option<TypeId>, size: usize, name: &str) -> Self {
        Self::inferred(btf, id, size, name, false)
    }

    /// The same for a key, which holds no counters, so that more names can be taken for addresses.
    pub fn of_key(btf: Option<&Btf>, id: Option<TypeId>, size: usize, name: &str) -> Self {
        Self::inferred(btf, id, size, name, true)
    }

    fn inferred(
        btf: Option<&Btf>,
        id: Option<TypeId>,
        size: usize,
        name: &str,
        is_key: bool,
    ) -> Self {
        let form = btf.zip(id).map(|(btf, id)| infer::form(btf, id, size, name, is_key));
        let form = form.unwrap_or(Form::Hex);
        Self {
            btf: btf.cloned(),
            shape: Shape::new(0..size, form),
            unfolded: None,
            interface_index: |_| None,
        }
    }

    pub fn into_trie_key(self) -> Self {
        let unfolded = prefix::with_length(self.shape);
        Self { shape: prefix::fold(unfolded.clone()), unfolded: Some(unfolded), ..self }
    }

    pub fn size(&self) -> usize {
        self.shape.range.len()
    }

    pub fn whole(&self) -> Part<'_> {
        Part { start: 0, shape: &self.shape }
    }
}

impl<'a> Part<'a> {
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.shape.range.len()
    }

    pub fn is(self, other: Self) -> bool {
        std::ptr::eq(self.shape, other.shape)
    }

    pub fn inner(self, shape: &'a Shape) -> Self {
        Self { start: self.start + shape.range.start, shape }
    }

    pub fn members(self) -> &'a [Member] {
        match &self.shape.form {
            Form::Record(members) => members,
            _ => &[],
        }
    }

    pub fn elements(self) -> impl ExactSizeIterator<Item = Self> {
        let (shape, count) = match &self.shape.form {
            Form::List(element) => (&**element, self.shape.range.len() / element.range.len()),
            _ => (self.shape, 0),
        };
        (0..count).map(move |index| Self { start: self.start + index * shape.range.len(), shape })
    }

    /// The parts that a row of a table lists, each with its path.
    pub fn columns(self) -> Vec<(String, Self)> {
        if !matches!(self.shape.form, Form::Record(_)) {
            return vec![(String::new(), self)];
        }
        let members = self.members().iter().filter(|member| member.role == Role::Column);
        let columns = members.flat_map(|member| {
            let inside = self.inner(&member.shape).columns().into_iter();
            inside.map(|(path, part)| (join(&member.name, &path), part))
        });
        columns.collect()
    }

    /// The part at a path such as `peers[2].port`.
    pub fn follow(self, path: &str) -> Option<Self> {
        let mut steps = path.split(['.', '[']).filter(|step| !step.is_empty());
        steps.try_fold(self, |part, step| match step.strip_suffix(']') {
            Some(index) => part.elements().nth(index.trim().parse().ok()?),
            None => {
                let member = part.members().iter().find(|member| member.name == step)?;
                Some(part.inner(&member.shape))
            }
        })
    }
}

pub fn join(outer: &str, inner: &str) -> String {
    let dot = if outer.is_empty() || inner.is_empty() { "" } else { "." };
    format!("{outer}{dot}{inner}")
}

/// Says that none of the parts has a field at `path`.
pub fn no_field(path: &str, parts: &[Part<'_>]) -> Problem {
    let columns: Vec<_> = parts.iter().flat_map(|part| part.columns()).collect();
    let names = || columns.iter().map(|(name, _)| name.as_str()).filter(|name| !name.is_empty());
    match (nearest(path, names()), list(names(), 20)) {
        (Some(name), _) => format!("there is no field `{path}`; did you mean `{name}`?"),
        (None, all) if all.is_empty() => format!("there is no field `{path}`, nor any other"),
        (None, all) => format!("there is no field `{path}`; the fields are {all}"),
    }
}
