//! One C program, as each of clang's instruction sets and optimisation levels renders it.

use xdplane::Verdict;

use crate::common::{compile_with, packet, run_everywhere, words};

const SOURCE: &str = r#"
    MAP(totals, ARRAY, __u32, __u64, 4);

    static __noinline __s64 clamp(__s32 number, __s16 low, __s8 high) {
        return number < low ? low : number > high ? high : number;
    }

    SEC("xdp") int test(struct xdp_md *ctx) {
        PACKET(__u64, words, 6);
        __u64 a = words[0], b = words[1];
        __u32 hash = 2166136261, key = a & 3;
        __u64 *total = bpf_map_lookup_elem(&totals, &key);
        if (!total)
            return XDP_ABORTED;
        __sync_fetch_and_add(total, b);
    #pragma nounroll
        for (int i = 0; i < 16; i++)
            hash = (hash ^ ((__u8 *)words)[i]) * 16777619;

        words[2] = hash;
        words[3] = clamp(a, b, b >> 16);
        words[4] = __builtin_bswap64(a) / ((__u32)b | 1) + ((__s64)a >> (b & 63));
        words[5] = *total;
        return a <= b ? XDP_PASS : XDP_TX;
    }"#;

fn hash(bytes: &[u8]) -> u64 {
    let step = |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(16_777_619);
    bytes.iter().fold(2_166_136_261, step).into()
}

fn clamp(number: i32, low: i16, high: i8) -> u64 {
    (if number < low.into() { low.into() } else { number.min(high.into()) }) as u64
}

fn check(flags: &[&str]) {
    let Some(object) = compile_with(SOURCE, flags) else { return };
    let mut random = fastrand::Rng::with_seed(1);
    let mut number = || (random.i64(..) >> random.u32(..64)) as u64;
    let inputs: Vec<_> = (0..200).map(|_| [number(), number()]).collect();
    let packets: Vec<_> = inputs.iter().map(|input| packet(input)).collect();
    let outcomes = run_everywhere(&object, &packets);

    let mut totals = [0_u64; 4];
    for (&[a, b], outcome) in inputs.iter().zip(&outcomes) {
        let total = &mut totals[a as usize & 3];
        *total = total.wrapping_add(b);
        let quotient = a.swap_bytes() / u64::from(b as u32 | 1);
        let expected = [
            hash(&packet(&[a, b])[..16]),
            clamp(a as i32, b as i16, (b >> 16) as i8),
            quotient.wrapping_add_signed(a as i64 >> (b & 63)),
            *total,
        ];
        assert_eq!(words(outcome.data())[2..6], expected, "{a:#x}, {b:#x}");
        assert_eq!(outcome.verdict(), if a <= b { Verdict::Pass } else { Verdict::Tx });
    }
}

#[test]
fn cpu_v1() {
    check(&["-mcpu=v1"]);
}

#[test]
fn cpu_v2() {
    check(&["-mcpu=v2"]);
}

#[test]
fn cpu_v3() {
    check(&["-mcpu=v3"]);
}

#[test]
fn cpu_v4() {
    check(&["-mcpu=v4"]);
}

#[test]
fn other_optimisation_levels() {
    check(&["-O1"]);
    check(&["-Os"]);
}
