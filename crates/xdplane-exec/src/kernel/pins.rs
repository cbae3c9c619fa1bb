//! Pins, in a private BPF file system.
//!
//! That is an ordinary folder, and a pin is an empty file in it. So the command can list, rename and
//! remove pins with any tool.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, openat};
use xdplane_abi::Errno;

use super::attr::{Attr, require, require_or};
use super::objects::{Access, Object};
use super::{Answer, Kernel};
use crate::caller::{Caller, FileId, os};
use crate::sys::path_of;
use crate::sys::spawn::BPF_FS;

/// `BPF_F_PATH_FD`
const FROM_FOLDER: u32 = 1 << 14;
const MOST_DEPTH: usize = 256;

pub(crate) struct Pins {
    folder: PathBuf,
    /// Whether the command sees that folder at `/sys/fs/bpf`. If not, its paths are redirected.
    pub is_mounted: bool,
    /// It and the folders on which the command has asked to mount a BPF file system.
    roots: HashMap<FileId, File>,
    all: HashMap<FileId, (File, Object)>,
}

impl Pins {
    pub fn new(folder: PathBuf) -> std::io::Result<Self> {
        fs::DirBuilder::new().mode(0o700).create(&folder)?;
        let root = File::open(&folder)?;
        let roots = [(FileId::of(&root.metadata()?), root)].into();
        Ok(Self { folder, is_mounted: false, roots, all: HashMap::new() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// What stands for an absolute path in `/sys/fs/bpf`, unless the path is right as it is.
    pub fn redirect(&self, path: &[u8]) -> Option<Vec<u8>> {
        let root = OsStr::from_bytes(BPF_FS.to_bytes());
        let rest = Path::new(OsStr::from_bytes(path)).strip_prefix(root).ok()?;
        // A last slash says that the path must lead to a folder.
        let slash: &[u8] = if path.ends_with(b"/") { b"/" } else { b"" };
        (!self.is_mounted).then(|| [self.folder.join(rest).as_os_str().as_bytes(), slash].concat())
    }

    /// Whether a folder or a pin is in a BPF file system.
    pub fn contains(&self, file: &File) -> bool {
        let parent = |folder: &File| {
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            let parent = File::from(openat(folder, "..", flags, Mode::empty()).ok()?);
            (FileId::of_file(&parent) != FileId::of_file(folder)).then_some(parent)
        };
        let ancestors = std::iter::successors(file.try_clone().ok(), parent).take(MOST_DEPTH);
        let mut ids = ancestors.filter_map(|folder| FileId::of_file(&folder).ok());
        ids.any(|id| self.roots.contains_key(&id) || self.all.contains_key(&id))
    }

    pub fn mount(&mut self, folder: File) -> Result<(), Errno> {
        let metadata = folder.metadata().map_err(os)?;
        require_or(metadata.is_dir(), Errno::ENOTDIR)?;
        self.roots.insert(FileId::of(&metadata), folder);
        Ok(())
    }

    /// Removes the pins in a folder, if that is the root of a BPF file system.
    pub fn unmount(&mut self, folder: &File) -> bool {
        let Some(id) = FileId::of_file(folder).ok().filter(|id| self.roots.contains_key(id)) else {
            return false;
        };
        let name = fs::read_link(path_of(folder)).unwrap_or_default();
        self.remove_files(|path| path.starts_with(&name));
        if !fs::metadata(&self.folder).is_ok_and(|own| FileId::of(&own) == id) {
            self.roots.remove(&id);
        }
        true
    }

    fn remove_files(&self, is_chosen: impl Fn(&Path) -> bool) {
        for (id, (file, _)) in &self.all {
            // In the command's mount namespace, the same path may lead elsewhere.
            let is_pin =
                |path: &Path| path.symlink_metadata().is_ok_and(|it| FileId::of(&it) == *id);
            let path = fs::read_link(path_of(file)).ok().filter(|it| is_chosen(it) && is_pin(it));
            path.map(fs::remove_file);
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.all.values().map(|(_, object)| object)
    }

    /// Forgets the pins that have been removed, and returns their objects.
    pub fn take_removed(&mut self) -> Vec<Object> {
        let is_removed = |file: &File| file.metadata().is_ok_and(|it| it.nlink() == 0);
        self.all.extract_if(|_, (file, _)| is_removed(file)).map(|(_, (_, it))| it).collect()
    }
}

impl Drop for Pins {
    fn drop(&mut self) {
        self.remove_files(|_| true);
    }
}

impl Kernel {
    /// The folder and the path in a call, which may have these flags.
    fn pin_path(
        &self,
        caller: &mut dyn Caller,
        attr: &Attr,
        allowed: u32,
    ) -> Result<(i32, Vec<u8>), Errno> {
        let (path, flags, folder) = (attr.u64(0), attr.u32(12), attr.u32(16) as i32);
        attr.ends_at(20)?;
        require(
            flags & !(allowed | FROM_FOLDER) == 0 && (folder == 0 || flags & FROM_FOLDER != 0),
        )?;
        let path = caller.read_path(path)?;
        let folder = if flags & FROM_FOLDER == 0 { libc::AT_FDCWD } else { folder };
        Ok((folder, self.pins.redirect(&path).unwrap_or(path)))
    }

    pub(super) fn pin(&mut self, caller: &mut dyn Caller, attr: &Attr) -> Answer {
        let object = match self.descriptors.find(caller, attr.u32(8)) {
            Ok((object @ (Object::Map(_) | Object::Program(_) | Object::Link(_)), _)) => {
                object.clone()
            }
            _ => return Err(Errno::EINVAL),
        };
        let (folder, path) = self.pin_path(caller, attr, 0)?;
        let (parent, name) =
            path.split_at(path.iter().rposition(|&it| it == b'/').map_or(0, |at| at + 1));
        require_or(caller.find(folder, &path).is_err(), Errno::EEXIST)?;
        let parent = caller.find(folder, &[parent, b"."].concat())?;
        // Linux keeps the names with dots for itself.
        require_or(self.pins.contains(&parent) && !name.contains(&b'.'), Errno::EPERM)?;
        let file = caller.create(folder, &path)?;
        self.pins.all.insert(FileId::of_file(&file)?, (file, object));
        Ok(0)
    }

    pub(super) fn open_pin(&mut self, caller: &mut dyn Caller, attr: &Attr) -> Answer {
        require(attr.u32(8) == 0)?;
        let access = Access::of(attr.u32(12))?;
        let (folder, path) =
            self.pin_path(caller, attr, xdplane_abi::map_type::flags::DESCRIPTOR)?;
        let file = FileId::of_file(&caller.find(folder, &path)?)?;
        let (_, object) = self.pins.all.get(&file).ok_or(Errno::EACCES)?;
        require(access.reads && access.writes || !matches!(object, Object::Link(_)))?;
        self.descriptors.open(caller, object.clone(), access)
    }
}
