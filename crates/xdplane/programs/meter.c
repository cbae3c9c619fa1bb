/* Counts what each cgroup's sockets receive and send, by IP protocol, and passes it all. */
#include "packet.h"

enum { MAP_PERCPU_HASH = 5, ALLOCATE_ON_DEMAND = 1, FILTER_PASS = 1 };
enum { IPV6_HOP_BY_HOP = 0, IPV6_ROUTING = 43, IPV6_OPTIONS = 60, MAX_EXTENSIONS = 4 };

struct __sk_buff {
	__u32 len, unused[3], protocol, more_unused[14], data, data_end;
};

static long (*const bpf_skb_load_bytes)(void *skb, __u32 offset, void *to, __u32 len) = (void *)26;
static __u64 (*const bpf_skb_cgroup_id)(void *skb) = (void *)79;

enum direction { INGRESS, EGRESS };

struct traffic_key {
	/* The socket's own cgroup, which may lie below the one that the meter is attached to. */
	__u64 cgroup;
	enum direction direction;
	__u32 protocol;
};

struct traffic_totals {
	__u64 packets, bytes;
};

struct {
	MAP_NUMBER(type, MAP_PERCPU_HASH);
	MAP_NUMBER(map_flags, ALLOCATE_ON_DEMAND);
	MAP_NUMBER(max_entries, 65536);
	MAP_TYPE(key, struct traffic_key);
	MAP_TYPE(value, struct traffic_totals);
} traffic SEC(".maps");

/* Packets that found the map full. */
__u64 unmetered;

/* The IP header is always within reach of `data`; what follows it need not be. */
INLINE __u8 protocol_of(struct __sk_buff *skb)
{
	struct cursor cursor = { (void *)(long)skb->data, (void *)(long)skb->data_end };
	struct ipv4 *ipv4;
	struct ipv6 *ipv6;

	if (skb->protocol == htons(ETH_IPV4))
		return take(&cursor, ipv4) ? ipv4->protocol : 0;
	if (!take(&cursor, ipv6))
		return 0;

	__u8 protocol = ipv6->next_header;
	__u32 offset = sizeof(*ipv6);
#pragma unroll
	for (int passed = 0; passed < MAX_EXTENSIONS; passed++) {
		struct {
			__u8 next_header, length;
		} extension;
		if (protocol != IPV6_HOP_BY_HOP && protocol != IPV6_ROUTING && protocol != IPV6_OPTIONS)
			break;
		if (bpf_skb_load_bytes(skb, offset, &extension, sizeof(extension)))
			break;
		protocol = extension.next_header;
		offset += 8 * (1 + extension.length);
	}
	return protocol;
}

INLINE int meter(struct __sk_buff *skb, enum direction direction)
{
	struct traffic_key key = { bpf_skb_cgroup_id(skb), direction, protocol_of(skb) };
	struct traffic_totals *totals = bpf_map_lookup_elem(&traffic, &key);

	if (!totals) {
		struct traffic_totals none = {};
		bpf_map_update_elem(&traffic, &key, &none, UPDATE_IF_ABSENT);
		totals = bpf_map_lookup_elem(&traffic, &key);
	}
	if (totals) {
		totals->packets += 1;
		totals->bytes += skb->len;
	} else {
		__sync_fetch_and_add(&unmetered, 1);
	}
	return FILTER_PASS;
}

SEC("cgroup_skb/ingress")
int meter_ingress(struct __sk_buff *skb)
{
	return meter(skb, INGRESS);
}

SEC("cgroup_skb/egress")
int meter_egress(struct __sk_buff *skb)
{
	return meter(skb, EGRESS);
}
