//! Random sequences of tc's helpers give Linux's results, bytes and context fields.

use std::sync::Arc;

use fastrand::Rng;
use xdplane_abi::asm::{Assembler, Imm, Reg};
use xdplane_abi::opcode::alu::{ADD, MOV, SUB};
use xdplane_abi::opcode::pseudo::LOAD_MAP_VALUE;
use xdplane_abi::opcode::{class, jump, mode, size};
use xdplane_abi::program_type::TC;
use xdplane_abi::program_type::layout::sk_buff;
use xdplane_abi::{Helper, MapType, helper};
use xdplane_arena::{Arena, Block};
use xdplane_kernel::Loaded;
use xdplane_maps::{Definition, Map};
use xdplane_object::{Function, LinkedProgram, MapSpec, ProgramKind};
use xdplane_testkit::net::Namespace;
use xdplane_vm::skb::Owner;
use xdplane_vm::{Backend, Cpu, Environment, Frame, Options, Program};

const CONTEXT: u8 = 6;
/// Points to a map value, in which the program notes all that it sees.
const LOG: u8 = 7;
const LOG_BYTES: u32 = 4096;
const STACK: u8 = 10;
const BUFFER: i16 = -264;

/// A packet's return code, its bytes afterwards, and the log.
type Outcome = (i32, Vec<u8>, Vec<u64>);

struct Writer {
    asm: Assembler,
    rng: Rng,
    /// What each word of the log is. The first stays zero.
    names: Vec<String>,
    step: String,
    /// The most that the packet can have grown at its head.
    growth: i64,
}

impl Writer {
    fn pick<T: Copy>(&mut self, all: &[T]) -> T {
        all[self.rng.usize(..all.len())]
    }

    fn note(&mut self, reg: u8, name: &str) {
        self.asm.store(8, LOG, 8 * self.names.len() as i16, Reg(reg));
        self.names.push(format!("{name} after {}", self.step));
    }

    /// Half the time, the JIT cannot tell what the number is.
    fn number(&mut self, reg: u8, number: i64) {
        self.step += &format!(" {number:#x}");
        self.asm.load_constant(reg, number as u64);
        if self.rng.bool() {
            self.asm.load(8, 0, LOG, 0);
            self.asm.alu(ADD, reg, Reg(0));
        }
    }

    /// Mostly one of `usual`, and sometimes with a bit from `bits` changed.
    fn flags(&mut self, usual: &[i64], bits: &[u32]) -> i64 {
        self.pick(usual) ^ if self.rng.u8(..5) == 0 { 1 << self.pick(bits) } else { 0 }
    }

    fn offset(&mut self) -> i64 {
        match self.rng.u8(..8) {
            0 => self.pick(&[-1, 3710, 3712, 3800, 0xfffe, 0x10000]),
            1 => self.rng.i64(0..200),
            _ => 2 * self.rng.i64(0..32),
        }
    }

    fn word(&mut self) -> i64 {
        let any = self.rng.i64(..);
        self.pick(&[0, 0xffff, 0xffff_ffff, any & 0xffff, any, any])
    }

    /// Puts a buffer and its length in two registers. Some of its words are zero.
    fn buffer(&mut self, reg: u8, len: i32) {
        for at in (0..len).step_by(4) {
            let word = if (20..28).contains(&at) && self.rng.u8(..4) > 0 {
                self.rng.i32(0..0x1_0000) * i32::from(at == 20)
            } else {
                self.word() as i32
            };
            self.asm.store(4, STACK, BUFFER + at as i16, Imm(word));
        }
        self.step += &format!(" [{len}]");
        self.asm.address(reg, STACK, BUFFER);
        self.asm.mov(reg + 1, Imm(len));
    }

    /// Calls a helper on the context. Each of `numbers` is a register and its value.
    fn call(&mut self, helper: &Helper, numbers: &[(u8, i64)]) {
        self.asm.mov(1, Reg(CONTEXT));
        numbers.iter().for_each(|&(reg, number)| self.number(reg, number));
        self.asm.call_helper(helper);
        self.step = format!(" {helper}{}", self.step);
        // Some return an `int`, whose upper half Linux leaves open.
        self.asm.alu32(MOV, 0, Reg(0));
        if helper == &helper::GET_HASH_RECALC {
            self.asm.unless(jump::JEQ, 0, Imm(0), |asm| asm.mov(0, Imm(1)));
        }
        self.note(0, "the result");
    }

