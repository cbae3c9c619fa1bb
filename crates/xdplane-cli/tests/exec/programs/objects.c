// Prints what becomes of descriptors, mappings, pins, test runs and links. The first argument is a
// folder in a BPF file system.

#include "calls.h"
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <sys/wait.h>

// These are newer than some systems' headers.
enum { TCX_INGRESS = 46, BEFORE = 8 };

static unsigned id_of(int fd) {
  unsigned info[2] = {};
  BPF(BPF_OBJ_GET_INFO_BY_FD, a->info.bpf_fd = fd, a->info.info_len = 8, a->info.info = (long)info);
  return info[1];
}

static int exists(unsigned id) {
  int fd = BPF(BPF_MAP_GET_FD_BY_ID, a->map_id = id);
  return fd >= 0 && !close(fd);
}

static long map_memory(int fd, long len, int access, long offset) {
  return mmap(NULL, len, access, MAP_SHARED, fd, offset) == MAP_FAILED ? -errno : 0;
}

static void descriptors(const char *folder) {
  int map = create(BPF_MAP_TYPE_ARRAY, 4, 4, 1, 0), copy = dup(map), key = 0, value = 7;
  unsigned id = id_of(map);
  char path[4096], name[64] = {};
  struct statfs system;
  SHOW(map);
  SHOW(fcntl(map, F_GETFD));
  sprintf(path, "/proc/self/fd/%d", map);
  readlink(path, name, sizeof name - 1);
  puts(name);
  close(map);
  if (!fork()) _exit(element(BPF_MAP_UPDATE_ELEM, copy, &key, &value, 0));
  wait(NULL), value = 0;
  SHOW(element(BPF_MAP_LOOKUP_ELEM, copy, &key, &value, 0) + value);
  SHOW(element(BPF_MAP_LOOKUP_ELEM, map, &key, &value, 0));

  SHOW((statfs(folder, &system), system.f_type));
  int opened = open(folder, O_RDONLY);
  SHOW((system.f_type = 0, fstatfs(opened, &system), close(opened), system.f_type));
  sprintf(path, "%s/missing/", folder);
  SHOW(BPF(BPF_OBJ_PIN, a->bpf_fd = copy, a->pathname = (long)path));
  sprintf(path, "%s/pin", folder);
  SHOW(BPF(BPF_OBJ_PIN, a->bpf_fd = copy, a->pathname = (long)path));
  SHOW(BPF(BPF_OBJ_PIN, a->bpf_fd = copy, a->pathname = (long)path));
  SHOW(BPF(BPF_OBJ_PIN, a->bpf_fd = copy, a->pathname = (long)"elsewhere"));
  SHOW(BPF(BPF_OBJ_GET, a->pathname = (long)folder));
  close(copy);
  SHOW(exists(id));
  map = BPF(BPF_OBJ_GET, a->pathname = (long)path, a->file_flags = BPF_F_RDONLY);
  SHOW(element(BPF_MAP_UPDATE_ELEM, map, &key, &value, 0));
  SHOW(unlink(path));
  SHOW(exists(id));
  close(map);
  // Linux frees a pin's object only after a grace period.
  for (int tries = 0; tries < 500 && exists(id); tries++) usleep(10000);
  SHOW(exists(id));
}

static void bad_calls(void) {
  static char large[8192] = {[4000] = 1};
  SHOW(call(BPF_MAP_CREATE, (void *)8, 64));
  SHOW(call(BPF_MAP_CREATE, large, 8192));
  SHOW(call(BPF_MAP_CREATE, large, 4096));
  SHOW(call(BPF_MAP_CREATE, large, 0));
  SHOW(call(200, large, 8));
  SHOW(BPF(BPF_PROG_LOAD, a->prog_type = 6, a->insn_cnt = 1000000, a->insns = 8));
  SHOW(BPF(BPF_PROG_LOAD, a->prog_type = 6, a->insn_cnt = -1));
  SHOW(BPF(BPF_BTF_LOAD, a->btf = (long)large, a->btf_size = 64));
  SHOW(BPF(BPF_BTF_LOAD, a->btf = 8, a->btf_size = 64));
  SHOW(BPF(BPF_OBJ_GET, a->pathname = 8));
  SHOW(BPF(BPF_PROG_TEST_RUN, a->test.prog_fd = 1));
}

