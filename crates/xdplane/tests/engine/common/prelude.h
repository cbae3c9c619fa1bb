/* Comes before every test program, from a file of its own so that line numbers stay the test's. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#define MAP(name, kind, key_type, value_type, entries) \
	struct { \
		__uint(type, BPF_MAP_TYPE_##kind); \
		__uint(max_entries, entries); \
		__type(key, key_type); \
		__type(value, value_type); \
	} name SEC(".maps")

#define DATA ((void *)(long)ctx->data)
#define DATA_END ((void *)(long)ctx->data_end)

/* Declares `name` as the packet's first `count` items of `type`, or drops a shorter packet. */
#define PACKET(type, name, count) \
	type *name = DATA; \
	if ((void *)(name + (count)) > DATA_END) \
		return XDP_DROP

char LICENSE[] SEC("license") = "Dual MIT/GPL";
