/* Counts each flow, and has a map of each other sort for the tests to fill. */
#include "common.h"

struct flow {
	__u32 saddr;
	__u16 dport;
	__u16 pad;
};

struct totals {
	__u64 packets, bytes;
};

enum mode { OFF, WATCH, ENFORCE };

struct backend {
	__u8 mac[6];
	__be16 port;
	__be32 address6[4];
	char name[8];
	enum mode mode;
	_Bool is_up;
	__s32 weight;
	__u16 slots[3];
	__u8 secret[10];
	struct totals totals;
};

MAP(flows, HASH, struct flow, struct totals, 4);
MAP(backends, HASH, __be32, struct backend, 8);
MAP(by_ttl, PERCPU_ARRAY, __u32, __u64, 256);
MAP(names, HASH, char[8], __u32, 8);
MAP(ports, DEVMAP, __u32, __u32, 4);
MAP(jumps, PROG_ARRAY, __u32, __u32, 4);

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4);
	__uint(key_size, 4);
	__uint(value_size, 8);
} untyped SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_QUEUE);
	__uint(max_entries, 4);
	__type(value, __u32);
} verdicts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, 4);
	__type(key, __u32);
	__array(values, struct {
		__uint(type, BPF_MAP_TYPE_HASH);
		__uint(max_entries, 4);
		__type(key, __u32);
		__type(value, __u32);
	});
} tenants SEC(".maps");

const volatile __u16 closed_port;
struct {
	__u32 limit;
	__u16 sizes[2];
} config = { 7 };
__u64 seen;

SEC("xdp/tail") int bounce(struct xdp_md *ctx)
{
	return XDP_TX;
}

SEC("xdp") int count(struct xdp_md *ctx)
{
	HEADERS(XDP_PASS);
	struct flow flow = { h->ip.saddr, h->udp.dest };
	struct totals none = {}, *totals;
	__u32 ttl = h->ip.ttl, verdict, *found;
	__u64 *count = bpf_map_lookup_elem(&by_ttl, &ttl);
	void *tenant = bpf_map_lookup_elem(&tenants, &ttl);

	seen++;
	if (count)
		++*count;
	if (h->udp.dest == closed_port)
		return XDP_DROP;
	bpf_map_update_elem(&flows, &flow, &none, BPF_NOEXIST);
	totals = bpf_map_lookup_elem(&flows, &flow);
	if (totals) {
		totals->packets++;
		totals->bytes += ctx->data_end - ctx->data;
	}
	if (!bpf_map_pop_elem(&verdicts, &verdict))
		return verdict;
	if (tenant && (found = bpf_map_lookup_elem(tenant, &ttl)))
		return *found;
	bpf_tail_call(ctx, &jumps, ttl);
	return bpf_redirect_map(&ports, ttl, XDP_PASS);
}
