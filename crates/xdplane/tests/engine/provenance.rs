//! No index or forged pointer reaches another value, and no packet pointer outlives a resize.

use xdplane::{Outcome, Verdict};

use crate::common::{
    assert_says, builder, compile, compile_with, engines, marked_line, packet, run_on_both,
};

const MAPS: &str = r#"struct row { __u64 cells[8]; };
    MAP(rows, ARRAY, __u32, struct row, 4096);
    MAP(own, PERCPU_ARRAY, __u32, struct row, 1);
    MAP(kept, ARRAY, __u32, __u64, 1);
    #define OPAQUE(value) ({ typeof(value) copy = (value); asm volatile("" : "+r"(copy)); copy; })"#;

/// Where `body` finds its argument as `n`, and the first two rows.
fn program(body: &str) -> String {
    format!(
        r#"{MAPS}
        static __noinline void poke(volatile __u8 *at) {{ *at = 7; }}
        SEC("xdp") int test(struct xdp_md *ctx) {{
            PACKET(volatile __u64, words, 2);
            __u64 n = words[0];
            __u32 zero = 0, one = 1;
            volatile __u8 *row = bpf_map_lookup_elem(&rows, &zero);
            volatile __u8 *next = bpf_map_lookup_elem(&rows, &one);
            if (!row || !next) return XDP_DROP;
            {body}
            return XDP_PASS;
        }}"#
    )
}

/// Each argument must fault at the marked line, and leave every map empty.
#[track_caller]
fn faults(body: &str, arguments: &[u64], says: &str) {
    let source = program(body);
    for cpu in ["-mcpu=v1", "-mcpu=v3"] {
        let Some(object) = compile_with(&source, &[cpu]) else { return };
        let packets: Vec<_> = arguments.iter().map(|&n| packet(&[n])).collect();
        let [jit, interpreted] = engines(&builder(&object).workers(2)).map(|mut engine| {
            let outcomes = engine.run_batch(&packets).unwrap();
            for map in ["rows", "own"].map(|name| engine.map(name).unwrap()) {
                for key in 0..map.max_entries() {
                    let copies = map.get_all(key.to_ne_bytes()).unwrap().unwrap().concat();
                    assert!(copies.iter().all(|&byte| byte == 0), "{}[{key}]", map.name());
                }
            }
            outcomes
        });
        assert_eq!(jit, interpreted);
        for (n, outcome) in arguments.iter().zip(jit) {
            let fault = outcome.fault().unwrap_or_else(|| panic!("no fault for {n:#x}"));
            assert_eq!(fault.line(), Some(marked_line(&source)), "{fault}");
            assert_says(fault, &[says]);
        }
    }
}

/// Indices that would move a pointer's tag along with its address.
fn huge_indices() -> Vec<u64> {
    let steps = [8_u64, 16, 64, 128, 4096, 1 << 16];
    let pairs = steps.into_iter().flat_map(|high| steps.map(|low| high << 32 | low));
    pairs.flat_map(|index| [index, index.wrapping_neg()]).collect()
}

#[test]
fn a_huge_index_is_a_fault_with_its_true_offset() {
    let body = "row[n] = 7; // here";
    faults(body, &[(1 << 35) + 64], "offset 34359738432, outside the 64-byte map value");
    faults(body, &huge_indices(), "outside the 64-byte map value");
    faults("__sync_fetch_and_add((__u64 *)(row + n), 1); // here", &huge_indices(), "outside");
}

#[test]
fn so_is_one_that_is_added_in_steps_or_passes_through_the_stack() {
    let steps = "for (int i = 0; i < 32; i++) row = OPAQUE(row + n);\n*row = 7; // here";
    faults(steps, &[1 << 31 | 2, 1 << 30 | 2], "outside the 64-byte map value");
    let spilled = "volatile __u8 *volatile slots[4] = {};
        slots[n & 3] = row + n;
        *slots[n & 3] = 7; // here";
    faults(spilled, &huge_indices(), "outside the 64-byte map value");
}

#[test]
fn the_distance_between_two_values_leads_to_neither() {
    faults("row[OPAQUE(next - row) + n] = 7; // here", &[0, 8], "outside the 64-byte map value");
}

#[test]
fn a_huge_index_reaches_no_other_workers_copy() {
    let body = "volatile __u8 *copy = bpf_map_lookup_elem(&own, &zero);
        if (copy) copy[n] = 7; // here";
    faults(body, &huge_indices(), "outside the 64-byte map value");
}

