//! Works out a value's shape from its C type and its names.
//!
//! A name only ever turns bytes into an address, which reads back as the same bytes. It never
//! decides the byte order of a number, where a wrong guess would change what a file means.

use crate::btf::{Btf, Field, Kind, TypeId};

use super::shape::{Form, Member, Role, Shape};

/// Types come from the user's object, and may contain themselves or be unions without end.
const MAX_DEPTH: usize = 32;
const MAX_PARTS: usize = 10_000;

const ADDRESS: &str = "ip ips ipv4 ipv6 ip4 ip6 addr addrs address addresses saddr daddr sip dip \
                       vip srcip dstip gateway nexthop";
/// These are addresses only as a whole name: `src_port` is none.
const END_POINT: &str = "src dst source destination dest";
/// In a value, `ipv4` or `non_ip` is more likely a counter; these are not.
const SURE_ADDRESS: &str = "addr address saddr daddr srcip dstip gateway nexthop";
const OWNER: &str =
    "src dst source dest destination client server peer local remote target backend";
/// A map of such a name, with a key of 4 bytes.
const LIST: &str = "blocklist blacklist denylist allowlist whitelist blocked banned sources \
                    hosts clients attackers";
const MAC: &str = "mac smac dmac hwaddr lladdr ether eth";
const NUMBER: &str = "seq ack spi vni id idx index label len length mark cookie csum checksum \
                      count counter packets bytes flags num port ports proto protocol version";
const PADDING: &str = "pad padding reserved unused";

pub fn form(btf: &Btf, id: TypeId, size: usize, name: &str, is_key: bool) -> Form {
    match btf.size_of(id) == u32::try_from(size).ok() {
        true => Inference { btf, is_key, parts_left: MAX_PARTS }.form(id, size, name, 0),
        false => Form::Hex,
    }
}

fn has_word(name: &str, known: &str) -> bool {
    let mut words = name.split('_');
    words.any(|word| known.split_whitespace().any(|known| known.eq_ignore_ascii_case(word)))
}

fn names_an_address(name: &str) -> bool {
    let is_end_point = !name.contains('_') && has_word(name, END_POINT);
    (is_end_point || has_word(name, ADDRESS)) && !has_word(name, NUMBER)
}

struct Inference<'a> {
    btf: &'a Btf,
    is_key: bool,
    parts_left: usize,
}

