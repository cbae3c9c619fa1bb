/* A built-in program's own source as host code, in a batch loop, with its map inlined.
 *
 * PROGRAM is the file and ENTRY its function. MAP, if there is one, has ENTRIES entries.
 * FRAME_* give the layout of the engine's descriptors. */
#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#undef MAP_TYPE
#include "xdp.h"

#undef SEC
#define SEC(name) __attribute__((visibility("hidden")))
#define xdp_md host_md
struct host_md {
	unsigned long data, data_end;
};

INLINE void *lookup(const void *key);
INLINE long insert(const void *key, const void *value);
#define bpf_map_lookup_elem(map, key) lookup(key)
#define bpf_map_update_elem(map, key, value, flags) insert(key, value)
/* There is one thread. */
#define __sync_fetch_and_add(counter, amount) (*(counter) += (amount))

#include PROGRAM

#ifdef MAP
typedef typeof(*MAP.key) key_type;
typedef typeof(*MAP.value) value_type;
enum { IS_HASH = sizeof(*MAP.type) / sizeof(int) == MAP_HASH };
enum { WORDS = (sizeof(key_type) + 7) / 8, HUGE_PAGE = 2 << 20 };

static value_type array[IS_HASH ? 1 : ENTRIES];

/* Open addressing, at most a quarter full, with key and value on one cache line. */
enum { SLOTS = IS_HASH ? 4 * ENTRIES : 1 };
struct slot {
	__u64 key[WORDS];
	value_type value;
	_Bool is_used;
} __attribute__((aligned(64)));
static struct slot slots[SLOTS];

__attribute__((constructor)) static void prefer_huge_pages(void)
{
	madvise((void *)((size_t)slots & -(size_t)4096), sizeof(slots), MADV_HUGEPAGE);
}

INLINE __u64 fold(__u64 a, __u64 b)
{
	unsigned __int128 product = (unsigned __int128)a * b;
	return product ^ product >> 64;
}

INLINE __u64 word(const void *key, int index)
{
	__u64 word = 0;
	if (index < WORDS)
		memcpy(&word, key + 8 * index, sizeof(key_type) < 8 ? sizeof(key_type) : 8);
	return word;
}

#ifndef SEEDS
#define SEEDS 0xa0761d6478bd642f, 0xe7037ed1a0b428db, 0x8ebc6af09c88c6e3, 0x589965cc75374cc3, \
	      0x1d8e4e27c47d124f, 0xa3b195354a39b70d, 0x4d5a2da51de1aa47, 0x2d358dccaa6c78a5
#endif

INLINE __u64 hash_of(const void *key)
{
	static const __u64 seeds[] = { SEEDS };
	__u64 sum = 0;
#pragma unroll
	for (int i = 0; i < WORDS; i += 2)
		sum ^= fold(word(key, i) ^ seeds[i], word(key, i + 1) ^ seeds[i + 1]);
	return fold(sum, 0x9e3779b97f4a7c15);
}

INLINE int is_same(const __u64 *stored, const void *key)
{
	__u64 difference = 0;
#pragma unroll
	for (int i = 0; i < WORDS; i++)
		difference |= stored[i] ^ word(key, i);
	return __builtin_expect(!difference, 1);
}

/* The key's slot, or the free one where it would go. */
INLINE struct slot *probe(const void *key)
{
	for (__u64 hash = hash_of(key);; hash++) {
		struct slot *slot = &slots[hash % SLOTS];
		if (is_same(slot->key, key) || !slot->is_used)
			return slot;
	}
}

INLINE void *lookup(const void *key)
{
#ifdef BUCKETS
	/* xdplane's table, which is already full, without its checks for writers. */
	__u32 link = ((__u64 *)BUCKETS)[hash_of(key) & *(__u64 *)MASKS];
	for (; link; link = ((__u64 *)NODES)[link]) {
		__u64 *value = (__u64 *)(VALUES + link * STRIDE);
		if (is_same(value - WORDS, key))
			return value;
	}
	return NULL;
#endif
	if (!IS_HASH)
		return word(key, 0) < ENTRIES ? &array[word(key, 0)] : NULL;
	struct slot *slot = probe(key);
	return __builtin_expect(slot->is_used, 1) ? &slot->value : NULL;
}

INLINE long insert(const void *key, const void *value)
{
	static size_t used;
	struct slot *slot = probe(key);
	if (slot->is_used || used == ENTRIES)
		return -1;
#pragma unroll
	for (int i = 0; i < WORDS; i++)
		slot->key[i] = word(key, i);
	memcpy(&slot->value, value, sizeof(value_type));
	slot->is_used = 1;
	used++;
	return 0;
}

long native_insert(const void *key, const void *value)
{
	return insert(key, value);
}

size_t native_read(const void *key, void *value)
{
	void *found = lookup(key);
	if (found)
		memcpy(value, found, sizeof(value_type));
	return found ? sizeof(value_type) : 0;
}
#endif

__attribute__((flatten)) void native_run(unsigned long base, char *frames, size_t length)
{
	for (char *frame = frames; frame < frames + length * FRAME_SIZE; frame += FRAME_SIZE) {
		struct host_md context = { base + *(__u32 *)(frame + FRAME_DATA),
					   base + *(__u32 *)(frame + FRAME_END) };
		*(__u32 *)(frame + FRAME_VERDICT) = ENTRY(&context);
	}
}
