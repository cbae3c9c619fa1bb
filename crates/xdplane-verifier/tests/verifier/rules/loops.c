#include "common.h"

volatile int ready;
MAP(array, ARRAY, __u32, __u64, 4);
struct bpf_iter_num { __u64 opaque; } __attribute__((aligned(8)));
int bpf_iter_num_new(struct bpf_iter_num *, int, int) __ksym;
int *bpf_iter_num_next(struct bpf_iter_num *) __ksym;
void bpf_iter_num_destroy(struct bpf_iter_num *) __ksym;
#define ROLLED _Pragma("clang loop unroll(disable)")
/* `may_goto` over this many instructions. */
#define MAY_GOTO(skip) ".byte 0xe5, 0; .short " #skip "; .long 0;"

ASM(counted) // ok
CODE("r6 = 0; 1: r6 += 1; if r6 < 1000 goto 1b;")
ASM(counted_too_long) // loop, 7.3: ok
CODE("r6 = 0; 1: r6 += 1; if r6 < 1000000 goto 1b;")
ASM(counted_to_any_number) // 7.3: ok
CODE(ANY "r6 = 0; 1: r6 += 1; if r6 < r0 goto 1b;")
ASM(counted_past_its_end) // 7.3: ok
CODE("r6 = 0; 1: r6 += 2; if r6 != 7 goto 1b;")
ASM(never_advances) // loop
CODE("r6 = 0; 1: r0 = 0; if r6 < 7 goto 1b;")
ASM(jumps_to_itself) // loop
CODE(ANY "if r0 == 0 goto 9f; 1: goto 1b;")
ASM(never_advances_with_an_exit) // loop, 7.3: ok
CODE(ANY "1: r1 = 0; if r0 < 7 goto 1b;")
ASM(until_random) // loop, 7.3: ok
CODE("1: call 7; if r0 != 0 goto 1b;")
ASM(entered_in_the_middle) // ok
CODE("r6 = 0;" ANY "if r0 == 0 goto 2f; 1: r6 += 1; 2: r6 += 1; if r6 < 100 goto 1b;")
ASM(loop_with_a_lock_step_index) // ok
CODE(VALUE "r6 = 0; 1: r0 = *(u8 *)(r9 + 0); r9 += 1; r6 += 1; if r6 < 64 goto 1b;")
ASM(loop_one_too_far) // value-bounds
CODE(VALUE "r6 = 0; 1: r0 = *(u8 *)(r9 + 0); r9 += 1; r6 += 1; if r6 < 65 goto 1b;")
ASM(loop_to_a_pointer) // value-bounds, 7.3: ok
CODE(VALUE "r6 = r9; r6 += 64; 1: r0 = *(u8 *)(r9 + 0); r9 += 1; if r9 != r6 goto 1b;")
ASM(loop_over_the_packet) // packet-bounds
CODE(POINTERS "1: r2 = r7; r2 += 1; if r2 > r8 goto 9f; r0 = *(u8 *)(r7 + 0); r7 += 64; goto 1b;")
ASM(loop_over_the_packet_by_variable_steps) // packet-bounds
CODE(POINTERS "1: r2 = r7; r2 += 1; if r2 > r8 goto 9f; r0 = *(u8 *)(r7 + 0); r7 += r0; r7 += 1; goto 1b;")
ASM(loop_over_the_packet_many_variable_steps) // packet-bounds
CODE(POINTERS "r6 = 0; 1: r2 = r7; r2 += 1; if r2 > r8 goto 9f; r0 = *(u8 *)(r7 + 0); r0 <<= 3; r7 += r0; r6 += 1; if r6 < 40 goto 1b;")
ASM(may_goto_bounds_a_loop) // instruction, 6.9: ok
CODE("r6 = 0; 1:" MAY_GOTO(2) "r6 += 1; goto 1b;")
ASM(may_goto_does_not_bound_an_index) // instruction, 6.9: value-bounds
CODE(VALUE "1:" MAY_GOTO(3) "r0 = *(u8 *)(r9 + 0); r9 += 1; goto 1b;")

XDP(waits_for_a_global) // loop, 7.3: ok
{ while (!ready) {} return 0; }
XDP(counts_to_a_packet_field) // 7.3: ok
{ PACKET(p, 8); __u32 n = *(__u32 *)p, sum = 0; for (__u32 i = 0; i < n; i++) sum += RANDOM; return sum; }
XDP(many_paths_that_do_not_matter) // ok
{ __u64 bits = 0; ROLLED for (int i = 0; i < 60; i++) { bits *= 3; if (RANDOM & 1) { bits++; ready = 1; } } return bits; }
XDP(many_paths_that_matter) // loop, 7.3: ok
{
    LOOKUP(struct bytes, v, table);
    __u64 bits = 0;
    ROLLED for (int i = 0; i < 38; i++) { bits *= 3; if (RANDOM & 1) { bits++; ready = 1; } }
    return v->at[bits & 63];
}
XDP(many_pending_branches) // loop, 7.3: ok
{ ROLLED for (int i = 0; i < 10000; i++) if (RANDOM == 5) ready = 1; return 0; }
XDP(nested) // 7.3: ok
{ ROLLED for (int i = 0; i < 1000; i++) ROLLED for (int j = 0; j < 1000; j++) ready = j; return 0; }

