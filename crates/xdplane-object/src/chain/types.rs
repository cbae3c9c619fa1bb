//! The BTF of a wrapper. Linux takes types and lines for every function of a program or for none,
//! so the functions of members without BTF get some too.

use xdplane_abi::{Hook, MapType};

use super::Counts;
use super::counters::FIELDS;
use crate::MapSpec;
use crate::btf::build::Builder;
use crate::btf::ext::LineNote;
use crate::btf::{Btf, Kind, Linkage, Member, Param, TypeId};
use crate::parse::code::{Body, CodeSection, Visibility};

const CONTEXT: [&str; 6] =
    ["data", "data_end", "data_meta", "ingress_ifindex", "rx_queue_index", "egress_ifindex"];

/// The longest name that every kernel takes.
const MAX_NAME: usize = 127;

pub struct Types {
    builder: Builder,
    key: TypeId,
    counts: TypeId,
    /// `int (struct xdp_md *)`
    program: TypeId,
    /// `int (struct __sk_buff *)`, once it is needed.
    tc_program: Option<TypeId>,
    returns: TypeId,
    /// Linux follows a static function from its caller, and needs nothing of its type.
    opaque: TypeId,
    /// Line 0, which stands for no place in the source.
    nowhere: LineNote,
}

impl Types {
    pub fn after(btf: Option<Btf>) -> Types {
        let mut builder = Builder::after(btf);
        let mut integer = |name, size: u8, signed| {
            let kind =
                Kind::Int { size: size.into(), signed, boolean: false, bits: size * 8, shift: 0 };
            builder.add(name, kind)
        };
        let returns = integer("int", 4, true);
        let key = integer("unsigned int", 4, false);
        let counter = integer("unsigned long long", 8, false);
        let counts = record(&mut builder, Counts::MAP, &FIELDS, counter, 8);
        let context = record(&mut builder, "xdp_md", &CONTEXT, key, 4);
        let program = prototype(&mut builder, returns, context);
        let opaque = builder.add("", Kind::Prototype { returns, params: Vec::new() });
        let file_offset = builder.string("xdplane");
        let nowhere = LineNote { file_offset, text_offset: 0, line: 0, column: 0 };
        Types { builder, key, counts, program, tc_program: None, returns, opaque, nowhere }
    }

    pub fn map_of_counters(&self) -> MapSpec {
        MapSpec {
            name: Counts::MAP.into(),
            kind: MapType::PERCPU_ARRAY,
            key_size: 4,
            value_size: Counts::SIZE as u32,
            max_entries: Counts::SLOTS,
            key_type: Some(self.key),
            value_type: Some(self.counts),
            ..MapSpec::default()
        }
    }

    /// Linux verifies a global function once and by itself, much as it does a program.
    pub fn make_program(&mut self, body: &mut Body, hook: Hook) {
        let prototype = if hook.is_tc() { self.tc_program() } else { self.program };
        body.visibility = Visibility::Global;
        body.type_id = Some(self.function(&body.name, prototype, Linkage::Global));
    }

    /// Linux knows a context by its name, and does not look at its fields.
    fn tc_program(&mut self) -> TypeId {
        *self.tc_program.get_or_insert_with(|| {
            let context = record(&mut self.builder, "__sk_buff", &["len"], self.key, 4);
            prototype(&mut self.builder, self.returns, context)
        })
    }

    /// Gives a function the type and the first line that it may lack.
    pub fn complete(&mut self, body: &mut Body, section: &mut CodeSection) {
        if body.type_id.is_none() {
            body.type_id = Some(self.function(&body.name, self.opaque, Linkage::Static));
        }
        let lines = &mut section.notes.lines;
        if let Err(at) = lines.binary_search_by_key(&body.start.insn, |(insn, _)| *insn) {
            lines.insert(at, (body.start.insn, self.nowhere));
        }
    }

    /// A note for each line of a file.
    pub fn lines(&mut self, file: &str, lines: &[String]) -> Vec<LineNote> {
        let file_offset = self.builder.string(file);
        let note = |(line, text): (u32, &String)| LineNote {
            file_offset,
            text_offset: self.builder.string(text),
            line,
            column: 0,
        };
        (1..).zip(lines).map(note).collect()
    }

    pub fn finish(self) -> Btf {
        self.builder.finish()
    }

    fn function(&mut self, name: &str, prototype: TypeId, linkage: Linkage) -> TypeId {
        let letter = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
        let prefix = (!name.starts_with(|first: char| first.is_ascii_alphabetic())).then_some('_');
        let name: String =
            prefix.into_iter().chain(name.chars().map(letter)).take(MAX_NAME).collect();
        self.builder.add(&name, Kind::Function { prototype, linkage })
    }
}

fn prototype(builder: &mut Builder, returns: TypeId, context: TypeId) -> TypeId {
    let context =
        Param { name: builder.name("ctx"), type_id: builder.add("", Kind::Pointer(context)) };
    builder.add("", Kind::Prototype { returns, params: vec![context] })
}

/// A structure whose fields all have one type, of `size` bytes.
fn record(
    builder: &mut Builder,
    name: &str,
    fields: &[&str],
    type_id: TypeId,
    size: u32,
) -> TypeId {
    let members = (0..).zip(fields).map(|(index, field)| Member {
        name: builder.name(field),
        type_id,
        bit_offset: index * size * 8,
        bitfield_size: 0,
    });
    let members = members.collect();
    builder.add(name, Kind::Struct { size: fields.len() as u32 * size, members })
}
