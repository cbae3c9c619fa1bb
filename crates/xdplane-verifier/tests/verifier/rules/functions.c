#include "common.h"

MAP(jumps, PROG_ARRAY, __u32, __u32, 4);
struct pair { __u32 a, b; };
#define BUFFER(bytes) __u8 buffer[bytes]; bpf_probe_read_kernel(buffer, bytes, 0)
#define TAG(name) __attribute__((btf_decl_tag("arg:" name)))

__weak int tests(struct pair *p) { return p ? p->b : 0; }
__weak int trusts(struct pair *p) { return p->b; }
__weak int promised(struct pair *p TAG("nonnull")) { return p->b; }
__weak int overruns(struct pair *p) { return p ? p[1].a : 0; }
__weak int indexes(__u32 i) { LOOKUP(struct bytes, v, table); return v->at[i]; }
__weak int one(int n) { HIDE(n); return n & 1; }
__weak int queue(struct xdp_md *ctx) { return ctx->rx_queue_index; }
__weak int tagged(void *ctx TAG("ctx")) { return ((struct xdp_md *)ctx)->rx_queue_index; }
__weak int shrinks(struct xdp_md *ctx) { return bpf_xdp_adjust_tail(ctx, -1); }
__weak int opaque(void *p) { HIDE(p); return !p; }
__weak void nothing(int n) { HIDE(n); }
__weak void *pointer(int n) { __u32 key = n; return bpf_map_lookup_elem(&table, &key); }
__weak int by_value(struct pair p) { return p.a + p.b; }
__weak int nested(struct pair **p) { return p && *p ? (*p)->a : 0; }
const volatile int off = 0;

XDP(global_tests) // ok
{ struct pair p = {}; return tests(&p) + tests(0); }
XDP(global_trusts) // null
{ struct pair p = {}; return trusts(&p); }
XDP(global_not_called) // null, 6.8: ok
{ struct pair p = {}; return off ? trusts(&p) : 0; }
XDP(global_promised) // null, 6.8: ok
{ struct pair p = {}; return promised(&p); }
XDP(global_promise_broken) // null
{ __u32 key = 0; return promised(bpf_map_lookup_elem(&table, &key)); }
XDP(global_overruns) // value-bounds
{ struct pair p[2] = {}; return overruns(p); }
XDP(global_given_too_little) // stack-bounds
{ __u32 n = 0; return tests((void *)&n); }
XDP(global_given_the_packet) // ok
{ PACKET(p, 8); return tests((void *)p); }
XDP(global_given_a_short_packet) // packet-bounds
{ PACKET(p, 7); return tests((void *)p); }
XDP(global_given_a_constant) // read-only
{ static const struct pair p = {1, 2}; return tests((void *)&p); }
XDP(global_forgets_ranges) // value-bounds
{ return indexes(RANDOM & 3); }
XDP(global_result_is_unknown) // value-bounds
{ LOOKUP(struct bytes, v, table); return v->at[(__u32)one(RANDOM)]; }
XDP(global_given_a_pointer_for_a_number) // argument
{ int (*wide)(long) = (void *)one; return wide((long)ctx); }
XDP(global_context) // ok
{ return queue(ctx); }
XDP(global_tagged_context) // ok
{ return tagged(ctx); }
XDP(global_not_given_the_context) // argument
{ struct xdp_md copy = {}; return queue(&copy); }
XDP(global_moves_the_packet) // ok, 6.6: stale-pointer
{ PACKET(p, 8); shrinks(ctx); return p[0]; }
XDP(global_void_pointer) // function
{ int n = 0; return opaque(&n); }
XDP(global_returns_nothing) // function, 7.1: ok
{ nothing(RANDOM); return 0; }
XDP(global_returns_a_pointer) // function
{ return !pointer(RANDOM); }
XDP(global_structure_by_value) // function, 7.3: ok
{ struct pair p = {RANDOM, RANDOM}; return by_value(p); }
XDP(global_pointer_to_pointer) // pointer
{ struct pair p = {}, *q = &p; return nested(&q); }

static __noinline int fill(__u64 *out) { *out = 5; return RANDOM; }
static __noinline int leak(int **out) { volatile int local = 1; *out = (int *)&local; return RANDOM; }
static __noinline long local_address(void) { volatile int local = RANDOM; long a = (long)&local; HIDE(a); return a; }
static __noinline int *same(int *p) { HIDE(p); return p; }
static __noinline int deep(int n) { BUFFER(300); return n + RANDOM; }
static __noinline int down(int n) { return n ? down(n - 1) ^ RANDOM : 0; }
static __noinline int forever(int n) { return forever(n + RANDOM) ^ RANDOM; }
static __noinline int jump(struct xdp_md *ctx) { bpf_tail_call(ctx, &jumps, 0); return RANDOM; }
#define LEVEL(name, next) static __noinline int name(int n) { return next(n + 1) ^ RANDOM; }
static __noinline int f1(int n) { return n ^ RANDOM; }
LEVEL(f2, f1) LEVEL(f3, f2) LEVEL(f4, f3) LEVEL(f5, f4) LEVEL(f6, f5) LEVEL(f7, f6) LEVEL(f8, f7)

