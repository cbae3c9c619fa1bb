//! The system calls that have no safe wrapper. All of this crate's `unsafe` code is here.

#![allow(unsafe_code)]

pub(crate) mod memory;
pub(crate) mod notify;
pub(crate) mod ptrace;
pub(crate) mod signals;
pub(crate) mod spawn;

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use xdplane_abi::Errno;

/// The id of a thread or a process.
pub(crate) type Pid = libc::pid_t;

/// The size of a page on x86-64.
pub(crate) const PAGE: u64 = 4096;

fn checked(result: impl Into<i64>) -> Result<i64, Errno> {
    match result.into() {
        -1 => Err(Errno::of(&io::Error::last_os_error())),
        result => Ok(result),
    }
}

/// Sends a signal. A process that is gone needs none.
pub(crate) fn kill(process: Pid, signal: i32) {
    // SAFETY: it takes no pointer.
    unsafe { libc::kill(process, signal) };
}

/// Gives a pipe the least room, since a user's pipes share a limit.
pub(crate) fn shrink_pipe(pipe: &File) {
    // SAFETY: it takes no pointer.
    unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, PAGE as libc::c_int) };
}

/// The path through which an open file can be opened again.
pub(crate) fn path_of(file: &impl AsRawFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}
