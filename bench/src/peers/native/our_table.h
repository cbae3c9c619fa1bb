/* A lookup in xdplane's hash table, which is already full, without its checks for writers.
 * our_table.rs defines the macros. */
#ifdef OUR_TABLE

NATIVE void *our_table_lookup(const struct native_map *map, const void *key)
{
	static const __u64 seeds[] = { SEEDS };
	__u64 hash = seeded_hash(map, key, seeds) * 0x9e3779b97f4a7c15;
	__u32 link = ((__u64 *)BUCKETS)[hash >> *(__u64 *)SHIFT];
	for (; link; link = ((__u64 *)NODES)[link / STRIDE]) {
		__u64 *value = (__u64 *)(ARENA + link);
		if (holds_key(map, value - WORDS_IN(map->key_size), key))
			return value;
	}
	return NULL;
}

#endif
