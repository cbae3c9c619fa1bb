//! Gives a thread a descriptor of one of our files.
//!
//! The thread fetches it from a Unix socket. That works across user, network and PID namespaces, and
//! needs no call that container profiles refuse.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use libc::{SYS_connect, SYS_recvmsg, SYS_socket};
use rustix::net::sockopt;
use xdplane_abi::Errno;

use super::thread::Thread;
use crate::caller::Memory;
use crate::sys::notify::send_file;

pub(super) struct Handover {
    listener: UnixListener,
    path: PathBuf,
}

impl Handover {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let path = folder.join("socket");
        let listener = UnixListener::bind(&path)?;
        listener.set_nonblocking(true)?;
        // The command may change its user. Any other peer gets nothing.
        fs::set_permissions(&path, PermissionsExt::from_mode(0o666))?;
        Ok(Self { listener, path })
    }

    /// Returns the thread's new descriptor, which closes on exec.
    pub fn give(&self, thread: &mut Thread<'_>, file: &File) -> Result<u64, Errno> {
        let kind = (libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK) as u64;
        let socket = thread.run(SYS_socket, &[libc::AF_UNIX as u64, kind, 0])?;
        let given = self.send(thread, socket, file).and_then(|()| receive(thread, socket));
        thread.close(socket);
        given
    }

    fn send(&self, thread: &mut Thread<'_>, socket: u64, file: &File) -> Result<(), Errno> {
        let family = (libc::AF_UNIX as u16).to_ne_bytes();
        let address = [&family, self.path.as_os_str().as_bytes()].concat();
        let at = thread.put_string(0, &address)?;
        thread.run(SYS_connect, &[socket, at, address.len() as u64])?;
        let is_thread = |peer: &UnixStream| {
            sockopt::socket_peercred(peer).is_ok_and(|it| {
                Path::new(&format!("/proc/{}/task/{}", it.pid.as_raw_nonzero(), thread.id)).exists()
            })
        };
        let peer = self.listener.incoming().map_while(Result::ok).find(is_thread);
        send_file(&peer.ok_or(Errno::EAGAIN)?, file.as_fd())
    }
}

fn receive(thread: &mut Thread<'_>, socket: u64) -> Result<u64, Errno> {
    const CONTROL_BYTES: u64 = 24;
    let header = thread.scratch()?;
    let (vector, control) = (header + 56, header + 72);
    let byte = control + CONTROL_BYTES;
    // A `msghdr`, its one `iovec`, and an empty control message.
    let words = [0, 0, vector, 1, control, CONTROL_BYTES, 0, byte, 1, 0, 0, 0];
    thread.write(header, words.map(u64::to_ne_bytes).as_flattened())?;
    thread.run(SYS_recvmsg, &[socket, header, libc::MSG_CMSG_CLOEXEC as u64])?;
    match thread.read_u32(control)? {
        0 => Err(Errno(libc::EMFILE)),
        _ => thread.read_u32(control + 16).map(u64::from),
    }
}
