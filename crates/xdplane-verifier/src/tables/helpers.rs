//! The helpers that some network program may call. One has a row for each version that gave it to
//! more program types.

use xdplane_abi::MapType;

use super::Arg::*;
use super::Effect::{Acquires, Calls, Casts, Enters, Leaves, Releases};
use super::MapUse::{Change, Lookup, Only};
use super::prototype::function as f;
use super::{ALL, Arg, CGROUP, FILTER, SKB, TC, XDP};
use super::{Callback, Effect, MapUse, Prototype, Returns, Section};
use super::{Dynptr as Of, Socket as View};

const RING: Arg = Map(Only(MapType::RINGBUF));
const EVENTS: Arg = Map(Only(MapType::PERF_EVENT_ARRAY));
const CGROUPS: Arg = Map(Only(MapType::CGROUP_ARRAY));
const SOCKET_STORAGE: Arg = Map(Only(MapType::SK_STORAGE));
const TASK: Arg = Structure("task_struct");
const PROBE: &[Arg] = &[Out, SizeOrZero, Any];
const FIND_SOCKET: &[Arg] = &[Context, In, SizeOrZero, Any, Any];
const COOKIE: &[Arg] = &[AnySocket, In, Size, In, Size];
const TWO: &[Arg] = &[Context, Any];
const THREE: &[Arg] = &[Context, Any, Any];

const fn cast(name: &'static str, to: &'static str) -> Prototype {
    f(name, ALL, &[AnySocket]).gives(Returns::Structure(to)).does(Casts)
}

const fn unknown(name: &'static str) -> Prototype {
    f(name, ALL, &[]).does(Effect::Unknown)
}

