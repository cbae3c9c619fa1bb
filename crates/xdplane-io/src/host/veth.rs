//! Network namespaces and veth pairs for benchmarks, which end with the process.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::os::fd::{AsFd, AsRawFd};

use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use super::link::structure;
use super::netlink::{Request, Socket};
use super::{Link, sys, while_trying};

/// A network namespace that only a descriptor holds.
#[derive(Debug)]
pub struct Namespace(File);

impl Namespace {
    /// An empty one. Needs `CAP_SYS_ADMIN`.
    pub fn new() -> io::Result<Self> {
        let made = on_a_thread(|| {
            sys::enter_new_namespace()?;
            File::open("/proc/thread-self/ns/net")
        });
        made.flatten().map(Self).map_err(while_trying("make a network namespace"))
    }

    /// Runs `work` on a thread inside. Sockets, threads and processes that it makes stay there.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> io::Result<T> {
        let entered = on_a_thread(|| {
            let network = Some(LinkNameSpaceType::Network);
            move_into_link_name_space(self.0.as_fd(), network).map(|()| work())
        });
        Ok(entered??)
    }

    /// Joins `near`, an interface here, to `far` in `other`. Each has one queue, and is down.
    pub fn add_veth(&self, near: &str, other: &Self, far: &str) -> io::Result<()> {
        const PEER: u16 = 1;
        let one = 1_u32.to_ne_bytes();
        let named = |request: Request, name| {
            let request = request.with_text(libc::IFLA_IFNAME, name);
            request.with(libc::IFLA_NUM_RX_QUEUES, &one).with(libc::IFLA_NUM_TX_QUEUES, &one)
        };
        let peer = |peer: Request| {
            let namespace = other.0.as_raw_fd().to_ne_bytes();
            named(peer.append(&structure(0, 0)), far).with(libc::IFLA_NET_NS_FD, &namespace)
        };
        let request = named(Request::create(libc::RTM_NEWLINK, &structure(0, 0)), near);
        let request = request.with_nested(libc::IFLA_LINKINFO, |info| {
            let info = info.with_text(libc::IFLA_INFO_KIND, "veth");
            info.with_nested(libc::IFLA_INFO_DATA, |data| data.with_nested(PEER, peer))
        });
        self.run(|| Socket::new()?.execute(request))?.map_err(while_trying("make a veth pair"))
    }
}

impl Link {
    /// Sets it up with GRO, without which a veth that has no program takes no frame from XDP.
    pub fn start_with_gro(&self) -> io::Result<()> {
        const SET_GRO: [u32; 2] = [0x2c, 1];
        let mut socket = Socket::new()?;
        sys::ethtool(&socket, &self.raw_name, &SET_GRO).map_err(while_trying("turn GRO on"))?;
        let up = Request::get(libc::RTM_NEWLINK, &structure(self.index, libc::IFF_UP as u32));
        socket.execute(up).map_err(while_trying("set an interface up"))
    }

    /// Gives it an address in a /24.
    pub fn add_address(&self, address: Ipv4Addr) -> io::Result<()> {
        let structure = [[libc::AF_INET as u8, 24, 0, 0], self.index.to_ne_bytes()];
        let request = Request::create(libc::RTM_NEWADDR, structure.as_flattened());
        let told = Socket::new()?.execute(request.with(libc::IFA_LOCAL, &address.octets()));
        told.map_err(while_trying("add an address"))
    }

    /// Sends a frame out of it.
    pub fn send(&self, frame: &[u8]) -> io::Result<()> {
        let socket =
            socket_with(AddressFamily::PACKET, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        // The queueing discipline of a new interface drops everything for a while.
        sys::set_option(&socket, libc::SOL_PACKET, libc::PACKET_QDISC_BYPASS, 1)?;
        let sent = sys::send_frame(&socket, self.index, frame);
        sent.map_err(while_trying("send a frame"))
    }
}

fn on_a_thread<T: Send>(work: impl FnOnce() -> T + Send) -> io::Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, work)?;
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
