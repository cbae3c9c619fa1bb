//! The table of helpers.

use super::names::number_of;
use super::properties::Arg::*;
use super::properties::Group::{Base, Cgroup, Forwarding, Skb, Socket, Tc, Xdp};
use super::properties::PacketEffect::{Pulls, Resizes, Writes};
use super::properties::{
    Arg, Clock, DynptrKind, Effect, Expansion, Group, Helper, Intrinsic, PacketBytes, PacketEffect,
    Returns, Source, Variant,
};
use crate::Errno;
use crate::address::FULL_SOCKET;
use crate::map_type::Operation;

/// Each entry is a kind, a name, a group and arguments, and then the properties that differ from
/// those of [`helper`].
macro_rules! table {
    ($($id:ident = $kind:ident $row:tt { $($property:ident: $value:expr),* $(,)? })*) => {
        #[expect(non_camel_case_types, clippy::upper_case_acronyms)]
        enum Index { $($id),* }

        $(
            #[doc = concat!("The entry `", stringify!($row), "`.")]
            pub static $id: Helper =
                Helper { index: Index::$id as usize, $($property: $value,)* ..$kind $row };
        )*

        /// Every entry, including the internal ones.
        pub static ALL: [&Helper; [$(stringify!($id)),*].len()] = [$(&$id),*];
    };
}

