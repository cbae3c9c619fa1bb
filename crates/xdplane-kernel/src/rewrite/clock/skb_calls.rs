//! A test run does not report all that a tc program asks for, such as where a packet is to go. So
//! each such call also appends its arguments and its result to a log in a hidden map.
//!
//! A test run of `bpf_clone_redirect` would really send the clone out of one of the host's
//! interfaces. That call is only logged, with the packet, and never made.

use xdplane_abi::asm::{Assembler, Imm, Reg, assemble};
use xdplane_abi::map_type::flags::MMAPABLE;
use xdplane_abi::opcode::alu::{ADD, AND, MOV, SUB};
use xdplane_abi::opcode::jump::{JEQ, JGT, JLE};
use xdplane_abi::opcode::pseudo::LOAD_MAP_FD_VALUE;
use xdplane_abi::program_type::layout::sk_buff;
use xdplane_abi::{Helper, MapType, helper};
use xdplane_object::{Insn, MapSpec};

use crate::host::cpus::Cpu;
use crate::sys::{self, Mapping};
use crate::{Errno, Error, Map, Result};

/// The words before the log: its length, and where its latest entry starts.
const LENGTH: i16 = 0;
const LATEST: i16 = 8;
const LOG: i16 = 16;

/// The words of an entry, which its bytes follow. Those from `ARGUMENTS` on are r1 to r4.
const HELPER: i16 = 0;
const ARGUMENTS: i16 = 8;
const RESULT: i16 = 40;
const SIZE: i16 = 48;
const BYTES: i16 = 56;

/// No entry starts later. Those that would are all written there, and the run fails.
const LAST_START: i32 = 1 << 20;
const LONGEST_PACKET: i32 = 128 << 10;
const VALUE_BYTES: usize = (LOG + BYTES) as usize + (LAST_START + LONGEST_PACKET) as usize;

/// None of these helpers has a fifth argument.
const ENTRY: u8 = 5;

