//! Carries the origins of bytes through a block, and notes where maps and the packet meet.

use std::collections::BTreeMap;

use xdplane_abi::Helper;
use xdplane_abi::helper::{Arg, DynptrKind, PacketBytes, Returns};
use xdplane_abi::map_type::Class;
use xdplane_abi::program_type::Buffer;
use xdplane_object::ByteRole;

use super::alu::{self, Word};
use super::origin::{Byte, Origin};
use super::{MapRef, Occurrence};
use crate::analysis::bytewise::{Fact, Facts, frame, on_stack, register};
use crate::analysis::{Access, Analysis, Pointer, Region, State, Value};
use crate::cfg::{BlockId, Exit};
use crate::isa::{AccessKind, AluOp, Cond, MemOperand, Op, Operand, Pc, Reg};
use crate::limits::{MAX_LINEAR_BYTES, STACK_SIZE};

/// A frame starts with two MAC addresses, which are no numbers.
const FIRST_NUMBER: i64 = 12;

/// One pass through one block.
pub(super) struct Flow<'a> {
    analysis: &'a Analysis<'a>,
    facts: Facts<Byte>,
    pc: Pc,
    /// Gets them once the facts have settled.
    occurrences: Option<&'a mut Vec<Occurrence>>,
    /// What bytes of values have met in this block, since a field may be copied a byte at a time.
    met: BTreeMap<(MapRef, i64), (Pc, Byte)>,
}

impl<'a> Flow<'a> {
    pub(super) fn through(
        analysis: &'a Analysis<'a>,
        id: BlockId,
        facts: Facts<Byte>,
        occurrences: Option<&'a mut Vec<Occurrence>>,
    ) -> Vec<(BlockId, Facts<Byte>)> {
        let mut flow = Self { analysis, facts, pc: 0, occurrences, met: BTreeMap::new() };
        let visit = |pc, op, state: &State| {
            flow.pc = pc;
            flow.instruction(op, state);
        };
        let Some(state) = analysis.walk(id, visit) else { return Vec::new() };
        let block = &analysis.graph.blocks[id];
        flow.pc = block.body.end;
        match block.exit {
            Exit::Branch(test, _) => {
                let sides = [Operand::Reg(test.left), test.right].map(|it| flow.word(&state, it));
                let is_raw = sides.iter().any(|word| word[0].role(&word[1]) == ByteRole::Forward);
                // Which of two numbers is greater means nothing while one is in network order.
                if !is_raw || matches!(test.cond, Cond::Eq | Cond::Ne) {
                    flow.compare(&sides[0], &sides[1], test.wide);
                }
            }
            Exit::Call(_) => flow.facts.fill(frame(state.depth() + 1), Byte::Zero),
            _ => {}
        }
        flow.flush();
        analysis.followers(id, state).map(|to| (to, flow.facts.clone())).collect()
    }

    fn instruction(&mut self, op: Op, state: &State) {
        let whole = |origin| std::array::from_fn(|at| Byte::of((at == 0).then_some(origin)));
        let (dst, word) = match op {
            Op::Alu { op, wide, dst, src } => (dst, self.alu(state, op, wide, dst, src)),
            Op::MapHandle { dst, map } => (dst, whole(Origin::Handle(MapRef::outer(map)))),
            Op::Global { dst, map, .. } => (dst, whole(Origin::Pointer(MapRef::outer(map)))),
            Op::Load { dst, from, signed, .. } => {
                let mut bytes = self.read(state, from).into_iter();
                let rest = if signed { Byte::Other } else { Byte::Zero };
                (dst, std::array::from_fn(|_| bytes.next().unwrap_or_else(|| rest.clone())))
            }
            Op::Store { to, src, .. } => {
                return self.write(state, to, &self.word(state, src)[..to.size as usize]);
            }
            Op::Atomic { op, src, .. } if let Some(dst) = op.result(src) => {
                (dst, alu::constant(!0))
            }
            Op::Helper(helper) => (0, self.call(helper, state)),
            Op::Unsupported { dst, .. } => (dst, alu::constant(!0)),
            _ => return,
        };
        register(dst, state.depth()).zip(word).for_each(|(at, byte)| self.facts.set(at, byte));
    }

