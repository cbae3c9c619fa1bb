//! A program as user space sees it.

mod code;
mod load;
mod probes;
mod verify;

use std::sync::Arc;

use parking_lot::Mutex;
use xdplane_abi::Errno;
use xdplane_abi::program_type::{CGROUP_SKB, LoadType, TC, XDP};
use xdplane_object::{Insn, LinkedProgram, ProgramKind, XdpAttach, pseudo};

use super::attr::{Attr, require};
use super::map::Map;
use super::types::Types;
use super::{Answer, Kernel};
use crate::caller::Caller;

/// Values of `enum bpf_prog_type`.
pub(super) const SOCKET_FILTER: u32 = 1;
const TC_ACTION: u32 = 4;
/// Values of `enum bpf_attach_type`.
pub(super) const XDP_DEVMAP: u32 = 33;
pub(super) const XDP_CPUMAP: u32 = 35;
/// Bits of `prog_flags`.
const HAS_FRAGMENTS: u32 = 1 << 5;
pub(super) const DEVICE_BOUND: u32 = 1 << 6;

pub(crate) struct Program {
    pub id: u32,
    /// As the loader gave it, so cut to 15 bytes.
    pub name: String,
    pub load_type: LoadType,
    /// Each map that it names is an index into `maps`.
    pub code: LinkedProgram,
    pub maps: Vec<Arc<Map>>,
    /// The maps that it only keeps alive.
    bound: Mutex<Vec<Arc<Map>>>,
    pub types: Option<Arc<Types>>,
    pub tag: [u8; 8],
    pub is_gpl: bool,
    pub user: u32,
    /// In nanoseconds since boot.
    pub loaded_at: u64,
    pub verified_insns: u32,
}

/// How the engine runs a type of program, if it does.
fn kind_of(LoadType { number, attach_type, flags }: LoadType) -> Option<ProgramKind> {
    Some(match number {
        _ if number == XDP.number => ProgramKind::Xdp {
            frags: flags & HAS_FRAGMENTS != 0,
            attach: match attach_type {
                XDP_DEVMAP => XdpAttach::Devmap,
                XDP_CPUMAP => XdpAttach::Cpumap,
                _ => XdpAttach::Device,
            },
        },
        _ if number == TC.number || number == TC_ACTION => ProgramKind::TC,
        _ if number == CGROUP_SKB.number => {
            ProgramKind::Skb { program_type: &CGROUP_SKB, egress: attach_type == 1 }
        }
        _ => return None,
    })
}

pub(super) fn names_map(insn: &Insn) -> bool {
    insn.code == Insn::LDDW && matches!(insn.src, pseudo::LOAD_MAP | pseudo::LOAD_MAP_VALUE)
}

impl Program {
    pub fn takes_fragments(&self) -> bool {
        self.load_type.flags & HAS_FRAGMENTS != 0
    }

    pub fn all_maps(&self) -> Vec<Arc<Map>> {
        [&self.maps[..], &self.bound.lock()].concat()
    }

    /// Its instructions as they were loaded, with each map named by its id.
    pub fn listing(&self) -> Vec<u8> {
        let shown = |&insn: &Insn| match names_map(&insn) {
            true => Insn { src: insn.src - 4, imm: self.maps[insn.imm as usize].id as i32, ..insn },
            false => insn,
        };
        self.code.insns.iter().map(shown).flat_map(Insn::to_bytes).collect()
    }

    /// Its `struct bpf_func_info`s.
    pub fn function_records(&self) -> Vec<u8> {
        let functions = self.code.functions.iter();
        let records = functions.filter_map(|it| Some([it.start as u32, it.type_id?.0]));
        records.flatten().flat_map(u32::to_ne_bytes).collect()
    }

    /// Its `struct bpf_line_info`s.
    pub fn line_records(&self) -> Vec<u8> {
        let lines = self.code.lines.iter();
        let records = lines
            .map(|it| [it.insn as u32, it.file_offset, it.text_offset, it.line << 10 | it.column]);
        records.flatten().flat_map(u32::to_ne_bytes).collect()
    }

    pub fn tag_text(&self) -> String {
        format!("{:016x}", u64::from_be_bytes(self.tag))
    }

    pub fn description(&self) -> Vec<(&'static str, String)> {
        vec![
            ("prog_type", self.load_type.number.to_string()),
            ("prog_jited", "0".into()),
            ("prog_tag", self.tag_text()),
            ("memlock", (self.code.insns.len() * Insn::SIZE).next_multiple_of(4096).to_string()),
            ("prog_id", self.id.to_string()),
            ("verified_insns", self.verified_insns.to_string()),
        ]
    }
}

impl Kernel {
    pub(super) fn bind_map(&mut self, caller: &mut dyn Caller, attr: &Attr) -> Answer {
        attr.ends_at(8)?;
        let program = self.descriptors.program(caller, attr.u32(0))?;
        let (map, _) = self.descriptors.map(caller, attr.u32(4))?;
        if !program.all_maps().iter().any(|known| known.id == map.id) {
            program.bound.lock().push(map);
        }
        Ok(0)
    }

    /// A program that may go on a hook of this type.
    pub(super) fn program_of_type(
        &self,
        caller: &mut dyn Caller,
        descriptor: u32,
        number: u32,
    ) -> Result<Arc<Program>, Errno> {
        let program = self.descriptors.program(caller, descriptor)?;
        let LoadType { number: own, attach_type, .. } = program.load_type;
        require(own == number && !matches!(attach_type, XDP_DEVMAP | XDP_CPUMAP)).map(|()| program)
    }
}
