//! The table of map types.

use std::fmt;

use super::properties::Operation::*;
use super::properties::Size::{Absent, Between, Cgroup, Target, U32};
use super::properties::flags::*;
use super::properties::{Capacity, Class, Operation, Properties, Size, TargetKind};
use super::properties::{MAX_KEY_SIZE, MAX_PREFIX_SIZE};
use crate::Errno;

/// A `BPF_MAP_TYPE_*` number. It may be one that xdplane lacks, or has never heard of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct MapType(pub u32);

/// Each entry is `NUMBER NAME "bpftool's name" => PROPERTIES`. Numbers are consecutive from zero.
macro_rules! map_types {
    ($($number:literal $constant:ident $name:literal => $properties:expr,)*) => {
        impl MapType {
            $(
                #[doc = concat!("`", $name, "`")]
                pub const $constant: Self = Self($number);
            )*
        }

        static NAMES: &[&str] = &[$($name),*];
        static TABLE: &[Properties] = &[$($properties),*];
        const _: () = {
            let mut index = 0;
            $(assert!($number == index, "the table is indexed by number"); index += 1;)*
            _ = index;
        };
    };
}

/// Linux's largest single allocation.
const ANY_VALUE: Size = Between(1, 4 << 20);
const BASIC_FLAGS: u32 = NUMA_NODE | DESCRIPTOR;
const DATA_FLAGS: u32 = BASIC_FLAGS | PROGRAM;

/// A type that xdplane lacks, and the defaults for the others.
const UNSUPPORTED: Properties = Properties {
    class: Class::Keyed,
    operations: 0,
    key: U32,
    value: U32,
    capacity: Capacity::Entries,
    flags: BASIC_FLAGS,
    needs_no_prealloc: false,
    max_hashes: 0,
    takes_spin_lock: false,
    takes_timer: false,
    per_cpu: false,
    indexed: false,
    prefix_keys: false,
    newest_first: false,
    random_order: false,
    inlines_size: false,
    readable: false,
    targets: None,
    full_error: Errno::E2BIG,
    without_eviction: None,
    base: None,
};

const fn with(class: Class, operations: &[Operation]) -> Properties {
    Properties { class, operations: Operation::mask(operations), readable: true, ..UNSUPPORTED }
}

const fn per_cpu(shared: Properties) -> Properties {
    let operations = shared.operations | Operation::mask(&[LookupPerCpu]);
    Properties { per_cpu: true, operations, ..shared }
}

const fn redirects_to(kind: TargetKind, operations: &[Operation]) -> Properties {
    Properties {
        targets: Some(kind),
        value: Target,
        indexed: true,
        ..with(Class::Keyed, operations)
    }
}

const HASHED: Properties = Properties {
    key: Between(1, MAX_KEY_SIZE),
    value: ANY_VALUE,
    flags: DATA_FLAGS | NO_PREALLOC | ZERO_SEED,
    random_order: true,
    base: Some(MapType::HASH.0),
    ..with(Class::Keyed, &[Lookup, Update, Delete, ForEach])
};
const LRU: Properties = Properties { flags: DATA_FLAGS | NO_COMMON_LRU | ZERO_SEED, ..HASHED };
const INDEXED: Properties = Properties {
    value: ANY_VALUE,
    flags: DATA_FLAGS,
    indexed: true,
    inlines_size: true,
    base: Some(MapType::ARRAY.0),
    ..with(Class::Array, &[Lookup, Update, Delete, ForEach])
};
const SEQUENCE: Properties = Properties {
    key: Absent,
    value: ANY_VALUE,
    flags: DATA_FLAGS,
    ..with(Class::Sequence, &[Push, Pop, Peek])
};
const STORAGE: Properties = Properties {
    key: Cgroup,
    value: Between(1, u16::MAX as u32),
    capacity: Capacity::Unbounded,
    flags: DATA_FLAGS,
    ..with(Class::Keyed, &[CgroupStorage])
};

