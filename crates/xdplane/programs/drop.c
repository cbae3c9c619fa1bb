/* Drops every packet without looking at it. */
#include "xdp.h"

SEC("xdp.frags")
int drop(struct xdp_md *ctx)
{
	return XDP_DROP;
}
