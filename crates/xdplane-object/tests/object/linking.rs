//! Programs, functions, global data and source lines.

use xdplane_object::{Insn, LinkedProgram, Object, ProgramKind, pseudo};

use crate::support::*;

/// Each local call or callback address, as the names of its function and its target.
fn edges(program: &LinkedProgram) -> Vec<String> {
    let is_edge = |insn: &Insn| {
        [(Insn::CALL, pseudo::CALL_LOCAL), (Insn::LDDW, pseudo::LOAD_FUNCTION)]
            .contains(&(insn.code, insn.src))
    };
    let edges = program.insns.iter().enumerate().filter(|(_, insn)| is_edge(insn));
    let mut edges: Vec<String> = edges
        .map(|(at, insn)| {
            let target = (at as i32 + insn.imm + 1) as usize;
            let [from, to] = [at, target].map(|insn| program.function_at(insn).unwrap());
            assert_eq!(to.start, target);
            format!("{}>{}", from.name, to.name)
        })
        .collect();
    edges.sort();
    edges
}

const CALLS: &str = r#"static __noinline int leaf(int x) { return x * bpf_get_prandom_u32(); }
__noinline int middle(int x) { return leaf(x) + 1; }
__hidden __noinline int shy(int x) { return leaf(x) + 2; }
__weak int spare(int x) { return x + 3; }
static long step(__u32 index, void *sum) { return leaf(index); }
SEC("xdp") int first(struct xdp_md *c) { return middle(c->rx_queue_index) + shy(c->data); }
SEC("xdp") int second(struct xdp_md *c) { return bpf_loop(4, step, 0, 0) + spare(1); }
char terms[] SEC("license") = "Dual MIT/GPL";
"#;

#[test]
fn a_program_gets_just_the_functions_that_it_reaches() {
    for flags in [&[][..], &["-g0"], &["-ffunction-sections"], &["-mcpu=v3"]] {
        let Some(object) = build_with(CALLS, flags) else { return };
        assert_eq!(program_names(&object), ["first", "second"]);
        assert_eq!(object.license, "Dual MIT/GPL");
        let (first, second) = (link(&object, "first"), link(&object, "second"));
        assert_eq!(edges(&first), ["first>middle", "first>shy", "middle>leaf", "shy>leaf"]);
        assert_eq!(edges(&second), ["second>spare", "second>step", "step>leaf"]);
        assert_eq!(first.functions.len(), 4);
        let globals = first.functions.iter().filter(|function| function.global);
        assert_eq!(globals.map(|function| &function.name).collect::<Vec<_>>(), ["first", "middle"]);
    }
}

#[test]
fn lines_follow_their_functions() {
    let Some(object) = build(CALLS) else { return };
    let program = link(&object, "second");
    for (function, expected) in program.functions.iter().map(|function| {
        let line = CALLS.lines().position(|line| line.contains(&format!(" {}(", function.name)));
        (function, line.unwrap() as u32 + 1)
    }) {
        let line = program.line_at(function.start + function.len - 1).unwrap();
        assert_eq!(line.line, expected, "{}", function.name);
        assert!(line.file.ends_with("test.c"));
        assert_eq!(object.btf.as_ref().unwrap().string(line.file_offset), Some(&*line.file));
    }
    assert_eq!(program.line_at(program.insns.len()), None);
}

#[test]
fn data_references_lead_to_their_bytes() {
    let source = r#"
        int zero; static volatile int quiet; int one = 1; static volatile int two = 2;
        const volatile int three = 3; int four SEC(".data.extra") = 4;
        SEC("xdp") int prog(struct xdp_md *c) {
            return zero + quiet + one + two + three + four + "abcd"[c->rx_queue_index & 3];
        }"#;
    for flags in [&[][..], &["-g0"], &["-fdata-sections"]] {
        let Some(object) = build_with(source, flags) else { return };
        let mut found: Vec<(u8, bool)> = loads(&link(&object, "prog"), pseudo::LOAD_MAP_VALUE)
            .into_iter()
            .map(|(map, offset)| {
                let map = &object.maps[map];
                assert!(offset < map.value_size);
                let byte = map.data.as_ref().unwrap().get(offset as usize).unwrap_or(&0);
                (*byte, map.read_only)
            })
            .collect();
        found.sort();
        let writable = |byte| (byte, false);
        let [a, b, c, d, e] = [0, 0, 1, 2, 4].map(writable);
        assert_eq!(found, [a, b, c, d, (3, true), e, (b'a', true)]);
        assert_eq!(object.globals.len(), 6);
    }
}

