//! Kfuncs, weak symbols and `.kconfig`.

use xdplane_object::{Insn, KconfigState, Kfunc, pseudo};

use crate::support::*;

#[test]
fn kfuncs_are_listed_once_for_each_program() {
    let source = r#"
        extern int unused(void) __ksym; extern int strong(int) __ksym;
        extern int maybe___v2(void) __ksym __weak; extern const int variable __ksym __weak;
        SEC("xdp") int other(void *c) { return unused(); }
        SEC("xdp") int prog(void *c) {
            int sum = strong(strong(1));
            if (maybe___v2) sum += maybe___v2();
            return &variable ? sum : 0;
        }"#;
    let Some(object) = build(source) else { return };
    let program = link(&object, "prog");
    let expected = [("strong", false), ("maybe", true), ("variable", true)];
    assert_eq!(program.kfuncs, expected.map(|(name, weak)| Kfunc { name: name.into(), weak }));
    let is_kfunc = |insn: &&Insn| (insn.code, insn.src) == (Insn::CALL, pseudo::CALL_KFUNC);
    let calls: Vec<_> = program.insns.iter().filter(is_kfunc).map(|insn| insn.imm).collect();
    assert_eq!(calls, [0, 0, 1]);
    assert_eq!(loads(&program, pseudo::LOAD_EXTERN), [(1, 0), (2, 0)]);
}

const KCONFIG: &str = r#"
    extern bool LINUX_HAS_BPF_COOKIE __kconfig; extern unsigned LINUX_KERNEL_VERSION __kconfig;
    extern unsigned long CONFIG_HZ __kconfig; extern enum libbpf_tristate CONFIG_IPV6 __kconfig;
    extern char CONFIG_NAME[8] __kconfig __weak; extern char CONFIG_LETTER __kconfig __weak;
    extern int CONFIG_RARE __kconfig;
    SEC("xdp") int prog(void *c) {
        return LINUX_HAS_BPF_COOKIE + LINUX_KERNEL_VERSION + CONFIG_HZ + CONFIG_IPV6
            + CONFIG_NAME[1] + CONFIG_LETTER + CONFIG_RARE;
    }"#;

#[test]
fn an_option_is_poisoned_until_it_is_set_or_is_weak_and_absent() {
    let Some(mut object) = build(KCONFIG) else { return };
    assert!(map(&object, ".kconfig").read_only);
    assert!(object.globals.iter().all(|global| global.offset % global.size == 0));
    assert!(object.kconfig().iter().all(|variable| variable.state == KconfigState::Unknown));
    assert_eq!(link(&object, "prog").poisoned.len(), 7);
    (0..7).for_each(|index| object.mark_kconfig_absent(index));
    let poisoned = link(&object, "prog").poisoned;
    assert_eq!(poisoned.len(), 5);
    assert!(poisoned.iter().any(|it| it.reason.contains("`EngineBuilder::set(CONFIG_RARE, ")));
    let settings = [
        ("CONFIG_HZ", "250", &[250, 0, 0, 0, 0, 0, 0, 0][..]),
        ("LINUX_KERNEL_VERSION", "0x60100", &[0, 1, 6, 0]),
        ("CONFIG_RARE", "-2", &[0xfe, 0xff, 0xff, 0xff]),
        ("CONFIG_IPV6", "m", &[2, 0, 0, 0]),
        ("CONFIG_LETTER", "y", b"y"),
        ("CONFIG_NAME", "\"cubic\"", b"cubic\0\0\0"),
        ("LINUX_HAS_BPF_COOKIE", "n", &[0]),
    ];
    for (name, text, bytes) in settings {
        object.set_global(name, text).unwrap();
        assert_eq!(object.global_bytes(name).unwrap(), bytes, "{name}");
    }
    let program = link(&object, "prog");
    assert_eq!((&program.poisoned[..], object.hz()), (&[][..], 250));
    let mut used = loads(&program, pseudo::LOAD_MAP_VALUE);
    used.sort();
    let places: Vec<_> = object.globals.iter().map(|global| (global.map, global.offset)).collect();
    assert_eq!(used, places);
}

#[test]
fn without_btf_calls_work_and_kconfig_asks_for_it() {
    let source = r#"extern int helper(void) __ksym; extern int CONFIG_HZ __kconfig __weak;
        SEC("xdp") int prog(void *c) { return helper() + CONFIG_HZ; }"#;
    let Some(object) = build_with(source, &["-g0"]) else { return };
    let program = link(&object, "prog");
    assert_eq!(program.kfuncs[0].name, "helper");
    assert_says(&program.poisoned[0].reason, "build with -g");
}
