//! Maps that are pinned by name, as in libbpf. The first loader creates the file of that name in
//! the pin directory, later ones share it, and none removes it.

use crate::types::bail;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use xdplane_abi::map_type::{Class, flags};
use xdplane_abi::remedy::Remedy;
use xdplane_kernel::{Errno, Loaded};
use xdplane_object::btf::Btf;
use xdplane_object::compat::{self, TypedMap};
use xdplane_object::{MapSpec, Object, Slot};

use crate::engine::prepared::Prepared;
use crate::{Error, ErrorKind, Map, Result};

/// An engine's maps that are pinned by name, or will be when it is attached.
#[derive(Clone, Debug, Default)]
pub(crate) struct ByName {
    pub directory: Option<PathBuf>,
    /// Those that exist, by their indices.
    pub found: BTreeMap<usize, xdplane_kernel::Map>,
    pending: Vec<PendingPin>,
}

#[derive(Clone, Debug)]
struct PendingPin {
    map: usize,
    path: PathBuf,
    /// It replaces any existing pin.
    is_fresh: bool,
}

impl ByName {
    /// Opens the pins that exist, and changes nothing. A map that is `superseded` gets a new pin,
    /// which is allowed only if no program outside `own` uses the old one.
    pub fn look_up(
        prepared: &Prepared,
        superseded: &BTreeMap<usize, Map>,
        own: &BTreeSet<u32>,
        directory: &Path,
    ) -> Result<Self> {
        let mut by_name = Self { directory: Some(directory.into()), ..Self::default() };
        for (map, spec) in prepared.object.maps.iter().enumerate().filter(|(_, it)| it.pinned) {
            require_bpf_file_system(directory)?;
            let path = pin_path(directory, spec)?;
            let is_fresh = prepared.fresh.contains(&map) || superseded.contains_key(&map);
            match open(&path) {
                Ok(Some(existing)) if !is_fresh => {
                    check(prepared, map, &existing, &path)?;
                    by_name.found.insert(map, existing);
                    continue;
                }
                Ok(Some(existing)) => {
                    check_unshared(&existing, own).map_err(|error| error.about(path.display()))?;
                }
                Err(error) if !is_fresh => return Err(error),
                _ => {}
            }
            by_name.pending.push(PendingPin { map, path, is_fresh });
        }
        Ok(by_name)
    }

    /// As libbpf does, points the static initialisers of shared program arrays at the new code.
    pub fn initialise(&self, loaded: &mut Loaded, object: &Object) -> Result<()> {
        let in_use = loaded.named_maps();
        for &map in self.found.keys().filter(|map| in_use.contains(map)) {
            let calls = object.maps[map].slots.iter().filter(|it| matches!(it.1, Slot::Program(_)));
            for &(key, slot) in calls {
                loaded.set_slot(map, &key.to_ne_bytes(), slot).map_err(Error::from_kernel)?;
            }
        }
        Ok(())
    }

    pub fn unpinned(&self, loaded: &Loaded) -> Result<Vec<(xdplane_kernel::Map, PathBuf)>> {
        let mut missing = Vec::new();
        for PendingPin { map, path, is_fresh } in &self.pending {
            let Ok(map) = loaded.map(*map) else { continue };
            match open(path) {
                Ok(Some(there)) if there.id().ok() == map.id().ok() => continue,
                Ok(None) => {}
                _ if *is_fresh => {}
                _ => {
                    let problem = "another process has pinned it meanwhile; try again";
                    return Err(Error::new(ErrorKind::Io, problem).about(path.display()));
                }
            }
            missing.push((map.clone(), path.clone()));
        }
        Ok(missing)
    }
}

