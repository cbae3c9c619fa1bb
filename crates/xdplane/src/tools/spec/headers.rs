//! Finds the header field that a spec's key names.

use super::node::Node;
use crate::Result;
use crate::packet::fields::{Field, HEADERS};

/// The header that a path such as `udp.dst_port` or `udp` is in, by its index, and the field.
/// `others` are the keys that may stand beside headers.
pub(super) fn find(
    path: &str,
    node: &Node,
    others: &str,
) -> Result<(usize, Option<&'static Field>)> {
    let position = |name: &str| HEADERS.iter().position(|header| header.name == name);
    if let Some(header) = position(path) {
        return node.entries().map(|_| (header, None));
    }
    let (name, field) = path.rsplit_once('.').unwrap_or((path, ""));
    let known = HEADERS.iter().map(|header| header.name).chain(others.split(' '));
    let header = position(name).ok_or_else(|| node.unknown("key", name, known))?;
    let mut fields = Vec::from_iter(HEADERS[header].fields);
    fields.sort_by_key(|(_, first_bit, _)| first_bit);
    let fields = fields.into_iter();
    match fields.clone().find(|(known, ..)| *known == field) {
        Some(field) => Ok((header, Some(field))),
        None => Err(node.unknown(&format!("{name} field"), field, fields.map(|field| field.0))),
    }
}
