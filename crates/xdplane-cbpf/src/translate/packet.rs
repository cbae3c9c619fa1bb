//! How a translated program reads the packet in each kind of context.

use xdplane_abi::asm::{Assembler, Imm, Label, Reg};
use xdplane_abi::helper;
use xdplane_abi::opcode::alu::{ADD, END, LSH, OR, RSH, SUB};
use xdplane_abi::opcode::jump::{JEQ, JGE, JGT, JLT, JNE};
use xdplane_abi::opcode::{FRAME_POINTER, FROM_REGISTER, class};
use xdplane_abi::program_type::layout::{sk_buff, xdp_md};

use super::{CONTEXT, X};
use crate::classic::Field;

pub const DATA: u8 = 2;
pub const DATA_END: u8 = 3;

/// The stack slots to which a helper copies, and through which an index passes.
const BUFFER: i16 = -8;
const INDEX: i16 = -12;

/// Linux proves no access through a packet pointer that ends beyond this.
const REACH: u32 = 0xffff;

/// Where a VLAN tag lies in a frame.
const TAG_START: u32 = 12;
const TAG_LEN: u32 = 4;

/// What the function's argument is. A socket buffer's frame is seen as it was on the wire, with any
/// VLAN tag that Linux holds beside its bytes.
#[derive(Clone, Copy)]
pub enum Context<'a> {
    /// A `struct xdp_md`. Only the first 65,535 bytes of a frame can be read.
    Xdp {
        /// The frame may span several buffers. The code then needs Linux 5.18.
        frags: bool,
    },
    /// The `struct __sk_buff` of a tc program.
    Skb,
    /// The `struct __sk_buff` of a socket filter, which has no packet pointers.
    Socket,
    /// Anything else. The code that these two write gets the argument in r1, and may change r0 to
    /// r5.
    Custom {
        /// Puts the packet's length into r0.
        length: &'a dyn Fn(&mut Assembler),
        /// Has the arguments and the result of `bpf_xdp_load_bytes`.
        load_bytes: &'a dyn Fn(&mut Assembler),
    },
}

impl Context<'_> {
    pub(super) fn has_pointers(self) -> bool {
        matches!(self, Self::Xdp { .. } | Self::Skb)
    }

    pub(super) fn has_fragments(self) -> bool {
        !matches!(self, Self::Xdp { frags: false })
    }

    fn is_skb(self) -> bool {
        matches!(self, Self::Skb | Self::Socket)
    }

    pub(super) fn load_pointers(self, asm: &mut Assembler) {
        let [data, data_end] = match self.is_skb() {
            true => [sk_buff::DATA, sk_buff::DATA_END],
            false => [xdp_md::DATA, xdp_md::DATA_END],
        };
        asm.load(4, DATA, CONTEXT, data as i16);
        asm.load(4, DATA_END, CONTEXT, data_end as i16);
    }

    /// The label to which a frame goes if its tag is not among its bytes.
    pub(super) fn branch_if_tagged(self, asm: &mut Assembler) -> Option<Label> {
        self.is_skb().then(|| asm.label()).inspect(|&tagged| {
            load_tag_len(asm, 0);
            asm.branch(JNE, 0, Imm(0), tagged);
        })
    }

    /// Puts the length on the wire into r0.
    pub(super) fn length(self, asm: &mut Assembler) {
        asm.mov(1, Reg(CONTEXT));
        match self {
            Self::Xdp { frags: true } => asm.call_helper(&helper::XDP_GET_BUFF_LEN),
            Self::Xdp { frags: false } => {
                self.load_pointers(asm);
                asm.mov(0, Reg(DATA_END));
                asm.alu(SUB, 0, Reg(DATA));
            }
            Self::Skb | Self::Socket => {
                asm.load(4, 0, CONTEXT, sk_buff::LEN as i16);
                load_tag_len(asm, 1);
                asm.alu(ADD, 0, Reg(1));
            }
            Self::Custom { length, .. } => length(asm),
        }
    }
}

/// Writes the loads of one copy of the program.
pub struct Access<'a> {
    context: Context<'a>,
    is_direct: bool,
    has_loops: bool,
    /// How many bytes earlier checks have shown to lie behind the packet pointer.
    pub proven: u32,
    /// Where a load goes that is out of range, once there is a load.
    pub past_end: Option<Label>,
}

impl<'a> Access<'a> {
    pub fn direct(context: Context<'a>, has_loops: bool) -> Self {
        Self { context, is_direct: true, has_loops, proven: 0, past_end: None }
    }

    pub fn by_helper(context: Context<'a>, asm: &mut Assembler) -> Self {
        asm.store(4, FRAME_POINTER, BUFFER, Imm(0));
        Self { is_direct: false, ..Self::direct(context, false) }
    }

    /// Returns whether the load can ever succeed.
    pub fn load(&mut self, asm: &mut Assembler, to: u8, field: Field) -> bool {
        let past_end = *self.past_end.get_or_insert_with(|| asm.label());
        let reach = if self.is_direct { REACH } else { i32::MAX as u32 };
        let Some(room) = reach.checked_sub(field.offset.saturating_add(field.size)) else {
            asm.jump(past_end);
            return false;
        };
        let (base, offset) = match self.is_direct {
            true => self.check(asm, field, room, past_end),
            false => self.copy(asm, field, room, past_end),
        };
        asm.load(field.size, to, base, offset);
        if field.size > 1 {
            to_big_endian(asm, to, field.size);
        }
        true
    }

