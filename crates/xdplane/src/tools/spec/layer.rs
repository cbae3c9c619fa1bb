//! One header of a packet that is being built.

use crate::packet::checksums;
use crate::packet::fields::{self, Field, GENEVE_PORT, GRE_WORDS, Header, VXLAN_PORT};

pub(super) struct Layer {
    pub header: &'static Header,
    bytes: Vec<u8>,
    given: Vec<&'static str>,
}

impl Layer {
    pub fn new(header: &'static Header) -> Self {
        let bytes = xdplane_object::value::hex(header.template).unwrap_or_default();
        Self { header, bytes, given: Vec::new() }
    }

    pub fn kind(&self) -> &'static str {
        self.header.name
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_given(&self, field: &str) -> bool {
        self.given.contains(&field)
    }

    pub fn give(&mut self, field: &Field, value: &[u8]) {
        self.put(field, value);
        self.given.push(field.0);
    }

    fn put(&mut self, &(_, start, form): &Field, value: &[u8]) {
        if form.bits() == 0 {
            return self.bytes.extend(value);
        }
        let spare = value.len() * 8 - form.bits();
        for bit in 0..form.bits() {
            let (from, to) = (spare + bit, start + bit);
            self.bytes[to / 8] &= !(0x80 >> (to % 8));
            self.bytes[to / 8] |= (value[from / 8] << (from % 8) & 0x80) >> (to % 8);
        }
    }

    /// Sets a field that the spec has left alone.
    fn default(&mut self, name: &str, value: usize) {
        let field = self.header.fields.iter().find(|field| field.0 == name);
        if let Some(field) = field.filter(|_| !self.is_given(name)) {
            self.put(field, &(value as u64).to_be_bytes());
        }
    }

    /// Gives the header its final size, once all that the spec says of it is known.
    pub fn fill_in(&mut self) {
        match self.kind() {
            "hop_by_hop" | "destination_options" if !self.is_given("options") => {
                self.bytes.extend(fields::padded(Vec::new()));
            }
            "routing" => {
                if !self.is_given("segments") {
                    let destination =
                        Header::named("ipv6").map(|ip| Self::new(ip).bytes.split_off(24));
                    self.bytes.extend(destination.unwrap_or_default());
                }
                let last = (self.size() / 16).saturating_sub(1);
                self.default("segments_left", last);
                self.default("last_entry", if self.bytes[2] == 4 { last } else { 0 });
            }
            "gre" => {
                for (index, (name, flag)) in GRE_WORDS.into_iter().enumerate().rev() {
                    self.bytes[0] |= if self.is_given(name) { flag } else { 0 };
                    if self.bytes[0] & flag == 0 {
                        self.bytes.drain(4 + 4 * index..8 + 4 * index);
                    }
                }
            }
            _ => {}
        }
    }

    /// The header, followed by `rest`, which starts with the `next` one.
    pub fn around(mut self, next: Option<&Header>, rest: Vec<u8>, outer: &[Self]) -> Vec<u8> {
        let words = (self.size() / 4) as u8;
        match (self.kind(), next.map(|it| (it.name, it.numbers))) {
            ("eth" | "vlan", Some((_, (ether_type, _)))) => self.default("type", ether_type.into()),
            ("gre" | "geneve", Some((_, (ether_type, _)))) => {
                self.default("protocol", ether_type.into())
            }
            ("ipv4", Some((_, (_, protocol)))) => self.default("protocol", protocol.into()),
            ("udp", Some(("vxlan", _))) => self.default("dst_port", VXLAN_PORT.into()),
            ("udp", Some(("geneve", _))) => self.default("dst_port", GENEVE_PORT.into()),
            (_, Some((_, (_, protocol)))) => self.default("next_header", protocol.into()),
            (_, None) => {}
        }
        match self.kind() {
            "ipv4" => self.bytes[0] = 0x40 | words,
            "tcp" => self.bytes[12] = words << 4 | self.bytes[12] & 0xf,
            "geneve" => self.bytes[0] = words - 2,
            _ => {}
        }
        let (size, is_extension) = (self.size(), self.header.is_extension());
        self.default("length", if is_extension { size / 8 - 1 } else { size + rest.len() });
        self.default("payload_length", rest.len());
        self.bytes.extend(rest);
        let covered = &self.bytes[..if self.kind() == "ipv4" { size } else { self.size() }];
        let outer = Vec::from_iter(outer.iter().map(|it| (it.kind(), &it.bytes[..])));
        let has_one = self.kind() != "gre" || self.bytes[0] & GRE_WORDS[0].1 != 0;
        if let Some(checksum) = checksums::of(self.kind(), covered, &outer).filter(|_| has_one) {
            self.default("checksum", checksum.into());
        }
        self.bytes
    }
}
