//! Works out a value's shape from its C type and its names.

use crate::btf::{Btf, Field, Kind, TypeId};

use super::{Encoding, Form, Layout, Member, Role, Shape, family, names};

/// Types come from the user's object, and may contain themselves or be unions without end.
const MAX_DEPTH: usize = 32;
const MAX_PARTS: usize = 100_000;

impl Layout {
    /// `name` is what the source calls the value, which may show that it is an address.
    pub fn new(btf: Option<&Btf>, id: Option<TypeId>, size: usize, name: &str) -> Self {
        Self::inferred(btf, id, size, name, false)
    }

    /// The same for a key, which holds no counters, so that more names can be taken for addresses.
    pub fn of_key(btf: Option<&Btf>, id: Option<TypeId>, size: usize, name: &str) -> Self {
        Self::inferred(btf, id, size, name, true)
    }

    /// Of a value that is as large as its type.
    pub fn of_type(btf: &Btf, id: TypeId, name: &str) -> Self {
        Self::new(Some(btf), Some(id), btf.size_of(id).unwrap_or(0) as usize, name)
    }

    fn inferred(
        btf: Option<&Btf>,
        id: Option<TypeId>,
        size: usize,
        name: &str,
        is_key: bool,
    ) -> Self {
        let typed = btf.zip(id).filter(|(btf, id)| btf.size_of(*id).unwrap_or(0) as usize == size);
        let shape = typed.map(|(btf, id)| {
            Inference { btf, is_key, parts_left: MAX_PARTS, dual_unions: 0 }
                .shape(id, size, name, 0)
        });
        let shape = shape.unwrap_or_else(|| Shape::new(0..size, Form::Hex));
        Self { btf: btf.cloned(), shape, unfolded: None, interface_index: |_| None, is_key }
    }
}

struct Inference<'a> {
    btf: &'a Btf,
    is_key: bool,
    parts_left: usize,
    /// How many unions so far hold an address of either family.
    dual_unions: usize,
}