impl Inference<'_> {
    fn form(&mut self, id: TypeId, size: usize, name: &str, depth: usize) -> Form {
        if depth == MAX_DEPTH || self.parts_left == 0 {
            return Form::Hex;
        }
        self.parts_left -= 1;
        let btf = self.btf;
        let is_called = |known: &str| btf.layers(id).any(|layer| btf.get(layer).name == known);
        match *btf.kind_of(id) {
            _ if size == 16 && is_called("in6_addr") => Form::Ipv6,
            _ if size == 16 && is_called("mapped_ip") => Form::Ip,
            _ if size == 4 && (is_called("in_addr") || is_called("in_addr_t")) => Form::Ipv4(None),
            _ if size == 6 && is_called("ether_addr") => Form::Mac,
            Kind::Struct { .. } | Kind::Union { .. } | Kind::DataSection { .. } => {
                self.record(id, size, depth)
            }
            Kind::Array { element, .. } => self.array(element, size, name, depth),
            Kind::Int { signed: false, .. } if size == 4 && self.is_ipv4(id, name) => {
                Form::Ipv4((!btf.is_big_endian(id) || !names_an_address(name)).then_some(id))
            }
            Kind::Int { .. } if size == 16 && names_an_address(name) => Form::Ipv6,
            Kind::Int { .. } | Kind::Enum { .. } | Kind::Pointer(_) | Kind::Float { .. } => {
                Form::Typed { id, shift: 0, bits: 0 }
            }
            _ => Form::Hex,
        }
    }

    fn is_ipv4(&self, id: TypeId, name: &str) -> bool {
        let last = name.rsplit('_').next().unwrap_or(name);
        let is_sure =
            has_word(last, SURE_ADDRESS) || has_word(last, ADDRESS) && has_word(name, OWNER);
        let is_likely = self.is_key && (names_an_address(name) || has_word(name, LIST));
        (is_sure || is_likely || self.btf.is_big_endian(id)) && !has_word(name, NUMBER)
    }

    fn is_ipv6(&self, element: TypeId, name: &str) -> bool {
        names_an_address(name) || self.is_ipv4(element, name)
    }

    fn array(&mut self, element: TypeId, size: usize, name: &str, depth: usize) -> Form {
        let btf = self.btf;
        let stride = btf.size_of(element).unwrap_or(0) as usize;
        let is_integer = matches!(btf.kind_of(element), Kind::Int { boolean: false, .. });
        let is_text = btf.get(btf.resolve(element)).name == "char";
        let is_address = names_an_address(name) || has_word(name, MAC);
        let is_bytes = is_integer && stride == 1;
        // Four addresses or eight ports take as much room as one IPv6 address.
        let may_be_ipv6 = !name.ends_with('s') || name.ends_with("ss");
        match size {
            _ if stride == 0 => Form::Hex,
            _ if is_text && !is_address => Form::Text,
            _ if is_bytes && (has_word(name, NUMBER) || is_padding(name)) => Form::Hex,
            4 if is_bytes => Form::Ipv4(None),
            6 if is_bytes || is_integer && is_address => Form::Mac,
            16 if is_bytes => Form::Ipv6,
            16 if is_integer && may_be_ipv6 && self.is_ipv6(element, name) => Form::Ipv6,
            _ if is_text => Form::Text,
            _ if is_bytes => Form::Hex,
            _ => {
                let form = self.form(element, stride, name, depth + 1);
                Form::List(Box::new(Shape::new(0..stride, form)))
            }
        }
    }

    fn record(&mut self, id: TypeId, size: usize, depth: usize) -> Form {
        let fields = self.btf.fields(id);
        let Some(left) = self.parts_left.checked_sub(fields.len()) else { return Form::Hex };
        self.parts_left = left;
        let placed = fields.into_iter().filter_map(|field| self.member(field, size, depth));
        let (mut members, bits): (Vec<_>, Vec<_>) = placed.unzip();
        // Of those that start together in a union, the widest shows the most.
        let mut order: Vec<_> = (0..members.len()).collect();
        order.sort_by_key(|&index| (bits[index].0, usize::MAX - bits[index].1));
        let mut free = 0;
        for index in order {
            match bits[index] {
                (start, _) if start < free => members[index].role = Role::Hidden,
                (_, end) => free = end,
            }
        }
        match members.iter().any(|member| member.role == Role::Column) {
            true => Form::Record(members),
            false => Form::Hex,
        }
    }

    /// With its first bit and its end. One that is empty or out of bounds is left out.
    fn member(
        &mut self,
        field: Field<'_>,
        size: usize,
        depth: usize,
    ) -> Option<(Member, (usize, usize))> {
        let Field { name, type_id: id, bitfield_size: bits, .. } = field;
        let start = usize::try_from(field.bit_offset).ok()?;
        let width = if bits == 0 { self.btf.size_of(id)? as usize * 8 } else { bits.into() };
        let range = start / 8..(start + width).div_ceil(8);
        if width == 0 || range.end > size || bits == 0 && start % 8 != 0 {
            return None;
        }
        let form = match bits {
            0 => self.form(id, range.len(), name, depth + 1),
            _ => Form::Typed { id, shift: (start % 8) as u8, bits },
        };
        let is_lock = self.btf.get(self.btf.resolve(id)).name == "bpf_spin_lock";
        let role = if is_lock || is_padding(name) { Role::Padding } else { Role::Column };
        let member = Member { name: name.into(), shape: Shape::new(range, form), role };
        Some((member, (start, start + width)))
    }
}

pub fn is_padding(name: &str) -> bool {
    let word = name.trim_matches(|letter: char| letter == '_' || letter.is_ascii_digit());
    PADDING.split(' ').any(|known| known == word)
}
