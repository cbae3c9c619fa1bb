//! Reading messages and their attributes. Whatever is cut short is treated as absent.

pub(super) const HEADER_LEN: usize = 16;
/// The bits of an attribute's type that are not flags.
const TYPE_MASK: u16 = libc::NLA_TYPE_MASK as u16;

#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub kind: u16,
    pub flags: u16,
    pub sequence: u32,
    /// A structure that depends on the kind, then attributes.
    pub body: &'a [u8],
}

impl<'a> Message<'a> {
    pub fn attributes(&self, structure_len: usize) -> Attributes<'a> {
        Attributes(self.body.get(structure_len..).unwrap_or_default())
    }
}

pub fn messages(mut datagram: &[u8]) -> impl Iterator<Item = Message<'_>> {
    std::iter::from_fn(move || {
        let len = u32_at(datagram, 0)? as usize;
        let message = Message {
            kind: u16::from_ne_bytes(bytes_at(datagram, 4)?),
            flags: u16::from_ne_bytes(bytes_at(datagram, 6)?),
            sequence: u32_at(datagram, 8)?,
            body: datagram.get(HEADER_LEN..len)?,
        };
        datagram = datagram.get(len.next_multiple_of(4)..).unwrap_or_default();
        Some(message)
    })
}

/// Yields each attribute's type and value.
#[derive(Clone, Copy)]
pub struct Attributes<'a>(pub &'a [u8]);

impl<'a> Attributes<'a> {
    pub fn get(mut self, kind: u16) -> Option<&'a [u8]> {
        self.find_map(|(other, value)| (other == kind).then_some(value))
    }

    pub fn u32(self, kind: u16) -> Option<u32> {
        u32_at(self.get(kind)?, 0)
    }

    /// Empty if there is no such attribute.
    pub fn nested(self, kind: u16) -> Self {
        Self(self.get(kind).unwrap_or_default())
    }
}

impl<'a> Iterator for Attributes<'a> {
    type Item = (u16, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        let len = usize::from(u16::from_ne_bytes(bytes_at(self.0, 0)?));
        let kind = u16::from_ne_bytes(bytes_at(self.0, 2)?) & TYPE_MASK;
        let value = self.0.get(4..len)?;
        self.0 = self.0.get(len.next_multiple_of(4)..).unwrap_or_default();
        Some((kind, value))
    }
}

pub fn bytes_at<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

pub fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    bytes_at(bytes, at).map(u32::from_ne_bytes)
}

/// A C string.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into()
}
