#include "common.h"

#define CHECK(bytes) "r2 = r7; r2 += " #bytes "; if r2 > r8 goto 9f;"
#define READ(reg, offset) "r0 = *(u8 *)(" #reg " + " #offset ");"

ASM(checked) // ok
CODE(POINTERS CHECK(14) READ(r7, 13))
ASM(one_short) // packet-bounds
CODE(POINTERS CHECK(14) READ(r7, 14))
ASM(unchecked) // packet-bounds
CODE(POINTERS READ(r7, 0))
ASM(strict_check) // ok
CODE(POINTERS "r2 = r7; r2 += 14; if r2 >= r8 goto 9f;" READ(r7, 14))
ASM(strict_check_of_the_start) // packet-bounds
CODE(POINTERS "if r7 >= r8 goto 9f;" READ(r7, 0))
ASM(turned_round) // ok
CODE(POINTERS "r2 = r7; r2 += 14; if r8 < r2 goto 9f;" READ(r7, 13))
ASM(inverted) // packet-bounds
CODE(POINTERS "r2 = r7; r2 += 14; if r2 < r8 goto 9f;" READ(r7, 0))
ASM(equal_to_the_end) // packet-bounds
CODE(POINTERS "r2 = r7; r2 += 14; if r2 != r8 goto 9f;" READ(r7, 0))
ASM(signed_check) // packet-bounds
CODE(POINTERS "r2 = r7; r2 += 14; if r2 s> r8 goto 9f;" READ(r7, 0))
ASM(narrow_check) // packet-bounds
CODE(POINTERS "r2 = r7; r2 += 14; if w2 > w8 goto 9f;" READ(r7, 0))
ASM(before_the_start) // packet-bounds
CODE(POINTERS CHECK(14) "r0 = *(u8 *)(r7 - 1);")
ASM(read_again) // packet-bounds
CODE(POINTERS CHECK(14) "r7 = *(u32 *)(r1 + 0);" READ(r7, 0))
ASM(read_twice_before) // ok
CODE(POINTERS "r6 = *(u32 *)(r1 + 0);" CHECK(14) READ(r6, 13))
ASM(length_compared) // packet-bounds
CODE(POINTERS "r8 -= r7; if r8 < 14 goto 9f;" READ(r7, 0))
ASM(length_is_small) // value-bounds
CODE(POINTERS VALUE "r8 -= r7; r8 >>= 26;" INDEX(r8))
ASM(length_is_at_least_the_check) // null
CODE(POINTERS CHECK(14) "r8 -= r7; if r8 >= 14 goto 9f;" NEVER)
ASM(distance_is_constant) // value-bounds
CODE(POINTERS VALUE "r6 = r7; r6 += 4; r6 -= r7;" INDEX(r6))
ASM(check_is_remembered) // null
CODE(POINTERS CHECK(14) "r2 = r7; r2 += 10; if r2 <= r8 goto 9f;" NEVER)
ASM(failed_check_is_remembered) // ok
CODE(POINTERS "r7 += 14; if r7 <= r8 goto 9f; if r7 > r8 goto 9f;" NEVER)
ASM(failed_check_of_a_copy) // null
CODE(POINTERS "r7 += 14; r6 = r7; if r7 <= r8 goto 9f; if r6 > r8 goto 9f;" NEVER)
ASM(failed_check_and_a_longer_one) // null
CODE(POINTERS "r6 = r7; r6 += 20; r7 += 14; if r7 <= r8 goto 9f; if r6 > r8 goto 9f;" NEVER)
ASM(failed_check_keeps_the_earlier_one) // packet-bounds
CODE(POINTERS CHECK(20) "r7 += 14; if r7 <= r8 goto 9f;" READ(r7, 0))
ASM(failed_check_and_a_step_back) // packet-bounds, 7.3: ok
CODE(POINTERS CHECK(14) "r7 += 20; if r7 <= r8 goto 9f; r7 += -20;" READ(r7, 0))
ASM(variable_checked) // ok
CODE(POINTERS ANY "r0 &= 60; r7 += r0;" CHECK(4) READ(r7, 3))
ASM(variable_within_an_earlier_check) // packet-bounds, 7.3: ok
CODE(POINTERS CHECK(64) ANY "r0 &= 60; r7 += r0;" READ(r7, 3))
ASM(variable_beyond_an_earlier_check) // packet-bounds
CODE(POINTERS CHECK(64) ANY "r0 &= 60; r7 += r0;" READ(r7, 4))
ASM(variable_checked_covers_the_start) // packet-bounds
CODE(POINTERS ANY "r0 &= 60; r6 = r7; r7 += r0;" CHECK(4) READ(r6, 3))
ASM(variable_minimum_covers_the_start) // packet-bounds
CODE(POINTERS ANY "r0 &= 60; r0 += 20; r6 = r7; r7 += r0;" CHECK(0) READ(r6, 19))
ASM(variable_checked_covers_its_base) // packet-bounds
CODE(POINTERS ANY "r0 &= 60; r7 += r0; r6 = r7;" ANY "r0 &= 60; r7 += r0;" CHECK(4) READ(r6, 3))
ASM(variable_within_a_variable_check) // packet-bounds, 7.3: ok
CODE(POINTERS ANY "r0 &= 60; r7 += r0;" CHECK(64) ANY "r0 &= 60; r7 += r0;" READ(r7, 3))
ASM(variable_added_twice) // packet-bounds
CODE(POINTERS ANY "r0 &= 60; r6 = r7; r6 += r0; r7 += r0;" CHECK(4) READ(r6, 3))
ASM(variable_added_after_the_check) // packet-bounds
CODE(POINTERS ANY "r0 &= 60; r6 = r7; r7 += r0;" CHECK(4) "r6 += r0;" READ(r6, 3))
ASM(variable_bounded_after_it_is_added) // packet-bounds, 7.3: ok
CODE(POINTERS CHECK(64) ANY "r0 &= 255; r7 += r0; if r0 > 60 goto 9f;" READ(r7, 3))
ASM(variable_then_a_step_back) // packet-bounds, 7.3: ok
CODE(POINTERS ANY "r0 &= 60; r0 += 4; r7 += r0;" CHECK(0) "r0 = *(u8 *)(r7 - 1);")
ASM(variable_that_may_be_negative) // packet-bounds, 7.3: ok
CODE(POINTERS ANY "r0 &= 60; r0 += -4; r7 += 14; r7 += r0;" CHECK(4) READ(r7, 0))
ASM(variable_subtracted) // packet-bounds, 7.3: ok
CODE(POINTERS CHECK(64) ANY "r0 &= 15; r7 += 20; r7 -= r0;" READ(r7, 0))
ASM(variable_of_sixteen_bits) // packet-bounds
CODE(POINTERS ANY "r0 &= 0xffff; r7 += r0;" CHECK(1) READ(r7, 0))
ASM(variable_of_fifteen_bits) // ok
CODE(POINTERS ANY "r0 &= 0x7fff; r7 += r0;" CHECK(1) READ(r7, 0))
ASM(variable_of_thirty_two_bits) // packet-bounds
CODE(POINTERS ANY "w0 = w0; r7 += r0;" CHECK(1) READ(r7, 0))
ASM(variable_unbounded) // packet-bounds
CODE(POINTERS ANY "r7 += r0;")
ASM(huge_constant) // packet-bounds, 7.3: ok
CODE(POINTERS "r7 += 0x20000000;")
ASM(far_check) // packet-bounds
CODE(POINTERS CHECK(65536) READ(r7, 0))
ASM(compared_with_a_checked_pointer) // packet-bounds
CODE(POINTERS CHECK(64) ANY "r0 &= 255; r6 = r7; r6 += 60; r7 += r0; if r7 > r6 goto 9f;" READ(r7, 0))
ASM(end_moved) // pointer
CODE(POINTERS "r8 += -1;")
ASM(end_read) // packet-bounds
CODE(POINTERS "r0 = *(u8 *)(r8 - 1);")
ASM(pointer_truncated) // pointer
CODE(POINTERS CHECK(14) "w7 = w7;" READ(r7, 0))
ASM(narrow_addition) // pointer, 7.3: ok
CODE(POINTERS "w7 += 14;")
ASM(narrow_subtraction) // ok
CODE(POINTERS "w8 -= w7;")
ASM(pointer_masked) // pointer, 7.3: ok
CODE(POINTERS "r7 &= 3;")
ASM(pointer_shifted) // pointer, 7.3: ok
CODE(POINTERS "r7 <<= 32;")
ASM(pointers_added) // pointer, 7.3: ok
CODE(POINTERS "r7 += r8;")
ASM(pointer_subtracted_from_a_number) // pointer
CODE(POINTERS "r0 = 5; r0 -= r7;")
ASM(pointer_negated) // ok
CODE(POINTERS "r7 = -r7;")
ASM(pointer_is_null) // null
CODE(POINTERS CHECK(14) "if r7 != 0 goto 9f;" NEVER)
ASM(unchecked_pointer_is_null) // null
CODE(POINTERS "if r7 != 0 goto 9f;" NEVER)
ASM(context_is_null) // null
CODE("if r1 != 0 goto 9f;" NEVER)
ASM(stack_is_null) // null
CODE("r1 = r10; r1 += -8; if r1 != 0 goto 9f;" NEVER)
ASM(pointers_in_order) // null
CODE(POINTERS "r6 = r7; r6 += 4; if r6 > r7 goto 9f;" NEVER)
ASM(spilled_before_the_check) // ok
CODE(POINTERS "*(u64 *)(r10 - 8) = r7;" CHECK(14) "r6 = *(u64 *)(r10 - 8);" READ(r6, 13))
ASM(spilled_in_half) // pointer, 7.3: ok
CODE(POINTERS "*(u32 *)(r10 - 8) = r7;")
ASM(filled_in_half) // pointer, 7.3: ok
CODE(POINTERS "*(u64 *)(r10 - 8) = r7; r0 = *(u32 *)(r10 - 8);")
ASM(atomic_on_the_packet) // pointer
CODE(POINTERS CHECK(14) "r0 = 1; lock *(u32 *)(r7 + 0) += r0;")
ASM(metadata_checked) // ok
CODE(POINTERS "r6 = *(u32 *)(r1 + 8); r2 = r6; r2 += 4; if r2 > r7 goto 9f;" READ(r6, 3))
ASM(metadata_checked_against_the_end) // packet-bounds
CODE(POINTERS "r6 = *(u32 *)(r1 + 8); r2 = r6; r2 += 4; if r2 > r8 goto 9f;" READ(r6, 3))
ASM(metadata_checked_against_a_moved_pointer) // packet-bounds
CODE(POINTERS "r6 = *(u32 *)(r1 + 8); r2 = r6; r2 += 4; r7 += 1; if r2 > r7 goto 9f;" READ(r6, 3))
ASM(stale) // stale-pointer
CODE(POINTERS CHECK(14) "r2 = 0; call 44;" READ(r7, 0))
ASM(stale_end) // packet-bounds
CODE("r6 = r1;" POINTERS "r2 = 0; call 65; r7 = *(u32 *)(r6 + 0);" CHECK(14) READ(r7, 0))
ASM(store_bytes_keeps_pointers) // helper, 5.18: ok
CODE(POINTERS CHECK(14) "r2 = 0; r3 = r10; r3 += -8; *(u64 *)(r3 + 0) = r2; r4 = 4; call 190;" READ(r7, 0))

