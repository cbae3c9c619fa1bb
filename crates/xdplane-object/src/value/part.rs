//! Finds the parts of a value, by a path such as `peers[2].port` or in order.

use std::ops::Range;

use super::integer::Bits;
use super::{Form, Layout, Member, Problem, Role, Shape, list, nearest, show, text};

/// A part with its place in the whole value.
#[derive(Clone, Copy, Debug)]
pub struct Part<'a> {
    /// Its first byte.
    pub start: usize,
    /// What it is.
    pub shape: &'a Shape,
}

/// Parts in order, each with its path.
pub type Columns<'a> = [(String, Part<'a>)];

impl Layout {
    /// The part that holds all others.
    pub fn whole(&self) -> Part<'_> {
        Part { start: 0, shape: &self.shape }
    }

    /// As [`Part::follow`], and says what is wrong with a path.
    pub fn find(&self, path: &str) -> Result<Part<'_>, Problem> {
        self.whole().walk(path).map_err(|(part, step)| {
            let name = self.type_name(part);
            match (step.strip_suffix(']'), &part.plain().shape.form) {
                _ if self.is_untyped() => "naming a part needs its type; build with -g".into(),
                _ if path.matches('[').count() > path.matches(']').count() => {
                    "a `]` is missing".into()
                }
                (None, _) => no_field(step, &[part.plain()]),
                (Some(index), _) if text::index(index).is_none() => {
                    format!("`{index}` is not an index")
                }
                (Some(index), Form::Array(_)) => {
                    format!("index {index} is past the end of `{name}`")
                }
                _ => format!("`{name}` is not an array"),
            }
        })
    }

    pub(super) fn type_name(&self, part: Part<'_>) -> String {
        let name = self.btf.as_ref().zip(part.shape.id).map(|(btf, id)| btf.type_name(id));
        name.unwrap_or_else(|| format!("{} bytes", part.range().len()))
    }

    /// Whether it is a `char`, or an array of them.
    pub(super) fn has_characters(&self, part: Part<'_>) -> bool {
        let id = match &part.plain().shape.form {
            Form::Array(element) => element.id,
            _ => part.shape.id,
        };
        self.btf.as_ref().zip(id).is_some_and(|(btf, id)| btf.get(btf.resolve(id)).name == "char")
    }
}

impl<'a> Part<'a> {
    /// Its bytes in the whole value.
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.shape.range.len()
    }

    /// For a bitfield, its first bit within [`range`](Self::range), and its width.
    pub fn bitfield(self) -> Option<(u8, u8)> {
        match *self.shape.form.bare() {
            Form::Typed { shift, bits: bits @ 1.., .. } => Some((shift, bits)),
            _ => None,
        }
    }

    pub(super) fn is_zero(self, value: &[u8]) -> bool {
        match self.bitfield().and_then(|_| Bits::of(self)) {
            Some(bits) => bits.get(&value[self.range()]) == 0,
            None => show::is_zero(&value[self.range()]),
        }
    }

    #[inline]
    pub(super) fn clear(self, value: &mut [u8]) {
        match self.bitfield().and_then(|_| Bits::of(self)) {
            Some(bits) => bits.set(&mut value[self.range()], 0),
            None => value[self.range()].fill(0),
        }
    }

    /// The same bytes as their C type alone has them.
    pub(super) fn plain(self) -> Self {
        Self { shape: self.shape.plain.as_deref().unwrap_or(self.shape), ..self }
    }

    /// The part of one of its members.
    pub fn inner(self, shape: &'a Shape) -> Self {
        Self { start: self.start + shape.range.start, shape }
    }

    /// Its members, if it is a struct or union.
    pub fn members(self) -> &'a [Member] {
        match &self.shape.form {
            Form::Struct(members) => members,
            _ => &[],
        }
    }

    pub(super) fn member(self, name: &str) -> Option<Self> {
        let member = self.members().iter().find(|member| member.name == name)?;
        Some(self.inner(&member.shape))
    }

    /// Its elements, if it is an array.
    pub fn elements(self) -> impl ExactSizeIterator<Item = Self> {
        let (shape, count) = match &self.shape.form {
            Form::Array(element) => (&**element, self.shape.range.len() / element.range.len()),
            _ => (self.shape, 0),
        };
        (0..count).map(move |index| Self { start: self.start + index * shape.range.len(), shape })
    }

    /// The parts that a row of a table lists, each with its path.
    pub fn columns(self) -> Vec<(String, Self)> {
        if !matches!(self.shape.form, Form::Struct(_)) {
            return vec![(String::new(), self)];
        }
        let members = self.members().iter().filter(|member| member.role == Role::Column);
        let columns = members.flat_map(|member| {
            let inside = self.inner(&member.shape).columns().into_iter();
            inside.map(|(path, part)| (join(&member.name, &path), part))
        });
        columns.collect()
    }

    /// How many [`columns`](Self::columns) it has.
    pub(super) fn count_columns(self) -> usize {
        let Form::Struct(members) = &self.shape.form else { return 1 };
        let columns = members.iter().filter(|member| member.role == Role::Column);
        columns.map(|member| self.inner(&member.shape).count_columns()).sum()
    }

    /// The part at a path such as `peers[2].port`.
    pub fn follow(self, path: &str) -> Option<Self> {
        self.walk(path).ok()
    }

    /// Fails with the last part that it reached, and the step from there.
    fn walk(self, path: &str) -> Result<Self, (Self, &str)> {
        let mut steps = path.split(['.', '[']).filter(|step| !step.is_empty());
        let end = steps.try_fold(self, |part, step| {
            let next = |part: Self| match step.strip_suffix(']') {
                Some(index) => part.elements().nth(text::index(index)?),
                None => part.member(step),
            };
            next(part).or_else(|| next(part.plain())).ok_or((part, step))
        })?;
        if path.ends_with('[') { Err((end, "")) } else { Ok(end) }
    }
}

/// The path of `inner` within `outer`. Either may be empty.
pub fn join(outer: &str, inner: &str) -> String {
    let dot = if outer.is_empty() || inner.is_empty() { "" } else { "." };
    format!("{outer}{dot}{inner}")
}

/// Says that none of the parts has a field at `path`.
pub fn no_field(path: &str, parts: &[Part<'_>]) -> Problem {
    let columns = parts.iter().flat_map(|part| part.columns()).map(|(name, _)| name);
    let members = parts.iter().flat_map(|part| part.members());
    let ipv4 = members.filter(|member| matches!(member.role, Role::Ipv4(_)));
    let all: Vec<_> = columns.chain(ipv4.map(|member| member.name.clone())).collect();
    let names = || all.iter().map(String::as_str).filter(|name| !name.is_empty());
    match (nearest(path, names()), list(names(), 20)) {
        (Some(name), _) => format!("there is no field `{path}`; did you mean `{name}`?"),
        (None, all) if all.is_empty() => format!("there is no field `{path}`, nor any other"),
        (None, all) => format!("there is no field `{path}`; the fields are {all}"),
    }
}
