/* Counts packets and bytes by 5-tuple, and passes every packet. */
#include "packet.h"

/* An IPv4 address takes the last word, after ::ffff:. Ports are 0 where a packet has none. */
struct flow {
	__be32 source[4], destination[4];
	__be16 source_port, destination_port;
	__u8 protocol, padding[3];
};

struct totals {
	__u64 packets, bytes;
};

struct {
	MAP_NUMBER(type, MAP_HASH);
	MAP_NUMBER(max_entries, 1 << 20);
	MAP_TYPE(key, struct flow);
	MAP_TYPE(value, struct totals);
} flows SEC(".maps");

/* Packets that no flow counts, because the map was full. */
__u64 untracked;

/* Fills in the flow. False if the packet is not IP. */
INLINE int find_flow(struct cursor *cursor, struct flow *flow)
{
	__be16 type = skip_link_layer(cursor);
	struct ipv4 *ipv4;
	struct ipv6 *ipv6;
	struct ports *ports;

	if (type == htons(ETH_IPV4) && take(cursor, ipv4)) {
		flow->source[2] = flow->destination[2] = __builtin_bswap32(0xffff);
		flow->source[3] = ipv4->source;
		flow->destination[3] = ipv4->destination;
		flow->protocol = ipv4->protocol;
		if (ipv4->fragment & htons(IPV4_FRAGMENT_OFFSET))
			return 1;
		cursor->at = (void *)ipv4 + ipv4->header_words * 4;
	} else if (type == htons(ETH_IPV6) && take(cursor, ipv6)) {
		__builtin_memcpy(flow->source, ipv6->source, sizeof(flow->source));
		__builtin_memcpy(flow->destination, ipv6->destination, sizeof(flow->destination));
		flow->protocol = ipv6->next_header;
	} else {
		return 0;
	}

	int has_ports = flow->protocol == IP_TCP || flow->protocol == IP_UDP ||
			flow->protocol == IP_SCTP;
	if (has_ports && take(cursor, ports)) {
		flow->source_port = ports->source;
		flow->destination_port = ports->destination;
	}
	return 1;
}

SEC("xdp")
int count_flows(struct xdp_md *ctx)
{
	struct cursor cursor = start_of(ctx);
	__u64 bytes = cursor.end - cursor.at;
	struct flow flow = {};
	if (!find_flow(&cursor, &flow))
		return XDP_PASS;

	struct totals *totals = bpf_map_lookup_elem(&flows, &flow);
	if (!totals) {
		/* Another CPU may add the flow first, so add it empty and look again. */
		struct totals none = {};
		bpf_map_update_elem(&flows, &flow, &none, UPDATE_IF_ABSENT);
		totals = bpf_map_lookup_elem(&flows, &flow);
	}
	if (totals) {
		__sync_fetch_and_add(&totals->packets, 1);
		__sync_fetch_and_add(&totals->bytes, bytes);
	} else {
		__sync_fetch_and_add(&untracked, 1);
	}
	return XDP_PASS;
}
