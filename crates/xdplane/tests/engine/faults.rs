//! Programs that Linux would refuse: each mistake ends one packet and names its line.

use xdplane::{Outcome, Verdict};

use crate::common::{
    assert_says, builder, column, compile, compile_with, engines, marked_line, packet, run_on_both,
};

/// Where `body` finds its argument as `n`.
fn program(body: &str) -> String {
    format!(
        r#"struct value {{ __u8 bytes[12]; }};
        MAP(array, ARRAY, __u32, struct value, 2);
        MAP(hash, HASH, __u64, __u64, 2);
        const volatile __u32 constant = 1;
        __u64 started;
        SEC("xdp") int test(struct xdp_md *ctx) {{
            PACKET(volatile __u64, words, 2);
            __s64 n = words[0];
            __u32 zero = 0;
            words[1] = ++*(volatile __u64 *)&started;
            {body}
            return XDP_PASS;
        }}"#
    )
}

/// Runs `body` on a bad argument between good ones, in one batch.
#[track_caller]
fn check(body: &str, good: i64, bad: i64, says: &[&str]) {
    let source = program(body);
    let Some(object) = compile(&source) else { return };
    let packets = [good, bad, good, bad, bad, good].map(|number| packet(&[number as u64]));
    let outcomes = run_on_both(&builder(&object).fuel(1000), &packets);

    let (pass, aborted) = (Verdict::Pass, Verdict::Aborted);
    let verdicts: Vec<_> = outcomes.iter().map(Outcome::verdict).collect();
    assert_eq!(verdicts, [pass, aborted, pass, aborted, aborted, pass]);
    assert_eq!(column(&outcomes, 1), [1, 2, 3, 4, 5, 6], "writes before a fault stay");
    assert_eq!(outcomes.iter().filter_map(Outcome::fault).count(), 3);

    let (fault, line) = (outcomes[1].fault().unwrap(), marked_line(&source));
    assert_says(fault, &[&format!("test.c:{line}: ")]);
    assert_says(fault, says);
    assert_eq!(fault.line(), Some(line));
    assert_eq!(fault.line_text(), source.lines().nth(line as usize - 1).map(str::trim));
}

#[test]
fn a_read_past_the_packet() {
    let body = "*(volatile __u32 *)(DATA + n); // here";
    check(body, 60, 61, &["read of 4 bytes at offset 61", "64-byte packet"]);
    check(body, 0, -1, &["before the start of the packet"]);
}

#[test]
fn a_write_past_the_packet() {
    let body = "((volatile __u8 *)words)[n] = 1; // here";
    check(body, 63, 64, &["write of 1 byte at offset 64", "data_end"]);
}

#[test]
fn a_bounds_check_that_is_one_byte_short() {
    let body = "void *at = DATA + (n & 0xff);
        if (at + 3 <= DATA_END)
            *(volatile __u32 *)at; // here";
    check(body, 60, 61, &["read of 4 bytes at offset 61"]);
}

#[test]
fn a_missing_null_check() {
    let array = "__u32 key = n;
        volatile struct value *value = bpf_map_lookup_elem(&array, &key);
        value->bytes[3] = 1; // here";
    check(array, 1, 2, &["write of 1 byte", "null pointer"]);
    let hash = "__u64 present = 5, key = n;
        bpf_map_update_elem(&hash, &present, &present, BPF_ANY);
        volatile __u64 *value = bpf_map_lookup_elem(&hash, &key);
        *value; // here";
    check(hash, 5, 6, &["read of 8 bytes", "null pointer"]);
}

