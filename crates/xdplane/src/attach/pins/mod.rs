//! Attachments that outlive their process, in a BPF file system.

/// The methods that [`Pinned`] and [`PinnedFilter`] share.
macro_rules! pinned_accessors {
    () => {
        /// The directory that has the pins `maps/NAME`, and `link` for its first hook.
        pub fn path(&self) -> &std::path::Path {
            self.folder.path()
        }

        /// The programs' maps and sections of globals, with their types. A per-CPU map has a copy
        /// of each value for every CPU.
        pub fn maps(&self) -> Vec<crate::Map> {
            self.installed.own_maps()
        }

        /// One of [`maps`](Self::maps), by a name as for [`Engine::map`](crate::Engine::map).
        pub fn map(&self, name: &str) -> Result<crate::Map> {
            self.installed.map_named(name)
        }

        /// As [`Engine::kept_maps`](crate::Engine::kept_maps).
        pub fn kept_maps(&self) -> Vec<crate::Map> {
            self.installed.kept_maps()
        }

        /// As [`Engine::settings`](crate::Engine::settings).
        pub fn settings(&self) -> Vec<crate::Setting> {
            self.installed.settings()
        }

        /// As [`Engine::boot_time`](crate::Engine::boot_time).
        pub fn boot_time(&self) -> Option<std::time::SystemTime> {
            self.installed.boot_time()
        }
    };
}

mod cgroup_program;
mod cgroup_programs;
mod change;
mod folder;
mod lock;
mod manifest;
mod pinned;
mod pinned_hook;
mod recovery;
mod shared_events;
mod subscription;
pub(crate) mod tap;

use crate::types::bail;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub use cgroup_program::{NewFilter, PinnedFilter};
use folder::PinFolder;
use lock::Lock;
pub use pinned::Pinned;
use xdplane_abi::remedy::Remedy;

use super::{Interface, redirect_targets};
use crate::engine::{Installed, require_bpf_file_system};
use crate::{Error, ErrorKind, Result};

/// The folder of the pin directory that holds every attachment.
const HOME: &str = "xdplane";

/// A directory in a BPF file system, where attachments are kept.
///
/// It holds an exclusive lock on the directory, for which other processes wait up to a minute. So
/// hold it from [`find`](Self::find) to [`replace`](Self::replace), and no longer. Opening it
/// completes or rolls back any change that a killed process left half done.
///
/// ```no_run
/// use xdplane::attach::PinDir;
/// use xdplane::{Engine, Object};
///
/// let pins = PinDir::create(PinDir::DEFAULT)?;
/// let builder = Engine::builder(&Object::open("filter.o")?).pin_dir(pins.path());
/// match pins.find("eth0")? {
///     Some(old) => pins.replace(&old, &builder.replacing_pinned(&old).build()?)?,
///     None => pins.attach(&builder.for_attachment().build()?, "eth0", None)?,
/// };
/// # Ok::<(), xdplane::Error>(())
/// ```
#[derive(Debug)]
pub struct PinDir {
    path: PathBuf,
    _lock: Lock,
}

impl PinDir {
    /// Where systems mount their BPF file system.
    pub const DEFAULT: &str = "/sys/fs/bpf";

