//! An object for an XDP program that no compiler has made.

use xdplane_abi::Hook;

use super::types::Types;
use crate::parse::code::{Address, Body, CodeSection, Visibility};
use crate::{Insn, Object, ProgramSpec, program_kind};

/// One function, which names no map and calls no other.
#[derive(Clone, Debug)]
pub struct Generated<'a> {
    /// The function's name.
    pub name: &'a str,
    /// Whether it accepts frames that span several buffers.
    pub frags: bool,
    /// Its code.
    pub insns: Vec<Insn>,
    /// The name of what stands for its source file.
    pub file: &'a str,
    /// The lines of that.
    pub lines: &'a [String],
    /// Where the code of each line starts, in order, with the line's index.
    pub origins: &'a [(usize, usize)],
}

impl From<Generated<'_>> for Object {
    fn from(Generated { name, frags, insns, file, lines, origins }: Generated<'_>) -> Self {
        let (mut types, start) = (Types::after(None), Address { section: 0, insn: 0 });
        let (visibility, len) = (Visibility::Global, insns.len());
        let mut body = Body { name: name.into(), start, len, visibility, type_id: None };
        types.make_program(&mut body, Hook::Xdp);
        let (mut code, notes) = (CodeSection::default(), types.lines(file, lines));
        code.notes.lines = origins.iter().map(|&(insn, line)| (insn, notes[line])).collect();
        let section = if frags { "xdp.frags" } else { "xdp" };
        let (name, kind) = (name.into(), program_kind(section));
        let mut object = Object {
            programs: vec![ProgramSpec { name, section: section.into(), kind, is_static: false }],
            btf: Some(types.finish()),
            license: "Dual MIT/GPL".into(),
            ..Object::default()
        };
        object.code.sections.push(CodeSection { insns, ..code });
        object.code.bodies.push(body);
        object.code.entries.push(0);
        object
    }
}
