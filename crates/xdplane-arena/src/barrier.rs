//! A memory barrier that one thread makes all the others pass, so that they need none of their own.

use std::io;
use std::sync::{Once, OnceLock};

static IS_REGISTERED: OnceLock<bool> = OnceLock::new();

/// Whether [`in_every_thread`] is known to work. The first call sets a thread to find out, since
/// neither a packet nor the start of a program should wait for that.
pub(crate) fn is_available() -> bool {
    static ASKED: Once = Once::new();
    ASKED.call_once(|| _ = std::thread::Builder::new().name("membarrier".into()).spawn(register));
    IS_REGISTERED.get() == Some(&true)
}

/// Whether the system agrees. It takes some 10 ms to answer a process that has threads.
pub(crate) fn register() -> bool {
    *IS_REGISTERED
        .get_or_init(|| membarrier(Command::Register).and(membarrier(Command::Run)).is_ok())
}

/// Returns once every thread of the process has passed a full barrier.
///
/// # Panics
/// If the system has withdrawn the call since it [was available](is_available).
pub(crate) fn in_every_thread() {
    while let Err(cause) = membarrier(Command::Run) {
        assert!(
            cause.kind() == io::ErrorKind::OutOfMemory,
            "membarrier(2) no longer works: {cause}. Allow it in the process's seccomp filter, or \
             install that filter before any map is filled"
        );
        std::thread::yield_now();
    }
}

enum Command {
    Register,
    Run,
}

#[cfg(target_os = "linux")]
fn membarrier(command: Command) -> io::Result<()> {
    let command = match command {
        Command::Register => libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED,
        Command::Run => libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED,
    };
    // SAFETY: the call takes only numbers, and changes no memory.
    match unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

#[cfg(not(target_os = "linux"))]
fn membarrier(_: Command) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
