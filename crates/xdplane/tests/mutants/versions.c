/* Programs on which releases of Linux differ, and definitions at the edge of what they accept. */
#include "programs/common.h"

#define XDP(name) SEC("xdp") int name(struct xdp_md *ctx)
#define TC(name) SEC("tc") int name(struct __sk_buff *skb)

/* A map with these attributes, and a program that only names it. */
#define DEFINE(name, kind, ...) \
	struct { \
		__uint(type, BPF_MAP_TYPE_##kind); \
		__VA_ARGS__; \
	} name##_map SEC(".maps"); \
	XDP(name) \
	{ \
		asm volatile("" ::"r"(&name##_map)); \
		return XDP_PASS; \
	}
#define SIZED(key, value, entries) \
	__uint(key_size, key); __uint(value_size, value); __uint(max_entries, entries)
#define TYPED(key_type, value_type) \
	__type(key, key_type); __type(value, value_type); __uint(max_entries, 4)
#define FLAGS(flags) __uint(map_flags, flags)
#define BPF_MAP_TYPE_FUTURE 99

struct locked { struct bpf_spin_lock lock; __u32 count; };
struct two_locks { struct bpf_spin_lock first, second; };
struct nested_lock { __u32 count; struct locked inner; };
struct timed { struct bpf_timer timer; };
struct two_timers { struct bpf_timer first, second; };
struct prefix { __u32 length, address; };

DEFINE(bloom, BLOOM_FILTER, SIZED(0, 4, 8))
DEFINE(bloom_with_key, BLOOM_FILTER, SIZED(4, 4, 8))
DEFINE(user_ring, USER_RINGBUF, SIZED(0, 0, 4096))
DEFINE(odd_ring, RINGBUF, SIZED(0, 0, 1000))
DEFINE(ring_with_key, RINGBUF, SIZED(4, 4, 4096))
DEFINE(wide_events, PERF_EVENT_ARRAY, SIZED(4, 8, 2))
DEFINE(socket_values, SK_STORAGE, __type(key, int); __type(value, __u64); FLAGS(1))
DEFINE(untyped_socket_values, SK_STORAGE, SIZED(4, 8, 0); FLAGS(1))
DEFINE(future_type, FUTURE, SIZED(4, 4, 4))
DEFINE(sockets, SOCKMAP, SIZED(4, 8, 4))
DEFINE(narrow_sockets, SOCKMAP, SIZED(4, 2, 4))
DEFINE(hashed_sockets, SOCKHASH, SIZED(12, 4, 4))
DEFINE(listeners, REUSEPORT_SOCKARRAY, SIZED(4, 8, 4))
DEFINE(cgroups, CGROUP_ARRAY, SIZED(4, 4, 4))
DEFINE(stacks, STACK_TRACE, SIZED(4, 64, 4))
DEFINE(odd_stacks, STACK_TRACE, SIZED(4, 60, 4))
DEFINE(long_key, HASH, SIZED(600, 4, 4))
DEFINE(no_value, HASH, SIZED(4, 0, 4))
DEFINE(short_index, ARRAY, SIZED(2, 4, 4))
DEFINE(large_per_cpu, PERCPU_ARRAY, SIZED(4, 40000, 1))
DEFINE(array_on_demand, ARRAY, SIZED(4, 4, 4); FLAGS(BPF_F_NO_PREALLOC))
DEFINE(lru_on_demand, LRU_HASH, SIZED(4, 4, 4); FLAGS(BPF_F_NO_PREALLOC))
DEFINE(trie, LPM_TRIE, TYPED(struct prefix, __u8); FLAGS(BPF_F_NO_PREALLOC))
DEFINE(preallocated_trie, LPM_TRIE, TYPED(struct prefix, __u8))
DEFINE(trie_without_length, LPM_TRIE, TYPED(__u32, __u8); FLAGS(BPF_F_NO_PREALLOC))
DEFINE(queue_with_key, QUEUE, TYPED(__u32, __u32))
DEFINE(lock_in_lru, LRU_HASH, TYPED(__u32, struct locked))
DEFINE(timer_per_cpu, PERCPU_ARRAY, TYPED(__u32, struct timed))
DEFINE(timers, HASH, TYPED(__u32, struct two_timers))
DEFINE(no_template, ARRAY_OF_MAPS, SIZED(4, 4, 4))
DEFINE(bad_template, ARRAY_OF_MAPS, __uint(key_size, 4); __uint(max_entries, 1);
       __array(values, struct { __uint(type, BPF_MAP_TYPE_ARRAY); TYPED(__u64, __u64); }))

#define LOCKS(name, kind, key_type, value_type, member) \
	MAP(name##_map, kind, key_type, value_type, 4); \
	XDP(name) \
	{ \
		__u32 key = 0; \
		value_type *value = bpf_map_lookup_elem(&name##_map, &key); \
		if (!value) \
			return XDP_DROP; \
		bpf_spin_lock(&value->member); \
		bpf_spin_unlock(&value->member); \
		return XDP_PASS; \
	}

struct index { __u32 number; };
LOCKS(locks_in_hash, HASH, __u32, struct locked, lock)
LOCKS(locks_in_lru, LRU_HASH, __u32, struct locked, lock)
LOCKS(locks_per_cpu, PERCPU_ARRAY, __u32, struct locked, lock)
LOCKS(locks_one_of_two, HASH, __u32, struct two_locks, first)
LOCKS(locks_nested, HASH, __u32, struct nested_lock, inner.lock)
LOCKS(locks_by_struct_index, ARRAY, struct index, struct locked, lock)

MAP(counts, ARRAY, __u32, __u64, 4);
MAP(locks, ARRAY, __u32, struct locked, 1);

XDP(constant_index)
{
	__u32 key = 1;
	return *(__u64 *)bpf_map_lookup_elem(&counts, &key) & 3;
}

XDP(atomic_time) { return bpf_ktime_get_tai_ns() & 3; }
XDP(signed_division) { return (int)ctx->rx_queue_index / (int)ctx->ingress_ifindex & 3; }
XDP(swaps_bytes) { return __builtin_bswap32(ctx->rx_queue_index) > 9; }
TC(hardware_time) { return skb->hwtstamp & 1; }
TC(reads_family) { return skb->family & 1; }

static __noinline int twice(int number) { return number * 2; }

XDP(calls_under_lock)
{
	__u32 key = 0;
	struct locked *value = bpf_map_lookup_elem(&locks, &key);
	if (!value)
		return XDP_DROP;
	bpf_spin_lock(&value->lock);
	value->count = twice(value->count);
	bpf_spin_unlock(&value->lock);
	return XDP_PASS;
}

__noinline int first_of(struct index *index __attribute__((btf_decl_tag("arg:nonnull"))))
{
	return index->number;
}

XDP(promises_pointer)
{
	struct index index = {ctx->rx_queue_index};
	return first_of(&index) & 3;
}

__noinline void count_one(int amount) { bpf_printk("%d", amount); }

XDP(calls_void_global)
{
	count_one(ctx->rx_queue_index);
	return XDP_PASS;
}

XDP(may_goto)
{
	for (;;) {
		asm volatile goto("may_goto %l0" :::: out);
		bpf_get_prandom_u32();
	}
out:
	return XDP_PASS;
}

void bpf_rcu_read_lock(void) __ksym;
void bpf_rcu_read_unlock(void) __ksym;
void bpf_preempt_disable(void) __ksym;
void bpf_preempt_enable(void) __ksym;
int bpf_strlen(const char *) __ksym __weak;
int bpf_no_such_function(void) __ksym;
int bpf_no_such_weak_function(void) __ksym __weak;

XDP(rcu_section) { bpf_rcu_read_lock(); bpf_rcu_read_unlock(); return XDP_PASS; }
XDP(no_preemption) { bpf_preempt_disable(); bpf_preempt_enable(); return XDP_PASS; }
XDP(string_length) { return bpf_strlen("abc"); }
XDP(string_length_if_known) { return bpf_strlen ? bpf_strlen("abc") : XDP_PASS; }
XDP(weak_function) { return bpf_no_such_weak_function ? bpf_no_such_weak_function() : XDP_PASS; }

const volatile bool is_on;
XDP(unreached_function) { return is_on ? bpf_no_such_function() : XDP_PASS; }

extern bool CONFIG_NO_SUCH_OPTION __kconfig;
extern bool CONFIG_NO_SUCH_WEAK_OPTION __kconfig __weak;
extern __u32 LINUX_KERNEL_VERSION __kconfig;

XDP(unreached_option) { return is_on && CONFIG_NO_SUCH_OPTION; }
XDP(weak_option) { return CONFIG_NO_SUCH_WEAK_OPTION; }

XDP(asks_for_version)
{
	if (LINUX_KERNEL_VERSION >= KERNEL_VERSION(6, 10, 0))
		return *(__u8 *)(long)ctx->data;
	return XDP_PASS;
}

struct sk_buff { int no_such_field; } __attribute__((preserve_access_index));
XDP(missing_field) { return __builtin_preserve_field_info(((struct sk_buff *)0)->no_such_field, 0); }

XDP(bounds_a_copy)
{
	BOUNDS(ctx);
	__u64 length = ctx->rx_queue_index, longer;
	asm volatile("%0 = %1; %0 += 8; if %0 < 100 goto +2; r0 = 0; exit" : "=&r"(longer) : "r"(length));
	__u8 *byte = data + length;
	return (void *)(byte + 1) > data_end ? XDP_DROP : *byte & 3;
}
