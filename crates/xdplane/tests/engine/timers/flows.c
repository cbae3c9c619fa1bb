/* A packet's first numbers are a key, a time, the flags for bpf_timer_start and what the callback is
 * to do. It is dropped if its key has no entry. Either way it starts that entry's timer. */
enum action { DELETE, STAY, REPEAT, REPEAT_THRICE, CANCEL_SELF, FAULT };

struct flow {
	__u64 action;
	struct bpf_timer timer;
	__u64 delay, runs, result;
};

struct expiry {
	__u64 key, time, cpu, version;
};

#ifndef KIND
#define KIND BPF_MAP_TYPE_HASH
#endif

struct {
	__uint(type, KIND);
	__uint(max_entries, 64);
	__type(key, __u32);
	__type(value, struct flow);
} flows SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} expiries SEC(".maps");

const volatile __u64 version, clock = 1, timeout;
const volatile __u8 is_quiet;

static int expire(void *map, __u32 *key, struct flow *flow)
{
	struct expiry expiry = { *key, bpf_ktime_get_ns(), bpf_get_smp_processor_id(), version };

	if (!is_quiet)
		bpf_ringbuf_output(&expiries, &expiry, sizeof(expiry), 0);
	flow->runs++;
	if (flow->action == DELETE)
		bpf_map_delete_elem(map, key);
	else if (flow->action == REPEAT || (flow->action == REPEAT_THRICE && flow->runs < 3))
		bpf_timer_start(&flow->timer, flow->delay, 0);
	else if (flow->action == CANCEL_SELF)
		flow->result = bpf_timer_cancel(&flow->timer);
#ifndef VERIFIED
	else if (flow->action == FAULT)
		flow->result = (&flow->result)[flow->runs];
#endif
	return 0;
}

SEC("xdp") int test(struct xdp_md *ctx)
{
	PACKET(__u64, words, 4);
	__u32 key = words[0];
	struct flow new = {}, *flow = bpf_map_lookup_elem(&flows, &key);
	int verdict = flow ? XDP_PASS : XDP_DROP;

	if (!flow) {
		bpf_map_update_elem(&flows, &key, &new, BPF_NOEXIST);
		flow = bpf_map_lookup_elem(&flows, &key);
		if (!flow)
			return XDP_TX;
	}
	flow->delay = words[1];
	flow->action = words[3];
	bpf_timer_init(&flow->timer, &flows, clock);
	bpf_timer_set_callback(&flow->timer, expire);
	if (timeout)
		bpf_timer_start(&flow->timer, timeout, 0);
	else
		bpf_timer_start(&flow->timer, words[1], words[2]);
	return verdict;
}
