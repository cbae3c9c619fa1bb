//! The process that has made a call. Nothing that comes from it is trusted.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;

use xdplane_abi::Errno;

use crate::sys::PAGE;

/// `PATH_MAX`
pub(crate) const PATH_BYTES: usize = 4096;
/// A buffer grows by this much at a time, so that a wrong size fails before it costs much memory.
const READ_STEP: u64 = 1 << 20;

/// What tells an open file from any other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FileId {
    pub device: u64,
    pub inode: u64,
}

impl FileId {
    pub fn of(metadata: &Metadata) -> Self {
        Self { device: metadata.dev(), inode: metadata.ino() }
    }

    pub fn of_file(file: &File) -> Result<Self, Errno> {
        file.metadata().map(|metadata| Self::of(&metadata)).map_err(os)
    }
}

pub(crate) fn os(error: impl Into<io::Error>) -> Errno {
    Errno::of(&error.into())
}

/// A caller's memory. A bad address gives `EFAULT`.
pub(crate) trait Memory {
    fn read_into(&mut self, address: u64, out: &mut [u8]) -> Result<(), Errno>;

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Errno>;

    fn read(&mut self, address: u64, len: u64) -> Result<Vec<u8>, Errno> {
        let mut bytes = Vec::new();
        for start in (0..len).step_by(READ_STEP as usize) {
            bytes.resize(len.min(start + READ_STEP) as usize, 0);
            self.read_into(address.wrapping_add(start), &mut bytes[start as usize..])?;
        }
        Ok(bytes)
    }

    fn read_u32(&mut self, address: u64) -> Result<u32, Errno> {
        let mut bytes = [0; 4];
        self.read_into(address, &mut bytes).map(|()| u32::from_ne_bytes(bytes))
    }

    fn read_u64(&mut self, address: u64) -> Result<u64, Errno> {
        let mut bytes = [0; 8];
        self.read_into(address, &mut bytes).map(|()| u64::from_ne_bytes(bytes))
    }

    fn write_u32(&mut self, address: u64, number: u32) -> Result<(), Errno> {
        self.write(address, &number.to_ne_bytes())
    }

    /// A C string, or its first `most` bytes. It reads no page after the one with its end.
    fn read_string(&mut self, address: u64, most: usize) -> Result<Vec<u8>, Errno> {
        let mut text = Vec::new();
        while text.len() < most {
            let at = address.wrapping_add(text.len() as u64);
            let part = self.read(at, (PAGE - at % PAGE).min((most - text.len()) as u64))?;
            text.extend(part.iter().take_while(|&&byte| byte != 0));
            if part.contains(&0) {
                break;
            }
        }
        Ok(text)
    }

    fn read_path(&mut self, address: u64) -> Result<Vec<u8>, Errno> {
        match self.read_string(address, PATH_BYTES)? {
            path if path.is_empty() => Err(Errno::ENOENT),
            path if path.len() == PATH_BYTES => Err(Errno(libc::ENAMETOOLONG)),
            path => Ok(path),
        }
    }
}

pub(crate) trait Caller: Memory {
    /// What one of its descriptors leads to, if it is open.
    fn file(&mut self, descriptor: i32) -> Option<FileId>;

    /// Gives it the reading end of a new pipe. Returns that descriptor, and the only writing end.
    fn new_pipe(&mut self) -> Result<(i32, File), Errno>;

    /// What a path leads to for it, opened with `O_PATH`.
    fn find(&mut self, folder: i32, path: &[u8]) -> Result<File, Errno>;

    /// The same for a new, empty file, which is created with its rights and not with ours.
    fn create(&mut self, folder: i32, path: &[u8]) -> Result<File, Errno>;

    /// Whether its network namespace has an interface with this index.
    fn has_interface(&mut self, index: u32) -> bool;

    /// The lowest of the CPUs that it may run on.
    fn cpu(&mut self) -> u32;

    fn user(&mut self) -> u32;

    /// Whether a signal is waiting for it, or it has been killed.
    fn has_signal(&mut self) -> bool;

    /// Whether it has a writable mapping of a file in memory.
    fn writes_to(&mut self, file: FileId) -> bool;
}
