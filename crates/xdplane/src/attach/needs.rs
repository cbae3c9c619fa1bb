//! What an engine's programs need of an interface, as far as their code and maps tell.

use std::collections::BTreeSet;

use xdplane_abi::map_type::TargetKind;
use xdplane_object::{Insn, Object};

use crate::engine::backend::kernel::installed::Installed;

const TAIL_CALL: i32 = 12;
const REDIRECT: i32 = 23;
const REDIRECT_MAP: i32 = 51;

/// Whether the built-in `forward` is among them. It carries other hosts' packets, and looks up the
/// interface that each came in on.
pub(crate) fn forwards(object: &Object) -> bool {
    object.members.iter().any(|it| it.source == "forward" && it.name.starts_with("forward"))
}

/// A guess from the code: it calls a redirect helper, or could return a constant XDP_TX.
pub(super) fn may_send(object: &Object) -> bool {
    any_code(object, |insns| calls(insns, REDIRECT) || calls(insns, REDIRECT_MAP) || bounces(insns))
}

/// The same for XDP_TX alone.
pub(super) fn may_bounce(object: &Object) -> bool {
    any_code(object, bounces)
}

/// Whether it redirects to interfaces that no devmap names.
pub(super) fn has_unknown_outputs(object: &Object) -> bool {
    any_code(object, |insns| calls(insns, REDIRECT))
}

/// The interfaces that its devmaps name now.
pub(super) fn outputs(installed: &Installed) -> BTreeSet<u32> {
    let maps = installed.maps_where(|kind| kind.targets() == Some(TargetKind::Interface));
    let entries = maps.flat_map(|(_, map)| map.entries().unwrap_or_default());
    entries.filter_map(|(_, value)| Some(u32::from_ne_bytes(*value.first_chunk()?))).collect()
}

/// An object's other programs count only if its own can tail-call them.
fn any_code(object: &Object, test: impl Fn(&[Insn]) -> bool) -> bool {
    let code = |program| object.link(program).map(|it| it.insns).unwrap_or_default();
    object.members.iter().any(|member| {
        let own = code(member.program);
        test(&own) || calls(&own, TAIL_CALL) && member.programs.clone().any(|it| test(&code(it)))
    })
}

fn calls(insns: &[Insn], helper: i32) -> bool {
    insns.iter().any(|insn| (insn.code, insn.src, insn.imm) == (Insn::CALL, 0, helper))
}

fn bounces(insns: &[Insn]) -> bool {
    const MOVE_NUMBER: [u8; 2] = [0xb7, 0xb4];
    const MOVE_REGISTER: [u8; 2] = [0xbf, 0xbc];
    const TX: i32 = 3;
    // The registers that are ever copied to r0, in any number of steps.
    let mut returned = 1_u16;
    for insn in std::iter::repeat_n(insns, 10).flatten() {
        if MOVE_REGISTER.contains(&insn.code) {
            returned |= (returned >> insn.dst & 1) << insn.src;
        }
    }
    let is_returned = |insn: &Insn| returned >> insn.dst & 1 == 1;
    let is_moved = |it: &Insn| MOVE_NUMBER.contains(&it.code) && it.imm == TX && is_returned(it);
    let is_chosen =
        |pair: &[Insn]| is_returned(&pair[1]) && choices(&pair[0], &pair[1]).contains(&TX);
    insns.iter().any(is_moved) || insns.windows(2).any(is_chosen)
}

/// Clang chooses between two verdicts without a branch, as in `r0 &= 1; r0 |= 2`.
fn choices(mask: &Insn, then: &Insn) -> [i32; 2] {
    const ADD: u8 = 0x04;
    const OR: u8 = 0x44;
    const AND: u8 = 0x54;
    const XOR: u8 = 0xa4;
    // The same for 32 bits and for 64.
    let operation = |insn: &Insn| if insn.code & 7 == 7 { insn.code - 3 } else { insn.code };
    let is_one_bit = operation(mask) == AND && matches!(mask.imm, 1 | 2) && mask.dst == then.dst;
    [0, mask.imm].map(|bit| match operation(then) {
        ADD if is_one_bit => bit.wrapping_add(then.imm),
        OR if is_one_bit => bit | then.imm,
        XOR if is_one_bit => bit ^ then.imm,
        _ => 0,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Engine;

    #[test]
    fn only_the_built_ins_that_send_are_taken_to() {
        for (name, expected) in
            [("block", false), ("count", false), ("bounce", true), ("forward", true)]
        {
            let engine = Engine::builder(&crate::Object::builtin(name).unwrap()).build().unwrap();
            assert_eq!(may_send(&engine.object), expected, "{name}");
            assert_eq!(forwards(&engine.object), name == "forward");
        }
    }
}
