//! Decides what becomes of each system call at which a thread stops.

use std::fs::File;
use std::ops::Range;

use libc::*;
use xdplane_abi::Errno;

use super::caller::field;
use super::thread::{Action, Thread};
use super::{Tracer, filter};
use crate::caller::{Caller, Memory};
use crate::kernel::MapRequest;

/// The `ioctl` requests that enable, disable, refresh and reset a perf event.
pub(super) const PERF_REQUESTS: Range<u32> = 0x2400..0x2404;

#[expect(non_upper_case_globals, reason = "the C library's names")]
impl Tracer<'_> {
    pub(super) fn answer(&mut self, thread: &mut Thread<'_>) -> Action {
        let args = thread.call.args;
        let action = match thread.call.number {
            SYS_bpf => Some(Action::Return(self.bpf(thread))),
            SYS_mmap => self.mmap(thread),
            SYS_perf_event_open => {
                self.kernel.lock().open_perf_event(thread, args[0]).map(Action::Return)
            }
            SYS_ioctl if PERF_REQUESTS.contains(&(args[1] as u32)) => {
                let file = thread.file(args[0] as i32);
                let control = |file| self.kernel.lock().control_perf_event(file, args[1] as u32);
                file.and_then(control).map(Action::Return)
            }
            SYS_setrlimit => lift_limit(thread, args[0], args[1]),
            SYS_prlimit64 => lift_limit(thread, args[1], args[2]),
            SYS_socket => self.open_socket(thread),
            SYS_write | SYS_sendto | SYS_sendmsg => self.send(thread),
            SYS_read | SYS_recvfrom | SYS_recvmsg => self.receive(thread),
            SYS_statfs => self.statfs(thread),
            SYS_fstatfs => {
                thread.open(args[0] as i32).and_then(|it| self.describe_file_system(thread, &it))
            }
            SYS_mount => self.mount(thread),
            SYS_umount2 => self.unmount(thread),
            _ => self.path_call(thread),
        };
        action.unwrap_or(Action::Pass)
    }

    fn bpf(&mut self, thread: &mut Thread<'_>) -> Result<u64, Errno> {
        if self.loaders.insert(thread.id) && !self.redirects_paths {
            // Without it, `/proc` misdescribes descriptors, and netlink needs the socket calls.
            _ = watch_descriptors(thread);
        }
        let [command, address, size, ..] = thread.call.args;
        self.kernel.lock().bpf(thread, command as u32, address, size as u32)
    }

    /// Maps the memory behind one of our descriptors, in place of the descriptor itself.
    fn mmap(&mut self, thread: &mut Thread<'_>) -> Option<Action> {
        let [_, len, access, flags, descriptor, offset] = thread.call.args;
        (flags as i32 & (MAP_SHARED | MAP_ANONYMOUS) == MAP_SHARED).then_some(())?;
        let request = MapRequest { offset, len, writes: access as i32 & PROT_WRITE != 0 };
        let memory = self.kernel.lock().memory_of(thread.file(descriptor as i32)?, request)?;
        Some(Action::Return(memory.and_then(|memory| {
            let given = self.give(thread, &memory)?;
            // The thread may want the very addresses that the scratch memory has taken.
            thread.free_scratch();
            thread.call.args[4] = given;
            let mapped = thread.run_own();
            thread.close(given);
            mapped
        })))
    }

    pub(super) fn give(&self, thread: &mut Thread<'_>, file: &File) -> Result<u64, Errno> {
        self.handover.give(thread, file).inspect_err(|errno| {
            let report = &mut self.kernel.lock().report;
            report.once(format!("cannot share memory with a process of the command: {errno}"));
        })
    }
}

/// Loaders raise their limit on locked memory, and give up if they cannot. No map counts against it.
fn lift_limit(thread: &mut Thread<'_>, resource: u64, new: u64) -> Option<Action> {
    (resource == RLIMIT_MEMLOCK as u64 && new != 0).then(|| {
        Action::Return(
            thread.run_own().or_else(|it| if it == Errno::EPERM { Ok(0) } else { Err(it) }),
        )
    })
}

/// Adds [`filter::for_loaders`] to the thread's process, unless it has a second filter already.
fn watch_descriptors(thread: &mut Thread<'_>) -> Result<u64, Errno> {
    if field(&thread.status(), "Seccomp_filters").is_some_and(|count| count != "1") {
        return Ok(0);
    }
    let (filter, scratch) = (filter::for_loaders(), thread.scratch()?);
    let word = |it: &sock_filter| {
        u64::from(it.code) | u64::from(it.jt) << 16 | u64::from(it.jf) << 24 | u64::from(it.k) << 32
    };
    let words = [filter.len() as u64, scratch + 16].into_iter().chain(filter.iter().map(word));
    thread.write(scratch, &Vec::from_iter(words.flat_map(u64::to_ne_bytes)))?;
    thread.run(SYS_seccomp, &[SECCOMP_SET_MODE_FILTER.into(), SECCOMP_FILTER_FLAG_TSYNC, scratch])
}
