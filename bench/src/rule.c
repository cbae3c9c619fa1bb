/* One rule of a made-up firewall, of about 90 instructions: parsing, a hash lookup with an update
 * on a miss, a counter, and in one rule of eight a loop. `load.rs` repeats it. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

struct key {
	__u32 source, destination;
	__u16 source_port, destination_port;
	__u8 protocol, padding[3];
};

struct state {
	__u64 packets, limit;
	__u32 weights[8];
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, struct key);
	__type(value, struct state);
} states SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 4096);
	__type(key, __u32);
	__type(value, __u64);
} hits SEC(".maps");

static __always_inline int rule(struct xdp_md *ctx, __u32 *score, __u32 n)
{
	__u8 *data = (void *)(long)ctx->data, *end = (void *)(long)ctx->data_end;
	if (data + 40 + n % 30 > end || data[n % 40] == n % 251)
		return 0;
	__u16 *ports = (void *)(data + 14 + (data[14] & 15) * 4);
	if ((__u8 *)(ports + 2) > end)
		return 0;

	struct key key = {};
	key.source = *(__u32 *)(data + 26) ^ n;
	key.destination = *(__u32 *)(data + 30);
	key.source_port = ports[0];
	key.destination_port = ports[1];
	key.protocol = data[23];
	struct state *state = bpf_map_lookup_elem(&states, &key);
	if (state) {
		state->packets++;
		*score = *score * (31 + n) + state->weights[data[20] & 7];
		if (state->limit > n)
			return 1;
	} else if ((*score & (n % 7 + 1)) == 0) {
		struct state fresh = { .packets = n };
		bpf_map_update_elem(&states, &key, &fresh, BPF_ANY);
	}

	if (n % 8 == 0)
#pragma nounroll
		for (int i = 2; i < 14; i++)
			*score = *score * 3 + data[i];

	__u64 *count = bpf_map_lookup_elem(&hits, &n);
	if (count)
		*count += 1;
	return 0;
}
