//! A BPF file system of a test's own.

use std::path::Path;

use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};
use tempfile::TempDir;

/// Mounted on a temporary folder. Dropping it releases everything pinned there.
#[derive(Debug)]
pub struct BpfFs(TempDir);

impl BpfFs {
    /// Skips without root.
    pub fn new() -> Option<Self> {
        let folder = TempDir::with_prefix("xdplane-bpffs-").expect("a temporary folder");
        match mount("bpf", folder.path(), "bpf", MountFlags::empty(), None) {
            Ok(()) => Some(Self(folder)),
            Err(errno) => crate::skip(&format!("cannot mount a BPF file system: {errno}")),
        }
    }

    /// Where it is mounted.
    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for BpfFs {
    fn drop(&mut self) {
        let _ = unmount(self.path(), UnmountFlags::DETACH);
    }
}
