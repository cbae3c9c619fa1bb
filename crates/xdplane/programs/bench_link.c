/* A trivial link of a chain, for `xdplane bench`. The packet decides, so it cannot be folded away. */
#include "packet.h"

SEC("xdp")
int link(struct xdp_md *ctx)
{
	struct cursor cursor = start_of(ctx);
	struct ethernet *ethernet;
	return take(&cursor, ethernet) && ethernet->type == htons(ETH_IPV4) ? XDP_PASS : XDP_DROP;
}
