/* A program's own source as host code, in a batch loop, with its maps and helpers inlined.
 *
 * PROGRAM is the file and ENTRY its function. The header that declares its helpers has been included
 * already. MAPS lists its maps, and FRAME_* give the layout of the engine's descriptors. */
#include <stddef.h>
#include <string.h>

#define NATIVE static inline __attribute__((always_inline))
/* Not "default", or the code would reach its own variables through a table. */
#define EXPORTED __attribute__((visibility("protected")))

#include "helpers.h"
#include "maps.h"

#undef SEC
#define SEC(name)
/* These are for the verifier, or for tests of it. */
#define noinline always_inline
#undef barrier_var
#define barrier_var(variable)
/* There is one thread. */
#define __sync_fetch_and_add(counter, amount) (*(counter) += (amount))

/* The program declares the maps' variables, so these are defined after it. */
NATIVE const struct native_map *describe(const void *variable);
#define bpf_map_lookup_elem(map, key) native_lookup(describe(map), key)
#define bpf_map_update_elem(map, key, value, flags) native_update(describe(map), key, value, flags)
#define bpf_map_delete_elem(map, key) native_delete(describe(map), key)

#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#include PROGRAM
#pragma clang attribute pop

#define MAP(name, ...) DEFINE_NATIVE_MAP(name, __VA_ARGS__)
MAPS
#undef MAP

/* Once this has been inlined, the compiler knows everything about the map but its contents. */
NATIVE const struct native_map *describe(const void *variable)
{
#define MAP(name, ...)         \
	if (variable == &name) \
		return &native_##name;
	MAPS
#undef MAP
	__builtin_unreachable();
}

/* Through these, the benchmark fills and reads each map. */
#define MAP(name, ...)                                                   \
	EXPORTED long native_insert_##name(const void *key, void *value) \
	{                                                                \
		return native_update(&native_##name, key, value, 0);     \
	}                                                                \
	EXPORTED void *native_find_##name(const void *key)               \
	{                                                                \
		return native_lookup(&native_##name, key);               \
	}
MAPS
#undef MAP

EXPORTED void native_run(unsigned long base, char *frames, size_t length)
{
	native_records_size = 0;
	for (char *frame = frames; frame < frames + length * FRAME_SIZE; frame += FRAME_SIZE) {
		__u32 *data = (__u32 *)(frame + FRAME_DATA), *end = (__u32 *)(frame + FRAME_END);
		struct native_md context = { base + *data, base + *end };
		*(__u32 *)(frame + FRAME_VERDICT) = ENTRY(&context);
		/* The compiler removes these if the program never moves that end. */
		if (context.has_new_start)
			*data = context.data - base;
		if (context.has_new_end)
			*end = context.data_end - base;
	}
}
