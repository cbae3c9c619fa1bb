/* Programs that walk through a packet, with variable offsets and loops. */
#include "common.h"

__u64 by_protocol[64];
MAP(ports, ARRAY, __u32, __u64, 1024);

struct vlan {
	__be16 tag;
	__be16 type;
};

SEC("xdp") int tagged(struct xdp_md *ctx)
{
	BOUNDS(ctx);
	struct ethhdr *eth = data;
	if ((void *)(eth + 1) > data_end)
		return XDP_DROP;
	__be16 type = eth->h_proto;
	struct vlan *vlan = (void *)(eth + 1);
	for (int i = 0; i < 2 && type == bpf_htons(ETH_P_8021Q); i++) {
		if ((void *)(vlan + 1) > data_end)
			return XDP_DROP;
		type = vlan->type;
		vlan++;
	}
	struct iphdr *ip = (void *)vlan;
	if (type != bpf_htons(ETH_P_IP) || (void *)(ip + 1) > data_end)
		return XDP_PASS;
	by_protocol[ip->protocol & 63]++;
	struct udphdr *udp = (void *)ip + ip->ihl * 4;
	if ((void *)udp + sizeof(*udp) > data_end)
		return XDP_DROP;
	__u32 port = bpf_ntohs(udp->dest);
	__u64 *count = bpf_map_lookup_elem(&ports, &port);
	if (count)
		__sync_fetch_and_add(count, 1);
	return XDP_PASS;
}

SEC("xdp") int extension_headers(struct xdp_md *ctx)
{
	BOUNDS(ctx);
	struct ipv6hdr *ip = data + sizeof(struct ethhdr);
	if ((void *)(ip + 1) > data_end)
		return XDP_PASS;
	__u8 next = ip->nexthdr;
	void *cursor = ip + 1;
#pragma unroll
	for (int i = 0; i < 4; i++) {
		struct ipv6_opt_hdr *option = cursor;
		if (next != 0 && next != 43 && next != 60)
			break;
		if ((void *)(option + 1) > data_end)
			return XDP_DROP;
		next = option->nexthdr;
		cursor += (option->hdrlen + 1) * 8;
	}
	struct tcphdr *tcp = cursor;
	if (next != IPPROTO_TCP || (void *)(tcp + 1) > data_end)
		return XDP_PASS;
	return tcp->syn ? XDP_DROP : XDP_PASS;
}

struct name {
	char text[24];
};
MAP(names, HASH, struct name, __u8, 16);

SEC("xdp") int dns_name(struct xdp_md *ctx)
{
	BOUNDS(ctx);
	__u8 *byte = data + 54;
	struct name name = {};
	for (__u32 i = 0; i < sizeof(name.text); i++) {
		if ((void *)(byte + 1) > data_end)
			return XDP_PASS;
		if (*byte == 0)
			break;
		name.text[i] = *byte++;
	}
	__u8 *action = bpf_map_lookup_elem(&names, &name);
	if (action && *action)
		return XDP_DROP;
	return XDP_PASS;
}

SEC("xdp") int last_byte(struct xdp_md *ctx)
{
	IPV4(ctx, XDP_PASS);
	__u32 length = bpf_ntohs(ip->tot_len);
	if (length < 20 || length > 1500)
		return XDP_DROP;
	__u8 *last = (void *)ip + length - 1;
	if ((void *)(last + 1) > data_end)
		return XDP_DROP;
	return *last == 0x0a ? XDP_DROP : XDP_PASS;
}

SEC("xdp") int encapsulate(struct xdp_md *ctx)
{
	IPV4(ctx, XDP_PASS);
	__u32 source = ip->saddr;
	if (bpf_xdp_adjust_head(ctx, -(int)sizeof(*ip)))
		return XDP_DROP;
	data = (void *)(long)ctx->data;
	data_end = (void *)(long)ctx->data_end;
	ip = data + sizeof(struct ethhdr);
	if ((void *)(ip + 2) > data_end)
		return XDP_DROP;
	__builtin_memcpy(data, data + sizeof(*ip), sizeof(struct ethhdr));
	ip[0] = ip[1];
	ip->daddr = source;
	ip->check = bpf_csum_diff(0, 0, (void *)ip, sizeof(*ip), 0);
	return XDP_TX;
}

MAP(translations, LRU_HASH, __u32, __u32, 64);

SEC("tc") int translate(struct __sk_buff *skb)
{
	bpf_skb_pull_data(skb, 34);
	IPV4(skb, TC_ACT_OK);
	__u32 old = ip->daddr;
	__u32 *new = bpf_map_lookup_elem(&translations, &old);
	if (!new)
		return TC_ACT_OK;
	ip->ttl--;
	bpf_skb_store_bytes(skb, 30, new, sizeof(*new), 0);
	bpf_l3_csum_replace(skb, 24, old, *new, sizeof(old));
	data = (void *)(long)skb->data;
	data_end = (void *)(long)skb->data_end;
	ip = data + sizeof(struct ethhdr);
	if ((void *)(ip + 1) > data_end)
		return TC_ACT_SHOT;
	return ip->ttl ? TC_ACT_OK : TC_ACT_SHOT;
}

SEC("cgroup_skb/egress") int allowed_ports(struct __sk_buff *skb)
{
	__u8 header[40];
	__u32 length = skb->len;
	if (length < 24 || length > sizeof(header))
		return 1;
	if (bpf_skb_load_bytes(skb, 0, header, length))
		return 0;
	__u32 port = header[23];
	__u64 *allowed = bpf_map_lookup_elem(&ports, &port);
	if (!allowed)
		return 0;
	return *allowed & 1;
}
