//! Follows the command and its children, and hands their system calls to the [`Kernel`].
//!
//! Usually a seccomp filter picks the few calls at which a thread stops. If this process is behind a
//! filter already, as in a container, that one's refusal of `bpf` would outrank ours. The command
//! then stops at every call, which comes before any filter, and `bpf` is replaced by `getpid`.
//! Either way, Linux never runs the call.

mod caller;
mod calls;
mod fast_path;
mod filter;
mod handover;
mod paths;
mod sockets;
mod thread;

use std::collections::{HashSet, VecDeque};
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use xdplane_abi::Errno;

use self::caller::{field, status_of};
use self::handover::Handover;
use self::sockets::Sockets;
use self::thread::Thread;
use crate::Error;
use crate::kernel::Kernel;
use crate::sys::ptrace::{self, Resume, Stop};
use crate::sys::signals::Forwarding;
use crate::sys::spawn::{self, Child, Namespace, Step};
use crate::sys::{self, Pid};

/// How long the command's children may outlive it.
const GRACE: Duration = Duration::from_secs(1);
/// Calls come in bursts, and waking a sleeping tracer would take longer than answering one.
const SPIN: Duration = Duration::from_micros(60);

pub(crate) struct Tracer<'a> {
    kernel: &'a Mutex<Kernel>,
    child: Child,
    name: String,
    resume: Resume,
    /// Whether `/sys/fs/bpf` is made private by changing paths, for lack of a mount namespace.
    redirects_paths: bool,
    handover: Handover,
    sockets: Sockets,
    threads: HashSet<Pid>,
    /// The threads that have called `bpf`.
    loaders: HashSet<Pid>,
    spin: Duration,
}

impl<'a> Tracer<'a> {
    /// Starts the command. Only the same thread can then [follow](Self::follow) it.
    pub fn start(
        command: &[OsString],
        kernel: &'a Arc<Mutex<Kernel>>,
        folder: &Path,
    ) -> Result<Self, Error> {
        let name = command.first().map(|it| it.to_string_lossy().into_owned()).unwrap_or_default();
        let c_string = |bytes: &[u8]| CString::new(bytes).ok();
        let arguments =
            command.iter().map(|it| c_string(it.as_bytes())).collect::<Option<Vec<_>>>();
        let arguments = arguments.filter(|all| !all.is_empty());
        let arguments = arguments.ok_or_else(|| failure(&name, (Step::Exec, Errno::EINVAL)))?;
        let handover = Handover::new(folder).map_err(Error::system("cannot make a socket"))?;

        std::fs::metadata("/proc/self").map_err(Error::system("cannot read /proc"))?;
        let is_confined = field(&status_of("thread-self"), "Seccomp") == Some("2");
        let pins = c_string(kernel.lock().pins.folder().as_os_str().as_bytes());
        let namespace = pins.filter(|_| !is_confined).and_then(Namespace::if_allowed);
        let redirects_paths = namespace.is_none();
        kernel.lock().pins.is_mounted = !redirects_paths;
        let is_fast = !is_confined && fast_path::is_reliable();
        let courier = is_fast.then(UnixStream::pair).transpose();
        let (ours, theirs) = courier.map_err(Error::system("cannot make a socket"))?.unzip();
        let (filter, resume) = match is_confined {
            true => (filter::backstop(), Resume::ToSyscall),
            false => (filter::general(redirects_paths, is_fast), Resume::Freely),
        };
        // A process that escapes tracing may keep the filter for ever, so nobody waits for this thread.
        let shared = Arc::downgrade(kernel);
        let serve =
            |socket| std::thread::Builder::new().spawn(move || fast_path::serve(&socket, &shared));
        ours.map(serve).transpose().map_err(Error::system("cannot start a thread"))?;
        let child =
            spawn::spawn(&arguments, namespace.as_ref(), (&filter, theirs.as_ref()), resume);
        let child = child.map_err(|cause| failure(&name, cause))?;

        // We hold a descriptor for each of the command's objects.
        let maximum = getrlimit(Resource::Nofile).maximum;
        _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let has_spare_cpu = std::thread::available_parallelism().is_ok_and(|cpus| cpus.get() > 1);
        let spin = if has_spare_cpu && !is_fast { SPIN } else { Duration::ZERO };
        let (sockets, threads, loaders) = (Sockets::default(), [child.id].into(), HashSet::new());
        Ok(Self {
            kernel,
            child,
            name,
            resume,
            redirects_paths,
            handover,
            sockets,
            threads,
            loaders,
            spin,
        })
    }

