//! Which helpers a program may use on which maps.

use crate::{Definition, Kind};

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
    /// `bpf_get_local_storage`
    GroupStorage,
    /// `bpf_sk_storage_get` and `bpf_sk_storage_delete`
    SocketStorage,
}

impl Definition {
    /// Whether Linux's verifier lets a program do this to a map of this type and flags.
    #[inline]
    pub fn allows(&self, operation: Operation) -> bool {
        use Operation::*;
        let changes = matches!(operation, Update | Delete | Push | Pop);
        let suits_type = match self.kind {
            Kind::ARRAY | Kind::HASH | Kind::LRU_HASH => {
                matches!(operation, Lookup | Update | Delete | ForEach)
            }
            Kind::PERCPU_ARRAY | Kind::PERCPU_HASH | Kind::LRU_PERCPU_HASH => {
                matches!(operation, Lookup | Update | Delete | ForEach | LookupPerCpu)
            }
            Kind::LPM_TRIE => matches!(operation, Lookup | Update | Delete),
            Kind::ARRAY_OF_MAPS | Kind::HASH_OF_MAPS => operation == Lookup,
            Kind::DEVMAP | Kind::DEVMAP_HASH | Kind::XSKMAP => {
                matches!(operation, Lookup | Redirect)
            }
            Kind::CPUMAP => operation == Redirect,
            Kind::QUEUE | Kind::STACK => matches!(operation, Push | Pop | Peek),
            Kind::BLOOM_FILTER => matches!(operation, Push | Peek),
            Kind::PROG_ARRAY => operation == TailCall,
            Kind::PERF_EVENT_ARRAY => operation == PerfOutput,
            Kind::RINGBUF => operation == Ring,
            Kind::CGROUP_STORAGE | Kind::PERCPU_CGROUP_STORAGE => operation == GroupStorage,
            Kind::SK_STORAGE => operation == SocketStorage,
            _ => false,
        };
        suits_type && (!changes || self.programs_write())
    }
}