/// The registers with numbers, and the pointer and the most bytes of a buffer, whose size follows it.
type Arguments = (&'static [u8], Option<(u8, i16)>);

static LOGGED: [(&Helper, Arguments); 7] = [
    (&helper::REDIRECT, (&[1, 2], None)),
    (&helper::REDIRECT_PEER, (&[1], None)),
    (&helper::REDIRECT_NEIGH, (&[1], Some((2, 24)))),
    (&helper::CLONE_REDIRECT, (&[2, 3], None)),
    (&helper::SKB_SET_TUNNEL_KEY, (&[4], Some((2, 48)))),
    (&helper::SKB_SET_TUNNEL_OPT, (&[], Some((2, 256)))),
    (&helper::SKB_VLAN_PUSH, (&[], None)),
];

/// A call whose effect a test run does not report.
#[derive(Clone, Debug)]
pub struct SkbCall {
    /// A helper that redirects or clones the packet, describes its tunnel, or pushes a VLAN tag.
    pub helper: &'static Helper,
    /// Only interfaces and flags among them are valid.
    pub arguments: [u64; 4],
    /// What its pointer led to, or for a clone the packet.
    pub bytes: Vec<u8>,
    /// What it returned.
    pub result: i64,
}

#[derive(Debug)]
pub struct CallLog {
    map: Map,
    value: Mapping,
}

impl CallLog {
    pub fn new(cpu: Cpu) -> Result<Self> {
        let spec = MapSpec {
            name: "xdplane_calls".into(),
            kind: MapType::ARRAY,
            key_size: 4,
            value_size: VALUE_BYTES as u32,
            max_entries: 1,
            flags: MMAPABLE,
            ..MapSpec::default()
        };
        let map = Map::create(&spec, None, cpu)?;
        let value =
            Mapping::new(map.raw().fd(), 0, VALUE_BYTES.next_multiple_of(sys::page_size()), true);
        Ok(Self { value: value.map_err(|errno| map.failed("share the memory of", errno))?, map })
    }

    /// The calls since the last time, in order.
    pub fn take(&mut self) -> Result<Vec<SkbCall>> {
        let end = self.value.load(LENGTH as usize) as usize;
        self.value.store(LENGTH as usize, 0);
        if end > LAST_START as usize {
            let problem = "the program cloned or redirected one packet too often to be followed in \
                           the kernel; use the jit backend";
            return Err(Error::Unsupported(problem.into()));
        }
        let (mut calls, mut start) = (Vec::new(), 0);
        while start < end {
            let word = |offset: i16| self.value.load(start + (LOG + offset) as usize);
            let (helper, (_, buffer)) = LOGGED[word(HELPER) as usize];
            let (mut bytes, size) = (Vec::new(), word(SIZE) as usize);
            self.value.append_to(&mut bytes, start + (LOG + BYTES) as usize, size);
            let arguments = [0, 8, 16, 24].map(|offset| word(ARGUMENTS + offset));
            calls.push(SkbCall { helper, arguments, bytes, result: word(RESULT) as i64 });
            start +=
                BYTES as usize + buffer.map_or(size.next_multiple_of(8), |(_, most)| most as usize);
        }
        Ok(calls)
    }

    /// What replaces a call in a tc program. `None` if the call stays as it is.
    pub fn replacement(&self, called: &Helper) -> Option<Vec<Insn>> {
        let index = LOGGED.iter().position(|(helper, _)| helper.name == called.name)?;
        let (map, (helper, (numbers, buffer))) = (self.map.raw().fd().number(), LOGGED[index]);
        let is_clone = helper == &helper::CLONE_REDIRECT;
        Some(assemble(|asm| {
            let room = Imm((BYTES + buffer.map_or(0, |(_, most)| most)).into());
            asm.load_pseudo(ENTRY, LOAD_MAP_FD_VALUE, map, 0);
            asm.load(8, 0, ENTRY, LENGTH);
            asm.store(8, ENTRY, LATEST, Reg(0));
            asm.alu(ADD, 0, room);
            asm.store(8, ENTRY, LENGTH, Reg(0));
            asm.alu(SUB, 0, room);
            move_to_entry(asm, 0);
            asm.store(8, ENTRY, HELPER, Imm(index as i32));
            asm.store(8, ENTRY, SIZE, Imm(0));
            for &register in numbers {
                asm.store(8, ENTRY, ARGUMENTS + 8 * (i16::from(register) - 1), Reg(register));
            }
            buffer.into_iter().for_each(|(pointer, most)| copy_buffer(asm, pointer, most));
            if is_clone {
                copy_packet(asm, map)
            } else {
                asm.call_helper(helper)
            }
            asm.load_pseudo(ENTRY, LOAD_MAP_FD_VALUE, map, 0);
            asm.load(8, 1, ENTRY, LATEST);
            move_to_entry(asm, 1);
            if is_clone {
                result_of_clone(asm);
            }
            asm.store(8, ENTRY, RESULT, Reg(0));
        }))
    }
}

/// Moves `ENTRY` from the map's value to the entry at the offset in a register.
fn move_to_entry(asm: &mut Assembler, offset: u8) {
    asm.unless(JLE, offset, Imm(LAST_START), |asm| asm.mov(offset, Imm(LAST_START)));
    asm.alu(AND, offset, Imm(-8));
    asm.alu(ADD, ENTRY, Reg(offset));
    asm.alu(ADD, ENTRY, Imm(LOG.into()));
}

/// Byte by byte, since the buffer may have any size and alignment.
fn copy_buffer(asm: &mut Assembler, pointer: u8, most: i16) {
    let end = asm.label();
    for at in 0..most {
        asm.branch(JLE, pointer + 1, Imm(at.into()), end);
        asm.load(1, 0, pointer, at);
        asm.store(1, ENTRY, BYTES + at, Reg(0));
        asm.store(8, ENTRY, SIZE, Imm(i32::from(at) + 1));
    }
    asm.bind(end);
}

fn copy_packet(asm: &mut Assembler, map: u32) {
    let end = asm.label();
    asm.load(4, 4, 1, sk_buff::LEN as i16);
    asm.branch(JLE, 4, Imm(0), end);
    asm.branch(JGT, 4, Imm(LONGEST_PACKET), end);
    asm.store(8, ENTRY, SIZE, Reg(4));
    asm.load_pseudo(2, LOAD_MAP_FD_VALUE, map, 0);
    asm.load(8, 3, 2, LENGTH);
    asm.alu(ADD, 3, Reg(4));
    asm.alu(ADD, 3, Imm(7));
    asm.alu(AND, 3, Imm(-8));
    asm.store(8, 2, LENGTH, Reg(3));
    asm.mov(2, Imm(0));
    asm.address(3, ENTRY, BYTES);
    asm.call_helper(&helper::SKB_LOAD_BYTES);
    asm.bind(end);
}

/// What Linux would return on a host that has the interface.
fn result_of_clone(asm: &mut Assembler) {
    const INGRESS: i32 = 1;
    let end = asm.label();
    asm.mov(0, Imm(-Errno::EINVAL.0));
    asm.load(8, 1, ENTRY, ARGUMENTS + 16);
    asm.branch(JGT, 1, Imm(INGRESS), end);
    asm.load(8, 1, ENTRY, ARGUMENTS + 8);
    asm.alu32(MOV, 1, Reg(1));
    asm.branch(JEQ, 1, Imm(0), end);
    asm.mov(0, Imm(0));
    asm.bind(end);
}
