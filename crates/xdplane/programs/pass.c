/* Passes every packet without looking at it. */
#include "xdp.h"

SEC("xdp.frags")
int pass(struct xdp_md *ctx)
{
	return XDP_PASS;
}
