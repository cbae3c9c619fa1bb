//! Byte orders that a program's code shows and its types do not.

use std::ops::Range;

use super::shape::{Form, Layout, Order, Shape};

/// What a program keeps in some bytes of a key or a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// An integer of 2, 4 or 8 bytes in network order, such as a port copied from a packet.
    NetworkNumber,
    /// An IPv4 or IPv6 address as it is in a packet.
    NetworkAddress,
    /// An IPv4 address, or the four 32-bit words of an IPv6 address, in host order.
    HostAddress,
}

impl Layout {
    /// Reads and shows the field at exactly `bytes` as `meaning` says, and tells whether there
    /// is one. Text in hex, `htons()`, `htonl()` and [`describe`](Self::describe) override it.
    pub fn assume(&mut self, bytes: Range<usize>, meaning: Meaning) -> bool {
        let found = assume(&mut self.shape, bytes.clone(), meaning);
        if let Some(unfolded) = self.unfolded.as_mut().filter(|_| found) {
            assume(unfolded, bytes, meaning);
        }
        found
    }
}

/// `bytes` counts from the start of the part that holds `shape`.
fn assume(shape: &mut Shape, bytes: Range<usize>, meaning: Meaning) -> bool {
    if bytes.start < shape.range.start || bytes.end > shape.range.end {
        return false;
    }
    let (start, size) = (bytes.start - shape.range.start, bytes.len());
    let (is_whole, is_address) = (size == shape.range.len(), meaning != Meaning::NetworkNumber);
    match &mut shape.form {
        Form::Record(members) => {
            let each = members.iter_mut().map(|member| &mut member.shape);
            return each
                .fold(false, |any, shape| any | assume(shape, start..start + size, meaning));
        }
        Form::List(_) | Form::Hex if is_whole && is_address && size == 16 => {
            shape.form = Form::Ipv6
        }
        // What holds for one element holds for all.
        Form::List(element) => {
            let start = start % element.range.len();
            return assume(element, start..start + size, meaning);
        }
        _ if !is_whole => return false,
        &mut Form::Typed { id, bits: 0, .. } if is_address && size == 4 => {
            shape.form = Form::Ipv4(Some(id));
        }
        Form::Ipv4(_) | Form::Ipv6 | Form::Ip | Form::Hex
            if is_address && matches!(size, 4 | 16) => {}
        Form::Typed { bits: 0, .. } | Form::Ipv4(_) | Form::Hex
            if !is_address && matches!(size, 2 | 4 | 8) => {}
        _ => return false,
    }
    shape.order = if meaning == Meaning::HostAddress { Order::Host } else { Order::Network };
    true
}

impl Layout {
    /// Turns the bytes of a part from the order that its form declares to the one that it is
    /// stored in, or back.
    pub(super) fn reorder(&self, shape: &Shape, as_address: bool, bytes: &mut [u8]) {
        let declares_network = match (&shape.form, &self.btf) {
            _ if as_address => true,
            (&Form::Typed { id, .. } | &Form::Ipv4(Some(id)), Some(btf)) => btf.is_big_endian(id),
            _ => false,
        };
        if shape.order == if declares_network { Order::Host } else { Order::Network } {
            let word = if as_address { 4 } else { bytes.len() };
            bytes.chunks_mut(word).for_each(<[u8]>::reverse);
        }
    }
}
