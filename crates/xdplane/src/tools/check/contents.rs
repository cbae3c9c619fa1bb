//! What an object holds.

use std::collections::BTreeSet;

use xdplane_object::btf::TypeId;
use xdplane_object::value::short_hex;
use xdplane_object::{Global, Insn, LinkedProgram, MapSpec, Object, pseudo};

use super::{Answer, Linux, Report};

/// One of an object's programs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProgramInfo {
    /// Its function's name.
    pub name: String,
    /// Its section, such as `xdp`.
    pub section: String,
    /// Its instructions, with those of the functions that it calls.
    pub instructions: usize,
    /// The helpers and kernel functions that those call, sorted.
    pub helpers: Vec<String>,
    /// Whether the engine can run it.
    pub engine: Answer,
    /// Whether the running kernel accepts it.
    pub kernel: Answer,
    /// Whether xdplane's verifier accepts it, by the rules of [`Report::linux`].
    pub verifier: Answer,
    /// How many instructions that verifier went through, which [`Linux::insn_limit`] bounds.
    pub verified_instructions: Option<u32>,
    /// The bytes of stack that it needs, if that verifier accepts it.
    pub stack_bytes: Option<u32>,
    /// The oldest release whose rules accept it, if one does.
    pub oldest_linux: Option<Linux>,
}

/// One of an object's maps.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MapInfo {
    /// Its name.
    pub name: String,
    /// Its type, such as `lru_hash`.
    pub kind: String,
    /// The C type of its keys, if it declares one.
    pub key_type: Option<String>,
    /// The bytes in a key.
    pub key_size: u32,
    /// The C type of its values, if it declares one.
    pub value_type: Option<String>,
    /// The bytes in a value.
    pub value_size: u32,
    /// Its capacity.
    pub max_entries: u32,
}

/// One of an object's global variables.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GlobalInfo {
    /// Its name.
    pub name: String,
    /// Its section, such as `.rodata`.
    pub section: String,
    /// Its C type, if the object has types.
    pub c_type: Option<String>,
    /// Its bytes.
    pub size: u32,
    /// What it starts as, in words.
    pub value: String,
}

/// A report with no answers yet.
pub(super) fn describe(object: &Object, linux: Linux) -> Report {
    let declared = object.maps.iter().filter(|map| map.data.is_none());
    // clang names the strings of `bpf_printk` like variables.
    let variables = object.globals.iter().filter(|global| !global.name.contains(".____fmt"));
    Report {
        linux,
        oldest_linux: None,
        license: object.license.clone(),
        programs: (0..object.programs.len()).map(|index| program(object, index)).collect(),
        maps: declared.map(|spec| map(object, spec)).collect(),
        globals: variables.map(|variable| global(object, variable)).collect(),
        diagnostics: Vec::new(),
        kernel_error: None,
        notes: Vec::new(),
    }
}

fn program(object: &Object, index: usize) -> ProgramInfo {
    let (spec, linked) = (&object.programs[index], object.link(index).unwrap_or_default());
    ProgramInfo {
        name: spec.name.clone(),
        section: spec.section.clone(),
        instructions: linked.insns.len(),
        helpers: helpers(&linked).into_iter().collect(),
        engine: Answer::NotAsked,
        kernel: Answer::NotAsked,
        verifier: Answer::NotAsked,
        verified_instructions: None,
        stack_bytes: None,
        oldest_linux: None,
    }
}

fn helpers(linked: &LinkedProgram) -> BTreeSet<String> {
    let calls = linked.insns.iter().filter(|insn| insn.code == Insn::CALL);
    let name = |insn: &Insn| match insn.src {
        0 => xdplane_abi::helper::name_of(insn.imm as u32),
        pseudo::CALL_KFUNC => Some(linked.kfuncs.get(insn.imm as usize)?.name.clone()),
        _ => None,
    };
    calls.filter_map(name).collect()
}

fn type_name(object: &Object, id: Option<TypeId>) -> Option<String> {
    Some(object.btf.as_ref()?.type_name(id?))
}

fn map(object: &Object, spec: &MapSpec) -> MapInfo {
    MapInfo {
        name: spec.name.clone(),
        kind: spec.kind.to_string(),
        key_type: type_name(object, spec.key_type),
        key_size: spec.key_size,
        value_type: type_name(object, spec.value_type),
        value_size: spec.value_size,
        max_entries: spec.max_entries,
    }
}

fn global(object: &Object, global: &Global) -> GlobalInfo {
    const MOST_BYTES: usize = 256;
    let (section, size) = (&object.maps[global.map], global.size as usize);
    let stored = section.data.iter().flatten().copied().skip(global.offset as usize);
    let bytes: Vec<_> = stored.chain(std::iter::repeat(0)).take(size.min(MOST_BYTES)).collect();
    GlobalInfo {
        name: global.name.clone(),
        section: section.name.clone(),
        c_type: type_name(object, global.type_id),
        size: global.size,
        value: match size {
            0 => String::new(),
            1..=MOST_BYTES => object.global_layout(global).text(&bytes),
            _ => short_hex(&bytes[..16]) + "...",
        },
    }
}
