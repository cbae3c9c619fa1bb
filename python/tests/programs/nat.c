/* It changes the destination, and corrects the IP checksum but not the UDP one. */
#include "common.h"

SEC("xdp") int nat(struct xdp_md *ctx)
{
	HEADERS(XDP_PASS);
	h->ip.daddr += bpf_htonl(1);
	h->ip.check = bpf_htons(bpf_ntohs(h->ip.check) - 1);
	return XDP_TX;
}
