//! The NIC settings that xdplane changes while its program is attached.
//!
//! Each original value is recorded on the interface itself, so whichever process detaches the last
//! program can restore it, even if the one that changed it was killed.

use crate::types::bail;
use std::time::{Duration, Instant};
use std::{io, thread};

use xdplane_io::host::{Link, Promiscuous, Setting};

use super::Interface;
use super::interface::all_links;
use crate::{Error, ErrorKind, Result};

/// Without these a driver's interrupts stay on, and compete with the worker that polls.
const FOR_BUSY_POLLING: [(Setting, u32); 2] =
    [(Setting::DeferInterrupts, 2), (Setting::FlushTimeout, 200_000)];

const STRIPPING: [Setting; 2] = [Setting::StripsTags, Setting::StripsServiceTags];
/// The offloads that coalesce received packets.
const COALESCING: [Setting; 3] = [Setting::Gro, Setting::Lro, Setting::HardwareGro];

/// What must see an interface's packets with their VLAN tags.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reader {
    Program,
    /// AF_XDP.
    Sockets,
}

/// The settings that one attachment or plane has changed. Callers add the interface to errors.
#[derive(Debug, Default)]
pub(crate) struct Changes {
    made: Vec<(u32, Setting)>,
    /// For the user.
    pub notes: Vec<String>,
}

impl Changes {
    /// Turns off VLAN stripping, because XDP cannot see a tag that the NIC has removed.
    pub fn keep_vlan_tags(&mut self, interface: &Interface, reader: Reader) -> Result<()> {
        let (link, all) = (&interface.link, all_links()?);
        let is_vlan = |link: &Link| link.kind.as_deref() == Some("vlan");
        let mut above = link.uppers(&all).into_iter().chain([link]);
        let vlan = above.find(|it| it.filters_vlans || is_vlan(it) && it.index != link.index);
        let vlan = vlan.map(|vlan| &*vlan.name);
        let has_ports = all.iter().any(|it| it.master == Some(link.index));
        let is_stacked = has_ports || link.parent.is_some() && !is_vlan(link);
        let loss = match reader == Reader::Sockets && is_stacked {
            true if !has_ports && vlan.is_none() => None,
            true => Some("Linux takes VLAN tags off on the interfaces beneath it"),
            false => {
                let mut is_fixed = false;
                for card in with_ports(interface, &all) {
                    is_fixed |= !self.stop_stripping(card)?;
                }
                is_fixed
                    .then_some("its driver takes VLAN tags off, and rxvlan cannot be turned off")
            }
        };
        if let Some(vlan) = vlan.filter(|_| interface.is_veth()) {
            self.notes.push(format!(
                "{}: the packets of {vlan} come without their tags unless its peer has `ethtool -K \
                 PEER txvlan off`",
                link.name
            ));
        }
        let warning = loss.map(|cause| about_lost_tags(cause, vlan)).transpose()?;
        self.notes.extend(warning.map(|warning| format!("{}: {warning}", link.name)));
        Ok(())
    }

    /// Returns whether the NIC now leaves all tags on.
    fn stop_stripping(&mut self, card: &Link) -> Result<bool> {
        self.turn_off(card, &STRIPPING, "rxvlan", "so that packets keep their VLAN tags")
    }

    /// Linux turns GRO off on an interface with a generic program, but not on its lower devices.
    /// Packets coalesced there are too long for a frame, and for the interface that they are sent
    /// on.
    pub fn disable_gro(&mut self, interface: &Interface) -> Result<()> {
        let (name, all) = (interface.name(), all_links()?);
        for card in interface.link.lowers(&all) {
            if !self.turn_off(
                card,
                &COALESCING,
                "gro",
                &format!("so that {name} gets whole packets"),
            )? {
                let problem =
                    "goes on joining TCP segments, and any that are too long will be lost";
                self.notes.push(format!("{name}: {} {problem}", card.name));
            }
        }
        Ok(())
    }

    /// Returns whether all are now off. Each one that was on at the start is set explicitly: bnxt
    /// turns off both kinds of stripping with the first, but turns them on again later if the
    /// second is wanted.
    fn turn_off(
        &mut self,
        card: &Link,
        settings: &[Setting],
        option: &str,
        why: &str,
    ) -> Result<bool> {
        let (name, made, mut is_off) = (&card.name, self.made.len(), true);
        for (setting, before) in Vec::from_iter(settings.iter().map(|&it| (it, card.setting(it)))) {
            match before.and_then(|before| self.change(card, setting, before, 0)) {
                Err(error) if error.kind() == io::ErrorKind::Unsupported => is_off = false,
                changed => changed.map_err(|error| {
                    let command = format!("ethtool -K {name} {option} off");
                    cannot(&format!("turn {option} off"), &error, &command)
                })?,
            }
        }
        if self.made.len() > made && card.kind.is_none() {
            self.notes.push(format!("{name}: {option} is off until xdplane leaves, {why}"));
            wait_for_carrier(card);
        }
        Ok(is_off)
    }

    /// Makes the NIC promiscuous until it is [restored](restore).
    pub fn set_promiscuous(&mut self, interface: &Interface) -> Result<()> {
        let (link, setting) = (&interface.link, Setting::Promiscuous);
        link.setting(setting).and_then(|was| self.change(link, setting, was, 1)).map_err(|error| {
            let command = format!("ip link set {} promisc on", interface.name());
            cannot("make it promiscuous", &error, &command)
        })
    }

    /// The same, but only while the result is held, if the process may open a packet socket.
    pub fn hold_promiscuous(&mut self, interface: &Interface) -> Result<Option<Promiscuous>> {
        match Promiscuous::new(&interface.link) {
            Ok(held) => Ok(Some(held)),
            Err(_) => self.set_promiscuous(interface).map(|()| None),
        }
    }

