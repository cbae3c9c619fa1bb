/* What the programs of bench/peers share. */
#pragma once

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/udp.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define DECLARE_MAP(kind, key_type, value_type, entries) \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_##kind);       \
		__uint(max_entries, entries);            \
		__type(key, key_type);                   \
		__type(value, value_type);               \
	}

/* Where the headers of a UDP datagram in IPv4 start, and its payload. */
enum { IP_AT = 14, UDP_AT = 34, PAYLOAD_AT = 42 };

static __always_inline __u8 *start_of(struct xdp_md *ctx)
{
	return (void *)(long)ctx->data;
}

static __always_inline __u8 *end_of(struct xdp_md *ctx)
{
	return (void *)(long)ctx->data_end;
}

/* A verdict that depends on every bit of the number, so that none of the work can be left out. */
static __always_inline int verdict_of(__u32 number)
{
	return XDP_DROP + (number * 0x9e3779b1 >> 31);
}

struct buffer {
	__u8 bytes[1024];
};
DECLARE_MAP(PERCPU_ARRAY, __u32, struct buffer, 1) buffers SEC(".maps");

static __always_inline struct buffer *own_buffer(void)
{
	__u32 first = 0;

	return bpf_map_lookup_elem(&buffers, &first);
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
