//! The commands on links. None of their attributes holds an address.

use super::{Command, Fd, Result, os};

/// Attaches a program. `target` is an interface's index or a descriptor, as `attach_type` has it.
pub fn create_link(program: &Fd, target: u32, attach_type: u32, flags: u32) -> Result<Fd> {
    let mut attr = [program.number(), target, attach_type, flags];
    // SAFETY: the attributes hold no address, and the command returns a new descriptor.
    unsafe { os::bpf_open(Command::LinkCreate, &mut attr) }
}

/// Swaps a link's program in one step.
pub fn update_link(link: &Fd, program: &Fd) -> Result<()> {
    let mut attr = [link.number(), program.number()];
    // SAFETY: the attributes hold no address.
    unsafe { os::bpf(Command::LinkUpdate, &mut attr) }.map(drop)
}

pub fn detach_link(link: &Fd) -> Result<()> {
    // SAFETY: the attributes hold no address.
    unsafe { os::bpf(Command::LinkDetach, &mut link.number()) }.map(drop)
}

/// Attaches an fentry or fexit program to the target that it was loaded for.
pub fn attach_tracing(program: &Fd) -> Result<Fd> {
    let mut attr = [0, u64::from(program.number())];
    // SAFETY: the one address is null, and the command returns a new descriptor.
    unsafe { os::bpf_open(Command::RawTracepointOpen, &mut attr) }
}
