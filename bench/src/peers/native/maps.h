/* Maps for one thread, in static memory. A map's description is a constant, so that each inlined
 * operation is specialised for its map. */

#pragma push_macro("MAP_TYPE")
#undef MAP_TYPE
#include <sys/mman.h>
#pragma pop_macro("MAP_TYPE")

struct native_map {
	enum { NATIVE_ARRAY, NATIVE_HASH, NATIVE_LRU, NATIVE_PREFIXES } kind;
	size_t key_size, value_size, max_entries;
	/* A power of two, in a hash table. */
	size_t slots;
	char *memory;
	struct native_usage {
		size_t entries, hand;
	} *usage;
	/* An LRU map's keys, in the order in which the clock's hand visits them. */
	__u64 *keys;
};

#define WORDS_IN(size) (((size) + 7) / 8)

#include "hash_table.h"
#include "our_table.h"
#include "prefixes.h"

#define MEMORY_SIZE(kind, key_size, value_size, slots)                                \
	(kind == NATIVE_ARRAY	 ? slots * value_size :                               \
	 kind == NATIVE_PREFIXES ? sizeof(struct prefixes) + MAX_PREFIXES * value_size : \
				   slots * SLOT_SIZE(key_size, value_size))

#define DEFINE_NATIVE_MAP(name, kind, key_size, value_size, max_entries, slots)                   \
	static char name##_memory[MEMORY_SIZE(kind, key_size, value_size, slots)]                 \
		__attribute__((aligned(64)));                                                     \
	static __u64 name##_keys[kind == NATIVE_LRU ? max_entries * WORDS_IN(key_size) : 1];      \
	static struct native_usage name##_usage;                                                  \
	static const struct native_map native_##name = {                                          \
		kind, key_size, value_size, max_entries, slots, name##_memory, &name##_usage, name##_keys \
	};                                                                                        \
	__attribute__((constructor)) static void name##_prefer_huge_pages(void)                   \
	{                                                                                         \
		madvise((void *)((size_t)name##_memory & -4096ul), sizeof(name##_memory), MADV_HUGEPAGE); \
	}

NATIVE void *native_lookup(const struct native_map *map, const void *key)
{
	if (map->kind == NATIVE_ARRAY) {
		size_t index = word_at(key);
		return index < map->max_entries ? map->memory + index * map->value_size : NULL;
	}
	if (map->kind == NATIVE_PREFIXES)
		return prefixes_lookup(map, key);
#ifdef OUR_TABLE
	return our_table_lookup(map, key);
#endif
	return table_lookup(map, key);
}

NATIVE long native_update(const struct native_map *map, const void *key, const void *value,
			  __u64 flags)
{
	if (map->kind == NATIVE_PREFIXES)
		return prefixes_insert(map, key, value);
	if (map->kind != NATIVE_ARRAY)
		return table_update(map, key, value, flags);
	void *found = native_lookup(map, key);
	if (found)
		memcpy(found, value, map->value_size);
	return found ? 0 : -1;
}

NATIVE long native_delete(const struct native_map *map, const void *key)
{
	return table_delete(map, key);
}
