//! Small networks of namespaces and veth pairs, which touch nothing of the machine's own.
//!
//! ```text
//!   peer               host                far (with `Builder::far`)
//!   p0 ────────────── v0  v1 ────────────── p1
//!   10.0.0.2    10.0.0.1  10.0.1.1    10.0.1.2
//! ```
//!
//! ```no_run
//! use xdplane_testkit::net::{Net, Udp};
//!
//! let Some(net) = Net::builder().queues(2).build() else { return };
//! let receiver = net.host.receiver("v0");
//! net.peer.sender("p0").on_queue(1).send(&Udp::default().frame());
//! assert_eq!(receiver.take(1), [Udp::default().frame()]);
//! ```

mod bpffs;
mod frame;
pub mod guest;
mod namespace;
mod raw;
mod traffic;

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

pub use bpffs::BpfFs;
pub use frame::Udp;
pub use namespace::Namespace;
pub use raw::{Receiver, Sender};

/// How long to wait for what should happen at once, on a machine that may be very busy.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// One end of a veth pair.
#[derive(Clone, Copy, Debug)]
pub struct End {
    /// The interface's name.
    pub name: &'static str,
    /// Its number, which differs from every other end's.
    pub index: u32,
    /// Its Ethernet address.
    pub mac: [u8; 6],
    /// Its address, in a /24.
    pub ip: Ipv4Addr,
}

impl End {
    const fn new(name: &'static str, pair: u8, side: u8) -> Self {
        let index = 10 * (pair as u32 + 1) + side as u32;
        Self { name, index, mac: [2, 0, 0, 0, pair, side], ip: Ipv4Addr::new(10, 0, pair, side) }
    }

    /// Its Ethernet address, as `ip` takes it.
    pub fn mac_text(&self) -> String {
        self.mac.map(|byte| format!("{byte:02x}")).join(":")
    }

    fn arguments(&self, options: &Builder) -> String {
        let Self { name, index, .. } = self;
        let Builder { queues, mtu, .. } = options;
        let mac = self.mac_text();
        format!(
            "name {name} index {index} address {mac} mtu {mtu} \
             numrxqueues {queues} numtxqueues {queues}"
        )
    }
}

/// The host's end towards the peer.
pub const V0: End = End::new("v0", 0, 1);
/// The peer's end.
pub const P0: End = End::new("p0", 0, 2);
/// The host's end towards the far namespace.
pub const V1: End = End::new("v1", 1, 1);
/// The far namespace's end.
pub const P1: End = End::new("p1", 1, 2);

/// The namespaces, with every interface up. All of it goes when this is dropped.
#[derive(Debug)]
pub struct Net {
    _cards: Vec<guest::Card>,
    /// Where the code under test runs.
    pub host: Namespace,
    /// Where its traffic comes from.
    pub peer: Namespace,
    far: Option<Namespace>,
}

impl Net {
    /// Two namespaces, with the builder's defaults.
    pub fn new() -> Option<Self> {
        Self::builder().build()
    }

    /// One queue, MTU 1500, addresses, the peers' offloads off and their GRO on.
    pub fn builder() -> Builder {
        Builder { queues: 1, mtu: 1500, addresses: true, offloads: false, gro: true, far: false }
    }

    /// The third namespace.
    ///
    /// # Panics
    /// Without [`Builder::far`].
    pub fn far(&self) -> &Namespace {
        self.far.as_ref().expect("a network built with `far`")
    }
}

/// The options of a [`Net`].
#[derive(Clone, Copy, Debug)]
pub struct Builder {
    queues: u32,
    mtu: u32,
    addresses: bool,
    offloads: bool,
    gro: bool,
    far: bool,
}

impl Builder {
    /// The queues of every interface, in each direction.
    pub fn queues(self, queues: u32) -> Self {
        Self { queues, ..self }
    }

    /// The MTU of every interface.
    pub fn mtu(self, mtu: u32) -> Self {
        Self { mtu, ..self }
    }

    /// Whether interfaces get their IP addresses. Without them no stack answers any packet.
    pub fn addresses(self, addresses: bool) -> Self {
        Self { addresses, ..self }
    }

    /// Whether the peers leave checksums unfinished and segments whole, as a new veth does.
    pub fn peer_offloads(self, offloads: bool) -> Self {
        Self { offloads, ..self }
    }

    /// Whether the peers have GRO, without which native XDP_TX and XDP_REDIRECT never reach them.
    pub fn peer_gro(self, gro: bool) -> Self {
        Self { gro, ..self }
    }

    /// Adds the third namespace. Both peers route through the host, which does not forward until
    /// `net.host.sysctl("ipv4/ip_forward", "1")`.
    pub fn far(self) -> Self {
        Self { far: true, ..self }
    }

    /// Skips without root, iproute2 or ethtool.
    pub fn build(self) -> Option<Net> {
        crate::tool("ethtool")?;
        let host = Namespace::new()?;
        let peer = self.join(&host, V0, P0)?;
        let far = if self.far { Some(self.join(&host, V1, P1)?) } else { None };
        Some(Net { _cards: Vec::new(), host, peer, far })
    }

    fn join(&self, host: &Namespace, near: End, away: End) -> Option<Namespace> {
        let peer = Namespace::new()?;
        let (first, second) = (near.arguments(self), away.arguments(self));
        host.ip(&format!("link add {first} type veth peer {second} netns {}", peer.path()));
        let [offloads, gro] = [self.offloads, self.gro].map(|on| if on { "on" } else { "off" });
        peer.output(&format!("ethtool -K {} tx {offloads} tso {offloads} gro {gro}", away.name));
        for (namespace, End { name, ip, .. }) in [(host, near), (&peer, away)] {
            let address = self.addresses.then(|| format!("addr add {ip}/24 dev {name}"));
            namespace.ip(&format!("link set {name} up\n{}", address.unwrap_or_default()));
        }
        if self.addresses {
            peer.ip(&format!("route add default via {}", near.ip));
        }
        host.wait_for_link(near.name);
        peer.wait_for_link(away.name);
        if self.queues > 1 {
            raw::steer_by_mark(&peer, away.name)?;
        }
        Some(peer)
    }
}

/// Whether the condition came true within the time. [`PATIENCE`] suits most tests.
#[must_use]
pub fn wait_until(limit: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let (start, mut pause) = (Instant::now(), Duration::from_micros(200));
    while !condition() {
        if start.elapsed() > limit {
            return false;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(50));
    }
    true
}