    fn note_buffer(&mut self, len: i32) {
        for at in (0..len as i16).step_by(4) {
            self.asm.load(4, 0, STACK, BUFFER + at);
            self.note(0, &format!("byte {at} of the buffer"));
        }
    }

    fn step(&mut self) {
        self.step.clear();
        match self.rng.u8(..4) {
            0 => self.change_bytes(),
            1 | 2 => self.resize(),
            _ => self.change_fields(),
        }
        let fields = [sk_buff::LEN, sk_buff::PKT_TYPE, sk_buff::PROTOCOL, sk_buff::VLAN_PRESENT];
        for offset in
            fields.into_iter().chain([sk_buff::VLAN_TCI, sk_buff::VLAN_PROTO, sk_buff::HASH])
        {
            if self.rng.bool() {
                self.read_field(offset, 4);
            }
        }
        self.asm.load(4, 0, CONTEXT, sk_buff::DATA_END as i16);
        self.asm.load(4, 1, CONTEXT, sk_buff::DATA as i16);
        self.asm.alu(SUB, 0, Reg(1));
        self.note(0, "the linear length");
    }

    fn read_field(&mut self, offset: u32, size: u32) {
        self.asm.load(size, 0, CONTEXT, offset as i16);
        self.note(0, &format!("field {offset}"));
    }

    fn change_bytes(&mut self) {
        let (offset, from, to, len) =
            (self.offset(), self.word(), self.word(), self.pick(&[1, 2, 4, 6, 20, 70]));
        match self.rng.u8(..9) {
            0 | 1 => {
                self.buffer(3, len);
                let flags = self.flags(&[0, 1, 2], &[1, 9]);
                self.call(&helper::SKB_STORE_BYTES, &[(2, offset), (5, flags)]);
            }
            2 => {
                let flags = self.flags(&[0, 2, 4], &[0, 3, 4]);
                let from = if flags == 0 && self.rng.u8(..4) > 0 { 0 } else { from };
                self.call(&helper::L3_CSUM_REPLACE, &[(2, offset), (3, from), (4, to), (5, flags)]);
            }
            3 | 4 => {
                let flags = self.flags(&[0, 2, 4], &[0, 3, 12]) | self.rng.i64(0..8) << 4;
                let from = if flags & 0xf == 0 && self.rng.u8(..4) > 0 { 0 } else { from };
                self.call(&helper::L4_CSUM_REPLACE, &[(2, offset), (3, from), (4, to), (5, flags)]);
            }
            5 => self.call(&helper::SKB_PULL_DATA, &[(2, offset)]),
            6 => {
                self.buffer(3, len);
                let (helper, header) = (
                    self.pick(&[&helper::SKB_LOAD_BYTES, &helper::SKB_LOAD_BYTES_RELATIVE]),
                    self.rng.i64(0..3),
                );
                self.call(helper, &[(2, offset), (5, header)]);
                self.note_buffer(len);
            }
            7 => self.call(&helper::SKB_ECN_SET_CE, &[]),
            _ => {
                let (base, bytes) =
                    (self.pick(&[0, 0, -0x10_0000, -0x20_0000]), self.pick(&[1, 2, 4]));
                let (mode, index) = if self.rng.bool() { (mode::ABS, 0) } else { (mode::IND, 8) };
                self.number(8, 2);
                self.step =
                    format!("a legacy load of {bytes} bytes at {base:#x} + {offset} + r{index}");
                self.asm.raw(
                    class::LD | mode | size::bits(bytes),
                    0,
                    index,
                    0,
                    base + offset.max(0) as i32,
                );
                self.note(0, "the result");
            }
        }
    }

