//! Moves between registers and memory. None of them changes the flags.

use crate::codegen::x86::encode::{Encoder, Immediate, Place};
use crate::codegen::x86::opcodes::{
    MOV, MOV_IMMEDIATE_TO, MOV_TO, VMOVD, VMOVD_TO, VMOVDQU, VMOVDQU_TO, XCHG,
};
use crate::codegen::x86::operands::{Address, IN_TRANSIT, Reg, RegSet, SET_ASIDE, VECTOR};
use crate::ir::FastMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Location {
    Reg(Reg),
    /// With its size in bytes.
    Memory(Address, u32),
    Constant(u64),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Move {
    pub from: Location,
    pub to: Location,
}

impl Location {
    fn is_vector(self) -> bool {
        match self {
            Self::Reg(reg) => RegSet::VECTORS.contains(reg),
            Self::Memory(_, size) => size == VECTOR,
            Self::Constant(_) => false,
        }
    }

    fn place(self) -> Place {
        match self {
            Self::Reg(reg) => Place::Reg(reg),
            Self::Memory(address, _) => Place::Memory(address),
            Self::Constant(_) => Place::None,
        }
    }
}

pub(super) fn emit(code: &mut Encoder, Move { from, to }: Move) {
    let is_vector = from.is_vector() || to.is_vector();
    let is_wide = !matches!(from, Location::Memory(_, 4));
    match (from, to) {
        _ if from == to => {}
        (Location::Constant(number), Location::Reg(reg)) => code.constant(reg, number),
        (Location::Constant(number), Location::Memory(address, _)) => {
            let mut store = |wide, skip, number| {
                let place = Place::Memory(Address { offset: address.offset + skip, ..address });
                code.encode(
                    MOV_IMMEDIATE_TO.wide(wide),
                    [0, 0],
                    place,
                    Immediate::Number(number, 4),
                );
            };
            let fits = i32::try_from(number as i64).is_ok();
            store(fits, 0, number);
            if !fits {
                store(false, 4, number >> 32);
            }
        }
        (_, Location::Reg(reg)) if is_vector => code.pair(VMOVDQU, reg, from.place()),
        (Location::Reg(reg), _) if is_vector => code.pair(VMOVDQU_TO, reg, to.place()),
        (_, Location::Reg(reg @ (IN_TRANSIT | SET_ASIDE))) => {
            code.pair(VMOVD.wide(is_wide), reg, from.place())
        }
        (Location::Reg(reg @ (IN_TRANSIT | SET_ASIDE)), _) => {
            code.pair(VMOVD_TO.wide(true), reg, to.place())
        }
        (_, Location::Reg(reg)) => code.pair(MOV.wide(is_wide), reg, from.place()),
        (Location::Reg(reg), _) => code.pair(MOV_TO.wide(true), reg, to.place()),
        _ => {
            emit(code, Move { from, to: Location::Reg(IN_TRANSIT) });
            emit(code, Move { from: Location::Reg(IN_TRANSIT), to });
        }
    }
}

/// Makes moves as if all at once. No two have the same destination.
pub(super) fn emit_together(code: &mut Encoder, mut moves: Vec<Move>) {
    moves.retain(|it| it.from != it.to);
    while !moves.is_empty() {
        let mut readers = FastMap::<_, u32>::default();
        moves.iter().for_each(|it| *readers.entry(it.from).or_default() += 1);
        let count = moves.len();
        moves.retain(|&it| {
            let must_wait = readers.get(&it.to).is_some_and(|&count| count > 0);
            if !must_wait {
                emit(code, it);
                readers.entry(it.from).and_modify(|count| *count -= 1);
            }
            must_wait
        });
        if moves.len() == count {
            rotate(code, &mut moves);
        }
    }
}

/// Makes the moves of one cycle, when nothing but cycles is left.
fn rotate(code: &mut Encoder, moves: &mut Vec<Move>) {
    // Each move's source is the destination of the next.
    let mut cycle = vec![moves.swap_remove(0)];
    while let Some(next) = moves.iter().position(|it| it.to == cycle[cycle.len() - 1].from) {
        cycle.push(moves.swap_remove(next));
    }
    let (others, last) = (&cycle[..cycle.len() - 1], cycle[cycle.len() - 1]);
    if cycle.iter().all(|it| matches!(it.to, Location::Reg(reg) if RegSet::GENERAL.contains(reg))) {
        for it in others {
            if let Location::Reg(reg) = it.to {
                code.pair(XCHG.wide(true), reg, it.from.place());
            }
        }
    } else {
        emit(code, Move { from: last.from, to: Location::Reg(SET_ASIDE) });
        others.iter().for_each(|&it| emit(code, it));
        emit(code, Move { from: Location::Reg(SET_ASIDE), ..last });
    }
}
