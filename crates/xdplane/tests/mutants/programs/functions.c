/* Programs with global functions, callbacks, iterators, and maps of maps or of programs. */
#include "common.h"

struct backends {
	__u32 count;
	__u32 addresses[16];
};
MAP(services, HASH, __u32, struct backends, 16);

__noinline int choose(struct backends *backends, __u32 hash)
{
	if (!backends)
		return 0;
	__u64 index = hash % backends->count;
	if (index >= 16)
		return 0;
	return backends->addresses[index];
}

__noinline int byte_at(struct xdp_md *ctx, __u32 offset)
{
	BOUNDS(ctx);
	if (offset > 1000)
		return 0;
	__u8 *byte = data + offset;
	if ((void *)(byte + 1) > data_end)
		return 0;
	return *byte;
}

SEC("xdp") int balance(struct xdp_md *ctx)
{
	IPV4(ctx, XDP_PASS);
	__u32 service = ip->daddr;
	struct backends *backends = bpf_map_lookup_elem(&services, &service);
	if (!backends)
		return XDP_PASS;
	ip->daddr = choose(backends, byte_at(ctx, 35));
	return XDP_TX;
}

struct search {
	__u32 source;
	__u32 matches[8];
};
MAP(rules, ARRAY, __u32, __u32, 100);

static long try_rule(__u64 index, struct search *search)
{
	__u32 key = index;
	__u32 *rule = bpf_map_lookup_elem(&rules, &key);
	if (!rule)
		return 1;
	if (*rule == search->source)
		search->matches[index & 7]++;
	return 0;
}

SEC("xdp") int by_callback(struct xdp_md *ctx)
{
	IPV4(ctx, XDP_PASS);
	struct search search = {.source = ip->saddr};
	bpf_loop(100, try_rule, &search, 0);
	return search.matches[0] ? XDP_DROP : XDP_PASS;
}

static long expire(void *map, __u32 *key, struct backends *backends, __u32 *left)
{
	if (backends->count == 0)
		bpf_map_delete_elem(map, key);
	*left += backends->addresses[15];
	return 0;
}

SEC("tc") int sweep(struct __sk_buff *skb)
{
	__u32 left = 0;
	bpf_for_each_map_elem(&services, expire, &left, 0);
	return left ? TC_ACT_OK : TC_ACT_SHOT;
}

struct bpf_iter_num {
	__u64 state[1];
};
int bpf_iter_num_new(struct bpf_iter_num *, int, int) __ksym;
int *bpf_iter_num_next(struct bpf_iter_num *) __ksym;
void bpf_iter_num_destroy(struct bpf_iter_num *) __ksym;

__u32 histogram[32];

SEC("xdp") int by_iterator(struct xdp_md *ctx)
{
	struct bpf_iter_num numbers;
	bpf_iter_num_new(&numbers, 0, ctx->rx_queue_index);
	for (int *number; (number = bpf_iter_num_next(&numbers));) {
		__u64 index = *number;
		if (index >= 32)
			break;
		histogram[index]++;
	}
	bpf_iter_num_destroy(&numbers);
	return XDP_PASS;
}

int bpf_dynptr_from_skb(struct __sk_buff *, __u64, struct bpf_dynptr *) __ksym;
void *bpf_dynptr_slice(const struct bpf_dynptr *, __u64, void *, __u64) __ksym;

SEC("tc") int by_slice(struct __sk_buff *skb)
{
	struct bpf_dynptr packet;
	struct iphdr buffer = {};
	bpf_dynptr_from_skb(skb, 0, &packet);
	struct iphdr *ip = bpf_dynptr_slice(&packet, 14, &buffer, sizeof(buffer));
	if (!ip)
		return TC_ACT_OK;
	skb->mark = ip->daddr;
	return TC_ACT_OK;
}

struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, 4);
	__type(key, __u32);
	__array(values, struct {
		__uint(type, BPF_MAP_TYPE_ARRAY);
		__uint(max_entries, 8);
		__type(key, __u32);
		__type(value, __u64);
	});
} tenants SEC(".maps");
MAP(stages, PROG_ARRAY, __u32, __u32, 4);

SEC("xdp") int per_tenant(struct xdp_md *ctx)
{
	__u32 tenant = ctx->ingress_ifindex, queue = ctx->rx_queue_index;
	void *counters = bpf_map_lookup_elem(&tenants, &tenant);
	if (!counters)
		return XDP_DROP;
	__u64 *count = bpf_map_lookup_elem(counters, &queue);
	if (!count)
		return XDP_DROP;
	*count += 1;
	bpf_tail_call(ctx, &stages, 1);
	return XDP_PASS;
}

static __noinline __u32 mix(__u32 seed)
{
	volatile __u8 scratch[200];
	scratch[seed & 127] = 1;
	scratch[0] = seed;
	return scratch[0];
}

SEC("xdp") int deep(struct xdp_md *ctx)
{
	volatile __u8 scratch[200];
	scratch[0] = mix(ctx->rx_queue_index);
	return scratch[0] & 3;
}
