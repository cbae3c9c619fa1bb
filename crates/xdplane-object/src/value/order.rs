//! Byte orders that a program's code shows and its types do not.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xdplane_abi::remedy::Remedy;

use super::Problem;
use super::shape::{Form, Layout, Shape};
use crate::btf::{Btf, Kind};
use crate::{ByteRole, ByteUse, ByteUses};

/// Only this many elements of an array are examined.
const MAX_ELEMENTS: usize = 256;

/// How a number or an address is stored, where the program shows more than the type does.
#[derive(Clone, Debug)]
pub enum Order {
    /// A number as its type says, and an address in network order.
    Declared,
    /// As the program has it.
    Inferred(Arc<Inferred>),
    /// The program has it in network order at one place, and in host order at the other.
    Mixed(Arc<[String; 2]>),
}

#[derive(Debug)]
pub struct Inferred {
    endianness: Endianness,
    place: String,
    /// Some text has been given other bytes because of it.
    has_mattered: AtomicBool,
}

#[derive(Clone, Copy, Debug)]
enum Endianness {
    /// In the first `width` bytes, as when a port is an array's index.
    Network { width: usize },
    /// An IPv6 address has several words, which keep their places.
    Host { word: usize },
}

impl Order {
    /// Whether it leaves a number of a plain type as C has it.
    pub(super) fn keeps_numbers(&self) -> bool {
        matches!(self, Self::Declared) || self.swaps_addresses()
    }

    fn swaps_addresses(&self) -> bool {
        matches!(self, Self::Inferred(seen) if matches!(seen.endianness, Endianness::Host { .. }))
    }
}

impl Layout {
    /// Reads and shows each field of a key in the order that the program has it in. Text in hex,
    /// `htons()`, `htonl()` and [`describe`](Self::describe) override that.
    pub fn with_key_order(self, uses: &ByteUses) -> Self {
        self.following(uses, true, 0)
    }

    /// The same for a value, or for a global that is `start` bytes into one.
    pub fn with_value_order(self, uses: &ByteUses, start: usize) -> Self {
        self.following(uses, false, start)
    }

    fn following(mut self, uses: &ByteUses, is_key: bool, start: usize) -> Self {
        let finder = OrderFinder { btf: self.btf.as_ref(), uses, is_key };
        for shape in [&mut self.shape].into_iter().chain(&mut self.unfolded) {
            finder.visit(shape, &[start]);
        }
        self
    }

    /// Keeps the text that has been read so far out of [`order_notes`](Self::order_notes).
    pub fn clear_order_notes(&self) {
        self.order_notes("");
    }

    /// A sentence for each field whose order has changed what text means since the last call.
    pub fn order_notes(&self, whole: &str) -> Vec<String> {
        let note = |(path, part): (String, super::Part<'_>)| {
            let Order::Inferred(seen) = &part.shape.order else { return None };
            let (order, verb) = match seen.endianness {
                Endianness::Network { .. } => ("network", "keeps the packet's order"),
                Endianness::Host { .. } => ("host", "swaps the packet's bytes"),
            };
            let (name, place) = (super::join(whole, &path), &seen.place);
            let has_mattered = seen.has_mattered.swap(false, Relaxed);
            has_mattered.then(|| format!("`{name}` is stored in {order} order, as {place} {verb}"))
        };
        self.whole().columns().into_iter().filter_map(note).collect()
    }

    /// Turns the bytes of a part from the order that its form declares to the one that it is
    /// stored in, or back, and says whether that changed them.
    pub(super) fn reorder(&self, shape: &Shape, as_address: bool, bytes: &mut [u8]) -> bool {
        let Order::Inferred(seen) = &shape.order else { return false };
        let (bytes, word) = match (seen.endianness, as_address || self.is_big_endian(&shape.form)) {
            (Endianness::Network { width }, false) => (&mut bytes[..width], width),
            (Endianness::Host { word }, true) => (bytes, word),
            _ => return false,
        };
        bytes.chunks_mut(word).for_each(<[u8]>::reverse);
        !bytes.chunks(word).all(is_palindrome)
    }

    /// As [`reorder`](Self::reorder), for bytes that were read from `text`.
    pub(super) fn reorder_text(
        &self,
        shape: &Shape,
        text: &str,
        bytes: &mut [u8],
    ) -> Result<(), Problem> {
        match &shape.order {
            Order::Inferred(seen) => {
                let as_address = super::address(text.split('/').next().unwrap_or(text)).is_some();
                let has_changed = self.reorder(shape, as_address, bytes);
                seen.has_mattered.fetch_or(has_changed, Relaxed);
                Ok(())
            }
            Order::Mixed(places) if !is_palindrome(bytes) => {
                let problem = match &**places {
                    [one, other] if one == other => format!("{one} has it in either byte order"),
                    [one, other] => {
                        format!("{one} has it in network order and {other} in host order")
                    }
                };
                Err(format!(
                    "`{text}` is ambiguous: {problem}; write it in hex or with htons() or \
                     htonl(), or give its type with {}",
                    Remedy::MapType
                ))
            }
            _ => Ok(()),
        }
    }

    /// A trie compares from the first byte on, so swapped addresses can only match whole.
    pub(super) fn reorder_prefix(
        &self,
        shape: &Shape,
        text: &str,
        is_short: bool,
        address: &mut [u8],
    ) -> Result<(), Problem> {
        match &shape.order {
            Order::Inferred(seen)
                if is_short && shape.order.swaps_addresses() && !text.ends_with("/0") =>
            {
                Err(format!(
                    "`{text}` can never match: {} swaps the address, and a trie needs it in \
                     network order",
                    seen.place
                ))
            }
            _ => self.reorder_text(shape, text, address),
        }
    }

