//! Answers the calls that come in their thousands by seccomp notification, which takes half as long
//! as a stop. They need nothing of their thread but its memory.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::os::unix::net::UnixStream;
use std::rc::Rc;
use std::sync::Weak;

use parking_lot::Mutex;
use xdplane_abi::Errno;

use super::thread::Thread;
use crate::kernel::Kernel;
use crate::sys::Pid;
use crate::sys::notify::Listener;
use crate::sys::ptrace::{self, Registers};

const MOST_THREADS: usize = 64;
/// The results by which Linux restarts a call: if the signal's handler asks for that, or always.
const MAY_RESTART: Errno = Errno(512);
const MUST_RESTART: Errno = Errno(513);

/// In an older Linux a signal can discard an answer, and the call would then take effect twice.
pub(super) fn is_reliable() -> bool {
    let release = xdplane_kernel::release();
    let numbers =
        release.split(|it: char| !it.is_ascii_digit()).map_while(|it| it.parse::<u32>().ok());
    match numbers.take(3).collect::<Vec<_>>()[..] {
        [6, 12, patch] => patch >= 53,
        ref version => version >= &[6, 18][..],
    }
}

/// Returns when the command's processes have ended.
pub(super) fn serve(socket: &UnixStream, kernel: &Weak<Mutex<Kernel>>) -> Option<()> {
    let (listener, mut folders) = (Listener::from_child(socket)?, HashMap::new());
    loop {
        let (notification, mut unused) = (listener.next()?, VecDeque::new());
        let (id, [command, address, size, ..]) = (notification.thread, notification.call.args);
        if folders.len() > MOST_THREADS {
            folders.clear();
        }
        let folder = folders
            .entry(id)
            .or_insert_with(|| File::open(format!("/proc/{id}/fd")).ok().map(Rc::new));
        let mut thread = Thread::waiting(id, notification.call, folder.clone(), &mut unused);
        let result =
            kernel.upgrade()?.lock().bpf(&mut thread, command as u32, address, size as u32);
        listener.answer(notification, result);
    }
}

/// A thread is about to get a signal. If that has withdrawn its notification, it is to ask again,
/// since Linux never interrupts these calls.
pub(super) fn restart_if_withdrawn(id: Pid) {
    let is_withdrawn =
        |it: &Registers| it.orig_rax == libc::SYS_bpf as u64 && it.rax == MAY_RESTART.negated();
    if let Some(registers) = ptrace::registers(id).ok().filter(is_withdrawn) {
        _ = ptrace::set_registers(id, &Registers { rax: MUST_RESTART.negated(), ..registers });
    }
}
