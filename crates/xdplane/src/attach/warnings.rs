//! Where an attachment will not do what its user expects.

use std::collections::BTreeSet;

use xdplane_maps::Kind;
use xdplane_object::Insn;

use super::counters::Losses;
use super::{Interface, Mode};
use crate::installed::Installed;
use crate::{Engine, Loss};

const GIVE_PEER_GRO: &str = "run `ethtool -K PEER gro on` for the peer, or attach XDP to it";

/// What is worth saying as an engine's programs start on an interface.
pub(super) fn at_start(
    engine: &Engine,
    installed: &Installed,
    interface: &Interface,
    mode: Mode,
) -> Vec<String> {
    const LOOPBACK: u32 = 1;
    let mut warnings = Vec::from_iter((!interface.is_up()).then(|| down(interface)));
    if !interface.0.is_ethernet && interface.index() != LOOPBACK {
        let name = interface.name();
        warnings.push(format!("{name} is not Ethernet, so its packets may have no such header"));
    }
    if mode == Mode::Native && may_send(engine) {
        let mut exits = redirect_targets(installed);
        exits.insert(interface.index());
        let exits = exits.into_iter().filter_map(|index| Interface::at(index).ok()?);
        let is_deaf = |exit: &Interface| {
            exit.is_veth() && exit.is_up() && exit.0.takes_redirects() == Some(false)
        };
        warnings.extend(exits.filter(is_deaf).map(|exit| {
            format!(
                "the veth peer of {} will drop whatever XDP_TX or XDP_REDIRECT sends it; \
                 {GIVE_PEER_GRO}",
                exit.name()
            )
        }));
    }
    warnings
}

pub(super) fn down(interface: &Interface) -> String {
    let name = interface.name();
    let why = match interface.0.is_up {
        true => "has no carrier: check its cable or its peer".into(),
        false => format!("is down: `ip link set {name} up` starts it"),
    };
    format!("{name} {why}; the program stays attached, and runs once the link is up")
}

/// A sentence for each cause of loss that has occurred.
pub(super) fn about_losses(interface: &Interface, losses: &Losses) -> impl Iterator<Item = String> {
    let (name, is_veth) = (interface.name(), interface.is_veth());
    losses.iter().filter(|(_, count)| **count > 0).filter_map(move |(cause, _)| {
        let why = match (cause, is_veth) {
            (Loss::TxFailed, true) => format!(
                "XDP_TX: its veth peer is too slow, or has neither GRO nor XDP; {GIVE_PEER_GRO}"
            ),
            (Loss::TxFailed, false) => "XDP_TX: its sending ring was full".into(),
            (Loss::RedirectFailed, _) => format!(
                "XDP_REDIRECT: the target is missing, down or full, or takes no XDP frames; \
                 if it is a veth, {GIVE_PEER_GRO}"
            ),
            _ => return None,
        };
        Some(format!("{name} has lost packets after {why}"))
    })
}

/// A guess from the code: it calls a redirect helper, or could return a constant XDP_TX.
fn may_send(engine: &Engine) -> bool {
    let programs = engine.object.members.iter().flat_map(|member| member.programs.clone());
    programs.filter_map(|index| engine.object.link(index).ok()).any(|it| sends(&it.insns))
}

fn sends(insns: &[Insn]) -> bool {
    const REDIRECT_HELPERS: [i32; 2] = [23, 51];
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
    insns.iter().any(|insn| match insn.code {
        Insn::CALL => insn.src == 0 && REDIRECT_HELPERS.contains(&insn.imm),
        code => MOVE_NUMBER.contains(&code) && insn.imm == TX && returned >> insn.dst & 1 == 1,
    })
}

fn redirect_targets(installed: &Installed) -> BTreeSet<u32> {
    let maps = installed.of_kind(Kind::DEVMAP).chain(installed.of_kind(Kind::DEVMAP_HASH));
    let entries = maps.flat_map(|(_, map)| map.entries().unwrap_or_default());
    entries.filter_map(|(_, value)| Some(u32::from_ne_bytes(*value.first_chunk()?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_built_ins_that_send_are_taken_to() {
        for (name, expected) in
            [("block", false), ("count", false), ("bounce", true), ("forward", true)]
        {
            let engine = Engine::builder(&crate::Object::builtin(name).unwrap()).build().unwrap();
            assert_eq!(may_send(&engine), expected, "{name}");
        }
    }
}
