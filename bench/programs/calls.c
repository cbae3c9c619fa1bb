/* Programs that spend their time in helpers and maps. Each takes UDP in IPv4, and aborts a packet
 * on which its helper fails. */
#include "common.h"

struct flow {
	__be32 source, destination;
	__be16 source_port, destination_port;
	__u32 protocol;
};

/* As large as a key that has the addresses of both ends of a tunnel. */
struct wide_key {
	struct flow flow;
	__u32 rest[16];
};

DECLARE_MAP(HASH, struct wide_key, __u64, 65536) wide_counts SEC(".maps");
DECLARE_MAP(LRU_HASH, struct flow, __u64, 1024) recent SEC(".maps");
DECLARE_MAP(HASH, struct flow, __u64, 65536) lengths SEC(".maps");
DECLARE_MAP(ARRAY, __u32, __u64, 256) totals SEC(".maps");
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} records SEC(".maps");

static __always_inline int parse(struct xdp_md *ctx, struct flow *flow)
{
	struct ethhdr *ethernet = (void *)start_of(ctx);
	struct iphdr *ip = (void *)(ethernet + 1);
	struct udphdr *udp = (void *)(ip + 1);

	if ((__u8 *)(udp + 1) > end_of(ctx) || ethernet->h_proto != bpf_htons(ETH_P_IP))
		return 0;
	*flow = (struct flow){ ip->saddr, ip->daddr, udp->source, udp->dest, ip->protocol };
	return 1;
}

SEC("xdp") int csum_diff(struct xdp_md *ctx)
{
	__u8 *datagram = start_of(ctx) + UDP_AT;

	if (datagram + 512 > end_of(ctx))
		return XDP_ABORTED;
	/* Linux folds the sum to 16 bits only since 6.13. */
	__u32 sum = bpf_csum_diff(NULL, 0, (void *)datagram, 512, 0);
	sum = (sum >> 16) + (sum & 0xffff);
	return verdict_of((__u16)(sum + (sum >> 16)));
}

/* Copies 200 to 231 bytes. */
SEC("xdp") int load_bytes(struct xdp_md *ctx)
{
	__u8 *payload = start_of(ctx) + PAYLOAD_AT;
	struct buffer *copy = own_buffer();

	if (!copy || payload + 1 > end_of(ctx))
		return XDP_ABORTED;
	if (bpf_xdp_load_bytes(ctx, PAYLOAD_AT, copy->bytes, 200 + (*payload & 31)))
		return XDP_ABORTED;
	return XDP_PASS;
}

SEC("xdp") int reserve(struct xdp_md *ctx)
{
	struct flow flow, *record;

	if (!parse(ctx, &flow))
		return XDP_ABORTED;
	record = bpf_ringbuf_reserve(&records, sizeof(*record), 0);
	if (!record)
		return XDP_ABORTED;
	*record = flow;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return XDP_PASS;
}

/* Passes a packet whose key is new, and drops any other. */
static __always_inline int count_packet(void *map, void *key)
{
	__u64 *packets = bpf_map_lookup_elem(map, key), first = 1;

	if (!packets)
		return bpf_map_update_elem(map, key, &first, BPF_ANY) ? XDP_ABORTED : XDP_PASS;
	*packets += 1;
	return XDP_DROP;
}

SEC("xdp") int wide_key(struct xdp_md *ctx)
{
	struct wide_key key = {};

	return parse(ctx, &key.flow) ? count_packet(&wide_counts, &key) : XDP_ABORTED;
}

/* With many more flows than entries, nearly every packet evicts one. */
SEC("xdp") int churn(struct xdp_md *ctx)
{
	struct flow flow;

	return parse(ctx, &flow) ? count_packet(&recent, &flow) : XDP_ABORTED;
}

SEC("xdp") int update(struct xdp_md *ctx)
{
	__u64 length = end_of(ctx) - start_of(ctx);
	struct flow flow;

	if (!parse(ctx, &flow) || bpf_map_update_elem(&lengths, &flow, &length, BPF_ANY))
		return XDP_ABORTED;
	return XDP_PASS;
}

/* The packets of a flow insert and delete its entry in turn. */
SEC("xdp") int insert_or_delete(struct xdp_md *ctx)
{
	__u64 length = end_of(ctx) - start_of(ctx);
	struct flow flow;

	if (!parse(ctx, &flow))
		return XDP_ABORTED;
	if (bpf_map_lookup_elem(&lengths, &flow))
		return bpf_map_delete_elem(&lengths, &flow) ? XDP_ABORTED : XDP_DROP;
	return bpf_map_update_elem(&lengths, &flow, &length, BPF_NOEXIST) ? XDP_ABORTED : XDP_PASS;
}

/* Touches one entry of an array, however large that is made. */
SEC("xdp") int total(struct xdp_md *ctx)
{
	struct flow flow;
	__u64 *bytes = parse(ctx, &flow) ? bpf_map_lookup_elem(&totals, &flow.protocol) : NULL;

	if (!bytes)
		return XDP_ABORTED;
	*bytes += end_of(ctx) - start_of(ctx);
	return XDP_PASS;
}