struct walk { __u64 index; struct bytes *value; };
static long count(__u32 i, struct walk *w) { w->index++; return 0; }
static long guarded(__u32 i, struct walk *w) { __u64 n = i; HIDE(n); if (n < 64) w->value->at[n] = 1; return 0; }
static long unguarded(__u32 i, struct walk *w) { w->value->at[i] = 1; return 0; }
static long advance(__u32 i, struct walk *w) { w->value->at[w->index++] = 1; return 0; }
static long two(__u32 i, void *unused) { return 2; }
#define WALK(rounds, callback) LOOKUP(struct bytes, v, table); struct walk w = {0, v}; bpf_loop(rounds, callback, &w, 0)
XDP(callback_counts) // helper, 5.17: ok
{ WALK(1000000, count); return w.index; }
XDP(callback_count_as_index) // helper, 5.17: ok, 6.6: value-bounds
{ WALK(100, count); return v->at[w.index]; }
XDP(callback_small_count_as_index) // helper, 5.17: ok
{ WALK(1, count); return v->at[w.index]; }
XDP(callback_ten_counts_as_index) // helper, 5.17: ok
{ WALK(10, count); return v->at[w.index]; }
XDP(callback_guards_its_index) // helper, 5.17: ok
{ WALK(100, guarded); return 0; }
XDP(callback_trusts_its_index) // helper, 5.17: value-bounds
{ WALK(64, unguarded); return 0; }
XDP(callback_trusts_its_index_too_far) // helper, 5.17: value-bounds
{ WALK(65, unguarded); return 0; }
XDP(callback_advances) // helper, 5.17: ok
{ WALK(64, advance); return 0; }
XDP(callback_advances_too_far) // helper, 5.17: ok, 6.6: value-bounds
{ WALK(65, advance); return 0; }
XDP(callback_returns_two) // helper, 5.17: return-code
{ return bpf_loop(3, two, 0, 0); }
XDP(callback_context_in_a_map) // helper, 5.17: argument
{ LOOKUP(struct walk, w, table); return bpf_loop(3, count, w, 0); }
XDP(callback_context_is_null) // helper, 5.17: null
{ return bpf_loop(3, count, 0, 0); }
static long element(void *map, __u32 *key, __u64 *value, __u64 *sum) { *sum += *key + *value; return 0; }
static long rekey(void *map, __u32 *key, __u64 *value, void *unused) { *key = 1; return 0; }
XDP(each_element) // ok
{ __u64 sum = 0; bpf_for_each_map_elem(&array, element, &sum, 0); return sum; }
XDP(each_element_writes_its_key) // read-only
{ return bpf_for_each_map_elem(&array, rekey, 0, 0); }

#define EACH(i, end) struct bpf_iter_num it; int *i; bpf_iter_num_new(&it, 0, end); while ((i = bpf_iter_num_next(&it)))
XDP(iterated) // helper, 6.4: ok
{ int sum = 0; EACH(i, 1000000) sum += *i + 1; bpf_iter_num_destroy(&it); return sum; }
XDP(iterator_kept) // helper, 6.4: iterator
{ EACH(i, 10) if (*i == 5) return 1; bpf_iter_num_destroy(&it); return 0; }
XDP(iterator_as_index) // helper, 6.4: value-bounds
{ LOOKUP(struct bytes, v, table); EACH(i, 10) v->at[(__u32)*i] = 1; bpf_iter_num_destroy(&it); return 0; }
XDP(iterator_count_as_index) // helper, 6.4: value-bounds
{ LOOKUP(struct bytes, v, table); __u64 n = 0; EACH(i, 10) v->at[n++] = 1; bpf_iter_num_destroy(&it); return 0; }
XDP(iterator_count_guarded) // helper, 6.4: loop, 7.3: ok
{ LOOKUP(struct bytes, v, table); __u64 n = 0; EACH(i, 10) { HIDE(n); if (n < 64) v->at[n] = 1; n++; } bpf_iter_num_destroy(&it); return 0; }
XDP(iterator_not_made) // helper, 6.4: iterator
{ struct bpf_iter_num it = {}; return !bpf_iter_num_next(&it); }
XDP(iterator_made_twice) // helper, 6.4: iterator
{ struct bpf_iter_num it; bpf_iter_num_new(&it, 0, 1); bpf_iter_num_new(&it, 0, 1); bpf_iter_num_destroy(&it); return 0; }
XDP(iterator_item_written) // helper, 6.4: ok, 7.3: read-only
{ EACH(i, 10) *i = 1; bpf_iter_num_destroy(&it); return 0; }
