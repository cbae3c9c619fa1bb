//! `check`, with Linux's verifier as the judge of what is a mistake.

mod mistakes;
mod objects;

use mistakes::{DECLARATIONS, MISTAKES, Mistake};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use xdplane::check::{Answer, Check, Diagnostic, Level, Linux, Report};
use xdplane::{Engine, ErrorKind, Object};

use crate::common::{assert_says, builder, compile_with, kernel, marked_line};

fn compile(source: &str) -> Option<Vec<u8>> {
    let headers =
        ["-include", "linux/if_ether.h", "-include", "linux/ip.h", "-include", "linux/udp.h"];
    let kfuncs = xdplane_testkit::KFUNCS.split('"').nth(1)?;
    let flags = [
        &headers[..],
        &["-include", kfuncs, "-w", "-DXDP=SEC(\"xdp\") int run(struct xdp_md *ctx)"],
    ]
    .concat();
    compile_with(&format!("{DECLARATIONS}{source}"), &flags)
}

/// Runs a check on a thread that has given up every capability.
fn unprivileged(check: Check) -> Report {
    let work = || {
        let sets =
            CapabilitySets { effective: CapabilitySet::empty(), ..capabilities(None).unwrap() };
        set_capabilities(None, sets).unwrap();
        check.run().unwrap()
    };
    let report = std::thread::scope(|scope| scope.spawn(work).join().unwrap());
    // User-mode emulation has no bpf(2) to be denied.
    let error = report.kernel_error.as_ref().expect("the kernel cannot be asked");
    assert!(
        error.kind() == ErrorKind::Privilege || error.to_string().contains("ENOSYS"),
        "{error}"
    );
    assert!(report.programs.iter().all(|program| program.kernel == Answer::NotAsked));
    report
}

fn by_rules(object: &[u8], linux: Linux) -> Report {
    Check::new(builder(object)).linux(linux).run().unwrap()
}

fn line(found: &Diagnostic, label: usize) -> Option<u32> {
    Some(found.labels.get(label)?.source.as_ref()?.line)
}

