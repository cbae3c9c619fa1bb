//! Attachments that outlive their process, in a BPF file system.

/// The methods that [`Pinned`] and [`PinnedFilter`] share.
macro_rules! pinned_accessors {
    () => {
        /// The directory that has the pins `link` and `maps/NAME`.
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
mod subscription;

use crate::types::bail;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub use cgroup_program::{NewFilter, PinnedFilter};
use folder::PinFolder;
use lock::Lock;
pub use pinned::Pinned;
use xdplane_abi::remedy::Remedy;
use xdplane_io::host;
use xdplane_kernel::LinkTarget;

use super::interface::from_host;
use super::{Interface, redirect_targets, setup};
use crate::engine::require_bpf_file_system;
use crate::{Error, ErrorKind, Result};

/// The folder of the pin directory that holds every attachment.
const HOME: &str = "xdplane";
/// The prefix of the folder for an interface's attachment.
const PREFIX: &str = "net-";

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
        self.folder_of(&interface)?.map(|folder| Pinned::open(self, folder, interface)).transpose()
    }

    /// Fails as [`attach`](Self::attach) would where the interface has a program.
    pub fn check_vacant(&self, interface: &str) -> Result<()> {
        let interface = Interface::named(interface)?;
        let name = interface.name();
        if self.folder_of(&interface)?.is_some() {
            bail!(
                AlreadyExists,
                "{name}: an attachment of xdplane's already exists there; {} swaps its programs \
                 and keeps its maps, and {} removes it",
                Remedy::Replace,
                Remedy::Detach.with(name)
            );
        }
        interface.check_vacant()
    }

    /// Ends the attachment that is pinned here for an interface, and returns whether there was one.
    /// Its maps go with its last interface, except those that are pinned by name.
    pub fn detach(&self, interface: &str) -> Result<bool> {
        let interface = Interface::named(interface)?;
        let Some(folder) = self.folder_of(&interface)? else { return Ok(false) };
        folder.detach()?;
        setup::leave(interface.index()).map(|()| true)
    }

    fn folders(&self) -> Result<Vec<PinFolder>> {
        let paths = children(&self.path.join(HOME))?.into_iter();
        let is_ours =
            |name: &str| name.starts_with(PREFIX) || name.starts_with(cgroup_programs::PREFIX);
        Ok(paths.filter(|path| is_ours(name_of(path))).map(PinFolder::new).collect())
    }

    /// An interface keeps its link when it moves to another namespace, so a folder's name only
    /// breaks ties. What counts is that the interface has the link's program.
    fn folder_of(&self, interface: &Interface) -> Result<Option<PinFolder>> {
        let (usual, mut found) = (self.usual_folder(interface)?, None);
        for folder in self.folders()? {
            let is_it = folder.link()?.is_some_and(|(_, info)| {
                info.target == LinkTarget::Interface(interface.index())
                    && interface.link.xdp.iter().any(|program| program.id == info.program)
            });
            if is_it && (found.is_none() || folder.path() == usual) {
                found = Some(folder);
            }
        }
        Ok(found)
    }

    fn usual_folder(&self, interface: &Interface) -> Result<PathBuf> {
        let namespace = host::namespace_id().map_err(from_host)?;
        Ok(self.path.join(HOME).join(format!("{PREFIX}{namespace}-{}", interface.index())))
    }

    fn new_folder(&self, interface: &Interface) -> Result<PinFolder> {
        let mut path = self.usual_folder(interface)?;
        while path.exists() {
            path.as_mut_os_string().push("-new");
        }
        Ok(PinFolder::new(path))
    }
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

fn children(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(failed("list", directory))?,
    };
    entries.map(|entry| entry.map(|it| it.path()).map_err(failed("list", directory))).collect()
}

fn name_of(path: &Path) -> &str {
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
