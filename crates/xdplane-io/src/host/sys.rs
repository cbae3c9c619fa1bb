//! The socket options and ioctls that have no safe wrapper.
#![expect(unsafe_code, reason = "system calls")]

use std::ffi::{c_char, c_int};
use std::io;
use std::os::fd::{AsFd, AsRawFd};

use memmap2::MmapMut;

/// An interface's name as Linux has it: any bytes, padded with zeros.
pub(super) type RawName = [u8; libc::IFNAMSIZ];

pub(super) fn raw_name(name: &[u8]) -> RawName {
    let mut raw = RawName::default();
    let len = name.len().min(raw.len() - 1);
    raw[..len].copy_from_slice(&name[..len]);
    raw
}

fn check(result: c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

pub(super) fn set_option(
    socket: impl AsFd,
    level: c_int,
    option: c_int,
    value: u32,
) -> io::Result<()> {
    let (fd, value) = (socket.as_fd().as_raw_fd(), (&raw const value).cast());
    // SAFETY: the call reads four bytes, which `value` has.
    check(unsafe { libc::setsockopt(fd, level, option, value, 4) })
}

fn option<const LEN: usize>(socket: impl AsFd, option: c_int) -> io::Result<[u8; LEN]> {
    let (fd, mut bytes, mut len) = (socket.as_fd().as_raw_fd(), [0; LEN], LEN as u32);
    let value = bytes.as_mut_ptr().cast();
    // SAFETY: the call writes at most `len` bytes, which `bytes` has.
    check(unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, option, value, &mut len) })?;
    Ok(bytes)
}

pub(super) fn set_mark(socket: impl AsFd, mark: u32) -> io::Result<()> {
    set_option(socket, libc::SOL_SOCKET, libc::SO_MARK, mark)
}

pub(super) fn mark(socket: impl AsFd) -> io::Result<u32> {
    option(socket, libc::SO_MARK).map(u32::from_ne_bytes)
}

pub(super) fn namespace_cookie(socket: impl AsFd) -> io::Result<u64> {
    const SO_NETNS_COOKIE: c_int = 71;
    option(socket, SO_NETNS_COOKIE).map(u64::from_ne_bytes)
}

/// rustix's wrapper cannot hold the process id 0, which a peer in another PID namespace has.
pub(super) fn peer_user(socket: impl AsFd) -> io::Result<u32> {
    let credentials: [u8; 12] = option(socket, libc::SO_PEERCRED)?;
    Ok(u32::from_ne_bytes(credentials.as_chunks().0[1]))
}

fn request_for(name: &RawName) -> libc::ifreq {
    // SAFETY: all its members are numbers and raw pointers, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name = name.map(|byte| byte as c_char);
    request
}

/// Makes an open `/dev/net/tun` a queue of the named TAP, and returns the name that Linux gave it.
pub(super) fn join_tap(tun: impl AsFd, name: &RawName, more_flags: c_int) -> io::Result<RawName> {
    let mut request = request_for(name);
    let flags = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_MULTI_QUEUE | more_flags;
    request.ifr_ifru.ifru_flags = flags as i16;
    // SAFETY: this ioctl reads and writes one `ifreq`.
    check(unsafe { libc::ioctl(tun.as_fd().as_raw_fd(), libc::TUNSETIFF, &mut request) })?;
    Ok(request.ifr_name.map(|byte| byte.to_ne_bytes()[0]))
}

/// Runs an ethtool command whose structure starts with `words`.
///
/// Linux writes as much as the driver has, whatever room there is. So the reply goes to a mapping
/// of its own, and one that is too long fails at the guard that follows.
pub(super) fn ethtool(socket: impl AsFd, name: &RawName, words: &[u32]) -> io::Result<Reply> {
    const GUARD: usize = 64 << 10;
    let mut memory = MmapMut::map_anon(Reply::ROOM + GUARD)?;
    let places = memory[..Reply::ROOM].as_chunks_mut().0.iter_mut();
    places.zip(words).for_each(|(place, word)| *place = word.to_ne_bytes());
    let start = memory.as_mut_ptr();
    // SAFETY: the guard is whole pages of this mapping, and `Reply` never shows them.
    check(unsafe { libc::mprotect(start.add(Reply::ROOM).cast(), GUARD, libc::PROT_NONE) })?;
    let mut request = request_for(name);
    request.ifr_ifru.ifru_data = start.cast();
    // SAFETY: the ioctl writes upwards from `start`, and stops with EFAULT at the guard.
    check(unsafe {
        libc::ioctl(socket.as_fd().as_raw_fd(), libc::SIOCETHTOOL as _, &mut request)
    })?;
    Ok(Reply { start, _memory: memory })
}

pub(super) struct Reply {
    start: *const u8,
    _memory: MmapMut,
}

impl Reply {
    const ROOM: usize = 1 << 20;

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: these bytes precede the guard, and the mapping lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start, Self::ROOM) }
    }
}

/// Moves the calling thread alone into a new network namespace.
pub(super) fn enter_new_namespace() -> io::Result<()> {
    // SAFETY: only unsharing the table of file descriptors is unsafe, and this does not.
    check(unsafe { libc::unshare(libc::CLONE_NEWNET) })
}

/// Makes an interface promiscuous for as long as a packet socket is open.
pub(super) fn hear_everything(socket: impl AsFd, interface: u32) -> io::Result<()> {
    let request = libc::packet_mreq {
        mr_ifindex: interface as c_int,
        mr_type: libc::PACKET_MR_PROMISC as u16,
        mr_alen: 0,
        mr_address: [0; 8],
    };
    let (fd, value) = (socket.as_fd().as_raw_fd(), (&raw const request).cast());
    let (option, len) = (libc::PACKET_ADD_MEMBERSHIP, size_of_val(&request) as u32);
    // SAFETY: the call reads `len` bytes, which `request` has.
    check(unsafe { libc::setsockopt(fd, libc::SOL_PACKET, option, value, len) })
}

/// Sends a whole frame out of an interface, through a packet socket.
pub(super) fn send_frame(socket: impl AsFd, interface: u32, frame: &[u8]) -> io::Result<()> {
    // SAFETY: all its members are numbers, for which zero is valid.
    let mut to: libc::sockaddr_ll = unsafe { std::mem::zeroed() };
    (to.sll_family, to.sll_ifindex) = (libc::AF_PACKET as u16, interface as c_int);
    let (fd, bytes, len) = (socket.as_fd().as_raw_fd(), frame.as_ptr(), size_of_val(&to) as u32);
    // SAFETY: the call reads the frame, and `len` bytes, which `to` has.
    let sent =
        unsafe { libc::sendto(fd, bytes.cast(), frame.len(), 0, (&raw const to).cast(), len) };
    check(sent as c_int)
}
