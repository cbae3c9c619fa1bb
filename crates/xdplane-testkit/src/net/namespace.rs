//! A network namespace, and running things in it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{panic, thread};

use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space, unshare_unsafe};

use super::{PATIENCE, wait_until};
use crate::{skip, tool};

/// A namespace that only a descriptor holds, so that not even a killed test leaves it behind.
#[derive(Debug)]
pub struct Namespace(Arc<File>);

impl Namespace {
    /// One with loopback up and IPv6 off, so that it sends nothing by itself.
    pub fn new() -> Option<Self> {
        tool("ip")?;
        let made = on_a_thread(|| {
            #[expect(unsafe_code, reason = "no safe call gives one thread a namespace")]
            // SAFETY: only unsharing the table of file descriptors is unsafe, and this does not.
            (unsafe { unshare_unsafe(UnshareFlags::NEWNET) })?;
            File::open("/proc/thread-self/ns/net")
        });
        let namespace = match made {
            Ok(file) => Self(Arc::new(file)),
            Err(error) => return skip(&format!("cannot make a network namespace: {error}")),
        };
        namespace.sysctl("ipv6/conf/all/disable_ipv6", "1");
        // A new namespace copies the machine's IPv4 settings.
        namespace.sysctl("ipv4/ip_forward", "0");
        namespace.ip("link set lo up");
        Some(namespace)
    }

    /// The first namespace of an emulated guest. Skips on any other machine.
    pub fn of_guest() -> Option<Self> {
        super::guest::inside()?;
        Some(Self(Arc::new(File::open("/proc/1/ns/net").expect("the first process's namespace"))))
    }

    /// A path for `ip link set ... netns` and `nsenter --net=`.
    pub fn path(&self) -> String {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }

    /// Runs `work` on a thread inside. Sockets, threads and processes that it makes stay there.
    pub fn run<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        on_a_thread(|| {
            enter(&self.0).expect("the namespace can be entered");
            work()
        })
    }

    /// A command that runs inside. The child is the program itself, and sees the test's mounts.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let (mut command, namespace) = (Command::new(program), self.0.clone());
        #[expect(unsafe_code, reason = "the child must move between fork and exec")]
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe {
            command.pre_exec(move || enter(&namespace))
        };
        command
    }

    /// Runs `ip` commands, one a line, and returns what they print. Panics if one fails.
    pub fn ip(&self, commands: &str) -> String {
        let mut input = tempfile::NamedTempFile::new().expect("a temporary file");
        writeln!(input, "{commands}").expect("room for the commands");
        succeed(self.command("ip").arg("-batch").arg(input.path()), commands)
    }

    /// Runs a command line, split at spaces, and returns what it prints. Panics if it fails.
    pub fn output(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        succeed(self.command(words.next().expect("a program")).args(words), line)
    }

    /// Sets one of the namespace's own settings, named by its path below `/proc/sys/net`.
    pub fn sysctl(&self, name: &str, value: &str) {
        let written = self.run(|| std::fs::write(format!("/proc/sys/net/{name}"), value));
        written.unwrap_or_else(|error| panic!("{name}: {error}"));
    }

    /// Waits until an interface sends, which it does a little after it and its peer are set up.
    pub fn wait_for_link(&self, name: &str) {
        let is_ready = || self.ip(&format!("link show {name}")).contains("state UP");
        assert!(wait_until(PATIENCE, is_ready), "{name} stays down");
    }
}

fn enter(namespace: &File) -> std::io::Result<()> {
    Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?)
}

fn on_a_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    // `skip` and panics name the test by its thread.
    let builder = thread::Builder::new().name(thread::current().name().unwrap_or("test").into());
    let result = thread::scope(|scope| builder.spawn_scoped(scope, work).expect("a thread").join());
    result.unwrap_or_else(|payload| panic::resume_unwind(payload))
}

fn succeed(command: &mut Command, what: &str) -> String {
    let output = command.stdin(Stdio::null()).output();
    let output = output.unwrap_or_else(|error| panic!("{what}: {error}"));
    assert!(output.status.success(), "{what}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}