    /// Lets busy polling keep the driver's interrupts off. A value that is set already stays.
    pub fn allow_busy_polling(&mut self, interface: &Interface) -> Result<()> {
        let link = &interface.link;
        let set = FOR_BUSY_POLLING.into_iter().try_for_each(|(setting, value)| {
            if link.setting(setting)? == 0 { self.change(link, setting, 0, value) } else { Ok(()) }
        });
        set.map_err(|error| {
            let commands = FOR_BUSY_POLLING.map(|(setting, value)| {
                format!("echo {value} > /sys/class/net/{}/{}", link.name, setting.name())
            });
            cannot("set it up for busy polling", &error, &commands.join("; "))
        })
    }

    fn change(&mut self, link: &Link, setting: Setting, before: u32, value: u32) -> io::Result<()> {
        self.made.extend(link.change(setting, before, value)?.then_some((link.index, setting)));
        Ok(())
    }

    /// Restores the settings that it has changed.
    pub fn undo(&mut self) {
        for (index, setting) in self.made.drain(..).rev() {
            // If this fails, the record stays and the next detach tries again.
            let _ = Link::by_index(index)
                .and_then(|link| link.restore(setting).map(|()| wait_for_carrier(&link)));
        }
    }

    /// Leaves its changes to [`restore`].
    pub fn keep(&mut self) {
        self.made.clear();
    }
}

/// Runs `attach`, and records the offloads that Linux turns off for a generic program. Linux leaves
/// them off, but [`restore`] can then turn them on again.
pub(crate) fn recording_offloads<T>(interface: &Interface, attach: impl FnOnce() -> T) -> T {
    let all = all_links().unwrap_or_default();
    let offloads = with_ports(interface, &all)
        .flat_map(|card| [Setting::Lro, Setting::HardwareGro].map(|setting| (card, setting)));
    let were_on: Vec<_> =
        offloads.filter(|(card, setting)| card.setting(*setting).is_ok_and(|on| on == 1)).collect();
    let attached = attach();
    for (card, setting) in were_on {
        if card.setting(setting).is_ok_and(|on| on == 0) {
            // The program works even if the change cannot be recorded.
            let _ = card.note_change(setting, 1);
        }
    }
    attached
}

/// Restores every setting that any process changed for an interface, unless another needs it.
pub(crate) fn restore(index: u32) -> Result<()> {
    restore_except(index, &[])
}

pub(super) fn restore_except(index: u32, kept: &[Setting]) -> Result<()> {
    let all = all_links()?;
    let Some(link) = all.iter().find(|link| link.index == index) else { return Ok(()) };
    let interface = Interface { link: link.clone() };
    let own = with_ports(&interface, &all).map(|card| (card, &Setting::ALL[..]));
    let beneath = link.lowers(&all).into_iter().map(|card| (card, &COALESCING[..]));
    for (card, settings) in own.chain(beneath).filter(|(card, _)| card.is_changed()) {
        // Read it again: a port can be listed twice, and is restored the first time.
        let Ok(card) = &Link::by_index(card.index) else { continue };
        let mut users = card.uppers(&all);
        users.retain(|upper| upper.index != index && !upper.xdp.is_empty());
        let is_port = users.iter().any(|&upper| Interface { link: upper.clone() }.delegates_xdp());
        let is_needed =
            |it| COALESCING.contains(it) && !users.is_empty() || STRIPPING.contains(it) && is_port;
        for &setting in settings.iter().filter(|it| !is_needed(it) && !kept.contains(it)) {
            card.restore(setting).map_err(|error| {
                let problem = format!("cannot restore {}: {error}", setting.name());
                Error::new(ErrorKind::Io, problem).about(&card.name)
            })?;
        }
        wait_for_carrier(card);
    }
    Ok(())
}

/// The interface, and those that its native program would run on.
fn with_ports<'a>(interface: &'a Interface, all: &'a [Link]) -> impl Iterator<Item = &'a Link> {
    let is_port = |it: &&Link| it.master == Some(interface.index()) && interface.delegates_xdp();
    std::iter::once(&interface.link).chain(all.iter().filter(is_port))
}

/// A refusal if the host is known to need the tags, and otherwise a warning.
fn about_lost_tags(cause: &str, vlan: Option<&str>) -> Result<String> {
    let Some(vlan) = vlan else {
        return Ok(format!("{cause}, so any tagged packet loses its tag"));
    };
    bail!(
        Unsupported,
        "{cause}, so the packets of {vlan} would lose their tags; use a VLAN's own interface \
         instead, or a program in the kernel that only drops and passes"
    )
}

/// Some drivers, such as e1000e, restart the link for a change of features.
fn wait_for_carrier(card: &Link) {
    const LONGEST: Duration = Duration::from_secs(10);
    let start = Instant::now();
    let is_away = || card.has_carrier && Link::by_index(card.index).is_ok_and(|it| !it.has_carrier);
    while is_away() && start.elapsed() < LONGEST {
        thread::sleep(Duration::from_millis(20));
    }
}

fn cannot(what: &str, cause: &io::Error, command: &str) -> Error {
    let is_denied = cause.kind() == io::ErrorKind::PermissionDenied;
    let kind = if is_denied { ErrorKind::Privilege } else { ErrorKind::Io };
    Error::new(kind, format!("cannot {what}: {cause}; first run as root: `{command}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_that_always_strips_tags_is_refused_only_under_a_vlan() {
        assert!(about_lost_tags("fixed", None).unwrap().contains("loses its tag"));
        let refusal = about_lost_tags("fixed", Some("eth0.7")).unwrap_err().to_string();
        assert!(
            refusal.contains("eth0.7") && refusal.contains("VLAN's own interface"),
            "{refusal}"
        );
    }
}
