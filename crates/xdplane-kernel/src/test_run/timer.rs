//! Many different packets in one test run, for timing.
//!
//! A test run's `repeat` goes over one packet, so every lookup would hit one warm entry. Here the
//! program's code, unchanged, is instead a function of a feeder, which copies each stored packet
//! into the test run's buffer and calls it. The same feeder around an empty function is the harness.

use std::collections::BTreeMap;
use std::ops::Range;

use xdplane_abi::Helper;
use xdplane_abi::helper::Intrinsic;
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
use crate::rewrite::metadata;
use crate::sys::{self, DebugInfo, Fd, ProgramRequest};
use crate::{Error, Loaded, Refusal, Result};

const PLACEHOLDER: Insn = Insn { code: Insn::CALL, dst: 0, src: 0, off: 0, imm: 0x71ed };
const CELL_HEADER: usize = 6;
/// The longest packet that a test run does not split into fragments.
const MAX_LINEAR_LEN: usize = 3520;
/// Nothing can interrupt a test run, so each is kept short.
const MAX_PACKETS_PER_RUN: usize = 4096;
/// What the feeder returns if it cannot put a packet in place.
const FEED_FAILED: u32 = u32::MAX;

/// A program and some packets, in the kernel.
#[derive(Debug)]
pub struct Timer {
    whole: Fd,
    harness: Fd,
    cpu: Cpu,
    first_len: usize,
    output: Vec<u8>,
}

impl Timer {
    /// Loads the entry of `loaded` again, on the same maps and with the real clock. `feeder` is the
    /// object of xdplane's `timer.c`.
    pub fn new(loaded: &Loaded, mut feeder: Object, packets: &[Vec<u8>]) -> Result<Self> {
        let mut code = loaded.source.code(loaded.entry, None)?;
        let longest = packets.iter().map(Vec::len).max().unwrap_or_default();
        check(&code.linked, longest)?;
        metadata::stand_in(&mut code.linked)?;
        let (_, symbols) = bind(&mut code.linked, &loaded.maps)?;
        let moves_head =
            calls(&code.linked, |helper| helper.intrinsic == Some(Intrinsic::AdjustHead));
        feeder.set_global_bytes("moves_head", &[moves_head.into()])?;
        feeder.set_global_bytes("longest", &(longest as u32).to_ne_bytes())?;
        let maps = store(&mut feeder, packets, longest, loaded.cpu)?;
        let btf = feeder.btf.as_ref().map_or(Err("no BTF".into()), load_types);
        let btf = btf.map_err(Error::Unsupported)?;
        let mut feeder = feeder.link(0)?;
        bind(&mut feeder, &maps)?;
        Ok(Self {
            whole: load(around(&feeder, &code.linked), &code, &btf, &symbols.modules)?,
            harness: load(around(&feeder, &empty()), &code, &btf, &[])?,
            cpu: loaded.cpu,
            first_len: packets.first().map_or(0, Vec::len),
            output: vec![0; 2 * MAX_LINEAR_LEN],
        })
    }

    /// Runs the program on these packets. Gives the last one's return code and bytes.
    pub fn run(&mut self, packets: Range<usize>) -> Result<(u32, &[u8])> {
        self.feed(false, packets)
    }

    /// Does all that [`run`](Self::run) does, but for the program.
    pub fn run_harness(&mut self, packets: Range<usize>) -> Result<()> {
        self.feed(true, packets).map(drop)
    }

    fn feed(&mut self, is_harness: bool, packets: Range<usize>) -> Result<(u32, &[u8])> {
        let (_pinned, mut last) = (self.cpu.pin()?, (0, 0));
        for first in packets.clone().step_by(MAX_PACKETS_PER_RUN) {
            last =
                self.test_run(is_harness, first..packets.end.min(first + MAX_PACKETS_PER_RUN))?;
        }
        Ok((last.0, &self.output[..last.1]))
    }

    fn test_run(&mut self, is_harness: bool, packets: Range<usize>) -> Result<(u32, usize)> {
        let mut order = [packets.start, packets.len()].map(|n| (n as u32).to_ne_bytes()).concat();
        order.resize(self.first_len, 0);
        let program = if is_harness { &self.harness } else { &self.whole };
        match sys::test_run(program, &order, &mut self.output, &[], &mut []) {
            Ok((FEED_FAILED, _)) => {
                Err(unsupported("its packets cannot be restored after it has run"))
            }
            Ok(ran) => Ok(ran),
            Err(errno) => Err(Error::system("time a program", errno)),
        }
    }
}

fn check(program: &LinkedProgram, longest: usize) -> Result<()> {
    if program.kind.sees_skb() {
        Err(unsupported("it is not an XDP program"))
    } else if calls(program, Helper::is_tail_call) {
        Err(unsupported("it makes tail calls, of which Linux allows 33 in a whole run"))
    } else if longest > MAX_LINEAR_LEN {
        Err(unsupported(&format!("a packet has over {MAX_LINEAR_LEN} bytes")))
    } else {
        Ok(())
    }
}

fn calls(program: &LinkedProgram, is_wanted: fn(&Helper) -> bool) -> bool {
    program.insns.iter().copied().filter_map(Helper::called_by).any(is_wanted)
}

fn unsupported(why: &str) -> Error {
    Error::Unsupported(format!("the program cannot run in a loop inside the kernel: {why}"))
}

/// Makes the feeder's maps, with a packet in each cell.
fn store(feeder: &mut Object, packets: &[Vec<u8>], longest: usize, cpu: Cpu) -> Result<MapSet> {
    let cells = feeder.maps.iter().position(|map| map.name == "cells").unwrap_or_default();
    let size = (CELL_HEADER + longest).next_multiple_of(8);
    feeder.maps[cells].value_size = size as u32;
    feeder.maps[cells].max_entries = packets.len() as u32;
    let maps = MapSet::create(&feeder.maps, &BTreeMap::new(), None, cpu);
    for (index, packet) in (0_u32..).zip(packets) {
        let mut cell = [&(packet.len() as u32).to_ne_bytes()[..], &[0; 2], packet].concat();
        cell.resize(size, 0);
        maps.get(cells)?.update(&index.to_ne_bytes(), &cell, update::ANY)?;
    }
    Ok(maps)
}

fn empty() -> LinkedProgram {
    LinkedProgram {
        insns: privilege::returning(xdp::PASS),
        functions: vec![Function { len: 2, ..Function::default() }],
        ..LinkedProgram::default()
    }
}

/// Linux wants a type for every function, but does not check a static one against it, so all share one.
fn around(feeder: &LinkedProgram, program: &LinkedProgram) -> LinkedProgram {
    let (mut whole, start) = (feeder.clone(), feeder.insns.len());
    for (at, insn) in whole.insns.iter_mut().enumerate().filter(|(_, insn)| **insn == PLACEHOLDER) {
        *insn = Insn { src: pseudo::CALL_LOCAL, imm: (start - at - 1) as i32, ..PLACEHOLDER };
    }
    let lender = feeder.functions.iter().find(|function| function.name == "step");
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
