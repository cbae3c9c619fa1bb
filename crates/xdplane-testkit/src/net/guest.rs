//! The emulated network cards of a guest that `scripts/test-kernels` has booted.

use std::fs;
use std::path::{Path, PathBuf};

use super::{End, Namespace, Net, P0, P1, PATIENCE, V0, V1, wait_until};
use crate::skip;

/// Skips the test anywhere but in such a guest, where it may change anything.
pub fn inside() -> Option<()> {
    let options = fs::read_to_string("/proc/cmdline").unwrap_or_default();
    match options.contains("systemd.unit=guest.service") {
        true => Some(()),
        false => skip("it runs only in a guest of scripts/test-kernels"),
    }
}

/// What `v0` and `p0` are made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wiring {
    /// virtio-net with one queue.
    Virtio,
    /// virtio-net with four queues.
    VirtioQueues,
    /// A bond of two virtio-net cards, both in use.
    Bond,
    /// A VLAN device on virtio-net.
    Vlan,
    /// e1000e, which has only generic XDP and strips VLAN tags.
    E1000e,
}

impl Net {
    /// As [`Net::builder`] gives with `far` and no addresses, but on cards. `v1` is virtio-net.
    /// The peers receive whatever is sent to them. Only one such network can exist at a time.
    pub fn on_cards(wiring: Wiring) -> Option<Self> {
        inside()?;
        let (host, peer, far) = (Namespace::new()?, Namespace::new()?, Namespace::new()?);
        let mut cards = wire(wiring, &host, V0, "");
        cards.extend(wire(wiring, &peer, P0, "-peer"));
        cards.extend([Card::take("virtio2", &host), Card::take("virtio2-peer", &far)]);
        host.ip(&format!("link set virtio2 name v1\n{}", bring_up(V1)));
        far.ip(&format!("link set virtio2-peer name p1\n{}\nlink set p1 promisc on", bring_up(P1)));
        peer.ip("link set p0 promisc on");
        if wiring == Wiring::VirtioQueues {
            host.output("ethtool -L v0 combined 4");
        }
        for (namespace, end) in [(&host, V0), (&peer, P0), (&host, V1), (&far, P1)] {
            namespace.wait_for_link(end.name);
        }
        // A bond is up before Linux has updated the operational state of its ports.
        for namespace in [&host, &peer] {
            let is_settled = || !namespace.ip("link show").contains("NO-CARRIER");
            assert!(wait_until(PATIENCE, is_settled), "a card has no carrier");
        }
        Some(Self { _cards: cards, host, peer, far: Some(far) })
    }
}

fn wire(wiring: Wiring, namespace: &Namespace, end: End, suffix: &str) -> Vec<Card> {
    let names: &[&str] = match wiring {
        Wiring::Virtio | Wiring::Vlan => &["virtio0"],
        Wiring::VirtioQueues => &["multi0"],
        Wiring::Bond => &["virtio0", "virtio1"],
        Wiring::E1000e => &["intel0"],
    };
    let names: Vec<_> = names.iter().map(|name| format!("{name}{suffix}")).collect();
    let cards = names.iter().map(|name| Card::take(name, namespace)).collect();
    let (name, first, mac) = (end.name, &names[0], end.mac_text());
    let commands = match wiring {
        Wiring::Bond => format!(
            "link add {name} type bond mode balance-xor xmit_hash_policy layer3+4
             link set {first} master {name}
             link set {} master {name}",
            names[1]
        ),
        Wiring::Vlan => format!(
            "link set {first} address {mac} up
             link add {name} link {first} type vlan id 7"
        ),
        _ => format!("link set {first} name {name}"),
    };
    namespace.ip(&format!("{commands}\n{}", bring_up(end)));
    cards
}

fn bring_up(end: End) -> String {
    format!("link set {} address {} up", end.name, end.mac_text())
}

/// A card in use. Dropping it has its driver start afresh, which undoes every setting.
#[derive(Debug)]
pub struct Card {
    /// The card's folder in `/sys`, and its driver's.
    device: PathBuf,
    driver: PathBuf,
}

impl Card {
    /// Moves one of the cards that `scripts/guest/boot` names into a namespace.
    ///
    /// # Panics
    /// Outside a guest.
    pub fn take(name: &str, into: &Namespace) -> Self {
        let guest = Namespace::of_guest().expect("a guest");
        let link = Path::new("/sys/class/net").join(name);
        assert!(wait_until(PATIENCE, || link.exists()), "the guest has no card {name}");
        let [device, driver] =
            ["device", "device/driver"].map(|path| link.join(path).canonicalize().expect(path));
        guest.ip(&format!("link set {name} netns {}", into.path()));
        Self { device, driver }
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        let device = self.device.file_name().unwrap_or_default().as_encoded_bytes();
        for action in ["unbind", "bind"] {
            // The next test to take the card says if it has not come back.
            let _ = fs::write(self.driver.join(action), device);
        }
    }
}
