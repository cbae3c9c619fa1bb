//! Attaches a program to an interface.

use std::fmt;

use xdplane_abi::program_type::XDP;

use crate::{Errno, Error, Link, ProgramHandle, Result, sys};

/// Where in the receive path the program runs.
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

/// Fetches the kernel's message for refusing a program in native mode, which only netlink gives.
pub type ExplainRefusal<'a> = &'a dyn Fn(&ProgramHandle) -> Option<String>;

/// A new attachment to an interface.
#[derive(Debug)]
pub struct XdpLink {
    /// The link that keeps it attached.
    pub link: Link,
    /// The mode in use.
    pub mode: Mode,
    /// The driver's answer, where native mode was tried first and refused.
    pub refusal: Option<Errno>,
    /// The kernel's message in brackets, or nothing.
    quote: String,
}

impl XdpLink {
    /// Attaches to an interface of the calling thread's network namespace, in the given mode, or
    /// else natively if the driver agrees and generically if not.
    ///
    /// Linux lets no link displace a program. Where there is one, the error number is `EBUSY` if
    /// it is in the same mode and `EEXIST` if it is in the other.
    pub fn create(program: &ProgramHandle, ifindex: u32, mode: Option<Mode>) -> Result<XdpLink> {
        Self::with_explanation(program, ifindex, mode, &|_| None)
    }

    /// The same, with Linux's reason for a refusal of native mode.
    pub fn with_explanation(
        program: &ProgramHandle,
        ifindex: u32,
        mode: Option<Mode>,
        ask: ExplainRefusal<'_>,
    ) -> Result<XdpLink> {
        let attach = |mode| {
            let flags = if mode == Mode::Native { 1 << 2 } else { 1 << 1 };
            sys::create_link(&program.0, ifindex, XDP.attach_types[0], flags).map(Link)
        };
        let failed = |mode, errno, quote: &str| {
            let hint = cause(errno).filter(|_| errno != Errno::EINVAL || quote.is_empty());
            Error::with_hint(format!("attach in {mode} mode{quote}"), errno, hint)
        };
        let first = mode.unwrap_or(Mode::Native);
        let errno = match attach(first) {
            Ok(link) => {
                return Ok(XdpLink { link, mode: first, refusal: None, quote: String::new() });
            }
            Err(errno) if first == Mode::Generic || is_taken(errno) => {
                return Err(failed(first, errno, ""));
            }
            Err(errno) => errno,
        };
        let quote = ask(program).map(|it| format!(" (Linux says \"{it}\")")).unwrap_or_default();
        if mode.is_some() {
            return Err(failed(first, errno, &quote));
        }
        let link = attach(Mode::Generic).map_err(|errno| failed(Mode::Generic, errno, ""))?;
        Ok(XdpLink { link, mode: Mode::Generic, refusal: Some(errno), quote })
    }

    /// Why the mode is generic, where native mode was tried first.
    pub fn fallback(&self) -> Option<String> {
        self.refusal.map(|errno| match cause(errno).filter(|_| errno != Errno::EINVAL) {
            Some(cause) => format!("{cause}{}", self.quote),
            None => format!("the driver refuses native mode: {errno}{}", self.quote),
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
