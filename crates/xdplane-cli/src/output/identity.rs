//! Finds out whether two paths name the same file, before either is opened or even exists.

use std::fs::{self, File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{self, Component, Path, PathBuf};

/// The same limit as Linux has.
const MAX_SYMLINKS: u32 = 40;

/// `/dev/null`, terminals and sockets have no identity, since using one twice destroys nothing.
#[derive(Clone, PartialEq, Eq)]
pub enum Identity {
    Existing {
        device: u64,
        inode: u64,
        is_pipe: bool,
    },
    /// Where the file would be made.
    Future(PathBuf),
}

impl Identity {
    pub fn of_path(path: &Path) -> Option<Self> {
        if let Ok(metadata) = fs::metadata(path) {
            return Self::of(&metadata);
        }
        // `new/../old` leads to an existing file as soon as the folder `new` is made.
        let path = resolve(path);
        fs::metadata(&path).map_or(Some(Self::Future(path)), |metadata| Self::of(&metadata))
    }

    /// The identity of the file behind a standard stream.
    pub fn of_stream(stream: impl AsFd) -> Option<Self> {
        Self::of(&File::from(stream.as_fd().try_clone_to_owned().ok()?).metadata().ok()?)
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self, Self::Existing { is_pipe: true, .. })
    }

    fn of(metadata: &Metadata) -> Option<Self> {
        let kind = metadata.file_type();
        let (device, inode, is_pipe) = (metadata.dev(), metadata.ino(), kind.is_fifo());
        let holds_data = kind.is_file() || is_pipe || kind.is_block_device();
        holds_data.then_some(Self::Existing { device, inode, is_pipe })
    }
}

/// Like [`fs::canonicalize`], for a path whose end may be missing or a dangling link.
pub fn resolve(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    follow(&mut resolved, &path::absolute(path).unwrap_or_else(|_| path.into()), &mut 0);
    resolved
}

fn follow(resolved: &mut PathBuf, path: &Path, symlinks: &mut u32) {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
        if *symlinks < MAX_SYMLINKS
            && let Ok(target) = fs::read_link(&resolved)
        {
            *symlinks += 1;
            resolved.pop();
            follow(resolved, &target, symlinks);
        }
    }
}
