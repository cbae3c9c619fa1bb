//! What the loader has to know about each of Linux's map types.

/// A `BPF_MAP_TYPE_*` number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub u32);

/// How a map's contents can be reached from outside the kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// By key: [`Map::lookup`](crate::Map::lookup) and its neighbours.
    Keyed,
    /// A queue or a stack: [`Map::push`](crate::Map::push), `pop` and `contents`.
    Sequence,
    /// A Bloom filter: [`Map::push`](crate::Map::push) and `may_contain`.
    Filter,
    /// A program array or a map of maps: [`Loaded::slots`](crate::Loaded::slots) and `set_slot`.
    Slots,
    /// A ring buffer or a perf event array: [`Run::events`](crate::Run::events).
    Events,
    /// Not at all, as with a map of sockets.
    Opaque,
}

impl Kind {
    pub const HASH: Kind = Kind(1);
    pub const ARRAY: Kind = Kind(2);
    pub const PROG_ARRAY: Kind = Kind(3);
    pub const PERF_EVENT_ARRAY: Kind = Kind(4);
    pub const PERCPU_HASH: Kind = Kind(5);
    pub const PERCPU_ARRAY: Kind = Kind(6);
    pub const LRU_HASH: Kind = Kind(9);
    pub const LRU_PERCPU_HASH: Kind = Kind(10);
    pub const LPM_TRIE: Kind = Kind(11);
    pub const ARRAY_OF_MAPS: Kind = Kind(12);
    pub const HASH_OF_MAPS: Kind = Kind(13);
    pub const DEVMAP: Kind = Kind(14);
    pub const CPUMAP: Kind = Kind(16);
    pub const XSKMAP: Kind = Kind(17);
    pub const CGROUP_STORAGE: Kind = Kind(19);
    pub const PERCPU_CGROUP_STORAGE: Kind = Kind(21);
    pub const QUEUE: Kind = Kind(22);
    pub const STACK: Kind = Kind(23);
    pub const DEVMAP_HASH: Kind = Kind(25);
    pub const RINGBUF: Kind = Kind(27);
    pub const BLOOM_FILTER: Kind = Kind(30);

    pub fn access(self) -> Access {
        match self {
            _ if self.holds_data() || self.is_group_storage() => Access::Keyed,
            Kind::DEVMAP | Kind::DEVMAP_HASH | Kind::CPUMAP => Access::Keyed,
            Kind::QUEUE | Kind::STACK => Access::Sequence,
            Kind::BLOOM_FILTER => Access::Filter,
            Kind::PROG_ARRAY | Kind::ARRAY_OF_MAPS | Kind::HASH_OF_MAPS => Access::Slots,
            Kind::RINGBUF | Kind::PERF_EVENT_ARRAY => Access::Events,
            _ => Access::Opaque,
        }
    }

    /// Its entries are plain keys and values, which can be read in batches.
    pub fn holds_data(self) -> bool {
        self.is_per_cpu() && !self.is_group_storage()
            || matches!(self, Kind::HASH | Kind::ARRAY | Kind::LRU_HASH | Kind::LPM_TRIE)
    }

    pub fn holds_maps(self) -> bool {
        matches!(self, Kind::ARRAY_OF_MAPS | Kind::HASH_OF_MAPS)
    }

    pub fn is_per_cpu(self) -> bool {
        matches!(
            self,
            Kind::PERCPU_HASH
                | Kind::PERCPU_ARRAY
                | Kind::LRU_PERCPU_HASH
                | Kind::PERCPU_CGROUP_STORAGE
        )
    }

    pub fn is_group_storage(self) -> bool {
        matches!(self, Kind::CGROUP_STORAGE | Kind::PERCPU_CGROUP_STORAGE)
    }
}
