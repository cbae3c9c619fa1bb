//! Builds small objects, and picks things out of them.

use xdplane_object::{Insn, LinkedProgram, MapSpec, Object};

const PRELUDE: &str = "#include <stdbool.h>
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
#line 1
";

/// Compiles C that has the usual headers. `-g0` among the flags leaves out BTF.
pub fn compile(source: &str, flags: &[&str]) -> Option<Vec<u8>> {
    xdplane_testkit::compile(&format!("{PRELUDE}{source}"), flags)
}

pub fn build(source: &str) -> Option<Object> {
    build_with(source, &[])
}

pub fn build_with(source: &str, flags: &[&str]) -> Option<Object> {
    Some(Object::parse(&compile(source, flags)?).unwrap())
}

pub fn assemble(source: &str) -> Option<Vec<u8>> {
    let source = source.replace('"', "\\\"").replace('\n', "\\n");
    xdplane_testkit::compile(&format!("asm(\"{source}\");"), &["-g0"])
}

/// Why an object is refused.
pub fn refusal(bytes: &[u8]) -> String {
    Object::parse(bytes).map(|_| ()).unwrap_err().to_string()
}

pub fn link(object: &Object, name: &str) -> LinkedProgram {
    object.link(object.program_index(name).unwrap()).unwrap()
}

pub fn map<'a>(object: &'a Object, name: &str) -> &'a MapSpec {
    &object.maps[object.map_index(name).unwrap_or_else(|| panic!("no map {name}"))]
}

pub fn program_names(object: &Object) -> Vec<&str> {
    object.programs.iter().map(|program| program.name.as_str()).collect()
}

/// The two immediates of each `lddw` of one pseudo kind.
pub fn loads(program: &LinkedProgram, src: u8) -> Vec<(usize, u32)> {
    let pairs = program.insns.windows(2);
    let pairs = pairs.filter(|pair| pair[0].code == Insn::LDDW && pair[0].src == src);
    pairs.map(|pair| (pair[0].imm as usize, pair[1].imm as u32)).collect()
}

#[track_caller]
pub fn assert_says(message: &str, expected: &str) {
    assert!(message.contains(expected), "`{expected}` is not in: {message}");
}

/// The offset in an ELF file of the header of a section.
pub fn section_header(bytes: &[u8], name: &str) -> usize {
    let (table, count, names) = (read(bytes, 0x28, 8), read(bytes, 0x3c, 2), read(bytes, 0x3e, 2));
    let names = read(bytes, table + names * 64 + 24, 8);
    let mut headers = (0..count).map(|index| table + index * 64);
    let name = format!("{name}\0");
    headers.find(|&at| bytes[names + read(bytes, at, 4)..].starts_with(name.as_bytes())).unwrap()
}

/// The bytes of an ELF file that a section covers.
pub fn section_range(bytes: &[u8], name: &str) -> std::ops::Range<usize> {
    let header = section_header(bytes, name);
    let start = read(bytes, header + 24, 8);
    start..start + read(bytes, header + 32, 8)
}

fn read(bytes: &[u8], at: usize, len: usize) -> usize {
    bytes[at..at + len].iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte))
}
