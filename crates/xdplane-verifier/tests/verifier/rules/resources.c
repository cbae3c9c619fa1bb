#include "common.h"

RING(ring);
MAP(jumps, PROG_ARRAY, __u32, __u32, 4);
struct locked { __u64 before; struct bpf_spin_lock lock; __u32 n; };
MAP(locks, HASH, __u32, struct locked, 4);
struct timed { struct bpf_timer timer; __u64 n; };
MAP(timers, HASH, __u32, struct timed, 4);
MAP(other_timers, HASH, __u32, struct timed, 4);
MAP(storage, CGROUP_STORAGE, __u64, __u64, 0);
MAP(other_storage, CGROUP_STORAGE, __u64, __u64, 0);
void bpf_rcu_read_lock(void) __ksym;
void bpf_rcu_read_unlock(void) __ksym;
void bpf_preempt_disable(void) __ksym;
void bpf_preempt_enable(void) __ksym;
void bpf_local_irq_save(unsigned long *) __ksym;
void bpf_local_irq_restore(unsigned long *) __ksym;

#define RECORD __u64 *r = bpf_ringbuf_reserve(&ring, 16, 0); if (!r) return 0
XDP(record_submitted) // ok
{ RECORD; r[1] = 1; bpf_ringbuf_submit(r, 0); return 0; }
XDP(record_kept) // record
{ RECORD; return 0; }
XDP(record_overrun) // value-bounds
{ RECORD; r[2] = 1; bpf_ringbuf_submit(r, 0); return 0; }
XDP(record_used_afterwards) // record
{ RECORD; bpf_ringbuf_submit(r, 0); *r = 1; return 0; }
XDP(record_submitted_twice) // record
{ RECORD; bpf_ringbuf_submit(r, 0); bpf_ringbuf_discard(r, 0); return 0; }
XDP(record_submitted_from_the_middle) // argument
{ RECORD; bpf_ringbuf_submit(r + 1, 0); return 0; }
XDP(record_untested) // null
{ bpf_ringbuf_submit(bpf_ringbuf_reserve(&ring, 16, 0), 0); return 0; }
XDP(record_of_variable_size) // argument
{ void *r = bpf_ringbuf_reserve(&ring, (RANDOM & 8) + 8, 0); if (r) bpf_ringbuf_submit(r, 0); return 0; }
XDP(record_across_a_tail_call) // record
{ RECORD; bpf_tail_call(ctx, &jumps, 0); bpf_ringbuf_submit(r, 0); return 0; }
XDP(stack_submitted) // argument
{ __u64 n = 0; bpf_ringbuf_submit(&n, 0); return 0; }
XDP(null_submitted) // argument
{ bpf_ringbuf_submit(0, 0); return 0; }
static long keeps(__u32 i, void *unused) { RECORD; return 0; }
static long submits(__u32 i, void **r) { bpf_ringbuf_submit(*r, 0); return 0; }
XDP(record_kept_by_a_callback) // helper, 5.17: record
{ return bpf_loop(2, keeps, 0, 0); }
XDP(record_submitted_by_a_callback) // helper, 5.17: ok, 6.6: record
{ RECORD; return bpf_loop(2, submits, &r, 0); }

#define LOCK LOOKUP(struct locked, v, locks); bpf_spin_lock(&v->lock)
#define UNLOCK bpf_spin_unlock(&v->lock); return 0
static __noinline void bump(struct locked *v) { v->n++; }
__noinline int global(int n) { HIDE(n); return n; }
XDP(lock_released) // ok
{ LOCK; v->n++; UNLOCK; }
XDP(lock_kept) // lock
{ LOCK; return 0; }
XDP(lock_taken_twice) // lock
{ LOCK; bpf_spin_lock(&v->lock); UNLOCK; }
XDP(lock_not_taken) // lock
{ LOOKUP(struct locked, v, locks); UNLOCK; }
XDP(lock_of_another_lookup) // lock
{ LOOKUP(struct locked, w, locks); LOCK; bpf_spin_unlock(&w->lock); return 0; }
XDP(lock_and_helper) // lock
{ LOCK; v->n = RANDOM; UNLOCK; }
XDP(lock_and_lookup) // lock
{ LOCK; __u32 key = 0; v->n = !bpf_map_lookup_elem(&table, &key); UNLOCK; }
XDP(lock_and_static_function) // lock, 6.9: ok
{ LOCK; bump(v); UNLOCK; }
XDP(lock_and_global_function) // lock
{ LOCK; v->n = global(v->n); UNLOCK; }
XDP(lock_read) // lock
{ LOOKUP(struct locked, v, locks); return v->lock.val; }
XDP(lock_in_the_wrong_place) // lock
{ LOOKUP(struct locked, v, locks); bpf_spin_lock((void *)v); bpf_spin_unlock((void *)v); return 0; }
XDP(lock_in_a_plain_map) // lock
{ LOOKUP(struct locked, v, table); bpf_spin_lock(&v->lock); UNLOCK; }
XDP(lock_on_the_stack) // argument
{ struct locked s = {}, *v = &s; bpf_spin_lock(&v->lock); UNLOCK; }
XDP(lock_copied_by_a_helper) // lock
{ LOOKUP(struct locked, v, locks); return bpf_map_update_elem(&locks, &v_key, v, 0); }

