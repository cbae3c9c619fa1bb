//! The commands on a cgroup's programs.

use super::{Command, Fd, Result, os};

/// Attaches without a link. `replaced` goes with `BPF_F_REPLACE`.
pub fn attach_program(
    cgroup: &Fd,
    program: &Fd,
    attach_type: u32,
    flags: u32,
    replaced: Option<&Fd>,
) -> Result<()> {
    let mut attr =
        [cgroup.number(), program.number(), attach_type, flags, replaced.map_or(0, Fd::number)];
    // SAFETY: the attributes hold no address.
    unsafe { os::bpf(Command::ProgramAttach, &mut attr) }.map(drop)
}

pub fn detach_program(cgroup: &Fd, program: &Fd, attach_type: u32) -> Result<()> {
    let mut attr = [cgroup.number(), program.number(), attach_type];
    // SAFETY: the attributes hold no address.
    unsafe { os::bpf(Command::ProgramDetach, &mut attr) }.map(drop)
}