#[test]
fn a_number_with_the_bits_of_a_pointer_is_no_pointer() {
    let says = "not a pointer";
    faults("*(volatile __u8 *)(OPAQUE((__u64)next) ^ n) = 7; // here", &[0], says);
    let rebuilt = "__u64 low = (__u32)OPAQUE((__u64)row) + n;
        *(volatile __u8 *)(low << 32 | low) = 7; // here";
    faults(rebuilt, &[0, 64, 128], says);
    let through_a_map = "volatile __u64 *slot = bpf_map_lookup_elem(&kept, &zero);
        if (!slot) return XDP_DROP;
        *slot = (__u64)next;
        *(volatile __u8 *)*slot = 7; // here";
    faults(through_a_map, &[0], says);
}

#[test]
fn a_helper_is_held_to_the_same() {
    for buffer in
        ["row + n", "(__u8 *)&zero + n", "(__u8 *)words + n", "OPAQUE((__u64)next) ^ n >> 63"]
    {
        let body = format!("bpf_xdp_load_bytes(ctx, 0, (void *)({buffer}), 8); // here");
        faults(&body, &[64 << 32 | 64], "bpf_xdp_load_bytes: was given");
    }
    let other_map = "bpf_map_update_elem((void *)&kept - n, &zero, (void *)words, 0); // here";
    faults(other_map, &[1, 2], "not a map");
}

#[test]
fn a_packet_pointer_is_stale_once_a_helper_may_have_moved_the_packet() {
    let says = "read data and data_end from the context again";
    for helper in
        ["head(ctx, -20)", "head(ctx, 0)", "tail(ctx, 4)", "meta(ctx, -4)", "head(ctx, -999)"]
    {
        faults(&format!("bpf_xdp_adjust_{helper};\nwords[1] = 1; // here"), &[0], says);
    }
    let spilled = "volatile __u64 *volatile slot = words;
        bpf_xdp_adjust_head(ctx, -20);
        n = *slot; // here";
    faults(spilled, &[0], says);
    faults(
        "bpf_xdp_adjust_tail(ctx, 4);\nbpf_map_lookup_elem(&kept, (void *)words); // here",
        &[0],
        says,
    );
}

#[test]
fn only_the_packets_that_took_the_helpers_path_fault() {
    let source = program("if (n) bpf_xdp_adjust_head(ctx, -20);\nwords[1] = 1;");
    let Some(object) = compile_with(&source, &[]) else { return };
    let outcomes = run_on_both(&builder(&object), &[0, 1, 0].map(|n| packet(&[n])));
    let verdicts: Vec<_> = outcomes.iter().map(Outcome::verdict).collect();
    assert_eq!(verdicts, [Verdict::Pass, Verdict::Aborted, Verdict::Pass]);
}

#[test]
fn a_pointer_that_the_analysis_loses_still_works() {
    let body = "__u64 on_stack = 0, length = DATA_END - DATA;
        bpf_xdp_adjust_head(ctx, -8);
        volatile __u8 *volatile choices[] = { row + (length & 7), (void *)&on_stack, DATA };
        poke(choices[n % 3]);
        return row[0] + *(volatile __u64 *)&on_stack ? XDP_TX : XDP_PASS;";
    let Some(object) = compile_with(&program(body), &[]) else { return };
    let outcomes = run_on_both(&builder(&object), &[2, 1, 0].map(|n| packet(&[n])));
    let verdicts: Vec<_> = outcomes.iter().map(Outcome::verdict).collect();
    assert_eq!(verdicts, [Verdict::Pass, Verdict::Tx, Verdict::Tx]);
    assert_eq!(outcomes[0].data()[0], 7);
}

#[test]
fn a_header_may_be_in_the_packet_or_a_copy_on_the_stack() {
    let source = r#"SEC("xdp") int parse(struct xdp_md *ctx) {
        PACKET(__u8, bytes, 32);
        __u8 copy[8] = {1, 2, 3, 4, 5, 6, 7, 8}, how = bytes[1];
        volatile __u8 *header = bytes[0] ? copy : bytes + 24;
        asm volatile("" : "+r"(header));
        header[1] += header[7];
        if (how == 1) return header[40];
        if (how == 2) bpf_xdp_adjust_tail(ctx, -1);
        return header[1] + 16 * ((volatile __u8 *)copy)[1];
    }"#;
    let Some(object) = compile(source) else { return };
    let packets =
        [[0, 0], [1, 0], [0, 1], [0, 2], [1, 2]].map(|start| [&start[..], &[3; 38]].concat());
    let outcomes = run_on_both(&builder(&object), &packets);
    let codes = outcomes.iter().map(|it| it.fault().is_none().then(|| it.verdict().code()));
    assert_eq!(Vec::from_iter(codes), [Some(38), Some(170), None, None, Some(170)]);
    assert_eq!(outcomes[0].data()[25], 6);
}
