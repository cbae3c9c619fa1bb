// What the test programs that call bpf(2) directly have in common.

#define _GNU_SOURCE
#include <errno.h>
#include <linux/bpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

// Returns the result, or the negated error.
static inline long call(int command, void *attr, unsigned size) {
  long result = syscall(SYS_bpf, command, attr, size);
  return result < 0 ? -errno : result;
}

#define BPF(command, ...)                                       \
  ({                                                            \
    union bpf_attr attr_;                                       \
    memset(&attr_, 0, sizeof attr_);                            \
    union bpf_attr *a = &attr_;                                 \
    __VA_ARGS__;                                                \
    call(command, a, sizeof *a);                                \
  })

static inline int create(int type, int key, int value, int entries, int flags) {
  return BPF(BPF_MAP_CREATE, a->map_type = type, a->key_size = key, a->value_size = value,
             a->max_entries = entries, a->map_flags = flags);
}

static inline int element(int command, int map, const void *key, const void *value, long flags) {
  return BPF(command, a->map_fd = map, a->key = (long)key, a->value = (long)value, a->flags = flags);
}

// A program that returns a constant.
static inline int constant(int type, int code) {
  struct bpf_insn insns[] = {{BPF_ALU64 | BPF_MOV, .imm = code}, {BPF_JMP | BPF_EXIT}};
  return BPF(BPF_PROG_LOAD, a->prog_type = type, a->insns = (long)insns, a->insn_cnt = 2,
             a->license = (long)"GPL", strcpy(a->prog_name, "constant"));
}

#define SHOW(expression) printf("%s: %ld\n", #expression, (long)(expression))