static void mappings(void) {
  int map = create(BPF_MAP_TYPE_ARRAY, 4, 8, 1024, BPF_F_MMAPABLE), key = 600;
  long *values = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_SHARED, map, 0), value = 5;
  element(BPF_MAP_UPDATE_ELEM, map, &key, &value, 0);
  SHOW(values[600]++);
  SHOW(element(BPF_MAP_LOOKUP_ELEM, map, &key, &value, 0) + value);
  SHOW(map_memory(map, 12288, PROT_READ, 0));
  SHOW(BPF(BPF_MAP_FREEZE, a->map_fd = map));
  munmap(values, 8192);
  SHOW(BPF(BPF_MAP_FREEZE, a->map_fd = map));
  SHOW(map_memory(map, 4096, PROT_WRITE, 0));
  values = mmap(NULL, 4096, PROT_READ, MAP_SHARED, map, 4096);
  SHOW(values[600 - 512]);
  SHOW(mprotect(values, 4096, PROT_WRITE));
  SHOW(map_memory(create(BPF_MAP_TYPE_ARRAY, 4, 8, 1, 0), 4096, PROT_READ, 0));
  SHOW(map_memory(create(BPF_MAP_TYPE_HASH, 4, 8, 1, 0), 4096, PROT_READ, 0));
}

static char packet[80000], output[80000];

static long run(int program, int len, int room, void *context, int context_len) {
  union bpf_attr a;
  memset(&a, 0, sizeof a);
  a.test.prog_fd = program, a.test.data_in = (long)packet, a.test.data_size_in = len;
  a.test.data_out = (long)output, a.test.data_size_out = room;
  a.test.ctx_in = a.test.ctx_out = (long)context, a.test.ctx_size_in = a.test.ctx_size_out = context_len;
  long result = call(BPF_PROG_TEST_RUN, &a, sizeof a);
  printf("(%d, %u bytes) ", a.test.retval, a.test.data_size_out);
  return result ? result : (int)a.test.retval;
}

#define LOAD(type, ...)                                                                          \
  ({                                                                                             \
    struct bpf_insn insns[] = {__VA_ARGS__, {BPF_JMP | BPF_EXIT}};                               \
    BPF(BPF_PROG_LOAD, a->prog_type = type, a->insns = (long)insns, a->license = (long)"GPL",    \
        a->insn_cnt = sizeof insns / 8);                                                         \
  })
#define READ(to, offset) {BPF_LDX | BPF_MEM | BPF_W, to, 1, offset}
#define SET(to, number) {BPF_ALU64 | BPF_MOV, to, .imm = number}
#define MAP(to, fd) {BPF_LD | BPF_DW, to, BPF_PSEUDO_MAP_FD, .imm = fd}, {}

