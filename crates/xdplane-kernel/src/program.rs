//! A program in the kernel, whoever loaded it.

use std::path::Path;
use std::sync::Arc;

use xdplane_abi::verdict::xdp;
use xdplane_object::btf::TypeId;

use crate::host::{objects, privilege};
use crate::sys::{self, Fd, ObjectKind, ProgramRequest};
use crate::{Errno, Error, ProgramInfo, Result};

/// Keeps a program loaded. Clones are the same program.
#[derive(Clone, Debug)]
pub struct ProgramHandle(pub(crate) Arc<Fd>);

impl ProgramHandle {
    /// The name of [`passing`](Self::passing) programs.
    pub const PASSING: &str = "xdplane_output";

    /// Loads a program that passes every packet, for a driver that sends XDP frames only while it
    /// has a program.
    pub fn passing() -> Result<ProgramHandle> {
        // Linux before 5.18 refuses the flag that accepts fragments.
        let loaded = Self::load_passing(true).or_else(|_| Self::load_passing(false));
        let failed = |errno| Error::system(format!("load `{}`", Self::PASSING), errno);
        loaded.map_err(failed).map_err(privilege::explain)
    }

    /// Whether this kernel loads XDP programs, but none for frames that span several buffers.
    pub fn lacks_fragments() -> bool {
        Self::load_passing(true).is_err() && Self::load_passing(false).is_ok()
    }

    fn load_passing(frags: bool) -> Result<ProgramHandle, Errno> {
        let (name, insns) = (Self::PASSING, &privilege::returning(xdp::PASS));
        let request = ProgramRequest { name, insns, frags, ..Default::default() };
        sys::load_program(&request, &mut []).map(|fd| ProgramHandle(Arc::new(fd)))
    }

    /// The number of its file descriptor, by which netlink names it.
    pub fn descriptor(&self) -> u32 {
        self.0.number()
    }

    /// Opens any program on the machine.
    pub fn by_id(id: u32) -> Result<ProgramHandle> {
        objects::by_id(ObjectKind::Program, id).map(|fd| ProgramHandle(Arc::new(fd)))
    }

    /// Opens a pinned program.
    pub fn open_pinned(path: &Path) -> Result<ProgramHandle> {
        objects::open_pinned(ObjectKind::Program, path).map(|fd| ProgramHandle(Arc::new(fd)))
    }

    /// Its id, name and maps.
    pub fn info(&self) -> Result<ProgramInfo> {
        sys::program_info(&self.0).map_err(|errno| Error::system("describe a program", errno))
    }

    /// Its function among its [types](ProgramInfo::types), which has its whole name.
    pub fn function(&self) -> Option<TypeId> {
        sys::main_function(&self.0).ok()?.map(TypeId)
    }

    /// Makes the program outlive this process.
    pub fn pin(&self, path: &Path) -> Result<()> {
        objects::pin(&self.0, path)
    }
}
