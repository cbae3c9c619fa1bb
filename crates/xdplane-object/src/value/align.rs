//! Pairs the fields of two layouts, so that values of the two can be compared.

use super::compare::{Parts, Sides, by_name, place};
use super::{Form, Layout, Part, names};

/// A field that two layouts have, or all of something that is the same in both.
#[derive(Clone, Debug)]
pub struct Common<'a> {
    /// As in `.peer.ports[2]`; empty for the whole value.
    pub path: String,
    /// Where each side has it.
    pub parts: Parts<'a>,
    /// How many bytes mean the same in both; none for integers of two widths.
    bytes: Option<usize>,
}

/// Which fields of two layouts hold the same thing.
pub struct Alignment<'a> {
    sides: Sides<'a>,
    common: Vec<Common<'a>>,
    /// For each side, the fields that the other lacks, or has less of.
    extra: [Vec<(String, Part<'a>)>; 2],
    incomparable: Vec<String>,
}

impl<'a> Alignment<'a> {
    /// Pairs fields by name, and one that was only renamed by its place.
    pub fn new(layouts: [&'a Layout; 2]) -> Self {
        let (common, extra, incomparable) = Default::default();
        let mut alignment = Self { sides: Sides(layouts), common, extra, incomparable };
        alignment.add(String::new(), layouts.map(Layout::whole));
        alignment
    }

    fn add(&mut self, path: String, parts: Parts<'a>) {
        let (plain, sizes) = (parts.map(Part::plain), parts.map(|part| part.range().len()));
        let is_whole = parts.iter().all(|part| part.bitfield().is_none());
        let is_integer = |side: usize| self.sides.0[side].integer(plain[side], &[]).is_some();
        let [first, second] = plain.map(|part| part.elements().next());
        let mut push = |bytes| self.common.push(Common { path: path.clone(), parts, bytes });
        match plain.map(|part| (&part.shape.form, part.elements().len())) {
            _ if is_whole && self.sides.change("", parts).is_none() => push(Some(sizes[0])),
            _ if parts.iter().any(|part| part.shape.id.is_none()) => self.incomparable.push(path),
            [(Form::Struct(_), _), (Form::Struct(_), _)] => self.add_members(&path, plain),
            [(_, m), (_, n)]
                if let (Some(a), Some(b)) = (first, second)
                    && (m == n || sizes[0] != sizes[1]) =>
            {
                if self.sides.change("", [a, b]).is_none() {
                    push(Some(sizes[0].min(sizes[1])));
                } else {
                    for (index, (a, b)) in plain[0].elements().zip(plain[1].elements()).enumerate()
                    {
                        self.add(format!("{path}[{index}]"), [a, b]);
                    }
                }
                if m != n {
                    let side = usize::from(n > m);
                    self.extra[side].push((format!("{path}[{}..]", m.min(n)), parts[side]));
                }
            }
            _ if is_whole && sizes[0] == sizes[1] => push(Some(sizes[0])),
            _ if is_integer(0) && is_integer(1) => push(None),
            _ => self.incomparable.push(path),
        }
    }

    fn add_members(&mut self, path: &str, records: Parts<'a>) {
        let (mut pairs, [gone, mut added]) = by_name(records);
        pairs.retain(|(name, parts)| !names::is_padding(name) || self.is_same(*parts));
        for (name, was) in gone {
            match added.iter().position(|&(_, is)| self.is_same([was, is])) {
                // What takes the place of padding is new.
                Some(at) if names::is_padding(name) == names::is_padding(added[at].0) => {
                    pairs.push((name, [was, added.remove(at).1]));
                }
                _ => self.extra[0].push((format!("{path}.{name}"), was)),
            }
        }
        self.extra[1].extend(added.into_iter().map(|(name, is)| (format!("{path}.{name}"), is)));
        for (name, parts) in pairs {
            self.add(format!("{path}.{name}"), parts);
        }
    }

    fn is_same(&self, members: Parts<'_>) -> bool {
        place(members[0]) == place(members[1]) && self.sides.change("", members).is_none()
    }

    /// Whether the same bytes mean the same in both.
    pub fn is_identity(&self) -> bool {
        let is_in_place = |Common { parts: [a, b], .. }: &Common<'_>| {
            a.range() == b.range() && a.bitfield() == b.bitfield()
        };
        self.sides.0[0].size() == self.sides.0[1].size()
            && self.incomparable.is_empty()
            && self.extra.iter().all(Vec::is_empty)
            && self.common.iter().all(is_in_place)
    }

    /// The paths of the fields whose two types have no values in common.
    pub fn incomparable(&self) -> &[String] {
        &self.incomparable
    }

    /// The common fields in which two values differ.
    pub fn differing(&self, values: [&[u8]; 2]) -> impl Iterator<Item = &Common<'a>> {
        self.common.iter().filter(move |common| {
            let number = |side| self.number(common, side, values[side]);
            let bytes = |side: usize| common.bytes(side, values[side]);
            (common.bytes.is_none() || bytes(0) != bytes(1))
                && (number(0).is_none() || number(0) != number(1))
        })
    }

    /// The common fields of one side's value, in a form that is the same for both sides.
    pub fn common_bytes(&self, side: usize, value: &[u8]) -> Vec<u8> {
        let mut all = Vec::new();
        for common in &self.common {
            match self.number(common, side, value).filter(|_| common.bytes.is_none()) {
                Some(number) => all.extend(number.to_be_bytes()),
                None => all.extend(common.bytes(side, value)),
            }
        }
        all
    }

    /// The path of a field that only this side has, and in which `value` has some bit set.
    pub fn extra_in_use(&self, side: usize, value: &[u8]) -> Option<&str> {
        let mut rest = (!self.extra[side].is_empty()).then(|| value.to_vec())?;
        for common in &self.common {
            match (common.parts[side], common.bytes) {
                (part, Some(len)) => rest[part.start..][..len].fill(0),
                (part, None) => part.clear(&mut rest),
            }
        }
        self.extra[side].iter().find(|(_, part)| !part.is_zero(&rest)).map(|(path, _)| &**path)
    }

    fn number(&self, common: &Common<'_>, side: usize, value: &[u8]) -> Option<i128> {
        let part = common.parts[side].plain();
        self.sides.0[side].integer(part, &value[part.range()])
    }
}

impl Common<'_> {
    /// Its bytes in one side's value.
    pub fn bytes<'v>(&self, side: usize, value: &'v [u8]) -> &'v [u8] {
        let bytes = &value[self.parts[side].range()];
        &bytes[..self.bytes.unwrap_or(bytes.len())]
    }
}
