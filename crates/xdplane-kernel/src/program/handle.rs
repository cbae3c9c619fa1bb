//! A program in the kernel, whoever loaded it.

use std::path::Path;
use std::sync::Arc;

use crate::sys::{self, Fd, Sort};
use crate::{Error, Map, Result, objects};

/// Keeps a program loaded. Clones are the same program.
#[derive(Clone, Debug)]
pub struct ProgramHandle(pub(crate) Arc<Fd>);

/// What the kernel says of a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProgramInfo {
    /// Its id.
    pub id: u32,
    /// Linux's `BPF_PROG_TYPE_*` number.
    pub kind: u32,
    /// The first 15 bytes of its name.
    pub name: String,
    /// The ids of the maps that it uses.
    pub map_ids: Vec<u32>,
}

impl ProgramHandle {
    /// Opens any program on the machine.
    pub fn by_id(id: u32) -> Result<ProgramHandle> {
        objects::by_id(Sort::Program, id).map(|fd| ProgramHandle(Arc::new(fd)))
    }

    /// Opens a pinned program.
    pub fn open_pinned(path: &Path) -> Result<ProgramHandle> {
        objects::open_pinned(Sort::Program, path).map(|fd| ProgramHandle(Arc::new(fd)))
    }

    /// Its id, name and maps.
    pub fn info(&self) -> Result<ProgramInfo> {
        sys::program_info(&self.0).map_err(|errno| Error::system("describe a program", errno))
    }

    /// Opens the maps that it uses.
    pub fn maps(&self) -> Result<Vec<Map>> {
        self.info()?.map_ids.into_iter().map(Map::by_id).collect()
    }

    /// Makes the program outlive this process.
    pub fn pin(&self, path: &Path) -> Result<()> {
        objects::pin(&self.0, path)
    }
}
