#include "common.h"

MAP(array, ARRAY, __u32, __u64, 4);
MAP(per_cpu, PERCPU_ARRAY, __u32, __u64, 4);
MAP(read_only, ARRAY, __u32, __u64, 4, __uint(map_flags, BPF_F_RDONLY_PROG););
MAP(write_only, HASH, __u32, __u64, 4, __uint(map_flags, BPF_F_WRONLY_PROG););
MAP(devices, DEVMAP, __u32, __u32, 4);
MAP(sockets, XSKMAP, __u32, __u32, 4);
MAP(processors, CPUMAP, __u32, __u32, 4);
struct inner { __uint(type, BPF_MAP_TYPE_ARRAY); __type(key, __u32); __type(value, __u64); __uint(max_entries, 4); };
struct { __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS); __type(key, __u32); __uint(max_entries, 4); __array(values, struct inner); } outer SEC(".maps");
const volatile int off = 0;
const volatile __u8 small[4] = {1, 2, 3, 4};
__u64 counts[4];

ASM(null_untested) // null
CODE(MAYBE_VALUE "r0 = *(u8 *)(r0 + 0);")
ASM(null_copy_tested) // ok
CODE(MAYBE_VALUE "r1 = r0; if r1 == 0 goto 9f; r0 = *(u8 *)(r0 + 0);")
ASM(null_moved_first) // null
CODE(MAYBE_VALUE "r1 = r0; r1 += 4; if r0 == 0 goto 9f; r0 = *(u8 *)(r1 + 0);")
ASM(null_tested_narrow) // null
CODE(MAYBE_VALUE "if w0 == 0 goto 9f; r0 = *(u8 *)(r0 + 0);")
ASM(null_tested_against_a_register) // null, 7.3: ok
CODE(MAYBE_VALUE "r1 = 0; if r0 == r1 goto 9f; r0 = *(u8 *)(r0 + 0);")
ASM(null_tested_by_order) // null
CODE(MAYBE_VALUE "if r0 < 1 goto 9f; r0 = *(u8 *)(r0 + 0);")
ASM(null_tested_against_a_value) // null, 6.2: ok
CODE(VALUE MAYBE_VALUE "if r0 != r9 goto 9f; r0 = *(u8 *)(r0 + 0);")
ASM(null_tested_twice) // ok
CODE(VALUE "if r9 != 0 goto 9f;" NEVER)
ASM(null_tests_combined) // pointer, 7.3: ok
CODE(MAYBE_VALUE "r6 = r0;" MAYBE_VALUE "r0 |= r6;")
ASM(value_end) // ok
CODE(VALUE "r0 = *(u64 *)(r9 + 56);")
ASM(value_past_the_end) // value-bounds
CODE(VALUE "r0 = *(u64 *)(r9 + 57);")
ASM(value_before_the_start) // value-bounds
CODE(VALUE "r0 = *(u8 *)(r9 - 1);")
ASM(value_negative_index_within) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 15; r0 += -8; r9 += 8;" INDEX(r0))
ASM(value_index_subtracted) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 15; r9 += 20; r9 -= r0; r0 = *(u8 *)(r9 + 0);")
ASM(value_index_bounded_later) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 255; r9 += r0; if r0 > 63 goto 9f; r0 = *(u8 *)(r9 + 0);")
ASM(value_index_unbounded_and_bounded_later) // value-bounds
CODE(VALUE ANY "r9 += r0; if r0 > 63 goto 9f; r0 = *(u8 *)(r9 + 0);")
ASM(value_pointers_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 255; r6 = r9; r6 += 63; r9 += r0; if r9 > r6 goto 9f; r0 = *(u8 *)(r9 + 0);")
ASM(value_distance) // value-bounds
CODE(VALUE "r6 = r9; r6 += 4; r6 -= r9;" INDEX(r6))
ASM(value_atomic_misaligned) // pointer
CODE(VALUE "r0 = 1; lock *(u32 *)(r9 + 2) += r0;")
ASM(pointer_stored_in_a_value) // ok
CODE(VALUE "*(u64 *)(r9 + 0) = r10;")
ASM(pointer_returned) // ok
{ asm volatile("r0 = r1; exit;"); }
ASM(stack_pointer_returned) // ok
{ asm volatile("r0 = r10; exit;"); }
ASM(stack_deepest) // ok
CODE("*(u8 *)(r10 - 512) = 0;")
ASM(stack_too_deep) // stack-bounds, 7.3: ok
CODE("*(u8 *)(r10 - 513) = 0;")
ASM(stack_of_two_thousand) // stack-bounds, 7.3: ok
CODE("*(u8 *)(r10 - 2048) = 0;")
ASM(stack_far_too_deep) // stack-bounds
CODE("*(u8 *)(r10 - 2049) = 0;")
ASM(stack_above) // stack-bounds
CODE("*(u8 *)(r10 + 0) = 0;")
ASM(stack_misaligned) // stack-bounds
CODE("*(u32 *)(r10 - 6) = 0;")
ASM(stack_unwritten) // unwritten, 6.1: ok
CODE("*(u8 *)(r10 - 8) = 0; r0 = *(u64 *)(r10 - 8);")
ASM(stack_never_touched) // unwritten, 6.1: ok
CODE("r0 = *(u64 *)(r10 - 8);")
ASM(stack_subtracted) // pointer
CODE("r1 = r10; r1 -= 8; *(u8 *)(r1 + 0) = 0;")
ASM(stack_indexed) // ok
CODE(ANY "r0 &= 7; r1 = 0; *(u64 *)(r10 - 8) = r1; r1 = r10; r1 += -8; r1 += r0; r0 = *(u8 *)(r1 + 0); *(u8 *)(r1 + 0) = r0;")
ASM(stack_indexed_too_far) // stack-bounds
CODE(ANY "r0 &= 8; r1 = 0; *(u64 *)(r10 - 8) = r1; r1 = r10; r1 += -8; r1 += r0; r0 = *(u8 *)(r1 + 0);")
ASM(stack_indexed_misaligned) // stack-bounds
CODE(ANY "r0 &= 3; r1 = r10; r1 += -8; r1 += r0; *(u32 *)(r1 + 0) = r0;")
ASM(stack_indexed_pointers) // pointer, 7.3: ok
CODE(VALUE ANY "r0 &= 8; *(u64 *)(r10 - 8) = r9; *(u64 *)(r10 - 16) = r9; r1 = r10; r1 += -16; r1 += r0; r1 = *(u64 *)(r1 + 0); r0 = *(u8 *)(r1 + 0);")
ASM(stack_indexed_numbers) // value-bounds
CODE(VALUE ANY "r0 &= 8; r1 = 3; *(u64 *)(r10 - 8) = r1; *(u64 *)(r10 - 16) = r1; r1 = r10; r1 += -16; r1 += r0; r1 = *(u64 *)(r1 + 0);" INDEX(r1))
ASM(stack_or) // pointer
CODE("r1 = r10; r1 += -8; r1 |= 4; *(u8 *)(r1 + 0) = 0;")
ASM(key_is_forgotten) // value-bounds, 6.14: ok
CODE(VALUE "r1 = 5; *(u64 *)(r10 - 16) = r1; r2 = r10; r2 += -16; r1 = table ll; call 1; r1 = *(u64 *)(r10 - 16);" INDEX(r1))
ASM(spilled_pointer_overwritten) // pointer
CODE(VALUE "*(u64 *)(r10 - 16) = r9; *(u8 *)(r10 - 13) = 1; r9 = *(u64 *)(r10 - 16); r0 = *(u8 *)(r9 + 0);")
ASM(context_moved) // context
CODE("r1 += 4; r0 = *(u32 *)(r1 + 0);")
ASM(context_moved_back) // ok
CODE("r1 += 4; r1 += -4; r0 = *(u32 *)(r1 + 0);")
ASM(context_narrow) // context
CODE("r0 = *(u16 *)(r1 + 12);")
ASM(context_past_the_end) // context
CODE("r0 = *(u32 *)(r1 + 24);")
ASM(context_written) // context
CODE("r0 = 0; *(u32 *)(r1 + 16) = r0;")
ASM(context_or_stack) // context
CODE("r6 = r1; r1 = 0; *(u64 *)(r10 - 8) = r1;" ANY "if r0 == 0 goto 1f; r6 = r10; r6 += -20; 1: r0 = *(u32 *)(r6 + 12);")
ASM(value_or_stack) // ok
CODE(VALUE ANY "if r0 == 0 goto 1f; r9 = r10; r9 += -8; 1: r0 = *(u32 *)(r9 + 0);")
ASM(map_moved) // pointer
CODE("r1 = table ll; r1 += 8;")
ASM(map_written) // pointer
CODE("r1 = table ll; *(u32 *)(r1 + 0) = 0;")
TC_ASM(mark_stored_as_immediate) // context, 6.4: ok
CODE("*(u32 *)(r1 + 8) = 1;")
TC_ASM(mark_added_atomically) // context
CODE("r0 = 1; lock *(u32 *)(r1 + 8) += r0;")
TC_ASM(legacy_load) // ok
CODE("r6 = r1; r0 = *(u8 *)skb[9];")
TC_ASM(legacy_load_without_context) // unset
CODE("r0 = *(u8 *)skb[9];")
ASM(legacy_load_in_xdp) // instruction
CODE("r6 = r1; r0 = *(u8 *)skb[9];")

#define USE(map, number) __u32 key = number; return *(volatile __u64 *)bpf_map_lookup_elem(&map, &key)
XDP(array_constant_key_in_upper_half) // null
{ USE(array, 3); }
XDP(per_cpu_constant_key) // null, 6.14: ok
{ USE(per_cpu, 0); }
XDP(array_constant_key_outside) // null
{ USE(array, 4); }
XDP(array_bounded_key) // null
{ USE(array, RANDOM & 3); }
ASM(array_key_in_lower_half) // null, 6.14: ok
CODE("r1 = 3; *(u32 *)(r10 - 8) = r1; r2 = r10; r2 += -8; r1 = array ll; call 1; r0 = *(u8 *)(r0 + 0);")
ASM(array_bounded_key_in_lower_half) // null, 7.3: ok
CODE(ANY "r0 &= 3; *(u32 *)(r10 - 8) = r0; r2 = r10; r2 += -8; r1 = array ll; call 1; r0 = *(u8 *)(r0 + 0);")
ASM(array_key_used_twice) // null, 6.14: ok
CODE("r1 = 3; *(u32 *)(r10 - 8) = r1; r2 = r10; r2 += -8; r1 = array ll; call 1; r2 = r10; r2 += -8; r1 = array ll; call 1; r0 = *(u8 *)(r0 + 0);")
XDP(read_only_written) // read-only
{ LOOKUP(__u64, v, read_only); *v = 1; return 0; }
XDP(read_only_updated) // read-only
{ __u64 v = 0; return bpf_map_update_elem(&read_only, &v, &v, 0); }
XDP(write_only_read) // read-only
{ LOOKUP(__u64, v, write_only); return *v; }
XDP(device_read) // ok
{ LOOKUP(__u32, v, devices); return *v; }
XDP(device_written) // read-only
{ LOOKUP(__u32, v, devices); *v = 1; return 0; }
XDP(socket_queue) // ok
{ LOOKUP(struct bpf_xdp_sock, v, sockets); return v->queue_id; }
XDP(processor_looked_up) // map-type
{ LOOKUP(__u32, v, processors); return 0; }
XDP(inner_map) // ok
{ LOOKUP(void, map, outer); __u32 key = 1; __u64 *v = bpf_map_lookup_elem(map, &key); return v ? *v : 0; }
XDP(inner_map_untested) // null
{ __u32 key = 1; return !bpf_map_lookup_elem(bpf_map_lookup_elem(&outer, &key), &key); }
XDP(outer_map_updated) // map-type
{ __u32 key = 1; return bpf_map_delete_elem(&outer, &key); }
XDP(disabled_by_a_constant) // ok
{ return off ? *(__u8 *)DATA : 0; }
XDP(constant_written) // read-only
{ *(volatile int *)&off = 1; return 0; }
XDP(constant_table_as_index) // value-bounds
{ LOOKUP(struct bytes, v, table); return v->at[small[RANDOM & 3]]; }
XDP(global_indexed) // ok
{ return counts[RANDOM & 3]; }
XDP(global_indexed_too_far) // value-bounds
{ return counts[RANDOM & 7]; }
XDP(egress_interface) // context
{ return ctx->egress_ifindex; }
TC(tc_fields) // ok
{ ctx->mark = ctx->cb[4] = ctx->priority = ctx->wire_len; ctx->tstamp = ctx->len; return *(__u8 *)&ctx->protocol; }
TC(tc_length_written) // context
{ ctx->len = 1; return 0; }
TC(tc_family) // context
{ return ctx->family; }
INGRESS(cgroup_fields) // ok
{ ctx->mark = ctx->family + ctx->remote_ip4 + ctx->local_port; return 1; }
INGRESS(cgroup_class) // context
{ return ctx->tc_classid & 1; }
INGRESS(ingress_returns_two) // return-code
{ return 2; }
EGRESS(egress_returns_three) // ok
{ return 3; }
EGRESS(egress_returns_anything) // return-code
{ return ctx->len; }
EGRESS(egress_returns_an_error) // return-code
{ return -1; }
SEC("cgroup_skb/egress") NAKED int egress_returns_a_low_half(void) // return-code
{ asm volatile(ANY "r0 <<= 32; exit;"); }
ASM(array_key_in_a_wide_spill) // null
CODE("r1 = 1; *(u64 *)(r10 - 8) = r1; r2 = r10; r2 += -8; r1 = array ll; call 1; r0 = *(u8 *)(r0 + 0);")
ASM(value_pointers_in_order) // null, 7.3: ok
CODE(VALUE "r6 = r9; r6 += 4; if r6 > r9 goto 9f;" NEVER)
ASM(values_of_two_lookups_compared) // value-bounds
CODE(VALUE "r6 = r9;" VALUE ANY "r0 &= 255; r6 += 63; r9 += r0; if r9 > r6 goto 9f; r0 = *(u8 *)(r9 + 0);")
ASM(stack_indexed_zeros) // ok, 6.8: value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 7; r1 = 0; *(u64 *)(r10 - 16) = r1; r1 = r10; r1 += -16; r1 += r0; r1 = *(u8 *)(r1 + 0);" INDEX(r1))
ASM(stack_indexed_write_spoils_a_pointer) // pointer
CODE(VALUE ANY "r0 &= 16; *(u64 *)(r10 - 16) = r9; r1 = r10; r1 += -24; r1 += r0; *(u64 *)(r1 + 0) = r0; r9 = *(u64 *)(r10 - 16); r0 = *(u8 *)(r9 + 0);")
ASM(array_key_in_a_wide_zero) // null
CODE("r1 = 0; *(u64 *)(r10 - 8) = r1; r2 = r10; r2 += -8; r1 = array ll; call 1; r0 = *(u8 *)(r0 + 0);")
