// A loader on a libbpf skeleton. Without arguments it makes test runs. With `link` or `netlink` and
// an interface's index, it attaches the filter and counts its events until SIGINT.

#include <bpf/bpf.h>
#include <linux/if_link.h>
#include <signal.h>
#include <stdio.h>

#include "filter.skel.h"

static volatile sig_atomic_t is_stopped;
static int is_attached, drops, passes;

static void stop(int signal) { is_stopped = 1; }

static int on_drop(void *context, void *data, size_t size) {
  if (drops++, !is_attached) printf("dropped %llu\n", *(__u64 *)data);
  return 0;
}

static void on_pass(void *context, int cpu, void *data, __u32 size) {
  if (passes++, !is_attached) printf("passed %llu\n", *(__u64 *)data);
}

int main(int count, char **arguments) {
  struct filter *filter = filter__open();
  filter->rodata->banned = 7;
  if (filter__load(filter)) return 3;
  struct ring_buffer *ring = ring_buffer__new(bpf_map__fd(filter->maps.drops), on_drop, NULL, NULL);
  struct perf_buffer *perf = perf_buffer__new(bpf_map__fd(filter->maps.passes), 1, on_pass, NULL, NULL, NULL);
  int program = bpf_program__fd(filter->progs.filter);
  if (!ring || !perf) return 4;

  for (int last = 6; last < 9 && count == 1; last++) {
    char packet[64] = {[5] = last};
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = packet, .data_size_in = sizeof packet);
    if (bpf_prog_test_run_opts(program, &run)) return 5;
    printf("verdict %u\n", run.retval);
    if ((run.retval == XDP_DROP ? ring_buffer__poll(ring, 10000) : perf_buffer__poll(perf, 10000)) < 1) return 6;
  }
  if ((is_attached = count == 3)) {
    __u32 interface = atoi(arguments[2]), id = 0;
    signal(SIGINT, stop);
    if (*arguments[1] == 'l' ? !bpf_program__attach_xdp(filter->progs.filter, interface)
                             : bpf_xdp_attach(interface, program, XDP_FLAGS_UPDATE_IF_NOEXIST, NULL)) return 7;
    if (bpf_xdp_query_id(interface, 0, &id) || !id) return 8;
    puts("attached"), fflush(stdout);
    while (!is_stopped) ring_buffer__poll(ring, 2), perf_buffer__consume(perf);
    ring_buffer__consume(ring), perf_buffer__consume(perf);
    printf("%d drops, %d passes\n", drops, passes);
  }
  printf("seen %llu\n", filter->bss->seen);
}
