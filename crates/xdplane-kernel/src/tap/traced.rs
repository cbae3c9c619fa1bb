//! A tap on another tool's program, through fentry and fexit.
//!
//! These get the kernel's own `xdp_buff` or `sk_buff`, as a plain number if the program declares
//! its context as `void *`. So every field is read with `bpf_probe_read_kernel`, at the offset that
//! the kernel's BTF gives. That reaches only the linear part of a packet.

use xdplane_abi::asm::{Assembler, Imm, Reg};
use xdplane_abi::opcode::FRAME_POINTER;
use xdplane_abi::opcode::alu::{ADD, AND, MOV, RSH, SUB};
use xdplane_abi::opcode::jump::{JEQ, JGE, JGT, JNE};
use xdplane_abi::program_type::LoadType;
use xdplane_abi::{Hook, Insn, helper};
use xdplane_cbpf::Context;
use xdplane_object::btf::Btf;
use xdplane_object::chain::load_verdict_field;

use super::code::{CONTEXT, Code, OWN_STACK, STASH, record};
use super::{Tap, TapLink, TapPlace, load};
use crate::host::vmlinux;
use crate::sys::{self, ProgramRequest};
use crate::{Errno, Error, ProgramHandle, Result};

const FENTRY: LoadType = LoadType { number: 26, attach_type: 24, flags: 0 };
const FEXIT: LoadType = LoadType { attach_type: 25, ..FENTRY };
/// `bpf_get_func_ret`, which the engine has no use for.
const GET_RESULT: i32 = 184;

/// What the program keeps on its stack about the packet.
mod stack {
    use super::OWN_STACK;

    /// The address of its first byte.
    pub const DATA: i16 = OWN_STACK - 8;
    pub const LINEAR_LEN: i16 = DATA - 8;
    /// Without the tag.
    pub const LEN: i16 = LINEAR_LEN - 8;
    pub const VLAN_PROTOCOL: i16 = LEN - 8;
    pub const VLAN_TCI: i16 = VLAN_PROTOCOL - 8;
    /// If it has a tag, its first 20 bytes as they were on the wire.
    pub const HEAD: i16 = VLAN_TCI - 24;
    /// Room for one field.
    pub const SCRATCH: i16 = HEAD - 8;
}

/// Where a VLAN tag lies in a frame.
const TAG: std::ops::Range<i16> = 12..16;

/// The register that holds the address of the kernel's structure.
const BUFFER: u8 = 9;

impl Tap {
    /// Copies the packets that a program on a hook sees.
    pub fn trace(&self, program: &ProgramHandle, hook: Hook, place: TapPlace) -> Result<TapLink> {
        let function = sys::main_function(&program.0);
        let function = function.map_err(|errno| Error::system("describe a program", errno))?;
        let function = function.ok_or_else(|| {
            let problem =
                "it was loaded without BTF, which fentry and fexit need; build it with -g";
            Error::Unsupported(problem.into())
        })?;
        let types = vmlinux::types().map_err(|why| Error::Unsupported(why.into()))?;
        let stash = self.stash()?;
        let start = || {
            let mut traced = Traced { code: Code::new(self, &stash), types, hook };
            traced.require_place(place.ifindex).map(|()| traced)
        };
        let (mut entry, mut exit) = (start()?, start()?);
        if self.options.after { &mut exit } else { &mut entry }.select()?;
        exit.emit(place);
        let attach = |name, traced: Traced<'_>, load_type| {
            let target = Some((&*program.0, function));
            let base = ProgramRequest { target, ..Default::default() };
            let loaded = load(name, traced.code.finish(), load_type, base)?;
            sys::attach_tracing(&loaded).map_err(|errno| Error::system("attach", errno))
        };
        // In this order a copy that is saved is also taken.
        let exit = attach("xdplane_fexit", exit, FEXIT).map_err(explain)?;
        let entry = (!self.options.after).then(|| attach("xdplane_fentry", entry, FENTRY));
        Ok(TapLink(entry.transpose().map_err(explain)?.into_iter().chain([exit]).collect()))
    }
}

fn explain(error: Error) -> Error {
    const NOT_SUPPORTED: Errno = Errno(524);
    match error.errno() {
        Some(errno @ (Errno::EPERM | Errno::EOPNOTSUPP | NOT_SUPPORTED)) => {
            let problem = format!("this kernel does not allow fentry and fexit on it: {errno}");
            Error::Unsupported(problem)
        }
        _ => error,
    }
}

struct Traced<'a> {
    code: Code<'a>,
    types: &'a Btf,
    hook: Hook,
}

