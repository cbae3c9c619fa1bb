//! A thread that has stopped at a system call, and can be made to make others.

use std::collections::VecDeque;
use std::fs::File;
use std::rc::Rc;

use libc::{SYS_close, SYS_getpid, SYS_mmap, SYS_munmap};
use xdplane_abi::Errno;

use crate::sys::Pid;
use crate::sys::ptrace::{self, Registers, Resume, Stop, Syscall};

/// The room for what such calls read and write.
pub(super) const SCRATCH_BYTES: u64 = 128 << 10;
const GONE: Errno = Errno(libc::ESRCH);
/// The length of the `syscall` instruction.
const INSTRUCTION: u64 = 2;

/// What becomes of a system call.
#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    /// Linux gets it. If the thread has made other calls meanwhile, it stops at this one again.
    Pass,
    Return(Result<u64, Errno>),
}

pub(super) struct Thread<'a> {
    pub id: Pid,
    pub call: Syscall,
    resume: Resume,
    /// The stops of other threads that came while we waited for this one.
    later: &'a mut VecDeque<(Pid, Stop)>,
    /// Its registers at its own call. `None` if it is not stopped, or has ended since.
    saved: Option<Registers>,
    has_made_call: bool,
    /// Its `/proc/ID/fd`, if that is kept open. A lookup from there takes half the time.
    pub descriptors: Option<Rc<File>>,
    signal_mask: Option<u64>,
    scratch: Option<u64>,
    /// It was told to stop meanwhile, by SIGSTOP or because its process has.
    missed: [bool; 2],
}

impl<'a> Thread<'a> {
    /// `None` if it has been killed.
    pub fn new(id: Pid, resume: Resume, later: &'a mut VecDeque<(Pid, Stop)>) -> Option<Self> {
        let saved = ptrace::registers(id).ok()?;
        Some(Self {
            saved: Some(saved),
            resume,
            ..Self::waiting(id, Syscall::of(&saved), None, later)
        })
    }

    /// One that waits for the answer to a notification, and so can make no other call.
    pub fn waiting(
        id: Pid,
        call: Syscall,
        descriptors: Option<Rc<File>>,
        later: &'a mut VecDeque<(Pid, Stop)>,
    ) -> Self {
        let (saved, has_made_call, signal_mask, scratch, missed) = Default::default();
        Self {
            id,
            call,
            resume: Resume::Freely,
            later,
            saved,
            has_made_call,
            descriptors,
            signal_mask,
            scratch,
            missed,
        }
    }

    /// Makes it make a call, which must not block: every other thread waits meanwhile.
    pub fn run(&mut self, number: i64, args: &[u64]) -> Result<u64, Errno> {
        // The first call takes the place of its own. For a later one it goes back an instruction.
        let (mut registers, mut stops) = (self.saved.ok_or(GONE)?, 1);
        if std::mem::replace(&mut self.has_made_call, true) {
            if self.signal_mask.is_none() {
                self.signal_mask = Some(ptrace::replace_signal_mask(self.id, !0)?);
            }
            (registers.rip, registers.rax, stops) = (registers.rip - INSTRUCTION, number as u64, 2);
        }
        let Registers { orig_rax, rdi, rsi, rdx, r10, r8, r9, .. } = &mut registers;
        *orig_rax = number as u64;
        [rdi, rsi, rdx, r10, r8, r9].into_iter().zip(args).for_each(|(slot, arg)| *slot = *arg);
        ptrace::set_registers(self.id, &registers)?;
        (0..stops).try_for_each(|_| self.step())?;
        match ptrace::registers(self.id)?.rax {
            result if (-4095..0).contains(&(result as i64)) => Err(Errno(-(result as i32))),
            result => Ok(result),
        }
    }

    /// Makes its own call, with any changes to the arguments.
    pub fn run_own(&mut self) -> Result<u64, Errno> {
        let Syscall { number, args } = self.call;
        self.run(number, &args)
    }

    pub fn close(&mut self, descriptor: u64) {
        _ = self.run(SYS_close, &[descriptor]);
    }

    /// Lets it go on to the next entry or exit of a call.
    fn step(&mut self) -> Result<(), Errno> {
        let mut signal = 0;
        loop {
            ptrace::resume(self.id, Resume::ToSyscall, std::mem::take(&mut signal));
            // A leader's death is reported only after that of its threads, so wait for all of them.
            let stop = loop {
                match ptrace::wait(true)?.ok_or(GONE)? {
                    (id, stop) if id == self.id => break stop,
                    other => self.later.push_back(other),
                }
            };
            match stop {
                Stop::Syscall => return Ok(()),
                Stop::Seccomp | Stop::Other => {}
                Stop::Signal(libc::SIGSTOP) => self.missed[0] = true,
                Stop::Group => self.missed[1] = true,
                // Every signal is blocked, so this is one that is forced on it and kills it.
                Stop::Signal(fatal) => signal = fatal,
                // After an exec, its id is that of the thread which has killed it.
                Stop::Ended(_) | Stop::Exec => {
                    self.later.push_back((self.id, stop));
                    self.saved = None;
                    return Err(GONE);
                }
            }
        }
    }

    /// The address of [`SCRATCH_BYTES`] in its memory.
    pub fn scratch(&mut self) -> Result<u64, Errno> {
        if let Some(address) = self.scratch {
            return Ok(address);
        }
        let access = (libc::PROT_READ | libc::PROT_WRITE) as u64;
        let flags = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
        let address = self.run(SYS_mmap, &[0, SCRATCH_BYTES, access, flags, !0, 0])?;
        Ok(*self.scratch.insert(address))
    }

    pub fn free_scratch(&mut self) {
        if let Some(address) = self.scratch.take() {
            _ = self.run(SYS_munmap, &[address, SCRATCH_BYTES]);
        }
    }

    /// Ends the stop. An error can only mean that the thread has been killed.
    pub fn finish(mut self, action: Action) -> Result<(), Errno> {
        self.free_scratch();
        let result = match action {
            Action::Return(result) => Some(result.unwrap_or_else(Errno::negated)),
            Action::Pass => None,
        };
        // An outer filter has yet to see the call, and may object to a number that names none.
        if result.is_some() && !self.has_made_call && self.resume == Resume::ToSyscall {
            _ = self.run(SYS_getpid, &[]);
        }
        let saved = self.saved.ok_or(GONE)?;
        match result {
            // Linux skips a call whose number names none.
            Some(rax) => ptrace::set_registers(self.id, &Registers { orig_rax: !0, rax, ..saved })?,
            None if self.has_made_call => {
                let again =
                    Registers { rip: saved.rip - INSTRUCTION, rax: saved.orig_rax, ..saved };
                ptrace::set_registers(self.id, &again)?;
            }
            None => {}
        }
        self.signal_mask.map(|mask| ptrace::replace_signal_mask(self.id, mask)).transpose()?;
        match self.missed {
            [true, _] => crate::sys::kill(self.id, libc::SIGSTOP),
            [_, true] => ptrace::resume(self.id, Resume::Interrupt, 0),
            _ => {}
        }
        ptrace::resume(self.id, self.resume, 0);
        Ok(())
    }
}