    fn alu(&mut self, state: &State, op: AluOp, wide: bool, dst: Reg, src: Operand) -> Word {
        let [left, right] = [Operand::Reg(dst), src].map(|it| self.word(state, it));
        match (op, state.reg(dst), state.operand(src)) {
            (AluOp::Add | AluOp::Sub, Value::Pointer(_), Value::Scalar(_)) => return left,
            (AluOp::Add, Value::Scalar(_), Value::Pointer(_)) => return right,
            // A mask from a map is in the order of what it masks.
            (AluOp::And, ..) => self.compare(&left, &right, wide),
            _ => {}
        }
        alu::result(op, wide, &left, &right, state.operand(src).constant())
    }

    fn call(&mut self, helper: &Helper, state: &State) -> Word {
        let maps =
            helper.map_register().map_or(Vec::new(), |reg| self.maps(state, reg, Origin::Handle));
        let offset = match helper.packet_bytes {
            PacketBytes::Range => Some(2),
            PacketBytes::Dynptr(reg) if state.has_packet_dynptr(helper) => Some(reg),
            _ => None,
        };
        let start = offset.map_or(0, |reg| state.reg(reg).range().smax.min(1 << 16));
        let (copies, base) = (offset.is_some(), u32::MAX - self.pc as u32);
        let in_packet = |at: i64| self::in_packet(self.analysis, base, start + at, start + at);
        let packet: Vec<_> = match copies {
            true => (0..STACK_SIZE.into()).map(in_packet).collect(),
            false => Vec::new(),
        };
        let is_set =
            state.map_may_be(|it| it.class() == Class::Set, helper, self.analysis.resources);
        for access in state.helper_accesses(helper).into_iter().filter(|it| it.size != u32::MAX) {
            let place =
                MemOperand { base: access.reg, offset: 0, size: access.size.min(STACK_SIZE) };
            let arg = match helper.args[usize::from(access.reg) - 1] {
                // A peek into a Bloom filter reads the item, and leaves it as it is.
                Arg::ValueOut if is_set => Arg::Value,
                arg => arg,
            };
            match arg {
                Arg::Key | Arg::Value => {
                    let (pc, is_key, bytes) = (self.pc, arg == Arg::Key, self.read(state, place));
                    let occurrence =
                        |&map| Occurrence { map, is_key, start: 0, bytes: bytes.clone(), pc };
                    self.occurrences
                        .iter_mut()
                        .for_each(|all| all.extend(maps.iter().map(occurrence)));
                }
                Arg::Bytes if copies => {
                    self.pair(&self.read(state, place), &packet);
                }
                Arg::BytesOut if copies => {
                    self.write(state, place, &packet[..place.size as usize]);
                }
                _ if access.kind != AccessKind::Read => {
                    self.write(state, place, &vec![Byte::Other; place.size as usize]);
                }
                _ => {}
            }
        }
        let found = maps.into_iter().filter(|_| helper.returns == Returns::Value).map(|map| {
            let outer = self.analysis.resources.map(map.index).filter(|_| !map.is_inner);
            match outer.is_some_and(|outer| outer.definition().kind.holds_maps()) {
                true => Origin::Handle(MapRef { is_inner: true, ..map }),
                false => Origin::Pointer(map),
            }
        });
        let mut result = alu::constant(!0);
        result[0] = Byte::of(found);
        result
    }

    fn word(&self, state: &State, operand: Operand) -> Word {
        match operand {
            Operand::Imm(number) => alu::constant(number),
            Operand::Reg(reg) => {
                let start = register(reg, state.depth()).start;
                std::array::from_fn(|at| self.facts.get(start + at).clone())
            }
        }
    }

    /// The maps that a register can be this `sort` of reference to.
    fn maps(&self, state: &State, reg: Reg, structure: fn(MapRef) -> Origin) -> Vec<MapRef> {
        let origins = self.facts.get(register(reg, state.depth()).start).origins();
        let map = |origin| match origin {
            Origin::Pointer(map) | Origin::Handle(map) if structure(map) == origin => Some(map),
            _ => None,
        };
        origins.filter_map(map).collect()
    }

    fn read(&self, state: &State, from: MemOperand) -> Vec<Byte> {
        let size = from.size as usize;
        match state.access(from, AccessKind::Read) {
            // Of the places that an index can choose, the first and the last stand for all.
            Access::Slot(within) | Access::Stack { within, .. } if within.bytes.len() >= size => {
                let bytes = on_stack(&within);
                let both = bytes.clone().zip(bytes.end - size..bytes.end);
                both.map(|(first, last)| self.facts.get(first).join(self.facts.get(last))).collect()
            }
            _ => (0..size as i64).map(|at| self.identity(state, from, at)).collect(),
        }
    }