static int fires(void *map, __u32 *key, struct timed *v) { v->n += *key; bpf_timer_start(&v->timer, 1, 0); return 0; }
static int rearms(void *map, __u32 *key, struct timed *v) { bpf_timer_set_callback(&v->timer, rearms); return 0; }
static int overruns(void *map, __u32 *key, struct timed *v) { v[1].n = 1; return 0; }
static int returns_one(void *map, __u32 *key, struct timed *v) { return 1; }
#define TIMER(map, callback) LOOKUP(struct timed, v, timers); bpf_timer_init(&v->timer, &map, 1); return bpf_timer_set_callback(&v->timer, callback)
XDP(timer_set) // ok
{ TIMER(timers, fires); }
XDP(timer_sets_itself) // ok
{ TIMER(timers, rearms); }
XDP(timer_callback_overruns) // value-bounds
{ TIMER(timers, overruns); }
XDP(timer_callback_returns_one) // return-code
{ TIMER(timers, returns_one); }
XDP(timer_of_another_map) // timer
{ TIMER(other_timers, fires); }
XDP(timer_written) // timer
{ LOOKUP(__u64, v, timers); *v = 0; return 0; }
XDP(timer_in_a_plain_map) // timer
{ LOOKUP(struct timed, v, table); return bpf_timer_cancel(&v->timer); }

#define SOCKET(lookup) struct bpf_sock_tuple t = {}; struct bpf_sock *s = lookup(ctx, &t, 12, -1, 0); if (!s) return 0
TC(socket_released) // ok
{ SOCKET(bpf_sk_lookup_tcp); int n = s->mark + s->dst_port; bpf_sk_release(s); return n; }
XDP(socket_kept) // record
{ SOCKET(bpf_sk_lookup_udp); return 0; }
TC(socket_written) // read-only
{ SOCKET(bpf_sk_lookup_tcp); s->mark = 1; bpf_sk_release(s); return 0; }
TC(socket_not_full) // context
{ SOCKET(bpf_skc_lookup_tcp); int n = s->mark; bpf_sk_release(s); return n; }
TC(socket_cast_used_afterwards) // record
{ SOCKET(bpf_sk_lookup_tcp); struct bpf_tcp_sock *p = bpf_tcp_sock(s); bpf_sk_release(s); return p ? p->snd_cwnd : 0; }
TC(socket_released_by_its_cast) // ok
{ SOCKET(bpf_skc_lookup_tcp); struct bpf_sock *f = bpf_sk_fullsock(s); if (f) { bpf_sk_release(f); return 1; } bpf_sk_release(s); return 0; }
TC(socket_of_the_packet_released) // record
{ struct bpf_sock *s = ctx->sk; return s ? bpf_sk_release(s) : 0; }
INGRESS(socket_of_the_packet_untested) // null
{ return ctx->sk->family & 1; }
INGRESS(storage_used) // ok
{ ++*(__u64 *)bpf_get_local_storage(&storage, 0); return 1; }
INGRESS(storage_with_flags) // argument
{ ++*(__u64 *)bpf_get_local_storage(&storage, 1); return 1; }
INGRESS(two_storages) // map-type
{ ++*(__u64 *)bpf_get_local_storage(&storage, 0); ++*(__u64 *)bpf_get_local_storage(&other_storage, 0); return 1; }

