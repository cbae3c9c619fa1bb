//! Attaches a program to an interface.

use std::fmt;

use crate::{Errno, Error, Link, ProgramHandle, Result, sys};

const ATTACH_TYPE: u32 = 37;

/// Where on a packet's way the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// In the driver.
    Native,
    /// In the network stack, which works with any driver and is slower.
    Generic,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Mode::Native => "native",
            Mode::Generic => "generic",
        })
    }
}

/// A new attachment to an interface.
#[derive(Debug)]
pub struct XdpLink {
    /// What keeps it.
    pub link: Link,
    /// The mode in use.
    pub mode: Mode,
    /// The driver's answer, where native mode was tried first and refused.
    pub refusal: Option<Errno>,
}

impl XdpLink {
    /// Attaches to an interface of the calling thread's network namespace, in the given mode, or
    /// else natively if the driver agrees and generically if not.
    ///
    /// Linux lets no link displace a program. Where there is one, the error number is `EBUSY` if
    /// it is in the same mode and `EEXIST` if it is in the other.
    pub fn create(program: &ProgramHandle, ifindex: u32, mode: Option<Mode>) -> Result<XdpLink> {
        let attach = |mode, refusal| {
            let flags = if mode == Mode::Native { 1 << 2 } else { 1 << 1 };
            let link = sys::create_link(&program.0, ifindex, ATTACH_TYPE, flags);
            link.map(|fd| XdpLink { link: Link(fd), mode, refusal }).map_err(|errno| (mode, errno))
        };
        let attached = match attach(mode.unwrap_or(Mode::Native), None) {
            Err((_, errno)) if mode.is_none() && !is_taken(errno) => {
                attach(Mode::Generic, Some(errno))
            }
            outcome => outcome,
        };
        attached.map_err(|(mode, errno)| Error::System {
            action: format!("attach in {mode} mode"),
            errno,
            hint: cause(errno),
        })
    }

    /// Why the mode is generic, where native mode was tried first.
    pub fn fallback(&self) -> Option<String> {
        self.refusal.map(|errno| match cause(errno).filter(|_| errno != Errno::EINVAL) {
            Some(cause) => cause.into(),
            None => format!("the driver refuses native mode: {errno}"),
        })
    }
}

fn is_taken(errno: Errno) -> bool {
    matches!(errno, Errno::EBUSY | Errno::EEXIST)
}

pub(crate) fn cause(errno: Errno) -> Option<&'static str> {
    Some(match errno {
        _ if is_taken(errno) => "the interface, or one that it belongs to, has an XDP program",
        Errno::EOPNOTSUPP | Errno::ENOTSUPP => "the driver has no native XDP as it is set up",
        Errno::ERANGE => "the MTU is too large for native XDP with this program",
        Errno::ENOSPC => "the driver has too few queues for native XDP",
        Errno::EINVAL => {
            "the interface is gone, its driver refuses its MTU or queues, or Linux is before 5.9"
        }
        _ => return None,
    })
}
