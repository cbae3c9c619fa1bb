/* The contenders of `xdplane bench` that are no built-in, and its source of packets. */
#include "packet.h"

enum { MAP_ARRAY = 2, MAP_DEVMAP = 14, MAP_XSKMAP = 17 };
enum { BROADCAST = 8 };
enum { IS_ON, PACKETS, MULTIPLIES };

#define MAP(name, kind, value_type, entries) \
	struct { \
		MAP_NUMBER(type, kind); \
		MAP_NUMBER(max_entries, entries); \
		MAP_TYPE(key, __u32); \
		MAP_TYPE(value, value_type); \
	} name SEC(".maps")

MAP(state, MAP_ARRAY, __u64, 3);
MAP(ports, MAP_DEVMAP, __u32, 2);
MAP(sockets, MAP_XSKMAP, __u32, 1);
/* The same port in every entry. */
MAP(echoes, MAP_DEVMAP, __u32, 128);

SEC("xdp")
int to_socket(struct xdp_md *ctx)
{
	return bpf_redirect_map(&sockets, ctx->rx_queue_index, XDP_PASS);
}

/* The built-in `bounce`, by way of a devmap. */
SEC("xdp")
int bounce_by_redirect(struct xdp_md *ctx)
{
	struct cursor cursor = start_of(ctx);
	struct ethernet *ethernet;
	if (!take(&cursor, ethernet))
		return XDP_DROP;

	struct mac sender = ethernet->source;
	ethernet->source = ethernet->destination;
	ethernet->destination = sender;
	return bpf_redirect_map(&ports, 0, XDP_DROP);
}

/* Counts the packet, and says whether it is to go on. The host's own chatter never does. */
INLINE int goes_on(struct xdp_md *ctx)
{
	__u32 keys[] = { IS_ON, PACKETS };
	__u64 *is_on = bpf_map_lookup_elem(&state, &keys[0]);
	__u64 *packets = bpf_map_lookup_elem(&state, &keys[1]);
	if (!is_on || !packets || ctx->data_end - ctx->data != 64)
		return 0;
	*packets += 1;
	return *is_on != 0;
}

/* Sends frames back, and on request makes many of one. While it is off, it is a drop that counts. */
SEC("xdp")
int mirror(struct xdp_md *ctx)
{
	if (!goes_on(ctx))
		return XDP_DROP;
	__u32 key = MULTIPLIES;
	__u64 *multiplies = bpf_map_lookup_elem(&state, &key);
	if (!multiplies || !*multiplies)
		return XDP_TX;
	*multiplies = 0;
	return bpf_redirect_map(&echoes, 0, BROADCAST);
}

/* Faces a mirror. Each time that a frame comes round, a copy leaves by the other port. */
SEC("xdp")
int copy(struct xdp_md *ctx)
{
	return goes_on(ctx) ? bpf_redirect_map(&ports, 0, BROADCAST) : XDP_DROP;
}