    /// Which byte of the packet or of a value this is. In an array, the first element's.
    fn identity(&self, state: &State, place: MemOperand, at: i64) -> Byte {
        let Value::Pointer(Pointer { region, offset, id, .. }) = state.reg(place.base) else {
            return Byte::Other;
        };
        let at = at + i64::from(place.offset);
        let [least, most] = [offset.smin, offset.smax].map(|offset| offset.saturating_add(at));
        match region {
            // Metadata, just before the packet, is in the host's order. An offset with no lower
            // bound is that of a header behind options whose length the analysis has lost.
            Region::Packet { .. } if !(-i64::from(MAX_LINEAR_BYTES)..0).contains(&offset.smin) => {
                in_packet(self.analysis, id.number, id.delta.wrapping_add(at), most)
            }
            Region::Slice(slice) if slice.backing.kind() == Some(DynptrKind::Packet) => {
                let furthest = slice.furthest().unwrap_or(i64::MAX).saturating_add(most);
                in_packet(self.analysis, id.number, id.delta.wrapping_add(at), furthest)
            }
            Region::Value { readable, writable, .. }
                if (0..readable.max(writable).into()).contains(&least) =>
            {
                let maps = self.maps(state, place.base, Origin::Pointer).into_iter();
                Byte::of(maps.map(|map| Origin::Value { map, at: least }))
            }
            _ => Byte::Other,
        }
    }

    fn write(&mut self, state: &State, to: MemOperand, bytes: &[Byte]) {
        match state.access(to, AccessKind::Write) {
            Access::Slot(slot) => {
                on_stack(&slot).zip(bytes).for_each(|(at, byte)| self.facts.set(at, byte.clone()));
            }
            // A loop over the words of an address writes each alike.
            Access::Stack { within, .. } => {
                for (at, byte) in on_stack(&within).zip(bytes.iter().cycle()) {
                    self.facts.set(at, self.facts.get(at).join(byte));
                }
            }
            _ if self.occurrences.is_some() => {
                let places = self.read(state, to);
                self.pair(bytes, &places);
                for (place, byte) in places.iter().zip(bytes) {
                    place.in_values().for_each(|place| self.meet(place, byte));
                }
            }
            _ => {}
        }
    }

    fn compare(&mut self, left: &Word, right: &Word, wide: bool) {
        let width = if wide { 8 } else { 4 };
        self.pair(&left[..width], right);
        self.pair(&right[..width], left);
    }

    /// Notes each byte from a value that stands beside one of the packet.
    fn pair(&mut self, values: &[Byte], packet: &[Byte]) {
        if self.occurrences.is_none() || packet.iter().all(|byte| byte.in_packet().next().is_none())
        {
            return;
        }
        // A number that is widened to meet a larger field is in the host's order, and no copy.
        let own = values.iter().take_while(|byte| byte.in_values().next().is_some()).count();
        let is_padding = values.len() <= 8 && values[own..].iter().all(|byte| *byte == Byte::Zero);
        if is_padding && own < values.len() && packet[own].in_packet().next().is_some() {
            return;
        }
        for (value, packet) in values.iter().zip(packet) {
            value.in_values().for_each(|place| self.meet(place, packet));
        }
    }

    fn meet(&mut self, place: (MapRef, i64), byte: &Byte) {
        if self.met.contains_key(&place) {
            self.flush();
        }
        self.met.insert(place, (self.pc, byte.clone()));
    }

    /// Makes an occurrence of each run of bytes.
    fn flush(&mut self) {
        let met = Vec::from_iter(std::mem::take(&mut self.met));
        for run in met.chunk_by(|((a, at), _), ((b, next), _)| a == b && at + 1 == *next) {
            let ((map, start), (pc, _)) = run[0];
            let bytes = run.iter().map(|(_, (_, byte))| byte.clone()).collect();
            let occurrence = Occurrence { map, is_key: false, start: start as usize, bytes, pc };
            self.occurrences.iter_mut().for_each(|all| all.push(occurrence.clone()));
        }
    }
}

/// `furthest` is the greatest offset in the packet that the byte can have.
fn in_packet(analysis: &Analysis<'_>, base: u32, at: i64, furthest: i64) -> Byte {
    let is_mac = furthest < FIRST_NUMBER && analysis.code.program_type().buffer != Buffer::IpSkb;
    Byte::of((!is_mac).then_some(Origin::Packet { base, at }))
}