#[rustfmt::skip]
pub static HELPERS: &[Prototype] = &[
    // Maps.
    f("bpf_map_lookup_elem", ALL, &[Map(Lookup), Key]).gives(Returns::Entry).packet(),
    f("bpf_map_update_elem", ALL, &[Map(Change), Key, Value, Any]).packet(),
    f("bpf_map_delete_elem", ALL, &[Map(Change), Key]).packet(),
    f("bpf_map_push_elem", ALL, &[Map(MapUse::Push), Value, Any]).packet(),
    f("bpf_map_pop_elem", ALL, &[Map(MapUse::Pop), ValueOut]),
    f("bpf_map_peek_elem", ALL, &[Map(MapUse::Peek), ValueOut]),
    f("bpf_map_lookup_percpu_elem", ALL, &[Map(MapUse::LookupOnCpu), Key, Any]).gives(Returns::Entry).packet().since(5, 19),
    f("bpf_get_local_storage", CGROUP, &[Map(MapUse::LocalStorage), Zero]).gives(Returns::Storage),
    f("bpf_sk_storage_get", TC | CGROUP, &[SOCKET_STORAGE, AnySocket, ValueOrNull, Any]).gives(Returns::Entry),
    f("bpf_sk_storage_delete", TC | CGROUP, &[SOCKET_STORAGE, AnySocket]),
    f("bpf_spin_lock", ALL, &[Lock]).void().does(Enters(Section::Lock)),
    f("bpf_spin_unlock", ALL, &[Lock]).void().does(Leaves(Section::Lock)),
    f("bpf_timer_init", ALL, &[Timer, Map(MapUse::Any), Any]).gpl(),
    f("bpf_timer_set_callback", ALL, &[Timer, Function]).does(Calls(Callback::Timer)).gpl(),
    f("bpf_timer_start", ALL, &[Timer, Any, Any]).gpl(),
    f("bpf_timer_cancel", ALL, &[Timer]).gpl(),

    // Control flow.
    f("bpf_tail_call", ALL, &[Context, Map(Only(MapType::PROG_ARRAY)), Any]).void().does(Effect::TailCall),
    f("bpf_for_each_map_elem", ALL, &[Map(MapUse::Walk), Function, StackOrNull, Any]).does(Calls(Callback::Element)),
    f("bpf_loop", ALL, &[Number, Function, StackOrNull, Any]).does(Calls(Callback::Loop)).since(5, 17),
    f("bpf_user_ringbuf_drain", ALL, &[Map(Only(MapType::USER_RINGBUF)), Function, StackOrNull, Any]).does(Calls(Callback::Sample)).since(6, 1),

    // Events and text.
    f("bpf_perf_event_output", ALL, &[Context, EVENTS, Any, In, SizeOrZero]).gpl(),
    f("bpf_ringbuf_output", ALL, &[RING, In, SizeOrZero, Any]),
    f("bpf_ringbuf_reserve", ALL, &[RING, Constant, Any]).gives(Returns::Record).does(Acquires),
    f("bpf_ringbuf_submit", ALL, &[Record, Any]).void().does(Releases),
    f("bpf_ringbuf_discard", ALL, &[Record, Any]).void().does(Releases),
    f("bpf_ringbuf_query", ALL, &[RING, Any]),
    f("bpf_trace_printk", ALL, &[In, Size]).gpl(),
    f("bpf_trace_vprintk", ALL, &[In, Size, InOrNull, SizeOrZero]).gpl().since(5, 16),
    f("bpf_snprintf", ALL, &[InOutOrNull, SizeOrZero, Text, InOrNull, SizeOrZero]).does(Effect::Formats).gpl(),
    f("bpf_snprintf_btf", ALL, &[InOut, Size, In, Size, Any]),
    f("bpf_strncmp", ALL, &[In, Size, Text]).since(5, 17),
    f("bpf_strtol", ALL, &[In, Size, Any, IntegerOut(8)]).since(6, 1),
    f("bpf_strtoul", ALL, &[In, Size, Any, IntegerOut(8)]).since(6, 1),

    // Dynptrs.
    f("bpf_dynptr_from_mem", ALL, &[Backing, SizeOrZero, Any, NewDynptr(Of::Memory)]).since(5, 19),
    f("bpf_ringbuf_reserve_dynptr", ALL, &[RING, Any, Any, NewDynptr(Of::Record)]).since(5, 19),
    f("bpf_ringbuf_submit_dynptr", ALL, &[RecordDynptr, Any]).void().does(Releases).since(5, 19),
    f("bpf_ringbuf_discard_dynptr", ALL, &[RecordDynptr, Any]).void().does(Releases).since(5, 19),
    f("bpf_dynptr_read", ALL, &[Out, SizeOrZero, Dynptr, Any, Any]).since(5, 19),
    f("bpf_dynptr_write", ALL, &[Dynptr, Any, In, SizeOrZero, Any]).does(Effect::WritesDynptr).since(5, 19),
    f("bpf_dynptr_data", ALL, &[Dynptr, Any, Constant]).gives(Returns::Data).since(5, 19),

    // The machine.
    f("bpf_get_prandom_u32", ALL, &[]),
    f("bpf_get_smp_processor_id", ALL, &[]).gives(Returns::Cpu),
    f("bpf_get_numa_node_id", ALL, &[]),
    f("bpf_jiffies64", ALL, &[]),
    f("bpf_ktime_get_ns", ALL, &[]),
    f("bpf_ktime_get_boot_ns", ALL, &[]),
    f("bpf_ktime_get_coarse_ns", ALL, &[]),
    f("bpf_ktime_get_tai_ns", ALL, &[]).since(6, 1),
    f("bpf_probe_read_user", ALL, PROBE).gpl(),
    f("bpf_probe_read_kernel", ALL, PROBE).gpl(),
    f("bpf_probe_read_user_str", ALL, PROBE).gives(Returns::Length).gpl(),
    f("bpf_probe_read_kernel_str", ALL, PROBE).gives(Returns::Length).gpl(),
    f("bpf_perf_event_read", ALL, &[EVENTS, Any]).gpl().since(6, 16),
    f("bpf_perf_event_read_value", ALL, &[EVENTS, Any, Out, Size]).gpl().since(6, 16),
    f("bpf_get_branch_snapshot", ALL, &[Out, SizeOrZero]).gpl().since(6, 16),

    // The current task.
    f("bpf_get_current_task", ALL, &[]).gpl(),
    f("bpf_get_current_task_btf", ALL, &[]).gives(Returns::Present("task_struct")).gpl(),
    f("bpf_task_pt_regs", ALL, &[TASK]).gives(Returns::Present("pt_regs")).gpl(),
    f("bpf_get_current_cgroup_id", ALL, &[]).since(6, 4),
    f("bpf_get_current_ancestor_cgroup_id", ALL, &[Any]).since(6, 4),
    f("bpf_get_current_pid_tgid", ALL, &[]).since(6, 10),
    f("bpf_get_ns_current_pid_tgid", ALL, &[Any, Any, Out, Size]).since(6, 10),
    f("bpf_get_current_uid_gid", ALL, &[]).since(6, 16),
    f("bpf_get_current_comm", ALL, &[Out, Size]).since(6, 16),
    f("bpf_current_task_under_cgroup", ALL, &[CGROUPS, Any]).since(6, 16),
    f("bpf_get_cgroup_classid", ALL & !TC, &[]).since(6, 16),
    f("bpf_send_signal", ALL, &[Any]).since(6, 16),
    f("bpf_send_signal_thread", ALL, &[Any]).since(6, 16),
    f("bpf_get_task_stack", ALL, &[TASK, Out, SizeOrZero, Any]).gives(Returns::Length).since(6, 16),

    // XDP.
    f("bpf_xdp_adjust_head", XDP, TWO).moves(),
    f("bpf_xdp_adjust_meta", XDP, TWO).moves(),
    f("bpf_xdp_adjust_tail", XDP, TWO).moves(),
    f("bpf_xdp_get_buff_len", XDP, &[Context]).since(5, 18),
    f("bpf_xdp_load_bytes", XDP, &[Context, Any, Out, Size]).since(5, 18),
    f("bpf_xdp_store_bytes", XDP, &[Context, Any, In, Size]).since(5, 18),
    f("bpf_redirect_map", XDP, &[Map(MapUse::Redirect), Any, Any]),

    // XDP and tc.
    f("bpf_redirect", XDP | TC, &[Any, Any]),
    f("bpf_csum_diff", XDP | TC, &[InOrNull, SizeOrZero, InOrNull, SizeOrZero, Any]).packet(),
    f("bpf_fib_lookup", XDP | TC, &[Context, InOut, Size, Any]).gpl(),
    f("bpf_check_mtu", XDP | TC, &[Context, Any, IntegerInOut(4), Any, Any]).gpl(),
    f("bpf_tcp_check_syncookie", XDP | TC, COOKIE).gpl().packet(),
    f("bpf_tcp_gen_syncookie", XDP | TC, COOKIE).gpl().packet(),
    f("bpf_tcp_raw_gen_syncookie_ipv4", XDP | TC, &[FixedIn(20), In, SizeOrZero]).gpl().packet().since(6, 0),
    f("bpf_tcp_raw_gen_syncookie_ipv6", XDP | TC, &[FixedIn(40), In, SizeOrZero]).gpl().packet().since(6, 0),
    f("bpf_tcp_raw_check_syncookie_ipv4", XDP | TC, &[FixedIn(20), FixedIn(20)]).gpl().packet().since(6, 0),
    f("bpf_tcp_raw_check_syncookie_ipv6", XDP | TC, &[FixedIn(40), FixedIn(20)]).gpl().packet().since(6, 0),

    // Socket buffers.
    f("bpf_skb_load_bytes", SKB, &[Context, Any, Out, Size]),
    f("bpf_skb_load_bytes_relative", SKB, &[Context, Any, Out, Size, Any]),
    f("bpf_get_socket_cookie", SKB, &[Context]),
    f("bpf_get_socket_uid", SKB, &[Context]),
    f("bpf_get_netns_cookie", TC, &[Any]).since(6, 13),
    f("bpf_get_netns_cookie", CGROUP | FILTER, &[Any]).since(6, 15),
    f("bpf_skb_cgroup_id", TC | CGROUP, &[Context]),
    f("bpf_skb_ancestor_cgroup_id", TC | CGROUP, TWO),
    f("bpf_skb_ecn_set_ce", TC | CGROUP, &[Context]),

    // tc.
    f("bpf_skb_store_bytes", TC, &[Context, Any, In, Size, Any]).moves(),
    f("bpf_skb_pull_data", TC, TWO).moves(),
    f("bpf_l3_csum_replace", TC, &[Context, Any, Any, Any, Any]).moves(),
    f("bpf_l4_csum_replace", TC, &[Context, Any, Any, Any, Any]).moves(),
    f("bpf_clone_redirect", TC, THREE).moves(),
    f("bpf_skb_vlan_push", TC, THREE).moves(),
    f("bpf_skb_vlan_pop", TC, &[Context]).moves(),
    f("bpf_skb_change_proto", TC, THREE).moves(),
    f("bpf_skb_change_tail", TC, THREE).moves(),
    f("bpf_skb_change_head", TC, THREE).moves(),
    f("bpf_skb_adjust_room", TC, &[Context, Any, Any, Any]).moves(),
    f("bpf_skb_change_type", TC, TWO),
    f("bpf_csum_update", TC, TWO),
    f("bpf_csum_level", TC, TWO),
    f("bpf_get_cgroup_classid", TC, &[Context]),
    f("bpf_skb_cgroup_classid", TC, &[Context]),
    f("bpf_skb_under_cgroup", TC, &[Context, CGROUPS, Any]),
    f("bpf_skb_get_tunnel_key", TC, &[Context, Out, Size, Any]),
    f("bpf_skb_set_tunnel_key", TC, &[Context, In, Size, Any]),
    f("bpf_skb_get_tunnel_opt", TC, &[Context, Out, Size]),
    f("bpf_skb_set_tunnel_opt", TC, &[Context, In, Size]),
    f("bpf_skb_get_xfrm_state", TC, &[Context, Any, Out, Size, Any]),
    f("bpf_redirect_neigh", TC, &[Any, InOrNull, SizeOrZero, Any]),
    f("bpf_redirect_peer", TC, &[Any, Any]),
    f("bpf_get_route_realm", TC, &[Context]),
    f("bpf_get_hash_recalc", TC, &[Context]),
    f("bpf_set_hash_invalid", TC, &[Context]),
    f("bpf_set_hash", TC, TWO),
    f("bpf_skb_set_tstamp", TC, THREE).since(5, 18),
    f("bpf_sk_assign", TC, &[Context, AnySocket, Any]),

    // Sockets.
    f("bpf_sk_lookup_tcp", ALL & !FILTER, FIND_SOCKET).gives(Returns::Socket(View::Full)).does(Acquires).packet(),
    f("bpf_sk_lookup_udp", ALL & !FILTER, FIND_SOCKET).gives(Returns::Socket(View::Full)).does(Acquires).packet(),
    f("bpf_skc_lookup_tcp", ALL & !FILTER, FIND_SOCKET).gives(Returns::Socket(View::Common)).does(Acquires).packet(),
    f("bpf_sk_release", ALL & !FILTER, &[AnySocket]).does(Releases),
    f("bpf_sk_fullsock", TC | CGROUP, &[Socket]).gives(Returns::Socket(View::Full)).does(Casts),
    f("bpf_tcp_sock", TC | CGROUP, &[Socket]).gives(Returns::Socket(View::Tcp)).does(Casts),
    f("bpf_get_listener_sock", TC | CGROUP, &[Socket]).gives(Returns::Socket(View::Full)),
    f("bpf_sk_cgroup_id", CGROUP, &[AnySocket]),
    f("bpf_sk_ancestor_cgroup_id", CGROUP, &[AnySocket, Any]),
    cast("bpf_skc_to_tcp_sock", "tcp_sock"),
    cast("bpf_skc_to_tcp6_sock", "tcp6_sock"),
    cast("bpf_skc_to_tcp_timewait_sock", "tcp_timewait_sock"),
    cast("bpf_skc_to_tcp_request_sock", "tcp_request_sock"),
    cast("bpf_skc_to_udp6_sock", "udp6_sock"),
    cast("bpf_skc_to_unix_sock", "unix_sock").since(5, 16),
    cast("bpf_skc_to_mptcp_sock", "mptcp_sock").since(5, 19),

    // These work on kernel objects that have rules of their own.
    unknown("bpf_per_cpu_ptr"),
    unknown("bpf_this_cpu_ptr"),
    unknown("bpf_kptr_xchg").since(5, 19),
    unknown("bpf_cgrp_storage_get").since(6, 2),
    unknown("bpf_cgrp_storage_delete").since(6, 2),
    unknown("bpf_task_storage_get").since(6, 16),
    unknown("bpf_task_storage_delete").since(6, 16),
    unknown("bpf_find_vma").since(6, 16),
];
