//! The two programs that feed AF_XDP sockets, and their maps.

use std::sync::Arc;

use xdplane_abi::asm::{Assembler, Imm, Reg, assemble};
use xdplane_abi::opcode::jump::{JEQ, JGT, JNE};
use xdplane_abi::opcode::pseudo::{LOAD_MAP_FD, LOAD_MAP_FD_VALUE};
use xdplane_abi::program_type::layout::xdp_md;
use xdplane_abi::verdict::xdp;
use xdplane_abi::{MapType, helper};
use xdplane_object::{Insn, MapSpec};

use crate::host::cpus::Cpu;
use crate::host::privilege;
use crate::rewrite::increment;
use crate::sys::{self, ProgramRequest};
use crate::{Error, Map, ProgramHandle, Result};

pub const DIRECT: &str = "xdplane_direct";
pub const ENGINE: &str = "xdplane_engine";
/// The name by which libxdp looks for a program's sockets.
pub const SOCKETS: &str = "xsks_map";
/// As many as an interface can be created with.
const QUEUES: u32 = 4096;

#[derive(Debug)]
pub struct Programs {
    pub direct: ProgramHandle,
    pub engine: ProgramHandle,
    pub unclaimed: Map,
}

impl Programs {
    pub fn load(sockets: &Map) -> Result<Programs> {
        let unclaimed = array("xdplane_unclaim", MapType::ARRAY, 8, 1)?;
        let direct = assemble(|asm| {
            redirect(asm, sockets, xdp::PASS);
            asm.exit();
        });
        let engine = assemble(|asm| {
            redirect(asm, sockets, xdp::DROP);
            asm.unless(JNE, 0, Imm(xdp::DROP as i32), |asm| {
                increment(asm, LOAD_MAP_FD_VALUE, unclaimed.raw().fd().number(), 0);
            });
            asm.exit();
        });
        let both = |frags| Ok((load(DIRECT, &direct, frags)?, load(ENGINE, &engine, frags)?));
        // Linux before 5.18 refuses the flag that accepts fragments.
        let (direct, engine) = both(true).or_else(|_: Error| both(false))?;
        Ok(Programs { direct, engine, unclaimed })
    }
}

pub fn socket_map() -> Result<Map> {
    array(SOCKETS, MapType::XSKMAP, 4, QUEUES)
}

/// Which of the first queues have a socket. Linux lets only a program read such a map.
pub fn filled(sockets: &Map, queues: u32) -> Result<Vec<u32>> {
    // The key is the start of the packet.
    let insns = assemble(|asm| {
        asm.mov(0, Imm(0));
        asm.load(4, 2, 1, xdp_md::DATA as i16);
        asm.load(4, 3, 1, xdp_md::DATA_END as i16);
        asm.address(4, 2, 4);
        asm.unless(JGT, 4, Reg(3), |asm| {
            asm.load_pseudo(1, LOAD_MAP_FD, sockets.raw().fd().number(), 0);
            asm.call_helper(&helper::MAP_LOOKUP_ELEM);
            asm.unless(JEQ, 0, Imm(0), |asm| asm.mov(0, Imm(1)));
        });
        asm.exit();
    });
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

fn redirect(asm: &mut Assembler, sockets: &Map, fallback: u32) {
    asm.load(4, 2, 1, xdp_md::RX_QUEUE_INDEX as i16);
    asm.load_pseudo(1, LOAD_MAP_FD, sockets.raw().fd().number(), 0);
    asm.mov(3, Imm(fallback as i32));
    asm.call_helper(&helper::REDIRECT_MAP);
}

fn load(name: &str, insns: &[Insn], frags: bool) -> Result<ProgramHandle> {
    let license = "Dual MIT/GPL";
    let request = ProgramRequest { name, insns, license, frags, ..Default::default() };
    let fd = sys::load_program(&request, &mut []);
    let fd =
        fd.map_err(|errno| privilege::explain(Error::system(format!("load `{name}`"), errno)))?;
    Ok(ProgramHandle(Arc::new(fd)))
}
