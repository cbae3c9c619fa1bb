//! Attaches a program to one interface's XDP hook, or explains why that failed.

use xdplane_kernel::{Errno, Link, ProgramHandle, Steering, XdpLink};

use super::{Interface, Mode, Occupant, redirect_targets};
use crate::{Error, ErrorKind, Result};

/// How often to retry, since a direct socket may take the interface back in between.
const ATTEMPTS: usize = 5;

/// A new attachment.
pub(super) struct XdpHook {
    pub link: Link,
    pub mode: Mode,
    /// For the user.
    pub notes: Vec<String>,
}

impl XdpHook {
    /// Only xdplane's own steering and dummy programs are displaced, and they return afterwards.
    pub fn new(program: &ProgramHandle, interface: &Interface, mode: Option<Mode>) -> Result<Self> {
        let (name, mode) = (interface.name(), mode.map(Mode::for_kernel).transpose()?);
        let attach = || {
            XdpLink::with_explanation(program, interface.index(), mode, &interface.refusal_probe())
        };
        let (mut attached, mut notes) = (attach(), Vec::new());
        for _ in 0..ATTEMPTS {
            if !attached.as_ref().is_err_and(is_taken) {
                break;
            }
            let Some(now) = Interface::at(interface.index())? else { break };
            match occupant(interface) {
                Some(it) if it.is_helper() => redirect_targets::remove_dummy(&now, it.id())?,
                Some(it) if Steering::suspend(it.id()).unwrap_or(false) => {
                    let note = "its direct sockets get nothing until this is detached";
                    notes = vec![format!("{name}: {note}")];
                }
                Some(it) if !it.wait_for_detach() => break,
                _ => {}
            }
            attached = attach();
        }
        let xdp = attached.map_err(|error| explain(error, interface).about(name))?;
        if let Some(why) = xdp.fallback() {
            let fix = xdp.refusal.and_then(|errno| fix(errno, interface)).unwrap_or_default();
            notes.push(format!("{name}: using generic mode, which is slower, because {why}{fix}"));
        }
        let is_native = xdp.mode == xdplane_kernel::Mode::Native;
        Ok(Self {
            link: xdp.link,
            mode: if is_native { Mode::Native } else { Mode::Generic },
            notes,
        })
    }
}

/// Swaps the program in one step. If that fails, the old one stays.
pub(super) fn update(link: &Link, program: &ProgramHandle, index: u32) -> Result<()> {
    link.update(program).map_err(|error| match Interface::at(index) {
        Ok(Some(interface)) => with_fix(error, &interface).about(interface.name()),
        _ => Error::from_kernel(error),
    })
}

fn is_taken(error: &xdplane_kernel::Error) -> bool {
    matches!(error.errno(), Some(Errno::EBUSY | Errno::EEXIST))
}

fn occupant(interface: &Interface) -> Option<Occupant> {
    Interface::at(interface.index()).ok()??.occupants().into_iter().next()
}

fn explain(error: xdplane_kernel::Error, interface: &Interface) -> Error {
    if matches!(Interface::at(interface.index()), Ok(None)) {
        return Error::new(ErrorKind::NotFound, "the interface has just been deleted");
    }
    match occupant(interface).filter(|_| is_taken(&error)) {
        Some(occupant) => occupant.conflict(interface.name()),
        None => with_fix(error, interface),
    }
}

fn with_fix(error: xdplane_kernel::Error, interface: &Interface) -> Error {
    let fix = error.errno().and_then(|errno| fix(errno, interface));
    let error = Error::from_kernel(error);
    error.followed_by(fix.unwrap_or_default())
}

/// The remedy for a driver's refusal, to append to the error.
fn fix(errno: Errno, interface: &Interface) -> Option<String> {
    const FITS_ONE_PAGE: u32 = 3000;
    let (name, mtu) = (interface.name(), interface.link.mtu);
    // Drivers do not agree on the error number for that.
    let may_be_mtu =
        mtu > FITS_ONE_PAGE && interface.link.kind.is_none() && interface.link.is_ethernet;
    Some(match errno {
        Errno::ERANGE | Errno::EINVAL | Errno::EOPNOTSUPP
            if errno == Errno::ERANGE || may_be_mtu =>
        {
            let both = if interface.is_veth() { " on both ends" } else { "" };
            format!(
                "; for native mode put the program in SEC(\"xdp.frags\"), or lower the MTU of \
                 {mtu}{both}, as with `ip link set {name} mtu 1500`"
            )
        }
        Errno::ENOSPC if interface.is_veth() => format!(
            "; it needs as many to receive as its peer has to send: see `ethtool -l {name}`"
        ),
        _ => return None,
    })
}
