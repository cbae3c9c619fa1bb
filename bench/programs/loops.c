/* Loops over packet bytes, written as the verifier needs them: with a constant bound, and a test
 * against the packet's end in each round. bench/peers builds them with -mcpu=v1 and -mcpu=v3. */
#include "common.h"

static __always_inline __u32 rotate(__u32 word, int bits)
{
	return word << bits | word >> (32 - bits);
}

/* An unrolled hash of 12 words, made of 32-bit adds and rotates, and reduced to a table's size. */
SEC("xdp") int mix32(struct xdp_md *ctx)
{
	__u32 *words = (void *)(start_of(ctx) + IP_AT + 12), left = 0x5bd1e995, right = 48;

	if ((__u8 *)(words + 12) > end_of(ctx))
		return XDP_ABORTED;
#pragma unroll
	for (int i = 0; i < 12; i++) {
		left = rotate(left + words[i], 5) ^ right;
		right = rotate(right, 21) - left;
	}
	return verdict_of(right % 65521);
}

/* The Internet checksum of the whole datagram, 16 bits at a time. */
SEC("xdp") int udp_checksum(struct xdp_md *ctx)
{
	__u16 *next = (void *)(start_of(ctx) + UDP_AT), *end = (void *)end_of(ctx);
	__u32 sum = 0;

	for (int i = 0; i < 750; i++) {
		if (next + 1 > end)
			break;
		sum += *next;
		next++;
	}
	sum = (sum >> 16) + (sum & 0xffff);
	sum += sum >> 16;
	return verdict_of((__u16)~sum);
}

/* FNV-1a over a name of up to 128 bytes, in lower case. */
SEC("xdp") int hash_name(struct xdp_md *ctx)
{
	__u8 *name = start_of(ctx) + PAYLOAD_AT, *end = end_of(ctx);
	__u32 hash = 0x811c9dc5;

	for (int i = 0; i < 128; i++) {
		if (name + i + 1 > end)
			break;
		__u8 letter = name[i];
		if (letter >= 'A' && letter <= 'Z')
			letter += 'a' - 'A';
		hash = (hash ^ letter) * 0x01000193;
	}
	return verdict_of(hash);
}

/* Drops a packet that has "Host" near the start of its payload. */
SEC("xdp") int find_word(struct xdp_md *ctx)
{
	__u8 *payload = start_of(ctx) + PAYLOAD_AT, *end = end_of(ctx);

	for (int i = 0; i < 512; i++) {
		__u8 *at = payload + i;
		if (at + 4 > end)
			break;
		if (at[0] == 'H' && at[1] == 'o' && at[2] == 's' && at[3] == 't')
			return XDP_DROP;
	}
	return XDP_PASS;
}

/* Copies up to 256 bytes of the payload to a map value, one at a time. */
SEC("xdp") int copy_bytes(struct xdp_md *ctx)
{
	__u8 *payload = start_of(ctx) + PAYLOAD_AT, *end = end_of(ctx);
	struct buffer *copy = own_buffer();

	if (!copy)
		return XDP_ABORTED;
	for (int i = 0; i < 256; i++) {
		if (payload + i + 1 > end)
			break;
		copy->bytes[i] = payload[i];
	}
	return XDP_PASS;
}
