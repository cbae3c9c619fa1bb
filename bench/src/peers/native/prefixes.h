/* Longest-prefix match among a few IPv4 prefixes. Vector instructions compare the address with all
 * of them at once, which is faster than any trie of that size. */

enum { MAX_PREFIXES = 16 };

typedef __u32 prefix_lanes __attribute__((ext_vector_type(MAX_PREFIXES)));
typedef _Bool prefix_bits __attribute__((ext_vector_type(MAX_PREFIXES)));

/* The longest come first. The values follow, in the same order. */
struct prefixes {
	prefix_lanes masks, networks;
	__u16 used;
};

NATIVE char *prefix_value(const struct native_map *map, size_t index)
{
	return map->memory + sizeof(struct prefixes) + index * map->value_size;
}

/* The key must be a whole address. */
NATIVE void *prefixes_lookup(const struct native_map *map, const void *key)
{
	const struct prefixes *all = (void *)map->memory;
	prefix_bits same =
		__builtin_convertvector((all->masks & word_at(key + 4)) == all->networks, prefix_bits);
	__u16 found;
	memcpy(&found, &same, sizeof(found));
	found &= all->used;
	return found ? prefix_value(map, __builtin_ctz(found)) : NULL;
}

/* The prefix must be new. */
NATIVE long prefixes_insert(const struct native_map *map, const void *key, const void *value)
{
	struct prefixes *all = (void *)map->memory;
	__u32 mask = ~(0xffffffffull >> word_at(key));
	size_t at = map->usage->entries;
	if (at == map->max_entries)
		return -1;
	all->used |= 1 << map->usage->entries++;
	for (; at && __builtin_bswap32(all->masks[at - 1]) < mask; at--) {
		all->masks[at] = all->masks[at - 1];
		all->networks[at] = all->networks[at - 1];
		memcpy(prefix_value(map, at), prefix_value(map, at - 1), map->value_size);
	}
	all->masks[at] = __builtin_bswap32(mask);
	all->networks[at] = all->masks[at] & word_at(key + 4);
	memcpy(prefix_value(map, at), value, map->value_size);
	return 0;
}
