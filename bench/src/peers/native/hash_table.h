/* Open addressing with linear probing, at most a quarter full. A slot holds the key, the value and
 * its flags, and lies within one cache line if it can. An LRU map evicts by the CLOCK algorithm. */

#define SLOT_WORDS(key_size, value_size) (WORDS_IN(key_size) + WORDS_IN(value_size + 2))
#define SLOT_SIZE(key_size, value_size)                                                            \
	(SLOT_WORDS(key_size, value_size) <= 2 ? 16 :                                              \
	 SLOT_WORDS(key_size, value_size) <= 4 ? 32 :                                              \
	 SLOT_WORDS(key_size, value_size) <= 8 ? 64 : 8 * SLOT_WORDS(key_size, value_size))
#define FOR_EACH_WORD(i, map) _Pragma("unroll") for (size_t i = 0; i < WORDS_IN(map->key_size); i++)

enum { ONLY_IF_ABSENT = 1, ONLY_IF_PRESENT = 2 };

struct slot_flags {
	_Bool is_used, is_referenced;
};

NATIVE __u64 *slot_at(const struct native_map *map, size_t index)
{
	return (__u64 *)(map->memory + index % map->slots * SLOT_SIZE(map->key_size, map->value_size));
}

NATIVE void *value_in(const struct native_map *map, __u64 *slot)
{
	return slot + WORDS_IN(map->key_size);
}

NATIVE struct slot_flags *flags_of(const struct native_map *map, __u64 *slot)
{
	return value_in(map, slot) + map->value_size;
}

/* Zeros follow the key. */
NATIVE __u64 key_word(const struct native_map *map, const void *key, size_t index)
{
	__u64 word = 0;
	if (index < map->key_size / 8)
		memcpy(&word, key + 8 * index, 8);
	else if (index == map->key_size / 8)
		memcpy(&word, key + 8 * index, map->key_size % 8);
	return word;
}

NATIVE __u64 fold_product(__u64 a, __u64 b)
{
	unsigned __int128 product = (unsigned __int128)a * b;
	return product ^ product >> 64;
}

NATIVE __u64 seeded_hash(const struct native_map *map, const void *key, const __u64 *seeds)
{
	__u64 sum = 0;
	FOR_EACH_WORD(i, map)
		if (i % 2 == 0)
			sum ^= fold_product(key_word(map, key, i) ^ seeds[i],
					    key_word(map, key, i + 1) ^ seeds[i + 1]);
	return sum;
}

/* The seeds are constants, and a short key takes only one multiplication. */
NATIVE size_t home_of(const struct native_map *map, const void *key)
{
	static const __u64 seeds[16] = {
		0xa0761d6478bd642f, 0xe7037ed1a0b428db, 0x8ebc6af09c88c6e3, 0x589965cc75374cc3,
		0x1d8e4e27c47d124f, 0xa3b195354a39b70d, 0x4d5a2da51de1aa47, 0x2d358dccaa6c78a5,
		0x8bb84b93962eacc9, 0x4b33a62ed433d4a3, 0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9,
		0x85ebca77c2b2ae63, 0x27d4eb2f165667c5, 0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53,
	};
	const __u64 golden = 0x9e3779b97f4a7c15;
	if (map->key_size <= 8)
		return key_word(map, key, 0) * golden >> (64 - __builtin_ctzl(map->slots));
	__u64 hash = seeded_hash(map, key, seeds);
	return (map->key_size <= 16 ? hash : fold_product(hash, golden)) % map->slots;
}

NATIVE int holds_key(const struct native_map *map, const __u64 *stored, const void *key)
{
	__u64 difference = 0;
	FOR_EACH_WORD(i, map)
		difference |= stored[i] ^ key_word(map, key, i);
	return __builtin_expect(!difference, 1);
}

/* The key's slot, or the free one where it would go. */
NATIVE __u64 *probe_for(const struct native_map *map, const void *key)
{
	for (size_t index = home_of(map, key);; index++) {
		__u64 *slot = slot_at(map, index);
		if (holds_key(map, slot, key) || !flags_of(map, slot)->is_used)
			return slot;
	}
}

NATIVE void *table_lookup(const struct native_map *map, const void *key)
{
	__u64 *slot = probe_for(map, key);
	if (__builtin_expect(!flags_of(map, slot)->is_used, 0))
		return NULL;
	if (map->kind == NATIVE_LRU && !flags_of(map, slot)->is_referenced)
		flags_of(map, slot)->is_referenced = 1;
	return value_in(map, slot);
}

/* Moves back the entries that had to pass the slot, so that no probe ends early. */
NATIVE void vacate(const struct native_map *map, __u64 *slot)
{
	size_t size = SLOT_SIZE(map->key_size, map->value_size), hole = ((char *)slot - map->memory) / size;
	for (size_t index = hole + 1; flags_of(map, slot = slot_at(map, index))->is_used; index++) {
		if ((index - home_of(map, slot)) % map->slots >= index - hole) {
			memcpy(slot_at(map, hole), slot, size);
			hole = index;
		}
	}
	flags_of(map, slot_at(map, hole))->is_used = 0;
	map->usage->entries--;
}

/* Returns the place of the evicted key in the clock. */
NATIVE size_t evict(const struct native_map *map)
{
	for (;;) {
		size_t place = map->usage->hand++ % map->max_entries;
		__u64 *slot = probe_for(map, &map->keys[place * WORDS_IN(map->key_size)]);
		if (!flags_of(map, slot)->is_referenced)
			return vacate(map, slot), place;
		flags_of(map, slot)->is_referenced = 0;
	}
}

NATIVE long table_update(const struct native_map *map, const void *key, const void *value,
			 __u64 flags)
{
	__u64 *slot = probe_for(map, key);
	if (flags == (flags_of(map, slot)->is_used ? ONLY_IF_ABSENT : ONLY_IF_PRESENT))
		return -1;
	if (!flags_of(map, slot)->is_used) {
		size_t place = map->usage->entries;
		if (place == map->max_entries) {
			if (map->kind != NATIVE_LRU)
				return -1;
			place = evict(map);
			slot = probe_for(map, key);
		}
		FOR_EACH_WORD(i, map) {
			slot[i] = key_word(map, key, i);
			if (map->kind == NATIVE_LRU)
				map->keys[place * WORDS_IN(map->key_size) + i] = slot[i];
		}
		*flags_of(map, slot) = (struct slot_flags){ .is_used = 1 };
		map->usage->entries++;
	}
	memcpy(value_in(map, slot), value, map->value_size);
	return 0;
}

/* Not for an LRU map, whose clock would keep the key. */
NATIVE long table_delete(const struct native_map *map, const void *key)
{
	__u64 *slot = probe_for(map, key);
	return flags_of(map, slot)->is_used ? vacate(map, slot), 0 : -1;
}
