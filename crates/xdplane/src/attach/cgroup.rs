//! Real cgroups, and the filters on them, whoever attached those.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use xdplane_kernel::{self as linux, Errno, Link, ProgramHandle};

use crate::groups::Sharing;
use crate::{Direction, Error, ErrorKind, Result};

/// A directory of Linux's cgroup v2 hierarchy. Listing its filters needs `CAP_NET_ADMIN`.
#[derive(Debug)]
pub struct Cgroup(linux::Cgroup);

/// A `cgroup_skb` program on a [`Cgroup`]. It displays as its name and id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CgroupProgram {
    id: u32,
    name: Option<String>,
    cgroup: Option<PathBuf>,
}

impl Cgroup {
    /// Opens a cgroup. The error says if the path is missing, or of cgroup v1, or no cgroup at all.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        linux::Cgroup::open(path.as_ref()).map(Self).map_err(Error::from_kernel)
    }

    /// Its absolute path.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// What `bpf_skb_cgroup_id` gives for its sockets, and the key of its storage.
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// Its own path and those of all the cgroups below it, by their ids.
    pub fn paths(&self) -> BTreeMap<u64, PathBuf> {
        let (mut paths, mut pending) = (BTreeMap::new(), vec![(self.id(), self.path().to_owned())]);
        while let Some((id, path)) = pending.pop() {
            let entries = path.read_dir().into_iter().flatten().flatten();
            let below = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
            pending.extend(below.map(|entry| (entry.ino(), entry.path())));
            paths.insert(id, path);
        }
        paths
    }

    /// Its own filters, in the order that they run.
    pub fn attached(&self, direction: Direction) -> Result<Vec<CgroupProgram>> {
        let (ids, _) = self.0.attached(direction.is_egress()).map_err(Error::from_kernel)?;
        Ok(ids.into_iter().map(|id| CgroupProgram::new(id, Some(self.path().into()))).collect())
    }

    /// The attach mode of its own filters, if it has any. xdplane always uses [`Sharing::Multi`].
    pub fn sharing(&self, direction: Direction) -> Result<Option<Sharing>> {
        let (ids, sharing) = self.0.attached(direction.is_egress()).map_err(Error::from_kernel)?;
        Ok((!ids.is_empty()).then_some(match sharing {
            linux::Sharing::Exclusive => Sharing::Exclusive,
            linux::Sharing::Override => Sharing::Override,
            linux::Sharing::Multi => Sharing::Multi,
        }))
    }

    /// The filters that its sockets' packets pass through, including inherited ones, in the order
    /// that they run.
    pub fn effective(&self, direction: Direction) -> Result<Vec<CgroupProgram>> {
        let ids = self.0.effective(direction.is_egress()).map_err(Error::from_kernel)?;
        // Linux gives only the ids. They are in the order of the cgroups that they come from.
        let mut candidates = self.attached(direction)?;
        for above in self.ancestors() {
            if candidates.is_empty() || above.sharing(direction)? == Some(Sharing::Multi) {
                candidates.extend(above.attached(direction)?);
            }
        }
        let mut candidates = candidates.into_iter().peekable();
        let program =
            |id| candidates.next_if(|it| it.id == id).unwrap_or(CgroupProgram::new(id, None));
        Ok(ids.into_iter().map(program).collect())
    }

    /// Those with these ids, as far as this process can see them.
    pub(super) fn with_ids(ids: &BTreeSet<u64>) -> Vec<Self> {
        let top = (!ids.is_empty()).then(linux::Cgroup::top).flatten();
        let paths = top.map(|top| Self(top).paths()).unwrap_or_default();
        ids.iter().filter_map(|id| Self::open(paths.get(id)?).ok()).collect()
    }

    fn ancestors(&self) -> impl Iterator<Item = Self> {
        self.0.ancestors().map(Self)
    }

    /// Explains an attachment that Linux would refuse with a bare `EPERM`.
    pub(super) fn check_allows(&self, direction: Direction) -> Result<()> {
        let mut obstacle = None;
        if let Some(sharing @ (Sharing::Exclusive | Sharing::Override)) = self.sharing(direction)? {
            obstacle = Some(("it".into(), sharing, self.attached(direction)?));
        }
        for above in self.ancestors() {
            let Some(sharing) = above.sharing(direction)? else { continue };
            if sharing == Sharing::Exclusive {
                let who = format!("its ancestor {}", above.path().display());
                obstacle = Some((who, sharing, above.attached(direction)?));
            }
            break;
        }
        let Some((who, sharing, programs)) = obstacle else { return Ok(()) };
        let Some(program) = programs.first() else { return Ok(()) };
        let problem = format!(
            "{who} has the {direction} filter {program} attached as {sharing}, which forbids \
             another here; its owner must detach it, or attach it as multi"
        );
        Err(self.error(ErrorKind::Forbidden, problem))
    }

    pub(super) fn link(&self, program: &ProgramHandle, direction: Direction) -> Result<Link> {
        self.0.link(program, direction.is_egress()).map_err(|error| match error.errno() {
            Some(Errno::EPERM) => {
                let problem = "Linux forbids a filter here: that needs CAP_NET_ADMIN, and no \
                               exclusive filter on an ancestor, even one outside this namespace";
                self.error(ErrorKind::Forbidden, problem)
            }
            _ => Error::from_kernel(error),
        })
    }

    pub(super) fn error(&self, kind: ErrorKind, problem: impl fmt::Display) -> Error {
        Error::new(kind, problem).about(self.path().display())
    }
}

impl CgroupProgram {
    fn new(id: u32, cgroup: Option<PathBuf>) -> Self {
        let info = ProgramHandle::by_id(id).and_then(|program| program.info()).ok();
        Self { id, name: info.map(|info| info.name).filter(|name| !name.is_empty()), cgroup }
    }

    /// The kernel's id for the program, as `bpftool` shows it.
    pub fn id(&self) -> u32 {
        self.id
    }

    /// The first 15 bytes of its name. Linux shows it only to processes with `CAP_SYS_ADMIN`.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The cgroup that it is attached to, unless that is above what this process can see.
    pub fn cgroup(&self) -> Option<&Path> {
        self.cgroup.as_deref()
    }
}

impl fmt::Display for CgroupProgram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "`{name}` (id {})", self.id),
            None => write!(f, "with id {}", self.id),
        }
    }
}
