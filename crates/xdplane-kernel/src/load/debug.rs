//! Gives the kernel an object's types, functions and source lines.

use xdplane_object::btf::Btf;
use xdplane_object::{Function, Line, LinkedProgram};

use super::program::logged;
use crate::sys::{self, DebugInfo, Fd};

const COLUMN_BITS: u32 = 10;

/// Loads the types, in the newest encoding that this kernel reads. The error is a note, since most
/// programs load without them.
pub fn load_types(btf: &Btf) -> Result<Fd, String> {
    let mut oldest = Vec::new();
    for bytes in btf.kernel_encodings() {
        match sys::load_btf(&bytes, &mut []) {
            Ok(types) => return Ok(types),
            Err(_) => oldest = bytes,
        }
    }
    logged(|log| sys::load_btf(&oldest, log)).map_err(|(errno, log)| {
        let why = log
            .lines()
            .next_back()
            .map_or(errno.to_string(), |last| format!("{errno}: {}", last.trim()));
        format!("the kernel refuses the object's BTF, which spin locks and callbacks need: {why}")
    })
}

/// The kernel takes a type for every function or for none, and lines only if each function
/// starts with one.
pub fn describe<'a>(program: &LinkedProgram, btf: &'a Fd) -> Option<DebugInfo<'a>> {
    let typed = |function: &Function| Some([function.start as u32, function.type_id?.0]);
    let functions: Vec<_> = program.functions.iter().map(typed).collect::<Option<_>>()?;
    let mut lines: Vec<_> = program.lines.iter().map(encode).collect();
    lines.dedup_by_key(|line| line[0]);
    let has_line = |start| lines.binary_search_by_key(&start, |line| line[0]).is_ok();
    if !functions.iter().all(|&[start, _]| has_line(start)) {
        lines.clear();
    }
    Some(DebugInfo { btf, functions, lines })
}

fn encode(line: &Line) -> [u32; 4] {
    let place = line.line << COLUMN_BITS | line.column.min((1 << COLUMN_BITS) - 1);
    [line.insn as u32, line.file_offset, line.text_offset, place]
}