    /// Returns the register and the offset at which the field lies. `room` is the greatest index.
    fn check(
        &mut self,
        asm: &mut Assembler,
        field: Field,
        room: u32,
        past_end: Label,
    ) -> (u8, i16) {
        let (end, pointer, index) = (field.offset + field.size, 4, 5);
        if let Ok(offset) = i16::try_from(field.offset)
            && end <= self.proven
            && !field.is_indexed
        {
            return (DATA, offset);
        }
        asm.mov(pointer, Reg(DATA));
        if field.is_indexed {
            if self.has_loops {
                // Each path through the rounds gives X another range. The stack hides that from
                // the verifier, which would otherwise follow every path to its end.
                asm.store(4, FRAME_POINTER, INDEX, Reg(X));
                asm.load(4, index, FRAME_POINTER, INDEX);
            } else {
                asm.mov(index, Reg(X));
            }
            asm.branch(JGT, index, Imm(room as i32), past_end);
            asm.alu(ADD, pointer, Reg(index));
        } else {
            self.proven = self.proven.max(end);
        }
        asm.alu(ADD, pointer, Imm(end as i32));
        asm.branch(JGT, pointer, Reg(DATA_END), past_end);
        (pointer, -(field.size as i16))
    }

    fn copy(&self, asm: &mut Assembler, field: Field, room: u32, past_end: Label) -> (u8, i16) {
        let Field { offset, size, is_indexed } = field;
        let load_offset = |asm: &mut Assembler, byte: u32| {
            asm.mov(2, Imm((offset + byte) as i32));
            if is_indexed {
                asm.alu(ADD, 2, Reg(X));
            }
        };
        if is_indexed {
            asm.branch(JGT, X, Imm(room as i32), past_end);
        }
        if !self.context.is_skb() || !is_indexed && offset + size <= TAG_START {
            load_offset(asm, 0);
            self.load_bytes(asm, BUFFER, size, past_end);
        } else if offset >= TAG_START + TAG_LEN {
            load_offset(asm, 0);
            load_tag_len(asm, 0);
            asm.alu(SUB, 2, Reg(0));
            self.load_bytes(asm, BUFFER, size, past_end);
        } else {
            for byte in 0..size {
                load_offset(asm, byte);
                self.byte_near_tag(asm, BUFFER + byte as i16, past_end);
            }
        }
        (FRAME_POINTER, BUFFER)
    }

    /// Copies the byte whose offset is in r2, from the tag or from either side of it.
    fn byte_near_tag(&self, asm: &mut Assembler, to: i16, past_end: Label) {
        let (in_buffer, done) = (asm.label(), asm.label());
        asm.load(4, 0, CONTEXT, sk_buff::VLAN_PRESENT as i16);
        asm.branch(JEQ, 0, Imm(0), in_buffer);
        asm.branch(JLT, 2, Imm(TAG_START as i32), in_buffer);
        asm.alu(SUB, 2, Imm(TAG_LEN as i32));
        asm.branch(JGE, 2, Imm(TAG_START as i32), in_buffer);
        // The tag's bytes, with the first as the lowest. The protocol is in network order already.
        asm.load(4, 0, CONTEXT, sk_buff::VLAN_TCI as i16);
        to_big_endian(asm, 0, 2);
        asm.alu(LSH, 0, Imm(16));
        asm.load(4, 1, CONTEXT, sk_buff::VLAN_PROTO as i16);
        asm.alu(OR, 0, Reg(1));
        asm.alu(SUB, 2, Imm((TAG_START - TAG_LEN) as i32));
        asm.alu(LSH, 2, Imm(3));
        asm.alu(RSH, 0, Reg(2));
        asm.store(1, FRAME_POINTER, to, Reg(0));
        asm.jump(done);
        asm.bind(in_buffer);
        self.load_bytes(asm, to, 1, past_end);
        asm.bind(done);
    }

    /// The offset is in r2.
    fn load_bytes(&self, asm: &mut Assembler, to: i16, size: u32, past_end: Label) {
        asm.mov(1, Reg(CONTEXT));
        asm.address(3, FRAME_POINTER, to);
        asm.mov(4, Imm(size as i32));
        match self.context {
            Context::Xdp { .. } => asm.call_helper(&helper::XDP_LOAD_BYTES),
            Context::Skb | Context::Socket => asm.call_helper(&helper::SKB_LOAD_BYTES),
            Context::Custom { load_bytes, .. } => load_bytes(asm),
        }
        asm.branch(JNE, 0, Imm(0), past_end);
    }
}

/// The bytes of the tag that Linux holds beside the frame: none or four.
fn load_tag_len(asm: &mut Assembler, to: u8) {
    asm.load(4, to, CONTEXT, sk_buff::VLAN_PRESENT as i16);
    asm.alu(LSH, to, Imm(TAG_LEN.ilog2() as i32));
}

fn to_big_endian(asm: &mut Assembler, register: u8, size: u32) {
    asm.raw(class::ALU32 | END | FROM_REGISTER, register, 0, 0, 8 * size as i32);
}