XDP(callee_writes_the_caller) // ok
{ LOOKUP(struct bytes, v, table); __u64 n; return fill(&n) + v->at[n]; }
XDP(callee_leaks_its_stack) // pointer
{ int *p; return leak(&p) + !p; }
XDP(callee_returns_its_stack) // pointer
{ return local_address(); }
XDP(callee_returns_the_callers_stack) // pointer
{ int n = RANDOM; return *same(&n); }
XDP(stacks_add_up) // stack-size, 7.3: ok
{ BUFFER(300); return deep(RANDOM); }
static __noinline int deeper(int n) { BUFFER(500); return deep(n) ^ RANDOM; }
static __noinline int still_deeper(int n) { BUFFER(500); return deeper(n) ^ RANDOM; }
static __noinline int deepest(int n) { BUFFER(500); return still_deeper(n) ^ RANDOM; }
XDP(stacks_add_up_to_two_thousand) // stack-size, 7.3: ok
{ BUFFER(200); return deepest(RANDOM); }
XDP(stacks_add_up_to_more) // stack-size
{ BUFFER(300); return deepest(RANDOM); }
XDP(recursion) // function, 7.3: ok
{ return down(RANDOM & 3); }
XDP(recursion_unbounded) // function, 7.3: ok
{ return down(RANDOM); }
XDP(recursion_endless) // function, 7.3: ok
{ return forever(RANDOM); }
XDP(eight_frames) // ok
{ return f7(RANDOM); }
XDP(nine_frames) // function, 7.3: ok
{ return f8(RANDOM); }
XDP(tail_call_in_a_function) // ok
{ return jump(ctx); }
XDP(tail_call_under_a_large_frame) // stack-size
{ BUFFER(300); return jump(ctx); }
XDP(tail_call_moves_the_packet) // ok, 6.6: stale-pointer, 6.19: ok
{ PACKET(p, 8); bpf_tail_call(ctx, &jumps, 0); return p[0]; }
XDP(tail_call_result) // unset
{ return bpf_tail_call(ctx, &jumps, 0); }
XDP(tail_call_through_a_hash) // map-type
{ bpf_tail_call(ctx, &table, 0); return 0; }
XDP(program_array_looked_up) // map-type
{ LOOKUP(__u32, v, jumps); return 0; }
static __noinline int jump_or_one(struct xdp_md *ctx) { bpf_tail_call(ctx, &jumps, 0); int n = 1; HIDE(n); return n; }
XDP(tail_call_gives_any_result) // ok, 6.19: value-bounds
{ LOOKUP(struct bytes, v, table); return v->at[(__u32)jump_or_one(ctx)]; }
XDP(tail_call_in_a_function_moves_the_packet) // ok, 6.6: stale-pointer
{ PACKET(p, 8); jump(ctx); return p[0]; }
__weak int writes(struct pair *p) { if (p) p->a = 1; return 0; }
XDP(global_writes_a_constant) // read-only
{ static const struct pair p = {1, 2}; return writes((void *)&p); }
XDP(global_may_write_the_stack) // value-bounds
{ LOOKUP(struct bytes, v, table); struct pair p __attribute__((aligned(8))) = {1, 0}; tests(&p); return v->at[p.a]; }
XDP(global_promised_null) // null
{ return promised(0); }
INGRESS(global_given_a_read_only_packet) // read-only
{ PACKET(p, 8); return tests((void *)p) & 1; }
static __noinline int fill_ten(struct bytes *v, __u64 n) { v->at[n] = 1; return n < 10 ? fill_ten(v, n + 1) ^ RANDOM : 0; }
XDP(recursion_with_a_pointer) // function, 7.3: ok
{ LOOKUP(struct bytes, v, table); return fill_ten(v, 0); }
static __noinline void jump_quietly(struct xdp_md *ctx) { bpf_tail_call(ctx, &jumps, 0); }
XDP(tail_call_in_a_void_function) // function, 7.3: ok
{ jump_quietly(ctx); return 0; }
static long jump_back(__u32 i, struct xdp_md **ctx) { bpf_tail_call(*ctx, &jumps, 0); return 0; }
XDP(tail_call_in_a_callback) // helper, 5.17: ok, 7.3: function
{ return bpf_loop(2, jump_back, &ctx, 0); }
__weak long global_callback(__u32 i, void *unused) { return 0; }
XDP(callback_is_global) // function
{ return bpf_loop(2, global_callback, 0, 0); }
struct sk_buff { int len; };
__weak int length(struct sk_buff *skb) { return !skb; }
TC(global_takes_the_kernels_context) // argument
{ struct sk_buff own = {}; return length(&own); }
XDP(call_through_a_pointer) // instruction, 7.3: ok
{ int (*chosen)(int) = RANDOM ? f1 : f2; HIDE(chosen); return chosen(1); }
XDP(call_through_a_number) // instruction, 7.3: function
{ int (*chosen)(void) = (void *)bpf_ktime_get_ns(); HIDE(chosen); return chosen(); }
