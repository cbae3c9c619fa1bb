/* A program for each common helper, which does little else. To time one beside the kernel:
 *
 *     sudo xdplane bench bench/helpers.c:inner_lru --flows 4096
 *
 * Each passes a packet on which the helper did its work, and drops any other. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/udp.h>
#include <bpf/bpf_helpers.h>

#define ENTRIES 16384

struct headers {
	struct ethhdr ethernet;
	struct iphdr ip;
	struct udphdr udp;
} __attribute__((packed));

struct guarded {
	struct bpf_spin_lock lock;
	__u64 packets;
};

#define MAP(kind, key_type, value_type, entries)   \
	{                                          \
		__uint(type, BPF_MAP_TYPE_##kind); \
		__uint(max_entries, entries);      \
		__type(key, key_type);             \
		__type(value, value_type);         \
	}

#define HOLDER_OF(tag, name)                              \
	struct {                                          \
		__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); \
		__uint(max_entries, 1);                   \
		__type(key, __u32);                       \
		__array(values, struct tag);              \
	} name##_holder SEC(".maps") = { .values = { &name } }

#define KEYLESS(kind)                              \
	{                                          \
		__uint(type, BPF_MAP_TYPE_##kind); \
		__uint(max_entries, ENTRIES);      \
		__type(value, __u64);              \
	}

struct array MAP(ARRAY, __u32, __u64, ENTRIES) array SEC(".maps");
struct lru MAP(LRU_HASH, __u64, __u64, ENTRIES) lru SEC(".maps");
struct MAP(HASH, __u64, __u64, ENTRIES) hash SEC(".maps");
struct MAP(PERCPU_ARRAY, __u32, __u64, 1) per_cpu SEC(".maps");
struct MAP(ARRAY, __u32, struct guarded, 1) guarded SEC(".maps");
struct KEYLESS(QUEUE) queue SEC(".maps");
struct KEYLESS(BLOOM_FILTER) bloom SEC(".maps");
HOLDER_OF(array, array);
HOLDER_OF(lru, lru);

/* The body that follows says whether it succeeded. */
#define PROGRAM(name)                                                            \
	static __always_inline int name##_body(struct xdp_md *ctx, __u64 flow);  \
	SEC("xdp") int name(struct xdp_md *ctx)                                  \
	{                                                                        \
		struct headers *packet = (void *)(long)ctx->data;                \
		if ((void *)(packet + 1) > (void *)(long)ctx->data_end)          \
			return XDP_DROP;                                         \
		__u64 flow = (__u64)packet->ip.saddr << 16 | packet->udp.source; \
		return name##_body(ctx, flow) ? XDP_PASS : XDP_DROP;             \
	}                                                                        \
	static __always_inline int name##_body(struct xdp_md *ctx, __u64 flow)

static __always_inline __u32 index_of(__u64 flow)
{
	return (flow ^ flow >> 32) % ENTRIES;
}

static __always_inline void *first_of(void *map)
{
	__u32 first = 0;

	return bpf_map_lookup_elem(map, &first);
}

PROGRAM(array_update)
{
	__u32 index = index_of(flow);

	return !bpf_map_update_elem(&array, &index, &flow, BPF_ANY);
}

PROGRAM(hash_replace)
{
	return !bpf_map_update_elem(&hash, &flow, &flow, BPF_ANY);
}

PROGRAM(hash_insert_delete)
{
	return !bpf_map_update_elem(&hash, &flow, &flow, BPF_NOEXIST) &&
	       !bpf_map_delete_elem(&hash, &flow);
}

PROGRAM(lru_replace)
{
	return !bpf_map_update_elem(&lru, &flow, &flow, BPF_ANY);
}

PROGRAM(inner_array)
{
	void *inner = first_of(&array_holder);
	__u32 index = index_of(flow);
	__u64 *value = inner ? bpf_map_lookup_elem(inner, &index) : NULL;

	return value && ++*value;
}

PROGRAM(inner_lru)
{
	void *inner = first_of(&lru_holder);

	return inner && (bpf_map_lookup_elem(inner, &flow) ||
			 !bpf_map_update_elem(inner, &flow, &flow, BPF_NOEXIST));
}

PROGRAM(other_cpu)
{
	__u32 first = 0;

	return !!bpf_map_lookup_percpu_elem(&per_cpu, &first, 0);
}

PROGRAM(spin_lock)
{
	struct guarded *value = first_of(&guarded);

	if (!value)
		return 0;
	bpf_spin_lock(&value->lock);
	value->packets++;
	bpf_spin_unlock(&value->lock);
	return 1;
}

PROGRAM(queue_push_pop)
{
	return !bpf_map_push_elem(&queue, &flow, BPF_ANY) && !bpf_map_pop_elem(&queue, &flow);
}

PROGRAM(bloom_test)
{
	return !bpf_map_peek_elem(&bloom, &flow) || !bpf_map_push_elem(&bloom, &flow, BPF_ANY);
}

PROGRAM(grow_and_shrink)
{
	return !bpf_xdp_adjust_tail(ctx, 600) && !bpf_xdp_adjust_tail(ctx, -600);
}

PROGRAM(check_mtu)
{
	__u32 mtu = 0;

	return !bpf_check_mtu(ctx, 0, &mtu, 0, 0);
}

/* Linux keeps bpf_check_mtu for programs that may be used under the GPL. */
char LICENSE[] SEC("license") = "Dual MIT/GPL";
