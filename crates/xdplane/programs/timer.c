/* Feeds stored packets to a program inside Linux, so that one test run times many of them. */
#include "xdp.h"

enum { MAP_ARRAY = 2, SHORTEST = 14, BY_WORDS = 130, UNFED = -1 };

static __u64 (*const bpf_ktime_get_ns)(void) = (void *)5;
static long (*const bpf_xdp_adjust_head)(struct xdp_md *ctx, int delta) = (void *)44;
static long (*const bpf_xdp_adjust_tail)(struct xdp_md *ctx, int delta) = (void *)65;
static long (*const bpf_loop)(__u32 count, void *step, void *argument, __u64 flags) = (void *)181;
static long (*const bpf_xdp_store_bytes)(struct xdp_md *ctx, __u32 offset, void *bytes,
					 __u32 length) = (void *)190;
/* No helper: the loader makes this a call of the program that is timed. */
static int (*const timed_program)(struct xdp_md *ctx) = (void *)0x71ed;

struct cell {
	__u32 length;
	__u16 padding;
	__u8 bytes[];
};

/* The loader sizes it, and sets the longest length. */
struct {
	MAP_NUMBER(type, MAP_ARRAY);
	MAP_NUMBER(max_entries, 1);
	MAP_NUMBER(key_size, 4);
	MAP_NUMBER(value_size, 8);
} cells SEC(".maps");

/* The loader writes `next` and `left` before a test run of `feed_one`, and reads the rest after. */
struct progress {
	__u32 next, left;
	__u64 started, finished;
};
struct {
	MAP_NUMBER(type, MAP_ARRAY);
	MAP_NUMBER(max_entries, 1);
	MAP_NUMBER(key_size, 4);
	MAP_NUMBER(value_size, sizeof(struct progress));
} progress SEC(".maps");

const volatile __u32 longest = 0;
const volatile _Bool moves_head = 0;

__u32 next_cell;
int verdict;
/* Addresses, which become plain numbers by passing through memory. */
volatile __u64 first_head, head;

/* Undoes what the program did to the ends. It costs an empty program the same calls. */
INLINE int reshape(struct xdp_md *ctx, __u64 length)
{
	if (moves_head) {
		head = ctx->data;
		if (bpf_xdp_adjust_head(ctx, first_head - head))
			return 0;
	}
	int growth = length - (ctx->data_end - ctx->data);
	return !growth || !bpf_xdp_adjust_tail(ctx, growth);
}

/* Global, so that the verifier does not walk the program once for each way through this. */
__attribute__((noinline)) int refill(struct xdp_md *ctx)
{
	__u32 key = next_cell++;
	struct cell *cell = bpf_map_lookup_elem(&cells, &key);
	if (!cell)
		return 0;
	__u64 length = cell->length;
	asm volatile("" : "+r"(length));
	if (length > longest)
		return 0;
	asm volatile("" : "+r"(length));
	if (length < SHORTEST || !reshape(ctx, length))
		return 0;
	asm volatile("" : "+r"(length));
	if (length > BY_WORDS)
		bpf_xdp_store_bytes(ctx, BY_WORDS, cell->bytes + BY_WORDS, length - BY_WORDS);

	void *data = (void *)(long)ctx->data, *end = (void *)(long)ctx->data_end;
	__u64 last = length - 8;
	asm volatile("" : "+r"(last));
	void *last_word = data + last;
	if (last_word + 8 > end || data + SHORTEST > end)
		return 0;
	*(__u64 *)last_word = *(__u64 *)(cell->bytes + last);
	*(__u16 *)data = *(__u16 *)cell->bytes;
	/* Words from byte 2 on split no field of an IP header, whose load would then stall. */
#pragma unroll
	for (int at = 2; at < BY_WORDS; at += 8) {
		if (at + 8 > length || data + at + 8 > end)
			break;
		*(volatile __u64 *)(data + at) = *(volatile __u64 *)(cell->bytes + at);
	}
	return 1;
}

static long step(__u64 index, struct xdp_md **ctx)
{
	if (!refill(*ctx)) {
		verdict = UNFED;
		return 1;
	}
	verdict = timed_program(*ctx);
	return 0;
}

/* The test run's own packet says which cells to run. Returns the last verdict. */
SEC("xdp")
int feed(struct xdp_md *ctx)
{
	struct { __u32 first, count; } *order = (void *)(long)ctx->data;
	if ((void *)(order + 1) > (void *)(long)ctx->data_end)
		return UNFED;
	next_cell = order->first;
	first_head = ctx->data;
	bpf_loop(order->count, step, &ctx, 0);
	return verdict;
}

/* For a program that makes tail calls, of which Linux allows 33 each time it enters a program.
 * The test run's own `repeat` is the loop, and each repetition gets the next cell. */
SEC("xdp")
int feed_one(struct xdp_md *ctx)
{
	__u32 zero = 0;
	struct progress *run = bpf_map_lookup_elem(&progress, &zero);
	if (!run || !run->left)
		return UNFED;
	if (!run->started) {
		next_cell = run->next;
		first_head = ctx->data;
		run->started = bpf_ktime_get_ns();
	}
	if (!refill(ctx)) {
		run->left = 0;
		return UNFED;
	}
	int code = timed_program(ctx);
	if (!--run->left)
		run->finished = bpf_ktime_get_ns();
	return code;
}
