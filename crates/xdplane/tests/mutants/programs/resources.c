/* Programs that hold something which they must give back: records, locks and sockets. */
#include "common.h"

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} ring SEC(".maps");

struct event {
	__u32 source;
	__u32 length;
	__u8 head[32];
};

SEC("xdp") int report(struct xdp_md *ctx)
{
	IPV4(ctx, XDP_PASS);
	struct event *event = bpf_ringbuf_reserve(&ring, sizeof(*event), 0);
	if (!event)
		return XDP_PASS;
	event->source = ip->saddr;
	__u64 length = bpf_xdp_get_buff_len(ctx);
	event->length = length;
	if (length > sizeof(event->head))
		length = sizeof(event->head);
	if (length < 1 || bpf_xdp_load_bytes(ctx, 0, event->head, length)) {
		bpf_ringbuf_discard(event, 0);
		return XDP_DROP;
	}
	event->head[31] = 0;
	bpf_ringbuf_submit(event, 0);
	return XDP_PASS;
}

SEC("tc") int report_by_dynptr(struct __sk_buff *skb)
{
	struct bpf_dynptr record;
	if (bpf_ringbuf_reserve_dynptr(&ring, sizeof(struct event), 0, &record)) {
		bpf_ringbuf_discard_dynptr(&record, 0);
		return TC_ACT_OK;
	}
	struct event *event = bpf_dynptr_data(&record, 0, sizeof(*event));
	if (!event) {
		bpf_ringbuf_discard_dynptr(&record, 0);
		return TC_ACT_OK;
	}
	event->length = skb->len;
	bpf_skb_load_bytes(skb, 0, event->head, sizeof(event->head));
	bpf_ringbuf_submit_dynptr(&record, 0);
	return TC_ACT_OK;
}

struct bucket {
	struct bpf_spin_lock lock;
	__u32 tokens;
	__u64 refilled;
};
MAP(buckets, HASH, __u32, struct bucket, 64);

SEC("xdp") int limit(struct xdp_md *ctx)
{
	IPV4(ctx, XDP_PASS);
	__u32 source = ip->saddr;
	struct bucket *bucket = bpf_map_lookup_elem(&buckets, &source);
	if (!bucket) {
		struct bucket fresh = {.tokens = 10};
		bpf_map_update_elem(&buckets, &source, &fresh, BPF_NOEXIST);
		return XDP_PASS;
	}
	__u64 now = bpf_ktime_get_ns();
	bpf_spin_lock(&bucket->lock);
	if (now - bucket->refilled > 1000000) {
		bucket->tokens = 10;
		bucket->refilled = now;
	}
	if (bucket->tokens == 0) {
		bpf_spin_unlock(&bucket->lock);
		return XDP_DROP;
	}
	bucket->tokens--;
	bpf_spin_unlock(&bucket->lock);
	bpf_printk("passed %x", source);
	return XDP_PASS;
}

SEC("tc") int only_listeners(struct __sk_buff *skb)
{
	IPV4(skb, TC_ACT_OK);
	struct tcphdr *tcp = (void *)ip + ip->ihl * 4;
	if ((void *)(tcp + 1) > data_end)
		return TC_ACT_SHOT;
	struct bpf_sock_tuple tuple = {.ipv4 = {ip->saddr, ip->daddr, tcp->source, tcp->dest}};
	struct bpf_sock *sk = bpf_skc_lookup_tcp(skb, &tuple, sizeof(tuple.ipv4), -1, 0);
	if (!sk)
		return TC_ACT_SHOT;
	if (sk->state != BPF_TCP_LISTEN) {
		bpf_sk_release(sk);
		return TC_ACT_SHOT;
	}
	skb->mark = sk->src_port;
	bpf_sk_release(sk);
	return TC_ACT_OK;
}

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(key_size, sizeof(int));
	__uint(value_size, sizeof(int));
} samples SEC(".maps");

SEC("xdp") int sample(struct xdp_md *ctx)
{
	IPV4(ctx, XDP_PASS);
	struct event event = {.source = ip->saddr};
	__u64 flags = BPF_F_CURRENT_CPU | 34ULL << 32;
	bpf_perf_event_output(ctx, &samples, flags, &event, sizeof(event));
	return XDP_PASS;
}