#[test]
fn each_mistake_is_found_at_its_line_without_root_and_linux_refuses_it() {
    let has_kernel = kernel::available().is_some();
    let (mut failures, mut refused, mut packets) = (Vec::new(), 0, 0);
    for &Mistake { source, code, says } in MISTAKES {
        let Some(object) = compile(source) else { return };
        let here = marked_line(source);
        let cause =
            source.lines().position(|line| line.ends_with("// cause")).map(|at| at as u32 + 1);
        let is_placed = |found: &Diagnostic| {
            (found.code, line(found, 0)) == (code, Some(here))
                && (cause.is_none() || line(found, 1) == cause)
        };
        match &by_rules(&object, Linux::new(6, 12)).diagnostics[..] {
            [only]
                if is_placed(only)
                    && only.level == Level::Refused
                    && only.to_string().contains(says) =>
            {
                // Whoever is told of a packet can make it fault.
                if let Some(packet) = &only.packet {
                    packets += 1;
                    let outcome = builder(&object).build().unwrap().run(packet).unwrap();
                    assert_eq!(outcome.fault().unwrap().line(), Some(here));
                }
            }
            found => failures.push(format!("{source}\n{found:?}")),
        }
        if has_kernel && !source.contains("/* varies */") {
            let Report { programs, diagnostics, .. } = Check::new(builder(&object)).run().unwrap();
            refused += 1;
            let first = diagnostics.first().filter(|first| first.level == Level::Refused);
            let is_explained = first.is_some_and(is_placed);
            if programs[0].kernel != Answer::No || !is_explained {
                let found: Vec<_> =
                    diagnostics.iter().map(|found| (&found.message, line(found, 0))).collect();
                failures.push(format!("{source}\nwith the kernel: {found:?}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    println!("Linux refused {refused} of the {} mistakes", MISTAKES.len());
    assert!(packets >= 5 && (refused >= 20 || !has_kernel));
}

#[test]
fn a_helper_that_needs_the_gpl_is_found_as_linux_finds_it() {
    let source = |call| {
        format!(
            "#include <linux/bpf.h>\n#include <bpf/bpf_helpers.h>
            SEC(\"xdp\") int run(struct xdp_md *ctx) {{ __u32 b[16] = {{}}; return {call} & 3; }}"
        )
    };
    for (call, needs_gpl) in [
        ("bpf_printk(\"hello\")", true),
        ("bpf_fib_lookup(ctx, (void *)b, 64, 0)", true),
        ("bpf_check_mtu(ctx, 1, b, 0, 0)", true),
        ("bpf_tcp_raw_check_syncookie_ipv4((void *)b, (void *)b)", true),
        ("bpf_ktime_get_ns()", false),
        ("bpf_csum_diff(b, 4, b, 4, 0)", false),
    ] {
        let Some(object) = xdplane_testkit::compile(&source(call), &[]) else { return };
        let found = unprivileged(Check::new(builder(&object))).diagnostics;
        let found: Vec<_> = found.iter().map(|found| (found.code, line(found, 0))).collect();
        assert_eq!(found, Vec::from_iter(needs_gpl.then_some(("licence", Some(3)))), "{call}");
        if kernel::available().is_some() {
            let answer = Check::new(builder(&object)).run().unwrap().programs[0].kernel;
            assert_eq!(answer == Answer::No, needs_gpl, "{call}");
        }
    }
}

/// Each is right only because of how two branches go together, or a loop ends.
#[test]
fn what_is_right_on_every_path_is_not_doubted() {
    for source in [
        "XDP { __u8 *bytes = DATA; volatile int is_long = 0; if (DATA + 40 <= DATA_END) is_long = 1;
            bpf_get_prandom_u32(); return is_long ? bytes[39] & 3 : 2; }",
        "XDP { PACKET(__u8, bytes, 20); __u32 sum = 0;
            for (__u64 left = bytes[15]; left; left--) sum += bpf_get_prandom_u32(); return sum & 3; }",
        "static long step(__u32 i, int *sum) { *sum += i; return 0; }
            XDP { int sum = 0; bpf_loop(ctx->rx_queue_index, step, &sum, 0); return sum & 3; }",
        "char memory[8]; XDP { dynptr one, two, three; bpf_dynptr_from_mem(memory, 8, 0, &three);
            bpf_ringbuf_reserve_dynptr(&ring, 8, 0, &one); bpf_ringbuf_reserve_dynptr(&ring, 8, 0, &two);
            __u8 *byte = bpf_dynptr_data(&two, 0, 1); bpf_ringbuf_submit_dynptr(&one, 0);
            if (byte) bpf_dynptr_read(byte, 1, &three, 0, 0); bpf_ringbuf_submit_dynptr(&two, 0); return 2; }",
        "XDP { __u32 *meta = (void *)(long)ctx->data_meta; if ((void *)(meta + 1) > DATA) return 2; return *meta & 3; }",
    ] {
        let Some(object) = compile(source) else { return };
        assert_eq!(unprivileged(Check::new(builder(&object))).diagnostics, [], "{source}");
        if kernel::available().is_some() {
            assert_eq!(Check::new(builder(&object)).run().unwrap().programs[0].kernel, Answer::Yes);
        }
    }
}

#[test]
fn constants_decide_what_is_reached_and_tail_calls_are_followed() {
    let source = r#"const volatile int on; MAP(jumps, PROG_ARRAY, __u32, __u32, 1);
        XDP { if (on) return ((__u8 *)DATA)[99]; bpf_tail_call(ctx, &jumps, 0); return 2; }
        SEC("xdp") int next(struct xdp_md *ctx) { return ((__u8 *)DATA)[77]; }"#;
    let Some(object) = compile(source) else { return };
    let faults = |report: Report| {
        let faults = report.diagnostics.iter().filter(|found| found.level == Level::Refused);
        faults.map(|found| found.program.clone()).collect::<Vec<_>>()
    };
    let check = |on| Check::new(builder(&object).program("run").set("on", on)).kernel(false);
    assert!(faults(check(0).run().unwrap()).is_empty());
    assert_eq!(faults(check(1).run().unwrap()), ["run"]);
    let filled = check(0).run_with(|engine| engine.insert_program("jumps", 0, "next"));
    assert_eq!(faults(filled.unwrap()), ["next"]);
    assert_eq!(faults(Check::new(builder(&object)).kernel(false).run().unwrap()), ["next"]);
    assert_says(Check::new(builder(&object).set("of", 1)).run().unwrap_err(), &["`of`"]);
}

#[test]
fn a_function_that_clang_cut_short_is_explained() {
    let source = "XDP { __u32 key = 0; if (ctx->rx_queue_index) return XDP_DROP;
        __u64 *last = bpf_map_lookup_elem(&table, &key);
        if (last) { bpf_map_delete_elem(&table, &key); return XDP_PASS; }
        if (bpf_ktime_get_ns() > last[1]) *last = 0; return ++*last & 3; }";
    let Some(object) = compile(source) else { return };
    let found = unprivileged(Check::new(builder(&object))).diagnostics.remove(0);
    assert_eq!(line(&found, 0), Some(4));
    assert_says(found.help.unwrap(), &["where it is NULL"]);
}

#[test]
fn the_builtins_are_clean() {
    for name in Object::builtins() {
        let report = unprivileged(Check::new(Engine::builder(&Object::builtin(name).unwrap())));
        assert_eq!(report.diagnostics, [], "{name}");
    }
}

#[test]
fn every_corpus_program_that_linux_accepts_is_accepted_without_a_warning() {
    let folders = xdplane_testkit::corpus("").zip(xdplane_testkit::corpus_6_12(""));
    let Some(((older, newer), ())) = folders.zip(kernel::available()) else { return };
    let files = |folder: std::path::PathBuf| {
        folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path())
    };
    let objects = files(older).flat_map(files).chain(files(newer));
    let (mut accepted, mut wrong) = (0, Vec::new());
    for path in objects.filter(|path| path.extension() == Some("o".as_ref())) {
        let report = Check::new(Engine::builder(&Object::open(&path).unwrap())).run().unwrap();
        for program in report.programs.iter().filter(|program| program.kernel == Answer::Yes) {
            accepted += usize::from(program.verifier == Answer::Yes);
            if program.verifier != Answer::Yes && program.engine != Answer::NotAsked {
                wrong.push(format!("{path:?}: {}: {:?}", program.name, program.verifier));
            }
        }
        // With the kernel's answer, the rules for maps would not be tried.
        let is_loaded = report.programs.iter().all(|program| program.kernel != Answer::No);
        let ours = unprivileged(Check::new(Engine::builder(&Object::open(&path).unwrap())));
        // This one does return what it finds in an array that it never wrote.
        let is_expected = |found: &&Diagnostic| match found.level {
            Level::NotVerified => found.program == "global_func16",
            level => level == Level::Unsupported || !is_loaded,
        };
        let found = ours.diagnostics.iter().filter(|found| !is_expected(found));
        wrong.extend(found.map(|found| format!("{path:?}: {found}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    println!("{accepted} programs are accepted");
    assert!(accepted >= 200);
}
