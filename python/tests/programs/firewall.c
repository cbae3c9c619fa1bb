/* Admits packets from the hosts to which one has gone out within the last ten seconds. */
#include "common.h"

struct peer {
	struct bpf_timer timer;
};

struct expiry {
	__be32 address;
	__u32 seconds;
};

MAP(peers, HASH, __be32, struct peer, 16);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} expiries SEC(".maps");

const struct expiry *unused_expiry __attribute__((unused));

static int expire(void *map, __be32 *address, struct peer *peer)
{
	struct expiry expiry = { *address, bpf_ktime_get_ns() / 1000000000 };

	bpf_ringbuf_output(&expiries, &expiry, sizeof(expiry), 0);
	bpf_map_delete_elem(map, address);
	return 0;
}

SEC("tc/egress") int remember(struct __sk_buff *ctx)
{
	HEADERS(TC_ACT_SHOT);
	__be32 address = h->ip.daddr;
	struct peer none = {}, *peer;

	bpf_map_update_elem(&peers, &address, &none, BPF_NOEXIST);
	peer = bpf_map_lookup_elem(&peers, &address);
	if (peer) {
		bpf_timer_init(&peer->timer, &peers, 1);
		bpf_timer_set_callback(&peer->timer, expire);
		bpf_timer_start(&peer->timer, 10000000000, 0);
	}
	ctx->mark = 7;
	return TC_ACT_OK;
}

SEC("xdp") int admit(struct xdp_md *ctx)
{
	HEADERS(XDP_DROP);
	__be32 address = h->ip.saddr;

	if (bpf_map_lookup_elem(&peers, &address))
		return XDP_PASS;
	bpf_printk("refused ttl %d", h->ip.ttl);
	return XDP_DROP;
}

SEC("tc") int mirror(struct __sk_buff *ctx)
{
	struct bpf_tunnel_key key = { .tunnel_id = 42, .remote_ipv4 = 0xc0000209, .tunnel_ttl = 9 };

	bpf_clone_redirect(ctx, 5, 0);
	bpf_skb_set_tunnel_key(ctx, &key, sizeof(key), 0);
	return bpf_redirect(6, BPF_F_INGRESS);
}
