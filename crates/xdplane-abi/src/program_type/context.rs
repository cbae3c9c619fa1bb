//! The structures that a program reaches through its context, and the accesses that Linux allows.

use super::ProgramType;
use crate::address::SPACING;

/// A context, or a structure that it points to.
#[derive(Debug)]
pub struct Struct {
    /// Where the engine keeps its bytes within a packet's [image](super::layout).
    pub image_offset: u32,
    /// The fields that programs may access, in groups that structures can share.
    pub fields: &'static [&'static [Field]],
    /// Names the structure, and says why an access at an offset is refused.
    pub refusal: fn(offset: i64, is_write: bool) -> &'static str,
}

/// One field, or a run of fields with the same rules.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    /// Its offset in its structure.
    pub offset: u32,
    /// Its size in bytes.
    pub size: u32,
    /// Where its value comes from.
    pub holds: Holds,
    /// The loads that are allowed.
    pub read: Width,
    /// The stores that are allowed.
    pub write: Width,
}

/// Where the value of a field comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holds {
    /// A pointer to the start of the packet.
    Data,
    /// A pointer just past the packet's first buffer.
    DataEnd,
    /// A pointer to the start of the metadata.
    DataMeta,
    /// The index of the interface that the packet arrived on.
    IngressIfindex,
    /// The receive queue.
    RxQueue,
    /// The index of the interface that a devmap sends the packet out of.
    EgressIfindex,
    /// A number in the image.
    Number,
    /// A number in the image that depends on the packet's addresses, ports or TCP flags.
    SocketNumber,
    /// A pointer in the image, to the structure at this address.
    Struct(u32),
    /// The same, or null.
    StructOrNull(u32),
    /// A number in the image, of which Linux keeps only 16 bits.
    Short,
}

/// The sizes that an access may have. It must also be aligned, and lie within the field.
#[derive(Clone, Copy, Debug)]
pub enum Width {
    /// No access is allowed.
    Never,
    /// Exactly this many bytes.
    Exactly(u32),
    /// Up to this many bytes.
    UpTo(u32),
    /// Any size, but only at the start of the field.
    Leading,
}

impl Field {
    /// A field that programs may only read.
    pub const fn new(offset: u32, size: u32, holds: Holds, read: Width) -> Self {
        Self { offset, size, holds, read, write: Width::Never }
    }

    /// The same field, with stores allowed.
    pub const fn writable(self, write: Width) -> Self {
        Self { write, ..self }
    }

    fn allows(&self, offset: u32, size: u32, is_write: bool) -> bool {
        let fits = offset >= self.offset && offset + size <= self.offset + self.size;
        fits && match if is_write { self.write } else { self.read } {
            Width::Never => false,
            Width::Exactly(bytes) => size == bytes,
            Width::UpTo(bytes) => size <= bytes,
            Width::Leading => offset == self.offset,
        }
    }
}

impl Holds {
    /// Whether the value is a pointer into the packet.
    pub fn is_packet_pointer(self) -> bool {
        matches!(self, Self::Data | Self::DataEnd | Self::DataMeta)
    }
}

impl ProgramType {
    /// If an access at an address is allowed: what it finds, and its offset in the image.
    #[inline]
    pub fn field(&self, address: i64, size: u32, is_write: bool) -> Option<(Holds, u32)> {
        let address = u32::try_from(address).ok()?;
        let (within, offset) = (self.structs.get((address / SPACING) as usize)?, address % SPACING);
        if !matches!(size, 1 | 2 | 4 | 8) || offset & (size - 1) != 0 {
            return None;
        }
        let mut fields = within.fields.iter().copied().flatten();
        let field = fields.find(|field| field.allows(offset, size, is_write))?;
        Some((field.holds, within.image_offset + offset))
    }

    /// The offsets in the context of its pointers into the packet.
    pub fn packet_pointers(&self) -> impl Iterator<Item = u32> {
        let fields = self.structs[0].fields.iter().copied().flatten();
        fields.filter(|field| field.holds.is_packet_pointer()).map(|field| field.offset)
    }

    /// For an access that is refused: its offset in the nearest structure, and the reason.
    pub fn refusal(&self, address: i64, is_write: bool) -> (i64, &'static str) {
        let spacing = i64::from(SPACING);
        let nearest = address.saturating_add(spacing / 2) / spacing;
        let nearest = nearest.clamp(0, self.structs.len() as i64 - 1);
        let offset = address - nearest * spacing;
        (offset, (self.structs[nearest as usize].refusal)(offset, is_write))
    }
}