/// Fails if a program that is not among `own` uses the map, and so would be left with the old one.
pub(crate) fn check_unshared(map: &xdplane_kernel::Map, own: &BTreeSet<u32>) -> Result<()> {
    // Linux frees a program that has just been replaced in the background.
    const GRACE: Duration = Duration::from_secs(1);
    let (name, start) = (&map.spec().name, Instant::now());
    let unknown = |error| {
        let problem = format!(
            "map `{name}` cannot be replaced by a new one without knowing which programs use it: \
             {error}; that needs CAP_SYS_ADMIN"
        );
        Error::new(ErrorKind::Privilege, problem)
    };
    loop {
        let others = map.users().map_err(unknown)?.into_iter().filter(|it| !own.contains(&it.id));
        let others: Vec<_> = others.map(|it| format!("`{}` (id {})", it.name, it.id)).collect();
        if others.is_empty() {
            return Ok(());
        } else if start.elapsed() > GRACE {
            bail!(
                AlreadyExists,
                "map `{name}` cannot be replaced by a new one, as another program would go on \
                 using the old: {}; detach that first, or keep the map and empty it with {}",
                others.join(", "),
                Remedy::ReplaceEntries
            );
        }
        std::thread::sleep(GRACE / 50);
    }
}

/// The directory itself need not exist yet.
pub(crate) fn require_bpf_file_system(directory: &Path) -> Result<()> {
    let absolute = std::path::absolute(directory).unwrap_or_default();
    // If the path cannot be examined, the attempt to use it will report why.
    let nearest = absolute.ancestors().find(|path| !matches!(path.try_exists(), Ok(false)));
    if nearest.is_some_and(|path| !path.exists() || xdplane_kernel::is_bpf_file_system(path)) {
        return Ok(());
    }
    let path = directory.display();
    bail!(
        Io,
        "{path} is not in a BPF file system; mount one there with `mount -t bpf bpf {path}`, or \
         name another with {}",
        Remedy::PinDir
    )
}

fn pin_path(directory: &Path, spec: &MapSpec) -> Result<PathBuf> {
    let name = &spec.name;
    if name.is_empty() || name.contains(['/', '.']) || name == "xdplane" {
        bail!(BadArgument, "map `{name}` cannot be pinned by that name; rename it");
    }
    Ok(directory.join(name))
}

fn open(path: &Path) -> Result<Option<xdplane_kernel::Map>> {
    match xdplane_kernel::Map::open_pinned(path) {
        Err(error) if error.errno() == Some(Errno::ENOENT) => Ok(None),
        opened => opened.map(Some).map_err(Error::from_kernel),
    }
}

/// Compares a map with the pinned one. Linux stores most maps' BTF, so this finds a changed field
/// whichever tool created the map.
fn check(
    prepared: &Prepared,
    map: usize,
    existing: &xdplane_kernel::Map,
    path: &Path,
) -> Result<()> {
    let new = prepared.object.typed_map(map);
    let types = existing.types();
    let mut spec = MapSpec { inner: None, ..existing.spec().clone() };
    (spec.key_type, spec.value_type) = types.as_ref().map_or((None, None), |it| (it.key, it.value));
    // Linux adds this flag to devmaps by itself.
    spec.flags &= new.spec.flags | !flags::READ_ONLY_PROGRAM;
    let any_size =
        prepared.sized_by_default.contains(&(map as u32)) || spec.kind.class() == Class::Events;
    // Linux gives each CPU an equal share of an LRU map that has a list for each.
    let cpus = xdplane_kernel::possible_cpus().map_or(1, |cpus| cpus.len() as u32);
    let is_rounded = spec.flags & flags::NO_COMMON_LRU != 0
        && spec.kind.evicts()
        && Some(spec.max_entries) == new.spec.max_entries.checked_next_multiple_of(cpus);
    if any_size || is_rounded {
        spec.max_entries = new.spec.max_entries;
    }
    let old = TypedMap { btf: types.as_ref().map(|it| &it.btf), spec: &spec };
    // An older kernel was given a simplified form of the types.
    let is_as_loaded = |bytes: Vec<u8>| {
        let plainer = Btf::parse(&bytes);
        plainer.is_ok_and(|btf| compat::change(old, TypedMap { btf: Some(&btf), ..new }).is_none())
    };
    let mut older = new.btf.into_iter().flat_map(|btf| btf.kernel_encodings().skip(1));
    compat::change(old, new).filter(|_| !older.any(is_as_loaded)).map_or(Ok(()), |change| {
        let (name, path) = (&new.spec.name, path.display());
        bail!(
            BadArgument,
            "map `{name}` does not suit the one that is pinned at {path}: {change}; {} pins an \
             empty one in its place",
            Remedy::FreshMap.with(name)
        )
    })
}
