//! Says how two frames differ, by the fields of their headers.

use super::layers::{Fields, Layer, Layers};
use crate::types::{Change, byte_changes};

/// Each header's name and fields, the outermost first.
pub(crate) fn decode(frame: &[u8]) -> impl Iterator<Item = (String, Fields)> {
    Layers::of(frame).all.into_iter().map(|layer| (layer.name, layer.fields))
}

pub(crate) fn changes(frames: [&[u8]; 2]) -> Vec<Change> {
    let [left, right] = frames.map(Layers::of);
    let mut changes = Vec::new();
    for layer in &left.all {
        match right.named(&layer.name) {
            Some(other) => changes.extend(layer.changes(other)),
            None => {
                changes.push(Change::new(&layer.name, [layer.summary(), Change::ABSENT.into()]))
            }
        }
    }
    let added = right.all.iter().filter(|layer| left.named(&layer.name).is_none());
    changes.extend(
        added.map(|layer| Change::new(&layer.name, [Change::ABSENT.into(), layer.summary()])),
    );
    changes.extend(byte_changes("payload", [left.payload, right.payload]));
    if changes.is_empty() {
        changes = byte_changes("frame", frames);
    }
    let length = Change::between("length", frames.map(|frame| frame.len().to_string()));
    length.into_iter().chain(changes).collect()
}

impl Layer {
    fn changes(&self, other: &Self) -> impl Iterator<Item = Change> {
        self.fields.iter().zip(&other.fields).filter_map(|((field, left), (_, right))| {
            Change::between(format!("{}.{field}", self.name), [left.clone(), right.clone()])
        })
    }

    fn summary(&self) -> String {
        let fields = self.fields.iter().take(2).map(|(name, value)| format!("{name}={value}"));
        format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
    }
}