impl Traced<'_> {
    /// One program may be on many interfaces, and on both tc hooks.
    fn require_place(&mut self, ifindex: Option<u32>) -> Result<()> {
        self.code.asm.load(8, BUFFER, CONTEXT, 0);
        if let Some(ifindex) = ifindex {
            if self.hook.is_tc() {
                self.read(BUFFER, "sk_buff", "dev")?;
            } else {
                self.read(BUFFER, "xdp_buff", "rxq")?;
                self.read(0, "xdp_rxq_info", "dev")?;
            }
            self.read(0, "net_device", "ifindex")?;
            self.code.require(JEQ, 0, ifindex as i32);
        }
        if self.hook.is_tc() {
            self.read(BUFFER, "sk_buff", "tc_at_ingress")?;
            self.code.require(JEQ, 0, (!self.hook.is_egress()).into());
        }
        Ok(())
    }

    fn select(&mut self) -> Result<()> {
        if self.hook.is_tc() { self.describe_skb() } else { self.describe_xdp() }?;
        self.code.asm.mov(1, Reg(CONTEXT));
        self.code.require_match(Context::Custom { length: &wire_len, load_bytes: &load_bytes })?;
        self.code.find_stash();
        if !self.hook.is_tc() {
            self.code.asm.load(8, BUFFER, CONTEXT, 0);
            self.read(BUFFER, "xdp_buff", "rxq")?;
            self.read(0, "xdp_rxq_info", "queue_index")?;
            self.code.asm.store(4, STASH, record::QUEUE, Reg(0));
        }
        let fields = [
            (stack::LEN, record::LEN),
            (stack::VLAN_PROTOCOL, record::VLAN_PROTOCOL),
            (stack::VLAN_TCI, record::VLAN_TCI),
        ];
        for (from, to) in fields {
            self.code.asm.load(4, 1, FRAME_POINTER, from);
            self.code.asm.store(4, STASH, to, Reg(1));
        }
        self.code.asm.load(4, 2, FRAME_POINTER, stack::LINEAR_LEN);
        self.code.save(2, |asm| {
            asm.address(1, STASH, record::DATA);
            asm.load(8, 3, FRAME_POINTER, stack::DATA);
            asm.call_helper(&helper::PROBE_READ_KERNEL);
        });
        Ok(())
    }

    fn describe_xdp(&mut self) -> Result<()> {
        const HAS_FRAGMENTS: i32 = 1;
        const CACHE_LINE: u32 = 64;
        self.read(BUFFER, "xdp_buff", "data")?;
        self.code.asm.store(8, FRAME_POINTER, stack::DATA, Reg(0));
        self.code.asm.mov(8, Reg(0));
        self.read(BUFFER, "xdp_buff", "data_end")?;
        self.code.asm.alu(SUB, 0, Reg(8));
        self.code.asm.mov(8, Reg(0));
        self.keep(stack::LINEAR_LEN, 8);
        // The length of the fragments is in a structure at the end of the first buffer.
        let (linear, shared) = (self.code.asm.label(), "skb_shared_info");
        let size = self.types.find_struct(shared).and_then(|id| self.types.size_of(id));
        let size = size.ok_or_else(|| lacks(shared, "its size"))?.next_multiple_of(CACHE_LINE);
        self.read(BUFFER, "xdp_buff", "flags")?;
        self.code.asm.alu(AND, 0, Imm(HAS_FRAGMENTS));
        self.code.asm.branch(JEQ, 0, Imm(0), linear);
        self.read(BUFFER, "xdp_buff", "frame_sz")?;
        self.code.asm.address(7, 0, -(size as i16));
        self.read(BUFFER, "xdp_buff", "data_hard_start")?;
        self.code.asm.alu(ADD, 0, Reg(7));
        self.read(0, shared, "xdp_frags_size")?;
        self.code.asm.alu(ADD, 8, Reg(0));
        self.code.asm.bind(linear);
        self.keep(stack::LEN, 8);
        self.code.asm.mov(0, Imm(0));
        self.keep(stack::VLAN_PROTOCOL, 0);
        self.keep(stack::VLAN_TCI, 0);
        Ok(())
    }

    fn describe_skb(&mut self) -> Result<()> {
        self.read(BUFFER, "sk_buff", "data")?;
        self.code.asm.store(8, FRAME_POINTER, stack::DATA, Reg(0));
        self.read(BUFFER, "sk_buff", "len")?;
        self.keep(stack::LEN, 0);
        self.code.asm.mov(8, Reg(0));
        self.read(BUFFER, "sk_buff", "data_len")?;
        self.code.asm.alu(SUB, 8, Reg(0));
        self.keep(stack::LINEAR_LEN, 8);
        self.read(BUFFER, "sk_buff", "vlan_tci")?;
        self.keep(stack::VLAN_TCI, 0);
        // From Linux 6.2 on, the protocol is zero if there is no tag.
        let untagged = self.code.asm.label();
        if self.read(BUFFER, "sk_buff", "vlan_present").is_ok() {
            self.code.asm.branch(JEQ, 0, Imm(0), untagged);
        }
        self.read(BUFFER, "sk_buff", "vlan_proto")?;
        self.code.asm.bind(untagged);
        self.keep(stack::VLAN_PROTOCOL, 0);
        self.code.asm.unless(JEQ, 0, Imm(0), |asm| {
            asm.store(2, FRAME_POINTER, stack::HEAD + TAG.start, Reg(0));
            asm.load(4, 0, FRAME_POINTER, stack::VLAN_TCI);
            asm.store(1, FRAME_POINTER, stack::HEAD + TAG.start + 3, Reg(0));
            asm.alu(RSH, 0, Imm(8));
            asm.store(1, FRAME_POINTER, stack::HEAD + TAG.start + 2, Reg(0));
            for (from, to, len) in [(0, 0, TAG.start), (TAG.start, TAG.end, 4)] {
                asm.address(1, FRAME_POINTER, stack::HEAD + to);
                asm.mov(2, Imm(len.into()));
                asm.load(8, 3, FRAME_POINTER, stack::DATA);
                asm.alu(ADD, 3, Imm(from.into()));
                asm.call_helper(&helper::PROBE_READ_KERNEL);
            }
        });
        Ok(())
    }

    fn emit(&mut self, place: TapPlace) {
        self.code.find_stash();
        self.code.take_saved();
        let asm = &mut self.code.asm;
        asm.mov(1, Reg(CONTEXT));
        asm.address(2, FRAME_POINTER, stack::SCRATCH);
        asm.raw(Insn::CALL, 0, 0, 0, GET_RESULT);
        asm.load(8, 0, FRAME_POINTER, stack::SCRATCH);
        asm.alu32(MOV, 0, Reg(0));
        asm.store(4, STASH, record::CODE, Reg(0));
        load_verdict_field(asm, 2, 0, self.hook);
        asm.mov(1, Imm(place.verdicts.into()));
        asm.alu(RSH, 1, Reg(2));
        asm.alu(AND, 1, Imm(1));
        self.code.require(JNE, 1, 0);
        self.code.emit(place.source);
    }

    fn keep(&mut self, field: i16, register: u8) {
        self.code.asm.store(4, FRAME_POINTER, field, Reg(register));
    }

    /// Puts into r0 a field of the structure whose address is in `base`. After an error it has
    /// added no code.
    fn read(&mut self, base: u8, structure: &str, name: &str) -> Result<()> {
        let field = self.types.find_struct(structure).and_then(|id| self.types.field(id, name));
        let field = field.ok_or_else(|| lacks(structure, name))?;
        let size = match field.bitfield_size {
            0 => self.types.size_of(field.type_id).ok_or_else(|| lacks(structure, name))?,
            _ => 1,
        };
        let asm = &mut self.code.asm;
        asm.address(3, base, (field.bit_offset / 8) as i16);
        asm.store(8, FRAME_POINTER, stack::SCRATCH, Imm(0));
        asm.address(1, FRAME_POINTER, stack::SCRATCH);
        asm.mov(2, Imm(size as i32));
        asm.call_helper(&helper::PROBE_READ_KERNEL);
        asm.load(size, 0, FRAME_POINTER, stack::SCRATCH);
        if field.bitfield_size > 0 {
            asm.alu(RSH, 0, Imm((field.bit_offset % 8) as i32));
            asm.alu(AND, 0, Imm((1 << field.bitfield_size) - 1));
        }
        Ok(())
    }
}

