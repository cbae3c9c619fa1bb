//! Lets an attached program's events be followed, and none go missing unnoticed.
//!
//! Linux prints for all programs into one trace buffer, and tells only the program when a ring is
//! full. So prints are rewritten to go to a ring of our own, and each call that sends an event is
//! followed by a count of its failures.

mod formats;
mod printer;

use std::collections::BTreeSet;

pub(crate) use formats::is_print;
use xdplane_abi::asm::{Imm, assemble};
use xdplane_abi::helper::{Arg, Effect, Returns};
use xdplane_abi::map_type::flags::READ_ONLY_PROGRAM;
use xdplane_abi::opcode::jump::{JEQ, JNE};
use xdplane_abi::opcode::pseudo::{CALL_LOCAL, LOAD_MAP_VALUE};
use xdplane_abi::{Helper, MapType};
use xdplane_object::{Function, Insn, Line, LinkedProgram, MapSpec, Object};

use super::increment;
use crate::rewrite::splice;

/// The name of the array whose one word counts the events that found no room or no listener.
pub const LOST: &str = "xdplane_lost";
/// The name of the ring buffer whose records are printed lines.
pub const PRINTS: &str = "xdplane_prints";
const LINE: &str = "xdplane_line";
const FORMATS: &str = "xdplane_formats";
const PRINTER: &str = "xdplane_print";

const RING_BYTES: u32 = 1 << 20;
/// As in Linux, with the final zero.
const LINE_BYTES: u32 = 1024;

/// Adds the maps that reporting needs to an object that has been wrapped and configured, if any
/// of its programs sends events. [`Loaded`](crate::Loaded) then rewrites what it loads from it.
pub fn prepare(object: &mut Object) {
    let (mut sends, mut texts) = (false, BTreeSet::new());
    for program in (0..object.programs.len()).filter_map(|index| object.link(index).ok()) {
        sends |= program.insns.iter().any(|insn| success(insn).is_some());
        texts.extend(formats::find(&program, &object.maps).into_values());
    }
    if sends || !texts.is_empty() {
        object.maps.push(array(LOST, MapType::ARRAY, 8));
    }
    if texts.is_empty() {
        return;
    }
    let data: Vec<u8> = texts.into_iter().flatten().collect();
    let formats = array(FORMATS, MapType::ARRAY, data.len() as u32);
    object.maps.extend([
        MapSpec { key_size: 0, max_entries: RING_BYTES, ..array(PRINTS, MapType::RINGBUF, 0) },
        array(LINE, MapType::PERCPU_ARRAY, LINE_BYTES),
        MapSpec { data: Some(data), read_only: true, flags: READ_ONLY_PROGRAM, ..formats },
    ]);
    object.btf = object.btf.take().map(|btf| btf.with_static_function(PRINTER));
}

fn array(name: &str, kind: MapType, value_size: u32) -> MapSpec {
    let name = name.into();
    MapSpec { name, kind, key_size: 4, value_size, max_entries: 1, ..MapSpec::default() }
}

/// How the result compares with zero if a call has sent its event.
fn success(insn: &Insn) -> Option<u8> {
    let helper = Helper::called_by(*insn)?;
    match helper.returns {
        Returns::Record => Some(JNE),
        _ => (helper.effect == Some(Effect::Output) || helper.reserves_record()).then_some(JEQ),
    }
}

fn own_map(object: &Object, name: &str) -> Option<u32> {
    let index = object.maps.iter().rposition(|map| map.name == name)?;
    object.is_generated(index).then_some(index as u32)
}

/// The program as it reports, if its object was [prepared](prepare) and it has events.
pub(crate) fn rewrite(object: &Object, original: &LinkedProgram) -> Option<LinkedProgram> {
    let (lost, mut program) = (own_map(object, LOST)?, original.clone());
    splice::replace(&mut program, |_, insn| {
        let success = success(&insn)?;
        Some(assemble(|asm| {
            asm.push(insn);
            asm.unless(success, 0, Imm(0), |asm| increment(asm, LOAD_MAP_VALUE, lost, 0));
        }))
    })
    .ok()?;
    if let Some([ring, line, texts]) = printing_maps(object) {
        redirect_prints(&mut program, object, printer::Maps { lost, ring, line }, texts)?;
    }
    (program.insns.len() > original.insns.len()).then_some(program)
}

fn printing_maps(object: &Object) -> Option<[u32; 3]> {
    Some([own_map(object, PRINTS)?, own_map(object, LINE)?, own_map(object, FORMATS)?])
}

/// A call whose format is not known stays as it is.
fn redirect_prints(
    program: &mut LinkedProgram,
    object: &Object,
    maps: printer::Maps,
    texts: u32,
) -> Option<()> {
    let (formats, data) =
        (formats::find(program, &object.maps), object.maps[texts as usize].data.as_ref()?);
    // The printers have no address yet, so for now a call of one is marked by its offset field.
    splice::replace(program, |at, insn| {
        let format = formats.get(&at)?;
        let offset = data.windows(format.len()).position(|text| text == format)?;
        let used = if takes_array(insn) { 3 } else { formats::arguments(format) };
        let call = assemble(|asm| {
            (3 + used..6).for_each(|unused| asm.mov(unused as u8, Imm(0)));
            asm.load_pseudo(1, LOAD_MAP_VALUE, texts, offset as u32);
            asm.push(Insn { off: 1, ..insn });
        });
        (used <= 3).then_some(call)
    })
    .ok()?;
    for (for_array, printer) in
        [(false, printer::with_registers as fn(&mut _, _)), (true, printer::with_array)]
    {
        let start = program.insns.len();
        let is_marked = |insn: Insn| {
            let call = Insn { off: 0, ..insn };
            insn.off == 1 && is_print(&call) && takes_array(call) == for_array
        };
        let calls: Vec<_> = (0..start).filter(|&at| is_marked(program.insns[at])).collect();
        for &at in &calls {
            let imm = (start - at - 1) as i32;
            program.insns[at] = Insn { code: Insn::CALL, dst: 0, src: CALL_LOCAL, off: 0, imm };
        }
        if !calls.is_empty() {
            append(program, object, assemble(|asm| printer(asm, maps)));
        }
    }
    Some(())
}

/// Whether a call that prints has its arguments in an array rather than in registers.
fn takes_array(call: Insn) -> bool {
    Helper::called_by(call).is_some_and(|helper| helper.args.contains(&Arg::BytesWithPointers))
}

fn append(program: &mut LinkedProgram, object: &Object, code: Vec<Insn>) {
    let (start, len) = (program.insns.len(), code.len());
    let type_id = object.btf.as_ref().and_then(|btf| btf.find(PRINTER).last()).map(|(id, _)| id);
    program.functions.push(Function { name: PRINTER.into(), start, len, global: false, type_id });
    // The kernel takes lines only if each function starts with one.
    let line = program.lines.first().map(|first| Line { insn: start, line: 0, ..first.clone() });
    program.lines.extend(line);
    program.insns.extend(code);
}
