//! Says how two C values differ: by field where they have a type, else by byte offset.

use serde_json::Value;
use xdplane_object::value::{Alignment, Layout, short_hex, show};

use crate::types::{Change, byte_changes};

/// The most changes that describe one value.
const MOST: usize = 12;
/// Longer text hides what differs.
const MOST_LETTERS: usize = 200;

/// The type of a key, a value or a global on both sides.
pub(super) struct Types<'a> {
    pub layouts: &'a [Layout; 2],
    pub fields: Alignment<'a>,
    /// The same bytes mean the same on both sides.
    pub is_unchanged: bool,
}

impl<'a> Types<'a> {
    pub fn new(layouts: &'a [Layout; 2]) -> Self {
        let fields = Alignment::new(layouts.each_ref());
        Self { layouts, is_unchanged: fields.is_identity(), fields }
    }

    pub fn differ(&self, values: [&[u8]; 2]) -> bool {
        match self.is_unchanged {
            true if values[0] == values[1] => false,
            _ => self.fields.differing(values).next().is_some(),
        }
    }

    /// A value that one side may lack.
    pub fn changes(&self, name: &str, values: [Option<&[u8]>; 2]) -> Vec<Change> {
        let [Some(left), Some(right)] = values else {
            let show = |side: usize| values[side].map(|value| text(&self.layouts[side], value));
            return vec![Change::new(
                name,
                [0, 1].map(|it| show(it).unwrap_or(Change::ABSENT.into())),
            )];
        };
        let (values, mut changes) = ([left, right], Vec::new());
        for field in self.fields.differing(values).take(MOST) {
            let (name, known) = (format!("{name}{}", field.path), changes.len());
            let trees = [0, 1].map(|it| self.layouts[it].part_tree(field.parts[it], values[it]));
            add_changes(&name, trees.each_ref().map(Some), &mut changes);
            if changes.len() == known {
                // The difference is between the fields, or far into a long one.
                changes.extend(byte_changes(&name, [0, 1].map(|it| field.bytes(it, values[it]))));
            }
        }
        changes.truncate(MOST);
        changes
    }
}

/// As in `17` or `{port=80, protocol=6}`.
pub(super) fn text(layout: &Layout, value: &[u8]) -> String {
    let text = layout.full_text(value);
    if text.len() > MOST_LETTERS { short_hex(value) } else { text }
}

fn add_changes(name: &str, sides: [Option<&Value>; 2], changes: &mut Vec<Change>) {
    match sides {
        _ if sides[0] == sides[1] || changes.len() >= MOST => {}
        [Some(Value::Object(left)), Some(Value::Object(right))] => {
            for key in left.keys().chain(right.keys().filter(|key| !left.contains_key(*key))) {
                add_changes(&format!("{name}.{key}"), [left.get(key), right.get(key)], changes);
            }
        }
        [Some(Value::Array(left)), Some(Value::Array(right))] => {
            for (index, (left, right)) in left.iter().zip(right).enumerate() {
                add_changes(&format!("{name}[{index}]"), [Some(left), Some(right)], changes);
            }
        }
        _ => {
            let shown = sides.map(|side| side.map_or(Change::ABSENT.into(), show::flatten));
            let is_short = shown.iter().all(|text| text.len() <= MOST_LETTERS);
            changes.extend(is_short.then(|| Change::new(name, shown)));
        }
    }
}
