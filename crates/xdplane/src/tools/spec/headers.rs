//! Finds the header field that a spec's key names.

use super::node::Node;
use crate::Result;
use crate::packet::fields::{Field, HEADERS, Header};

/// What a path such as `udp.dst_port` or `inner.udp` names.
pub(super) struct Named<'a> {
    /// With any prefix.
    pub name: &'a str,
    pub header: &'static Header,
    pub is_inner: bool,
    pub field: Option<&'static Field>,
}

/// `others` are the keys that may stand beside headers.
pub(super) fn find<'a>(path: &'a str, node: &Node, others: &str) -> Result<Named<'a>> {
    let plain = path.strip_prefix("inner.").unwrap_or(path);
    let (kind, field) = plain.split_once('.').map_or((plain, None), |(kind, it)| (kind, Some(it)));
    let is_inner = plain != path;
    let known = HEADERS.iter().map(|header| header.name);
    let known = known.chain(others.split(' ').filter(|_| !is_inner));
    let header = Header::named(kind).ok_or_else(|| node.unknown("key", kind, known))?;
    let name = &path[..path.len() - plain.len() + kind.len()];
    let Some(field) = field else {
        return node.entries().map(|_| Named { name, header, is_inner, field: None });
    };
    let mut fields = Vec::from_iter(header.fields);
    fields.sort_by_key(|(_, first_bit, _)| first_bit);
    let fields = fields.into_iter();
    match fields.clone().find(|(known, ..)| *known == field) {
        Some(field) => Ok(Named { name, header, is_inner, field: Some(field) }),
        None => Err(node.unknown(&format!("{name} field"), field, fields.map(|field| field.0))),
    }
}
