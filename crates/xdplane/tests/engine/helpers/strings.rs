//! The helpers that format, parse and search strings, `bpf_probe_read_kernel`, and the markers of
//! critical sections.

use fastrand::Rng;
use xdplane_testkit::KFUNCS;

use super::{E2BIG, EFAULT, ERANGE, Probe, input};
use crate::common::{
    assert_linux_agrees, assert_says, builder, column, compile, refusal, run_on_both,
};

const STRING: usize = 96;

/// Runs the calls on random strings `s` and `t`, which are joined from `parts`, and on a small number
/// `n`. Each call's result, and what it leaves in `out`, must be Linux's. Returns the results.
fn compare(calls: &[&str], parts: &[&[u8]], since: (u32, u32)) -> Option<Vec<Vec<u64>>> {
    let steps = calls.iter().zip(0..).map(|(call, at)| {
        format!("__builtin_memset(out, 1, 64); result = {call}; words[{at}] = result; keep(words + 32 + 8 * {at}, out);\n")
    });
    let (steps, words) = (steps.collect::<String>(), 32 + 8 * calls.len());
    let object = compile(&format!(
        r#"{KFUNCS} char s[{STRING}], t[{STRING}], out[64] __attribute__((aligned(8)));
        #define keep(to, from) __builtin_memcpy((long *)(to), (long *)(from), 64)
        #define format(size, text, ...) ({{ static const char it[] = text; __u64 all[] = {{ __VA_ARGS__ }}; \
            bpf_snprintf(out, size, it, all, sizeof(all)); }})
        SEC("xdp") int test(struct xdp_md *ctx) {{
            PACKET(long, words, {words});
            long n = words[0] & 15, wide = words[1], result;
            bpf_xdp_load_bytes(ctx, 16, s, {STRING} - 1);
            bpf_xdp_load_bytes(ctx, 16 + {STRING}, t, {STRING} - 1);
            {steps}
            return XDP_PASS;
        }}"#
    ))?;
    let packet = |seed| {
        let rng = &mut Rng::with_seed(seed);
        let mut packet =
            [rng.u64(..), (rng.i64(..) >> rng.u32(..64)) as u64].map(u64::to_le_bytes).concat();
        for (most, end) in [(7, 16 + STRING), (3, 8 * words)] {
            (0..rng.usize(..=most)).for_each(|_| packet.extend(parts[rng.usize(..parts.len())]));
            packet.resize(end, 0);
        }
        packet
    };
    let packets: Vec<_> = xdplane_testkit::seeds(0..400).map(packet).collect();
    let outcomes = run_on_both(&builder(&object), &packets);
    assert!(
        outcomes.iter().all(|outcome| outcome.fault().is_none() && outcome.unknowns().is_empty())
    );
    if xdplane_testkit::linux_is_at_least(since.0, since.1) {
        assert_linux_agrees(&object, &packets, &outcomes);
    }
    Some((0..calls.len()).map(|index| column(&outcomes, index)).collect())
}

fn all_vary(results: &[Vec<u64>]) -> bool {
    results.iter().all(|column| column.iter().any(|result| *result != column[0]))
}

#[test]
fn the_string_functions_agree_with_linux() {
    let calls = [
        "bpf_strcmp(s, t)",
        "bpf_strcasecmp(s, t)",
        "bpf_strncasecmp(s, t, n)",
        "bpf_strchr(s, *t)",
        "bpf_strnchr(s, n, *t)",
        "bpf_strchrnul(s, *t)",
        "bpf_strrchr(s, (__u8)*t)",
        "bpf_strrchr(s, *t)",
        "bpf_strlen(s)",
        "bpf_strnlen(s, n)",
        "bpf_strspn(s, t)",
        "bpf_strcspn(s, t)",
        "bpf_strstr(s, t)",
        "bpf_strnstr(s, t, n)",
        "bpf_strcasestr(s, t)",
        "bpf_strncasestr(s, t, n)",
        "bpf_strncmp(s, n + 1, \"ab\")",
    ];
    let parts: [&[u8]; 8] = [b"a", b"b", b"ab", b"A", b"\xc0", b"\xe0", b"\xd7", b"\xf7"];
    assert!(compare(&calls, &parts, (7, 1)).is_none_or(|results| all_vary(&results)));
}

#[test]
fn numbers_are_parsed_as_in_linux() {
    let calls = [
        "bpf_strtol(s, 95, 0, (void *)out)",
        "bpf_strtoul(s, 95, 0, (void *)out)",
        "bpf_strtol(s, 95, 10, (void *)out)",
        "bpf_strtoul(s, 95, 16, (void *)out)",
        "bpf_strtol(s, n + 1, 16, (void *)out)",
        "bpf_strtol(s, 95, n, (void *)out)",
    ];
    let parts: [&[u8]; 15] = [
        b" ",
        b"\xa0\t",
        b"-",
        b"-",
        b"+",
        b"0",
        b"0x",
        b"0X",
        b"7",
        b"9",
        b"fF",
        b"g",
        &[b'0'; 13],
        b"9223372036854775808",
        b"18446744073709551615",
    ];
    assert!(compare(&calls, &parts, (6, 12)).is_none_or(|results| all_vary(&results)));
}