XDP(rcu_section) // helper, 6.2: ok
{ bpf_rcu_read_lock(); int n = RANDOM; bpf_rcu_read_unlock(); return n; }
XDP(rcu_kept) // helper, 6.2: lock
{ bpf_rcu_read_lock(); return 0; }
XDP(rcu_not_begun) // helper, 6.2: lock
{ bpf_rcu_read_unlock(); return 0; }
XDP(rcu_nested) // helper, 6.2: lock, 6.19: ok
{ bpf_rcu_read_lock(); bpf_rcu_read_lock(); bpf_rcu_read_unlock(); bpf_rcu_read_unlock(); return 0; }
XDP(preemption_nested) // helper, 6.10: ok
{ bpf_preempt_disable(); bpf_preempt_disable(); bpf_preempt_enable(); bpf_preempt_enable(); return 0; }
XDP(preemption_and_global_function) // helper, 6.10: lock, 6.15: ok
{ bpf_preempt_disable(); int n = global(ctx->rx_queue_index); bpf_preempt_enable(); return n; }
XDP(interrupts) // helper, 6.14: ok
{ unsigned long a, b; bpf_local_irq_save(&a); bpf_local_irq_save(&b); bpf_local_irq_restore(&b); bpf_local_irq_restore(&a); return 0; }
XDP(interrupts_out_of_order) // helper, 6.14: lock
{ unsigned long a, b; bpf_local_irq_save(&a); bpf_local_irq_save(&b); bpf_local_irq_restore(&a); bpf_local_irq_restore(&b); return 0; }

struct nf_conn { unsigned long status; __u32 mark; } __attribute__((preserve_access_index));
struct nf_conn___init { struct nf_conn ct; };
struct bpf_ct_opts { int netns_id, error; __u8 l4proto, dir, reserved[2]; };
struct nf_conn *bpf_xdp_ct_lookup(struct xdp_md *, struct bpf_sock_tuple *, __u32, struct bpf_ct_opts *, __u32) __ksym;
struct nf_conn___init *bpf_xdp_ct_alloc(struct xdp_md *, struct bpf_sock_tuple *, __u32, struct bpf_ct_opts *, __u32) __ksym;
struct nf_conn *bpf_ct_insert_entry(struct nf_conn___init *) __ksym;
void bpf_ct_release(struct nf_conn *) __ksym;
int bpf_ct_change_timeout(struct nf_conn *, __u32) __ksym;
#define CONNECTION(call) struct bpf_sock_tuple t = {}; struct bpf_ct_opts o = {}; struct nf_conn *c = (void *)call(ctx, &t, 12, &o, 12); if (!c) return 0
XDP(connection_released) // helper, 5.18: ok
{ CONNECTION(bpf_xdp_ct_lookup); int n = c->status; bpf_ct_release(c); return n; }
XDP(connection_kept) // helper, 5.18: record
{ CONNECTION(bpf_xdp_ct_lookup); return 0; }
XDP(connection_marked) // helper, 5.18: read-only, 6.1: ok
{ CONNECTION(bpf_xdp_ct_lookup); c->mark = 1; bpf_ct_release(c); return 0; }
XDP(connection_status_written) // helper, 5.18: read-only
{ CONNECTION(bpf_xdp_ct_lookup); c->status = 1; bpf_ct_release(c); return 0; }
XDP(connection_inserted) // helper, 6.0: ok
{ CONNECTION(bpf_xdp_ct_alloc); c = bpf_ct_insert_entry((void *)c); if (c) bpf_ct_release(c); return 0; }
XDP(connection_dropped_before_insertion) // helper, 6.0: argument
{ CONNECTION(bpf_xdp_ct_alloc); bpf_ct_release(c); return 0; }
XDP(connection_changed_before_insertion) // helper, 6.0: argument
{ CONNECTION(bpf_xdp_ct_alloc); bpf_ct_change_timeout(c, 1); bpf_ct_release(c); return 0; }
XDP(connection_inserted_twice) // helper, 6.0: argument
{ CONNECTION(bpf_xdp_ct_lookup); c = bpf_ct_insert_entry((void *)c); if (c) bpf_ct_release(c); return 0; }
TC(connection_of_the_wrong_hook) // helper, 5.18: argument
{ struct bpf_sock_tuple t = {}; struct bpf_ct_opts o = {}; struct nf_conn *c = bpf_xdp_ct_lookup((void *)ctx, &t, 12, &o, 12); if (c) bpf_ct_release(c); return 0; }

struct nested { __u64 n; struct locked inner; };
MAP(nested_locks, HASH, __u32, struct nested, 4);
XDP(lock_in_a_nested_structure) // lock, 6.11: ok
{ LOOKUP(struct nested, outer, nested_locks); struct locked *v = &outer->inner; bpf_spin_lock(&v->lock); UNLOCK; }