static void test_runs(void) {
  int xdp = constant(BPF_PROG_TYPE_XDP, 77);
  int lengths[] = {13, 14, 3521, 73152, 73153};
  for (int at = 0; at < 5; at++) SHOW(run(xdp, lengths[at], 0, NULL, 0));
  SHOW(run(xdp, 64, 63, NULL, 0));
  struct xdp_md contexts[] = {{8, 64}, {3, 64}, {0, 65}, {0, 64, 4}, {0, 64, 0, 1 << 30}, {0, 64, 0, 0, 1}, {0, 64, .egress_ifindex = 1}};
  for (struct xdp_md *it = contexts; it < contexts + 7; it++) SHOW(run(xdp, 64, 0, it, sizeof *it) + 1000 * it->data);

  int types[] = {BPF_PROG_TYPE_SCHED_CLS, BPF_PROG_TYPE_CGROUP_SKB};
  for (int at = 0; at < 2; at++) {
    // Copies ingress_ifindex, len, protocol and gso_segs to cb, and the last of cb to the mark.
    int copy = LOAD(types[at], READ(2, 36), {BPF_STX | BPF_MEM | BPF_W, 1, 2, 48}, READ(2, 0), {BPF_STX | BPF_MEM | BPF_W, 1, 2, 52},
                    READ(2, 16), {BPF_STX | BPF_MEM | BPF_W, 1, 2, 56}, READ(2, 164), {BPF_STX | BPF_MEM | BPF_W, 1, 2, 60},
                    READ(2, 64), {BPF_STX | BPF_MEM | BPF_W, 1, 2, 8}, SET(0, 1));
    for (packet[12] = 0; packet[12] <= 8; packet[12] += 8) {
      struct __sk_buff skb = {.priority = 3, .ingress_ifindex = 11, .cb[4] = 99, .gso_segs = 4, .tstamp = 5};
      SHOW(run(copy, 64, 0, &skb, sizeof skb));
      for (unsigned word = 0; word < sizeof skb / 4; word++) printf("%x ", ((unsigned *)&skb)[word]);
      skb.len = 1;
      SHOW(run(copy, 64, 0, &skb, sizeof skb));
      SHOW(run(copy, 20, 0, NULL, 0));
    }
  }

  int array = create(BPF_MAP_TYPE_PROG_ARRAY, 4, 4, 1, 0), key = 0, tc = constant(BPF_PROG_TYPE_SCHED_CLS, 0);
  int caller = LOAD(BPF_PROG_TYPE_XDP, MAP(2, array), SET(3, 0), {BPF_JMP | BPF_CALL, .imm = 12}, SET(0, 1));
  SHOW(run(caller, 64, 0, NULL, 0));
  SHOW(element(BPF_MAP_UPDATE_ELEM, array, &key, &tc, 0));
  SHOW(element(BPF_MAP_UPDATE_ELEM, array, &key, &xdp, 0));
  close(xdp);
  // The engine forgets freed programs now and then, and must keep the others.
  for (int round = 0; round < 40; round++) {
    int other = constant(BPF_PROG_TYPE_XDP, round);
    if (BPF(BPF_PROG_TEST_RUN, a->test.prog_fd = other, a->test.data_in = (long)packet, a->test.data_size_in = 64)) abort();
    close(other);
  }
  SHOW(run(caller, 64, 0, NULL, 0));
}

// Sends 500 bytes of its stack, and returns the helper's result.
static int sender(int ring, int size) {
  struct bpf_insn insns[80] = {}, *next = insns;
  for (int offset = 8; offset <= 504; offset += 8) *next++ = (struct bpf_insn){BPF_ST | BPF_MEM | BPF_DW, 10, 0, -offset, offset};
  struct bpf_insn rest[] = {MAP(1, ring), {BPF_ALU64 | BPF_MOV | BPF_X, 2, 10}, {BPF_ALU64 | BPF_ADD, 2, .imm = -504},
                            SET(3, size), SET(4, 0), {BPF_JMP | BPF_CALL, .imm = 130}, {BPF_JMP | BPF_EXIT}};
  memcpy(next, rest, sizeof rest);
  return BPF(BPF_PROG_LOAD, a->prog_type = BPF_PROG_TYPE_XDP, a->insns = (long)insns, a->license = (long)"GPL",
             a->insn_cnt = next - insns + sizeof rest / 8);
}

static void rings(void) {
  int ring = create(BPF_MAP_TYPE_RINGBUF, 0, 0, 4096, 0), program = sender(ring, 500);
  long *consumer = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0);
  long *producer = mmap(NULL, 3 * 4096, PROT_READ, MAP_SHARED, ring, 4096);
  struct pollfd readable = {ring, POLLIN};
  SHOW(map_memory(ring, 4096, PROT_WRITE, 4096));
  SHOW(poll(&readable, 1, 0));
  for (int round = 0; round < 2; round++) {
    for (int record = 0; record < 9; record++) SHOW(run(program, 64, 0, NULL, 0));
    SHOW(poll(&readable, 1, 0));
    for (; *consumer < *producer; *consumer += 512) {
      int *record = (int *)producer + 1024 + *consumer % 4096 / 4;
      printf("%d %d %d\n", record[0], record[2], record[126]);
    }
    for (int tries = 0; tries < 500 && poll(&readable, 1, 0); tries++) usleep(10000);
    SHOW(poll(&readable, 1, 0));
  }
}