table! {
    MAP_LOOKUP_ELEM = helper("bpf_map_lookup_elem", Base, &[Map, Key]) {
        map_operation: Some(Operation::Lookup), returns: Returns::Value,
        intrinsic: Some(Intrinsic::MapLookup),
    }
    MAP_LOOKUP_PERCPU_ELEM = helper("bpf_map_lookup_percpu_elem", Base, &[Map, Key, Number]) {
        map_operation: Some(Operation::LookupPerCpu),
        returns: Returns::Value,
        intrinsic: Some(Intrinsic::MapLookupPerCpu),
    }
    MAP_UPDATE_ELEM = helper("bpf_map_update_elem", Base, &[Map, Key, Value, Number])
        { map_operation: Some(Operation::Update), intrinsic: Some(Intrinsic::MapCall) }
    MAP_DELETE_ELEM = helper("bpf_map_delete_elem", Base, &[Map, Key])
        { map_operation: Some(Operation::Delete), intrinsic: Some(Intrinsic::MapCall) }
    MAP_PUSH_ELEM = helper("bpf_map_push_elem", Base, &[Map, Value, Number])
        { map_operation: Some(Operation::Push), intrinsic: Some(Intrinsic::MapCall) }
    MAP_POP_ELEM = helper("bpf_map_pop_elem", Base, &[Map, ValueOut])
        { map_operation: Some(Operation::Pop), intrinsic: Some(Intrinsic::MapCall) }
    MAP_PEEK_ELEM = helper("bpf_map_peek_elem", Base, &[Map, ValueOut])
        { map_operation: Some(Operation::Peek), intrinsic: Some(Intrinsic::MapCall) }
    SPIN_LOCK = helper("bpf_spin_lock", Base, &[FixedOut(4)])
        { effect: Some(Effect::Lock), needs_cleanup: true, intrinsic: Some(Intrinsic::SpinLock) }
    SPIN_UNLOCK = helper("bpf_spin_unlock", Base, &[FixedOut(4)])
        { effect: Some(Effect::Unlock), intrinsic: Some(Intrinsic::SpinUnlock) }

    // Any program may be put into the array later, so a tail call may do anything to the packet.
    TAIL_CALL = helper("bpf_tail_call", Base, &[Context, Map, Number]) {
        map_operation: Some(Operation::TailCall), effect: Some(Effect::TailCall), packet: Resizes,
        reaches_fragments: true, expansion: Some(Expansion::TailCall),
    }
    LOOP = helper("bpf_loop", Base, &[Number; 4]) { expansion: Some(Expansion::Loop) }
    // Reached when the callback is none of the program's functions.
    BAD_CALLBACK = helper("bpf_loop", Base, &[]) { is_internal: true }
    FOR_EACH_MAP_ELEM = helper("bpf_for_each_map_elem", Base, &[Map, Number, Number, Number])
        { map_operation: Some(Operation::ForEach), expansion: Some(Expansion::ForEach) }
    // Advances a cursor, writes the entry's key and returns its value, or null at the end.
    NEXT_ENTRY = helper("bpf_for_each_map_elem", Base, &[Map, KeyOut, FixedOut(4)])
        { map_operation: Some(Operation::ForEach), returns: Returns::Value, is_internal: true }
    ITER_NUM_NEW = kfunc("bpf_iter_num_new", Base, &[FixedOut(8), Number, Number])
        { expansion: Some(Expansion::IteratorNew) }
    ITER_NUM_NEXT = kfunc("bpf_iter_num_next", Base, &[FixedOut(8)])
        { expansion: Some(Expansion::IteratorNext) }
    ITER_NUM_DESTROY = kfunc("bpf_iter_num_destroy", Base, &[FixedOut(8)])
        { expansion: Some(Expansion::IteratorDestroy) }

    TIMER_INIT = helper("bpf_timer_init", Base, &[TIMER, Map, Number]) {}
    TIMER_SET_CALLBACK = helper("bpf_timer_set_callback", Base, &[TIMER, Number])
        { effect: Some(Effect::SetCallback) }
    TIMER_START = helper("bpf_timer_start", Base, &[TIMER, Number, Number])
        { effect: Some(Effect::StartTimer), reads: clock(Clock::Timer), logs: true }
    TIMER_CANCEL = helper("bpf_timer_cancel", Base, &[TIMER]) {}
    // Given a map of maps, returns the inner map whose timer has expired.
    EXPIRED_MAP = helper("bpf_timer_set_callback", Base, &[Map])
        { returns: Returns::Value, is_internal: true }
    // Writes the key of the entry whose timer has expired, and returns its value.
    EXPIRED_ENTRY = helper("bpf_timer_set_callback", Base, &[Map, KeyOut])
        { returns: Returns::Value, is_internal: true }

    KTIME_GET_NS = helper("bpf_ktime_get_ns", Base, &[])
        { reads: clock(Clock::Monotonic), intrinsic: Some(Intrinsic::KtimeGetNs) }
    KTIME_GET_COARSE_NS = helper("bpf_ktime_get_coarse_ns", Base, &[])
        { reads: clock(Clock::Monotonic), intrinsic: Some(Intrinsic::KtimeGetNs) }
    KTIME_GET_BOOT_NS = helper("bpf_ktime_get_boot_ns", Base, &[]) { reads: clock(Clock::Boot) }
    KTIME_GET_TAI_NS = helper("bpf_ktime_get_tai_ns", Base, &[]) { reads: clock(Clock::Tai) }
    JIFFIES64 = helper("bpf_jiffies64", Base, &[]) { reads: clock(Clock::Jiffies) }
    GET_PRANDOM_U32 = helper("bpf_get_prandom_u32", Base, &[])
        { reads: Some(Source::Random), intrinsic: Some(Intrinsic::GetPrandom) }
    GET_SMP_PROCESSOR_ID = helper("bpf_get_smp_processor_id", Base, &[])
        { reads: Some(Source::Cpu), intrinsic: Some(Intrinsic::GetProcessorId) }
    GET_NUMA_NODE_ID = helper("bpf_get_numa_node_id", Base, &[]) { returns: Returns::Constant(0) }

    PERF_EVENT_OUTPUT = helper("bpf_perf_event_output", Base, &[Context, Map, Number, Bytes, Number]) {
        map_operation: Some(Operation::PerfOutput), effect: Some(Effect::Output),
        packet_bytes: PacketBytes::Sample, reaches_fragments: true, logs: true,
        intrinsic: Some(Intrinsic::PerfOutput),
    }
    RINGBUF_OUTPUT = helper("bpf_ringbuf_output", Base, &[Map, Bytes, Number, Number]) {
        map_operation: Some(Operation::Ring), effect: Some(Effect::Output), logs: true,
        intrinsic: Some(Intrinsic::RingbufOutput),
    }
    RINGBUF_RESERVE = helper("bpf_ringbuf_reserve", Base, &[Map, Number, Number]) {
        map_operation: Some(Operation::Ring), returns: Returns::Record, logs: true,
        needs_cleanup: true, intrinsic: Some(Intrinsic::RingbufReserve),
    }
    RINGBUF_SUBMIT = helper("bpf_ringbuf_submit", Base, &[Number, Number])
        { effect: Some(Effect::Release), intrinsic: Some(Intrinsic::RingbufSubmit) }
    RINGBUF_DISCARD = helper("bpf_ringbuf_discard", Base, &[Number, Number])
        { effect: Some(Effect::Release), intrinsic: Some(Intrinsic::RingbufDiscard) }
    RINGBUF_QUERY = helper("bpf_ringbuf_query", Base, &[Map, Number])
        { map_operation: Some(Operation::Ring) }
    TRACE_PRINTK = helper("bpf_trace_printk", Base, &[Bytes, Number, FormatArg, FormatArg, FormatArg])
        { effect: Some(Effect::Print), logs: true }
    TRACE_VPRINTK = helper("bpf_trace_vprintk", Base, &[Bytes, Number, BytesWithPointers, Number])
        { effect: Some(Effect::Print), logs: true }

    USER_RINGBUF_DRAIN = helper("bpf_user_ringbuf_drain", Base, &[Map, Number, Number, Number])
        { map_operation: Some(Operation::Drain), expansion: Some(Expansion::Drain) }
    // Returns 1 if the caller now has the ring to itself, and otherwise what the helper returns.
    START_DRAIN = drain(&[Map]) { needs_cleanup: true }
    // Returns zero if there is none.
    NEXT_SAMPLE = drain(&[Map, DynptrOut(DynptrKind::Memory)]) {}
    END_DRAIN = drain(&[Map]) {}

    DYNPTR_FROM_MEM =
        helper("bpf_dynptr_from_mem", Base, &[Bytes, Number, Number, DynptrOut(DynptrKind::Memory)]) {}
    DYNPTR_FROM_XDP =
        kfunc("bpf_dynptr_from_xdp", Xdp, &[Context, Number, DynptrOut(DynptrKind::Packet)])
        { reaches_fragments: true, intrinsic: Some(Intrinsic::DynptrFromPacket) }
    DYNPTR_FROM_SKB =
        kfunc("bpf_dynptr_from_skb", Skb, &[Context, Number, DynptrOut(DynptrKind::Packet)])
        { intrinsic: Some(Intrinsic::DynptrFromPacket) }
    DYNPTR_FROM_SKB_META =
        kfunc("bpf_dynptr_from_skb_meta", Tc, &[Context, Number, DynptrOut(DynptrKind::Metadata)]) {}
    RINGBUF_RESERVE_DYNPTR =
        helper("bpf_ringbuf_reserve_dynptr", Base, &[Map, Number, Number, DynptrOut(DynptrKind::Record)])
        { map_operation: Some(Operation::Ring), logs: true, needs_cleanup: true }
    RINGBUF_SUBMIT_DYNPTR = helper("bpf_ringbuf_submit_dynptr", Base, &[DynptrMut, Number])
        { effect: Some(Effect::Release) }
    RINGBUF_DISCARD_DYNPTR = helper("bpf_ringbuf_discard_dynptr", Base, &[DynptrMut, Number])
        { effect: Some(Effect::Release) }
    DYNPTR_READ = helper("bpf_dynptr_read", Base, &[BytesOut, Number, Dynptr, Number, Number]) {
        packet_bytes: PacketBytes::Dynptr(4), keeps_buffer_on_failure: true,
        intrinsic: Some(Intrinsic::DynptrRead),
    }
    DYNPTR_WRITE = helper("bpf_dynptr_write", Base, &[Dynptr, Number, Bytes, Number, Number]) {
        packet: Writes, packet_bytes: PacketBytes::Dynptr(2), intrinsic: Some(Intrinsic::DynptrWrite),
        variant: Some(Variant::OnSkb(&SKB_DYNPTR_WRITE)),
    }
    SKB_DYNPTR_WRITE = on_skb("bpf_dynptr_write", &[Dynptr, Number, Bytes, Number, Number])
        { intrinsic: Some(Intrinsic::DynptrWrite) }
    DYNPTR_COPY = kfunc("bpf_dynptr_copy", Base, &[Dynptr, Number, Dynptr, Number, Number]) {
        packet: Writes, packet_bytes: PacketBytes::Dynptr(2),
        variant: Some(Variant::OnSkb(&SKB_DYNPTR_COPY)),
    }
    SKB_DYNPTR_COPY = on_skb("bpf_dynptr_copy", &[Dynptr, Number, Dynptr, Number, Number]) {}
    DYNPTR_MEMSET = kfunc("bpf_dynptr_memset", Base, &[Dynptr, Number, Number, Number]) {
        packet: Writes, packet_bytes: PacketBytes::Dynptr(2),
        variant: Some(Variant::OnSkb(&SKB_DYNPTR_MEMSET)),
    }
    SKB_DYNPTR_MEMSET = on_skb("bpf_dynptr_memset", &[Dynptr, Number, Number, Number]) {}
    DYNPTR_DATA = helper("bpf_dynptr_data", Base, &[Dynptr, Number, Number]) {
        returns: Returns::Slice { writable: true, may_be_copy: false },
        intrinsic: Some(Intrinsic::DynptrData),
    }
    DYNPTR_SLICE = slice("bpf_dynptr_slice", false, false)
        { variant: Some(Variant::WithFragments(&COPYING_SLICE)) }
    COPYING_SLICE = slice("bpf_dynptr_slice", false, true) {}
    DYNPTR_SLICE_RDWR = slice("bpf_dynptr_slice_rdwr", true, false)
        { variant: Some(Variant::WithFragments(&COPYING_SLICE_RDWR)) }
    COPYING_SLICE_RDWR = slice("bpf_dynptr_slice_rdwr", true, true) {}
    DYNPTR_ADJUST = kfunc("bpf_dynptr_adjust", Base, &[DynptrMut, Number, Number])
        { intrinsic: Some(Intrinsic::DynptrAdjust) }
    DYNPTR_CLONE = kfunc("bpf_dynptr_clone", Base, &[Dynptr, DynptrClone])
        { intrinsic: Some(Intrinsic::DynptrClone) }
    DYNPTR_SIZE = kfunc("bpf_dynptr_size", Base, &[Dynptr]) { intrinsic: Some(Intrinsic::DynptrSize) }
    DYNPTR_IS_NULL = kfunc("bpf_dynptr_is_null", Base, &[Dynptr])
        { intrinsic: Some(Intrinsic::DynptrIsNull) }
    DYNPTR_IS_RDONLY = kfunc("bpf_dynptr_is_rdonly", Base, &[Dynptr]) {}

    SNPRINTF = helper("bpf_snprintf", Base, &[BytesOut, Number, Address, BytesWithPointers, Number])
        { logs: true }
    STRTOL = helper("bpf_strtol", Base, &[Bytes, Number, Number, FixedOut(8)]) {}
    STRTOUL = helper("bpf_strtoul", Base, &[Bytes, Number, Number, FixedOut(8)]) {}
    STRNCMP = helper("bpf_strncmp", Base, &[Bytes, Number, Address]) {}
    PROBE_READ_KERNEL = helper("bpf_probe_read_kernel", Base, &[BytesOut, Number, Address])
        { logs: true }
    PROBE_READ_KERNEL_STR = helper("bpf_probe_read_kernel_str", Base, &[BytesOut, Number, Address])
        { logs: true }
    STRCMP = string("bpf_strcmp", &[Address, Address]) {}
    STRCASECMP = string("bpf_strcasecmp", &[Address, Address]) {}
    STRNCASECMP = string("bpf_strncasecmp", &[Address, Address, Number]) {}
    STRCHR = string("bpf_strchr", &[Address, Number]) {}
    STRNCHR = string("bpf_strnchr", &[Address, Number, Number]) {}
    STRCHRNUL = string("bpf_strchrnul", &[Address, Number]) {}
    STRRCHR = string("bpf_strrchr", &[Address, Number]) {}
    STRLEN = string("bpf_strlen", &[Address]) {}
    STRNLEN = string("bpf_strnlen", &[Address, Number]) {}
    STRSPN = string("bpf_strspn", &[Address, Address]) {}
    STRCSPN = string("bpf_strcspn", &[Address, Address]) {}
    STRSTR = string("bpf_strstr", &[Address, Address]) {}
    STRNSTR = string("bpf_strnstr", &[Address, Address, Number]) {}
    STRCASESTR = string("bpf_strcasestr", &[Address, Address]) {}
    STRNCASESTR = string("bpf_strncasestr", &[Address, Address, Number]) {}

    // A worker is never interrupted by another program, and nothing is freed under it.
    RCU_READ_LOCK = marker("bpf_rcu_read_lock", Effect::Enter(&RCU_READ_UNLOCK)) {}
    RCU_READ_UNLOCK = marker("bpf_rcu_read_unlock", Effect::Leave) {}
    PREEMPT_DISABLE = marker("bpf_preempt_disable", Effect::Enter(&PREEMPT_ENABLE)) {}
    PREEMPT_ENABLE = marker("bpf_preempt_enable", Effect::Leave) {}
    LOCAL_IRQ_SAVE = marker("bpf_local_irq_save", Effect::Enter(&LOCAL_IRQ_RESTORE)) {}
    LOCAL_IRQ_RESTORE = marker("bpf_local_irq_restore", Effect::Leave) {}

    // The engine has no sockets, so the lookups find none and the others are never reached.
    SK_LOOKUP_TCP = absent("bpf_sk_lookup_tcp", Base, Source::SocketTable) {}
    SK_LOOKUP_UDP = absent("bpf_sk_lookup_udp", Base, Source::SocketTable) {}
    SKC_LOOKUP_TCP = absent("bpf_skc_lookup_tcp", Base, Source::SocketTable) {}
    SK_RELEASE = helper("bpf_sk_release", Base, &[]) {}
    TCP_CHECK_SYNCOOKIE = helper("bpf_tcp_check_syncookie", Base, &[]) {}
    TCP_GEN_SYNCOOKIE = helper("bpf_tcp_gen_syncookie", Base, &[]) {}

    XDP_ADJUST_HEAD = helper("bpf_xdp_adjust_head", Xdp, &[Context, Number])
        { packet: Resizes, intrinsic: Some(Intrinsic::AdjustHead) }
    XDP_ADJUST_META = helper("bpf_xdp_adjust_meta", Xdp, &[Context, Number])
        { packet: Resizes, intrinsic: Some(Intrinsic::AdjustMeta) }
    XDP_ADJUST_TAIL = helper("bpf_xdp_adjust_tail", Xdp, &[Context, Number])
        { packet: Resizes, reaches_fragments: true, intrinsic: Some(Intrinsic::AdjustTail) }
    XDP_PULL_DATA = kfunc("bpf_xdp_pull_data", Xdp, &[Context, Number]) {
        packet: Resizes, reaches_fragments: true, needs_cleanup: true,
        intrinsic: Some(Intrinsic::PullData),
    }
    XDP_GET_BUFF_LEN = helper("bpf_xdp_get_buff_len", Xdp, &[Context])
        { intrinsic: Some(Intrinsic::BuffLen) }
    XDP_LOAD_BYTES = helper("bpf_xdp_load_bytes", Xdp, &[Context, Number, BytesOut, Number]) {
        packet_bytes: PacketBytes::Range, reaches_fragments: true,
        keeps_buffer_on_failure: true, intrinsic: Some(Intrinsic::LoadBytes),
    }
    XDP_STORE_BYTES = helper("bpf_xdp_store_bytes", Xdp, &[Context, Number, Bytes, Number]) {
        packet_bytes: PacketBytes::Range, reaches_fragments: true,
        packet: Writes, intrinsic: Some(Intrinsic::StoreBytes),
    }
    XDP_METADATA_RX_TIMESTAMP = kfunc("bpf_xdp_metadata_rx_timestamp", Xdp, &[Context, FixedOut(8)])
        { reads: Some(Source::RxMetadata) }
    XDP_METADATA_RX_HASH = kfunc("bpf_xdp_metadata_rx_hash", Xdp, &[Context, FixedOut(4), FixedOut(4)])
        { reads: Some(Source::RxMetadata), packet_bytes: PacketBytes::Any, logs: true }
    XDP_METADATA_RX_VLAN_TAG =
        kfunc("bpf_xdp_metadata_rx_vlan_tag", Xdp, &[Context, FixedOut(2), FixedOut(2)])
        { reads: Some(Source::RxMetadata), packet_bytes: PacketBytes::Any, logs: true }
    REDIRECT_MAP = helper("bpf_redirect_map", Xdp, &[Map, Number, Number]) {
        map_operation: Some(Operation::Redirect), effect: Some(Effect::Redirect),
        intrinsic: Some(Intrinsic::RedirectMap),
    }

    REDIRECT = helper("bpf_redirect", Forwarding, &[Number, Number])
        { effect: Some(Effect::Redirect), intrinsic: Some(Intrinsic::Redirect) }
    CSUM_DIFF = helper("bpf_csum_diff", Forwarding, &[Bytes, Number, Bytes, Number, Number])
        { intrinsic: Some(Intrinsic::CsumDiff) }
    FIB_LOOKUP = helper("bpf_fib_lookup", Forwarding, &[Context, BytesOut, Number, Number])
        { reads: Some(Source::Routes), logs: true }
    CHECK_MTU = helper("bpf_check_mtu", Forwarding, &[Context, Number, FixedOut(4), Number, Number]) {
        reads: Some(Source::Interfaces), logs: true,
        intrinsic: Some(Intrinsic::CheckMtu),
    }
    TCP_RAW_GEN_SYNCOOKIE_IPV4 =
        helper("bpf_tcp_raw_gen_syncookie_ipv4", Forwarding, &[Fixed(20), Bytes, Number])
        { reads: clock(Clock::Cookie) }
    TCP_RAW_GEN_SYNCOOKIE_IPV6 =
        helper("bpf_tcp_raw_gen_syncookie_ipv6", Forwarding, &[Fixed(40), Bytes, Number])
        { reads: clock(Clock::Cookie) }
    TCP_RAW_CHECK_SYNCOOKIE_IPV4 =
        helper("bpf_tcp_raw_check_syncookie_ipv4", Forwarding, &[Fixed(20), Fixed(20)])
        { reads: clock(Clock::Cookie) }
    TCP_RAW_CHECK_SYNCOOKIE_IPV6 =
        helper("bpf_tcp_raw_check_syncookie_ipv6", Forwarding, &[Fixed(40), Fixed(20)])
        { reads: clock(Clock::Cookie) }

    XDP_CT_LOOKUP = acquires_connection("bpf_xdp_ct_lookup", Xdp) {}
    XDP_CT_ALLOC = acquires_connection("bpf_xdp_ct_alloc", Xdp) {}
    SKB_CT_LOOKUP = acquires_connection("bpf_skb_ct_lookup", Tc) {}
    SKB_CT_ALLOC = acquires_connection("bpf_skb_ct_alloc", Tc) {}
    CT_INSERT_ENTRY = kfunc("bpf_ct_insert_entry", Forwarding, &[CONNECTION])
        { returns: Returns::Connection, effect: Some(Effect::Release), logs: true }
    CT_RELEASE = kfunc("bpf_ct_release", Forwarding, &[CONNECTION]) { effect: Some(Effect::Release) }
    CT_SET_TIMEOUT = kfunc("bpf_ct_set_timeout", Forwarding, &[CONNECTION, Number]) {}
    CT_CHANGE_TIMEOUT = kfunc("bpf_ct_change_timeout", Forwarding, &[CONNECTION, Number]) {}
    CT_SET_STATUS = kfunc("bpf_ct_set_status", Forwarding, &[CONNECTION, Number]) {}
    CT_CHANGE_STATUS = kfunc("bpf_ct_change_status", Forwarding, &[CONNECTION, Number]) {}
    CT_SET_NAT_INFO =
        kfunc("bpf_ct_set_nat_info", Forwarding, &[CONNECTION, Fixed(16), Number, Number])
        { logs: true }

    SKB_LOAD_BYTES = helper("bpf_skb_load_bytes", Skb, &[Context, Number, BytesOut, Number])
        { packet_bytes: PacketBytes::Range, intrinsic: Some(Intrinsic::LoadBytes) }
    SKB_LOAD_BYTES_RELATIVE =
        helper("bpf_skb_load_bytes_relative", Skb, &[Context, Number, BytesOut, Number, Number])
        { packet_bytes: PacketBytes::Range }
    SKB_ECN_SET_CE = helper("bpf_skb_ecn_set_ce", Skb, &[Context])
        { packet: Writes, packet_bytes: PacketBytes::Any }

    SKB_STORE_BYTES = helper("bpf_skb_store_bytes", Tc, &[Context, Number, Bytes, Number, Number]) {
        packet: Pulls, packet_bytes: PacketBytes::Range,
        intrinsic: Some(Intrinsic::SkbStoreBytes),
    }
    SKB_PULL_DATA = helper("bpf_skb_pull_data", Tc, &[Context, Number])
        { packet: Pulls, intrinsic: Some(Intrinsic::PullData) }
    // Stands for the instructions behind `load_byte`, `load_half` and `load_word`.
    LEGACY_LOAD = helper("bpf_skb_load_bytes", Tc, &[Context, Number, Number])
        { packet_bytes: PacketBytes::Any, intrinsic: Some(Intrinsic::LegacyLoad), is_internal: true }
    L3_CSUM_REPLACE = helper("bpf_l3_csum_replace", Tc, &[Context, Number, Number, Number, Number])
        { packet: Pulls, packet_bytes: PacketBytes::Any, intrinsic: Some(Intrinsic::L3CsumReplace) }
    L4_CSUM_REPLACE = helper("bpf_l4_csum_replace", Tc, &[Context, Number, Number, Number, Number])
        { packet: Pulls, packet_bytes: PacketBytes::Any, intrinsic: Some(Intrinsic::L4CsumReplace) }
    // No packet here comes with a sum of its bytes from the NIC.
    CSUM_UPDATE = helper("bpf_csum_update", Tc, &[Context, Number])
        { returns: Returns::Constant(Errno::ENOTSUPP.negated()) }
    CSUM_LEVEL = helper("bpf_csum_level", Tc, &[Context, Number])
        { intrinsic: Some(Intrinsic::CsumLevel) }
    SKB_CHANGE_HEAD = helper("bpf_skb_change_head", Tc, &[Context, Number, Number]) { packet: Resizes }
    SKB_CHANGE_TAIL = helper("bpf_skb_change_tail", Tc, &[Context, Number, Number]) { packet: Resizes }
    SKB_CHANGE_PROTO = helper("bpf_skb_change_proto", Tc, &[Context, Number, Number]) { packet: Resizes }
    SKB_ADJUST_ROOM = helper("bpf_skb_adjust_room", Tc, &[Context, Number, Number, Number])
        { packet: Resizes, intrinsic: Some(Intrinsic::AdjustRoom) }
    SKB_VLAN_PUSH = helper("bpf_skb_vlan_push", Tc, &[Context, Number, Number]) { packet: Resizes }
    SKB_VLAN_POP = helper("bpf_skb_vlan_pop", Tc, &[Context]) { packet: Resizes }
    SKB_CHANGE_TYPE = helper("bpf_skb_change_type", Tc, &[Context, Number])
        { intrinsic: Some(Intrinsic::ChangeType) }
    SKB_SET_TSTAMP = helper("bpf_skb_set_tstamp", Tc, &[Context, Number, Number]) {}
    GET_HASH_RECALC = helper("bpf_get_hash_recalc", Tc, &[Context])
        { reads: Some(Source::FlowHash), intrinsic: Some(Intrinsic::GetHash) }
    SET_HASH = helper("bpf_set_hash", Tc, &[Context, Number])
        { intrinsic: Some(Intrinsic::SetHash) }
    SET_HASH_INVALID = helper("bpf_set_hash_invalid", Tc, &[Context])
        { intrinsic: Some(Intrinsic::ClearHash) }
    SKB_SET_TUNNEL_KEY = helper("bpf_skb_set_tunnel_key", Tc, &[Context, Bytes, Number, Number])
        { intrinsic: Some(Intrinsic::SetTunnelKey) }
    SKB_GET_TUNNEL_KEY = helper("bpf_skb_get_tunnel_key", Tc, &[Context, BytesOut, Number, Number])
        { logs: true }
    SKB_SET_TUNNEL_OPT = helper("bpf_skb_set_tunnel_opt", Tc, &[Context, Bytes, Number]) {}
    SKB_GET_TUNNEL_OPT = helper("bpf_skb_get_tunnel_opt", Tc, &[Context, BytesOut, Number])
        { logs: true }
    TC_REDIRECT = helper("bpf_redirect", Tc, &[Number, Number])
        { effect: Some(Effect::Redirect), intrinsic: Some(Intrinsic::TcRedirect), is_internal: true }
    REDIRECT_PEER = helper("bpf_redirect_peer", Tc, &[Number, Number]) { effect: Some(Effect::Redirect) }
    REDIRECT_NEIGH = helper("bpf_redirect_neigh", Tc, &[Number, Bytes, Number, Number])
        { effect: Some(Effect::Redirect), intrinsic: Some(Intrinsic::RedirectNeighbour) }
    CLONE_REDIRECT = helper("bpf_clone_redirect", Tc, &[Context, Number, Number]) { packet: Pulls }
    TC_FIB_LOOKUP = helper("bpf_fib_lookup", Tc, &[Context, BytesOut, Number, Number])
        { reads: Some(Source::Routes), logs: true, is_internal: true }
    TC_CHECK_MTU = helper("bpf_check_mtu", Tc, &[Context, Number, FixedOut(4), Number, Number])
        { reads: Some(Source::Interfaces), logs: true, is_internal: true }
    SK_ASSIGN = helper("bpf_sk_assign", Tc, &[]) {}
    SKB_CGROUP_CLASSID = absent("bpf_skb_cgroup_classid", Tc, Source::SocketState) {}

    SKB_CGROUP_ID = helper("bpf_skb_cgroup_id", Socket, &[Context])
        { reads: Some(Source::Cgroup), intrinsic: Some(Intrinsic::CgroupId) }
    SK_CGROUP_ID = helper("bpf_sk_cgroup_id", Cgroup, &[Number]) { reads: Some(Source::Cgroup) }
    GET_CURRENT_CGROUP_ID = helper("bpf_get_current_cgroup_id", Cgroup, &[])
        { reads: Some(Source::Cgroup), intrinsic: Some(Intrinsic::CgroupId) }
    SKB_ANCESTOR_CGROUP_ID = helper("bpf_skb_ancestor_cgroup_id", Socket, &[Context, Number])
        { reads: Some(Source::AncestorCgroup) }
    SK_ANCESTOR_CGROUP_ID = helper("bpf_sk_ancestor_cgroup_id", Cgroup, &[Number, Number])
        { reads: Some(Source::AncestorCgroup) }
    GET_CURRENT_ANCESTOR_CGROUP_ID = helper("bpf_get_current_ancestor_cgroup_id", Cgroup, &[Number])
        { reads: Some(Source::AncestorCgroup) }
    GET_LOCAL_STORAGE = helper("bpf_get_local_storage", Cgroup, &[Map, Number])
        { map_operation: Some(Operation::CgroupStorage), returns: Returns::Value, never_null: true }
    SK_STORAGE_GET = helper("bpf_sk_storage_get", Socket, &[Map, Number, Value, Number]) {
        map_operation: Some(Operation::SocketStorage), returns: Returns::Value,
        reads: Some(Source::SocketIdentity),
    }
    SK_STORAGE_DELETE = helper("bpf_sk_storage_delete", Socket, &[Map, Number])
        { map_operation: Some(Operation::SocketStorage), reads: Some(Source::SocketIdentity) }
    GET_SOCKET_COOKIE = helper("bpf_get_socket_cookie", Socket, &[Context])
        { reads: Some(Source::SocketIdentity) }
    SK_FULLSOCK = helper("bpf_sk_fullsock", Socket, &[Number])
        { returns: Returns::Struct(FULL_SOCKET) }
    GET_NETNS_COOKIE = helper("bpf_get_netns_cookie", Socket, &[]) { returns: Returns::Constant(1) }
    GET_CGROUP_CLASSID = absent("bpf_get_cgroup_classid", Socket, Source::SocketState) {}
    GET_SOCKET_UID = absent("bpf_get_socket_uid", Socket, Source::SocketState) {}
    TCP_SOCK = absent("bpf_tcp_sock", Socket, Source::SocketObject) {}
    GET_LISTENER_SOCK = absent("bpf_get_listener_sock", Socket, Source::SocketObject) {}
    SKC_TO_TCP_SOCK = absent("bpf_skc_to_tcp_sock", Base, Source::SocketObject) {}
    SKC_TO_TCP6_SOCK = absent("bpf_skc_to_tcp6_sock", Base, Source::SocketObject) {}
    SKC_TO_TCP_TIMEWAIT_SOCK = absent("bpf_skc_to_tcp_timewait_sock", Base, Source::SocketObject) {}
    SKC_TO_TCP_REQUEST_SOCK = absent("bpf_skc_to_tcp_request_sock", Base, Source::SocketObject) {}
    SKC_TO_MPTCP_SOCK = absent("bpf_skc_to_mptcp_sock", Base, Source::SocketObject) {}
    SKC_TO_UNIX_SOCK = absent("bpf_skc_to_unix_sock", Base, Source::SocketObject) {}
    SKC_TO_UDP6_SOCK = absent("bpf_skc_to_udp6_sock", Base, Source::SocketObject) {}
}

