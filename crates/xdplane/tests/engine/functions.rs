//! Calls of a program's own functions.

use crate::common::{builder, column, compile, compile_with, packet, run_everywhere, run_on_both};

#[test]
fn five_arguments_arrive_and_the_caller_s_registers_survive() {
    let source = r#"
        LINKAGE __noinline __u64 digits(__u64 a, __u64 b, __u64 c, __u64 d, __u64 e) {
            asm volatile("r6 = -1; r7 = -1; r8 = -1; r9 = -1" ::: "r6", "r7", "r8", "r9");
            return a * 10000 + b * 1000 + c * 100 + d * 10 + e;
        }
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 5);
            __u64 a = words[0], b = words[1], c = words[2], d = words[3], e = words[4];
            __u64 first = digits(a, b, c, d, e);
            words[0] = first * 100000 + digits(e, d, c, b, a);
            return XDP_PASS;
        }"#;
    for flags in [&["-DLINKAGE=static"][..], &["-DLINKAGE=static", "-g0"], &["-DLINKAGE="]] {
        let Some(object) = compile_with(source, flags) else { return };
        let outcomes = run_everywhere(&object, &[packet(&[1, 2, 3, 4, 5])]);
        assert_eq!(column(&outcomes, 0), [1_234_554_321]);
    }
}

#[test]
fn one_function_writes_to_the_stack_the_packet_and_a_map() {
    let source = r#"
        __u64 total;
        static __noinline void add(__u64 *to, __u64 amount) { *to += amount; }
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 2);
            __u64 local = 100;
            add(&local, words[0]);
            add(&total, local);
            add(&words[1], total);
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    let outcomes = run_everywhere(&object, &[packet(&[1, 1000]), packet(&[2, 2000])]);
    assert_eq!(column(&outcomes, 1), [1101, 2203]);
}

#[test]
fn a_global_function_takes_the_context_and_a_nullable_pointer() {
    let source = r#"
        struct pair { __u64 low, high; };
        __noinline int store(struct xdp_md *ctx, struct pair *pair) {
            PACKET(__u64, words, 2);
            words[1] = pair ? pair->low + pair->high : 99;
            return XDP_TX;
        }
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 1);
            struct pair pair = { words[0], 10 };
            return store(ctx, pair.low ? &pair : 0);
        }"#;
    let Some(object) = compile(source) else { return };
    assert_eq!(column(&run_everywhere(&object, &[packet(&[5]), packet(&[0])]), 1), [15, 99]);
}

#[test]
fn a_call_in_a_loop() {
    let source = r#"
        static __noinline __u64 step(__u64 number) {
            return number & 1 ? number * 3 + 1 : number / 2;
        }
        SEC("xdp") int test(struct xdp_md *ctx) {
            PACKET(__u64, words, 1);
            __u64 number = words[0];
        #pragma nounroll
            for (int i = 0; i < 6; i++)
                number = step(number);
            words[0] = number;
            return XDP_PASS;
        }"#;
    let Some(object) = compile(source) else { return };
    assert_eq!(column(&run_everywhere(&object, &[packet(&[7]), packet(&[64])]), 0), [26, 1]);
}

/// A program whose calls nest `frames` deep, its own included. It stores that number.
pub fn nested_calls(frames: usize) -> String {
    let mut source =
        String::from("static __noinline int f1(void) { volatile int n = 1; return n; }\n");
    for depth in 2..frames {
        let body = format!("volatile int n = 1; int rest = f{}(); return n + rest;", depth - 1);
        source += &format!("static __noinline int f{depth}(void) {{ {body} }}\n");
    }
    let body =
        format!("PACKET(__u64, words, 1); words[0] = 1 + f{}(); return XDP_PASS;", frames - 1);
    source + &format!("SEC(\"xdp\") int test(struct xdp_md *ctx) {{ {body} }}")
}

#[test]
fn calls_nest_as_deep_as_in_linux_and_up_to_the_limit() {
    let Some(object) = compile(&nested_calls(8)) else { return };
    assert_eq!(column(&run_everywhere(&object, &[packet(&[])]), 0), [8]);
    let Some(object) = compile(&nested_calls(16)) else { return };
    assert_eq!(column(&run_on_both(&builder(&object), &[packet(&[])]), 0), [16]);
}
