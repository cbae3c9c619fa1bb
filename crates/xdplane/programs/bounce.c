/* Sends every packet back where it came from. */
#include "packet.h"

SEC("xdp.frags")
int bounce(struct xdp_md *ctx)
{
	struct cursor cursor = start_of(ctx);
	struct ethernet *ethernet;
	if (!take(&cursor, ethernet))
		return XDP_DROP;

	struct mac sender = ethernet->source;
	ethernet->source = ethernet->destination;
	ethernet->destination = sender;
	return XDP_TX;
}
