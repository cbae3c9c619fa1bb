// Drops the packets whose last byte of the destination MAC address is `banned`, and reports each.

#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

const volatile __u32 banned = 0;
__u64 seen = 0;

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 4096);
} drops SEC(".maps");

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __uint(key_size, 4);
  __uint(value_size, 4);
} passes SEC(".maps");

SEC("xdp") int filter(struct xdp_md *ctx) {
  __u8 *data = (void *)(long)ctx->data;
  if (data + 14 > (__u8 *)(long)ctx->data_end)
    return XDP_ABORTED;
  __u64 number = ++seen;
  if (data[5] == banned) {
    bpf_ringbuf_output(&drops, &number, sizeof number, 0);
    return XDP_DROP;
  }
  bpf_perf_event_output(ctx, &passes, BPF_F_CURRENT_CPU, &number, sizeof number);
  return XDP_PASS;
}

char LICENSE[] SEC("license") = "GPL";
