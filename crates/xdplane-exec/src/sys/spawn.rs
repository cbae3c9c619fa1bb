//! Starts the command, traced and behind a seccomp filter.
//!
//! Between `fork` and `exec` the child makes only system calls, since another thread may have held
//! any lock.

use std::ffi::{CStr, CString};
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::ptr::null;

use libc::sock_filter;
use xdplane_abi::Errno;

use super::notify::send_file;
use super::ptrace::{self, Resume};
use super::{Pid, checked};

pub(crate) const BPF_FS: &CStr = c"/sys/fs/bpf";

/// A seccomp filter. If it sends notifications, their listener is to be sent over the socket.
pub(crate) type Filter<'a> = (&'a [sock_filter], Option<&'a UnixStream>);

/// The step at which a command failed to start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Fork,
    Trace,
    Mount,
    Filter,
    Exec,
}

/// A mount namespace in which a folder stands at [`BPF_FS`].
pub(crate) struct Namespace {
    folder: CString,
    /// Each maps our own id to itself. Without privilege, a user namespace must come first.
    id_maps: [(&'static CStr, String); 3],
}

impl Namespace {
    /// `None` if the system does not allow one. A failure cannot be undone, so a child tries first.
    pub fn if_allowed(folder: CString) -> Option<Self> {
        let (user, group) = (rustix::process::geteuid(), rustix::process::getegid());
        let id_maps = [
            (c"/proc/self/setgroups", "deny".into()),
            (c"/proc/self/uid_map", format!("{0} {0} 1", user.as_raw())),
            (c"/proc/self/gid_map", format!("{0} {0} 1", group.as_raw())),
        ];
        let (this, mut status) = (Self { folder, id_maps }, 1);
        // SAFETY: the child makes only system calls, and `status` is an integer.
        unsafe {
            match checked(libc::fork()).ok()? {
                0 => libc::_exit(this.enter().is_err().into()),
                child => libc::waitpid(child as Pid, &mut status, 0),
            };
        }
        (status == 0).then_some(this)
    }

    fn enter(&self) -> Result<(), Errno> {
        // SAFETY: each pointer is null, a C string, or a buffer with its length.
        unsafe {
            if libc::unshare(libc::CLONE_NEWNS) != 0 {
                // In a user namespace, root would lose its rights to everything else.
                if libc::geteuid() == 0 {
                    return Err(Errno::EPERM);
                }
                checked(libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS))?;
                for (path, text) in &self.id_maps {
                    let file = checked(libc::open(path.as_ptr(), libc::O_WRONLY))? as i32;
                    checked(libc::write(file, text.as_ptr().cast(), text.len()) as i64)?;
                    libc::close(file);
                }
            }
            let one_way = libc::MS_REC | libc::MS_SLAVE;
            checked(libc::mount(null(), c"/".as_ptr(), null(), one_way, null()))?;
            let folder = self.folder.as_ptr();
            checked(libc::mount(folder, BPF_FS.as_ptr(), null(), libc::MS_BIND, null())).map(drop)
        }
    }
}

/// A process that has been started.
pub(crate) struct Child {
    pub id: Pid,
    failure: PipeReader,
}

impl Child {
    /// Once it has ended: why it never ran the command, if it did not.
    pub fn failure(&mut self) -> Option<(Step, Errno)> {
        let mut report = [0; 2];
        self.failure.read_exact(&mut report).ok()?;
        let step = [Step::Mount, Step::Filter, Step::Exec].into_iter();
        Some((step.into_iter().find(|&it| it as u8 == report[0])?, Errno(report[1].into())))
    }
}

/// Starts a command. `resume` says whether it is to stop at every system call.
pub(crate) fn spawn(
    command: &[CString],
    namespace: Option<&Namespace>,
    filter: Filter<'_>,
    resume: Resume,
) -> Result<Child, (Step, Errno)> {
    let arguments = Vec::from_iter(command.iter().map(|it| it.as_ptr()).chain([null()]));
    let pipe = || io::pipe().map_err(|error| (Step::Fork, Errno::of(&error)));
    let ((mut gate, mut opener), (failure, mut reporter)) = (pipe()?, pipe()?);
    // SAFETY: the child makes only system calls.
    let id = checked(unsafe { libc::fork() }).map_err(|errno| (Step::Fork, errno))? as Pid;
    if id == 0 {
        // SAFETY: the child never drops its copy, and the pointers lead to `command`.
        unsafe {
            libc::close(opener.as_raw_fd());
            if gate.read_exact(&mut [0]).is_ok() {
                let (step, errno) = become_command(&arguments, namespace, filter);
                _ = reporter.write(&[step as u8, errno.0 as u8]);
            }
            libc::_exit(127);
        }
    }
    if let Err(errno) = ptrace::seize(id, resume == Resume::Freely) {
        drop(opener);
        // SAFETY: the status is not wanted.
        unsafe { libc::waitpid(id, std::ptr::null_mut(), 0) };
        return Err((Step::Trace, errno));
    }
    // Only a stopped thread can be told to stop at system calls.
    ptrace::resume(id, Resume::Interrupt, 0);
    _ = opener.write(&[0]);
    Ok(Child { id, failure })
}

/// # Safety
/// `arguments` are C strings, and then null.
unsafe fn become_command(
    arguments: &[*const libc::c_char],
    namespace: Option<&Namespace>,
    filter: Filter<'_>,
) -> (Step, Errno) {
    if let Some(Err(errno)) = namespace.map(Namespace::enter) {
        return (Step::Mount, errno);
    }
    let (filter, socket) = filter;
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    // SAFETY: `program` describes the slice, which Linux only reads. The listener stays open.
    unsafe {
        // Rust ignores it, which the command would inherit.
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        let notifies =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, socket.map_or(0, |_| notifies));
        let installed = checked(libc::syscall(libc::SYS_seccomp, mode, flags, &program));
        let send = |listener| {
            socket.map_or(Ok(()), |it| send_file(it, BorrowedFd::borrow_raw(listener as i32)))
        };
        if let Err(errno) = installed.and_then(send) {
            return (Step::Filter, errno);
        }
        libc::execvp(arguments[0], arguments.as_ptr());
    }
    (Step::Exec, Errno::of(&io::Error::last_os_error()))
}
