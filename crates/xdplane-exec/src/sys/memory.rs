//! Memory that is shared with the command.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use xdplane_arena::Arena;
use xdplane_maps::Map;

use super::PAGE;

/// A file in memory whose size nobody can change, so that a mapping of it never faults.
pub(crate) fn sealed_file(name: &str, len: u64) -> io::Result<File> {
    let file = File::from(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?);
    file.set_len(len)?;
    fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
    Ok(file)
}

/// Pages that both sides read and write at any time.
#[derive(Debug)]
pub(crate) struct Shared {
    pub file: File,
    mapping: MmapRaw,
}

impl Shared {
    pub fn new(name: &str, len: u64) -> io::Result<Self> {
        let file = sealed_file(name, len)?;
        Ok(Self { mapping: MmapRaw::map_raw(&file)?, file })
    }

    /// The word that holds the byte at `offset`.
    pub fn word(&self, offset: u64) -> &AtomicU64 {
        let (start, count) = (self.mapping.as_ptr().cast(), self.mapping.len() / 8);
        // SAFETY: the mapping is aligned, lives as long as `self`, and is only accessed like this.
        let words: &[AtomicU64] = unsafe { std::slice::from_raw_parts(start, count) };
        &words[offset as usize / 8]
    }

    /// Stores bytes as whole words, padded with zeroes. `place` gives the offset of each.
    pub fn store(&self, bytes: &[u8], place: impl Fn(u64) -> u64) {
        for (at, part) in (0..).step_by(8).zip(bytes.chunks(8)) {
            let mut word = [0; 8];
            word[..part.len()].copy_from_slice(part);
            self.word(place(at)).store(u64::from_ne_bytes(word), Relaxed);
        }
    }
}

/// While this lives, the values of an array are the pages of a file.
#[derive(Debug)]
pub(crate) struct SharedArray {
    pub file: File,
    pub len: u64,
    start: usize,
    /// Keeps the pages allocated.
    _map: Arc<Map>,
}

impl SharedArray {
    /// `map` is a new array in `arena`, with `BPF_F_MMAPABLE`.
    pub fn new(name: &str, arena: &Arena, map: &Arc<Map>) -> io::Result<Self> {
        let definition = map.definition();
        assert!(definition.flags & xdplane_abi::map_type::flags::MMAPABLE != 0);
        let stride = u64::from(definition.value_size).next_multiple_of(8);
        let len = (stride * u64::from(definition.max_entries)).next_multiple_of(PAGE);
        let start = arena.base() as usize + map.address(0, 0) as usize;
        let this = Self { file: sealed_file(name, len)?, len, start, _map: Arc::clone(map) };
        this.replace_pages(libc::MAP_SHARED, this.file.as_raw_fd())?;
        Ok(this)
    }

    fn replace_pages(&self, flags: i32, file: i32) -> io::Result<()> {
        let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, flags | libc::MAP_FIXED);
        // SAFETY: such an array has these pages of the arena to itself, and they stay readable and
        // writable. They are only accessed atomically, so any contents will do.
        match unsafe { libc::mmap(self.start as *mut _, self.len as usize, access, flags, file, 0) }
        {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }
}

impl Drop for SharedArray {
    fn drop(&mut self) {
        // The command may still have the file mapped, and must not see the pages' next owner.
        let private = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        if self.replace_pages(private, -1).is_err() {
            std::mem::forget(Arc::clone(&self._map));
        }
    }
}