    fn resize(&mut self) {
        let (none, any) = (self.flags(&[0], &[40]), self.rng.i64(0..300));
        let len =
            self.pick(&[0, 4, 8, 14, 20, 40, 50, any, 4095, 4096, 15_900, 16_064, 16_065, -1]);
        let choice = self.rng.u8(..10);
        self.growth += if matches!(choice, 0 | 7..) { len.max(24) } else { 20 };
        match choice {
            0 => self.call(&helper::SKB_CHANGE_HEAD, &[(2, len), (3, none)]),
            // When a test run's packet outgrows its headroom, Linux makes up a transport header, and
            // refuses to cut the packet before that.
            1 if self.growth > 80 && (0..self.growth).contains(&len) => {}
            1 => self.call(&helper::SKB_CHANGE_TAIL, &[(2, len), (3, none)]),
            2 => {
                let protocol = self.pick(&[0x0800_u16, 0x86dd, 0x86dd, 0x0806]).to_be();
                self.call(&helper::SKB_CHANGE_PROTO, &[(2, protocol.into()), (3, none)]);
            }
            3 | 4 => {
                let (protocol, tci) = (self.pick(&[0x8100_u16, 0x88a8, 7]).to_be(), self.word());
                self.call(&helper::SKB_VLAN_PUSH, &[(2, protocol.into()), (3, tci)]);
            }
            5 | 6 => self.call(&helper::SKB_VLAN_POP, &[]),
            _ => {
                let (usual, sign): (&[i64], _) = match self.rng.bool() {
                    true => (&[0, 1, 2, 4, 2 | 8, 4 | 16, 2 | 16 | 64 | 14 << 56], 1),
                    false => (&[0, 0, 1, 32, 128, 256], -1),
                };
                let (flags, mode) =
                    (self.flags(usual, &[1, 2, 3, 4, 6, 7, 8, 30, 60]), self.flags(&[0, 1], &[1]));
                let len = if self.rng.bool() { len } else { self.pick(&[8, 20, 24]) };
                self.call(&helper::SKB_ADJUST_ROOM, &[(2, sign * len), (3, mode), (4, flags)]);
            }
        }
    }

    fn change_fields(&mut self) {
        let (word, small) = (self.word(), self.rng.i64(0..5));
        match self.rng.u8(..12) {
            0 => self.call(&helper::SKB_CHANGE_TYPE, &[(2, small)]),
            1 => {
                self.call(&helper::SKB_SET_TSTAMP, &[(2, word), (3, small)]);
                self.read_field(sk_buff::TSTAMP, 8);
                self.read_field(sk_buff::TSTAMP_TYPE, 1);
            }
            2 => {
                self.call(&helper::CSUM_LEVEL, &[(2, small)]);
                self.call(&helper::CSUM_LEVEL, &[(2, 0)]);
                self.call(&helper::CSUM_UPDATE, &[(2, word)]);
            }
            3 => {
                // Linux's own hash has a secret seed, so it must not be left in the context.
                self.call(&helper::GET_HASH_RECALC, &[]);
                let helper = self.pick(&[&helper::SET_HASH, &helper::SET_HASH_INVALID]);
                self.call(helper, &[(2, word)]);
            }
            4 => {
                let (helper, flags) = (
                    self.pick(&[&helper::REDIRECT, &helper::REDIRECT_PEER]),
                    self.flags(&[0], &[0, 9]),
                );
                self.call(helper, &[(1, small), (2, flags)]);
            }
            5 => {
                let (len, flags) = (self.pick(&[0, 8, 20, 24]), self.flags(&[0], &[9]));
                self.buffer(2, len);
                self.call(&helper::REDIRECT_NEIGH, &[(1, small), (4, flags)]);
            }
            6 => {
                let flags = self.flags(&[0, 1], &[9]);
                self.call(&helper::CLONE_REDIRECT, &[(2, small.min(1)), (3, flags)]);
            }
            7 | 8 => self.use_tunnel(),
            _ => {
                let short = [sk_buff::QUEUE_MAPPING, sk_buff::TC_INDEX, sk_buff::TC_CLASSID];
                let offset = self.pick(
                    &[&short[..], &[sk_buff::MARK, sk_buff::PRIORITY, sk_buff::CB + 8]].concat(),
                );
                self.step = format!("a store to field {offset}:");
                for word in [self.word(), word] {
                    self.number(1, word);
                    self.asm.store(4, CONTEXT, offset as i16, Reg(1));
                }
                let size = self.pick(&[1, 2, 4]);
                // By accident, Linux gives the low half of a 16-bit field for its high half too.
                let parts = if size == 2 && short.contains(&offset) { 1 } else { 4 / size };
                let part = size * self.rng.u32(..parts);
                self.read_field(offset + part, size);
            }
        }
    }

