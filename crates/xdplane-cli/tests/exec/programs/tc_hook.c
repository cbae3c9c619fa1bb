// Prints the results of libbpf's calls for clsact filters, with the first program of an object.

#include <bpf/libbpf.h>
#include <stdio.h>
#include <unistd.h>

#define SHOW(call) printf("%s: %d\n", #call, call)

int main(int count, char **arguments) {
  alarm(60);
  struct bpf_object *object = bpf_object__open(arguments[1]);
  if (bpf_object__load(object)) return 1;
  LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = 1, .attach_point = BPF_TC_EGRESS);
  LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = bpf_program__fd(bpf_object__next_program(object, NULL)));
  SHOW(bpf_tc_attach(&hook, &filter));
  SHOW(bpf_tc_hook_create(&hook));
  SHOW(bpf_tc_hook_create(&hook));
  int program = filter.prog_fd;
  SHOW(bpf_tc_attach(&hook, &filter));
  printf("handle %u, priority %u, id %d\n", filter.handle, filter.priority, filter.prog_id != 0);
  filter.prog_fd = program, filter.prog_id = 0;
  SHOW(bpf_tc_attach(&hook, &filter));
  filter.flags = BPF_TC_F_REPLACE;
  SHOW(bpf_tc_attach(&hook, &filter));
  filter.flags = filter.prog_fd = filter.prog_id = 0;
  SHOW(bpf_tc_query(&hook, &filter));
  filter.prog_id = 0;
  SHOW(bpf_tc_detach(&hook, &filter));
  SHOW(bpf_tc_detach(&hook, &filter));
  SHOW(bpf_tc_query(&hook, &filter));
  SHOW(bpf_tc_hook_destroy(&hook));
  hook.attach_point = BPF_TC_INGRESS | BPF_TC_EGRESS;
  SHOW(bpf_tc_hook_destroy(&hook));
  SHOW(bpf_tc_hook_destroy(&hook));
}