/// Puts the length on the wire into r0.
fn wire_len(asm: &mut Assembler) {
    asm.load(4, 0, FRAME_POINTER, stack::LEN);
    asm.load(4, 1, FRAME_POINTER, stack::VLAN_PROTOCOL);
    asm.unless(JEQ, 1, Imm(0), |asm| asm.alu(ADD, 0, Imm(TAG.len() as i32)));
}

/// As `bpf_xdp_load_bytes`, for up to four bytes of the frame as it was on the wire.
fn load_bytes(asm: &mut Assembler) {
    let [after_tag, in_packet, read, done] = [(); 4].map(|()| asm.label());
    asm.mov(1, Reg(3));
    asm.load(4, 0, FRAME_POINTER, stack::VLAN_PROTOCOL);
    asm.branch(JEQ, 0, Imm(0), in_packet);
    asm.branch(JGE, 2, Imm(TAG.end.into()), after_tag);
    asm.address(3, FRAME_POINTER, stack::HEAD);
    asm.alu(ADD, 3, Reg(2));
    asm.jump(read);
    asm.bind(after_tag);
    asm.alu(SUB, 2, Imm(TAG.len() as i32));
    asm.bind(in_packet);
    asm.load(8, 3, FRAME_POINTER, stack::DATA);
    asm.alu(ADD, 3, Reg(2));
    asm.alu(ADD, 2, Reg(4));
    asm.load(4, 5, FRAME_POINTER, stack::LINEAR_LEN);
    asm.mov(0, Imm(-Errno::EFAULT.0));
    asm.branch(JGT, 2, Reg(5), done);
    asm.bind(read);
    asm.mov(2, Reg(4));
    asm.call_helper(&helper::PROBE_READ_KERNEL);
    asm.bind(done);
}

fn lacks(structure: &str, name: &str) -> Error {
    Error::Unsupported(format!("this kernel's BTF lacks {name} of `struct {structure}`"))
}
