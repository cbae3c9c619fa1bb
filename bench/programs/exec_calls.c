// Prints the microseconds that each of some bpf(2) calls takes: the median of several rounds.

#include <linux/bpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 11, CALLS = 1000 };

static int bpf(int command, union bpf_attr *attr) {
  int result = syscall(SYS_bpf, command, attr, sizeof *attr);
  if (result < 0) perror("bpf"), exit(1);
  return result;
}

static double microseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

static int compare(const void *a, const void *b) { return *(double *)a < *(double *)b ? -1 : 1; }

static void measure(const char *name, int command, union bpf_attr *attr, __u32 *key) {
  double rounds[ROUNDS];
  for (int round = 0; round < ROUNDS; round++) {
    double start = microseconds();
    for (*key = 0; *key < CALLS; ++*key) bpf(command, attr);
    rounds[round] = (microseconds() - start) / CALLS;
  }
  qsort(rounds, ROUNDS, sizeof *rounds, compare);
  printf("%s %.1f us  ", name, rounds[ROUNDS / 2]);
}

int main(void) {
  static union bpf_attr map, element, program, run;
  static char packet[64];
  struct bpf_insn code[] = {{BPF_ALU64 | BPF_MOV, .imm = XDP_PASS}, {BPF_JMP | BPF_EXIT}};
  __u32 key;
  __u64 value = 1;

  map.map_type = BPF_MAP_TYPE_HASH, map.key_size = 4, map.value_size = 8, map.max_entries = CALLS;
  element.map_fd = bpf(BPF_MAP_CREATE, &map);
  element.key = (long)&key, element.value = (long)&value;
  measure("update", BPF_MAP_UPDATE_ELEM, &element, &key);
  measure("lookup", BPF_MAP_LOOKUP_ELEM, &element, &key);

  program.prog_type = BPF_PROG_TYPE_XDP, program.license = (long)"GPL";
  program.insns = (long)code, program.insn_cnt = 2;
  run.test.prog_fd = bpf(BPF_PROG_LOAD, &program);
  run.test.data_in = (long)packet, run.test.data_size_in = sizeof packet;
  measure("test run", BPF_PROG_TEST_RUN, &run, &key);
  puts("");
}
