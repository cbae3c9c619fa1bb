/* A firewall that tries its rules in order. Each is a wide struct in an array, and most of its
 * conditions are optional. */
#include <linux/ipv6.h>
#include <linux/tcp.h>

#include "common.h"

enum { MAX_RULES = 64 };

struct range {
	__u16 is_set, low, high;
};

/* workloads/rules.rs has the same layout. */
struct rule {
	__u8 is_used, is_enabled, action, protocol;
	__be32 source, source_mask, destination, destination_mask;
	__be32 source_v6[4], destination_v6[4];
	struct range ttl, length, source_port, destination_port;
	__u8 has_tos, tos, tcp_flags_mask, tcp_flags;
	char comment[48];
};

DECLARE_MAP(ARRAY, __u32, struct rule, MAX_RULES) rules SEC(".maps");
DECLARE_MAP(PERCPU_ARRAY, __u32, __u64, MAX_RULES) hits SEC(".maps");

struct headers {
	struct iphdr *v4;
	struct ipv6hdr *v6;
	struct tcphdr *tcp;
	struct udphdr *udp;
	__u16 length;
};

static __always_inline int is_outside(const struct range *range, __u16 number)
{
	return range->is_set && (number < range->low || number > range->high);
}

static __always_inline int differs_v6(const __be32 *wanted, const struct in6_addr *address)
{
	const __be32 *words = address->in6_u.u6_addr32;

	return wanted[0] && (words[0] != wanted[0] || words[1] != wanted[1] ||
			     words[2] != wanted[2] || words[3] != wanted[3]);
}

static __always_inline int matches_v4(const struct rule *rule, const struct iphdr *ip)
{
	if (rule->source_v6[0] || rule->destination_v6[0])
		return 0;
	if (rule->source_mask && (ip->saddr & rule->source_mask) != rule->source)
		return 0;
	if (rule->destination_mask && (ip->daddr & rule->destination_mask) != rule->destination)
		return 0;
	return !(rule->has_tos && ip->tos != rule->tos) && !is_outside(&rule->ttl, ip->ttl);
}

static __always_inline int matches_v6(const struct rule *rule, const struct ipv6hdr *ip)
{
	if (rule->source_mask || rule->destination_mask || rule->has_tos)
		return 0;
	return !differs_v6(rule->source_v6, &ip->saddr) &&
	       !differs_v6(rule->destination_v6, &ip->daddr) &&
	       !is_outside(&rule->ttl, ip->hop_limit);
}

static __always_inline int matches_ports(const struct rule *rule, __be16 from, __be16 to)
{
	return !is_outside(&rule->source_port, bpf_ntohs(from)) &&
	       !is_outside(&rule->destination_port, bpf_ntohs(to));
}

static __always_inline int matches(const struct rule *rule, const struct headers *packet)
{
	if (!rule->is_enabled || is_outside(&rule->length, packet->length))
		return 0;
	if (packet->v4 && !matches_v4(rule, packet->v4))
		return 0;
	if (packet->v6 && !matches_v6(rule, packet->v6))
		return 0;
	if (rule->protocol == IPPROTO_TCP)
		return packet->tcp && matches_ports(rule, packet->tcp->source, packet->tcp->dest) &&
		       (((__u8 *)packet->tcp)[13] & rule->tcp_flags_mask) == rule->tcp_flags;
	if (rule->protocol == IPPROTO_UDP)
		return packet->udp && matches_ports(rule, packet->udp->source, packet->udp->dest);
	return 1;
}

static __always_inline int parse(struct xdp_md *ctx, struct headers *packet)
{
	void *start = start_of(ctx), *end = end_of(ctx), *transport;
	struct ethhdr *ethernet = start;
	__u8 protocol;

	if (start + IP_AT + sizeof(struct iphdr) > end)
		return 0;
	if (ethernet->h_proto == bpf_htons(ETH_P_IP)) {
		packet->v4 = start + IP_AT;
		protocol = packet->v4->protocol;
		transport = start + IP_AT + packet->v4->ihl * 4;
	} else if (ethernet->h_proto == bpf_htons(ETH_P_IPV6)) {
		packet->v6 = start + IP_AT;
		transport = packet->v6 + 1;
		if (transport > end)
			return 0;
		protocol = packet->v6->nexthdr;
	} else {
		return 0;
	}
	packet->length = end - start;
	if (protocol == IPPROTO_TCP && transport + sizeof(struct tcphdr) <= end)
		packet->tcp = transport;
	else if (protocol == IPPROTO_UDP && transport + sizeof(struct udphdr) <= end)
		packet->udp = transport;
	return 1;
}

SEC("xdp") int walk_rules(struct xdp_md *ctx)
{
	struct headers packet = {};

	if (!parse(ctx, &packet))
		return XDP_PASS;
	for (__u32 i = 0; i < MAX_RULES; i++) {
		__u32 index = i;
		struct rule *rule = bpf_map_lookup_elem(&rules, &index);
		if (!rule || !rule->is_used)
			break;
		if (!matches(rule, &packet))
			continue;
		__u64 *count = bpf_map_lookup_elem(&hits, &index);
		if (count)
			*count += 1;
		return rule->action == XDP_TX ? XDP_TX : XDP_DROP;
	}
	return XDP_PASS;
}