    fn use_tunnel(&mut self) {
        let sizes = [44, 44, 28, 24, 22, 8, 12];
        let (len, flags) = (self.pick(&sizes), self.flags(&[0, 1, 2, 4 | 8, 16], &[0, 9]));
        self.buffer(2, len);
        self.call(&helper::SKB_SET_TUNNEL_KEY, &[(4, flags)]);
        if self.rng.bool() {
            let len = self.pick(&[4, 8, 6, 252, 256]);
            self.buffer(2, len);
            self.call(&helper::SKB_SET_TUNNEL_OPT, &[]);
        }
        let (len, flags) = (self.pick(&sizes), self.flags(&[flags & 1, flags & 1 | 16], &[0, 9]));
        for (helper, len) in
            [(&helper::SKB_GET_TUNNEL_KEY, len), (&helper::SKB_GET_TUNNEL_OPT, self.pick(&[4, 12]))]
        {
            self.buffer(2, len);
            self.call(helper, &[(4, flags)]);
            self.note_buffer(len);
        }
    }
}

/// The program, and the name of each word of its log.
fn program(seed: u64) -> (LinkedProgram, Vec<String>) {
    let (asm, rng) = (Assembler::default(), Rng::with_seed(seed));
    let mut writer =
        Writer { asm, rng, names: vec![String::new()], step: String::new(), growth: 0 };
    writer.asm.mov(CONTEXT, Reg(1));
    writer.asm.load_pseudo(LOG, LOAD_MAP_VALUE, 0, 0);
    (0..writer.rng.u8(1..10)).for_each(|_| writer.step());
    let code = writer.pick(&[-1, 0, 2, 7, 99]);
    writer.asm.mov(0, Imm(code));
    writer.asm.exit();
    let insns = writer.asm.finish();
    let main =
        Function { name: "main".into(), start: 0, len: insns.len(), global: false, type_id: None };
    let kind = ProgramKind::Skb { program_type: &TC, egress: false };
    (LinkedProgram { insns, functions: vec![main], kind, ..LinkedProgram::default() }, writer.names)
}

/// Each has a whole IP header, without which Linux runs none.
fn packets(seed: u64) -> Vec<Vec<u8>> {
    let mut rng = Rng::with_seed(!seed);
    let types: [&[u16]; 7] = [
        &[0x0800],
        &[0x0800],
        &[0x86dd],
        &[0x86dd],
        &[0x8100, 0x0800],
        &[0x88a8, 0x8100, 0x86dd],
        &[40],
    ];
    let packet = |types: &&[u16]| {
        let len = if rng.u8(..8) == 0 { rng.usize(3600..4000) } else { rng.usize(54..160) };
        let mut packet: Vec<_> =
            (0..len).map(|_| [0, 0, 0xff, rng.u8(..), rng.u8(..)][rng.usize(..5)]).collect();
        for (at, ether_type) in (12..).step_by(4).zip(*types) {
            packet[at..at + 2].copy_from_slice(&ether_type.to_be_bytes());
        }
        packet
    };
    types.iter().map(packet).collect()
}

fn words(log: &[u8]) -> Vec<u64> {
    log.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect()
}

