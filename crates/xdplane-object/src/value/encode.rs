//! Chooses how to read some text from the type that it is meant for.

use super::integer::{self as scalar, Bounds};
use super::{Place, ValueError, refuse, text};
use crate::btf::{Btf, Kind, TypeId};
use crate::limits::MAX_TYPE_DEPTH;

/// Writes `text` as a value of a type at the start of `out`. After an error `out` is unspecified.
pub fn encode(btf: &Btf, type_id: TypeId, text: &str, out: &mut [u8]) -> Result<(), ValueError> {
    encode_at(btf, Place::whole(type_id), text, out)
}

/// Writes `text` to one part of the value in `out`, and leaves the rest alone.
pub fn encode_at(btf: &Btf, place: Place, text: &str, out: &mut [u8]) -> Result<(), ValueError> {
    Encoder { btf, out }.value(place, text.trim(), 0)
}

/// Writes `text` as a value of which only the size is known: an integer of either sign if `out`
/// has 1, 2, 4 or 8 bytes, or else an address, hexadecimal bytes or quoted text.
pub fn encode_untyped(text: &str, out: &mut [u8]) -> Result<(), ValueError> {
    let text = text.trim();
    if let (1 | 2 | 4 | 8, Some(number)) = (out.len(), scalar::number_or_boolean(text)) {
        let value = Bounds::either_sign(out.len() as u32 * 8).admit(number)?;
        return fill(out, &value.to_le_bytes()[..out.len()]);
    }
    match byte_string(text) {
        Some(bytes) => fill(out, &bytes),
        None => refuse!(
            "without its type, {} bytes can only be given as a number, an address, \
             hexadecimal bytes or \"text\", and `{text}` is none of them; build with -g",
            out.len()
        ),
    }
}

/// Writes `text` as a little-endian integer of all the bytes in `out`, which has 1 to 16.
pub fn encode_integer(text: &str, signed: bool, out: &mut [u8]) -> Result<(), ValueError> {
    let Some(number) = scalar::number_or_boolean(text) else { refuse!("`{text}` is not a number") };
    let value = Bounds::new(out.len() as u32 * 8, signed).admit(number)?;
    fill(out, &value.to_le_bytes()[..out.len()])
}

struct Encoder<'a> {
    btf: &'a Btf,
    out: &'a mut [u8],
}

impl Encoder<'_> {
    fn value(&mut self, place: Place, text: &str, depth: usize) -> Result<(), ValueError> {
        let btf = self.btf;
        if depth == MAX_TYPE_DEPTH {
            refuse!("the value nests too deeply");
        }
        if place.bitfield_size != 0 {
            return scalar::encode(btf, place, text, self.out);
        }
        let range = place.byte_range(btf, self.out.len())?;
        let bytes = &mut self.out[range];
        if let Some(literal) = literal(btf, place.type_id, text, bytes.len()) {
            return fill(bytes, &literal);
        }
        bytes.fill(0);
        match btf.kind_of(place.type_id) {
            Kind::Array { len, .. } => self.elements(place, *len, text, depth),
            Kind::Struct { .. } | Kind::Union { .. } => self.members(place, text, depth),
            Kind::Float { .. } => float(text, bytes),
            _ => scalar::encode(btf, place, text, self.out),
        }
    }

    fn elements(
        &mut self,
        array: Place,
        len: u32,
        text: &str,
        depth: usize,
    ) -> Result<(), ValueError> {
        let items = text::items(text);
        if items.len() > len as usize {
            refuse!("it has room for {len} elements, not {}", items.len());
        }
        for (index, item) in (0..).zip(items) {
            self.value(array.element(self.btf, index)?, item, depth + 1)?;
        }
        Ok(())
    }

    fn members(&mut self, record: Place, text: &str, depth: usize) -> Result<(), ValueError> {
        for item in text::items(text) {
            let Some((path, value)) = item.split_once('=') else {
                let name = self.btf.type_name(record.type_id);
                let member = self.btf.fields(record.type_id).first().map_or("member", |f| f.name);
                refuse!("`{item}` is not a `{name}`; name its members, as in {{{member}=1}}")
            };
            let path = path.trim();
            self.value(record.follow(self.btf, path)?, value.trim(), depth + 1)
                .map_err(|error| ValueError(format!("`{path}`: {error}")))?;
        }
        Ok(())
    }
}

/// The bytes that `text` spells out directly, if it is in such a form for this type.
fn literal(btf: &Btf, id: TypeId, text: &str, size: usize) -> Option<Vec<u8>> {
    let exact = |bytes: &Vec<u8>| bytes.len() == size;
    let address = text::address(text).filter(exact);
    match *btf.kind_of(id) {
        Kind::Array { element, .. } if btf.get(btf.resolve(element)).name == "char" => {
            characters(text, size, address)
        }
        Kind::Array { element, .. } if is_byte(btf, element) => {
            // `10` is the first element, unless its digits are exactly the whole array.
            let is_element = text.parse::<u8>().is_ok() && (size == 1 || text.len() != size * 2);
            address.or_else(|| byte_string(text).filter(|_| !is_element))
        }
        Kind::Struct { .. } | Kind::Union { .. } if text.starts_with("0x") => {
            text::hex(text).filter(exact)
        }
        _ => address,
    }
}

fn is_byte(btf: &Btf, id: TypeId) -> bool {
    matches!(btf.kind_of(id), Kind::Int { size: 1, boolean: false, .. })
}

/// A `char` array holds text, but people keep addresses and keys in them too. Those are longer
/// written out than the array, so they cannot be mistaken for text that fits.
fn characters(text: &str, size: usize, address: Option<Vec<u8>>) -> Option<Vec<u8>> {
    if let Some(inside) = text::quoted(text) {
        return Some(inside.into());
    }
    if text.starts_with('[') && text.ends_with(']') {
        return None;
    }
    let hex = || text::hex(text).filter(|bytes| text.starts_with("0x") && bytes.len() == size);
    let binary = address.or_else(hex).filter(|_| text.len() > size);
    Some(binary.unwrap_or_else(|| text.into()))
}

fn byte_string(text: &str) -> Option<Vec<u8>> {
    let quoted = text::quoted(text).map(Vec::from);
    quoted
        .or_else(|| text::separated_hex(text))
        .or_else(|| text::address(text))
        .or_else(|| text::hex(text))
}

fn float(text: &str, out: &mut [u8]) -> Result<(), ValueError> {
    match (out.len(), text.parse::<f64>()) {
        (4, Ok(value)) => fill(out, &(value as f32).to_le_bytes()),
        (8, Ok(value)) => fill(out, &value.to_le_bytes()),
        (size, _) => refuse!("`{text}` is not a floating-point number of {size} bytes"),
    }
}

/// Copies `bytes` to the start of `out`, and clears the rest.
fn fill(out: &mut [u8], bytes: &[u8]) -> Result<(), ValueError> {
    let room = out.len();
    let Some((start, rest)) = out.split_at_mut_checked(bytes.len()) else {
        refuse!("it has room for {room} bytes, not {}", bytes.len())
    };
    start.copy_from_slice(bytes);
    rest.fill(0);
    Ok(())
}