    /// The address in a trie's key, in network order, if text can say it.
    pub(super) fn prefix_address(
        &self,
        shape: &Shape,
        stored: &[u8],
        bits: usize,
    ) -> Option<Vec<u8>> {
        let mut address = stored.to_vec();
        let is_short = self.reorder(shape, true, &mut address) && bits < 8 * stored.len();
        (!is_short && !matches!(shape.order, Order::Mixed(_))).then_some(address)
    }

    /// For a field of mixed order, the hex that reads back as these bytes.
    pub(super) fn plain_hex(&self, form: &Form, bytes: &[u8]) -> String {
        let is_number = matches!(form, Form::Typed { .. } | Form::Ipv4(Some(_)));
        match is_number && !self.is_big_endian(form) {
            true => super::show::all_bytes(&Vec::from_iter(bytes.iter().rev().copied())),
            false => super::show::all_bytes(bytes),
        }
    }

    fn is_big_endian(&self, form: &Form) -> bool {
        match (form, &self.btf) {
            (&Form::Typed { id, .. } | &Form::Ipv4(Some(id)), Some(btf)) => btf.is_big_endian(id),
            _ => false,
        }
    }
}

fn is_palindrome(bytes: &[u8]) -> bool {
    bytes.iter().eq(bytes.iter().rev())
}

struct OrderFinder<'a> {
    btf: Option<&'a Btf>,
    uses: &'a ByteUses,
    is_key: bool,
}

impl OrderFinder<'_> {
    /// `holders` are the offsets of the parts that hold `shape`: several, within an array.
    fn visit(&self, shape: &mut Shape, holders: &[usize]) {
        let starts: Vec<_> = holders.iter().map(|holder| holder + shape.range.start).collect();
        let size = shape.range.len();
        match &mut shape.form {
            Form::Struct(members) => {
                members.iter_mut().for_each(|member| self.visit(&mut member.shape, &starts));
            }
            Form::Array(element) => {
                let stride = element.range.len();
                let all = starts.iter().flat_map(|&start| (start..start + size).step_by(stride));
                self.visit(element, &Vec::from_iter(all.take(MAX_ELEMENTS)));
            }
            form if self.can_have_order(form, size) => shape.order = self.order(&starts, size),
            _ => {}
        }
    }

    /// Eight bytes of a value that meet the packet are data or a cookie, and no header's number.
    fn can_have_order(&self, form: &Form, size: usize) -> bool {
        let fits = matches!(size, 2 | 4 | 16) || size == 8 && self.is_key;
        fits && match (form, self.btf) {
            (&Form::Typed { id, bits: 0, .. }, Some(btf)) => {
                let mut names = btf.layers(id).map(|layer| &btf.get(layer).name);
                matches!(btf.kind_of(id), Kind::Int { .. })
                    && !names.any(|name| name.starts_with("__le"))
            }
            (Form::Ipv4(_) | Form::Ipv6 | Form::Ip | Form::Prefix { .. } | Form::Hex, _) => true,
            (Form::Number { .. }, _) => self.is_key,
            _ => false,
        }
    }

    fn order(&self, starts: &[usize], size: usize) -> Order {
        let (mut network, mut host) = (None, None);
        for found in self.uses.get().iter().filter(|found| found.is_key == self.is_key) {
            for roles in starts.iter().map(|&start| roles_at(found, start, size)) {
                let place = &found.place;
                let width = roles.iter().rposition(|&role| role != ByteRole::Zero).unwrap_or(0) + 1;
                if runs(&roles, ByteRole::Forward).is_some() {
                    let widest = network.map_or(width, |(known, _)| width.max(known));
                    network = Some((widest, network.map_or(place, |(_, first)| first)));
                }
                host = host.or(runs(&roles, ByteRole::Backward).map(|word| (word, place)));
            }
        }
        let (endianness, place) = match (network, host) {
            (Some((_, one)), Some((_, other))) => {
                return Order::Mixed([one.clone(), other.clone()].into());
            }
            (Some((width, place)), None) => (Endianness::Network { width }, place),
            (None, Some((word, place))) => (Endianness::Host { word }, place),
            (None, None) => return Order::Declared,
        };
        Order::Inferred(Arc::new(Inferred {
            endianness,
            place: place.clone(),
            has_mattered: false.into(),
        }))
    }
}

/// What a use leaves out, such as the upper half of a port in an `int`, counts as zero.
fn roles_at(found: &ByteUse, start: usize, size: usize) -> Vec<ByteRole> {
    let role = |at: usize| found.roles.get(at.checked_sub(found.start)?).copied();
    (start..start + size).map(|at| role(at).unwrap_or(ByteRole::Zero)).collect()
}

/// The size of the words in which a field has the packet's bytes in this direction, between zeros.
fn runs(roles: &[ByteRole], direction: ByteRole) -> Option<usize> {
    let is_run = |word: &[ByteRole]| {
        let is_used = |&role: &ByteRole| role != ByteRole::Zero;
        let (first, last) = (word.iter().position(is_used)?, word.iter().rposition(is_used)?);
        let leads_on = |&role: &ByteRole| role == direction || role == ByteRole::EitherWay;
        Some(
            first < last && word[first..last].iter().all(leads_on) && word[last] != ByteRole::Other,
        )
    };
    let sizes: &[usize] = if roles.len() == 16 { &[4, 8, 16] } else { &[roles.len()] };
    // The words are as long as the links between them allow.
    let is_whole = |word: usize| word == roles.len() || roles[word - 1] != direction;
    sizes.iter().copied().find(|&word| {
        is_whole(word) && roles.chunks(word).filter_map(is_run).reduce(|a, b| a && b) == Some(true)
    })
}
