//! A network for `bpf_fib_lookup` and `bpf_check_mtu`, from what `ip` prints or from the host. Also
//! the connections that such a host tracks.

mod conntrack;
#[cfg(target_os = "linux")]
pub(crate) mod dump;
mod file;
#[cfg(target_os = "linux")]
mod host;
mod json;
mod links;
#[cfg(target_os = "linux")]
mod mirror;
mod neighbours;
mod route;
mod rules;
mod settings;
mod tables;
mod words;

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

pub use conntrack::Conntrack;
use xdplane_vm::{Interface, Lookup, Network, Route, Unknown};

use crate::{Result, text_file};

/// Interfaces, routes and neighbours, for [`EngineBuilder::routes`](crate::EngineBuilder::routes).
///
/// The text is the output of `ip addr` (or `ip link`), `ip route`, `ip -6 route`, `ip neigh`,
/// `ip rule` and `ip netconf`, in any order, with or without `-j`.
///
/// ```
/// let routes = xdplane::Routes::from_text(
///     "2: eth0: mtu 1500 link/ether 02:00:00:00:00:01
///      default via 192.0.2.1 dev eth0
///      192.0.2.1 dev eth0 lladdr 02:00:00:00:00:02",
/// )?;
/// # Ok::<(), xdplane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Routes(Arc<dyn Network>);

impl Routes {
    /// Reads a file, in UTF-8 or UTF-16.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let text = text_file::read(path.as_ref())?;
        Self::from_text(&text).map_err(|error| error.about(path.as_ref().display()))
    }

    /// Parses the bytes of a file, in UTF-8 or UTF-16.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::from_text(&text_file::from_bytes(bytes)?)
    }

    /// Parses text that is already in memory.
    pub fn from_text(text: &str) -> Result<Self> {
        file::parse(text).map(|host| Self(Arc::new(host)))
    }

    /// The real network of the calling thread's namespace, which is followed as it changes. Routes
    /// and neighbours are read only once a program that calls `bpf_fib_lookup` is loaded.
    #[cfg(target_os = "linux")]
    pub fn of_host() -> Result<Self> {
        Ok(Self(Arc::new(host::HostNetwork::new().map_err(crate::Error::io)?)))
    }

    pub(crate) fn network(&self) -> Arc<dyn Network> {
        self.0.clone()
    }
}

#[derive(Default)]
struct Host {
    links: links::Links,
    settings: settings::Settings,
    rules: rules::Rules,
    tables: tables::Tables,
    neighbours: neighbours::Neighbours,
}

/// There may be a million routes.
impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Host").finish_non_exhaustive()
    }
}

impl Network for Host {
    fn interface(&self, index: u32) -> Option<Interface> {
        self.links.interface(index)
    }

    fn route(&self, destination: IpAddr, table: Option<u32>, out: Option<u32>) -> Option<Route> {
        self.tables.route(destination, table, out)
    }

    fn look_up(&self, lookup: &Lookup) -> (Option<Route>, Option<Unknown>) {
        let (route, unknown) = self.rules.look_up(lookup, &self.tables, &self.links);
        let is_unplaced = lookup.is_output && self.stands_in(lookup.interface);
        (route, unknown.or(is_unplaced.then_some(Unknown::IngressInterface)))
    }

    fn forwards(&self, interface: u32, destination: IpAddr) -> Option<bool> {
        self.interface(interface).map(|_| self.settings.forwards(interface, destination))
    }

    fn stands_in(&self, interface: u32) -> bool {
        self.links.stands_in(interface)
    }

    fn forwarding_differs(&self, destination: IpAddr) -> bool {
        self.settings.differ(&self.links, destination)
    }

    fn neighbour(&self, interface: u32, address: IpAddr) -> Option<[u8; 6]> {
        self.neighbours.get(&(interface, address)).copied()
    }
}
