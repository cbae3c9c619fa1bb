//! Child cgroups that a test makes for itself.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::skip;

/// A new cgroup below this process's own. Dropping it removes it and all below it, and with them
/// whatever is attached.
#[derive(Debug)]
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// Skips the test where there is no cgroup v2 hierarchy to write to.
    pub fn new() -> Option<Self> {
        Self::below(&own_cgroup("").or_else(|| skip("cgroup v2 is not mounted"))?)
    }

    /// One in the version 1 hierarchy of `pids`. Most systems have none, which is no skip to report.
    pub fn of_v1() -> Option<Self> {
        Self::below(&own_cgroup("pids")?)
    }

    fn below(own: &Path) -> Option<Self> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let path = own.join(format!("xdplane-test-{}-{number}", std::process::id()));
        match fs::create_dir(&path) {
            Ok(()) => Some(Self(path)),
            Err(error) => skip(&format!("cannot make {}: {error}", path.display())),
        }
    }

    /// Its directory.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Makes a cgroup at a path below it, and returns the directory.
    pub fn child(&self, path: &str) -> PathBuf {
        let path = self.0.join(path);
        fs::create_dir(&path).expect("a child cgroup");
        path
    }

    /// Whether a UDP datagram of `len` bytes could be sent from a socket in `cgroup`. It goes to a
    /// closed port on the loopback interface of a new network namespace.
    pub fn sends(cgroup: &Path, len: usize) -> bool {
        let script = r#"echo $$ >"$1/cgroup.procs" && ip link set lo up || exit 9
            printf "%$2s" "" >/dev/udp/127.0.0.1/9"#;
        let mut command = Command::new("unshare");
        command.args(["--net", "bash", "-c", script, "-"]).arg(cgroup).arg(len.to_string());
        let output = command.env("LC_ALL", "C").output().expect("unshare starts");
        let said = String::from_utf8_lossy(&output.stderr);
        let was_refused =
            output.status.code() == Some(1) && said.contains("write error: Operation not");
        assert!(output.status.success() || was_refused, "{said}");
        !was_refused
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        remove(&self.0);
    }
}

fn remove(cgroup: &Path) {
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten().map(|entry| entry.path());
    entries.filter(|path| path.is_dir()).for_each(|child| remove(&child));
    let _ = fs::remove_dir(cgroup);
}

/// This process's cgroup in the version 1 hierarchy of a controller, or for "" in version 2.
fn own_cgroup(controller: &str) -> Option<PathBuf> {
    let mounts = fs::read_to_string("/proc/self/mounts").ok()?;
    let top = mounts.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, top, "cgroup2", ..] if controller.is_empty() => Some(top),
        [_, top, "cgroup", options, ..] if options.split(',').any(|it| it == controller) => {
            Some(top)
        }
        _ => None,
    })?;
    let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = memberships.lines().find_map(|line| line.split_once(&format!(":{controller}:/")))?;
    Some(Path::new(top).join(own.1))
}
