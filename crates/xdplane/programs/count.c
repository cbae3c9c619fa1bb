/* Counts packets by IP protocol, and drops them all. */
#include "packet.h"

struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, 256);
	MAP_TYPE(key, __u32);
	MAP_TYPE(value, __u64);
} protocols SEC(".maps");

SEC("xdp.frags")
int count(struct xdp_md *ctx)
{
	struct cursor cursor = start_of(ctx);
	__be16 type = skip_link_layer(&cursor);
	struct ipv4 *ipv4;
	struct ipv6 *ipv6;
	__u32 protocol;

	if (type == htons(ETH_IPV4) && take(&cursor, ipv4))
		protocol = ipv4->protocol;
	else if (type == htons(ETH_IPV6) && take(&cursor, ipv6))
		protocol = ipv6->next_header;
	else
		return XDP_DROP;

	__u64 *packets = bpf_map_lookup_elem(&protocols, &protocol);
	if (packets)
		*packets += 1;
	return XDP_DROP;
}
