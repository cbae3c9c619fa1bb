//! The columns of the table of map types.

use crate::Errno;

/// Programs build keys on their stack, so Linux sees none larger in practice.
pub const MAX_KEY_SIZE: u32 = 512;
/// The most bytes that follow the prefix length in a trie's key.
pub const MAX_PREFIX_SIZE: u32 = 256;

/// The bits of `map_flags`.
pub mod flags {
    /// Allocate entries on demand. The engine always does.
    pub const NO_PREALLOC: u32 = 1;
    /// Give each CPU its own share of an LRU map. The engine's workers always share all of it.
    pub const NO_COMMON_LRU: u32 = 1 << 1;
    /// Allocate on a given NUMA node. The engine ignores it.
    pub const NUMA_NODE: u32 = 1 << 2;
    /// The read-only and write-only bits of a file descriptor. The engine ignores them.
    pub const DESCRIPTOR: u32 = 1 << 3 | 1 << 4;
    /// Seed the hash with zero.
    pub const ZERO_SEED: u32 = 1 << 6;
    /// Programs may only read.
    pub const READ_ONLY_PROGRAM: u32 = 1 << 7;
    /// Programs may only write.
    pub const WRITE_ONLY_PROGRAM: u32 = 1 << 8;
    /// Both of the restrictions on programs.
    pub const PROGRAM: u32 = READ_ONLY_PROGRAM | WRITE_ONLY_PROGRAM;
    /// Copy a listener's storage to the sockets that it accepts.
    pub const CLONE: u32 = 1 << 9;
    /// User space may map the values.
    pub const MMAPABLE: u32 = 1 << 10;
    /// A perf event array outlives its descriptor. The engine ignores it.
    pub const PRESERVE_ELEMENTS: u32 = 1 << 11;
    /// An inner array whose size may differ from its template's.
    pub const INNER_MAP: u32 = 1 << 12;
}

/// The flags of an update or a push.
pub mod update {
    /// Create or replace.
    pub const ANY: u64 = 0;
    /// Create only.
    pub const NO_EXIST: u64 = 1;
    /// Replace only. In a push: make room by dropping the oldest item.
    pub const EXIST: u64 = 2;
    /// Added to one of the others: change the value in place, holding its spin lock.
    pub const LOCK: u64 = 4;
}

/// What a map holds, which decides how the host reads, writes, saves and compares it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A value at every index below `max_entries`.
    Array,
    /// Values under keys that may be absent.
    Keyed,
    /// Values without keys, in the order in which they were pushed.
    Sequence,
    /// Values that can be added and tested for, but not listed. A peek reads its argument, and
    /// adding more than `max_entries` succeeds but makes the tests less exact.
    Set,
    /// References to programs.
    Programs,
    /// References to other maps.
    Maps,
    /// Records on their way to user space.
    Events,
    /// Samples of any length on their way from user space, in the order in which they were pushed.
    Samples,
}

impl Class {
    /// Whether the host adds to it by pushing values.
    pub fn takes_pushes(self) -> bool {
        self.has_items() || self == Self::Set
    }

    /// Whether it holds values without keys that can be listed.
    pub fn has_items(self) -> bool {
        matches!(self, Self::Sequence | Self::Samples)
    }
}

/// The bytes of a ring buffer that a record or a sample takes, with its header.
#[inline]
pub fn room_in_ring(len: u64) -> u64 {
    (len + 8).next_multiple_of(8)
}

/// What a helper does with a map.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// `bpf_map_lookup_elem`
    Lookup,
    /// `bpf_map_update_elem`
    Update,
    /// `bpf_map_delete_elem`
    Delete,
    /// `bpf_map_push_elem`
    Push,
    /// `bpf_map_pop_elem`
    Pop,
    /// `bpf_map_peek_elem`
    Peek,
    /// `bpf_map_lookup_percpu_elem`
    LookupPerCpu,
    /// `bpf_for_each_map_elem`
    ForEach,
    /// `bpf_redirect_map`
    Redirect,
    /// `bpf_tail_call`
    TailCall,
    /// `bpf_perf_event_output`
    PerfOutput,
    /// The `bpf_ringbuf_*` family.
    Ring,
    /// `bpf_user_ringbuf_drain`
    Drain,
    /// `bpf_get_local_storage`
    CgroupStorage,
    /// `bpf_sk_storage_get` and `bpf_sk_storage_delete`
    SocketStorage,
}

