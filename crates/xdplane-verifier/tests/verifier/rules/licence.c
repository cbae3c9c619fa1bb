#define UNLICENSED
#include "common.h"

XDP(needs_no_licence) // ok
{ return bpf_ktime_get_ns(); }
XDP(prints) // licence
{ bpf_printk("hello"); return 0; }
XDP(prints_in_dead_code) // ok
{ int n = 0; HIDE(n); if (n) bpf_printk("hello"); return 0; }
