/* It reads past the bytes that it has checked. */
#include "common.h"

SEC("xdp") int careless(struct xdp_md *ctx)
{
	HEADERS(XDP_PASS);
	return ((__u8 *)(h + 1))[3] ? XDP_DROP : XDP_PASS;
}
