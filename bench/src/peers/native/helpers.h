/* The helpers that the workloads call, other than those of maps. They trust their arguments. */

#define xdp_md native_md
struct native_md {
	unsigned long data, data_end;
	_Bool has_new_start, has_new_end;
};

#define bpf_xdp_adjust_head native_adjust_head
NATIVE long native_adjust_head(struct native_md *ctx, int delta)
{
	ctx->data += delta;
	ctx->has_new_start = 1;
	return 0;
}

#define bpf_xdp_adjust_tail native_adjust_tail
NATIVE long native_adjust_tail(struct native_md *ctx, int delta)
{
	if (delta > 0)
		memset((void *)ctx->data_end, 0, delta);
	ctx->data_end += delta;
	ctx->has_new_end = 1;
	return 0;
}

#define bpf_xdp_load_bytes native_load_bytes
NATIVE long native_load_bytes(struct native_md *ctx, __u32 offset, void *to, __u32 size)
{
	if (ctx->data + offset + size > ctx->data_end)
		return -1;
	memcpy(to, (void *)ctx->data + offset, size);
	return 0;
}

/* As in the engine, reading the clock is one load. The benchmark never advances it. */
EXPORTED __u64 native_time;
#define bpf_ktime_get_ns() native_time

#define bpf_loop native_loop
NATIVE long native_loop(__u32 count, void *step, void *argument, __u64 flags)
{
	for (__u32 index = 0; index < count; index++)
		if (((int (*)(__u32, void *))step)(index, argument))
			return index + 1;
	return count;
}

NATIVE __u32 word_at(const void *bytes)
{
	__u32 word;
	memcpy(&word, bytes, sizeof(word));
	return word;
}

#define bpf_csum_diff native_csum_diff
NATIVE long native_csum_diff(const void *from, __u32 from_size, const void *to, __u32 to_size,
			     __u32 seed)
{
	__u64 sum = seed;
	for (size_t i = 0; i < from_size / 4; i++)
		sum += ~word_at(from + 4 * i);
	for (size_t i = 0; i < to_size / 4; i++)
		sum += word_at(to + 4 * i);
	/* Adding a number to its own rotation leaves the folded sum in the high half. */
	__u32 half = (sum + __builtin_rotateleft64(sum, 32)) >> 32;
	return (half + __builtin_rotateleft32(half, 16)) >> 16;
}

/* One batch's records, each after a word with its size. The reader keeps up, as in the engine. */
EXPORTED __u64 native_records[1 << 14];
EXPORTED size_t native_records_size;

#define bpf_ringbuf_reserve(ring, size, flags) native_reserve(size)
#define bpf_ringbuf_submit(record, flags)
NATIVE void *native_reserve(size_t size)
{
	size_t at = native_records_size, after = at + 1 + (size + 7) / 8;
	if (after > sizeof(native_records) / 8)
		return NULL;
	native_records_size = after;
	native_records[at] = size;
	return &native_records[at + 1];
}

#include "syn_cookies.h"
