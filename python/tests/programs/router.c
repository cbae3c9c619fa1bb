#include "common.h"

SEC("xdp") int route(struct xdp_md *ctx)
{
	HEADERS(XDP_PASS);
	struct bpf_fib_lookup query = { .family = 2, .ifindex = 1, .ipv4_dst = h->ip.daddr };

	return bpf_fib_lookup(ctx, &query, sizeof(query), 0) ? XDP_PASS : XDP_TX;
}
