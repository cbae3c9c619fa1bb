// random_maps FIRST END: for each seed, makes random map calls, valid and not, and prints the results.
//
// It prints nothing that Linux leaves open: no id, and a hash map's keys only as a sum.

#include "calls.h"

enum { MAPS = 6, CALLS = 250, ROOM = 1 << 18 };

static struct map { int fd, type, key, value, entries; } maps[MAPS];
static unsigned char key[ROOM], value[ROOM], cursor[64];
static unsigned long state;
static int cpus;

static unsigned below(unsigned end) {
  state = state * 6364136223846793005 + 1442695040888963407;
  return (state >> 33) % end;
}

#define ANY(...) ({ long all[] = {__VA_ARGS__}; all[below(sizeof all / sizeof *all)]; })
#define RARELY(odd, usual) (below(16) ? (usual) : (odd))
#define IS(type_) (m->type == BPF_MAP_TYPE_##type_)

static int is_lru(struct map *m) { return IS(LRU_HASH) || IS(LRU_PERCPU_HASH); }
static int is_hashed(struct map *m) { return IS(HASH) || IS(PERCPU_HASH) || is_lru(m) || IS(HASH_OF_MAPS) || IS(DEVMAP_HASH); }
static int holds_ids(struct map *m) { return IS(PROG_ARRAY) || IS(ARRAY_OF_MAPS) || IS(HASH_OF_MAPS); }
static int has_no_key(struct map *m) { return IS(QUEUE) || IS(STACK) || IS(BLOOM_FILTER) || IS(RINGBUF); }

// The bytes of a value in a call.
static int value_len(struct map *m) {
  int is_per_cpu = IS(PERCPU_HASH) || IS(PERCPU_ARRAY) || IS(LRU_PERCPU_HASH);
  return is_per_cpu ? (m->value + 7) / 8 * 8 * cpus : m->value;
}

static unsigned long digest(const unsigned char *bytes, int len) {
  unsigned long sum = 0;
  for (int at = 0; at < len; at++) sum = (sum + bytes[at] + 1) * 0x100000001b3;
  return sum;
}

// Linux keeps the padding of a per-CPU value, which no program can see.
static unsigned long value_digest(struct map *m, const unsigned char *bytes) {
  unsigned long sum = 0;
  for (int at = 0; at < value_len(m) && !holds_ids(m); at += (m->value + 7) / 8 * 8)
    sum = sum * 31 + digest(bytes + at, m->value);
  return sum;
}

static void make(struct map *m) {
  close(m->fd);
  m->type = RARELY(ANY(0, 999), ANY(1, 1, 2, 2, 3, 4, 5, 6, 9, 10, 11, 11, 12, 13, 14, 16, 22, 23, 25, 27, 30));
  int is_plain = is_hashed(m) && !IS(DEVMAP_HASH);
  int is_word = holds_ids(m) || IS(PERF_EVENT_ARRAY) || IS(DEVMAP) || IS(DEVMAP_HASH) || IS(CPUMAP);
  m->key = RARELY(ANY(0, 3, 8), has_no_key(m) ? 0 : IS(LPM_TRIE) ? ANY(5, 8) : is_plain ? ANY(4, 5, 16) : 4);
  m->value = RARELY(ANY(0, 5), IS(RINGBUF) ? 0 : is_word ? 4 : ANY(1, 4, 8, 12));
  // An LRU map is never filled, since Linux evicts early.
  m->entries = RARELY(0, IS(RINGBUF) || is_lru(m) ? 4096 : ANY(1, 3, 8));
  int flags = RARELY(ANY(1, 8, 16, 24, 64, 128, 256, 384, 1024, 1 << 30), IS(LPM_TRIE) ? 1 : 0);
  if (IS(BLOOM_FILTER)) flags |= BPF_F_ZERO_SEED;
  int inner = RARELY(999, maps[below(MAPS)].fd);
  m->fd = BPF(BPF_MAP_CREATE, a->map_type = m->type, a->key_size = m->key, a->value_size = m->value,
              a->max_entries = m->entries, a->map_flags = flags, a->inner_map_fd = inner,
              strcpy(a->map_name, RARELY("a-b", "a.b")));
  printf("create %d %d %d %d %#x: %d", m->type, m->key, m->value, m->entries, flags, m->fd);
  if (m->fd < 0) *m = (struct map){-1, 1, 4, 4};
}

static void fill(struct map *m, unsigned char *key, unsigned char *value, int program) {
  memset(key, 0, m->key);
  if (IS(LPM_TRIE)) key[4] = ANY(0, 0x40, 0x80, 0xc0, 0xc1);
  key[0] = IS(LPM_TRIE) ? ANY(0, 1, 2, 7, 8, 8, 40) : below(10);
  for (int at = 0; at < value_len(m); at++) value[at] = below(3);
  int word = IS(CPUMAP) ? ANY(0, 20000) : IS(DEVMAP) || IS(DEVMAP_HASH) ? ANY(0, 1, 1, 1 << 30)
             : IS(PROG_ARRAY) ? RARELY(ANY(1, 999), program) : maps[below(MAPS)].fd;
  if (holds_ids(m) || IS(PERF_EVENT_ARRAY) || IS(CPUMAP) || IS(DEVMAP) || IS(DEVMAP_HASH)) memcpy(value, &word, 4);
}

