//! Calls and instructions that are easiest to run as a few plain instructions.
//!
//! Written this way they need nothing from the analysis or the backends, and the JIT optimises
//! them together with the code around them.

use xdplane_abi::Errno;
use xdplane_abi::helper::{self, DynptrKind, Expansion, Helper};

use super::Operand::{Imm, Reg as R};
use super::{AluOp, Cond, FRAME_POINTER, MAY_GOTO_COUNT, MemOperand, Op, Operand, Pc, Reg, Test};
use crate::limits::{MAX_ROUNDS, MAX_SAMPLES, STACK_SIZE};
use crate::pointer::{self, dynptr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Macro {
    Helper(Expansion),
    MayGoto { target: Pc },
    DynptrWrite { helper: &'static Helper, on_skb: &'static Helper },
    LegacyLoad { index: Option<Reg>, offset: i32, size: u32 },
}

impl Macro {
    /// Whether it makes a loop that Linux lets run for longer than its verifier could follow.
    pub(super) fn is_open_loop(self) -> bool {
        use Expansion::{Drain, ForEach, IteratorNext, Loop};
        matches!(self, Self::Helper(Loop | ForEach | Drain | IteratorNext) | Self::MayGoto { .. })
    }
}

/// Appends instructions. Their jumps name indices in the same list.
pub(super) struct Emitter<'a>(pub &'a mut Vec<Op>);

/// The target of a forward jump that is yet to be landed.
const LATER: Pc = Pc::MAX;

/// `struct bpf_iter_num`, behind r1.
const CURRENT: MemOperand = MemOperand { base: 1, offset: 0, size: 4 };
const END: MemOperand = MemOperand { base: 1, offset: 4, size: 4 };
const BOTH: MemOperand = MemOperand { base: 1, offset: 0, size: 8 };

/// Where the functions for `bpf_loop` and its like keep their state.
const SUBJECT: Reg = 6;
const ROUNDS: Reg = 7;
const USER_DATA: Reg = 8;
const CALLBACK: Reg = 9;

/// Where a callback's key is, from the frame pointer of its caller.
const KEY: i64 = -(STACK_SIZE as i64);

