/* Linux's SYN proxy, with a hash map in place of the kernel's connection tracking, which no other
 * runtime has. */
#include "vmlinux.h"

#include <bpf/bpf_helpers.h>

struct bpf_ct_opts___local;
static struct nf_conn *bpf_xdp_ct_lookup(struct xdp_md *ctx, struct bpf_sock_tuple *tuple,
					 __u32 size, struct bpf_ct_opts___local *options,
					 __u32 options_size) __attribute__((always_inline));
static void bpf_ct_release(struct nf_conn *connection) __attribute__((always_inline));

/* The proxy's own declarations then name the functions above, and no type of the kernel's. */
#undef __ksym
#define __ksym
#define preserve_access_index
#include "linux-6.12/xdp_synproxy_kern.c"

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__uint(key_size, sizeof(struct bpf_sock_tuple));
	__uint(value_size, sizeof(struct nf_conn));
} connections SEC(".maps");

static struct nf_conn *bpf_xdp_ct_lookup(struct xdp_md *ctx, struct bpf_sock_tuple *tuple,
					 __u32 size, struct bpf_ct_opts___local *options,
					 __u32 options_size)
{
	options->error = -ENOENT;
	return bpf_map_lookup_elem(&connections, tuple);
}

static void bpf_ct_release(struct nf_conn *connection)
{
}
