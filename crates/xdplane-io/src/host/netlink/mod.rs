//! Requests to the kernel's routing netlink, and their replies.
//!
//! Only the attributes that a caller asks for are decoded, so a newer kernel's are no trouble.

mod message;
mod request;

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::io::{Errno, retry_on_intr};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

pub(super) use message::{Attributes, Message, bytes_at, messages, text, u32_at};
pub(super) use request::Request;

use super::sys;

/// Twice the most that Linux puts in one datagram of a dump.
const DATAGRAM_LEN: usize = 64 << 10;
const DONE: u16 = libc::NLMSG_DONE as u16;
const ERROR: u16 = libc::NLMSG_ERROR as u16;

pub(super) struct Socket {
    fd: OwnedFd,
    buffer: Vec<u8>,
    sequence: u32,
}

/// The kernel's answer to a request that it did not carry out.
#[derive(Debug, thiserror::Error)]
#[error("{reason}: {}", io::Error::from(*errno))]
struct Refusal {
    errno: Errno,
    reason: String,
}

/// The error number behind an error of [`Socket::ask`].
pub(super) fn errno(error: &io::Error) -> Option<Errno> {
    let refusal = error.get_ref().and_then(|inner| inner.downcast_ref::<Refusal>());
    refusal.map(|refusal| refusal.errno).or_else(|| Errno::from_io_error(error))
}

/// The kernel's own words in an error of [`Socket::ask`].
pub(super) fn reason(error: &io::Error) -> Option<String> {
    Some(error.get_ref()?.downcast_ref::<Refusal>()?.reason.clone())
}

impl Socket {
    pub fn new() -> io::Result<Self> {
        Self::of(None)
    }

    /// For the families of generic netlink, rather than for routing.
    pub fn generic() -> io::Result<Self> {
        Self::of(Some(net::netlink::GENERIC))
    }

    fn of(protocol: Option<net::Protocol>) -> io::Result<Self> {
        let (family, flags) = (AddressFamily::NETLINK, SocketFlags::CLOEXEC);
        let fd = net::socket_with(family, SocketType::RAW, flags, protocol)?;
        net::bind(&fd, &SocketAddrNetlink::new(0, 0))?;
        for option in [libc::NETLINK_EXT_ACK, libc::NETLINK_CAP_ACK] {
            sys::set_option(&fd, libc::SOL_NETLINK, option, 1)?;
        }
        Ok(Self { fd, buffer: vec![0; DATAGRAM_LEN], sequence: 0 })
    }

    pub fn subscribe(&self, group: u32) -> io::Result<()> {
        sys::set_option(self, libc::SOL_NETLINK, libc::NETLINK_ADD_MEMBERSHIP, group)
    }

    /// Sends a request that has no reply but its acknowledgement.
    pub fn execute(&mut self, request: Request) -> io::Result<()> {
        self.ask(request, |_| {}).map(drop)
    }

    /// Sends a request and shows each reply to `each`. Returns false if the replies are a dump
    /// that a change disturbed, so that it may lack something.
    pub fn ask(&mut self, request: Request, mut each: impl FnMut(Message<'_>)) -> io::Result<bool> {
        self.sequence = self.sequence.wrapping_add(1);
        let (sequence, mut is_whole) = (self.sequence, true);
        let bytes = request.finish(sequence);
        retry_on_intr(|| net::send(&self.fd, &bytes, SendFlags::empty()))?;
        loop {
            let datagram = self.receive(RecvFlags::empty())?;
            for message in messages(datagram).filter(|message| message.sequence == sequence) {
                is_whole &= message.flags & libc::NLM_F_DUMP_INTR as u16 == 0;
                match message.kind {
                    DONE | ERROR => return outcome(message).map(|()| is_whole),
                    _ => each(message),
                }
            }
        }
    }

    /// Everything of one kind. A dump that changes keep disturbing is returned as it is.
    pub fn dump<T>(
        &mut self,
        request: &Request,
        parse: impl Fn(Message<'_>) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        const ATTEMPTS: usize = 8;
        let mut all = Vec::new();
        for _ in 0..ATTEMPTS {
            all.clear();
            if self.ask(request.clone(), |message| all.extend(parse(message)))? {
                break;
            }
        }
        Ok(all)
    }

    /// The next datagram from the kernel. Other senders are ignored.
    pub fn receive(&mut self, flags: RecvFlags) -> Result<&[u8], Errno> {
        loop {
            let (_, len, sender) = retry_on_intr(|| {
                net::recvfrom(&self.fd, &mut self.buffer[..], flags | RecvFlags::TRUNC)
            })?;
            let sender = sender.and_then(|sender| SocketAddrNetlink::try_from(sender).ok());
            if sender.is_some_and(|sender| sender.pid() == 0) {
                return self.buffer.get(..len).ok_or(Errno::MSGSIZE);
            }
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// The last reply is an error number, then for `ERROR` the request's header, then attributes.
fn outcome(message: Message<'_>) -> io::Result<()> {
    const REASON: u16 = 1;
    let code = bytes_at(message.body, 0).map_or(0, i32::from_ne_bytes);
    if code >= 0 {
        return Ok(());
    }
    let errno = Errno::from_raw_os_error(-code);
    let attributes = message.attributes(if message.kind == ERROR { 20 } else { 4 });
    Err(match attributes.get(REASON).map(text) {
        Some(reason) => io::Error::new(errno.kind(), Refusal { errno, reason }),
        None => errno.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_has_the_kernels_words() {
        // The mask should have four bytes.
        let request = Request::get(libc::RTM_GETLINK, &[0; 16]).with(libc::IFLA_EXT_MASK, &[1]);
        let error = Socket::new().unwrap().execute(request).unwrap_err();
        assert!(error.to_string().starts_with("Attribute failed policy validation: "), "{error}");
        assert_eq!(errno(&error), Some(Errno::RANGE));
    }
}
