#include "common.h"

RING(ring);
struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); __uint(key_size, 4); __uint(value_size, 4); __uint(max_entries, 2); } events SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_QUEUE); __type(value, __u64); __uint(max_entries, 4); } queue SEC(".maps");
typedef struct bpf_dynptr dynptr;
int bpf_dynptr_from_xdp(struct xdp_md *, __u64, dynptr *) __ksym;
int bpf_dynptr_from_skb(struct __sk_buff *, __u64, dynptr *) __ksym;
void *bpf_dynptr_slice(const dynptr *, __u64, void *, __u64) __ksym;
int bpf_dynptr_clone(const dynptr *, dynptr *) __ksym;
int bpf_strlen(const char *) __ksym;
char text[16];

XDP(length_bounded) // helper, 5.18: ok
{ char b[32] = {}; return bpf_xdp_load_bytes(ctx, 0, b, (RANDOM & 31) + 1); }
XDP(length_may_be_zero) // helper, 5.18: argument
{ char b[32] = {}; return bpf_xdp_load_bytes(ctx, 0, b, RANDOM & 31); }
TC(length_is_zero) // argument
{ char b[32]; return bpf_skb_load_bytes(ctx, 0, b, 0); }
TC(length_unbounded) // stack-bounds
{ char b[32]; return bpf_skb_load_bytes(ctx, 0, b, RANDOM | 1); }
TC(length_too_long) // stack-bounds
{ char b[32]; return bpf_skb_load_bytes(ctx, 0, b, 33); }
TC_ASM(length_bounded_in_its_low_half) // stack-bounds
CODE("r6 = r1;" ANY "if w0 > 8 goto 9f; if w0 < 1 goto 9f; r4 = r0; r1 = r6; r2 = 0; r3 = r10; r3 += -8; call 26;")
TC(loaded_into_a_constant) // read-only
{ static const char b[4] = "abc"; return bpf_skb_load_bytes(ctx, 0, (void *)b, 4); }
TC(loaded_into_null) // null
{ return bpf_skb_load_bytes(ctx, 0, 0, 4); }
XDP(key_with_padding) // unwritten, 6.1: ok
{ struct { __u8 a; __u16 b; } key; key.a = key.b = 1; return !bpf_map_lookup_elem(&table, &key); }
XDP(key_is_a_number) // argument
{ return !bpf_map_lookup_elem(&table, (void *)(long)RANDOM); }
XDP(key_in_the_context) // argument
{ return !bpf_map_lookup_elem(&table, &ctx->rx_queue_index); }
XDP(value_too_small) // stack-bounds
{ __u64 n = 0; return bpf_map_update_elem(&table, &n, &n, 0); }
XDP(value_untested) // null
{ __u32 key = 0; return bpf_map_update_elem(&table, &key, bpf_map_lookup_elem(&table, &key), 0); }
XDP(map_is_not_a_map) // argument
{ __u32 key = 0; return !bpf_map_lookup_elem(&key, &key); }
XDP(context_is_not_the_context) // argument
{ return bpf_xdp_adjust_head(DATA, 0); }
XDP(pointer_for_a_number) // ok
{ return bpf_redirect(0, (long)ctx); }
XDP(checksum_of_nothing) // ok
{ __u32 n = 1; return bpf_csum_diff(0, 0, &n, 4, 0); }
XDP(checksum_of_null) // null
{ __u32 n = 1; return bpf_csum_diff(0, 4, &n, 4, 0); }
XDP(checksum_of_an_untested_value) // null, 5.17: ok
{ __u32 n = 1; return bpf_csum_diff(0, 0, bpf_map_lookup_elem(&table, &n), 4, 0); }
XDP(event_sent) // ok
{ __u64 n = 0; return bpf_perf_event_output(ctx, &events, 0, &n, 8); }
XDP(event_sent_from_the_packet) // argument
{ PACKET(p, 8); return bpf_perf_event_output(ctx, &events, 0, p, 8); }
XDP(ring_written_from_the_packet) // argument
{ PACKET(p, 8); return bpf_ringbuf_output(&ring, p, 8, 0); }
XDP(event_sent_to_a_ring) // map-type
{ __u64 n = 0; return bpf_perf_event_output(ctx, &ring, 0, &n, 8); }
XDP(redirect_through_a_hash) // map-type
{ return bpf_redirect_map(&table, 0, 0); }
XDP(queue_used) // ok
{ __u64 n; return bpf_map_pop_elem(&queue, &n) ?: bpf_map_push_elem(&queue, &n, 0); }
XDP(tc_helper_in_xdp) // helper
{ return bpf_skb_pull_data((void *)ctx, 0); }
TC(xdp_helper_in_tc) // helper
{ return bpf_xdp_adjust_head((void *)ctx, 0); }
ASM(no_such_helper) // helper
CODE("call 5000;")
XDP(route_looked_up) // ok
{ struct bpf_fib_lookup f = {}; return bpf_fib_lookup(ctx, &f, sizeof f, 0); }
XDP(size_checked) // ok
{ __u32 mtu = 0; return bpf_check_mtu(ctx, 0, &mtu, 0, 0); }
XDP(size_checked_misaligned) // argument
{ LOOKUP(struct bytes, v, table); return bpf_check_mtu(ctx, 0, (void *)v + 1, 0, 0); }
XDP(printed) // ok
{ bpf_printk("%d", RANDOM); return 0; }
XDP(formatted) // ok
{ static const char f[] = "%d %pI4"; __u64 a[2] = {}; return bpf_snprintf(text, 16, f, a, 16); }
XDP(formatted_with_too_few) // argument
{ static const char f[] = "%d %d"; __u64 a[1] = {}; return bpf_snprintf(text, 16, f, a, 8); }
XDP(formatted_by_a_variable) // argument
{ return bpf_snprintf(text, 16, text, 0, 0); }
XDP(string_length_bounds_an_index) // ok
{ LOOKUP(struct bytes, v, table); long n = bpf_probe_read_kernel_str(v, 63, 0); return n < 0 ? 0 : v->at[n]; }
XDP(string_measured) // helper, 6.17: ok
{ return bpf_strlen(text); }