map_types! {
    0 UNSPEC "unspec" => UNSUPPORTED,
    1 HASH "hash" => Properties { takes_spin_lock: true, takes_timer: true, ..HASHED },
    2 ARRAY "array" => Properties {
        value: Between(1, i32::MAX as u32),
        flags: DATA_FLAGS | MMAPABLE | INNER_MAP,
        takes_spin_lock: true,
        takes_timer: true,
        ..INDEXED
    },
    3 PROG_ARRAY "prog_array" => Properties { indexed: true, ..with(Class::Programs, &[TailCall]) },
    4 PERF_EVENT_ARRAY "perf_event_array" => Properties {
        capacity: Capacity::OnePerCpu,
        flags: BASIC_FLAGS | PRESERVE_ELEMENTS,
        ..with(Class::Events, &[PerfOutput])
    },
    5 PERCPU_HASH "percpu_hash" => per_cpu(HASHED),
    6 PERCPU_ARRAY "percpu_array" => per_cpu(INDEXED),
    7 STACK_TRACE "stack_trace" => UNSUPPORTED,
    8 CGROUP_ARRAY "cgroup_array" => UNSUPPORTED,
    9 LRU_HASH "lru_hash" => Properties {
        without_eviction: Some(MapType::HASH.0),
        takes_timer: true,
        ..LRU
    },
    10 LRU_PERCPU_HASH "lru_percpu_hash" => Properties {
        without_eviction: Some(MapType::PERCPU_HASH.0),
        ..per_cpu(LRU)
    },
    11 LPM_TRIE "lpm_trie" => Properties {
        key: Between(5, 4 + MAX_PREFIX_SIZE),
        value: ANY_VALUE,
        flags: DATA_FLAGS | NO_PREALLOC,
        needs_no_prealloc: true,
        prefix_keys: true,
        full_error: Errno::ENOSPC,
        ..with(Class::Keyed, &[Lookup, Update, Delete])
    },
    12 ARRAY_OF_MAPS "array_of_maps" => Properties { indexed: true, ..with(Class::Maps, &[Lookup]) },
    13 HASH_OF_MAPS "hash_of_maps" => Properties {
        key: HASHED.key,
        flags: HASHED.flags,
        ..with(Class::Maps, &[Lookup])
    },
    14 DEVMAP "devmap" => redirects_to(TargetKind::Interface, &[Lookup, Redirect]),
    15 SOCKMAP "sockmap" => UNSUPPORTED,
    16 CPUMAP "cpumap" => Properties {
        capacity: Capacity::TargetCpus,
        flags: NUMA_NODE,
        ..redirects_to(TargetKind::Cpu, &[Redirect])
    },
    17 XSKMAP "xskmap" => Properties {
        value: U32,
        inlines_size: true,
        readable: false,
        ..redirects_to(TargetKind::Socket, &[Lookup, Redirect])
    },
    18 SOCKHASH "sockhash" => UNSUPPORTED,
    19 CGROUP_STORAGE "cgroup_storage" => Properties { takes_spin_lock: true, ..STORAGE },
    20 REUSEPORT_SOCKARRAY "reuseport_sockarray" => UNSUPPORTED,
    21 PERCPU_CGROUP_STORAGE "percpu_cgroup_storage" => Properties { per_cpu: true, ..STORAGE },
    22 QUEUE "queue" => SEQUENCE,
    23 STACK "stack" => Properties { newest_first: true, ..SEQUENCE },
    24 SK_STORAGE "sk_storage" => Properties {
        operations: Operation::mask(&[SocketStorage]),
        key: U32,
        flags: NO_PREALLOC | CLONE,
        needs_no_prealloc: true,
        takes_spin_lock: true,
        readable: false,
        ..STORAGE
    },
    25 DEVMAP_HASH "devmap_hash" => Properties {
        indexed: false,
        ..redirects_to(TargetKind::Interface, &[Lookup, Redirect])
    },
    26 STRUCT_OPS "struct_ops" => UNSUPPORTED,
    27 RINGBUF "ringbuf" => Properties {
        key: Absent,
        value: Absent,
        capacity: Capacity::RingBytes,
        flags: NUMA_NODE,
        full_error: Errno::EAGAIN,
        ..with(Class::Events, &[Ring])
    },
    28 INODE_STORAGE "inode_storage" => UNSUPPORTED,
    29 TASK_STORAGE "task_storage" => UNSUPPORTED,
    30 BLOOM_FILTER "bloom_filter" => Properties {
        key: Absent,
        value: ANY_VALUE,
        flags: DATA_FLAGS | ZERO_SEED,
        max_hashes: 15,
        ..with(Class::Set, &[Push, Peek])
    },
    31 USER_RINGBUF "user_ringbuf" => Properties {
        key: Absent,
        value: Absent,
        capacity: Capacity::RingBytes,
        flags: NUMA_NODE,
        full_error: Errno::ENOSPC,
        ..with(Class::Samples, &[Drain])
    },
    32 CGRP_STORAGE "cgrp_storage" => UNSUPPORTED,
    33 ARENA "arena" => UNSUPPORTED,
    34 INSN_ARRAY "insn_array" => UNSUPPORTED,
}

