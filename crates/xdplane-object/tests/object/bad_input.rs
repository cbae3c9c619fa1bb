//! Files that are not usable objects, and objects past the limits.

use xdplane_object::limits::{MAX_FUNCTIONS, MAX_INSNS};
use xdplane_object::{Error, Object};

use crate::support::*;

const PASS: &str = r#"SEC("xdp") int prog(void *c) { return XDP_PASS; }"#;

#[test]
fn objects_for_other_machines_are_named() {
    let bare = |target| xdplane_testkit::compile("int f(void) { return 2; }", &["-target", target]);
    let (Some(big), Some(native)) = (bare("bpfeb"), bare("x86_64-linux-gnu")) else { return };
    assert_says(&refusal(&big), "big-endian");
    assert_says(&refusal(&native), "native code for x86-64");
    assert_says(&refusal(&compile(PASS, &["-emit-llvm"]).unwrap()), "LLVM bitcode");
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let Some(bytes) = compile(PASS, &[]) else { return };
    assert!((0..bytes.len()).all(|len| Object::parse(&bytes[..len]).is_err()));
    assert_says(&refusal(&bytes[..bytes.len() / 2]), "cut short");
}

#[test]
fn zeros_cost_no_memory_and_have_a_limit() {
    let Some(object) = build("char table[200 << 20];") else { return };
    let bss = map(&object, ".bss");
    assert_eq!((bss.value_size, bss.data.as_deref()), (200 << 20, Some(&[][..])));
    let huge = compile("char table[1L << 32];", &["-g0"]).unwrap();
    assert_says(&refusal(&huge), "bytes of global data with section `.bss`");
}

#[test]
fn sections_may_not_share_their_bytes() {
    let Some(mut bytes) = compile(PASS, &[]) else { return };
    let whole_file = [0, bytes.len() as u64].map(u64::to_le_bytes).concat();
    let header = section_header(&bytes, "xdp");
    bytes[header + 24..][..16].copy_from_slice(&whole_file);
    assert_says(&refusal(&bytes), "sections overlap");
}

#[test]
fn a_program_has_a_limit_on_its_length() {
    let program = |name, len| format!(".globl {name}\n{name}: .fill {len}, 8, 0x95\n");
    let source = program("longest", MAX_INSNS) + &program("too_long", MAX_INSNS + 1);
    let Some(bytes) = assemble(&source) else { return };
    let object = Object::parse(&bytes).unwrap();
    assert_eq!(object.link(0).unwrap().insns.len(), MAX_INSNS);
    assert!(matches!(object.link(1), Err(Error::Limit { limit: MAX_INSNS, .. })));
    assert!(matches!(object.link(2), Err(Error::NotFound(_))));
}

#[test]
fn an_object_has_a_limit_on_its_functions() {
    // Each instruction calls the next, which makes that a function.
    let Some(bytes) = assemble(&format!(".fill {}, 8, 0x1085", MAX_FUNCTIONS + 1)) else { return };
    assert_says(&refusal(&bytes), "too many functions");
}

#[test]
fn pseudo_instructions_cannot_be_forged() {
    let map_99 = ".quad 0x6300005118, 0";
    let kfunc_99 = ".quad 0x6300002085";
    let far_call = ".quad 0x6300001085";
    let Some(bytes) = assemble(&[map_99, kfunc_99, far_call, "exit"].join("\n")) else { return };
    let program = Object::parse(&bytes).unwrap().link(0).unwrap();
    assert_eq!(
        program.poisoned.iter().map(|poisoned| poisoned.insn).collect::<Vec<_>>(),
        [0, 2, 3]
    );
}
