/* Each packet changes every kind of state, and leaves with what it has found there.
 * `format-1.xdp` holds this program, so it may not change. */
struct flow { __u32 id; };
struct hits { __u64 packets; };
MAP(table, HASH, struct flow, struct hits, 8);
MAP(recent, LRU_HASH, __u32, __u64, 4096);
MAP(totals, ARRAY, __u32, __u64, 4);
MAP(own, PERCPU_ARRAY, __u32, __u64, 4);
MAP(own_table, PERCPU_HASH, __u32, __u64, 8);
struct prefix { __u32 length, address; };
struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(max_entries, 8);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct prefix);
	__type(value, __u64);
} prefixes SEC(".maps");
struct inner { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 8); __type(key, __u32); __type(value, __u64); };
struct {
	__uint(type, BPF_MAP_TYPE_HASH_OF_MAPS);
	__uint(max_entries, 2);
	__type(key, __u32);
	__array(values, struct inner);
} tenants SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_QUEUE); __uint(max_entries, 64); __type(value, __u64); } waiting SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_BLOOM_FILTER); __uint(max_entries, 64); __type(value, __u32); } met SEC(".maps");
MAP(jumps, PROG_ARRAY, __u32, __u32, 2);
const volatile __u64 step = 1;
__u64 seen;

static __always_inline __u64 add(void *map, void *key)
{
	__u64 zero = 0;
	bpf_map_update_elem(map, key, &zero, BPF_NOEXIST);
	__u64 *value = bpf_map_lookup_elem(map, key);
	return value ? *value += step : 0;
}

SEC("xdp") int reflect(struct xdp_md *ctx) { return XDP_TX; }

SEC("xdp") int every_map(struct xdp_md *ctx)
{
	PACKET(__u64, words, 12);
	__u32 key = words[0] & 3, tenant = 7;
	struct prefix prefix = { 32, key };
	void *inner = bpf_map_lookup_elem(&tenants, &tenant);
	__u64 item = ++seen;
	words[1] = add(&table, &key);
	words[2] = add(&recent, &key);
	words[3] = add(&totals, &key);
	words[4] = add(&own, &key);
	words[5] = add(&own_table, &key);
	words[6] = add(&prefixes, &prefix);
	words[7] = inner ? add(inner, &key) : 0;
	words[8] = item;
	words[9] = bpf_map_peek_elem(&met, &key);
	bpf_map_push_elem(&met, &key, 0);
	bpf_map_push_elem(&waiting, &item, 0);
	bpf_map_peek_elem(&waiting, &item);
	words[10] = item;
	bpf_tail_call(ctx, &jumps, key);
	return XDP_PASS;
}
