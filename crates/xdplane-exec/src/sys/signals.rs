//! Passes the signals that are sent to this process on to the command, and catches them after it.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};

use libc::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGTTIN, SIGTTOU};
use libc::{SIGUSR1, SIGUSR2, c_int};

use super::Pid;

static COMMAND: AtomicI32 = AtomicI32::new(0);
static IS_ASKED_TO_STOP: AtomicBool = AtomicBool::new(false);
static IS_ASKED_TO_END: AtomicBool = AtomicBool::new(false);

const ENDING: [c_int; 3] = [SIGHUP, SIGINT, SIGTERM];
const FORWARDED: [c_int; 11] = [
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT,
];

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    match signal {
        SIGTSTP | SIGTTIN | SIGTTOU => IS_ASKED_TO_STOP.store(true, SeqCst),
        SIGCONT => IS_ASKED_TO_STOP.store(false, SeqCst),
        _ => {}
    }
    let command = COMMAND.load(SeqCst);
    // SAFETY: Linux hands over a whole `siginfo_t`, and each call is async-signal-safe.
    unsafe {
        let errno = *libc::__errno_location();
        // A terminal signals the whole group, but tells only the session's leader of a hangup.
        let is_only_ours = match (*info).si_code {
            libc::SI_KERNEL => signal == SIGHUP && libc::getsid(0) == libc::getpid(),
            _ => (*info).si_pid() != command,
        };
        if is_only_ours && command != 0 {
            libc::kill(command, signal);
        }
        *libc::__errno_location() = errno;
    }
}

/// Forwards signals until it is dropped.
pub(crate) struct Forwarding([libc::sigaction; FORWARDED.len()]);

impl Forwarding {
    pub fn to(command: Pid) -> Self {
        COMMAND.store(command, SeqCst);
        // SAFETY: zeroes are a valid `sigaction`, and the handler is async-signal-safe.
        Self(FORWARDED.map(|signal| unsafe {
            let [mut new, mut old]: [libc::sigaction; 2] = std::mem::zeroed();
            new.sa_sigaction = handle as *const () as usize;
            new.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &new, &mut old);
            old
        }))
    }

    /// The command has stopped. If the whole job was asked to, the shell is waiting for us too.
    pub fn follow_stop(&self) {
        if IS_ASKED_TO_STOP.swap(false, SeqCst) {
            super::kill(std::process::id() as Pid, libc::SIGSTOP);
        }
    }
}

impl Drop for Forwarding {
    fn drop(&mut self) {
        COMMAND.store(0, SeqCst);
        restore(&FORWARDED, &self.0);
    }
}

extern "C" fn note_end(_: c_int) {
    IS_ASKED_TO_END.store(true, SeqCst);
}

/// Catches the signals that would end this process, until it is dropped.
pub(crate) struct Catching([libc::sigaction; ENDING.len()]);

impl Catching {
    pub fn start() -> Self {
        IS_ASKED_TO_END.store(false, SeqCst);
        // SAFETY: zeroes are a valid `sigaction`, and the handler is async-signal-safe.
        Self(ENDING.map(|signal| unsafe {
            let [mut new, mut old]: [libc::sigaction; 2] = std::mem::zeroed();
            (new.sa_sigaction, new.sa_flags) = (note_end as *const () as usize, libc::SA_RESTART);
            libc::sigaction(signal, std::ptr::null(), &mut old);
            if old.sa_sigaction == libc::SIG_DFL {
                libc::sigaction(signal, &new, std::ptr::null_mut());
            }
            old
        }))
    }

    pub fn has_caught(&self) -> bool {
        IS_ASKED_TO_END.load(SeqCst)
    }
}

impl Drop for Catching {
    fn drop(&mut self) {
        restore(&ENDING, &self.0);
    }
}

fn restore(signals: &[c_int], actions: &[libc::sigaction]) {
    for (&signal, old) in signals.iter().zip(actions) {
        // SAFETY: it is the action that was there before.
        unsafe { libc::sigaction(signal, old, std::ptr::null_mut()) };
    }
}

/// A script's background job ignores SIGINT, and the command would inherit that.
pub(crate) fn heed_interrupts() {
    // SAFETY: zeroes are a valid `sigaction`, and no handler is installed.
    unsafe {
        let mut old: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGINT, std::ptr::null(), &mut old);
        if old.sa_sigaction == libc::SIG_IGN {
            libc::signal(SIGINT, libc::SIG_DFL);
        }
    }
}

/// Ends this process by a signal, without a core dump, so that its parent sees the command's fate.
pub fn die_by(signal: i32) -> ! {
    // SAFETY: the set is initialised, and nothing else takes a pointer.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigaddset(&mut set, signal);
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &set, std::ptr::null_mut());
        libc::raise(signal);
    }
    std::process::exit(128 + signal)
}