fn run(arena: &Arc<Arena>, seed: u64, backend: Backend, owner: Owner) -> Vec<Outcome> {
    let environment = Environment::new(Arc::clone(arena), 1);
    let log = Definition {
        kind: MapType::ARRAY,
        key_size: 4,
        value_size: LOG_BYTES,
        max_entries: 1,
        ..Definition::default()
    };
    let log = Arc::new(Map::new(arena, log, 1).unwrap());
    environment.add_map(Ok(Arc::clone(&log)));
    let (environment, options) = (Arc::new(environment), Options { backend, ..Options::default() });
    let program = Program::load(program(seed).0, Arc::clone(&environment), options).unwrap();
    let mut cpu = Cpu::new(&environment, 0).unwrap();
    (cpu.skb.owner, cpu.skb.egress) = (owner, Some(seed.is_multiple_of(2)));
    let run = |packet: &Vec<u8>| {
        // The next frame's bytes must survive.
        let room = Frame::room_for_skb(packet.len() as u32);
        let buffer = Block::new(arena, u64::from(room) + 16).unwrap();
        let (head, data) = (buffer.start() + 8, buffer.start() + 8 + Frame::HEADROOM);
        [head - 8, head + room].into_iter().for_each(|guard| arena.store(guard, 8, seed | 1));
        arena.write(data, packet);
        let mut frames = [Frame { head, ..Frame::new(data, packet.len() as u32, 0) }];
        match backend {
            Backend::Interpreter => program.audit(&mut cpu, &mut frames),
            _ => program.run(&mut cpu, &mut frames),
        }
        assert_eq!(cpu.faults.first().map(|fault| program.describe(fault)), None, "seed {seed}");
        assert_eq!([head - 8, head + room].map(|guard| arena.load(guard, 8)), [seed | 1; 2]);
        let mut bytes = vec![0; frames[0].size() as usize];
        arena.read(frames[0].data, &mut bytes);
        (cpu.skb.verdicts[0].code, bytes, words(&log.read(&[0; 4]).unwrap()))
    };
    packets(seed).iter().map(run).collect()
}

fn run_in_linux(seed: u64) -> xdplane_kernel::Result<Vec<Outcome>> {
    let log = MapSpec {
        kind: MapType::ARRAY,
        key_size: 4,
        value_size: LOG_BYTES,
        max_entries: 1,
        ..MapSpec::default()
    };
    let mut loaded = Loaded::from_linked(&[program(seed).0], &[log], Default::default())?;
    let mut batch = loaded.batch()?;
    let run = |packet: &Vec<u8>| {
        let (code, bytes) = batch.run(packet, 0).map(|run| (run.code as i32, run.data.to_vec()))?;
        Ok((code, bytes, words(&batch.loaded().map(0)?.entries()?[0].1)))
    };
    packets(seed).iter().map(run).collect()
}

/// Says where the first difference is.
fn difference(seed: u64, found: &[Outcome], wanted: &[Outcome]) -> Option<String> {
    let (index, (found, wanted)) =
        found.iter().zip(wanted).enumerate().find(|(_, (a, b))| a != b)?;
    let names = program(seed).1;
    let what = match found.2.iter().zip(&wanted.2).position(|(a, b)| a != b) {
        Some(at) => format!("{} is {:#x}, not {:#x}", names[at], found.2[at], wanted.2[at]),
        None if found.0 != wanted.0 => format!("the code is {}, not {}", found.0, wanted.0),
        None => format!(
            "the bytes differ from {:?} on",
            found.1.iter().zip(&wanted.1).position(|(a, b)| a != b)
        ),
    };
    let steps = names.iter().filter_map(|name| name.strip_prefix("the linear length after "));
    Some(format!(
        "seed {seed}, packet {index}: {what}, in: {}",
        steps.collect::<Vec<_>>().join("; ")
    ))
}

#[test]
fn skb_helpers_agree_in_both_backends_on_a_live_host() {
    let arena = Arena::new().unwrap();
    for seed in xdplane_testkit::seeds(0..300) {
        let [jit, reference] =
            [Backend::Jit, Backend::Interpreter].map(|it| run(&arena, seed, it, Owner::Flow));
        assert_eq!(difference(seed, &jit, &reference), None);
    }
}

#[test]
fn skb_helpers_agree_with_linux() {
    if let Err(error) = xdplane_kernel::probe() {
        return xdplane_testkit::skip(&error.to_string()).unwrap_or(());
    }
    // A clone is really sent, so only a private loopback may be there to take it.
    let Some(namespace) = Namespace::new() else { return };
    let arena = Arena::new().unwrap();
    let differences = |seed| {
        let linux = run_in_linux(seed).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let backends = [Backend::Interpreter, Backend::Jit].into_iter();
        backends
            .map(|backend| run(&arena, seed, backend, Owner::TestRun))
            .find_map(|ours| difference(seed, &ours, &linux))
    };
    let all: Vec<_> =
        namespace.run(|| xdplane_testkit::seeds(0..500).filter_map(differences).take(20).collect());
    assert!(all.is_empty(), "{}", all.join("\n"));
}
