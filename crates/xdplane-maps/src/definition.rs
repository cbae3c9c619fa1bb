//! What a map is made from.

use xdplane_arena::Bounds;

use crate::{Kind, Operation};

/// Programs build keys on their stack, so Linux sees none larger in practice.
pub const MAX_KEY_SIZE: u32 = 512;

/// The bits of `map_flags`.
pub mod flags {
    /// Allocate entries on demand. Here memory is always taken on demand.
    pub const NO_PREALLOC: u32 = 1;
    /// Give each CPU its own share of an LRU map. Here workers always share all of it.
    pub const NO_COMMON_LRU: u32 = 1 << 1;
    /// Allocate on a given NUMA node. The engine ignores it.
    pub const NUMA_NODE: u32 = 1 << 2;
    /// Seed the hash with zero.
    pub const ZERO_SEED: u32 = 1 << 6;
    /// Programs may only read.
    pub const READ_ONLY_PROGRAM: u32 = 1 << 7;
    /// Programs may only write.
    pub const WRITE_ONLY_PROGRAM: u32 = 1 << 8;
    /// User space may map the values.
    pub const MMAPABLE: u32 = 1 << 10;
    /// A perf event array outlives its descriptor. The engine ignores it.
    pub const PRESERVE_ELEMENTS: u32 = 1 << 11;
    /// An inner array whose size may differ from its template's.
    pub const INNER_MAP: u32 = 1 << 12;

    /// Read-only and write-only for a file descriptor, which does not concern the engine.
    pub(crate) const DESCRIPTOR: u32 = 1 << 3 | 1 << 4;
    pub(crate) const PROGRAM: u32 = READ_ONLY_PROGRAM | WRITE_ONLY_PROGRAM;
}

/// A map's type and sizes, as an object declares them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Definition {
    /// The name in the source.
    pub name: String,
    /// The type.
    pub kind: Kind,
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
    /// In a map of maps, the template that its entries must fit.
    pub inner: Option<Box<Definition>>,
}

impl Definition {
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
            (map.kind, map.key_size, map.value_size, flags, map.spin_lock)
        };
        self.inner.as_deref().is_some_and(|template| {
            shape(template) == shape(candidate)
                && (template.max_entries == candidate.max_entries || !template.fixes_size())
        })
    }

    /// Whether Linux compiles a template's `max_entries` into the programs that use it.
    pub fn fixes_size(&self) -> bool {
        matches!(self.kind, Kind::ARRAY | Kind::PERCPU_ARRAY | Kind::XSKMAP)
            && self.flags & flags::INNER_MAP == 0
    }
}
