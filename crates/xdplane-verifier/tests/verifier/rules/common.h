/* What the programs in this folder share. rules.rs explains the comment after each name. */
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

#ifndef UNLICENSED
char LICENSE[] SEC("license") = "GPL";
#endif

#define XDP(name) SEC("xdp") int name(struct xdp_md *ctx)
#define TC(name) SEC("tc") int name(struct __sk_buff *ctx)
#define INGRESS(name) SEC("cgroup_skb/ingress") int name(struct __sk_buff *ctx)
#define EGRESS(name) SEC("cgroup_skb/egress") int name(struct __sk_buff *ctx)
#define NAKED __attribute__((naked))
#define ASM(name) SEC("xdp") NAKED int name(void)
#define TC_ASM(name) SEC("tc") NAKED int name(void)
/* Assembly that ends by returning zero, at the label 9. */
#define CODE(text) { asm volatile(text "9: r0 = 0; exit;"); }

#define DATA ((void *)(long)ctx->data)
#define END ((void *)(long)ctx->data_end)
#define RANDOM bpf_get_prandom_u32()
#define HIDE(variable) asm volatile("" : "+r"(variable))
#define PACKET(name, bytes) __u8 *name = DATA; if ((void *)name + (bytes) > END) return 0
#define LOOKUP(type, name, map) \
    __u32 name##_key = 0; type *name = bpf_map_lookup_elem(&map, &name##_key); if (!name) return 0

#define MAP(name, kind, key_type, value_type, entries, ...) struct { \
    __uint(type, BPF_MAP_TYPE_##kind); __type(key, key_type); __type(value, value_type); \
    __uint(max_entries, entries); __VA_ARGS__ } name SEC(".maps")
#define RING(name) struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } name SEC(".maps")

struct bytes { __u8 at[64]; };
MAP(table, HASH, __u32, struct bytes, 4);

/* For assembly: the packet in r7 and r8; a value of 64 bytes in r9; unknown numbers in r0. */
#define POINTERS "r7 = *(u32 *)(r1 + 0); r8 = *(u32 *)(r1 + 4);"
#define MAYBE_VALUE "*(u64 *)(r10 - 8) = 0; r2 = r10; r2 += -8; r1 = table ll; call 1;"
#define VALUE MAYBE_VALUE "if r0 == 0 goto 9f; r9 = r0;"
#define ANY "call 5;"
/* Is accepted only if the register is known to be from 0 to 63. */
#define INDEX(reg) "r9 += " #reg "; r0 = *(u8 *)(r9 + 0);"
/* Is accepted only if no path gets here. */
#define NEVER "r0 = 0; r0 = *(u8 *)(r0 + 0);"
