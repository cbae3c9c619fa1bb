//! Decodes `.BTF.ext`: what the compiler notes about single instructions.

use std::collections::HashMap;

use super::read::part;
use super::types::code;
use super::{Btf, TypeId};
use crate::bytes::{Words, u32_at};
use crate::{Error, Insn};

/// The notes on one section of code. Each list is sorted by its instruction index.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    pub functions: Vec<(usize, TypeId)>,
    pub lines: Vec<(usize, LineNote)>,
    pub co_re: Vec<(usize, CoreRelo)>,
}

#[derive(Copy, Clone, Debug)]
pub struct LineNote {
    pub file_offset: u32,
    pub text_offset: u32,
    pub line: u32,
    pub column: u32,
}

/// A CO-RE relocation: a question about a type, whose answer belongs in an instruction.
#[derive(Copy, Clone, Debug, PartialEq, Eq, Hash)]
pub struct CoreRelo {
    pub type_id: TypeId,
    /// The offset of a string of indices, such as `0:2:1`, that leads to a part of the type.
    pub access_offset: u32,
    pub kind: u32,
}

/// Where the header gives the offset and length of each table.
const FUNCTIONS: usize = 8;
const LINES: usize = 16;
const CO_RE: usize = 24;

/// The notes of each section, by its name.
pub fn parse<'a>(bytes: &[u8], btf: &'a Btf) -> Result<HashMap<&'a str, Notes>, Error> {
    if !bytes.starts_with(&code::SIGNATURE) {
        return Err(Error::damaged("`.BTF.ext` is not little-endian BTF of version 1"));
    }
    let malformed = |table| Error::damaged(format!("the {table} in `.BTF.ext` are malformed"));
    let mut tables = Tables { bytes, btf, sections: HashMap::new() };
    tables
        .read(FUNCTIONS, |notes, insn, [type_id]| notes.functions.push((insn, TypeId(type_id))))
        .ok_or_else(|| malformed("functions"))?;
    tables
        .read(LINES, |notes, insn, [file_offset, text_offset, place]| {
            let (line, column) = (place >> 10, place & 0x3ff);
            notes.lines.push((insn, LineNote { file_offset, text_offset, line, column }));
        })
        .ok_or_else(|| malformed("source lines"))?;
    // Compilers from before CO-RE write a shorter header.
    if u32_at(bytes, 4).is_some_and(|header_bytes| header_bytes as usize >= CO_RE + 8) {
        tables
            .read(CO_RE, |notes, insn, [type_id, access_offset, kind]| {
                let type_id = TypeId(type_id);
                notes.co_re.push((insn, CoreRelo { type_id, access_offset, kind }));
            })
            .ok_or_else(|| malformed("CO-RE relocations"))?;
    }
    for notes in tables.sections.values_mut() {
        one_for_each_insn(&mut notes.functions);
        one_for_each_insn(&mut notes.lines);
        one_for_each_insn(&mut notes.co_re);
    }
    Ok(tables.sections)
}

fn one_for_each_insn<T>(notes: &mut Vec<(usize, T)>) {
    notes.sort_by_key(|(insn, _)| *insn);
    notes.dedup_by_key(|(insn, _)| *insn);
}

struct Tables<'a, 'b> {
    bytes: &'b [u8],
    btf: &'a Btf,
    sections: HashMap<&'a str, Notes>,
}

impl Tables<'_, '_> {
    /// Hands each record of a table to `add`: an instruction, and the `N` words after it.
    /// Records may be longer than that, to leave room for later fields.
    fn read<const N: usize>(
        &mut self,
        table: usize,
        add: impl Fn(&mut Notes, usize, [u32; N]),
    ) -> Option<()> {
        let mut words = Words(part(self.bytes, table)?);
        if words.is_empty() {
            return Some(());
        }
        let [record_bytes] = words.take()?;
        while !words.is_empty() {
            let [section, count] = words.take()?;
            let notes = self.sections.entry(self.btf.string(section)?).or_default();
            for _ in 0..count {
                let mut record = Words(words.bytes(record_bytes as usize)?);
                let [byte_offset] = record.take()?;
                add(notes, byte_offset as usize / Insn::SIZE, record.take()?);
            }
        }
        Some(())
    }
}
