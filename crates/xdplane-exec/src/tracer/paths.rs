//! The system calls that take paths: those into `/sys/fs/bpf`, and into `/proc/self/fd`.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;

use libc::*;
use xdplane_abi::Errno;

use super::Tracer;
use super::thread::{Action, Thread};
use crate::caller::{Caller, Memory, PATH_BYTES, os};
use crate::sys::memory::sealed_file;

/// A path's argument, and that of the folder which it is relative to.
type PathArgument = (usize, Option<usize>);

const FIRST: &[PathArgument] = &[(0, None)];
const AT: &[PathArgument] = &[(1, Some(0))];
const TWO_AT: &[PathArgument] = &[(1, Some(0)), (3, Some(2))];

/// The calls whose paths are redirected where there is no mount namespace.
#[rustfmt::skip]
pub(super) const CALLS: &[(i64, &[PathArgument])] = &[
    (SYS_open, FIRST), (SYS_creat, FIRST), (SYS_stat, FIRST), (SYS_lstat, FIRST),
    (SYS_access, FIRST), (SYS_chdir, FIRST), (SYS_mkdir, FIRST), (SYS_rmdir, FIRST),
    (SYS_unlink, FIRST), (SYS_readlink, FIRST), (SYS_chmod, FIRST), (SYS_chown, FIRST),
    (SYS_lchown, FIRST), (SYS_getxattr, FIRST), (SYS_lgetxattr, FIRST), (SYS_listxattr, FIRST),
    (SYS_llistxattr, FIRST),
    (SYS_openat, AT), (SYS_openat2, AT), (SYS_newfstatat, AT), (SYS_statx, AT),
    (SYS_faccessat, AT), (SYS_faccessat2, AT), (SYS_mkdirat, AT), (SYS_unlinkat, AT),
    (SYS_readlinkat, AT), (SYS_fchmodat, AT), (SYS_fchmodat2, AT), (SYS_fchownat, AT),
    (SYS_utimensat, AT), (SYS_inotify_add_watch, &[(1, None)]),
    (SYS_rename, &[(0, None), (1, None)]), (SYS_link, &[(0, None), (1, None)]),
    (SYS_symlink, &[(0, None), (1, None)]), (SYS_symlinkat, &[(0, None), (2, Some(1))]),
    (SYS_renameat, TWO_AT), (SYS_renameat2, TWO_AT), (SYS_linkat, TWO_AT),
];

const BPF_FS_MAGIC: u64 = 0xcafe_4a11;