// One of these records has its header in the ring's last eight bytes. libbpf reads on from there,
// whereas cilium/ebpf wraps round.
static void wrapped_records(void) {
  int ring = create(BPF_MAP_TYPE_RINGBUF, 0, 0, 4096, 0), program = sender(ring, 496), differences = 0;
  long *consumer = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, 0);
  long *data = (long *)mmap(NULL, 3 * 4096, PROT_READ, MAP_SHARED, ring, 4096) + 512;
  for (int record = 0; record < 80; record++, *consumer += 504) {
    run(program, 64, 0, NULL, 0);
    for (int word = 1, start = *consumer % 4096 / 8; word <= 62; word++)
      differences += (data[start + word] != 512 - 8 * word) + (data[(start + word) % 512] != 512 - 8 * word);
  }
  SHOW(differences);
}

static int link_to(int program, int type, int flags) {
  return BPF(BPF_LINK_CREATE, a->link_create.prog_fd = program, a->link_create.target_ifindex = 1,
             a->link_create.attach_type = type, a->link_create.flags = flags);
}

static void links(void) {
  int xdp[] = {0, 0}, tc[] = {constant(BPF_PROG_TYPE_SCHED_CLS, -1), constant(BPF_PROG_TYPE_SCHED_CLS, 0)}, link;
  for (int at = 0; at < 2; at++) xdp[at] = constant(BPF_PROG_TYPE_XDP, XDP_PASS);
  SHOW(link_to(tc[0], BPF_XDP, 2));
  SHOW((link = link_to(xdp[0], BPF_XDP, 2)) > 0);
  SHOW(link_to(xdp[1], BPF_XDP, 2));
  SHOW(BPF(BPF_LINK_UPDATE, a->link_update.link_fd = link, a->link_update.new_prog_fd = xdp[1],
           a->link_update.flags = BPF_F_REPLACE, a->link_update.old_prog_fd = xdp[1]));
  SHOW(BPF(BPF_LINK_UPDATE, a->link_update.link_fd = link, a->link_update.new_prog_fd = xdp[1]));
  close(link);
  SHOW((link = link_to(xdp[1], BPF_XDP, 2)) > 0);
  SHOW(BPF(BPF_LINK_DETACH, a->link_detach.link_fd = link));
  SHOW(BPF(BPF_LINK_UPDATE, a->link_update.link_fd = link, a->link_update.new_prog_fd = xdp[0]));

  unsigned ids[4] = {};
  SHOW(link_to(tc[0], TCX_INGRESS, 0) > 0);
  SHOW(link_to(tc[0], TCX_INGRESS, 0));
  SHOW(BPF(BPF_PROG_ATTACH, a->target_fd = 1, a->attach_bpf_fd = tc[1], a->attach_type = TCX_INGRESS, a->attach_flags = BEFORE));
  SHOW(BPF(BPF_PROG_QUERY, a->query.target_fd = 1, a->query.attach_type = TCX_INGRESS, a->query.prog_ids = (long)ids, a->query.prog_cnt = 4));
  SHOW(ids[0] == id_of(tc[1]) && ids[1] == id_of(tc[0]));
  SHOW(BPF(BPF_PROG_DETACH, a->target_fd = 1, a->attach_bpf_fd = tc[0], a->attach_type = TCX_INGRESS));
  SHOW(BPF(BPF_PROG_DETACH, a->target_fd = 1, a->attach_bpf_fd = tc[1], a->attach_type = TCX_INGRESS));
}

int main(int count, char **arguments) {
  setvbuf(stdout, NULL, _IONBF, 0);
  descriptors(arguments[1]), bad_calls(), mappings(), test_runs(), rings(), wrapped_records(), links();
}
