//! Any bytes as an object: parse it, set its globals, and link its programs.

#![no_main]

use xdplane_object::Object;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut object) = Object::parse(bytes) else { return };
    for global in object.globals.clone().iter().filter(|global| global.size < 1 << 16).take(4) {
        let _ = object.set_global(&global.name, "1");
    }
    for index in 0..object.programs.len().min(4) {
        let Ok(program) = object.link(index) else { continue };
        let end = program.functions.last().map(|last| last.start + last.len);
        assert_eq!(end, Some(program.insns.len()));
        assert!(program.lines.is_sorted_by_key(|line| line.insn));
    }
});
