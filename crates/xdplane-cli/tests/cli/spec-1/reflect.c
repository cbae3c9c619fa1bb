/* Something of everything that a spec can set or check. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/udp.h>
#include <stdint.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

struct seen { __u64 packets, at; };
struct alert { __be32 source; __be16 port, pad; };
const struct alert *unused_alert __attribute__((unused));

const volatile struct { __u8 ttl; __u16 ports[2]; } config = { 9 };
__u32 total;

#define MAP(name, kind, entries, ...) \
	struct { __uint(type, BPF_MAP_TYPE_##kind); __uint(max_entries, entries); __VA_ARGS__ } name SEC(".maps")
MAP(banned, HASH, 1, __type(key, __u32); __type(value, __u8););
MAP(seen, PERCPU_HASH, 8, __type(key, __u16); __type(value, struct seen););
MAP(order, QUEUE, 8, __type(value, __be16););
MAP(alerts, RINGBUF, 1 << 16);

SEC("xdp") int reflect(struct xdp_md *ctx)
{
	struct ethhdr *eth = (void *)(long)ctx->data;
	struct iphdr *ip = (void *)(eth + 1);
	struct udphdr *udp = (void *)(ip + 1);
	if ((void *)(udp + 1) > (void *)(long)ctx->data_end || eth->h_proto != bpf_htons(ETH_P_IP))
		return XDP_PASS;
	total++;
	struct alert alert = { ip->saddr, udp->dest };
	if (bpf_map_lookup_elem(&banned, &alert.source)) {
		bpf_ringbuf_output(&alerts, &alert, sizeof(alert), 0);
		return XDP_DROP;
	}
	struct seen now = { 1, bpf_ktime_get_ns() }, *before = bpf_map_lookup_elem(&seen, &alert.port);
	now.packets += before ? before->packets : 0;
	bpf_map_update_elem(&seen, &alert.port, &now, BPF_ANY);
	bpf_map_push_elem(&order, &alert.port, BPF_ANY);
	if (bpf_ntohs(alert.port) != config.ports[1])
		return XDP_PASS;
	ip->saddr = ip->daddr;
	ip->daddr = alert.source;
	ip->ttl = config.ttl;
	return XDP_TX;
}

SEC("xdp") int careless(struct xdp_md *ctx)
{
	return *(__u8 *)(long)(ctx->data + 100);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
