//! The calls that only Linux has.

use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::time::Duration;
use std::{io, ptr};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::mm::{self, MapFlags, ProtFlags};
pub use rustix::param::page_size;
use rustix::thread::{self, CapabilitySet, CpuSet};

use super::{Command, Result};
use crate::Errno;

/// An open program, map, set of types or perf event.
#[derive(Debug)]
pub struct Fd(OwnedFd);

impl Fd {
    pub fn number(&self) -> u32 {
        self.0.as_raw_fd() as u32
    }
}

/// # Safety
/// `attr` must have the command's layout, and each address in it must be valid for all that the
/// command reads or writes there.
pub(super) unsafe fn bpf<T>(command: Command, attr: &mut T) -> Result<i32> {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| super::memlock::raise_for(&release()));
    let (command, attr) = (command as libc::c_long, ptr::from_mut(attr));
    // SAFETY: the size is that of `attr`, and the caller vouches for its contents.
    checked(unsafe { libc::syscall(libc::SYS_bpf, command, attr, size_of::<T>()) })
}

/// # Safety
/// As for [`bpf`], and the command must be one that returns a new descriptor.
pub(super) unsafe fn bpf_open<T>(command: Command, attr: &mut T) -> Result<Fd> {
    // SAFETY: the caller vouches for `attr`, and nothing else owns a descriptor that is new.
    unsafe { bpf(command, attr).map(|number| Fd(OwnedFd::from_raw_fd(number))) }
}

/// Opens a directory, and gives its inode and the magic number of its file system.
pub fn open_directory(path: &std::path::Path) -> Result<(Fd, u64, u64)> {
    use rustix::fs::{self, Mode, OFlags};
    let open = || {
        let fd =
            fs::open(path, OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let (inode, magic) = (fs::fstat(&fd)?.st_ino, fs::fstatfs(&fd)?.f_type as u64);
        Ok((Fd(fd), inode, magic))
    };
    open().map_err(|errno: rustix::io::Errno| Errno(errno.raw_os_error()))
}

/// Opens an event that receives only what programs on one CPU send to it.
pub fn open_perf_output(cpu: usize) -> Result<Fd> {
    const SOFTWARE: u32 = 1;
    const BPF_OUTPUT: u64 = 10;
    const SAMPLE_RAW: u64 = 1 << 10;
    const CLOSE_ON_EXEC: libc::c_long = 1 << 3;
    const NONE: libc::c_long = -1;
    /// The first version of `struct perf_event_attr`.
    #[repr(C)]
    struct Attr {
        kind: u32,
        size: u32,
        config: u64,
        period: u64,
        sample: u64,
        unused: [u64; 4],
    }
    let size = size_of::<Attr>() as u32;
    let mut attr = Attr {
        kind: SOFTWARE,
        size,
        config: BPF_OUTPUT,
        period: 1,
        sample: SAMPLE_RAW,
        unused: [0; 4],
    };
    let (call, attr) = (libc::SYS_perf_event_open, &raw mut attr);
    // SAFETY: `attr` holds its own size and no address.
    let number = checked(unsafe { libc::syscall(call, attr, NONE, cpu, NONE, CLOSE_ON_EXEC) })?;
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(Fd(unsafe { OwnedFd::from_raw_fd(number) }))
}

/// Opens a packet socket that gives each packet of an interface to a filter.
pub fn open_packet_socket(ifindex: u32, filter: &Fd) -> Result<Fd> {
    const ATTACH_PROGRAM: libc::c_int = 50;
    // It has no protocol until it is bound, so that no packet comes before the filter.
    // SAFETY: the call takes no address.
    let number = unsafe { libc::socket(libc::AF_PACKET, libc::SOCK_RAW | libc::SOCK_CLOEXEC, 0) };
    // SAFETY: the descriptor is new, so nothing else owns it.
    let socket = checked(number.into()).map(|number| unsafe { OwnedFd::from_raw_fd(number) })?;
    let (program, level) = (filter.0.as_raw_fd(), libc::SOL_SOCKET);
    let (value, len) = ((&raw const program).cast(), size_of_val(&program) as _);
    // SAFETY: the address comes with the size of what is there.
    checked(unsafe { libc::setsockopt(number, level, ATTACH_PROGRAM, value, len) }.into())?;
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: (libc::ETH_P_ALL as u16).to_be(),
        sll_ifindex: ifindex as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    let (value, len) = ((&raw const address).cast(), size_of_val(&address) as _);
    // SAFETY: as above.
    checked(unsafe { libc::bind(number, value, len) }.into()).map(|_| Fd(socket))
}

/// Takes a shared lock on one byte, which lasts until the file is closed.
pub fn lock_byte(file: &Fd, offset: u64) -> Result<()> {
    byte_lock(file, libc::F_OFD_SETLK, libc::F_RDLCK, offset).map(drop)
}

/// Whether a byte is locked through another open file.
pub fn is_byte_locked(file: &Fd, offset: u64) -> Result<bool> {
    byte_lock(file, libc::F_OFD_GETLK, libc::F_WRLCK, offset).map(|kind| kind != libc::F_UNLCK)
}

fn byte_lock(file: &Fd, command: libc::c_int, kind: libc::c_int, offset: u64) -> Result<i32> {
    let (l_type, l_whence, l_start) = (kind as _, libc::SEEK_SET as _, offset as _);
    let mut lock = libc::flock { l_type, l_whence, l_start, l_len: 1, l_pid: 0 };
    // SAFETY: both commands take the address of one such structure.
    checked(unsafe { libc::fcntl(file.0.as_raw_fd(), command, &raw mut lock) }.into())?;
    Ok(lock.l_type.into())
}

/// Sleeps until one of the files is readable, the time is up or a signal comes.
pub fn wait_readable<'a>(files: impl Iterator<Item = &'a Fd>, limit: Duration) {
    let mut files: Vec<_> = files.map(|file| PollFd::new(&file.0, PollFlags::IN)).collect();
    let _ = poll(&mut files, limit.try_into().ok().as_ref());
}