static void walk(struct map *m) {
  unsigned long sum = 0;
  int count = 0, result;
  while (!(result = element(BPF_MAP_GET_NEXT_KEY, m->fd, count ? key : NULL, key, 0)))
    sum = sum * (is_hashed(m) ? 1 : 31) + digest(key, m->key), count++;
  printf("walk: %d, %d keys %lx", result, count, sum);
}

// Reads the whole map, a few elements at a time.
static void read_batches(struct map *m, int command) {
  unsigned long sum = 0;
  int count = 0, result = 0, step = is_hashed(m) ? 64 : 1 + below(4), flags = RARELY(ANY(1, 4), 0);
  for (int round = 0; !result; round++) {
    union bpf_attr a = {.batch = {round ? (long)cursor : 0, (long)cursor, (long)key, (long)value, step, m->fd, flags}};
    result = call(command, &a, 56);
    for (int at = 0; (!result || result == -ENOENT) && at < a.batch.count; at++, count++)
      sum = sum * (is_hashed(m) ? 1 : 31) + digest(key + at * m->key, m->key) * (1 + value_digest(m, value + at * value_len(m)));
  }
  printf("batch %d: %d, %d elements %lx", command, result, count, sum);
}

static void write_batch(struct map *m, int command, int program) {
  union bpf_attr a = {.batch = {0, 0, RARELY(8, (long)key), (long)value, below(4), m->fd, RARELY(ANY(1, 4), 0)}};
  for (int at = 0; at < a.batch.count; at++) fill(m, key + at * m->key, value + at * value_len(m), program);
  int result = call(command, &a, 56);
  printf("batch %d: %d, %u elements", command, result, a.batch.count);
}

static void step(struct map *m, int program) {
  fill(m, key, value, program);
  int fd = RARELY(ANY(1, 999, program), m->fd), choice = below(24), result;
  void *k = RARELY((void *)ANY(0, 8), has_no_key(m) ? NULL : key), *v = RARELY((void *)8, value);
  struct bpf_map_info info = {};
  printf("type %d fd %d key %d ", m->type, fd, key[0]);
  if (m->fd < 0 || !below(40)) {
    make(m);
  } else if (choice < 9) {
    long flags = RARELY(ANY(3, 4, 5), ANY(0, 0, 1, 2));
    printf("update %ld: %d", flags, element(BPF_MAP_UPDATE_ELEM, fd, k, v, flags));
  } else if (choice < 14) {
    int command = ANY(BPF_MAP_LOOKUP_ELEM, BPF_MAP_LOOKUP_ELEM, BPF_MAP_LOOKUP_AND_DELETE_ELEM);
    result = element(command, fd, k, v, RARELY(ANY(1, 4), 0));
    printf("lookup %d: %d %lx", command, result, result ? 0 : value_digest(m, value));
  } else if (choice < 16) {
    printf("delete: %d", element(BPF_MAP_DELETE_ELEM, fd, k, RARELY(value, NULL), 0));
  } else if (choice < 18 && !is_hashed(m)) {
    result = element(BPF_MAP_GET_NEXT_KEY, fd, k, v, 0);
    printf("next: %d %lx", result, result ? 0 : digest(value, m->key));
  } else if (choice < 19) {
    walk(m);
  } else if (choice < 21) {
    read_batches(m, ANY(BPF_MAP_LOOKUP_BATCH, BPF_MAP_LOOKUP_BATCH, BPF_MAP_LOOKUP_AND_DELETE_BATCH));
  } else if (choice < 23) {
    write_batch(m, ANY(BPF_MAP_UPDATE_BATCH, BPF_MAP_DELETE_BATCH), program);
  } else if (!below(4)) {
    printf("freeze: %ld", BPF(BPF_MAP_FREEZE, a->map_fd = fd));
  } else {
    result = BPF(BPF_OBJ_GET_INFO_BY_FD, a->info.bpf_fd = RARELY(ANY(1, 999), m->fd), a->info.info_len = 40, a->info.info = (long)&info);
    info.id = 0;
    printf("info: %d %lx", result, digest((void *)&info, 40));
  }
  puts("");
}

int main(int count, char **arguments) {
  int program = constant(BPF_PROG_TYPE_XDP, XDP_PASS);
  cpus = sysconf(_SC_NPROCESSORS_CONF);
  for (long seed = atol(arguments[1]); seed < atol(arguments[2]); seed++) {
    printf("seed %ld\n", state = seed);
    for (struct map *m = maps; m < maps + MAPS; m++) {
      if (m->fd > 0) close(m->fd);
      *m = (struct map){-1, 1, 4, 4};
    }
    for (int call = 0; call < CALLS; call++) step(&maps[below(MAPS)], program);
  }
}