#define LOCAL dynptr d; bpf_dynptr_from_mem(text, 16, 0, &d)
#define RESERVED dynptr d; bpf_ringbuf_reserve_dynptr(&ring, 8, 0, &d)
#define SLICE(bytes) dynptr d; char b[8]; bpf_dynptr_from_xdp(ctx, 0, &d); __u8 *s = bpf_dynptr_slice(&d, 0, b, bytes); if (!s) return 0
XDP(dynptr_data) // helper, 5.19: ok
{ LOCAL; __u8 *p = bpf_dynptr_data(&d, 0, 4); return p ? p[3] : 0; }
XDP(dynptr_data_overrun) // helper, 5.19: value-bounds
{ LOCAL; __u8 *p = bpf_dynptr_data(&d, 0, 4); return p ? p[4] : 0; }
XDP(dynptr_not_made) // helper, 5.19: dynptr
{ dynptr d = {}; return !bpf_dynptr_data(&d, 0, 4); }
XDP(dynptr_overwritten) // helper, 5.19: dynptr
{ LOCAL; *(volatile __u8 *)&d = 0; return !bpf_dynptr_data(&d, 0, 4); }
XDP(dynptr_read_directly) // helper, 5.19: dynptr
{ LOCAL; return *(volatile __u8 *)&d; }
XDP(dynptr_of_the_stack) // helper, 5.19: argument
{ dynptr d; char b[8] = {}; return bpf_dynptr_from_mem(b, 8, 0, &d); }
XDP(dynptr_in_a_map) // helper, 5.19: dynptr
{ LOOKUP(dynptr, d, table); return bpf_dynptr_from_mem(text, 8, 0, d); }
XDP(dynptr_submitted) // helper, 5.19: ok
{ RESERVED; bpf_ringbuf_submit_dynptr(&d, 0); return 0; }
XDP(dynptr_kept) // helper, 5.19: record
{ RESERVED; return 0; }
XDP(dynptr_local_submitted) // helper, 5.19: dynptr
{ LOCAL; bpf_ringbuf_submit_dynptr(&d, 0); return 0; }
XDP(dynptr_data_after_submission) // helper, 5.19: record
{ RESERVED; __u8 *p = bpf_dynptr_data(&d, 0, 4); bpf_ringbuf_submit_dynptr(&d, 0); return p ? *p : 0; }
XDP(dynptr_clone_after_submission) // helper, 6.5: dynptr
{ RESERVED; dynptr c; bpf_dynptr_clone(&d, &c); bpf_ringbuf_submit_dynptr(&d, 0); return !bpf_dynptr_data(&c, 0, 4); }
XDP(slice_read) // helper, 6.4: ok
{ SLICE(8); return s[7]; }
XDP(slice_overrun) // helper, 6.4: value-bounds
{ SLICE(4); return s[4]; }
XDP(slice_larger_than_its_buffer) // helper, 6.4: stack-bounds
{ SLICE(64); return s[0]; }
XDP(slice_of_variable_size) // helper, 6.4: dynptr
{ SLICE((RANDOM & 4) + 4); return s[0]; }
XDP(slice_written) // helper, 6.4: read-only
{ SLICE(4); *s = 1; return 0; }
XDP(slice_stale) // helper, 6.4: stale-pointer
{ SLICE(4); bpf_xdp_adjust_tail(ctx, 1); return *s; }
XDP(slice_as_a_key) // helper, 6.4: argument
{ SLICE(4); return !bpf_map_lookup_elem(&table, s); }
XDP(slice_without_a_buffer) // helper, 6.4: null, 6.5: ok
{ dynptr d; bpf_dynptr_from_xdp(ctx, 0, &d); __u8 *s = bpf_dynptr_slice(&d, 0, 0, 4); return s ? *s : 0; }
TC(dynptr_write_moves_the_packet) // helper, 6.4: stale-pointer
{ PACKET(p, 8); dynptr d; bpf_dynptr_from_skb(ctx, 0, &d); bpf_dynptr_write(&d, 0, text, 4, 0); return *p; }
