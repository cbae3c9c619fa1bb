//! The feeder of `timer.c`: its stored packets, and its code around a program.

use std::collections::BTreeMap;

use xdplane_abi::map_type::update;
use xdplane_abi::verdict::xdp;
use xdplane_object::{Function, Insn, LinkedProgram, Object, pseudo};

use crate::host::cpus::Cpu;
use crate::host::privilege;
use crate::load::bind::bind;
use crate::load::debug::load_types;
use crate::load::program::logged;
use crate::load::source::Code;
use crate::map::MapSet;
use crate::sys::{self, DebugInfo, Fd, ProgramRequest};
use crate::{Error, Map, Refusal, Result};

const PLACEHOLDER: Insn = Insn { code: Insn::CALL, dst: 0, src: 0, off: 0, imm: 0x71ed };
const CELL_HEADER: usize = 6;

/// The feeder's object, with its maps in the kernel and a packet in each cell.
pub struct Feeder {
    object: Object,
    maps: MapSet,
    btf: Fd,
}

impl Feeder {
    pub fn new(
        mut object: Object,
        packets: &[Vec<u8>],
        moves_head: bool,
        cpu: Cpu,
    ) -> Result<Self> {
        let longest = packets.iter().map(Vec::len).max().unwrap_or_default();
        object.set_global_bytes("moves_head", &[moves_head.into()])?;
        object.set_global_bytes("longest", &(longest as u32).to_ne_bytes())?;
        let (cells, size) =
            (map_index(&object, "cells"), (CELL_HEADER + longest).next_multiple_of(8));
        object.maps[cells].value_size = size as u32;
        object.maps[cells].max_entries = packets.len() as u32;
        let maps = MapSet::create(&object.maps, &BTreeMap::new(), None, cpu);
        for (index, packet) in (0_u32..).zip(packets) {
            let mut cell = [&(packet.len() as u32).to_ne_bytes()[..], &[0; 2], packet].concat();
            cell.resize(size, 0);
            maps.get(cells)?.update(&index.to_ne_bytes(), &cell, update::ANY)?;
        }
        let btf = object.btf.as_ref().map_or(Err("no BTF".into()), load_types);
        Ok(Self { btf: btf.map_err(Error::Unsupported)?, object, maps })
    }

    /// The map through which `feed_one` gets its orders and reports its times.
    pub fn progress(&self) -> Result<Map> {
        self.maps.get(map_index(&self.object, "progress")).cloned()
    }

    /// Loads the feeder's `entry` twice: around a program that has been bound to its maps and
    /// `modules`, and around an empty function.
    pub fn load(&self, entry: &str, code: &Code<'_>, modules: &[Fd]) -> Result<[Fd; 2]> {
        let mut feeder = self.link(entry)?;
        bind(&mut feeder, &self.maps)?;
        let lender = self.link("feed")?.functions.into_iter().find(|it| it.name == "step");
        let load = |program: &LinkedProgram, modules| {
            load(around(&feeder, program, lender.as_ref()), code, &self.btf, modules)
        };
        Ok([load(&code.linked, modules)?, load(&empty(), &[])?])
    }

    fn link(&self, entry: &str) -> Result<LinkedProgram> {
        let index = self.object.programs.iter().position(|program| program.name == entry);
        Ok(self.object.link(index.unwrap_or_default())?)
    }
}

fn map_index(object: &Object, name: &str) -> usize {
    object.maps.iter().position(|map| map.name == name).unwrap_or_default()
}

fn empty() -> LinkedProgram {
    LinkedProgram {
        insns: privilege::returning(xdp::PASS),
        functions: vec![Function { len: 2, ..Function::default() }],
        ..LinkedProgram::default()
    }
}

/// Linux wants a type for every function, but does not check a static one against it. So all the
/// program's functions take that of `lender`.
fn around(
    feeder: &LinkedProgram,
    program: &LinkedProgram,
    lender: Option<&Function>,
) -> LinkedProgram {
    let (mut whole, start) = (feeder.clone(), feeder.insns.len());
    for (at, insn) in whole.insns.iter_mut().enumerate().filter(|(_, insn)| **insn == PLACEHOLDER) {
        *insn = Insn { src: pseudo::CALL_LOCAL, imm: (start - at - 1) as i32, ..PLACEHOLDER };
    }
    let type_id = lender.and_then(|function| function.type_id);
    whole.insns.extend(&program.insns);
    whole.functions.extend(program.functions.iter().map(|function| Function {
        start: start + function.start,
        type_id,
        ..function.clone()
    }));
    LinkedProgram { name: program.name.clone(), lines: Vec::new(), ..whole }
}

fn load(whole: LinkedProgram, code: &Code<'_>, btf: &Fd, modules: &[Fd]) -> Result<Fd> {
    let typed = |function: &Function| Some([function.start as u32, function.type_id?.0]);
    let functions = whole.functions.iter().filter_map(typed).collect();
    let request = ProgramRequest {
        name: &whole.name,
        insns: &whole.insns,
        license: code.license,
        frags: code.frags,
        debug: Some(DebugInfo { btf, functions, lines: Vec::new() }),
        modules,
        ..ProgramRequest::default()
    };
    logged(|log| sys::load_program(&request, log))
        .map_err(|(errno, log)| Error::Refused(Box::new(Refusal::new(&whole, errno, log))))
}