/// Whether a path that exists is in a BPF file system.
pub fn is_bpf_file_system(path: &Path) -> bool {
    const MAGIC: u32 = 0xcafe_4a11;
    rustix::fs::statfs(path).is_ok_and(|status| status.f_type as u32 == MAGIC)
}

fn checked(returned: libc::c_long) -> Result<i32> {
    if returned < 0 { Err(Errno::of(&io::Error::last_os_error())) } else { Ok(returned as i32) }
}

fn errno(error: rustix::io::Errno) -> Errno {
    Errno(error.raw_os_error())
}

/// The kernel's release, such as `6.12.0-rc1`.
pub fn release() -> String {
    rustix::system::uname().release().to_string_lossy().into_owned()
}

/// Whether the verifier lets this thread's programs do all that root's may.
pub fn has_perfmon() -> bool {
    let either = CapabilitySet::PERFMON | CapabilitySet::SYS_ADMIN;
    thread::capabilities(None).is_ok_and(|sets| sets.effective.intersects(either))
}

/// The CPUs on which a thread may run.
#[derive(Debug)]
pub struct Affinity(CpuSet);

impl Affinity {
    pub fn current() -> Result<Affinity> {
        thread::sched_getaffinity(None).map(Affinity).map_err(errno)
    }

    pub fn only(cpu: usize) -> Result<Affinity> {
        let mut set = CpuSet::new();
        (cpu < CpuSet::MAX_CPU).then(|| set.set(cpu)).ok_or(Errno::EINVAL)?;
        Ok(Affinity(set))
    }

    pub fn lowest(&self) -> usize {
        (0..CpuSet::MAX_CPU).find(|&cpu| self.0.is_set(cpu)).unwrap_or(0)
    }

    /// Moves the calling thread before it returns.
    pub fn apply(&self) -> Result<()> {
        thread::sched_setaffinity(None, &self.0).map_err(errno)
    }
}

/// Memory shared with the kernel. No reference to its bytes ever leaves this type.
#[derive(Debug)]
pub struct Mapping {
    start: *mut u8,
    len: usize,
    writable: bool,
}

// SAFETY: a mapping belongs to the process, not to a thread.
unsafe impl Send for Mapping {}
// SAFETY: whatever writes takes `&mut self`.
unsafe impl Sync for Mapping {}

impl Mapping {
    pub fn new(file: &Fd, offset: usize, len: usize, writable: bool) -> Result<Mapping> {
        let access = if writable { ProtFlags::READ | ProtFlags::WRITE } else { ProtFlags::READ };
        let (anywhere, offset) = (ptr::null_mut(), offset as u64);
        // SAFETY: the kernel chooses the address, so no memory in use is replaced.
        let start = unsafe { mm::mmap(anywhere, len, access, MapFlags::SHARED, &file.0, offset) };
        Ok(Mapping { start: start.map_err(errno)?.cast(), len, writable })
    }

    /// Reads a word. What the kernel wrote before that word is visible afterwards.
    pub fn load(&self, offset: usize) -> u64 {
        // Rust allows only relaxed atomic loads from read-only pages.
        let value = self.word(offset).load(Ordering::Relaxed);
        fence(Ordering::Acquire);
        value
    }

    /// Writes a word, after every earlier read.
    pub fn store(&mut self, offset: usize, value: u64) {
        assert!(self.writable);
        self.word(offset).store(value, Ordering::Release);
    }

    /// Writes one byte of a word, whose other bytes others may write at the same time.
    pub fn store_byte(&mut self, offset: usize, value: u8) {
        assert!(self.writable);
        let change = |word: u64| {
            let mut bytes = word.to_ne_bytes();
            bytes[offset % 8] = value;
            u64::from_ne_bytes(bytes)
        };
        self.word(offset - offset % 8).update(Ordering::Release, Ordering::Relaxed, change);
    }

    /// Appends bytes that the kernel has finished writing.
    pub fn append_to(&self, out: &mut Vec<u8>, offset: usize, len: usize) {
        assert!(offset <= self.len && len <= self.len - offset);
        let old_len = out.len();
        out.resize(old_len + len, 0);
        // SAFETY: the source is inside the mapping, and `out` has just grown by `len` bytes.
        unsafe {
            ptr::copy_nonoverlapping(self.start.add(offset), out[old_len..].as_mut_ptr(), len)
        }
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        assert!(offset.is_multiple_of(8) && offset / 8 < self.len / 8);
        // SAFETY: the word is aligned and inside the mapping, which outlives the reference.
        unsafe { &*self.start.add(offset).cast() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped, and nothing borrows it any more.
        let _ = unsafe { mm::munmap(self.start.cast(), self.len) };
    }
}

/// A network namespace.
#[derive(Debug)]
pub struct Namespace(OwnedFd);

impl Namespace {
    /// That of the calling thread.
    pub fn current() -> Result<Namespace> {
        let file = std::fs::File::open("/proc/thread-self/ns/net");
        file.map(|file| Namespace(file.into())).map_err(|error| Errno::of(&error))
    }

    /// Moves the calling thread alone into a new one.
    pub fn enter_new() -> Result<Namespace> {
        // SAFETY: only unsharing the table of file descriptors is unsafe, and this does not.
        unsafe { thread::unshare_unsafe(thread::UnshareFlags::NEWNET) }.map_err(errno)?;
        Namespace::current()
    }

    pub fn enter(&self) -> Result<()> {
        thread::move_into_link_name_space(self.0.as_fd(), None).map_err(errno)
    }
}