impl Inference<'_> {
    fn shape(&mut self, id: TypeId, size: usize, name: &str, depth: usize) -> Shape {
        let mut shape = Shape { id: Some(id), ..Shape::new(0..size, Form::Hex) };
        if depth == MAX_DEPTH || self.parts_left == 0 {
            return shape;
        }
        self.parts_left -= 1;
        shape.form = match *self.btf.kind_of(id) {
            Kind::Struct { .. } | Kind::Union { .. } | Kind::DataSection { .. } => {
                self.record(id, size, depth)
            }
            Kind::Array { element, .. } if let Some(stride @ 1..) = self.btf.size_of(element) => {
                Form::Array(Box::new(self.shape(element, stride as usize, name, depth + 1)))
            }
            Kind::Int { .. } | Kind::Enum { .. } | Kind::Pointer(_) | Kind::Float { .. } => {
                Form::Typed { id, shift: 0, bits: 0, encoding: Encoding::of(self.btf, id) }
            }
            _ => Form::Hex,
        };
        if let Some(form) = self.meaning(id, &shape, name) {
            shape.is_named_address = (form.is_ip() || matches!(form, Form::Mac))
                && (names::is_address(name) || names::is_mac(name));
            shape.refine(form);
        }
        shape
    }

    /// A more specific form than its C type gives, such as an address.
    fn meaning(&self, id: TypeId, shape: &Shape, name: &str) -> Option<Form> {
        let (btf, size) = (self.btf, shape.range.len());
        let is_called = |known: &str| btf.layers(id).any(|layer| btf.get(layer).name == known);
        Some(match (btf.kind_of(id), &shape.form) {
            _ if size == 16 && (is_called("in6_addr") || is_called("v6addr")) => Form::Ipv6,
            _ if size == 16 && is_called("mapped_ip") => Form::Ip,
            _ if size == 4 && (is_called("in_addr") || is_called("in_addr_t")) => Form::Ipv4(None),
            _ if size == 6 && is_called("ether_addr") => Form::Mac,
            (_, Form::Struct(members)) if !members.iter().any(|it| it.role == Role::Column) => {
                Form::Hex
            }
            (&Kind::Array { element, .. }, Form::Array(_)) => self.array(element, size, name)?,
            (Kind::Int { signed: false, .. }, _) if size == 4 && self.is_ipv4(id, name) => {
                Form::Ipv4((!btf.is_big_endian(id) || !names::is_address(name)).then_some(id))
            }
            (Kind::Int { .. }, _) if size == 16 && names::is_address(name) => Form::Ipv6,
            _ => return None,
        })
    }

    fn is_ipv4(&self, id: TypeId, name: &str) -> bool {
        (names::is_ipv4(name, self.is_key) || self.btf.is_big_endian(id)) && !names::is_number(name)
    }

    fn array(&self, element: TypeId, size: usize, name: &str) -> Option<Form> {
        let btf = self.btf;
        let is_integer = matches!(btf.kind_of(element), Kind::Int { boolean: false, .. });
        let is_text = btf.get(btf.resolve(element)).name == "char";
        let is_address = names::is_address(name) || names::is_mac(name);
        let is_bytes = is_integer && btf.size_of(element) == Some(1);
        // Four addresses or eight ports take as much room as one IPv6 address.
        let is_ipv6 = || {
            (!name.ends_with('s') || name.ends_with("ss"))
                && (names::is_address(name) || self.is_ipv4(element, name))
        };
        Some(match size {
            _ if is_text && !is_address => Form::Text,
            _ if is_bytes && (names::is_number(name) || names::is_padding(name)) => Form::Hex,
            4 if is_bytes => Form::Ipv4(None),
            6 if is_bytes || is_integer && is_address => Form::Mac,
            16 if is_bytes || is_integer && is_ipv6() => Form::Ipv6,
            _ if is_text => Form::Text,
            _ if is_bytes => Form::Hex,
            _ => return None,
        })
    }

    fn record(&mut self, id: TypeId, size: usize, depth: usize) -> Form {
        let (fields, dual_unions) = (self.btf.fields(id), self.dual_unions);
        let left = self.parts_left.checked_sub(fields.len());
        self.parts_left = left.unwrap_or(0);
        if left.is_none() {
            return Form::Hex;
        }
        let placed = fields.into_iter().filter_map(|field| self.member(field, size, depth));
        let (mut members, bits): (Vec<_>, Vec<_>) = placed.unzip();
        // Of those that start together in a union, the widest shows the most.
        let mut order: Vec<_> = (0..members.len()).collect();
        order.sort_by_key(|&at| {
            (bits[at].0, usize::MAX - bits[at].1, !matches!(members[at].shape.form, Form::Ipv6))
        });
        let mut free = 0;
        for index in order {
            match bits[index] {
                (start, end) if start < free || start == end => members[index].role = Role::Hidden,
                (_, end) => free = end,
            }
        }
        self.dual_unions += family::pair_up(&mut members);
        if self.dual_unions > dual_unions {
            members.iter_mut().for_each(family::mark_tag);
        }
        Form::record(members)
    }

    /// With its first bit and its end. One that is out of bounds is left out.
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
        if range.end > size || bits == 0 && start % 8 != 0 || bits > 0 && range.len() > 16 {
            return None;
        }
        let shape = match bits {
            0 => Shape { range: range.clone(), ..self.shape(id, range.len(), name, depth + 1) },
            _ => {
                let encoding = Encoding::of(self.btf, id);
                let form = Form::Typed { id, shift: (start % 8) as u8, bits, encoding };
                Shape { id: Some(id), ..Shape::new(range, form) }
            }
        };
        // User space can neither read nor write these.
        let type_name = self.btf.get(self.btf.resolve(id)).name.as_str();
        let is_opaque = matches!(type_name, "bpf_spin_lock" | "bpf_timer");
        let role = if is_opaque || names::is_padding(name) { Role::Padding } else { Role::Column };
        Some((Member::new(name, shape, role), (start, start + width)))
    }
}
