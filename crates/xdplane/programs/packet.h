/* Packet headers, and a cursor that walks them. */
#pragma once

#include "xdp.h"

enum { ETH_IPV4 = 0x0800, ETH_IPV6 = 0x86dd, ETH_VLAN = 0x8100, ETH_SERVICE_VLAN = 0x88a8 };
enum { IP_TCP = 6, IP_UDP = 17, IP_SCTP = 132 };
enum { MAX_VLAN_TAGS = 2, IPV4_FRAGMENT_OFFSET = 0x1fff };

struct mac {
	__u16 words[3];
};

struct ethernet {
	struct mac destination, source;
	__be16 type;
};

struct vlan {
	__be16 id, type;
};

struct ipv4 {
	__u8 header_words : 4, version : 4;
	__u8 service;
	__be16 length, id, fragment;
	__u8 ttl, protocol;
	__be16 checksum;
	__be32 source, destination;
};

struct ipv6 {
	__be32 version_class_label;
	__be16 length;
	__u8 next_header, hop_limit;
	__be32 source[4], destination[4];
};

struct ports {
	__be16 source, destination;
};

struct cursor {
	void *at, *end;
};

INLINE struct cursor start_of(struct xdp_md *ctx)
{
	return (struct cursor){ (void *)(long)ctx->data, (void *)(long)ctx->data_end };
}

/* Points `header` at the cursor and steps over it. False if the packet ends too soon. */
#define take(cursor, header) \
	((header) = (cursor)->at, ((cursor)->at += sizeof(*(header))) <= (cursor)->end)

/* Steps over Ethernet and its VLAN tags. Returns the type of what follows, or 0. */
INLINE __be16 skip_link_layer(struct cursor *cursor)
{
	struct ethernet *ethernet;
	if (!take(cursor, ethernet))
		return 0;
	__be16 type = ethernet->type;
#pragma unroll
	for (int tag = 0; tag < MAX_VLAN_TAGS; tag++) {
		struct vlan *vlan;
		if (type != htons(ETH_VLAN) && type != htons(ETH_SERVICE_VLAN))
			break;
		if (!take(cursor, vlan))
			return 0;
		type = vlan->type;
	}
	return type;
}
