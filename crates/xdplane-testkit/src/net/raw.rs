//! Sending and receiving whole frames through packet sockets.
#![expect(unsafe_code, reason = "rustix has no packet sockets")]

use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::OnceLock;
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt};

use super::{Namespace, PATIENCE, wait_until};

/// Sends frames out of one interface, exactly as given.
#[derive(Debug)]
pub struct Sender(OwnedFd);

/// Receives the frames that reach the stack from one interface, without their VLAN tags. It holds
/// some 100,000 small ones.
#[derive(Debug)]
pub struct Receiver(OwnedFd);

impl Namespace {
    /// A sender on one of this namespace's interfaces.
    pub fn sender(&self, interface: &str) -> Sender {
        let socket = self.packet_socket();
        bind(&socket, interface, 0);
        Sender(socket)
    }

    /// A receiver of what arrives on one of this namespace's interfaces from now on.
    pub fn receiver(&self, interface: &str) -> Receiver {
        let socket = self.packet_socket();
        set_option(&socket, libc::SOL_PACKET, libc::PACKET_IGNORE_OUTGOING, 1);
        sockopt::set_socket_recv_buffer_size_force(&socket, 64 << 20).expect("a large buffer");
        bind(&socket, interface, libc::ETH_P_ALL as u16);
        Receiver(socket)
    }

    fn packet_socket(&self) -> OwnedFd {
        let (family, flags) = (AddressFamily::PACKET, SocketFlags::CLOEXEC);
        self.run(|| net::socket_with(family, SocketType::RAW, flags, None)).expect("a socket")
    }
}

impl Sender {
    /// Makes a peer's frames arrive on this queue of the host. Otherwise their flow decides.
    pub fn on_queue(self, queue: u32) -> Self {
        set_option(&self.0, libc::SOL_SOCKET, libc::SO_MARK, queue + 1);
        self
    }

    /// Sends a frame, again if the other end had no room for it. Panics if it cannot.
    pub fn send(&self, frame: &[u8]) {
        let is_sent = || match self.try_send(frame) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOBUFS) => false,
            result => result.map(|()| true).expect("the frame can be sent"),
        };
        assert!(wait_until(PATIENCE, is_sent), "the other end takes no frame");
    }

    /// Sends each frame in turn.
    pub fn send_all(&self, frames: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        frames.into_iter().for_each(|frame| self.send(frame.as_ref()));
    }

    /// Sends a frame once.
    pub fn try_send(&self, frame: &[u8]) -> io::Result<()> {
        retry_on_intr(|| net::send(&self.0, frame, SendFlags::empty()))?;
        Ok(())
    }
}

impl Receiver {
    /// The next frame, if one comes within the time.
    pub fn next_within(&self, limit: Duration) -> Option<Vec<u8>> {
        let mut frame = None;
        let _ = wait_until(limit, || {
            frame = self.waiting();
            frame.is_some()
        });
        frame
    }

    /// The next `count` frames. Panics if they do not come.
    pub fn take(&self, count: usize) -> Vec<Vec<u8>> {
        let next = |n| self.next_within(PATIENCE).unwrap_or_else(|| panic!("{n} of {count} came"));
        (0..count).map(next).collect()
    }

    /// The frames that have come already.
    pub fn drain(&self) -> Vec<Vec<u8>> {
        std::iter::from_fn(|| self.waiting()).collect()
    }

    fn waiting(&self) -> Option<Vec<u8>> {
        let peek = RecvFlags::DONTWAIT | RecvFlags::PEEK | RecvFlags::TRUNC;
        let mut frame = vec![0; net::recv(&self.0, &mut [0u8; 0], peek).ok()?.1];
        net::recv(&self.0, &mut frame[..], RecvFlags::DONTWAIT).ok().map(|_| frame)
    }
}

/// Makes an interface send a packet whose mark is N + 1 on queue N, which veth keeps.
pub(super) fn steer_by_mark(namespace: &Namespace, interface: &str) -> Option<()> {
    const SOURCE: &str = r#"
        #include <linux/bpf.h>
        __attribute__((section("tc"))) int steer(struct __sk_buff *packet) {
            if (packet->mark) packet->queue_mapping = packet->mark;
            return 0;
        }"#;
    static OBJECT: OnceLock<Option<Vec<u8>>> = OnceLock::new();
    let object = OBJECT.get_or_init(|| crate::compile(SOURCE, &["-g0"])).as_ref()?;
    let mut file = tempfile::NamedTempFile::new().expect("a temporary file");
    file.write_all(object).expect("room for the object");
    let path = file.path().display();
    namespace.output(&format!("tc qdisc add dev {interface} clsact"));
    namespace.output(&format!("tc filter add dev {interface} egress bpf da obj {path} sec tc"));
    Some(())
}

fn bind(socket: &OwnedFd, interface: &str, protocol: u16) {
    let index = net::netdevice::name_to_index(socket, interface).expect("the interface exists");
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: protocol.to_be(),
        sll_ifindex: index as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    let len = size_of_val(&address) as u32;
    // SAFETY: the call reads `len` bytes, which `address` has.
    let result = unsafe { libc::bind(socket.as_raw_fd(), (&raw const address).cast(), len) };
    assert_eq!(result, 0, "{}", io::Error::last_os_error());
}

fn set_option(socket: &OwnedFd, level: i32, option: i32, value: u32) {
    let value = (&raw const value).cast();
    // SAFETY: the call reads four bytes, which `value` has.
    let result = unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, value, 4) };
    assert_eq!(result, 0, "{}", io::Error::last_os_error());
}
