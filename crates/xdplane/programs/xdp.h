/* The little of the eBPF interface that the built-in programs use.
 *
 * They include no system header, so their objects come out the same on every machine. */
#pragma once

typedef unsigned char __u8;
typedef unsigned short __u16;
typedef unsigned int __u32;
typedef unsigned long long __u64;
typedef __u16 __be16;
typedef __u32 __be32;

#define SEC(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
#define htons(number) __builtin_bswap16(number)

/* A map's properties travel in the types of its fields. */
#define MAP_NUMBER(property, number) int (*property)[number]
#define MAP_TYPE(property, type) typeof(type) *property

enum { MAP_HASH = 1, MAP_PERCPU_ARRAY = 6, MAP_DEVMAP_HASH = 25 };
enum { UPDATE_IF_ABSENT = 1 };
enum xdp_action { XDP_ABORTED, XDP_DROP, XDP_PASS, XDP_TX, XDP_REDIRECT };

struct xdp_md {
	__u32 data, data_end, data_meta;
	__u32 ingress_ifindex, rx_queue_index, egress_ifindex;
};

static void *(*const bpf_map_lookup_elem)(void *map, const void *key) = (void *)1;
static long (*const bpf_map_update_elem)(void *map, const void *key, const void *value,
					 __u64 flags) = (void *)2;
static long (*const bpf_redirect_map)(void *map, __u64 key, __u64 flags) = (void *)51;

char LICENSE[] SEC("license") = "Dual MIT/GPL";
