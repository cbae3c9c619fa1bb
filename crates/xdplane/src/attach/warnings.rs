//! Warnings about an attachment that will not do what its user expects.

use xdplane_abi::remedy::Remedy;
use xdplane_object::chain::Member;

use super::counters::Losses;
use super::{HookProgram, Interface, Mode, requirements};
use crate::engine::Installed;
use crate::types::list;
use crate::{Engine, Loss};

const GIVE_PEER_GRO: &str = "run `ethtool -K PEER gro on` for the peer, or attach XDP to it";

/// The warnings for when an engine's programs start on an interface.
pub(super) fn at_start(
    engine: &Engine,
    installed: &Installed,
    interface: &Interface,
    mode: Mode,
) -> Vec<String> {
    const LOOPBACK: u32 = 1;
    let mut warnings = Vec::from_iter((!interface.is_up()).then(|| down(interface)));
    if !interface.link.is_ethernet && interface.index() != LOOPBACK {
        let name = interface.name();
        warnings.push(format!("{name} is not Ethernet, so its packets may have no such header"));
    }
    if mode == Mode::Native && requirements::may_send(&engine.object) {
        if !interface.is_veth() && requirements::has_unknown_outputs(&engine.object) {
            warnings.push(
                "bpf_redirect's outputs are not known beforehand, and most drivers drop what it \
                 sends unless they have a program too; attach to each, or `pass` at least"
                    .into(),
            );
        }
        let mut exits = requirements::outputs(installed);
        exits.insert(interface.index());
        let exits = exits.into_iter().filter_map(|index| Interface::at(index).ok()?);
        let peer_drops = |exit: &Interface| {
            exit.is_veth() && exit.is_up() && exit.link.takes_redirects() == Some(false)
        };
        warnings.extend(exits.filter(peer_drops).map(|exit| {
            format!(
                "the veth peer of {} will drop whatever XDP_TX or XDP_REDIRECT sends it; \
                 {GIVE_PEER_GRO}",
                exit.name()
            )
        }));
    }
    warnings
}

/// On a tc hook, any verdict but `TC_ACT_UNSPEC` hides the packet from whatever comes later.
pub(super) fn about_neighbours(interface: &Interface, own: &HookProgram) -> Vec<String> {
    let (name, hook) = (interface.name(), own.hook);
    let mut all = if hook.is_tc() { interface.tc_programs() } else { Vec::new() };
    all.retain(|it| it.hook == hook && it.filter.as_ref().is_none_or(|filter| filter.chain == 0));
    let Some(at) = all.iter().position(|it| (it.link, &it.filter) == (own.link, &own.filter))
    else {
        return Vec::new();
    };
    let names = |others: &[HookProgram]| {
        let others = others.iter().filter(|it| !it.is_abandoned());
        let names: Vec<_> = others.map(ToString::to_string).collect();
        (!names.is_empty()).then(|| list(names.iter().map(String::as_str)))
    };
    let before = names(&all[..at]).map(|names| {
        format!(
            "{name}: at {hook} the programs run after {names}, and see only the packets for which \
             the verdict so far is TC_ACT_UNSPEC"
        )
    });
    let after = names(&all[at + 1..]).map(|names| {
        format!(
            "{name}: at {hook} the programs run before {names}, which will see only the packets \
             for which they return TC_ACT_UNSPEC"
        )
    });
    before.into_iter().chain(after).collect()
}

/// Another tool can detach one hook of a pinned attachment, and leave the others.
pub(super) fn about_missing_hooks(
    interface: &Interface,
    installed: &Installed,
    present: &[HookProgram],
) -> Vec<String> {
    let members = installed.object.members.iter();
    let missing = members.filter(|member| present.iter().all(|it| it.hook != member.hook));
    let warning = |member: &Member| {
        format!(
            "{}: `{}` does not run, as something else has detached it from {}; {} attaches it \
             again",
            interface.name(),
            member.name,
            member.hook,
            Remedy::Replace
        )
    };
    missing.map(warning).collect()
}

pub(super) fn down(interface: &Interface) -> String {
    let name = interface.name();
    let why = match interface.link.is_up {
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
                "XDP_REDIRECT: the target is missing, down or full, or takes no XDP frames; if it \
                 is a veth, {GIVE_PEER_GRO}"
            ),
            _ => return None,
        };
        Some(format!("{name} has lost packets after {why}"))
    })
}
