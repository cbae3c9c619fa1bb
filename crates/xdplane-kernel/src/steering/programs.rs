//! The two programs that feed AF_XDP sockets, and their maps.

use std::sync::Arc;

use xdplane_abi::MapType;
use xdplane_object::{Insn, MapSpec};

use crate::cpus::Cpu;
use crate::opcodes::*;
use crate::program::{MAP_BY_FD, MAP_VALUE_BY_FD};
use crate::sys::{self, ProgramRequest};
use crate::{Error, Map, ProgramHandle, Result, privilege};

pub const DIRECT: &str = "xdplane_direct";
pub const ENGINE: &str = "xdplane_engine";
/// The name by which libxdp looks for a program's sockets.
pub const SOCKETS: &str = "xsks_map";
/// As many as an interface can be created with.
const QUEUES: u32 = 4096;

const DROP: i32 = 1;
const PASS: i32 = 2;
const MAP_LOOKUP: i32 = 1;
const REDIRECT_MAP: i32 = 51;
const END_IN_CONTEXT: i16 = 4;
const QUEUE_IN_CONTEXT: i16 = 16;

#[derive(Debug)]
pub struct Programs {
    pub direct: ProgramHandle,
    pub engine: ProgramHandle,
    pub unclaimed: Map,
    pub frags: bool,
}

impl Programs {
    pub fn load(sockets: &Map) -> Result<Programs> {
        let unclaimed = array("xdplane_unclaim", MapType::ARRAY, 8, 1)?;
        let exit = [immediate(EXIT, 0, 0)];
        let direct = [&redirect(sockets, PASS)[..], &exit].concat();
        let engine = [&redirect(sockets, DROP)[..], &count_drop(&unclaimed), &exit].concat();
        let both =
            |frags| Ok((load(DIRECT, &direct, frags)?, load(ENGINE, &engine, frags)?, frags));
        // Linux before 5.18 refuses the flag that accepts fragments.
        let (direct, engine, frags) = both(true).or_else(|_: Error| both(false))?;
        Ok(Programs { direct, engine, unclaimed, frags })
    }
}

pub fn socket_map() -> Result<Map> {
    array(SOCKETS, MapType::XSKMAP, 4, QUEUES)
}

/// Which of the first queues have a socket. Linux lets only a program read such a map.
pub fn filled(sockets: &Map, queues: u32) -> Result<Vec<u32>> {
    const IF_ABOVE_REGISTER: u8 = 0x2d;
    let look_up = [
        &load_map(1, MAP_BY_FD, sockets.raw().fd().number() as usize, 0)[..],
        &[call(MAP_LOOKUP), branch(IF_EQUAL, 0, 0, 1), immediate(MOVE_IMMEDIATE, 0, 1)],
    ]
    .concat();
    // The key is the start of the packet.
    let check_length = [
        immediate(MOVE_IMMEDIATE, 0, 0),
        registers(LOAD_32, 2, 1),
        Insn { off: END_IN_CONTEXT, ..registers(LOAD_32, 3, 1) },
        registers(MOVE, 4, 2),
        immediate(ADD_IMMEDIATE, 4, 4),
        Insn { src: 3, ..branch(IF_ABOVE_REGISTER, 4, 0, look_up.len()) },
    ];
    let insns = [&check_length[..], &look_up, &[immediate(EXIT, 0, 0)]].concat();
    let (probe, mut filled) = (load("xdplane_probe", &insns, false)?, Vec::new());
    for queue in 0..queues.min(sockets.spec().max_entries) {
        let packet = [queue.to_ne_bytes(); 4];
        let (code, _) = sys::test_run(&probe.0, packet.as_flattened(), &mut [], &[], &mut [])
            .map_err(|errno| Error::system("look for sockets", errno))?;
        filled.extend((code == 1).then_some(queue));
    }
    Ok(filled)
}

fn array(name: &str, kind: MapType, value_size: u32, max_entries: u32) -> Result<Map> {
    let name = name.into();
    let spec = MapSpec { name, kind, key_size: 4, value_size, max_entries, ..MapSpec::default() };
    Map::create(&spec, None, Cpu::choose(None)?).map_err(privilege::explain)
}

fn redirect(sockets: &Map, fallback: i32) -> Vec<Insn> {
    [
        &[Insn { off: QUEUE_IN_CONTEXT, ..registers(LOAD_32, 2, 1) }][..],
        &load_map(1, MAP_BY_FD, sockets.raw().fd().number() as usize, 0),
        &[immediate(MOVE_IMMEDIATE, 3, fallback), call(REDIRECT_MAP)],
    ]
    .concat()
}

fn count_drop(counter: &Map) -> Vec<Insn> {
    let count = increment(MAP_VALUE_BY_FD, counter.raw().fd().number() as usize);
    [&[branch(IF_NOT_EQUAL, 0, DROP, count.len())][..], &count].concat()
}

fn load(name: &str, insns: &[Insn], frags: bool) -> Result<ProgramHandle> {
    let insns: Vec<_> = insns.iter().map(|insn| insn.to_bytes()).collect();
    let license = "Dual MIT/GPL";
    let request = ProgramRequest { name, insns: &insns, license, frags, ..Default::default() };
    let fd = sys::load_program(&request, &mut []);
    let fd =
        fd.map_err(|errno| privilege::explain(Error::system(format!("load `{name}`"), errno)))?;
    Ok(ProgramHandle(Arc::new(fd)))
}
