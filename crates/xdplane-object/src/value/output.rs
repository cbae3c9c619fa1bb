//! Where the [printer](super::printer) puts a value: straight into text, or into a tree.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::Value;

use super::{Member, digits};

/// A value without parts.
#[derive(Clone, Copy)]
pub(super) enum Scalar<'a> {
    Null,
    Boolean(bool),
    Signed(i64),
    Unsigned(u64),
    /// An integer of more than 64 bits. It is shown in hex, since few readers of JSON could hold it.
    Wide(u128),
    /// A finite number.
    Float(f64),
    String(&'a str),
}

impl Scalar<'_> {
    /// A total that has outgrown 64 bits wraps around.
    #[inline]
    pub fn integer(number: i128) -> Self {
        i64::try_from(number).map_or(Self::Unsigned(number as u64), Self::Signed)
    }
}

/// A member of a record that has been put out, and its positions.
#[derive(Clone)]
pub(super) struct Shown {
    pub index: usize,
    pub span: Range<usize>,
}

pub(super) trait Output {
    /// How much has been put out.
    fn position(&self) -> usize;
    fn truncate(&mut self, position: usize);

    fn scalar(&mut self, scalar: Scalar<'_>);
    /// A string of which no character needs an escape.
    fn word(&mut self, write: impl FnOnce(&mut Vec<u8>));

    /// Starts an array or a record.
    fn open(&mut self, _bracket: u8) {}
    fn start_member(&mut self, _member: &Member) {}
    /// Ends an element or a member.
    fn end_item(&mut self) {}
    fn close_array(&mut self, start: usize);
    /// `shown` has the members in their declared order, which may not be the order they came in.
    fn close_record(&mut self, start: usize, members: &[Member], shown: &[Shown]);
    /// Takes the records of one member off the value at `start`, which leaves the one at `core`.
    fn unwrap(&mut self, start: usize, core: Range<usize>);
}

/// Appends JSON, or else text such as `{port=80, flags=[1, 2]}`.
pub(super) struct Stream<'a, const IS_JSON: bool>(&'a mut Vec<u8>);

pub(super) fn json(out: &mut Vec<u8>) -> Stream<'_, true> {
    Stream(out)
}

pub(super) fn text(out: &mut Vec<u8>) -> Stream<'_, false> {
    Stream(out)
}

impl<const IS_JSON: bool> Stream<'_, IS_JSON> {
    const SEPARATOR: &'static [u8] = if IS_JSON { b"," } else { b", " };

    #[inline]
    fn close(&mut self, start: usize, bracket: u8) {
        if self.0.len() > start + 1 {
            self.0.truncate(self.0.len() - Self::SEPARATOR.len());
        }
        self.0.push(bracket);
    }

    /// Of several members with one name, the last takes the place of the first.
    #[cold]
    fn rearrange(&mut self, start: usize, members: &[Member], shown: &[Shown]) {
        let name = |shown: &Shown| members[shown.index].name.as_str();
        let mut last: HashMap<_, _> = shown.iter().map(|it| (name(it), it.span.clone())).collect();
        let end = self.0.len();
        for span in shown.iter().filter_map(|it| last.remove(name(it))) {
            self.0.extend_from_within(span);
        }
        self.0.drain(start + 1..end);
    }

    fn by_serde(&mut self, value: impl serde::Serialize) {
        serde_json::to_writer(&mut *self.0, &value).expect("writing to memory never fails");
    }
}

impl<const IS_JSON: bool> Output for Stream<'_, IS_JSON> {
    #[inline]
    fn position(&self) -> usize {
        self.0.len()
    }

    fn truncate(&mut self, position: usize) {
        self.0.truncate(position);
    }

    #[inline(always)]
    fn scalar(&mut self, scalar: Scalar<'_>) {
        match scalar {
            Scalar::Null => self.by_serde(()),
            Scalar::Boolean(flag) => self.by_serde(flag),
            Scalar::Signed(number) => digits::decimal(number, self.0),
            Scalar::Unsigned(number) => digits::decimal(number, self.0),
            Scalar::Wide(number) => self.word(|out| out.extend(format!("{number:#x}").bytes())),
            Scalar::Float(number) => self.by_serde(number),
            Scalar::String(text) if IS_JSON => self.by_serde(text),
            Scalar::String(text) => self.0.extend_from_slice(text.as_bytes()),
        }
    }

    #[inline]
    fn word(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if IS_JSON {
            self.0.push(b'"');
        }
        write(self.0);
        if IS_JSON {
            self.0.push(b'"');
        }
    }

    #[inline]
    fn open(&mut self, bracket: u8) {
        self.0.push(bracket);
    }

    #[inline]
    fn start_member(&mut self, member: &Member) {
        if IS_JSON {
            self.0.extend_from_slice(member.json_label.as_bytes());
        } else {
            self.0.extend_from_slice(member.name.as_bytes());
            self.0.push(b'=');
        }
    }

    #[inline]
    fn end_item(&mut self) {
        self.0.extend_from_slice(Self::SEPARATOR);
    }

    #[inline]
    fn close_array(&mut self, start: usize) {
        self.close(start, b']');
    }

    #[inline]
    fn close_record(&mut self, start: usize, members: &[Member], shown: &[Shown]) {
        if !shown.is_sorted_by_key(|it| it.span.start)
            || shown.iter().any(|it| members[it.index].repeats_name)
        {
            self.rearrange(start, members, shown);
        }
        self.close(start, b'}');
    }

    fn unwrap(&mut self, start: usize, core: Range<usize>) {
        self.0.truncate(core.end);
        self.0.drain(start..core.start);
    }
}

/// Builds a [`Value`]. It holds the values whose array or record is still open.
#[derive(Default)]
pub(super) struct Tree(Vec<Value>);

impl Tree {
    /// The one value that `show` puts out.
    pub fn of(show: impl FnOnce(&mut Self)) -> Value {
        let mut tree = Self::default();
        show(&mut tree);
        tree.0.pop().unwrap_or_default()
    }
}

impl Output for Tree {
    fn position(&self) -> usize {
        self.0.len()
    }

    fn truncate(&mut self, position: usize) {
        self.0.truncate(position);
    }

    fn scalar(&mut self, scalar: Scalar<'_>) {
        self.0.push(match scalar {
            Scalar::Null => Value::Null,
            Scalar::Boolean(flag) => flag.into(),
            Scalar::Signed(number) => number.into(),
            Scalar::Unsigned(number) => number.into(),
            Scalar::Wide(number) => format!("{number:#x}").into(),
            Scalar::Float(number) => number.into(),
            Scalar::String(text) => text.into(),
        });
    }

    fn word(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        self.0.push(digits::string(write).into());
    }

    fn close_array(&mut self, start: usize) {
        let elements = self.0.split_off(start);
        self.0.push(elements.into());
    }

    fn close_record(&mut self, start: usize, members: &[Member], shown: &[Shown]) {
        let named = |it: &Shown| (members[it.index].name.clone(), self.0[it.span.start].take());
        let record = shown.iter().map(named).collect();
        self.0.truncate(start);
        self.0.push(Value::Object(record));
    }

    fn unwrap(&mut self, start: usize, _: Range<usize>) {
        while let Value::Object(members) = &mut self.0[start]
            && let (1, Some(only)) = (members.len(), members.values_mut().next())
        {
            self.0[start] = only.take();
        }
    }
}