const TIMER: Arg = FixedOut(crate::timer::SIZE);
/// An argument that is a `struct nf_conn`.
pub const CONNECTION: Arg = FixedOut(crate::conntrack::nf_conn::SIZE);

const fn clock(clock: Clock) -> Option<Source> {
    Some(Source::Clock(clock))
}

/// A helper that returns a number and has no other effect.
const fn helper(name: &'static str, group: Group, args: &'static [Arg]) -> Helper {
    Helper { number: Some(number_of(name)), ..kfunc(name, group, args) }
}

/// A helper that asks for something which the engine lacks. It returns zero, and marks the
/// packet's result as unknown.
const fn absent(name: &'static str, group: Group, source: Source) -> Helper {
    let (returns, reads) = (Returns::Constant(0), Some(source));
    Helper { returns, reads, logs: true, ..helper(name, group, &[]) }
}

/// A part of `bpf_user_ringbuf_drain`.
const fn drain(args: &'static [Arg]) -> Helper {
    let whole = helper("bpf_user_ringbuf_drain", Base, args);
    Helper { map_operation: Some(Operation::Drain), is_internal: true, ..whole }
}

/// The version of a write through a dynptr that may pull a socket buffer's fragments in.
const fn on_skb(name: &'static str, args: &'static [Arg]) -> Helper {
    let (packet, packet_bytes) = (Pulls, PacketBytes::Dynptr(2));
    Helper { packet, packet_bytes, is_internal: true, ..kfunc(name, Tc, args) }
}

