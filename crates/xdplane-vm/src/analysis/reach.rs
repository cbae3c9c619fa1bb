//! How far into a packet an instruction can read or write.

use xdplane_abi::Helper;
use xdplane_abi::helper::PacketBytes;

use super::{Access, Pointer, Region, State, Value};
use crate::isa::{Op, Reg};

/// There is no telling.
pub(crate) const ANYWHERE: u32 = u32::MAX;

/// The offset past the last byte of the packet that `op` can access.
pub(crate) fn of(state: &State, op: Op) -> u32 {
    match (op, op.memory()) {
        (Op::Helper(helper), _) => of_helper(state, helper),
        (_, Some((place, kind))) => {
            let end = i64::from(place.offset) + i64::from(place.size);
            through(state, place.base, &state.access(place, kind), end)
        }
        _ => 0,
    }
}

pub(crate) fn of_helper(state: &State, helper: &Helper) -> u32 {
    let most = |reg: Reg| state.reg(reg).range().truncate(32).umax as u32;
    let direct = match helper.packet_bytes {
        PacketBytes::None => 0,
        PacketBytes::Dynptr(_) if !state.has_packet_dynptr(helper) => 0,
        PacketBytes::Any | PacketBytes::Dynptr(_) => ANYWHERE,
        PacketBytes::Range => most(2).saturating_add(most(4)),
        PacketBytes::Sample => (state.reg(3).range().umax >> 32) as u32,
    };
    let args = state.helper_accesses(helper).into_iter();
    args.map(|arg| through(state, arg.reg, &arg.access, arg.size.into())).fold(direct, u32::max)
}

fn through(state: &State, reg: Reg, access: &Access, end: i64) -> u32 {
    match state.reg(reg) {
        Value::Pointer(Pointer { region: Region::Packet { .. }, offset, .. }) => {
            offset.smax.saturating_add(end).clamp(1, ANYWHERE.into()) as u32
        }
        Value::Pointer(Pointer { region: Region::Slice(slice), offset, .. })
            if slice.backing.may_be_packet() =>
        {
            let start = slice.furthest().unwrap_or(i64::MAX).saturating_add(offset.smax);
            start.saturating_add(end).clamp(1, ANYWHERE.into()) as u32
        }
        // The null of an optional argument.
        value if value.constant() == Some(0) => 0,
        Value::Pointer(_) => 0,
        _ if state.may_be_packet(reg, access) => ANYWHERE,
        _ => 0,
    }
}
