//! A cgroup, and the `cgroup_skb` programs on it.

use std::path::{Path, PathBuf};

use crate::host::privilege;
use crate::sys::{self, Fd};
use crate::{Errno, Error, Link, ProgramHandle, Result};

const CGROUP_MAGIC: u64 = 0x0027_e0eb;
const CGROUP2_MAGIC: u64 = 0x6367_7270;
const REPLACE: u32 = 1 << 2;
const QUERY_EFFECTIVE: u32 = 1;

/// What the programs on a cgroup allow, by Linux's flags. A link always attaches as `Multi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sharing {
    /// No other program, here or below.
    Exclusive = 0,
    /// A cgroup below may have a program in its place.
    Override = 1,
    /// Others here and below, all of which run.
    Multi = 2,
}

/// An open directory of the version 2 hierarchy. Its methods take a direction as `egress`.
#[derive(Debug)]
pub struct Cgroup {
    fd: Fd,
    id: u64,
    path: PathBuf,
}

impl Cgroup {
    /// Opens a cgroup, or says what the path is instead.
    pub fn open(path: &Path) -> Result<Cgroup> {
        privilege::require_linux()?;
        let refusal = |problem: &str| {
            let advice = match hierarchy() {
                Some(top) => format!("name a directory under {}", top.display()),
                None => "none is mounted: `mount -t cgroup2 none DIR` mounts it".into(),
            };
            let path = path.display();
            Error::BadArgument(format!("{path} {problem}; filters need cgroup v2, so {advice}"))
        };
        let failed = |errno| match errno {
            Errno::ENOENT => refusal("does not exist"),
            Errno::ENOTDIR => refusal("is not a directory"),
            _ => Error::system(format!("open {}", path.display()), errno),
        };
        match sys::open_directory(path).map_err(failed)? {
            (fd, id, CGROUP2_MAGIC) => {
                let path = path.canonicalize().map_err(|error| failed(Errno::of(&error)))?;
                Ok(Cgroup { fd, id, path })
            }
            (.., CGROUP_MAGIC) => Err(refusal("is in a cgroup v1 hierarchy")),
            _ => Err(refusal("is not a cgroup")),
        }
    }

    /// The highest that this process can see, if the hierarchy is mounted.
    pub fn top() -> Option<Cgroup> {
        Cgroup::open(&hierarchy()?).ok()
    }

    /// The id that programs see, which no later cgroup gets.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Its absolute path, without links.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Those above it, nearest first, as far as this process can see them.
    pub fn ancestors(&self) -> impl Iterator<Item = Cgroup> {
        self.path.ancestors().skip(1).map_while(|path| Cgroup::open(path).ok())
    }

    /// The ids of its own programs in the order that they run, and what those allow.
    pub fn attached(&self, egress: bool) -> Result<(Vec<u32>, Sharing)> {
        let (ids, flags) = self.query(egress, 0)?;
        let is_set = |&sharing: &Sharing| flags & sharing as u32 != 0;
        let sharing = [Sharing::Multi, Sharing::Override].into_iter().find(is_set);
        Ok((ids, sharing.unwrap_or(Sharing::Exclusive)))
    }

    /// The ids of the programs that its sockets' packets meet, inherited ones too, in order.
    pub fn effective(&self, egress: bool) -> Result<Vec<u32>> {
        self.query(egress, QUERY_EFFECTIVE).map(|(ids, _)| ids)
    }

    fn query(&self, egress: bool, flags: u32) -> Result<(Vec<u32>, u32)> {
        let mut ids = vec![0; 64];
        loop {
            match sys::query_programs(&self.fd, egress.into(), flags, &mut ids) {
                Ok((count, flags)) => return Ok((ids.into_iter().take(count).collect(), flags)),
                Err(Errno::ENOSPC) => ids.resize(2 * ids.len(), 0),
                Err(errno) => {
                    return Err(privilege::explain(self.failed("list the filters of", errno)));
                }
            }
        }
    }

    /// Attaches a program after those that are there, for as long as the link lasts.
    pub fn link(&self, program: &ProgramHandle, egress: bool) -> Result<Link> {
        let link = sys::create_link(&program.0, self.fd.number(), egress.into(), 0);
        link.map(Link).map_err(|errno| self.failed("attach to", errno))
    }

    /// Attaches a program for as long as the cgroup lasts, perhaps in the place of another.
    pub fn attach(
        &self,
        program: &ProgramHandle,
        egress: bool,
        sharing: Sharing,
        replaced: Option<&ProgramHandle>,
    ) -> Result<()> {
        let flags = sharing as u32 | replaced.map_or(0, |_| REPLACE);
        let replaced = replaced.map(|program| &*program.0);
        sys::attach_program(&self.fd, &program.0, egress.into(), flags, replaced)
            .map_err(|errno| self.failed("attach to", errno))
    }

    /// Undoes [`attach`](Self::attach).
    pub fn detach(&self, program: &ProgramHandle, egress: bool) -> Result<()> {
        sys::detach_program(&self.fd, &program.0, egress.into())
            .map_err(|errno| self.failed("detach from", errno))
    }

    fn failed(&self, verb: &str, errno: Errno) -> Error {
        let hint = match errno {
            Errno::E2BIG => Some("a cgroup takes 64 programs in each direction"),
            Errno::EINVAL => Some("a program that can return 2 or 3 is only for egress"),
            _ => None,
        };
        Error::with_hint(format!("{verb} {}", self.path.display()), errno, hint)
    }
}

/// Where the version 2 hierarchy is mounted.
fn hierarchy() -> Option<PathBuf> {
    let mounts = std::fs::read_to_string("/proc/self/mounts").ok()?;
    mounts.lines().find_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
        [_, place, "cgroup2", ..] => Some(place.into()),
        _ => None,
    })
}