#[test]
fn a_program_may_be_in_text_alone() {
    let source = "static __noinline int half(int x) { return x >> 1; }
        int prog(struct xdp_md *c) { return half(c->rx_queue_index); }";
    let Some(object) = build(source) else { return };
    assert_eq!(program_names(&object), ["prog"]);
    assert_eq!(object.programs[0].kind, ProgramKind::Unknown);
    assert_eq!(edges(&link(&object, "prog")), ["prog>half"]);
}

#[test]
fn symbols_need_no_type_or_size() {
    let Some(bytes) = assemble(
        r#".section xdp,"ax"
        .globl one
        one: call helper
        if r0 == 0 goto out
        r0 = 2
        out: exit
        helper: r0 = 1
        exit
        .globl two
        two: r0 = 3
        exit
        .section bare,"ax"
        r0 = 1
        exit"#,
    ) else {
        return;
    };
    let object = Object::parse(&bytes).unwrap();
    assert_eq!(program_names(&object), ["one", "two", "bare"]);
    assert_eq!(edges(&link(&object, "one")), ["one>helper"]);
    assert_eq!(["one", "two", "bare"].map(|name| link(&object, name).insns.len()), [6, 2, 2]);
}

#[test]
fn another_programs_troubles_stay_with_it() {
    let source = r#"
        extern int elsewhere; int odd SEC("custom") = 1;
        SEC("tc") int shaper(struct __sk_buff *c) { return elsewhere + odd; }
        SEC("ingress") int old_shaper(struct __sk_buff *c) { return c->len; }
        SEC("xdp_prog") int filter(struct xdp_md *c) { return XDP_PASS; }"#;
    let Some(object) = build(source) else { return };
    let is_tc = object.programs.iter().map(|program| program.kind == ProgramKind::TC);
    assert_eq!(is_tc.collect::<Vec<_>>(), [true, true, false]);
    assert_eq!(link(&object, "filter").poisoned, []);
    let shaper = link(&object, "shaper");
    let reasons = format!("{:?}", shaper.poisoned);
    assert_says(&reasons, "`elsewhere` is declared but not defined");
    assert_says(&reasons, "`odd` in section `custom`");
    for poisoned in &shaper.poisoned {
        assert_eq!(shaper.insns[poisoned.insn..][..2], [Insn::POISON; 2]);
        assert_eq!(shaper.poison_at(poisoned.insn), Some(poisoned));
    }
}

#[test]
fn objects_joined_by_bpftool_link() {
    let sources = [
        r#"extern int shared; extern int twice(int); static volatile int own = 1;
           extern unsigned CONFIG_HZ __kconfig;
           __weak int policy(int x) { return 1; }
           SEC("xdp") int prog(struct xdp_md *c) { return twice(shared + own) + policy(CONFIG_HZ); }"#,
        "int shared = 7; static volatile short own = 2;
         int policy(int x) { return 22; }
         int twice(int x) { return x * own; }",
    ];
    let Some(mut bpftool) = xdplane_testkit::tool("bpftool") else { return };
    let folder = tempfile::tempdir().unwrap();
    for (name, source) in ["a.o", "b.o"].into_iter().zip(sources) {
        let Some(bytes) = compile(source, &[]) else { return };
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    bpftool.current_dir(folder.path()).args(["gen", "object", "both.o", "a.o", "b.o"]);
    assert!(bpftool.status().unwrap().success());
    let mut object = Object::parse(&std::fs::read(folder.path().join("both.o")).unwrap()).unwrap();
    object.set_global("CONFIG_HZ", "100").unwrap();
    let program = link(&object, "prog");
    assert_eq!(edges(&program), ["prog>policy", "prog>twice"]);
    assert_eq!(program.poisoned, []);
    let policy = program.functions.iter().find(|function| function.name == "policy").unwrap();
    assert_eq!(program.insns[policy.start].imm, 22);
    assert_eq!(object.global_bytes("shared").unwrap(), 7u32.to_le_bytes());
    assert!(object.globals.iter().all(|global| global.type_id.is_some()));
    assert_says(&object.set_global("own", "1").unwrap_err().to_string(), "several files");
}