    /// Answers calls until the command has ended, and then ends what it has left running.
    pub fn follow(mut self) -> Result<ExitStatus, Error> {
        let (forwarding, mut stops) = (Forwarding::to(self.child.id), VecDeque::new());
        let mut spin = Duration::ZERO;
        let status = loop {
            let next = next_stop(&mut stops, spin, None);
            let (id, stop) = next.ok_or(Error::System("the command cannot be followed".into()))?;
            spin = if self.loaders.contains(&id) { self.spin } else { Duration::ZERO };
            self.handle(id, stop, &mut stops);
            match stop {
                Stop::Ended(status) if id == self.child.id => break ExitStatus::from_raw(status),
                Stop::Group if id == self.child.id => forwarding.follow_stop(),
                _ => {}
            }
        };
        drop(forwarding);
        let deadline = Instant::now() + GRACE;
        while let Some((id, stop)) = next_stop(&mut stops, Duration::ZERO, Some(deadline)) {
            self.handle(id, stop, &mut stops);
        }
        self.end_all(stops);
        match self.child.failure() {
            Some(cause) => Err(failure(&self.name, cause)),
            None => Ok(status),
        }
    }

    fn handle(&mut self, id: Pid, stop: Stop, later: &mut VecDeque<(Pid, Stop)>) {
        match stop {
            Stop::Ended(_) => _ = (self.threads.remove(&id), self.loaders.remove(&id)),
            Stop::Syscall if !ptrace::is_at_entry(id) => ptrace::resume(id, self.resume, 0),
            Stop::Syscall | Stop::Seccomp => {
                let Some(mut thread) = Thread::new(id, self.resume, later) else { return };
                let action = self.answer(&mut thread);
                _ = thread.finish(action);
            }
            Stop::Signal(signal) => {
                fast_path::restart_if_withdrawn(id);
                ptrace::resume(id, self.resume, signal);
            }
            Stop::Group => ptrace::resume(id, Resume::Listen, 0),
            Stop::Exec | Stop::Other => {
                self.threads.insert(id);
                ptrace::resume(id, self.resume, 0);
            }
        }
    }

    fn end_all(&mut self, mut stops: VecDeque<(Pid, Stop)>) {
        // A thread that has called exec leaves its id without a word, and another may have it by now.
        let tracer = rustix::thread::gettid().as_raw_nonzero().to_string();
        let is_ours = |id: &Pid| field(&status_of(id), "TracerPid") == Some(&tracer);
        let left = Vec::from_iter(self.threads.iter().copied().filter(is_ours));
        if !left.is_empty() {
            let report = &mut self.kernel.lock().report;
            report.once("the command left processes running, which have been killed".into());
        }
        left.into_iter().for_each(|id| sys::kill(id, libc::SIGKILL));
        while let Some((id, stop)) = next_stop(&mut stops, Duration::ZERO, None) {
            if !matches!(stop, Stop::Ended(_)) && is_ours(&id) {
                sys::kill(id, libc::SIGKILL);
            }
        }
    }
}

/// Sends SIGINT to every process that a thread traces, as Ctrl-C would. A shell or `go run` does not
/// pass it on to the loader that it has started.
pub(crate) fn interrupt(tracer: Pid) {
    let tracer = tracer.to_string();
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<Pid>().ok());
    let traced = processes.filter(|id| field(&status_of(id), "TracerPid") == Some(&tracer));
    // What the command starts in order to clean up must not be among them.
    for id in Vec::from_iter(traced) {
        sys::kill(id, libc::SIGINT);
    }
}

/// `None` once no thread is left, or the deadline has passed.
fn next_stop(
    stops: &mut VecDeque<(Pid, Stop)>,
    spin: Duration,
    deadline: Option<Instant>,
) -> Option<(Pid, Stop)> {
    let start = Instant::now();
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        if let Some(stop) = stops.pop_front() {
            return Some(stop);
        }
        let blocks = deadline.is_none() && start.elapsed() >= spin;
        match ptrace::wait(blocks).ok()? {
            Some(stop) => return Some(stop),
            None if deadline.is_some() => std::thread::sleep(Duration::from_micros(200)),
            None => std::thread::yield_now(),
        }
    }
    None
}

fn failure(name: &str, (step, errno): (Step, Errno)) -> Error {
    match step {
        Step::Exec => Error::Command { name: name.into(), cause: errno },
        Step::Trace => Error::Tracing(errno),
        Step::Fork => Error::System(format!("cannot start a process: {errno}")),
        Step::Mount => Error::System(format!("cannot make a private /sys/fs/bpf: {errno}")),
        Step::Filter => Error::System(format!(
            "cannot install a seccomp filter: {errno}; allow the seccomp system call"
        )),
    }
}
