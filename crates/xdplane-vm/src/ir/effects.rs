//! What each operation may change, and which changes affect what it reads.

use std::ops::BitOrAssign;

use xdplane_abi::helper::PacketEffect;

use super::{Call, Fact, Field, Function, Loops, Op, Order, Service, Space};

/// A set of kinds of state. Changing one kind leaves the others as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Effects(u16);

impl Effects {
    pub(crate) const KINDS: usize = 9;
    pub(crate) const NONE: Self = Self(0);
    pub(crate) const ALL: Self = Self((1 << Self::KINDS) - 1);
    const PACKET: Self = Self(1);
    const VALUES: Self = Self(1 << 1);
    const STACK: Self = Self(1 << 2);
    const CONTEXT: Self = Self(1 << 3);
    /// Memory outside the arena, which includes which keys the maps have.
    const HOST: Self = Self(1 << 4);
    const DATA: Self = Self(1 << 5);
    const END: Self = Self(1 << 6);
    /// The frame's other fields.
    const FRAME: Self = Self(1 << 7);
    const CPU: Self = Self(1 << 8);

    pub(crate) fn of_field(field: Field) -> Self {
        match field {
            Field::Data => Self::DATA,
            Field::End => Self::END,
            _ if field.is_of_frame() => Self::FRAME,
            _ => Self::CPU,
        }
    }

    pub(crate) fn of_space(space: Space) -> Self {
        match space {
            Space::Packet => Self::PACKET,
            Space::Value => Self::VALUES,
            Space::Stack => Self::STACK,
            Space::Context => Self::CONTEXT,
            Space::Arena => Self::union([Self::PACKET, Self::VALUES, Self::STACK, Self::CONTEXT]),
            Space::Bounds | Space::Keys | Space::Host => Self::HOST,
        }
    }

    fn of_call(Call { helper, facts, .. }: &Call) -> Self {
        if helper.is_lookup() {
            return Self::NONE;
        }
        let mut effects = match helper.packet {
            PacketEffect::Pulls | PacketEffect::Resizes => return Self::ALL,
            PacketEffect::Writes => Self::PACKET,
            PacketEffect::None => Self::NONE,
        };
        effects |= Self::union([Self::VALUES, Self::CONTEXT, Self::HOST, Self::FRAME, Self::CPU]);
        for (_, fact) in helper.args.iter().zip(facts).filter(|(arg, _)| arg.is_output()) {
            effects |= Self::of_space(match fact {
                Fact::Null => continue,
                Fact::Stack(_) | Fact::Within(_) | Fact::Dynptr(..) => Space::Stack,
                Fact::ValidValue => Space::Value,
                _ => Space::Arena,
            });
        }
        effects
    }

    fn union<const COUNT: usize>(parts: [Self; COUNT]) -> Self {
        Self(parts.into_iter().fold(0, |all, part| all | part.0))
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The number of each kind in the set.
    pub(crate) fn kinds(self) -> impl Iterator<Item = usize> {
        (0..(u16::BITS - self.0.leading_zeros()) as usize)
            .filter(move |kind| self.0 >> kind & 1 != 0)
    }
}

impl BitOrAssign for Effects {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

impl Op {
    /// All that it may change, in a packet that goes on.
    pub(crate) fn effects(&self) -> Effects {
        match self {
            Self::Store(memory) | Self::Zero(memory) | Self::Atomic(_, memory) => {
                Effects::of_space(memory.space)
            }
            Self::Write(field) => Effects::of_field(*field),
            Self::Call(call) => Effects::of_call(call),
            Self::MapCall(_) => Effects::union([Effects::VALUES, Effects::STACK, Effects::HOST]),
            Self::Service(
                Service::Resolve
                | Service::CheckProvenance
                | Service::ReportUnwritten
                | Service::FindTarget,
            ) => Effects::NONE,
            Self::Service(_) => {
                Effects::union([Effects::VALUES, Effects::HOST, Effects::FRAME, Effects::CPU])
            }
            Self::TailCall(_) => Effects::ALL,
            _ => Effects::NONE,
        }
    }

    /// Whether its result depends only on its arguments, so that it can be worked out anywhere.
    pub(crate) fn is_pure(&self) -> bool {
        use Op::*;
        matches!(
            self,
            Input(_)
                | Alu(..)
                | Compare(..)
                | Select
                | Min
                | Max
                | LeadingZeros
                | TrailingZeros
                | RotateLeft(..)
                | MultiplyHigh
                | FoldedMultiply
                | ValuePointer
                | Vector(..)
        )
    }

    /// The one kind of state that it reads, if it gives the same result until the function changes
    /// that. Without exclusive access, another thread may change a map at any moment.
    pub(crate) fn reads(&self, has_exclusive_access: bool) -> Option<Effects> {
        match *self {
            Self::Read(field) => Some(Effects::of_field(field)),
            Self::Recall => Some(Effects::HOST),
            Self::Load(memory) if memory.order == Order::Plain => match memory.space {
                Space::Arena => None,
                Space::Value if !has_exclusive_access => None,
                space => Some(Effects::of_space(space)),
            },
            _ => None,
        }
    }
}

impl Loops {
    /// All that each loop may change.
    pub(crate) fn effects(&self, function: &Function) -> Vec<Effects> {
        let mut all = vec![Effects::NONE; self.all.len()];
        for (index, data) in self.all.iter().enumerate() {
            let insts = data.blocks.iter().flat_map(|&block| &function[block].insts);
            insts.for_each(|&value| all[index] |= function[value].op.effects());
            let own = all[index];
            data.outer.inspect(|&outer| all[outer] |= own);
        }
        all
    }
}
