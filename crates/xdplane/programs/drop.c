/* Drops every packet without looking at it. */
#include "xdp.h"

SEC("xdp")
int drop(struct xdp_md *ctx)
{
	return XDP_DROP;
}
