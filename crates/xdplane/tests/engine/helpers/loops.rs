//! `bpf_loop`, `bpf_for_each_map_elem`, the numeric iterator and `may_goto`.

use super::{E2BIG, EINVAL, Probe};

const MOST_ROUNDS: i64 = 1 << 23;

const SUM: &str = "struct state { long sum, stop; };
    static long add(__u32 index, struct state *state) {
        state->sum += index;
        return index == state->stop;
    }";

#[test]
fn a_loop_counts_its_rounds_and_can_stop_early() {
    let body = "struct state state = { 0, b };
        long rounds = bpf_loop(a, add, &state, c);
        return rounds < 0 ? rounds : state.sum * 1000 + rounds;";
    let Some(probe) = Probe::new(SUM, body) else { return };
    probe.check(&[
        ([0, -1, 0], 0),
        ([5, -1, 0], 10_005),
        ([5, 2, 0], 3003),
        ([5, 0, 0], 1),
        ([5, -1, 1], EINVAL),
        ([MOST_ROUNDS, 3, 0], 6004),
        ([MOST_ROUNDS + 1, 3, 0], E2BIG),
        ([1 << 32 | 2, -1, 0], 1002),
    ]);
}

#[test]
fn the_longest_loop_does_not_run_out_of_fuel() {
    let callback = "static long nothing(__u32 index, void *data) { return 0; }";
    let Some(probe) = Probe::new(callback, "return bpf_loop(a, nothing, 0, 0);") else { return };
    probe.check(&[([MOST_ROUNDS], MOST_ROUNDS)]);
}

#[test]
fn loops_nest() {
    let outer = "static long row(__u32 index, struct state *state) {
        bpf_loop(index, add, state, 0);
        return 0;
    }";
    let body = "struct state state = { 0, b }; bpf_loop(a, row, &state, 0); return state.sum;";
    let Some(probe) = Probe::new(&format!("{SUM}{outer}"), body) else { return };
    probe.check(&[([5, -1], 10), ([5, 1], 3), ([20, -1], 1140)]);
}

#[test]
fn a_callback_can_be_passed_through_a_function() {
    let more = "static long twice(__u32 index, struct state *state) { state->sum *= 2; return 0; }
        static __noinline long repeat(void *callback, struct state *state, long rounds) {
            return bpf_loop(rounds, callback, state, 0);
        }";
    let body = "struct state state = { 1, -1 };
        repeat(add, &state, a);
        repeat(twice, &state, b);
        return state.sum;";
    let Some(probe) = Probe::new(&format!("{SUM}{more}"), body) else { return };
    probe.check(&[([4, 0], 7), ([4, 3], 56), ([0, 10], 1024)]);
}

#[test]
fn a_fault_in_a_callback_names_its_line() {
    let callback = "static long peek(__u32 index, struct xdp_md **ctx) {
        return ((volatile __u8 *)(long)(*ctx)->data)[index] & 0; // here
    }";
    let Some(probe) = Probe::new(callback, "return bpf_loop(a, peek, &ctx, 0);") else { return };
    probe.check_fault(64, 65, &["offset 64"]);
}

#[test]
fn every_entry_of_a_map_is_visited() {
    let body = "__u32 key = b;
        long sum = 0;
        if (a == 0) return bpf_map_update_elem(&values, &key, &c, BPF_ANY);
        long visited = a == 1 ? bpf_for_each_map_elem(&values, total, &sum, b)
            : a == 2 ? bpf_for_each_map_elem(&values, stop, &sum, 0)
            : bpf_for_each_map_elem(&values, forget, &sum, 0);
        return sum * 10000 + visited;";
    for kind in ["ARRAY", "PERCPU_ARRAY", "HASH", "PERCPU_HASH", "LRU_HASH", "LRU_PERCPU_HASH"] {
        // The oracle may move between CPUs, so only an update's own packet could rely on a copy.
        let value = if kind.contains("PERCPU") { "!!value" } else { "(*value)++" };
        let declarations = format!(
            "MAP(values, {kind}, __u32, long, 1000);
            static long total(void *map, __u32 *key, long *value, long *sum) {{
                if (*key == 3 || *key == 5) *sum += *key * {value};
                return 0;
            }}
            static long stop(void *map, __u32 *key, long *value, long *sum) {{ return ++*sum == 2; }}
            static long forget(void *map, __u32 *key, long *value, long *sum) {{
                bpf_map_delete_elem(map, key);
                return 0;
            }}"
        );
        let Some(probe) = Probe::new(&declarations, body) else { return };
        let (all, left) = if kind.ends_with("ARRAY") { (1000, 1000) } else { (3, 0) };
        let [first, second] = if kind.contains("PERCPU") { [8, 8] } else { [130, 138] };
        probe.check(&[
            ([0, 3, 10], 0),
            ([0, 5, 20], 0),
            ([0, 999, 30], 0),
            ([1, 0, 0], first * 10_000 + all),
            ([1, 0, 0], second * 10_000 + all),
            ([1, 1, 0], EINVAL),
            ([2, 0, 0], 20_002),
            ([3, 0, 0], all),
            ([3, 0, 0], left),
        ]);
    }
}

