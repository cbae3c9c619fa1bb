/* Loops with more paths than can be followed one by one, and idioms that relate two numbers. */
#include "common.h"

#define ROLLED _Pragma("clang loop unroll(disable)")
struct name { __u8 at[256]; };
MAP(names, PERCPU_ARRAY, __u32, struct name, 1);

static __always_inline int tcp_options(struct xdp_md *ctx, int checked)
{
    PACKET(p, 54);
    __u8 *end = END;
    int left = (p[46] >> 4) * 4 - 20, found = 0;
    p += 54;
    ROLLED for (int i = 0; i < 40 && left > 0 && p + 1 <= end && p[0] != 0; i++) {
        if (p[0] == 1) {
            p++, left--;
            continue;
        }
        if (p + 2 > end || p[1] < 2 || p[1] > left)
            break;
        __u8 len = p[1];
        if (p[0] == 2 && p + checked <= end)
            found = p[2] << 8 | p[3];
        p += len, left -= len;
    }
    return found;
}
XDP(options) // 7.3: ok
{ return tcp_options(ctx, 4); }
XDP(options_checked_short) // 7.3: packet-bounds
{ return tcp_options(ctx, 3); }

XDP(domain_name) // 7.3: ok
{
    LOOKUP(struct name, name, names);
    __u8 *p = DATA + 54, *end = END;
    __u32 n = 0;
    ROLLED for (int label = 0; label < 4 && p + 1 <= end; label++) {
        __u8 len = *p++;
        ROLLED for (int i = 0; i < 16 && i < len; i++) {
            if (p + 1 > end || n >= sizeof name->at)
                return 0;
            __u8 letter = *p++;
            name->at[n++] = letter >= 'A' && letter <= 'Z' ? letter + 32 : letter;
        }
    }
    return n;
}

static __always_inline int extension_headers(struct xdp_md *ctx, int most)
{
    PACKET(p, 54);
    __u8 *end = END, next = p[20];
    p += 54;
    ROLLED for (int i = 0; i < most; i++) {
        if (p + 2 > end)
            return 0;
        __u8 own = next;
        next = p[0];
        if (own == 0 || own == 43)
            p += (p[1] + 1) * 8;
        else if (own == 51)
            p += (p[1] + 2) * 4;
        else if (own == 44)
            p += 8;
        else
            break;
    }
    return next;
}
XDP(thirty_headers) // 7.3: ok
{ return extension_headers(ctx, 30); }
XDP(headers_past_sixteen_bits) // 7.3: unknown
{ return extension_headers(ctx, 40); }

XDP(checksum_of_a_jumbo_frame) // ok
{
    __u16 *p = DATA + 34;
    void *end = END;
    __u32 sum = 0;
    ROLLED for (int i = 0; i < 4500 && (void *)(p + 1) <= end; i++)
        sum += *p++;
    return sum;
}

#define PART LOOKUP(struct name, name, names); PACKET(p, 300); __u32 len = p[0], offset = p[1]
XDP(part_within) // value-bounds, 7.3: ok
{ PART; if (offset + len > 256) return 0; ROLLED for (__u32 i = 0; i < len; i++) name->at[offset + i] = p[i]; return 0; }
XDP(part_one_too_far) // value-bounds
{ PART; if (offset + len > 257) return 0; ROLLED for (__u32 i = 0; i < len; i++) name->at[offset + i] = p[i]; return 0; }
XDP(part_loaded) // helper, 5.18: value-bounds, 7.3: ok
{ PART; return len && offset + len <= 256 ? bpf_xdp_load_bytes(ctx, 0, name->at + offset, len) : 0; }
XDP(rest_loaded) // helper, 5.18: value-bounds, 7.3: ok
{ PART; return bpf_xdp_load_bytes(ctx, 0, name->at + offset, 256 - offset); }
XDP(rest_and_one_loaded) // helper, 5.18: value-bounds
{ PART; return bpf_xdp_load_bytes(ctx, 0, name->at + offset, 257 - offset); }