#[test]
fn a_stack_overrun_with_a_constant_index() {
    for (offset, says) in [("+ 0", "frame pointer +0"), ("- 513", "frame pointer -513")] {
        let store = format!(r#"asm volatile("*(u8 *)(r10 {offset}) = %0" :: "r"(n));"#);
        check(&format!("if (n)\n{store} // here"), 0, 1, &[says, "512-byte stack"]);
    }
}

#[test]
fn a_stack_overrun_with_a_variable_index() {
    let body = "volatile __u8 local[16] = {};
        local[n] = 1; // here";
    check(body, 15, 600, &["write of 1 byte", "512-byte stack"]);
    check(body, 0, -600, &["write of 1 byte", "512-byte stack"]);
    let unsigned = body.replace("local[n]", "local[(__u32)n]");
    check(&unsigned, 0, -1, &["frame pointer +42949672", "512-byte stack"]);
}

#[test]
fn a_map_value_overrun() {
    let body = "volatile __u8 *value = bpf_map_lookup_elem(&array, &zero);
        if (value)
            value[n] = 1; // here";
    check(body, 11, 12, &["at offset 12", "12-byte map value"]);
    check(body, 0, -1, &["at offset -1", "12-byte map value"]);
}

#[test]
fn a_map_value_overrun_by_more_than_32_bits() {
    let body = "volatile __u8 *value = bpf_map_lookup_elem(&array, &zero);
        if (value)
            value[n] = 1; // here";
    let either = body.replace(
        "if (value)",
        "if (words[2]) value = DATA;\nasm(\"\" : \"+r\"(value));\nif (value)",
    );
    let key = body.replace("value[n] = 1", "bpf_map_lookup_elem(&hash, (void *)value + n)");
    for index in [u32::MAX.into(), (1 << 32) + 1, (3 << 32) + 4, 1 - (1 << 32), -(4 << 32)] {
        for body in [body, &either, &key] {
            check(body, 0, index, &[&format!("at offset {index},"), "12-byte map value"]);
        }
    }
}

#[test]
fn a_write_to_read_only_data() {
    let body = "volatile __u32 *target = (__u32 *)&constant;
        asm volatile(\"\" : \"+r\"(target));
        if (n)
            *target = 2; // here";
    check(body, 0, 1, &["write of 4 bytes", "read-only"]);
}

#[test]
fn a_write_to_the_context() {
    check("if (n)\n*(volatile __u32 *)&ctx->data_end = n; // here", 0, 1, &["context"]);
}

#[test]
fn an_endless_loop() {
    let body = "for (__u64 i = 0; i != n; i += 2) asm volatile(\"\" : \"+r\"(i)); // here";
    check(body, 1800, 1, &["loop", "1000 iterations"]);
}

#[test]
fn a_bad_pointer_given_to_a_helper() {
    let key = "bpf_map_lookup_elem(&hash, DATA + n); // here";
    check(key, 56, 57, &["bpf_map_lookup_elem: read of 8 bytes at offset 57"]);
    let value = "bpf_map_update_elem(&array, &zero, n ? 0 : DATA, BPF_ANY); // here";
    check(value, 0, 1, &["bpf_map_update_elem", "null pointer"]);
    let map = "bpf_map_delete_elem(n ? DATA : &hash, DATA); // here";
    check(map, 0, 1, &["bpf_map_delete_elem", "not a map"]);
}

#[test]
fn a_fault_in_a_function_names_the_function_s_line() {
    let source = r#"
        static __noinline int byte_at(__u8 *bytes, __u64 index) {
            return bytes[index]; // here
        }
        SEC("xdp") int test(struct xdp_md *ctx) {
            return byte_at(DATA, *(__u64 *)DATA);
        }"#;
    let Some(object) = compile(source) else { return };
    let outcomes = run_on_both(&builder(&object), &[packet(&[64]), packet(&[8, 3])]);
    assert_eq!(outcomes[0].fault().unwrap().line(), Some(marked_line(source)));
    assert_eq!(outcomes[1].verdict(), Verdict::Tx);
}

#[test]
fn without_debug_information_a_fault_names_the_function() {
    let source = r#"SEC("xdp") int peek(struct xdp_md *ctx) { return ((__u8 *)DATA)[100]; }"#;
    let Some(object) = compile_with(source, &["-g0"]) else { return };
    let outcomes = run_on_both(&builder(&object), &[packet(&[])]);
    let fault = outcomes[0].fault().unwrap();
    assert_says(fault, &["peek", "offset 100"]);
    assert_eq!((fault.line(), fault.line_text()), (None, None));
}

#[test]
fn the_default_fuel_ends_a_loop_with_no_exit() {
    let source = r#"SEC("xdp") int test(struct xdp_md *ctx) { for (;;) asm volatile(""); }"#;
    let Some(object) = compile(source) else { return };
    for mut engine in engines(&builder(&object)) {
        assert_says(engine.run(packet(&[])).unwrap().fault().unwrap(), &["1000000 iterations"]);
    }
}
