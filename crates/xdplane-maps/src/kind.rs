//! Linux's map types.

use std::fmt;

/// A map type, by its number in Linux. It may be one that xdplane lacks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kind(pub u32);

const NAMES: &str = "unspec hash array prog_array perf_event_array percpu_hash percpu_array \
    stack_trace cgroup_array lru_hash lru_percpu_hash lpm_trie array_of_maps hash_of_maps devmap \
    sockmap cpumap xskmap sockhash cgroup_storage reuseport_sockarray percpu_cgroup_storage queue \
    stack sk_storage devmap_hash struct_ops ringbuf inode_storage task_storage bloom_filter \
    user_ringbuf cgrp_storage arena insn_array";

#[expect(missing_docs, reason = "these are Linux's names")]
impl Kind {
    pub const HASH: Self = Self(1);
    pub const ARRAY: Self = Self(2);
    pub const PERCPU_HASH: Self = Self(5);
    pub const PERCPU_ARRAY: Self = Self(6);
}

impl Kind {
    /// Whether each worker has its own copy of every value.
    pub fn is_per_cpu(self) -> bool {
        matches!(self, Self::PERCPU_HASH | Self::PERCPU_ARRAY)
    }
}

/// The name that bpftool uses, such as `percpu_array`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMES.split_whitespace().nth(self.0 as usize) {
            Some(name) => f.write_str(name),
            None => write!(f, "{}", self.0),
        }
    }
}
