//! What a map is made from.

mod rules;

use xdplane_abi::MapType;
use xdplane_abi::map_type::{Operation, flags};
use xdplane_arena::Bounds;

/// A map's type and sizes, as an object declares them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Definition {
    /// The name in the source.
    pub name: String,
    /// The type.
    pub kind: MapType,
    /// Bytes in a key.
    pub key_size: u32,
    /// Bytes in a value.
    pub value_size: u32,
    /// How many entries fit.
    pub max_entries: u32,
    /// `max_entries` is a guess: see [`Map::is_outgrown`](crate::Map::is_outgrown).
    pub guessed: bool,
    /// See [`flags`].
    pub flags: u32,
    /// Nobody changes the values once a program is loaded, so it may treat them as constants.
    pub frozen: bool,
    /// `map_extra`: a Bloom filter's number of hashes, or zero.
    pub extra: u64,
    /// The offset of the `struct bpf_spin_lock` in the value.
    pub spin_lock: Option<u32>,
    /// The offset of the `struct bpf_timer` in the value.
    pub timer: Option<u32>,
    /// In a map of maps, the template that its entries must fit.
    pub inner: Option<Box<Definition>>,
}

impl Definition {
    /// Whether Linux's verifier lets a program do this to a map of this type and flags.
    #[inline]
    pub fn allows(&self, operation: Operation) -> bool {
        self.kind.allows(operation) && (!operation.writes() || self.programs_write())
    }

    /// How much of a value programs may read and write through a lookup.
    pub fn bounds(&self) -> Bounds {
        let is_value =
            self.allows(Operation::Lookup) && !self.kind.holds_maps() || self.kind.is_storage();
        let size_if = |allowed| if is_value && allowed { self.value_size } else { 0 };
        Bounds { readable: size_if(self.programs_read()), writable: size_if(self.programs_write()) }
    }

    fn programs_read(&self) -> bool {
        self.flags & flags::WRITE_ONLY_PROGRAM == 0
    }

    /// Whether programs may change the map.
    #[inline]
    pub fn programs_write(&self) -> bool {
        self.flags & flags::READ_ONLY_PROGRAM == 0 && !self.kind.holds_targets()
    }

    /// Whether this is a map of maps, and `candidate` may be one of its entries.
    pub fn accepts_inner(&self, candidate: &Definition) -> bool {
        let shape = |map: &Definition| {
            let flags = map.flags & !flags::DESCRIPTOR;
            (map.kind, map.key_size, map.value_size, flags, map.spin_lock, map.timer)
        };
        self.inner.as_deref().is_some_and(|template| {
            shape(template) == shape(candidate)
                && (template.max_entries == candidate.max_entries || !template.fixes_size())
        })
    }

    /// Whether Linux compiles a template's `max_entries` into the programs that use it.
    pub fn fixes_size(&self) -> bool {
        self.kind.properties().inlines_size && self.flags & flags::INNER_MAP == 0
    }
}