    /// Opens a directory, and makes it if necessary. It must be within a BPF file system.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = absolute(path.as_ref())?;
        xdplane_kernel::probe().map_err(Error::from_kernel)?;
        require_bpf_file_system(&path)?;
        Self::with(Lock::create(&path.join(HOME))?, path)
    }

    /// Opens a directory, unless nothing was ever attached through it.
    pub fn open(path: impl AsRef<Path>) -> Result<Option<Self>> {
        let path = absolute(path.as_ref())?;
        let home = path.join(HOME);
        match fs::symlink_metadata(&home) {
            Ok(_) if xdplane_kernel::is_bpf_file_system(&home) => {
                Self::with(Lock::take(&home)?, path).map(Some)
            }
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                Err(failed("open", &home)(error))
            }
            _ => Ok(None),
        }
    }

    fn with(lock: Lock, path: PathBuf) -> Result<Self> {
        let pins = Self { path, _lock: lock };
        pins.recover()?;
        // An interface that refuses its dummy must not lock the user out of the pins.
        let _ = redirect_targets::reconcile();
        Ok(pins)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The attachment that is pinned here for an interface.
    pub fn find(&self, interface: &str) -> Result<Option<Pinned>> {
        let interface = Interface::named(interface)?;
        let is_pinned = !self.hooks_on(&interface)?.is_empty();
        is_pinned.then(|| Pinned::open(self, &interface)).transpose()
    }

    /// Fails as [`attach`](Self::attach) would for an XDP program, where the interface has one or
    /// has an attachment.
    pub fn check_vacant(&self, interface: &str) -> Result<()> {
        self.check_unattached(interface)?;
        Interface::named(interface)?.check_vacant()
    }

    /// Fails if an attachment is pinned here for the interface.
    pub fn check_unattached(&self, interface: &str) -> Result<()> {
        let interface = Interface::named(interface)?;
        let name = interface.name();
        if !self.hooks_on(&interface)?.is_empty() {
            bail!(
                AlreadyExists,
                "{name}: an attachment of xdplane's already exists there; {} swaps its programs \
                 or adds to them and keeps its maps, and {} removes it",
                Remedy::Replace,
                Remedy::Detach.with(name)
            );
        }
        Ok(())
    }

    /// The record of the attachment that has one of these programs on a hook, in any namespace.
    pub(super) fn record_of(&self, programs: &[u32]) -> Option<Result<Installed>> {
        self.folders().ok()?.iter().find_map(|folder| {
            let program = folder.link().ok()??.1.program;
            programs.contains(&program).then(|| folder.read(program).map(|(it, _)| it))
        })
    }

    fn folders(&self) -> Result<Vec<PinFolder>> {
        folders_in(&self.path)
    }
}

/// The pin directory of the attachment that a path is in, if it is in one.
pub(super) fn pin_dir_above(path: &Path) -> Option<&Path> {
    path.ancestors().skip(1).find(|folder| name_of(folder) == HOME)?.parent()
}

fn folders_in(pin_dir: &Path) -> Result<Vec<PinFolder>> {
    let folders = children(&pin_dir.join(HOME))?.into_iter().map(PinFolder::new);
    let is_ours = |it: &PinFolder| {
        it.place().is_some() || name_of(it.path()).starts_with(cgroup_programs::PREFIX)
    };
    Ok(folders.filter(is_ours).collect())
}

/// Pins maps by name, in place of whatever is there.
pub(super) fn publish(maps: &[(xdplane_kernel::Map, PathBuf)]) -> Result<()> {
    for (map, path) in maps {
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed("make room for", path))?;
        let _ = fs::remove_file(path);
        map.pin(path).map_err(Error::from_kernel)?;
    }
    Ok(())
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(failed("find the pin directory", path))
}

pub(super) fn children(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(failed("list", directory))?,
    };
    entries.map(|entry| entry.map(|it| it.path()).map_err(failed("list", directory))).collect()
}

pub(super) fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn failed(verb: &str, path: &Path) -> impl Fn(io::Error) -> Error + use<> {
    let what = format!("cannot {verb} {}", path.display());
    move |error| match error.kind() {
        io::ErrorKind::PermissionDenied => {
            Error::new(ErrorKind::Privilege, format!("{what}: {error}; that needs root"))
        }
        io::ErrorKind::ReadOnlyFilesystem => {
            Error::new(ErrorKind::Io, format!("{what}: {error}; {}", xdplane_kernel::READ_ONLY))
        }
        _ => Error::new(ErrorKind::Io, format!("{what}: {error}")),
    }
}