impl MapType {
    /// Every type that xdplane has, in Linux's order.
    pub fn supported() -> impl Iterator<Item = Self> {
        (0..TABLE.len() as u32).map(Self).filter(|it| it.is_supported())
    }

    /// The type that bpftool has this name for, if xdplane has it.
    pub fn named(name: &str) -> Option<Self> {
        Self::supported().find(|it| NAMES[it.0 as usize].eq_ignore_ascii_case(name))
    }

    /// Its entry in the table.
    #[inline]
    pub fn properties(self) -> &'static Properties {
        TABLE.get(self.0 as usize).unwrap_or(&UNSUPPORTED)
    }

    /// Whether xdplane has this type.
    pub fn is_supported(self) -> bool {
        self.properties().operations != 0
    }

    /// What it holds.
    #[inline]
    pub fn class(self) -> Class {
        self.properties().class
    }

    /// Whether Linux's verifier lets a program do this to a map of this type.
    #[inline]
    pub fn allows(self, operation: Operation) -> bool {
        self.properties().operations & 1 << operation as u32 != 0
    }

    /// Whether each CPU or worker has its own copy of every value.
    #[inline]
    pub fn is_per_cpu(self) -> bool {
        self.properties().per_cpu
    }

    /// Whether it has a value at every index below `max_entries`.
    #[inline]
    pub fn is_array(self) -> bool {
        self.class() == Class::Array
    }

    /// Whether a lookup finds the longest matching prefix.
    pub fn has_prefix_keys(self) -> bool {
        self.properties().prefix_keys
    }

    /// Whether it has a value for each cgroup that a program is attached to.
    #[inline]
    pub fn is_cgroup_storage(self) -> bool {
        self.allows(CgroupStorage)
    }

    /// Whether it has a value for each cgroup or socket, and so no `max_entries`.
    #[inline]
    pub fn is_storage(self) -> bool {
        self.properties().capacity == Capacity::Unbounded
    }

    /// Whether the entries are plain keys and values, which programs may update.
    pub fn holds_data(self) -> bool {
        self.allows(Update)
    }

    /// Whether the entries are other maps.
    #[inline]
    pub fn holds_maps(self) -> bool {
        self.class() == Class::Maps
    }

    /// Whether the entries are programs.
    pub fn holds_programs(self) -> bool {
        self.class() == Class::Programs
    }

    /// Whether the entries are places to redirect a packet to.
    #[inline]
    pub fn holds_targets(self) -> bool {
        self.targets().is_some()
    }

    /// Where the entries send packets, if they do.
    #[inline]
    pub fn targets(self) -> Option<TargetKind> {
        self.properties().targets
    }

    /// Whether a full map makes room by dropping an entry.
    pub fn evicts(self) -> bool {
        self.without_eviction() != self
    }

    /// The type that behaves the same until it is full, and then fails instead of evicting.
    pub fn without_eviction(self) -> Self {
        self.properties().without_eviction.map_or(self, Self)
    }

    /// The simplest type that holds the same entries, such as `hash` for `lru_percpu_hash`.
    pub fn base(self) -> Self {
        self.properties().base.map_or(self, Self)
    }
}

/// The name that bpftool uses, such as `percpu_array`, or else the number.
impl fmt::Display for MapType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.get(self.0 as usize) {
            Some(name) => f.write_str(name),
            None => write!(f, "{}", self.0),
        }
    }
}
