#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>
#include <linux/udp.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define MAP(name, kind, key_type, value_type, size) \
	struct { \
		__uint(type, BPF_MAP_TYPE_##kind); \
		__uint(max_entries, size); \
		__type(key, key_type); \
		__type(value, value_type); \
	} name SEC(".maps")

struct headers {
	struct ethhdr eth;
	struct iphdr ip;
	struct udphdr udp;
} __attribute__((packed));

/* Declares `h`, and returns `verdict` if the packet is too short for it. */
#define HEADERS(verdict) \
	struct headers *h = (void *)(long)ctx->data; \
	if ((void *)(h + 1) > (void *)(long)ctx->data_end) \
		return verdict

char LICENSE[] SEC("license") = "GPL";