const fn slice(name: &'static str, writable: bool, may_be_copy: bool) -> Helper {
    Helper {
        returns: Returns::Slice { writable, may_be_copy },
        packet_bytes: if may_be_copy { PacketBytes::Dynptr(2) } else { PacketBytes::None },
        intrinsic: Some(Intrinsic::DynptrSlice),
        is_internal: may_be_copy,
        ..kfunc(name, Base, &[Dynptr, Number, BytesOutOrNull, Number])
    }
}

/// A string function, whose result is unknown if it reads memory that the program does not own.
const fn string(name: &'static str, args: &'static [Arg]) -> Helper {
    Helper { logs: true, ..kfunc(name, Base, args) }
}

/// One end of a critical section, which needs no work.
const fn marker(name: &'static str, effect: Effect) -> Helper {
    Helper { returns: Returns::Constant(0), effect: Some(effect), ..kfunc(name, Base, &[]) }
}

/// A kernel function that takes a tuple and options, and returns a connection.
const fn acquires_connection(name: &'static str, group: Group) -> Helper {
    Helper {
        returns: Returns::Connection,
        reads: Some(Source::Connections),
        logs: true,
        needs_cleanup: true,
        ..kfunc(name, group, &[Context, Bytes, Number, BytesOut, Number])
    }
}

const fn kfunc(name: &'static str, group: Group, args: &'static [Arg]) -> Helper {
    Helper {
        index: 0,
        name,
        number: None,
        group,
        args,
        returns: Returns::Number,
        map_operation: None,
        packet: PacketEffect::None,
        packet_bytes: PacketBytes::None,
        reaches_fragments: false,
        reads: None,
        effect: None,
        logs: false,
        needs_cleanup: false,
        keeps_buffer_on_failure: false,
        never_null: false,
        intrinsic: None,
        expansion: None,
        variant: None,
        is_internal: false,
    }
}
