//! What an engine's programs need of an interface, as far as their code and maps tell.

use std::collections::BTreeSet;

use xdplane_abi::helper::{Effect, Helper};
use xdplane_abi::map_type::TargetKind;
use xdplane_abi::opcode::{FROM_REGISTER, alu, class};
use xdplane_abi::verdict::xdp;
use xdplane_object::{Insn, Object};

use crate::engine::Installed;
use crate::object::calls;

/// Whether the built-in `forward` is among them. It carries other hosts' packets, and looks up the
/// interface that each came in on.
pub(crate) fn forwards(object: &Object) -> bool {
    object.members.iter().any(|it| it.source == "forward" && it.name.starts_with("forward"))
}

/// A guess from the code: it calls a redirect helper, or could return a constant XDP_TX.
pub(super) fn may_send(object: &Object) -> bool {
    any_code(object, |insns| calls(insns, redirects) || bounces(insns))
}

/// The same for XDP_TX alone.
pub(super) fn may_bounce(object: &Object) -> bool {
    any_code(object, bounces)
}

/// Whether it redirects to interfaces that no devmap names.
pub(super) fn has_unknown_outputs(object: &Object) -> bool {
    any_code(object, |insns| {
        calls(insns, |helper| redirects(helper) && helper.map_register().is_none())
    })
}

pub(super) fn outputs(installed: &Installed) -> BTreeSet<u32> {
    let maps = installed.maps_where(|kind| kind.targets() == Some(TargetKind::Interface));
    let entries = maps.flat_map(|(_, map)| map.entries().unwrap_or_default());
    entries.filter_map(|(_, value)| Some(u32::from_ne_bytes(*value.first_chunk()?))).collect()
}

/// Looks at the XDP programs. An object's others count only if those can tail-call them.
fn any_code(object: &Object, test: impl Fn(&[Insn]) -> bool) -> bool {
    let code = |program| object.link(program).map(|it| it.insns).unwrap_or_default();
    let is_target = |&program: &usize| !object.programs[program].kind.is_tc();
    object.chain().iter().any(|member| {
        let own = code(member.program);
        test(&own)
            || calls(&own, Helper::is_tail_call)
                && member.programs.clone().filter(is_target).any(|it| test(&code(it)))
    })
}

fn redirects(helper: &Helper) -> bool {
    helper.effect == Some(Effect::Redirect)
}

const TX: i32 = xdp::TX as i32;

fn bounces(insns: &[Insn]) -> bool {
    // The registers that are ever copied to r0, in any number of steps.
    let mut returned = 1_u16;
    for insn in std::iter::repeat_n(insns, 10).flatten() {
        if operation(insn) == Some(alu::MOV | FROM_REGISTER) {
            returned |= (returned >> insn.dst & 1) << insn.src;
        }
    }
    let is_returned = |insn: &Insn| returned >> insn.dst & 1 == 1;
    let is_moved = |it: &Insn| operation(it) == Some(alu::MOV) && it.imm == TX && is_returned(it);
    let is_chosen =
        |pair: &[Insn]| is_returned(&pair[1]) && choices(&pair[0], &pair[1]).contains(&TX);
    insns.iter().any(is_moved) || insns.windows(2).any(is_chosen)
}

/// Clang chooses between two verdicts without a branch, as in `r0 &= 1; r0 |= 2`.
fn choices(mask: &Insn, then: &Insn) -> [i32; 2] {
    let is_one_bit =
        operation(mask) == Some(alu::AND) && matches!(mask.imm, 1 | 2) && mask.dst == then.dst;
    [0, mask.imm].map(|bit| match operation(then) {
        Some(alu::ADD) if is_one_bit => bit.wrapping_add(then.imm),
        Some(alu::OR) if is_one_bit => bit | then.imm,
        Some(alu::XOR) if is_one_bit => bit ^ then.imm,
        _ => 0,
    })
}

/// The operation and source bit of a 32-bit or 64-bit ALU instruction.
fn operation(insn: &Insn) -> Option<u8> {
    matches!(insn.class(), class::ALU32 | class::ALU64).then_some(insn.code & !class::MASK)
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
