#include "common.h"

ASM(masked) // ok
CODE(VALUE ANY "r0 &= 63;" INDEX(r0))
ASM(masked_too_wide) // value-bounds
CODE(VALUE ANY "r0 &= 64;" INDEX(r0))
ASM(compared) // ok
CODE(VALUE ANY "if r0 > 63 goto 9f;" INDEX(r0))
ASM(compared_signed) // value-bounds
CODE(VALUE ANY "if r0 s> 63 goto 9f;" INDEX(r0))
ASM(compared_signed_twice) // ok
CODE(VALUE ANY "if r0 s> 63 goto 9f; if r0 s< 0 goto 9f;" INDEX(r0))
ASM(low_half_compared) // value-bounds
CODE(VALUE ANY "if w0 > 63 goto 9f;" INDEX(r0))
ASM(low_half_compared_and_taken) // ok
CODE(VALUE ANY "if w0 > 63 goto 9f; w0 = w0;" INDEX(r0))
ASM(low_half_compared_and_shifted) // ok
CODE(VALUE ANY "if w0 > 63 goto 9f; r0 <<= 32; r0 >>= 32;" INDEX(r0))
ASM(low_half_signed_and_extended) // ok
CODE(VALUE ANY "if w0 s> 62 goto 9f; if w0 s< -1 goto 9f; r0 <<= 32; r0 s>>= 32; r0 += 1;" INDEX(r0))
ASM(copy_compared) // ok
CODE(VALUE ANY "r1 = r0; if r1 > 63 goto 9f;" INDEX(r0))
ASM(narrow_copy_compared) // value-bounds
CODE(VALUE ANY "w1 = w0; if r1 > 63 goto 9f;" INDEX(r0))
ASM(narrow_copy_of_narrow_compared) // value-bounds, 6.4: ok
CODE(VALUE ANY "w0 = w0; w1 = w0; if r1 > 63 goto 9f;" INDEX(r0))
ASM(narrow_copy_then_low_half) // value-bounds, 7.3: ok
CODE(VALUE ANY "w1 = w0; if r1 > 63 goto 9f; w0 = w0;" INDEX(r0))
ASM(shifted_copy_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "w0 = w0; r1 = r0; r1 <<= 32; r1 >>= 32; if r1 > 63 goto 9f;" INDEX(r0))
ASM(shifted_copy_of_wide_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r1 = r0; r1 <<= 32; r1 >>= 32; if r1 > 63 goto 9f; r0 <<= 32; r0 >>= 32;" INDEX(r0))
ASM(extended_copy_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r1 = r0; r1 <<= 32; r1 s>>= 32; if r1 > 63 goto 9f; r0 <<= 32; r0 >>= 32;" INDEX(r0))
ASM(masked_copy_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 255; r1 = r0; r1 &= 255; if r1 > 63 goto 9f;" INDEX(r0))
ASM(masked_copy_of_wide_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r1 = r0; r1 &= 255; if r1 > 63 goto 9f; r0 &= 255;" INDEX(r0))
ASM(copy_plus_constant_compared) // value-bounds, 6.11: ok
CODE(VALUE ANY "r0 &= 255; r1 = r0; r1 += 4; if r1 > 67 goto 9f;" INDEX(r0))
ASM(copy_plus_two_constants_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 255; r1 = r0; r1 += 2; r1 += 2; if r1 > 67 goto 9f;" INDEX(r0))
ASM(copy_minus_constant_compared) // value-bounds, 7.0: ok
CODE(VALUE ANY "r1 = r0; r1 += -4; if r1 > 59 goto 9f;" INDEX(r0))
ASM(narrow_copy_plus_constant_compared) // value-bounds, 7.0: ok
CODE(VALUE ANY "r0 &= 255; w1 = w0; w1 += 4; if w1 > 67 goto 9f;" INDEX(r0))
ASM(narrow_copy_minus_constant_compared) // value-bounds, 7.0: ok
CODE(VALUE ANY "r0 &= 255; w1 = w0; w1 += -4; if w1 > 59 goto 9f;" INDEX(r0))
ASM(scaled_copy_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 255; r1 = r0; r1 <<= 2; if r1 > 252 goto 9f;" INDEX(r0))
ASM(original_of_scaled_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 255; r1 = r0; r1 <<= 2; if r0 > 15 goto 9f;" INDEX(r1))
ASM(original_of_multiplied_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 255; r1 = r0; r1 *= 3; if r0 > 21 goto 9f;" INDEX(r1))
ASM(original_of_halved_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 255; r1 = r0; r1 >>= 1; if r0 > 127 goto 9f;" INDEX(r1))
ASM(halved_copy_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 255; r1 = r0; r1 >>= 1; if r1 > 31 goto 9f;" INDEX(r0))
ASM(difference_of_ordered) // value-bounds
CODE(VALUE ANY "r6 = r0; r6 &= 63;" ANY "r0 &= 63; if r0 < r6 goto 9f; r0 -= r6;" INDEX(r0))
ASM(difference_of_copies) // value-bounds, 7.3: ok
CODE(VALUE ANY "r1 = r0; r0 -= r1;" INDEX(r0))
ASM(copies_are_equal) // null, 7.3: ok
CODE(ANY "r1 = r0; if r1 == r0 goto 9f;" NEVER)
ASM(register_equals_itself) // null, 7.3: ok
CODE(ANY "if r0 == r0 goto 9f;" NEVER)
ASM(order_is_remembered) // null
CODE(ANY "r6 = r0; r6 &= 255;" ANY "r0 &= 255; if r0 < r6 goto 9f; if r0 >= r6 goto 9f;" NEVER)
ASM(equality_links) // value-bounds
CODE(VALUE ANY "r6 = r0;" ANY "if r0 != r6 goto 9f; if r6 > 63 goto 9f;" INDEX(r0))
ASM(wide_remainder) // value-bounds, 7.0: ok
CODE(VALUE ANY "r0 %= 64;" INDEX(r0))
ASM(narrow_remainder) // value-bounds, 7.0: ok
CODE(VALUE ANY "w0 %= 60;" INDEX(r0))
ASM(remainder_by_variable) // value-bounds, 7.3: ok
CODE(VALUE ANY "r6 = r0; r6 &= 31; r6 += 1;" ANY "r0 %= r6;" INDEX(r0))
ASM(remainder_by_hand) // value-bounds, 7.3: ok
CODE(VALUE ANY "w0 = w0; r1 = r0; r1 /= 60; r1 *= 60; r0 -= r1;" INDEX(r0))
ASM(quotient) // value-bounds, 7.0: ok
CODE(VALUE ANY "r0 &= 255; r0 /= 5;" INDEX(r0))
ASM(quotient_by_variable) // value-bounds, 7.3: ok
CODE(VALUE ANY "r6 = r0;" ANY "r0 &= 63; r0 /= r6;" INDEX(r0))
ASM(quotient_of_constants) // value-bounds, 7.0: ok
CODE(VALUE "r0 = 100; r0 /= 5;" INDEX(r0))
ASM(product) // ok
CODE(VALUE ANY "r0 &= 7; r0 *= 9;" INDEX(r0))
ASM(signed_product) // value-bounds, 6.14: ok
CODE(VALUE ANY "r0 &= 7; r0 *= -9; r0 += 63;" INDEX(r0))
ASM(negated) // value-bounds, 6.17: ok
CODE(VALUE ANY "r0 &= 7; r0 = -r0; r0 += 7;" INDEX(r0))
ASM(swapped) // value-bounds, 7.0: ok
CODE(VALUE ANY "r0 &= 0x3f00; r0 = be16 r0;" INDEX(r0))
ASM(swapped_has_sixteen_bits) // value-bounds, 7.0: ok
CODE(VALUE ANY "r0 = be16 r0; r0 >>= 10;" INDEX(r0))
ASM(shifted_by_variable) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 3; r1 = 1; r1 <<= r0;" INDEX(r1))
ASM(shifted_right_by_variable) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 3; r1 = 63; r1 >>= r0;" INDEX(r1))
ASM(or_of_ranges) // value-bounds, 6.10: ok
CODE(VALUE ANY "r6 = r0; r6 &= 48;" ANY "r0 &= 15; r0 |= r6;" INDEX(r0))
ASM(xor_of_ranges) // value-bounds, 6.10: ok
CODE(VALUE ANY "r6 = r0; r6 &= 48;" ANY "r0 &= 15; r0 ^= r6;" INDEX(r0))
ASM(sign_mask) // null, 6.12: ok
CODE(ANY "r0 s>>= 63; r0 &= -13; if r0 == 0 goto 9f; if r0 == -13 goto 9f;" NEVER)
ASM(unequal_at_the_edge) // value-bounds, 6.8: ok
CODE(VALUE ANY "if r0 > 64 goto 9f; if r0 == 64 goto 9f;" INDEX(r0))
ASM(unequal_to_zero) // null, 6.8: ok
CODE(ANY "if r0 == 0 goto 9f; if r0 != 0 goto 9f;" NEVER)
ASM(unequal_in_a_range) // null
CODE(ANY "r0 &= 255; if r0 == 5 goto 9f; if r0 != 5 goto 9f;" NEVER)
ASM(bit_tested) // ok
CODE(VALUE ANY "r0 &= 127; .8byte 0x4000020045;" INDEX(r0))
ASM(bit_of_copy_tested) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 127; r1 = r0; r1 &= 64; if r1 != 0 goto 9f;" INDEX(r0))
ASM(bit_of_copy_tested_twice) // null, 7.3: ok
CODE(ANY "r1 = r0; r1 &= 64; if r1 != 0 goto 9f; r0 &= 64; if r0 == 0 goto 9f;" NEVER)
ASM(spill_keeps_range) // ok
CODE(VALUE ANY "r0 &= 63; *(u64 *)(r10 - 16) = r0; r1 = *(u64 *)(r10 - 16);" INDEX(r1))
ASM(narrow_spill_keeps_range) // value-bounds, 5.16: ok
CODE(VALUE ANY "r0 &= 63; *(u32 *)(r10 - 16) = r0; r1 = *(u32 *)(r10 - 16);" INDEX(r1))
ASM(spill_in_upper_half) // value-bounds
CODE(VALUE ANY "r0 &= 63; *(u32 *)(r10 - 12) = r0; r1 = *(u32 *)(r10 - 12);" INDEX(r1))
ASM(constant_in_upper_half) // value-bounds
CODE(VALUE "r0 = 5; *(u32 *)(r10 - 12) = r0; r1 = *(u32 *)(r10 - 12);" INDEX(r1))
ASM(spill_with_a_neighbour) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 63; *(u32 *)(r10 - 16) = r0; *(u32 *)(r10 - 12) = r0; r1 = *(u32 *)(r10 - 16);" INDEX(r1))
ASM(narrow_fill_of_wide_spill) // value-bounds, 6.9: ok
CODE(VALUE ANY "r0 &= 63; *(u64 *)(r10 - 16) = r0; r1 = *(u32 *)(r10 - 16);" INDEX(r1))
ASM(upper_fill_of_wide_spill) // value-bounds
CODE(VALUE "r0 = 5; *(u64 *)(r10 - 16) = r0; r1 = *(u32 *)(r10 - 12);" INDEX(r1))
ASM(spill_then_compared) // value-bounds, 6.9: ok
CODE(VALUE ANY "*(u64 *)(r10 - 16) = r0; if r0 > 63 goto 9f; r1 = *(u64 *)(r10 - 16);" INDEX(r1))
ASM(fill_compared_and_filled_again) // value-bounds, 6.9: ok
CODE(VALUE ANY "*(u64 *)(r10 - 16) = r0; r1 = *(u64 *)(r10 - 16); if r1 > 63 goto 9f; r1 = *(u64 *)(r10 - 16);" INDEX(r1))
ASM(truncated_spill_filled_twice) // value-bounds, 7.3: ok
CODE(VALUE ANY "*(u32 *)(r10 - 16) = r0; r1 = *(u32 *)(r10 - 16); if r1 > 63 goto 9f; r1 = *(u32 *)(r10 - 16);" INDEX(r1))
ASM(plain_bytes_filled_twice) // value-bounds
CODE(VALUE ANY "*(u32 *)(r10 - 12) = r0; *(u32 *)(r10 - 16) = r0; *(u8 *)(r10 - 15) = r0; r1 = *(u64 *)(r10 - 16); if r1 > 63 goto 9f; r1 = *(u64 *)(r10 - 16);" INDEX(r1))
ASM(value_read_twice) // value-bounds
CODE(VALUE "r1 = *(u32 *)(r9 + 0); if r1 > 63 goto 9f; r1 = *(u32 *)(r9 + 0);" INDEX(r1))
ASM(immediate_spill) // value-bounds, 6.1: ok
CODE(VALUE "*(u64 *)(r10 - 16) = 5; r1 = *(u64 *)(r10 - 16);" INDEX(r1))
ASM(zero_bytes) // ok
CODE(VALUE "r0 = 0; *(u32 *)(r10 - 12) = r0; r1 = *(u16 *)(r10 - 10);" INDEX(r1))
ASM(sign_extended_byte) // instruction, 6.6: ok
CODE(VALUE "r1 = *(s8 *)(r9 + 0); r1 += 128; r1 >>= 2;" INDEX(r1))
ASM(processor_number) // value-bounds, 6.11: ok
CODE(VALUE "call 8; r0 >>= 13;" INDEX(r0))
ASM(random_is_wide) // value-bounds
CODE(VALUE "call 7; r0 >>= 26;" INDEX(r0))
ASM(division_by_zero) // instruction
CODE("r0 = 1; r0 /= 0;")
ASM(shift_too_far) // instruction
CODE("r0 = 1; w0 <<= 32;")
ASM(unreachable_code) // instruction
CODE("goto 9f; r0 = 1;")
ASM(frame_pointer_written) // instruction
CODE("r10 += 8;")
ASM(unset_register) // unset
CODE("r0 = r2;")
ASM(argument_after_call) // unset
CODE("r2 = 1; call 5; r0 = r2;")
ASM(no_verdict) // unset
{ asm volatile("exit;"); }
ASM(digit_test) // value-bounds, 7.3: ok
CODE(VALUE ANY "r0 &= 255; r1 = r0; r1 += -48; r1 &= 255; if r1 > 9 goto 9f;" INDEX(r0))
ASM(narrow_range_test) // value-bounds, 7.3: ok
CODE(VALUE ANY "r1 = r0; r1 += -1; r1 <<= 32; r1 >>= 32; if r1 > 62 goto 9f; r0 <<= 32; r0 >>= 32;" INDEX(r0))
ASM(narrow_test_of_a_wide_index) // value-bounds
CODE(VALUE ANY "r1 = r0; r1 <<= 32; r1 >>= 32; if r1 > 62 goto 9f;" INDEX(r0))
ASM(remainder_by_what_may_be_zero) // value-bounds
CODE(VALUE ANY "r6 = r0; r6 &= 31;" ANY "r0 %= r6;" INDEX(r0))
ASM(narrow_remainder_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r6 = r0;" ANY "w0 %= w6; if w0 > 63 goto 9f;" INDEX(r0))
ASM(sum_compared) // value-bounds, 7.3: ok
CODE(VALUE ANY "r6 = r0; r6 &= 255;" ANY "r0 &= 255; r1 = r0; r1 += r6; if r1 > 63 goto 9f;" INDEX(r0))
ASM(sum_compared_and_made_again) // value-bounds, 7.3: ok
CODE(VALUE ANY "r6 = r0; r6 &= 255;" ANY "r0 &= 255; r1 = r0; r1 += r6; if r1 > 63 goto 9f; r0 += r6;" INDEX(r0))