TC(stale_after_a_checksum) // stale-pointer
{ PACKET(p, 34); bpf_l3_csum_replace(ctx, 24, 0, 1, 2); return p[20]; }
TC(packet_given_to_store_bytes) // argument
{ PACKET(p, 34); return bpf_skb_store_bytes(ctx, 0, p + 6, 6, 0); }
XDP(packet_given_to_output) // helper, 5.18: argument
{ PACKET(p, 34); return bpf_xdp_load_bytes(ctx, 0, p + 6, 6); }
XDP(packet_as_a_key) // ok
{ PACKET(p, 30); return !bpf_map_lookup_elem(&table, p + 26); }
XDP(packet_as_a_key_unchecked) // packet-bounds
{ PACKET(p, 29); return !bpf_map_lookup_elem(&table, p + 26); }
XDP(checksum_of_variable_length) // packet-bounds
{ PACKET(p, 34); __u64 n = p[14] & 60; HIDE(n); if ((void *)p + n > END) return 0; return bpf_csum_diff(0, 0, (void *)p, n, 0); }
XDP(checksum_of_bounded_length) // ok
{ PACKET(p, 60); return bpf_csum_diff(0, 0, (void *)p, p[14] & 60, 0); }
INGRESS(cgroup_reads) // ok
{ PACKET(p, 20); return p[9] & 1; }
INGRESS(cgroup_writes) // read-only
{ PACKET(p, 20); p[9] = 0; return 1; }

ASM(two_variables_within_a_check) // packet-bounds, 7.3: ok
CODE(POINTERS CHECK(64) ANY "r0 &= 28; r7 += r0;" ANY "r0 &= 28; r7 += r0;" READ(r7, 7))
ASM(two_variables_beyond_a_check) // packet-bounds
CODE(POINTERS CHECK(64) ANY "r0 &= 28; r7 += r0;" ANY "r0 &= 28; r7 += r0;" READ(r7, 8))
ASM(variable_then_a_step_before_the_start) // packet-bounds
CODE(POINTERS ANY "r0 &= 60; r0 += 4; r7 += r0;" CHECK(0) "r0 = *(u8 *)(r7 - 5);")
ASM(pointer_that_may_be_before_the_start) // packet-bounds
CODE(POINTERS ANY "r0 &= 60; r0 += -4; r7 += r0;" CHECK(8) READ(r7, 4))
