//! What the answers to a call need of the thread that made it.

use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};

use libc::{O_CLOEXEC, O_NONBLOCK, SYS_openat, SYS_pipe2};
use rustix::fs::{AtFlags, Mode, OFlags, ResolveFlags, openat, openat2, stat, statat};
use rustix::net::netdevice;
use rustix::path::DecInt;
use xdplane_abi::Errno;

use super::thread::Thread;
use crate::caller::{Caller, FileId, Memory, os};
use crate::sys::ptrace;

impl Memory for Thread<'_> {
    fn read_into(&mut self, address: u64, out: &mut [u8]) -> Result<(), Errno> {
        if out.is_empty() { Ok(()) } else { whole(ptrace::read(self.id, address, out), out.len()) }
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        match bytes.len() {
            0 => Ok(()),
            len => whole(ptrace::write(self.id, address, bytes), len),
        }
    }
}

fn whole(copied: Result<usize, Errno>, len: usize) -> Result<(), Errno> {
    if copied? == len { Ok(()) } else { Err(Errno::EFAULT) }
}

impl Thread<'_> {
    fn descriptor_path(&self, descriptor: i32) -> String {
        match descriptor {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.id),
            _ => format!("/proc/{}/fd/{descriptor}", self.id),
        }
    }

    /// What one of its descriptors leads to, opened with `O_PATH`.
    pub fn open(&self, descriptor: i32) -> Option<File> {
        (descriptor >= 0).then_some(())?;
        open_path(&self.descriptor_path(descriptor)).ok()
    }

    pub fn status(&self) -> String {
        status_of(self.id)
    }

    /// Where a folder's descriptor leads, as the thread would name it.
    pub fn folder_name(&self, descriptor: i32) -> Option<std::path::PathBuf> {
        fs::read_link(self.descriptor_path(descriptor)).ok()
    }

    /// Copies a string to the scratch memory, `offset` bytes in, and returns its address.
    pub fn put_string(&mut self, offset: u64, text: &[u8]) -> Result<u64, Errno> {
        let address = self.scratch()? + offset;
        self.write(address, &[text, &[0]].concat()).map(|()| address)
    }
}

/// The text of `/proc/ID/status`. It is empty if there is no such thread.
pub(super) fn status_of(id: impl std::fmt::Display) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{id}/status")).unwrap_or_default()).into()
}

pub(super) fn field<'a>(status: &'a str, name: &str) -> Option<&'a str> {
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
}

fn open_path(path: &str) -> Result<File, Errno> {
    File::options().read(true).custom_flags(libc::O_PATH).open(path).map_err(os)
}

impl Caller for Thread<'_> {
    fn file(&mut self, descriptor: i32) -> Option<FileId> {
        (descriptor >= 0).then_some(())?;
        // The folder may be that of an earlier thread with the same id.
        let in_folder =
            |folder: &File| statat(folder, DecInt::new(descriptor), AtFlags::empty()).ok();
        let found = self.descriptors.as_deref().and_then(in_folder);
        let found = found.or_else(|| stat(self.descriptor_path(descriptor)).ok())?;
        Some(FileId { device: found.st_dev, inode: found.st_ino })
    }

    fn new_pipe(&mut self) -> Result<(i32, File), Errno> {
        let scratch = self.scratch()?;
        self.run(SYS_pipe2, &[scratch, (O_CLOEXEC | O_NONBLOCK) as u64])?;
        let (reader, writer) = (self.read_u32(scratch)?, self.read_u32(scratch + 4)?);
        let path = self.descriptor_path(writer as i32);
        let ours = File::options().write(true).custom_flags(O_NONBLOCK).open(path).map_err(os);
        self.close(writer.into());
        // Another thread may have put something else there.
        let is_pipe = |file: &File| file.metadata().is_ok_and(|it| it.file_type().is_fifo());
        let ours = ours.and_then(|file| if is_pipe(&file) { Ok(file) } else { Err(Errno::EBUSY) });
        ours.map(|file| (reader as i32, file)).inspect_err(|_| self.close(reader.into()))
    }

    fn find(&mut self, folder: i32, path: &[u8]) -> Result<File, Errno> {
        let (flags, mode) = (OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let found = if path.starts_with(b"/") {
            let root = open_path(&format!("/proc/{}/root", self.id))?;
            let relative = [b".", path].concat();
            // An absolute link leads to the thread's root, which need not be ours.
            openat2(&root, path, flags, mode, ResolveFlags::IN_ROOT)
                .or_else(|_| openat(&root, relative, flags, mode))
        } else {
            let folder = open_path(&self.descriptor_path(folder)).map_err(|_| Errno::EBADF)?;
            openat(folder, path, flags, mode)
        };
        found.map(File::from).map_err(os)
    }

    fn create(&mut self, folder: i32, path: &[u8]) -> Result<File, Errno> {
        let flags = (libc::O_CREAT | libc::O_EXCL | O_CLOEXEC) as u64;
        let path = self.put_string(0, path)?;
        let created = self.run(SYS_openat, &[folder as u64, path, flags, 0o600])?;
        let ours = open_path(&self.descriptor_path(created as i32));
        self.close(created);
        ours
    }

    fn has_interface(&mut self, index: u32) -> bool {
        let namespace = |process: &str| fs::read_link(format!("/proc/{process}/ns/net")).ok();
        if index == 1 {
            return true;
        } else if namespace(&self.id.to_string()) == namespace("thread-self") {
            let socket = std::os::unix::net::UnixDatagram::unbound();
            return socket.is_ok_and(|socket| netdevice::index_to_name(socket, index).is_ok());
        }
        // Of another namespace, only the counters of IPv6 give the indices. Without those, any will do.
        let has_index = |text: String| text.split_whitespace().nth(1) == Some(&index.to_string());
        fs::read_dir(format!("/proc/{}/net/dev_snmp6", self.id)).map_or(true, |all| {
            all.flatten().any(|file| fs::read_to_string(file.path()).is_ok_and(has_index))
        })
    }

    fn cpu(&mut self) -> u32 {
        let allowed = rustix::thread::sched_getaffinity(rustix::process::Pid::from_raw(self.id));
        let mut cpus = 0..rustix::thread::CpuSet::MAX_CPU;
        allowed.ok().and_then(|set| cpus.find(|&cpu| set.is_set(cpu))).unwrap_or(0) as u32
    }

    fn user(&mut self) -> u32 {
        fs::metadata(format!("/proc/{}", self.id)).map_or(0, |it| it.uid())
    }

    fn has_signal(&mut self) -> bool {
        let status = self.status();
        let mask = |name| u64::from_str_radix(field(&status, name).unwrap_or("0"), 16).unwrap_or(0);
        field(&status, "State").is_none_or(|state| state.starts_with(['Z', 'X']))
            || (mask("SigPnd") | mask("ShdPnd")) & !mask("SigBlk") != 0
    }

    fn writes_to(&mut self, file: FileId) -> bool {
        let mappings = fs::read(format!("/proc/{}/maps", self.id)).unwrap_or_default();
        let inode = file.inode.to_string();
        String::from_utf8_lossy(&mappings).lines().any(|line| {
            let fields = Vec::from_iter(line.split_whitespace().take(6));
            matches!(fields[..], [_, "rw-s" | "-w-s", _, _, number, name]
                if number == inode && name.starts_with("/memfd:"))
        })
    }
}
