//! seccomp's notifications to user space, and the descriptor on which they come.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use xdplane_abi::Errno;

use super::ptrace::Syscall;
use super::{Pid, checked};

/// Sends a descriptor, without waiting or allocating.
pub(crate) fn send_file(socket: &UnixStream, file: BorrowedFd<'_>) -> Result<(), Errno> {
    let (files, mut room) = ([file], [MaybeUninit::uninit(); 64]);
    let mut control = SendAncillaryBuffer::new(&mut room);
    control.push(SendAncillaryMessage::ScmRights(&files));
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    let sent = sendmsg(socket, &[IoSlice::new(&[0])], &mut control, flags);
    sent.map(drop).map_err(|errno| Errno(errno.raw_os_error()))
}

/// A call that waits for its answer.
pub(crate) struct Notification {
    id: u64,
    pub thread: Pid,
    pub call: Syscall,
}

pub(crate) struct Listener(OwnedFd);

impl Listener {
    /// Waits for the child to send it. `None` if the child fails first.
    pub fn from_child(socket: &UnixStream) -> Option<Self> {
        const ON_SAME_CPU: u64 = 1;
        let mut room = [MaybeUninit::uninit(); 64];
        let (mut control, flags) = (RecvAncillaryBuffer::new(&mut room), RecvFlags::CMSG_CLOEXEC);
        rustix::io::retry_on_intr(|| {
            recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)
        })
        .ok()?;
        let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() else {
            return None;
        };
        let file = files.next()?;
        // SAFETY: it takes no pointer. With it, the caller and we take turns without waking a CPU.
        unsafe { libc::ioctl(file.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, ON_SAME_CPU) };
        Some(Self(file))
    }

    /// Waits for a call. `None` once every process with the filter has ended.
    pub fn next(&self) -> Option<Notification> {
        loop {
            // SAFETY: zeroes are a valid notification, and the request fills one.
            let (received, libc::seccomp_notif { id, pid, data, .. }) = unsafe {
                let mut notification = std::mem::zeroed();
                let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
                (
                    checked(libc::ioctl(self.0.as_raw_fd(), request, &raw mut notification)),
                    notification,
                )
            };
            if received.is_ok() {
                let call = Syscall { number: data.nr.into(), args: data.args };
                return Some(Notification { id, thread: pid as Pid, call });
            }
            let mut files = [PollFd::new(&self.0, PollFlags::IN)];
            _ = poll(&mut files, Some(&Timespec { tv_sec: 0, tv_nsec: 0 }));
            if files[0].revents().contains(PollFlags::HUP) {
                return None;
            }
        }
    }

    /// A thread that has been killed meanwhile needs no answer, so an error is of no interest.
    pub fn answer(&self, Notification { id, .. }: Notification, result: Result<u64, Errno>) {
        let (val, error) = result.map_or_else(|errno| (0, -errno.0), |value| (value as i64, 0));
        let response = libc::seccomp_notif_resp { id, val, error, flags: 0 };
        // SAFETY: the request reads that structure.
        unsafe {
            libc::ioctl(self.0.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw const response)
        };
    }
}
