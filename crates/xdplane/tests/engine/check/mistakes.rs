//! Mistakes that authors make. `// here` marks the line to blame, and `// cause` the one behind it.
//! Linux 6.12 refuses them all, but not every kernel refuses those marked `/* varies */`.

pub struct Mistake {
    pub source: &'static str,
    pub code: &'static str,
    pub says: &'static str,
}

const fn mistake(code: &'static str, says: &'static str, source: &'static str) -> Mistake {
    Mistake { source, code, says }
}

/// On one line, which comes before each source's first.
pub const DECLARATIONS: &str = "\
    MAP(table, HASH, __u32, __u64, 8); \
    struct locked { struct bpf_spin_lock lock; __u64 n; }; MAP(locks, ARRAY, __u32, struct locked, 1); \
    struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } ring SEC(\".maps\"); ";

pub const MISTAKES: &[Mistake] = &[
    mistake(
        "packet-bounds",
        "line 3 needs 24 bytes; no check",
        r#"XDP {
        struct iphdr *ip = DATA + sizeof(struct ethhdr);
        return ip->protocol == 17 ? XDP_DROP : XDP_PASS; // here
    }"#,
    ),
    mistake(
        "packet-bounds",
        "line 3 needs 14 bytes; no check",
        r#"XDP {
        struct ethhdr *eth = DATA;
        return eth->h_proto == 8 ? XDP_DROP : XDP_PASS; // here
    }"#,
    ),
    mistake(
        "packet-bounds",
        "line 8 needs 30 bytes; the check on line 4 proves 22",
        r#"XDP {
        struct ethhdr *eth = DATA;
        struct iphdr *ip = (void *)(eth + 1);
        if ((void *)ip + sizeof(ip) > DATA_END) // cause
            return XDP_PASS;
        if (eth->h_proto != 8)
            return XDP_PASS;
        __u32 key = ip->saddr; // here
        return bpf_map_lookup_elem(&table, &key) ? XDP_DROP : XDP_PASS;
    }"#,
    ),
    mistake(
        "packet-bounds",
        "needs 21 bytes; the check on line 3 proves 20",
        r#"XDP {
        __u8 *bytes = DATA;
        if (DATA + 20 > DATA_END) // cause
            return XDP_PASS;
        return bytes[20] & 3; // here
    }"#,
    ),
    mistake(
        "packet-bounds",
        "the check on line 3 has failed",
        r#"XDP {
        __u8 *bytes = DATA;
        if (DATA + 34 < DATA_END) // cause
            return XDP_PASS;
        return bytes[23] & 3; // here
    }"#,
    ),
    mistake(
        "packet-bounds",
        "past a variable offset; the check on line 3 does not cover",
        r#"XDP {
        struct iphdr *ip = DATA + 14;
        if (DATA + 14 + 20 + 8 > DATA_END) // cause
            return XDP_PASS;
        if (ip->protocol != 17 || ip->daddr != 0x0100000a)
            return XDP_PASS;
        struct udphdr *udp = (void *)ip + ip->ihl * 4;
        return udp->dest & 3; // here
    }"#,
    ),
    mistake(
        "packet-bounds",
        "no check against data_end",
        r#"XDP {
        volatile __u64 len = DATA_END - DATA;
        if (len < 34)
            return XDP_PASS;
        return ((__u8 *)DATA)[23] & 3; // here
    }"#,
    ),
    mistake(
        "packet-bounds",
        "may pass 65,535",
        r#"XDP {
        PACKET(__u16, words, 10);
        __u8 *last = DATA + 14 + words[8];
        if ((void *)(last + 1) > DATA_END)
            return XDP_PASS;
        return *last & 3; // here
    }"#,
    ),
    mistake(
        "stale-pointer",
        "before line 3 moved the packet",
        r#"XDP {
        PACKET(__u8, bytes, 34);
        if (bpf_xdp_adjust_head(ctx, 4)) // cause
            return XDP_DROP;
        bytes[20] = 1; // here
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "null",
        "the pointer from line 3 may be NULL",
        r#"XDP {
        __u32 key = 1;
        __u64 *count = bpf_map_lookup_elem(&table, &key); // cause
        *count += 1; // here
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "null",
        "through NULL",
        r#"XDP {
        __u32 key = 1;
        __u64 *count = bpf_map_lookup_elem(&table, &key);
        if (count)
            return XDP_DROP;
        *(volatile __u64 *)count = 1; // here
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "value-bounds",
        "may go outside the 128 bytes of global data",
        r#"__u64 counts[16]; XDP {
        PACKET(__u8, bytes, 34);
        counts[bytes[23]]++; // here
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "value-bounds",
        "outside the 8-byte value",
        r#"XDP {
        __u32 key = 1;
        __u64 *stats = bpf_map_lookup_elem(&table, &key);
        if (stats)
            stats[1] = 1; // here
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "stack-bounds",
        "outside the function's stack",
        r#"XDP {
        volatile __u8 seen[16] = {};
        PACKET(__u8, bytes, 34);
        return seen[bytes[23]]; // here
    }"#,
    ),
    mistake(
        "stack-bounds",
        "the key given to bpf_map_lookup_elem",
        r#"XDP {
        __u16 port = 53;
        return bpf_map_lookup_elem(&table, &port) ? XDP_DROP : XDP_PASS; // here
    }"#,
    ),
    mistake(
        "stack-bounds",
        "the buffer given to bpf_xdp_load_bytes",
        r#"XDP {
        __u8 copy[32];
        PACKET(__u8, bytes, 34);
        return bpf_xdp_load_bytes(ctx, 0, copy, bytes[17] + 1) ? XDP_DROP : copy[0]; // here
    }"#,
    ),
    mistake(
        "loop",
        "nothing bounds",
        r#"XDP {
        PACKET(__u32, words, 4); __u32 rounds = words[3], sum = 0;
        for (__u32 i = 0; i < rounds; i++) /* varies */ // here
            sum += bpf_get_prandom_u32();
        return sum & 3;
    }"#,
    ),
    mistake(
        "loop",
        "gets nearer its end",
        r#"volatile int ready; XDP {
        while (!ready) {} /* varies */ // here
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "context",
        "no field for this write",
        r#"XDP {
        ctx->ingress_ifindex = 2; // here
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "context",
        "cgroup_skb",
        r#"SEC("tc") int run(struct __sk_buff *skb) {
        return skb->family == 2; // here
    }"#,
    ),
    mistake(
        "read-only",
        "a write to read-only data",
        r#"const volatile int limit = 5; XDP {
        *(volatile int *)&limit = 6; // here
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "record",
        "with this record open",
        r#"XDP {
        __u64 *record = bpf_ringbuf_reserve(&ring, 8, 0); // here
        if (!record)
            return XDP_PASS;
        PACKET(__u64, words, 3);
        *record = words[2];
        bpf_ringbuf_submit(record, 0);
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "lock",
        "with this lock held",
        r#"XDP {
        __u32 key = 0;
        struct locked *state = bpf_map_lookup_elem(&locks, &key);
        if (!state)
            return XDP_PASS;
        bpf_spin_lock(&state->lock); // here
        if (state->n++ > 3)
            return XDP_DROP;
        bpf_spin_unlock(&state->lock);
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "lock",
        "bpf_ktime_get_ns is called while a lock is held",
        r#"XDP {
        __u32 key = 0;
        struct locked *state = bpf_map_lookup_elem(&locks, &key);
        if (!state)
            return XDP_PASS;
        bpf_spin_lock(&state->lock); // cause
        state->n = bpf_ktime_get_ns(); // here
        bpf_spin_unlock(&state->lock);
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "map-type",
        "bpf_redirect_map cannot be used on the hash map `table`",
        r#"XDP {
        return bpf_redirect_map(&table, 0, 0); // here
    }"#,
    ),
    mistake(
        "unset",
        "without a verdict",
        r#"XDP {
        ctx->data_meta; } // here"#,
    ),
    mistake(
        "stack-size",
        "608 bytes of stack",
        r#"static __noinline int inner(int n) { volatile __u8 b[300] = {}; return b[0] + n; } XDP {
        volatile __u8 a[300] = {};
        return inner(a[0]); /* varies */ // here
    }"#,
    ),
    mistake(
        "helper",
        "bpf_skb_load_bytes",
        r#"XDP {
        __u32 word = 0;
        bpf_skb_load_bytes(ctx, 0, &word, 4); // here
        return word & 3;
    }"#,
    ),
    mistake(
        "function",
        "recursion",
        r#"static __noinline int depth(int n) {
        return n ? depth(n - 1) ^ bpf_get_prandom_u32() : 0; /* varies */ // here
    } XDP { return depth(ctx->rx_queue_index) & 3; }"#,
    ),
    mistake(
        "packet-bounds",
        "came before ctx->data was read again",
        r#"XDP {
        if (DATA + 34 > DATA_END) // cause
            return XDP_PASS;
        bpf_xdp_get_buff_len(ctx);
        return ((__u8 *)DATA)[23] & 3; // here
    }"#,
    ),
    mistake(
        "packet-bounds",
        "past a variable offset",
        r#"XDP {
        PACKET(__u8, bytes, 100); /* varies */ // cause
        return bytes[14 + (bytes[14] & 15) * 4] & 3; // here
    }"#,
    ),
    mistake(
        "null",
        "may be NULL",
        r#"MAP(counts, ARRAY, __u32, __u64, 256); XDP {
        PACKET(__u8, bytes, 34);
        __u32 key = bytes[23];
        __u64 *count = bpf_map_lookup_elem(&counts, &key); // cause
        return ++*count & 3; // here
    }"#,
    ),
    mistake(
        "context",
        "egress_ifindex",
        r#"XDP {
        return ctx->egress_ifindex & 3; // here
    }"#,
    ),
    mistake(
        "argument",
        "may be zero",
        r#"XDP {
        __u8 copy[32] = {};
        PACKET(__u8, bytes, 34);
        return bpf_xdp_load_bytes(ctx, 0, copy, bytes[17] & 31) ? XDP_DROP : copy[0]; // here
    }"#,
    ),
    mistake(
        "pointer",
        "arithmetic on data_end",
        r#"XDP {
        PACKET(__u8, bytes, 34);
        void *volatile last = DATA_END - 1; // here
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "record",
        "given up on line 5",
        r#"XDP {
        __u64 *record = bpf_ringbuf_reserve(&ring, 8, 0);
        if (!record)
            return XDP_PASS;
        bpf_ringbuf_submit(record, 0); // cause
        *record = 1; // here
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "null",
        "may be NULL",
        r#"XDP {
        __u32 key = 0;
        struct locked *state = bpf_map_lookup_elem(&locks, &key); // cause
        return state->n & 3; /* varies */ // here
    }"#,
    ),
    mistake(
        "value-bounds",
        "outside the 4-byte slice",
        r#"XDP {
        dynptr packet; /* varies */
        bpf_dynptr_from_xdp(ctx, 0, &packet);
        __u8 *bytes = bpf_dynptr_slice(&packet, 0, 0, 4);
        if (!bytes)
            return XDP_PASS;
        return bytes[4] & 3; // here
    }"#,
    ),
    mistake(
        "read-only",
        "read-only slice",
        r#"XDP {
        dynptr packet; /* varies */
        bpf_dynptr_from_xdp(ctx, 0, &packet);
        __u8 *bytes = bpf_dynptr_slice(&packet, 0, 0, 4);
        if (!bytes)
            return XDP_PASS;
        *bytes = 1; // here
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "stale-pointer",
        "this slice dates from before line 7",
        r#"XDP {
        dynptr packet; /* varies */
        bpf_dynptr_from_xdp(ctx, 0, &packet);
        __u8 *bytes = bpf_dynptr_slice(&packet, 0, 0, 4);
        if (!bytes)
            return XDP_PASS;
        bpf_xdp_adjust_tail(ctx, 1); // cause
        return *bytes & 3; // here
    }"#,
    ),
    mistake(
        "dynptr",
        "not known to be a dynptr",
        r#"XDP {
        dynptr packet = {};
        return !bpf_dynptr_data(&packet, 0, 4); // here
    }"#,
    ),
    mistake(
        "record",
        "record open",
        r#"XDP {
        dynptr record;
        if (!bpf_ringbuf_reserve_dynptr(&ring, 8, ctx->rx_queue_index, &record)) // here
            return XDP_DROP;
        bpf_ringbuf_discard_dynptr(&record, 0);
        return XDP_PASS;
    }"#,
    ),
    mistake(
        "lock",
        "within this critical section",
        r#"XDP {
        bpf_rcu_read_lock(); /* varies */ // here
        return XDP_PASS;
    }"#,
    ),
];