#[test]
fn walks_over_maps_nest_with_loops() {
    let declarations = "MAP(cells, ARRAY, __u32, long, 4);
        static long count(__u32 index, long **sum) { ++**sum; return 0; }
        static long inner(void *map, __u32 *key, long *value, long **sum) {
            bpf_loop(*key, count, sum, 0);
            return 0;
        }
        static long outer(void *map, __u32 *key, long *value, long **sum) {
            bpf_for_each_map_elem(&cells, inner, sum, 0);
            **sum += 100 * *key;
            return 0;
        }
        long total;";
    let body = "long *sum = &total; bpf_for_each_map_elem(&cells, outer, &sum, 0); return total;";
    let Some(probe) = Probe::new(declarations, body) else { return };
    probe.check(&[([], 624), ([], 1248)]);
}

/// Older headers lack these.
const ITERATOR: &str = "#ifndef bpf_for
    struct bpf_iter_num { __u64 opaque; } __attribute__((aligned(8)));
    extern int bpf_iter_num_new(struct bpf_iter_num *, int, int) __weak __ksym;
    extern int *bpf_iter_num_next(struct bpf_iter_num *) __weak __ksym;
    extern void bpf_iter_num_destroy(struct bpf_iter_num *) __weak __ksym;
    #endif";

#[test]
fn the_numeric_iterator() {
    let body = "struct bpf_iter_num numbers;
        long error = bpf_iter_num_new(&numbers, a, b), sum = 0;
        for (int *number; (number = bpf_iter_num_next(&numbers));)
            sum += *number;
        sum += !!bpf_iter_num_next(&numbers);
        bpf_iter_num_destroy(&numbers);
        return error + sum;";
    let Some(probe) = Probe::new(ITERATOR, body) else { return };
    let [least, most] = [i32::MIN, i32::MAX].map(i64::from);
    probe.check(&[
        ([0, 5], 10),
        ([-3, 2], -5),
        ([4, 4], 0),
        ([5, 4], EINVAL),
        ([0, MOST_ROUNDS + 1], E2BIG),
        ([least, most], E2BIG),
        ([least, least + 2], 2 * least + 1),
        ([most - 2, most], 2 * most - 3),
    ]);
}

/// The instruction is spelled out, as older compilers do not know it.
const CAN_LOOP: &str = r#"
    #define may_go_on() ({ __label__ spent, done; int more = 1; \
        asm volatile goto("1: .byte 0xe5, 0; .long ((%l[spent] - 1b - 8) / 8) & 0xffff; .short 0" :::: spent); \
        goto done; spent: more = 0; done: more; })
    volatile long rounds;"#;

#[test]
fn may_goto_lets_a_loop_run_and_ends_an_endless_one() {
    let body = "for (rounds = 0; rounds != a && may_go_on(); rounds++) {} return rounds;";
    let Some(probe) = Probe::new(CAN_LOOP, body) else { return };
    probe.check(&[([0], 0), ([1000], 1000)]);
    // Where Linux gives up depends on its version, and on the time.
    probe.check_without_linux(&[([-1], MOST_ROUNDS), ([3], 3)]);
}
