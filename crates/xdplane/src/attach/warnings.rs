//! Warnings about an attachment that will not do what its user expects.

use super::counters::Losses;
use super::{Interface, Mode, requirements};
use crate::engine::Installed;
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