#[expect(non_upper_case_globals, reason = "the C library's names")]
impl Tracer<'_> {
    /// `None` leaves the call to Linux, as does a path that cannot be read.
    pub(super) fn path_call(&mut self, thread: &mut Thread<'_>) -> Option<Action> {
        let (_, arguments) = CALLS.iter().find(|(call, _)| *call == thread.call.number)?;
        let mut redirected = Vec::new();
        for &(index, folder) in *arguments {
            let Ok(path) = thread.read_path(thread.call.args[index]) else { continue };
            if let Some(result) = self.describe_descriptor(thread, &path, index) {
                return Some(Action::Return(result));
            }
            let folder = folder.map_or(AT_FDCWD, |at| thread.call.args[at] as i32);
            redirected.extend(self.redirect(thread, folder, &path).map(|path| (index, path)));
        }
        (!redirected.is_empty()).then(|| Action::Return(run_with(thread, &redirected)))
    }

    fn redirect(&self, thread: &Thread<'_>, folder: i32, path: &[u8]) -> Option<Vec<u8>> {
        if !self.redirects_paths || !path.split(|&byte| byte == b'/').any(|part| part == b"bpf") {
            return None;
        }
        let start = if path.starts_with(b"/") { "/".into() } else { thread.folder_name(folder)? };
        self.kernel.lock().pins.redirect(start.join(OsStr::from_bytes(path)).as_os_str().as_bytes())
    }

    /// Loaders read `/proc` to learn what kind of object a descriptor is, and its size in memory.
    fn describe_descriptor(
        &mut self,
        thread: &mut Thread<'_>,
        path: &[u8],
        index: usize,
    ) -> Option<Result<u64, Errno>> {
        let (process, rest) = str::from_utf8(path).ok()?.strip_prefix("/proc/")?.split_once('/')?;
        let (table, number) = rest.split_once('/')?;
        let is_own = matches!(process, "self" | "thread-self")
            || std::fs::exists(format!("/proc/{process}/task/{}", thread.id)).ok()?;
        let file = thread.file(number.parse().ok().filter(|_| is_own)?)?;
        let object = self.kernel.lock().descriptors.object(file)?.clone();
        match (table, thread.call.number) {
            ("fd", SYS_readlink | SYS_readlinkat) => {
                let (buffer, room) = (thread.call.args[index + 1], thread.call.args[index + 2]);
                let name = object.file_name().as_bytes();
                let name = &name[..name.len().min(room as usize)];
                Some(thread.write(buffer, name).map(|()| name.len() as u64))
            }
            ("fdinfo", SYS_open | SYS_openat) => {
                let text = format!("pos:\t0\nflags:\t02000002\n{}", object.description());
                let file = sealed_file("fdinfo", text.len() as u64).and_then(|mut file| {
                    file.write_all(text.as_bytes())?;
                    std::fs::File::open(crate::sys::path_of(&file))
                });
                Some(file.map_err(os).and_then(|file| self.give(thread, &file)))
            }
            _ => None,
        }
    }

    /// The folder that an argument names.
    fn folder(&self, thread: &mut Thread<'_>, index: usize) -> Option<std::fs::File> {
        let path = thread.read_path(thread.call.args[index]).ok()?;
        let path = self.redirect(thread, AT_FDCWD, &path).unwrap_or(path);
        thread.find(AT_FDCWD, &path).ok()
    }

    pub(super) fn statfs(&mut self, thread: &mut Thread<'_>) -> Option<Action> {
        let path = thread.read_path(thread.call.args[0]).ok()?;
        let Some(file) = self.folder(thread, 0) else {
            return self
                .redirect(thread, AT_FDCWD, &path)
                .map(|_| Action::Return(Err(Errno::ENOENT)));
        };
        self.describe_file_system(thread, &file)
    }

    /// Answers `statfs` or `fstatfs`, if the file is in a BPF file system.
    pub(super) fn describe_file_system(
        &self,
        thread: &mut Thread<'_>,
        file: &std::fs::File,
    ) -> Option<Action> {
        let mut words = [0; 15];
        // The type, the size of a block, the longest name, and the size of a fragment.
        (words[0], words[1], words[8], words[9]) = (BPF_FS_MAGIC, 4096, 255, 4096);
        self.kernel.lock().pins.contains(file).then(|| {
            let done =
                thread.write(thread.call.args[1], words.map(u64::to_ne_bytes).as_flattened());
            Action::Return(done.map(|()| 0))
        })
    }

    /// A BPF file system is not mounted: its folder counts as one from then on.
    pub(super) fn mount(&mut self, thread: &mut Thread<'_>) -> Option<Action> {
        let [_, _, kind, flags, ..] = thread.call.args;
        let folder = self.folder(thread, 1)?;
        let is_bpf = thread.read_path(kind).is_ok_and(|kind| kind == b"bpf");
        let pins = &mut self.kernel.lock().pins;
        // Loaders first make the folder a private mount, which needs privilege.
        let is_preparation = flags & MS_PRIVATE != 0 && !rustix::process::geteuid().is_root();
        let result = if is_bpf && flags & (MS_BIND | MS_PRIVATE | MS_REMOUNT) == 0 {
            pins.mount(folder)
        } else if is_preparation && kind != 0 && flags == MS_PRIVATE | MS_REC
            || pins.contains(&folder)
        {
            Ok(())
        } else {
            return None;
        };
        Some(Action::Return(result.map(|()| 0)))
    }

    pub(super) fn unmount(&mut self, thread: &mut Thread<'_>) -> Option<Action> {
        let folder = self.folder(thread, 0)?;
        self.kernel.lock().pins.unmount(&folder).then_some(Action::Return(Ok(0)))
    }
}

/// Makes the thread's call with other paths.
#[expect(non_upper_case_globals, reason = "the C library's names")]
fn run_with(thread: &mut Thread<'_>, paths: &[(usize, Vec<u8>)]) -> Result<u64, Errno> {
    for (offset, (index, path)) in (0..).step_by(2 * PATH_BYTES).zip(paths) {
        thread.call.args[*index] = thread.put_string(offset, path)?;
    }
    // Opening a named pipe would block.
    match thread.call.number {
        SYS_open => thread.call.args[1] |= O_NONBLOCK as u64,
        SYS_openat => thread.call.args[2] |= O_NONBLOCK as u64,
        _ => {}
    }
    thread.run_own()
}
