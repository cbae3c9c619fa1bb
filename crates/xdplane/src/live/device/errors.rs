//! Explains AF_XDP's errors, each with its cause and its remedy.

use std::io;

use rustix::io::Errno;
use xdplane_abi::remedy::Remedy;
use xdplane_io::port::{Binding, Umem};

use crate::{Error, ErrorKind};

const PRIVILEGES: &str = "receiving through AF_XDP needs root, or CAP_NET_RAW, CAP_NET_ADMIN and \
                          CAP_BPF outside any user namespace";

pub(super) fn from_kernel(error: xdplane_kernel::Error) -> Error {
    match error.errno() {
        Some(errno @ xdplane_kernel::Errno::EPERM) => {
            let message =
                format!("cannot attach the program that feeds sockets: {errno}; {PRIVILEGES}");
            Error::new(ErrorKind::Privilege, message)
        }
        _ => Error::from_kernel(error),
    }
}

pub(super) fn kind_of(cause: &io::Error) -> ErrorKind {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => ErrorKind::Privilege,
        _ => ErrorKind::Io,
    }
}

pub(super) fn system(cause: io::Error) -> Error {
    Error::new(kind_of(&cause), cause)
}

pub(super) fn cannot_bind(cause: &io::Error, binding: &Binding, umem: &Umem) -> Error {
    let memlock = format!(
        "each worker locks {} MiB; raise the limit (ulimit -l), add CAP_IPC_LOCK or lower {}",
        umem.size().div_ceil(1 << 20),
        Remedy::RingSize
    );
    let (kind, fix): (_, &str) = match Errno::from_io_error(cause) {
        Some(Errno::BUSY) => (
            ErrorKind::AlreadyExists,
            "an AF_XDP socket already exists on this queue; end the process that has it",
        ),
        Some(Errno::PERM) if binding.busy_poll => (
            ErrorKind::Privilege,
            "AF_XDP needs root or CAP_NET_RAW, and busy polling CAP_NET_ADMIN",
        ),
        Some(Errno::PERM | Errno::ACCESS) => {
            (ErrorKind::Privilege, "AF_XDP needs root or CAP_NET_RAW")
        }
        Some(Errno::NOBUFS | Errno::NOMEM) => (ErrorKind::Limit, &*memlock),
        Some(Errno::MFILE) => {
            (ErrorKind::Limit, "each queue has a socket; raise the limit of open files (ulimit -n)")
        }
        Some(Errno::AFNOSUPPORT) => {
            (ErrorKind::Unsupported, "this kernel lacks CONFIG_XDP_SOCKETS")
        }
        Some(Errno::OPNOTSUPP) if binding.zero_copy == Some(true) => (
            ErrorKind::Unsupported,
            &format!("the driver has no zero-copy; leave out {}", Remedy::ZeroCopy),
        ),
        Some(Errno::INVAL) if binding.multi_buffer => (
            ErrorKind::Unsupported,
            "packets that span several frames need Linux 6.6; lower the MTU to 3,822 or less",
        ),
        Some(Errno::INVAL) => (ErrorKind::Unsupported, "check that the queue exists (ethtool -l)"),
        _ => (ErrorKind::Io, "check the interface (ip link)"),
    };
    Error::new(
        kind,
        format!("queue {}: cannot bind an AF_XDP socket: {cause}; {fix}", binding.queue),
    )
}
