//! The commands on a cgroup's programs.

use super::{Command, Fd, Result, address_mut, count, os};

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

/// Fills `ids`, and gives how many there are and the flags that they were attached with.
/// `ENOSPC` says that they do not fit.
pub fn query_programs(
    cgroup: &Fd,
    attach_type: u32,
    query_flags: u32,
    ids: &mut [u32],
) -> Result<(usize, u32)> {
    #[repr(C)]
    #[derive(Default)]
    struct Attr {
        target: u32,
        attach_type: u32,
        query_flags: u32,
        attach_flags: u32,
        ids: u64,
        count: u32,
        padding: u32,
        /// Newer kernels write a revision here, whatever size they are told.
        later: [u64; 4],
    }
    let (target, count, ids) = (cgroup.number(), count(ids)?, address_mut(ids));
    let mut attr = Attr { target, attach_type, query_flags, ids, count, ..Attr::default() };
    // SAFETY: the one address comes with its slice's length.
    unsafe { os::bpf(Command::ProgramQuery, &mut attr) }?;
    Ok((attr.count as usize, attr.attach_flags))
}
