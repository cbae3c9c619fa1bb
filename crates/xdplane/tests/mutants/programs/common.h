#include <stdbool.h>
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/pkt_cls.h>
#include <linux/tcp.h>
#include <linux/udp.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define MAP(name, kind, key_type, value_type, entries) \
	struct { \
		__uint(type, BPF_MAP_TYPE_##kind); \
		__uint(max_entries, entries); \
		__type(key, key_type); \
		__type(value, value_type); \
	} name SEC(".maps")

#define BOUNDS(ctx) \
	void *data = (void *)(long)ctx->data; \
	void *data_end = (void *)(long)ctx->data_end

/* Declares `ip`, or returns `verdict` for a packet that is not IPv4. */
#define IPV4(ctx, verdict) \
	BOUNDS(ctx); \
	struct iphdr *ip = data + sizeof(struct ethhdr); \
	if ((void *)(ip + 1) > data_end) \
		return verdict; \
	if (ip->version != 4) \
		return verdict

char LICENSE[] SEC("license") = "GPL";
