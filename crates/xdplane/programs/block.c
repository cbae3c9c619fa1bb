/* Drops packets from listed prefixes, and from sources that send too fast. */
#include "packet.h"

enum { MAP_LRU_HASH = 9, MAP_LPM_TRIE = 11, MAP_RINGBUF = 27, MAP_NO_PREALLOC = 1 };

static __u64 (*const bpf_ktime_get_ns)(void) = (void *)5;
static long (*const bpf_ringbuf_output)(void *ring, void *data, __u64 size, __u64 flags) = (void *)130;

/* Packets a second from each source; 0 is no limit. */
const volatile __u32 rate = 0;
/* Packets that a source may send at once; 0 is a second's worth. */
const volatile __u32 burst = 0;
/* Whether an IPv6 /64 counts as one source, as its owner can use any address in it. */
const volatile _Bool ipv6_by_subnet = 0;
/* Whether each drop is sent to `drops`. */
const volatile _Bool report_drops = 1;

enum reason { NOT_IP, UNLISTED, ALLOWED, BLOCKED, OVER_RATE, UNREADABLE, REASONS };

/* IPv6, or IPv4 after ::ffff:. */
typedef __be32 mapped_ip[4];

/* The version is part of what is matched, so that ::/0 takes in no IPv4 address. */
struct prefix {
	__u32 length, ip_version;
	__be32 address[4];
};

/* A token is a billion parts, so that each nanosecond adds `rate` whole parts. */
#define TOKEN 1000000000ull

struct bucket {
	__u64 parts, filled_at;
};

struct drop {
	mapped_ip source;
	enum reason reason;
	__u32 bytes;
};

struct list {
	MAP_NUMBER(type, MAP_LPM_TRIE);
	MAP_NUMBER(max_entries, 1 << 21);
	MAP_NUMBER(map_flags, MAP_NO_PREALLOC);
	MAP_TYPE(key, struct prefix);
	MAP_TYPE(value, __u32);
};

struct list blocked SEC(".maps");
struct list allowed SEC(".maps");

struct {
	MAP_NUMBER(type, MAP_LRU_HASH);
	MAP_NUMBER(max_entries, 1 << 18);
	MAP_TYPE(key, mapped_ip);
	MAP_TYPE(value, struct bucket);
} buckets SEC(".maps");

struct {
	MAP_NUMBER(type, MAP_PERCPU_ARRAY);
	MAP_NUMBER(max_entries, REASONS);
	MAP_TYPE(key, enum reason);
	MAP_TYPE(value, __u64);
} reasons SEC(".maps");

struct {
	MAP_NUMBER(type, MAP_RINGBUF);
	MAP_NUMBER(max_entries, 1 << 18);
	MAP_TYPE(value, struct drop);
} drops SEC(".maps");

/* CPUs may race on a bucket, which lets a little more through and never stalls one. */
INLINE int take_token(mapped_ip source)
{
	__u64 now = bpf_ktime_get_ns(), per_ns = rate;
	__u64 full = (burst ? burst : per_ns) * TOKEN;
	struct bucket *bucket = bpf_map_lookup_elem(&buckets, source);
	if (!bucket) {
		struct bucket first = { full - TOKEN, now };
		bpf_map_update_elem(&buckets, source, &first, UPDATE_IF_ABSENT);
		return 1;
	}

	__u64 parts = bucket->parts, filled_at = bucket->filled_at;
	if (now > filled_at) {
		__u64 waited = now - filled_at;
		/* The product could overflow after a long wait. */
		parts = waited > full / per_ns ? full : parts + waited * per_ns;
		bucket->filled_at = now;
	}
	if (parts > full)
		parts = full;
	int has_token = parts >= TOKEN;
	bucket->parts = has_token ? parts - TOKEN : parts;
	return has_token;
}

/* Decides on a packet, and fills in its source. */
INLINE enum reason judge(struct cursor *cursor, mapped_ip source)
{
	__be16 type = skip_link_layer(cursor);
	struct prefix host = {};
	struct ipv4 *ipv4;
	struct ipv6 *ipv6;

	if (type == htons(ETH_IPV4)) {
		if (!take(cursor, ipv4))
			return UNREADABLE;
		host = (struct prefix){ 32 + 32, 4, { ipv4->source } };
		source[2] = __builtin_bswap32(0xffff);
		source[3] = ipv4->source;
	} else if (type == htons(ETH_IPV6)) {
		if (!take(cursor, ipv6))
			return UNREADABLE;
		host = (struct prefix){ 32 + 128, 6 };
		__builtin_memcpy(host.address, ipv6->source, sizeof(mapped_ip));
		__builtin_memcpy(source, ipv6->source, sizeof(mapped_ip));
	} else {
		/* Further tags could hide a blocked source. */
		int is_tag = type == htons(ETH_VLAN) || type == htons(ETH_SERVICE_VLAN);
		return is_tag ? UNREADABLE : NOT_IP;
	}

	if (bpf_map_lookup_elem(&allowed, &host))
		return ALLOWED;
	if (bpf_map_lookup_elem(&blocked, &host))
		return BLOCKED;
	if (!rate)
		return UNLISTED;

	mapped_ip sender = { source[0], source[1], source[2], source[3] };
	if (ipv6_by_subnet && host.ip_version == 6)
		sender[2] = sender[3] = 0;
	return take_token(sender) ? UNLISTED : OVER_RATE;
}

SEC("xdp")
int block(struct xdp_md *ctx)
{
	struct cursor cursor = start_of(ctx);
	struct drop drop = { .bytes = cursor.end - cursor.at };
	drop.reason = judge(&cursor, drop.source);

	__u64 *packets = bpf_map_lookup_elem(&reasons, &drop.reason);
	if (packets)
		*packets += 1;
	if (drop.reason < BLOCKED)
		return XDP_PASS;
	if (report_drops)
		bpf_ringbuf_output(&drops, &drop, sizeof(drop), 0);
	return XDP_DROP;
}
