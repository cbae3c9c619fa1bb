//! Says how two C values differ: by member where they have a type, else by byte offset.

use xdplane_object::btf::{Btf, TypeId};

use super::Change;
use crate::fields::{self, Field, short_hex};

/// The most changes or members that describe one value.
const MOST: usize = 12;

/// The type of a key, a value or a global.
pub(super) struct Layout<'a> {
    btf: Option<&'a Btf>,
    is_typed: bool,
    size: usize,
    fields: Vec<Field>,
}

impl<'a> Layout<'a> {
    pub fn new(btf: Option<&'a Btf>, id: Option<TypeId>, size: u32) -> Self {
        let (size, is_typed) = (size as usize, btf.is_some() && id.is_some());
        Self { btf, is_typed, size, fields: fields::of(btf, id, size) }
    }

    /// Whether the same bytes mean the same in both. Names do not matter.
    pub fn matches(&self, other: &Self) -> bool {
        let place = |field: &Field| (field.start, field.width);
        self.size == other.size
            && (!self.is_typed
                || !other.is_typed
                || self.fields.iter().map(place).eq(other.fields.iter().map(place)))
    }

    /// The first copy of a value, as in `17` or `{port=80, protocol=6}`.
    pub fn show(&self, value: &[u8]) -> String {
        match &self.fields[..] {
            [only] if only.path.is_empty() => only.show(self.btf, value),
            fields if self.is_typed && (1..=MOST).contains(&fields.len()) => {
                let members = fields.iter().map(|field| {
                    format!(
                        "{}={}",
                        field.path.trim_start_matches('.'),
                        field.show(self.btf, value)
                    )
                });
                format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
            }
            _ => short_hex(&value[..self.size]),
        }
    }

    pub fn changes(&self, name: &str, values: [&[u8]; 2]) -> Vec<Change> {
        let values = values.map(|value| &value[..self.size]);
        let changes = self.fields.iter().filter_map(|field| {
            Change::between(
                format!("{name}{}", field.path),
                values.map(|value| field.show(self.btf, value)),
            )
        });
        match changes.take(MOST).collect::<Vec<_>>() {
            // The difference is in padding, or far into a long member.
            none if none.is_empty() => byte_changes(name, values),
            changes => changes,
        }
    }
}

/// The first runs of bytes that differ, and what one side has beyond the other's end.
pub(super) fn byte_changes(name: &str, sides: [&[u8]; 2]) -> Vec<Change> {
    const MOST_RUNS: usize = 4;
    let (common, longest) =
        (sides[0].len().min(sides[1].len()), sides[0].len().max(sides[1].len()));
    let differs = |at: &usize| sides[0][*at] != sides[1][*at];
    let (mut runs, mut from) = (Vec::new(), 0);
    while let Some(start) = (from..common).find(differs).filter(|_| runs.len() < MOST_RUNS) {
        from = (start..common).find(|at| !differs(at)).unwrap_or(common);
        runs.push(start..from);
    }
    runs.extend((common < longest).then_some(common..longest));
    let change = |run: std::ops::Range<usize>| {
        let bytes =
            sides.map(|side| side.get(run.clone()).map_or(Change::ABSENT.into(), short_hex));
        Change::new(format!("{name}[{}..{}]", run.start, run.end), bytes)
    };
    runs.into_iter().map(change).collect()
}
