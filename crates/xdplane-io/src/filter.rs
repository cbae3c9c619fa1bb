//! Chooses a capture's packets by a tcpdump expression.

use std::cell::RefCell;

use xdplane_cbpf::{Error, LinkType, Program};

/// The link types with keywords that Ethernet lacks: Linux cooked v2 and radiotap.
const RICHER_LINK_TYPES: [u16; 2] = [276, 127];

/// An expression, which is compiled for each link type as that appears.
#[derive(Clone, Debug)]
pub struct Filter {
    text: String,
    ethernet: Result<Program, Error>,
    others: RefCell<Vec<(LinkType, Option<Program>)>>,
}

impl Filter {
    /// Fails unless the expression suits some link type.
    pub fn new(text: &str) -> Result<Self, Error> {
        let suits =
            |number| Program::compile_for(text, LinkType { number, ..LinkType::ETHERNET }).is_ok();
        match Program::compile(text) {
            Err(error) if !RICHER_LINK_TYPES.into_iter().any(suits) => Err(error),
            ethernet => Ok(Self { text: text.into(), ethernet, others: RefCell::default() }),
        }
    }

    /// Its form for Ethernet frames, unless it has none.
    pub fn ethernet(&self) -> Result<&Program, &Error> {
        self.ethernet.as_ref()
    }

    /// `None` if the expression means nothing for that link type.
    pub(crate) fn matches(&self, link_type: LinkType, saved: &[u8], wire_len: u32) -> Option<bool> {
        if link_type.number == LinkType::ETHERNET.number {
            return Some(self.ethernet().ok()?.matches(saved, wire_len));
        }
        let others = &mut *self.others.borrow_mut();
        let index = others.iter().position(|(known, _)| *known == link_type).unwrap_or_else(|| {
            others.push((link_type, Program::compile_for(&self.text, link_type).ok()));
            others.len() - 1
        });
        Some(others[index].1.as_ref()?.matches(saved, wire_len))
    }
}
