//! Lets an attached program's events be followed, and none go missing unnoticed.
//!
//! Linux prints for all programs into one trace buffer, and tells only the program when a ring is
//! full. So prints are rewritten to go to a ring of our own, and each call that sends an event is
//! followed by a count of its failures.

mod formats;
mod printer;

use std::collections::BTreeSet;

pub(crate) use formats::is_print;
use xdplane_abi::MapType;
use xdplane_object::pseudo::{CALL_LOCAL, LOAD_MAP_VALUE};
use xdplane_object::{Function, Insn, Line, LinkedProgram, MapSpec, Object};

use crate::opcodes::*;
use crate::splice;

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
const CONSTANT_FOR_PROGRAMS: u32 = 1 << 7;

const PRINT: i32 = 6;
const PRINT_ARRAY: i32 = 177;
const PERF_OUTPUT: i32 = 25;
const RING_OUTPUT: i32 = 130;
const RING_RESERVE: i32 = 131;
const RING_RESERVE_DYNAMIC: i32 = 198;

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
        MapSpec { data: Some(data), read_only: true, flags: CONSTANT_FOR_PROGRAMS, ..formats },
    ]);
    object.btf = object.btf.take().map(|btf| btf.with_static_function(PRINTER));
}

fn array(name: &str, kind: MapType, value_size: u32) -> MapSpec {
    let name = name.into();
    MapSpec { name, kind, key_size: 4, value_size, max_entries: 1, ..MapSpec::default() }
}

/// The test that skips ahead if a call has sent its event.
fn success(insn: &Insn) -> Option<u8> {
    match helper(insn)? {
        PERF_OUTPUT | RING_OUTPUT | RING_RESERVE_DYNAMIC => Some(IF_EQUAL),
        RING_RESERVE => Some(IF_NOT_EQUAL),
        _ => None,
    }
}

fn own_map(object: &Object, name: &str) -> Option<usize> {
    object.maps.iter().rposition(|map| map.name == name).filter(|&map| object.is_generated(map))
}

/// The program as it reports, if its object was [prepared](prepare) and it has events.
pub(crate) fn rewrite(object: &Object, original: &LinkedProgram) -> Option<LinkedProgram> {
    let (lost, mut program) = (own_map(object, LOST)?, original.clone());
    let count = increment(LOAD_MAP_VALUE, lost);
    splice::replace(&mut program, |_, insn| {
        Some([&[insn, branch(success(&insn)?, 0, 0, count.len())][..], &count].concat())
    })
    .ok()?;
    if let Some([ring, line, texts]) = printing_maps(object) {
        redirect_prints(&mut program, object, printer::Maps { lost, ring, line }, texts)?;
    }
    (program.insns.len() > original.insns.len()).then_some(program)
}

fn printing_maps(object: &Object) -> Option<[usize; 3]> {
    Some([own_map(object, PRINTS)?, own_map(object, LINE)?, own_map(object, FORMATS)?])
}

/// A call whose format is not known stays as it is.
fn redirect_prints(
    program: &mut LinkedProgram,
    object: &Object,
    maps: printer::Maps,
    texts: usize,
) -> Option<()> {
    let (formats, data) = (formats::find(program, &object.maps), object.maps[texts].data.as_ref()?);
    // The printers have no place yet, so for now a call of one is marked by its offset.
    let marked = |helper| Insn { off: 1, ..call(helper) };
    splice::replace(program, |at, insn| {
        let format = formats.get(&at)?;
        let offset = data.windows(format.len()).position(|text| text == format)?;
        let used = if insn.imm == PRINT { formats::arguments(format) } else { 3 };
        let unused = (3 + used..6).map(|register| immediate(MOVE_IMMEDIATE, register as u8, 0));
        let format = load_map(1, LOAD_MAP_VALUE, texts, offset);
        (used <= 3).then(|| unused.chain(format).chain([marked(insn.imm)]).collect())
    })
    .ok()?;
    let printers =
        [(PRINT, printer::with_registers(maps)), (PRINT_ARRAY, printer::with_array(maps))];
    for (helper, code) in printers {
        let start = program.insns.len();
        let calls: Vec<_> = (0..start).filter(|&at| program.insns[at] == marked(helper)).collect();
        for &at in &calls {
            program.insns[at] = Insn { src: CALL_LOCAL, ..call((start - at - 1) as i32) };
        }
        if !calls.is_empty() {
            append(program, object, code);
        }
    }
    Some(())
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