impl Emitter<'_> {
    fn alu(&mut self, op: AluOp, dst: Reg, src: Operand) {
        self.0.push(Op::Alu { op, wide: true, dst, src });
    }

    fn mov(&mut self, dst: Reg, src: Operand) {
        self.alu(AluOp::Mov, dst, src);
    }

    fn branch(&mut self, left: Reg, cond: Cond, right: Operand, target: Pc) -> Pc {
        self.0.push(Op::Branch { test: Test { cond, wide: true, left, right }, target });
        self.0.len() - 1
    }

    fn jump(&mut self, target: Pc) -> Pc {
        self.0.push(Op::Jump { target });
        self.0.len() - 1
    }

    /// Makes earlier jumps go to the next instruction.
    fn land(&mut self, jumps: &[Pc]) {
        let here = self.0.len();
        jumps.iter().for_each(|&jump| self.0[jump].retarget(here));
    }

    /// The called program takes the place of the running function, so its verdict is returned.
    pub(super) fn tail_call(&mut self) {
        self.0.push(Op::Helper(&helper::TAIL_CALL));
        let not_taken = self.branch(0, Cond::Gt, Imm(u32::MAX.into()), LATER);
        self.0.push(Op::Exit);
        self.land(&[not_taken]);
    }

    /// Returns the jump that leaves the loop, for the caller to aim.
    pub(super) fn may_goto(&mut self) -> Pc {
        let leave = self.branch(MAY_GOTO_COUNT, Cond::Ge, Imm(MAX_ROUNDS), LATER);
        self.alu(AluOp::Add, MAY_GOTO_COUNT, Imm(1));
        leave
    }

    /// The context is in r6. A load from outside the packet makes the function return zero.
    pub(super) fn legacy_load(&mut self, index: Option<Reg>, offset: i32, size: u32) {
        self.mov(2, index.map_or(Imm(0), R));
        self.alu(AluOp::Add, 2, Imm(offset as u64));
        self.mov(1, R(6));
        self.mov(3, Imm(size.into()));
        self.0.push(Op::Helper(&helper::LEGACY_LOAD));
        let loaded = self.branch(0, Cond::Le, Imm(super::mask(8 * size)), LATER);
        self.mov(0, Imm(0));
        self.0.push(Op::Exit);
        self.land(&[loaded]);
    }

    /// Only a write to the packet or its metadata makes the packet's pointers stale. The analysis
    /// nearly always knows the dynptr's kind, and then only one call remains.
    pub(super) fn dynptr_write(&mut self, helper: &'static Helper, on_skb: &'static Helper) {
        let from = MemOperand { base: 1, offset: dynptr::KIND.start as i16, size: 1 };
        self.0.push(Op::Load { dst: 0, from, signed: false, ordered: false });
        let is_memory = self.branch(0, Cond::Ge, Imm(DynptrKind::Memory as u64), LATER);
        self.0.push(Op::Helper(on_skb));
        let done = self.jump(LATER);
        self.land(&[is_memory]);
        self.0.push(Op::Helper(helper));
        self.land(&[done]);
    }

    pub(super) fn iterator_new(&mut self) {
        self.0.push(Op::Store { to: BOTH, src: Imm(0), ordered: false });
        self.alu(AluOp::SignExtend(32), 2, R(2));
        self.alu(AluOp::SignExtend(32), 3, R(3));
        self.mov(0, Imm(Errno::EINVAL.negated()));
        let backwards = self.branch(2, Cond::SignedGt, R(3), LATER);
        self.mov(0, Imm(Errno::E2BIG.negated()));
        self.mov(4, R(3));
        self.alu(AluOp::Sub, 4, R(2));
        let too_long = self.branch(4, Cond::SignedGt, Imm(MAX_ROUNDS), LATER);
        self.alu(AluOp::Sub, 2, Imm(1));
        self.0.extend([
            Op::Store { to: CURRENT, src: R(2), ordered: false },
            Op::Store { to: END, src: R(3), ordered: false },
        ]);
        self.mov(0, Imm(0));
        self.land(&[backwards, too_long]);
    }

    pub(super) fn iterator_next(&mut self) {
        self.0.push(Op::Load { dst: 2, from: CURRENT, signed: true, ordered: false });
        self.0.push(Op::Load { dst: 3, from: END, signed: true, ordered: false });
        self.alu(AluOp::Add, 2, Imm(1));
        self.alu(AluOp::SignExtend(32), 2, R(2));
        self.mov(0, Imm(0));
        let finished = self.branch(2, Cond::SignedGe, R(3), LATER);
        self.0.push(Op::Store { to: CURRENT, src: R(2), ordered: false });
        self.mov(0, R(1));
        self.land(&[finished]);
    }

    pub(super) fn iterator_destroy(&mut self) {
        self.0.push(Op::Store { to: BOTH, src: Imm(0), ordered: false });
    }

    /// A whole function that does what `bpf_loop` does, for one of `callbacks`.
    pub(super) fn loop_function(&mut self, callbacks: &[usize]) {
        self.alu(AluOp::Truncate(32), 1, Imm(0));
        let bad_flags = self.start_rounds();
        self.mov(0, Imm(Errno::E2BIG.negated()));
        let too_many = self.branch(SUBJECT, Cond::Gt, Imm(MAX_ROUNDS), LATER);
        let finished = self.branch(ROUNDS, Cond::Ge, R(SUBJECT), LATER);
        self.mov(1, R(ROUNDS));
        self.mov(2, R(USER_DATA));
        self.finish_round(callbacks, finished, finished);
        self.land(&[bad_flags, too_many]);
        self.0.push(Op::Exit);
    }

    /// A whole function that does what `bpf_for_each_map_elem` does, for one of `callbacks`.
    pub(super) fn for_each_function(&mut self, callbacks: &[usize]) {
        const CURSOR: i64 = -4;
        let bad_flags = self.start_rounds();
        let top = self.0.len();
        let arguments = |this: &mut Self| {
            this.mov(1, R(SUBJECT));
            this.on_stack(2, KEY);
        };
        arguments(self);
        self.on_stack(3, CURSOR);
        self.0.push(Op::Helper(&helper::NEXT_ENTRY));
        let finished = self.branch(0, Cond::Eq, Imm(0), LATER);
        arguments(self);
        self.mov(3, R(0));
        self.mov(4, R(USER_DATA));
        self.finish_round(callbacks, top, finished);
        self.land(&[bad_flags]);
        self.0.push(Op::Exit);
    }

    /// A whole function that does what `bpf_user_ringbuf_drain` does, for one of `callbacks`.
    pub(super) fn drain_function(&mut self, callbacks: &[usize]) {
        const WAKE_UP_FLAGS: u64 = 3;
        const SAMPLE: i64 = -(dynptr::BYTES as i64);
        self.alu(AluOp::And, 4, Imm(!WAKE_UP_FLAGS));
        let bad_flags = self.start_rounds();
        self.0.push(Op::Helper(&helper::START_DRAIN));
        let not_started = self.branch(0, Cond::Ne, Imm(1), LATER);
        let top = self.branch(ROUNDS, Cond::Ge, Imm(MAX_SAMPLES), LATER);
        self.mov(1, R(SUBJECT));
        self.on_stack(2, SAMPLE);
        self.0.push(Op::Helper(&helper::NEXT_SAMPLE));
        let finished = self.branch(0, Cond::Eq, Imm(0), LATER);
        self.on_stack(1, SAMPLE);
        self.mov(2, R(USER_DATA));
        self.finish_round(callbacks, top, finished);
        self.land(&[top]);
        self.mov(1, R(SUBJECT));
        self.0.push(Op::Helper(&helper::END_DRAIN));
        self.mov(0, R(ROUNDS));
        self.land(&[bad_flags, not_started]);
        self.0.push(Op::Exit);
    }

    /// A whole function that calls `function` with the map, the key and the value of a timer.
    pub(super) fn timer_function(&mut self, function: usize, home: u32, is_inner: bool) {
        let mut missing = Vec::new();
        self.0.push(Op::MapHandle { dst: SUBJECT, map: home });
        if is_inner {
            self.mov(1, R(SUBJECT));
            self.0.push(Op::Helper(&helper::EXPIRED_MAP));
            missing.push(self.branch(0, Cond::Eq, Imm(0), LATER));
            self.mov(SUBJECT, R(0));
        }
        self.mov(1, R(SUBJECT));
        self.on_stack(2, KEY);
        self.0.push(Op::Helper(&helper::EXPIRED_ENTRY));
        missing.push(self.branch(0, Cond::Eq, Imm(0), LATER));
        self.mov(1, R(SUBJECT));
        self.on_stack(2, KEY);
        self.mov(3, R(0));
        self.0.push(Op::Call { function });
        self.land(&missing);
        self.mov(0, Imm(0));
        self.0.push(Op::Exit);
    }

    fn on_stack(&mut self, dst: Reg, offset: i64) {
        self.mov(dst, R(FRAME_POINTER));
        self.alu(AluOp::Add, dst, Imm(offset as u64));
    }

    /// Puts the arguments aside. Returns the jump that is taken if there are flags.
    fn start_rounds(&mut self) -> Pc {
        self.mov(SUBJECT, R(1));
        self.mov(CALLBACK, R(2));
        self.mov(USER_DATA, R(3));
        self.mov(0, Imm(Errno::EINVAL.negated()));
        self.branch(4, Cond::Ne, Imm(0), LATER)
    }

    /// Calls the callback, and goes back to `top` if it returns zero. The analysis knows which
    /// callback it is nearly always, and then the comparisons vanish.
    fn finish_round(&mut self, callbacks: &[usize], top: Pc, finished: Pc) {
        let mut called = Vec::new();
        for &function in callbacks {
            let other = self.branch(CALLBACK, Cond::Ne, Imm(pointer::function(function)), LATER);
            self.0.push(Op::Call { function });
            called.push(self.jump(LATER));
            self.land(&[other]);
        }
        self.0.push(Op::Helper(&helper::BAD_CALLBACK));
        self.land(&called);
        self.alu(AluOp::Add, ROUNDS, Imm(1));
        self.branch(0, Cond::Eq, Imm(0), top);
        self.land(&[finished]);
        self.mov(0, R(ROUNDS));
    }
}
