//! Finds and pins programs, maps and links, with errors that say what to do.

use std::path::Path;

use crate::sys::{self, Fd, ObjectKind};
use crate::{Errno, Error, Result};

/// What to do about a BPF file system that cannot be written.
pub const READ_ONLY: &str = "under systemd, take ProtectKernelTunables out of the unit and give it \
                             ReadWritePaths=/sys/fs/bpf; in a container, mount it writable";

fn needs_admin(action: String, errno: Errno) -> Error {
    let hint = "looking at what other processes loaded needs root or CAP_SYS_ADMIN";
    Error::with_hint(action, errno, errno.is_denial().then_some(hint))
}

pub fn by_id(kind: ObjectKind, id: u32) -> Result<Fd> {
    sys::by_id(kind, id).map_err(|errno| needs_admin(format!("open {} {id}", kind.name()), errno))
}

/// The id of every such object on the machine, in any namespace.
pub fn ids(kind: ObjectKind) -> Result<Vec<u32>> {
    let mut ids = Vec::new();
    loop {
        match sys::next_id(kind, ids.last().copied().unwrap_or(0)) {
            Ok(id) => ids.push(id),
            Err(Errno::ENOENT) => return Ok(ids),
            Err(errno) => return Err(needs_admin(format!("list {}s", kind.name()), errno)),
        }
    }
}

pub fn pin(object: &Fd, path: &Path) -> Result<()> {
    sys::pin(object, path).map_err(|errno| {
        let hint = match errno {
            Errno::EPERM => {
                Some("the place must be in a BPF file system, and its name may have no dot")
            }
            Errno::EROFS => Some(READ_ONLY),
            _ => None,
        };
        Error::with_hint(format!("pin {}", path.display()), errno, hint)
    })
}

pub fn open_pinned(kind: ObjectKind, path: &Path) -> Result<Fd> {
    sys::open_pinned(kind, path).map_err(|errno| match errno {
        Errno::EBADF => Error::BadArgument(format!("{} is not a {}", path.display(), kind.name())),
        _ => Error::system(format!("open {}", path.display()), errno),
    })
}
