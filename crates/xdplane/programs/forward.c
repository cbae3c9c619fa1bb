/* Joins interfaces: a packet leaves by the one that `peers` gives for the one it came in on. */
#include "xdp.h"

struct {
	MAP_NUMBER(type, MAP_DEVMAP_HASH);
	MAP_NUMBER(max_entries, 64);
	MAP_TYPE(key, __u32);
	MAP_TYPE(value, __u32);
} peers SEC(".maps");

SEC("xdp.frags")
int forward(struct xdp_md *ctx)
{
	return bpf_redirect_map(&peers, ctx->ingress_ifindex, XDP_DROP);
}
