//! `ptrace`, and the memory of a traced process.

use std::mem::MaybeUninit;

pub(crate) use libc::user_regs_struct as Registers;
use xdplane_abi::Errno;

use super::{Pid, checked};

const GET_SIGMASK: u32 = 0x420a;
const SET_SIGMASK: u32 = 0x420b;
const GET_SYSCALL_INFO: u32 = 0x420e;
pub(crate) const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;

/// Why a thread has stopped, or that it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    /// With this status from `waitpid`.
    Ended(i32),
    /// At the entry or the exit of a system call.
    Syscall,
    /// Our filter has picked a system call.
    Seccomp,
    /// It has started another program.
    Exec,
    /// Its process is stopped by a signal.
    Group,
    /// It is about to get this signal.
    Signal(i32),
    /// It is new, has forked, or was interrupted.
    Other,
}

/// How a stopped thread goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub(crate) enum Resume {
    Freely = 7,
    ToSyscall = 24,
    /// It stays stopped until its process gets SIGCONT.
    Listen = 0x4208,
    /// Not a resumption: it is to stop again as soon as it can.
    Interrupt = 0x4207,
}

/// A system call that is about to be made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Syscall {
    pub number: i64,
    pub args: [u64; 6],
}

impl Syscall {
    pub fn of(&Registers { orig_rax, rdi, rsi, rdx, r10, r8, r9, .. }: &Registers) -> Self {
        Self { number: (orig_rax as i32).into(), args: [rdi, rsi, rdx, r10, r8, r9] }
    }
}

/// # Safety
/// `address` and `data` must be what the request takes.
unsafe fn request(request: u32, thread: Pid, address: usize, data: usize) -> Result<i64, Errno> {
    // SAFETY: left to the caller.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request, thread, address, data) })
}

/// Traces a process and all that it starts. They are killed when the calling thread ends.
pub(crate) fn seize(process: Pid, has_filter: bool) -> Result<(), Errno> {
    let options = libc::PTRACE_O_EXITKILL
        | libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACEEXEC
        | if has_filter { libc::PTRACE_O_TRACESECCOMP } else { 0 };
    // SAFETY: it takes no pointer.
    unsafe { request(libc::PTRACE_SEIZE as _, process, 0, options as usize) }.map(drop)
}

/// A thread that has been killed meanwhile reports that itself, so an error is of no interest.
pub(crate) fn resume(thread: Pid, how: Resume, signal: i32) {
    // SAFETY: none of these takes a pointer.
    _ = unsafe { request(how as u32, thread, 0, signal as usize) };
}

/// The next stop among the calling thread's tracees. `None` only if it does not `block`.
pub(crate) fn wait(blocks: bool) -> Result<Option<(Pid, Stop)>, Errno> {
    let flags = libc::__WALL | libc::__WNOTHREAD | if blocks { 0 } else { libc::WNOHANG };
    let mut status = 0;
    let thread = loop {
        // SAFETY: `status` is an integer.
        match checked(unsafe { libc::waitpid(-1, &mut status, flags) }) {
            Err(Errno::EINTR) => {}
            Ok(0) => return Ok(None),
            thread => break thread? as Pid,
        }
    };
    let stop = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Stop::Ended(status),
        (0, signal) if signal == libc::SIGTRAP | 0x80 => Stop::Syscall,
        (0, signal) => Stop::Signal(signal),
        (libc::PTRACE_EVENT_SECCOMP, _) => Stop::Seccomp,
        (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
        (libc::PTRACE_EVENT_STOP, signal) if signal != libc::SIGTRAP => Stop::Group,
        _ => Stop::Other,
    };
    Ok(Some((thread, stop)))
}

/// Whether a thread is about to make a 64-bit call, and not at the exit of one.
pub(crate) fn is_at_entry(thread: Pid) -> bool {
    const ENTRY: u8 = 1;
    let mut head = 0_u64;
    // SAFETY: Linux writes no more than the size that it is given.
    _ = unsafe { request(GET_SYSCALL_INFO, thread, size_of_val(&head), &raw mut head as usize) };
    (head as u8, (head >> 32) as u32) == (ENTRY, AUDIT_ARCH_X86_64)
}

pub(crate) fn registers(thread: Pid) -> Result<Registers, Errno> {
    let mut registers = MaybeUninit::<Registers>::zeroed();
    // SAFETY: the request fills that structure, for which zeroes are valid too.
    unsafe {
        request(libc::PTRACE_GETREGS as _, thread, 0, registers.as_mut_ptr() as usize)?;
        Ok(registers.assume_init())
    }
}

pub(crate) fn set_registers(thread: Pid, registers: &Registers) -> Result<(), Errno> {
    let from = std::ptr::from_ref(registers) as usize;
    // SAFETY: the request reads that structure.
    unsafe { request(libc::PTRACE_SETREGS as _, thread, 0, from) }.map(drop)
}

/// Sets the signals that a thread blocks, and returns those that it did.
pub(crate) fn replace_signal_mask(thread: Pid, mask: u64) -> Result<u64, Errno> {
    let mut old = 0_u64;
    // SAFETY: both take a mask of eight bytes.
    unsafe {
        request(GET_SIGMASK, thread, 8, &raw mut old as usize)?;
        request(SET_SIGMASK, thread, 8, &raw const mask as usize)?;
    }
    Ok(old)
}

/// Copies from a thread's memory, as far as that can be read. Returns how many bytes.
pub(crate) fn read(thread: Pid, address: u64, out: &mut [u8]) -> Result<usize, Errno> {
    let ours = libc::iovec { iov_base: out.as_mut_ptr().cast(), iov_len: out.len() };
    let theirs = libc::iovec { iov_base: address as *mut _, iov_len: out.len() };
    // SAFETY: `ours` is the slice, and `theirs` is not in this process.
    let copied = unsafe { libc::process_vm_readv(thread, &ours, 1, &theirs, 1, 0) };
    Ok(checked(copied as i64)? as usize)
}

/// Copies to a thread's memory, as far as that can be written. Returns how many bytes.
pub(crate) fn write(thread: Pid, address: u64, bytes: &[u8]) -> Result<usize, Errno> {
    let ours = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let theirs = libc::iovec { iov_base: address as *mut _, iov_len: bytes.len() };
    // SAFETY: `ours` is the slice, which is only read, and `theirs` is not in this process.
    let copied = unsafe { libc::process_vm_writev(thread, &ours, 1, &theirs, 1, 0) };
    Ok(checked(copied as i64)? as usize)
}
