//! The command that lists the programs on a cgroup or on a tcx hook.

use super::{Command, Fd, Result, address_mut, count, os};

/// The attach types of tcx: ingress, then egress.
pub const TCX: [u32; 2] = [46, 47];

/// Newer kernels write a revision at its end, whatever size they are told.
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
    program_flags: u64,
    link_ids: u64,
    link_flags: u64,
    revision: u64,
}

/// Fills `ids`, and gives how many there are and the flags that they were attached with.
/// `ENOSPC` says that they do not fit.
pub fn query_programs(
    cgroup: &Fd,
    attach_type: u32,
    query_flags: u32,
    ids: &mut [u32],
) -> Result<(usize, u32)> {
    let (target, count, ids) = (cgroup.number(), count(ids)?, address_mut(ids));
    let mut attr = Attr { target, attach_type, query_flags, ids, count, ..Attr::default() };
    // SAFETY: the one address comes with its slice's length.
    unsafe { os::bpf(Command::ProgramQuery, &mut attr) }?;
    Ok((attr.count as usize, attr.attach_flags))
}

/// The id of each program, with that of its link or zero.
pub fn query_tcx(ifindex: u32, attach_type: u32) -> Result<Vec<(u32, u32)>> {
    const MOST: usize = 64;
    let (mut programs, mut links) = ([0u32; MOST], [0u32; MOST]);
    let mut attr = Attr { target: ifindex, attach_type, count: MOST as u32, ..Attr::default() };
    (attr.ids, attr.link_ids) = (address_mut(&mut programs), address_mut(&mut links));
    // SAFETY: both addresses are of arrays that have `count` elements.
    unsafe { os::bpf(Command::ProgramQuery, &mut attr) }?;
    Ok(programs.into_iter().zip(links).take(attr.count as usize).collect())
}
