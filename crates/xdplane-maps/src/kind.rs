//! Linux's map types.

use std::fmt;

/// A map type, by its number in Linux. It may be one that xdplane lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kind(pub u32);

#[expect(missing_docs, reason = "these are Linux's names")]
impl Kind {
    pub const HASH: Self = Self(1);
    pub const ARRAY: Self = Self(2);
    pub const PROG_ARRAY: Self = Self(3);
    pub const PERF_EVENT_ARRAY: Self = Self(4);
    pub const PERCPU_HASH: Self = Self(5);
    pub const PERCPU_ARRAY: Self = Self(6);
    pub const LRU_HASH: Self = Self(9);
    pub const LRU_PERCPU_HASH: Self = Self(10);
    pub const LPM_TRIE: Self = Self(11);
    pub const ARRAY_OF_MAPS: Self = Self(12);
    pub const HASH_OF_MAPS: Self = Self(13);
    pub const DEVMAP: Self = Self(14);
    pub const CPUMAP: Self = Self(16);
    pub const XSKMAP: Self = Self(17);
    pub const CGROUP_STORAGE: Self = Self(19);
    pub const PERCPU_CGROUP_STORAGE: Self = Self(21);
    pub const QUEUE: Self = Self(22);
    pub const STACK: Self = Self(23);
    pub const SK_STORAGE: Self = Self(24);
    pub const DEVMAP_HASH: Self = Self(25);
    pub const RINGBUF: Self = Self(27);
    pub const BLOOM_FILTER: Self = Self(30);
}

impl Kind {
    /// Every type that xdplane has, in Linux's order.
    pub const SUPPORTED: &[Self] = &[
        Self::HASH,
        Self::ARRAY,
        Self::PROG_ARRAY,
        Self::PERF_EVENT_ARRAY,
        Self::PERCPU_HASH,
        Self::PERCPU_ARRAY,
        Self::LRU_HASH,
        Self::LRU_PERCPU_HASH,
        Self::LPM_TRIE,
        Self::ARRAY_OF_MAPS,
        Self::HASH_OF_MAPS,
        Self::DEVMAP,
        Self::CPUMAP,
        Self::XSKMAP,
        Self::CGROUP_STORAGE,
        Self::PERCPU_CGROUP_STORAGE,
        Self::QUEUE,
        Self::STACK,
        Self::SK_STORAGE,
        Self::DEVMAP_HASH,
        Self::RINGBUF,
        Self::BLOOM_FILTER,
    ];

    /// Whether each worker has its own copy of every value.
    #[inline]
    pub fn is_per_cpu(self) -> bool {
        matches!(
            self,
            Self::PERCPU_HASH
                | Self::PERCPU_ARRAY
                | Self::LRU_PERCPU_HASH
                | Self::PERCPU_CGROUP_STORAGE
        )
    }

    /// Whether it has a value at every index below `max_entries`.
    #[inline]
    pub fn is_array(self) -> bool {
        matches!(self, Self::ARRAY | Self::PERCPU_ARRAY)
    }

    /// Whether it has a value for each group that a program is attached to.
    #[inline]
    pub fn is_group_storage(self) -> bool {
        matches!(self, Self::CGROUP_STORAGE | Self::PERCPU_CGROUP_STORAGE)
    }

    /// Whether it has a value for each group or socket, and so no `max_entries`.
    #[inline]
    pub fn is_storage(self) -> bool {
        self.is_group_storage() || self == Self::SK_STORAGE
    }

    /// Whether the entries are other maps.
    #[inline]
    pub fn holds_maps(self) -> bool {
        matches!(self, Self::ARRAY_OF_MAPS | Self::HASH_OF_MAPS)
    }

    /// Whether the entries are places to redirect a packet to.
    #[inline]
    pub fn holds_targets(self) -> bool {
        matches!(self, Self::DEVMAP | Self::DEVMAP_HASH | Self::CPUMAP | Self::XSKMAP)
    }
}

/// The name that bpftool uses, such as `percpu_array`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&xdplane_object::map_type_name(self.0))
    }
}