impl Operation {
    /// Whether it changes the map.
    #[inline]
    pub fn writes(self) -> bool {
        matches!(self, Self::Update | Self::Delete | Self::Push | Self::Pop)
    }

    /// The bit mask of a set of operations.
    #[inline]
    pub(super) const fn mask(operations: &[Self]) -> u32 {
        match operations {
            [] => 0,
            [first, rest @ ..] => 1 << *first as u32 | Self::mask(rest),
        }
    }
}

/// The sizes that a key or a value may have.
#[derive(Clone, Copy, Debug)]
pub enum Size {
    /// The type has no such part.
    Absent,
    /// A `__u32`.
    U32,
    /// A `__u32`, optionally followed by a program's file descriptor.
    Target,
    /// A cgroup's id, optionally followed by an attach type.
    Cgroup,
    /// Any number of bytes in this inclusive range.
    Between(u32, u32),
}

/// What `max_entries` counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capacity {
    /// Entries or items.
    Entries,
    /// Nothing: it must be zero, since each value belongs to a cgroup or a socket.
    Unbounded,
    /// The bytes of a ring: a power of two, and whole pages.
    RingBytes,
    /// CPUs that packets may be sent to.
    TargetCpus,
    /// CPUs that programs run on. Zero stands for all of them.
    OnePerCpu,
}

/// Where the entries of a map for `bpf_redirect_map` send packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TargetKind {
    /// To the interface whose index is the value.
    Interface,
    /// To the CPU whose number is the key.
    Cpu,
    /// To an AF_XDP socket.
    Socket,
}

/// Everything about a map type except its implementation.
#[derive(Clone, Copy, Debug)]
pub struct Properties {
    /// What it holds.
    pub class: Class,
    /// The operations that programs may use. None if xdplane lacks the type.
    pub(super) operations: u32,
    /// The sizes that a key may have.
    pub key: Size,
    /// The sizes that a value may have.
    pub value: Size,
    /// What `max_entries` counts.
    pub capacity: Capacity,
    /// The [`flags`] that it accepts.
    pub flags: u32,
    /// It must have [`flags::NO_PREALLOC`].
    pub needs_no_prealloc: bool,
    /// The most hash functions that `map_extra` may ask for. Zero if it takes no `map_extra`.
    pub max_hashes: u64,
    /// A value may contain a `struct bpf_spin_lock`.
    pub takes_spin_lock: bool,
    /// A value may contain a `struct bpf_timer`.
    pub takes_timer: bool,
    /// Each CPU has its own copy of every value.
    pub per_cpu: bool,
    /// A key is an index below `max_entries`.
    pub indexed: bool,
    /// A key is a prefix length and an address, and a lookup finds the longest match.
    pub prefix_keys: bool,
    /// A pop takes the item that was pushed last.
    pub newest_first: bool,
    /// Linux visits its entries in an order that depends on a random seed.
    pub random_order: bool,
    /// Linux compiles the `max_entries` of an inner map's template into programs.
    pub inlines_size: bool,
    /// Linux lets user space read its contents without further file descriptors.
    pub readable: bool,
    /// Where its entries send packets, if they do.
    pub targets: Option<TargetKind>,
    /// What an addition fails with when the map is full.
    pub full_error: Errno,
    /// If it evicts entries when it is full: the number of the type that differs only in failing.
    pub(super) without_eviction: Option<u32>,
    /// The number of the simplest type that holds the same entries, if that is another type.
    pub(super) base: Option<u32>,
}
