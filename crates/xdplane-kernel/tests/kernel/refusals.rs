//! What the user is told when a load fails.

use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use xdplane_kernel::{Errno, Error, Options, probe};

use crate::support::*;

const UNCHECKED_READ: &str = r#"SEC("xdp") int run(struct xdp_md *ctx) {
    unsigned char *data = (void *)(long)ctx->data;
    return data[20];
}"#;

/// Runs `work` on a thread that has given up all other capabilities.
fn with_only<T: Send>(kept: CapabilitySet, work: impl FnOnce() -> T + Send) -> T {
    let restricted = || {
        let sets = capabilities(None).unwrap();
        set_capabilities(None, CapabilitySets { effective: sets.effective & kept, ..sets })
            .unwrap();
        work()
    };
    std::thread::scope(|scope| scope.spawn(restricted).join().unwrap())
}

#[test]
fn a_refusal_is_short_and_keeps_the_log() {
    let Some(object) = build(UNCHECKED_READ, &[]) else { return };
    let Err(Error::Refused(refusal)) = try_load(&object, Options::default()) else { panic!() };
    let summary = refusal.to_string();
    assert_eq!((refusal.errno, summary.lines().count()), (Errno::EACCES, 2), "{summary}");
    assert_says(&summary, "the kernel refuses `run`");
    assert_says(&summary, "invalid access to packet");
    assert_says(&summary, &format!("test.c:{}: return data[20];", line(3)));
    assert_says(&refusal.log, "unsigned char *data");
    assert_says(&refusal.log, "processed ");
}

#[test]
fn a_refusal_without_debug_information_still_has_the_reason() {
    let Some(object) = build(UNCHECKED_READ, &["-g0"]) else { return };
    let Err(Error::Refused(refusal)) = try_load(&object, Options::default()) else { panic!() };
    assert!(refusal.message.starts_with("invalid access to packet"), "{refusal}");
    assert_eq!(refusal.line, None);
}

#[test]
fn a_callback_without_types_gets_advice() {
    let source = r#"static long step(__u32 index, void *unused) { return 0; }
        SEC("xdp") int run(void *ctx) { return bpf_loop(3, step, 0, 0); }"#;
    let Some(object) = build(source, &["-g0"]) else { return };
    assert_says(try_load(&object, Options::default()).unwrap_err(), "build with -g");
}

#[test]
fn a_missing_kfunc_is_named() {
    let source = r#"extern int no_such_kfunc(void) __ksym;
        SEC("xdp") int run(struct xdp_md *ctx) { return no_such_kfunc(); }"#;
    let Some(object) = build(source, &[]) else { return };
    let error = try_load(&object, Options::default()).unwrap_err();
    assert_says(&error, "this kernel has no `no_such_kfunc`");
    assert_says(&error, "return no_such_kfunc();");
}

#[test]
fn types_that_the_kernel_refuses_are_done_without() {
    // The kernel follows no more than 32 typedefs.
    let chain: String = (0..40).map(|n| format!("typedef t{n} t{};", n + 1)).collect();
    let source = format!("typedef int t0; {chain} t40 deep; {PASS}");
    let Some(object) = build(&source, &[]) else { return };
    let mut loaded = try_load(&object, Options::default()).unwrap();
    assert_says(&loaded.notes()[0], "the kernel refuses the object's BTF");
    assert_eq!(loaded.batch().unwrap().run(&PACKET, 0).unwrap().code, 2);
}

#[test]
fn without_privilege_the_message_says_what_is_needed_and_what_works() {
    let source = r#"int calls; SEC("xdp") int run(struct xdp_md *ctx) { return ++calls; }"#;
    let Some(object) = build(source, &[]) else { return };
    for kept in [CapabilitySet::empty(), CapabilitySet::BPF] {
        for options in [Options::default(), shared_clock(0)] {
            let error = with_only(kept, || try_load(&object, options)).unwrap_err();
            assert!(matches!(error, Error::Privilege(Errno::EPERM)), "{error}");
            assert_says(
                &error,
                "(EPERM); that needs root, or CAP_BPF with CAP_NET_ADMIN and CAP_PERFMON",
            );
            assert_says(&error, "the jit and interp backends work without");
        }
        assert!(with_only(kept, probe).is_err());
    }
    let named = CapabilitySet::BPF | CapabilitySet::NET_ADMIN | CapabilitySet::PERFMON;
    assert_eq!(with_only(named, || Fixture::of(object, shared_clock(0)).code()), 1);
}