#[test]
fn text_is_formatted_and_copied_as_in_linux() {
    let calls = [
        "format(64, \"%s|%8s|%-8s|%d\", (long)s, (long)t, (long)t, n)",
        "format(n, \"%d %u %x\", wide, wide, wide)",
        "format(64, \"%+ld % 5lld %020llX%%\", wide, wide, wide)",
        "format(64, \"%c%3c %pI4 %pi6\", *s, *t, (long)s, (long)s)",
        "format(64, \"%s %s %s %s %s %s %d\", (long)s, (long)s, (long)s, (long)s, (long)s, (long)s, n)",
        "bpf_probe_read_kernel_str(out, n, s)",
        "bpf_probe_read_kernel(out, n, n > 12 ? 0 : s + 1)",
    ];
    let parts: [&[u8]; 4] = [b"a", b"%d", b"two words", &[b'x'; 45]];
    assert!(compare(&calls, &parts, (6, 1)).is_none_or(|results| all_vary(&results)));
}

#[test]
fn null_and_endless_strings() {
    let body = "if (a == 0) return bpf_strlen((char *)b);
        dynptr d; bpf_dynptr_from_mem(text, sizeof(text), 0, &d); bpf_dynptr_memset(&d, 0, 65536, 'a');
        return a == 1 ? bpf_strlen(text + (b & 1)) : a == 2 ? bpf_strnlen(text, b) : bpf_strcmp(text, text);";
    let Some(probe) = Probe::new(&format!("{KFUNCS} char text[65537];"), body) else { return };
    let cases = [
        ([0, 0], ERANGE),
        ([0, 8], ERANGE),
        ([1, 0], E2BIG),
        ([1, 1], 65535),
        ([2, 65535], 65535),
        ([3, 0], E2BIG),
    ];
    // Other processors give another error for a null pointer.
    match cfg!(target_arch = "x86_64") {
        true => probe.check_since((6, 17), &cases),
        false => probe.check_without_linux(&cases),
    };
}

#[test]
fn memory_that_the_program_does_not_own_is_unknown() {
    let body = r#"long word = 1; static const char format[] = "%s";
        if (a == 0) return bpf_probe_read_kernel(&word, 8, (void *)b) + word;
        if (a == 1) return bpf_probe_read_kernel(&word, 8, DATA + b) + (word & 0);
        if (a == 2) return bpf_strlen(DATA + b);
        return bpf_snprintf((char *)&word, 8, format, (__u64 *)&b, 8);"#;
    let Some(probe) = Probe::new(KFUNCS, body) else { return };
    let kernel = 0xffff_8880_0000_0000_u64 as i64;
    let cases = [([0, kernel], EFAULT), ([1, 57], EFAULT), ([2, 30], EFAULT), ([3, kernel], 1)];
    for outcome in probe.check_without_linux(&cases) {
        assert_says(&outcome.unknowns()[0], &["kernel's memory"]);
    }
    assert_eq!(run_on_both(&probe.builder(), &[input(&[1, 56], 64)])[0].unknowns(), []);
}

#[test]
fn what_needs_the_kernel_or_a_task_is_refused_by_name() {
    let calls = [
        "bpf_probe_read_kernel(&a, 8, (char *)ctx + 32)",
        "bpf_get_current_task()",
        "bpf_get_current_pid_tgid()",
        "bpf_get_current_cgroup_id()",
        "bpf_probe_read_user(&a, 8, &a)",
        "bpf_kptr_xchg(&a, 0)",
        "bpf_this_cpu_ptr(&a)",
        "bpf_snprintf_btf(0, 0, 0, 0, 0)",
        "bpf_cast_to_kern_ctx(ctx)",
    ];
    let body = calls.map(|call| format!("{call};")).concat() + "return a;";
    let Some(probe) = Probe::new("void *bpf_cast_to_kern_ctx(void *) __ksym;", &body) else {
        return;
    };
    assert_says(refusal(&probe.builder()), &calls.map(|call| call.split('(').next().unwrap()));
}

#[test]
fn critical_sections_change_nothing() {
    let body = "unsigned long flags; bpf_rcu_read_lock(); bpf_preempt_disable(); bpf_local_irq_save(&flags);
        a += 1; bpf_local_irq_restore(&flags); bpf_preempt_enable(); bpf_rcu_read_unlock(); return a;";
    let Some(probe) = Probe::new(KFUNCS, body) else { return };
    probe.check_since((6, 14), &[([1], 2)]);
}
