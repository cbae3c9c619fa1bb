//! Programs that another loader has put into the kernel.

mod survey;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use survey::Survey;
use xdplane_kernel::{Errno, Link, ProgramHandle};
use xdplane_object::chain::Counts;

use super::pins::{children, name_of, pin_dir_above};
use super::{Cgroup, Events, Interface, PinDir};
use crate::engine::Installed;
use crate::types::bail;
use crate::{Direction, Error, Hook, Map, Result};

/// Programs that any loader has put into the kernel, with their maps and those of the programs
/// that they tail-call. Names and types come from the BTF that the kernel keeps. It needs
/// `CAP_SYS_ADMIN`.
///
/// ```no_run
/// if let Some(filter) = xdplane::attach::Foreign::on_interface("eth0")? {
///     let blocked = filter.map("blocked")?;
///     blocked.insert(blocked.parse_key("192.0.2.1")?, blocked.parse_value("1")?)?;
/// }
/// # Ok::<(), xdplane::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Foreign {
    pub(super) place: String,
    pub(super) interface: Option<Interface>,
    ids: Vec<u32>,
    /// Where xdplane has pinned the programs, if it has.
    pin_dir: Option<PathBuf>,
    pub(crate) installed: Arc<Installed>,
}

impl Foreign {
    /// The XDP and tc programs on an interface, unless it has none.
    pub fn on_interface(name: &str) -> Result<Option<Self>> {
        let interface = Interface::named(name)?;
        let programs = interface.program_ids();
        let place = interface.name().to_owned();
        (!programs.is_empty()).then(|| Self::of(place, Some(interface), &programs, &[])).transpose()
    }

    /// The `cgroup_skb` programs that are attached to a cgroup, unless it has none.
    pub fn on_cgroup(cgroup: &Cgroup, direction: Option<Direction>) -> Result<Option<Self>> {
        let mut programs = Vec::new();
        for side in
            Direction::BOTH.into_iter().filter(|&it| direction.is_none_or(|only| only == it))
        {
            programs.extend(cgroup.attached(side)?.iter().map(|it| (it.id(), None)));
        }
        let place = cgroup.path().display().to_string();
        (!programs.is_empty()).then(|| Self::of(place, None, &programs, &[])).transpose()
    }

    /// The program with an id, as `bpftool prog` shows it. If xdplane has pinned it in `pin_dir`,
    /// this is its whole attachment.
    pub fn with_id(id: u32, pin_dir: impl AsRef<Path>) -> Result<Self> {
        if ProgramHandle::by_id(id).is_err_and(|error| error.errno() == Some(Errno::ENOENT)) {
            bail!(NotFound, "there is no program with the id {id}; `bpftool prog` lists them");
        }
        Self::found(format!("program {id}"), &[id], &[], Some(pin_dir.as_ref()))
    }

    /// A pinned program, link or map, or all that are pinned in a directory.
    pub fn pinned(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut ids, mut maps) = (path.as_ref(), Vec::new(), Vec::new());
        let real =
            path.canonicalize().map_err(|cause| Error::cannot_read(path.display(), cause))?;
        if !xdplane_kernel::is_bpf_file_system(&real) {
            bail!(BadArgument, "{} is not in a BPF file system", path.display());
        }
        open_pins(&real, &mut ids, &mut maps)?;
        if ids.is_empty() && maps.is_empty() {
            bail!(NotFound, "{}: no program, link or map is pinned there", path.display());
        }
        Self::found(path.display().to_string(), &ids, &maps, pin_dir_above(&real))
    }

    fn found(
        place: String,
        ids: &[u32],
        maps: &[PinnedMap],
        pin_dir: Option<&Path>,
    ) -> Result<Self> {
        let on_hooks = |it: Interface| {
            let own = it.program_ids().into_iter().filter(|(id, _)| ids.contains(id));
            Some((it, Vec::from_iter(own))).filter(|(_, own)| !own.is_empty())
        };
        let (interface, attached) = Interface::all()?.into_iter().find_map(on_hooks).unzip();
        let pins = pin_dir.map(PinDir::open).transpose()?.flatten();
        if let Some((pins, installed)) =
            pins.and_then(|it| Some((it.path().into(), it.record_of(ids)?)))
        {
            let (ids, installed) = (ids.into(), installed?.into());
            return Ok(Self { place, interface, ids, pin_dir: Some(pins), installed });
        }
        let mut programs = attached.unwrap_or_default();
        let idle = Vec::from_iter(ids.iter().filter(|id| programs.iter().all(|it| it.0 != **id)));
        programs.extend(idle.into_iter().map(|&id| (id, None)));
        Self::of(place, interface, &programs, maps)
    }

    pub(crate) fn of(
        place: String,
        interface: Option<Interface>,
        programs: &[(u32, Option<Hook>)],
        maps: &[PinnedMap],
    ) -> Result<Self> {
        let mut survey = Survey::default();
        let added = programs.iter().try_for_each(|&(id, hook)| survey.add_program(id, hook));
        let installed = added.and_then(|()| survey.add_pins(maps)).and_then(|()| survey.finish());
        let installed = installed.map_err(|error| error.about(&place))?.into();
        let ids = programs.iter().map(|&(id, _)| id).collect();
        Ok(Self { place, interface, ids, pin_dir: None, installed })
    }

    /// How it was found: the name of an interface, a path, or words such as `program 57`.
    pub fn place(&self) -> &str {
        &self.place
    }

    /// The interface of this network namespace that a program is on, if one is.
    pub fn interface(&self) -> Option<&Interface> {
        self.interface.as_ref()
    }

    /// The kernel's ids of the programs. There are none if only maps were pinned.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }

    /// The names of the programs.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.installed
            .object
            .members
            .iter()
            .take(if self.ids.is_empty() { 0 } else { usize::MAX })
            .map(|it| &*it.name)
    }

    /// Whether xdplane loaded the programs after all.
    pub fn is_xdplanes(&self) -> bool {
        self.installed.object.map_index(Counts::MAP).is_some() && !self.ids.is_empty()
    }

    /// The pin directory, if xdplane has pinned the programs.
    pub fn pin_dir(&self) -> Option<&Path> {
        self.pin_dir.as_deref()
    }

    /// The maps and sections of globals. A per-CPU map has a copy of each value for every CPU.
    pub fn maps(&self) -> Vec<Map> {
        self.installed.own_maps()
    }

    /// One of [`maps`](Self::maps), by a name as for [`Engine::map`](crate::Engine::map).
    pub fn map(&self, name: &str) -> Result<Map> {
        self.installed.map_named(name)
    }

    /// As [`Engine::boot_time`](crate::Engine::boot_time).
    pub fn boot_time(&self) -> Option<SystemTime> {
        self.installed.boot_time()
    }

    /// Follows the ring buffers and perf event arrays.
    ///
    /// Linux gives each record to one reader, so the programs' own loader misses those of a ring
    /// buffer meanwhile. It gets no more from a perf event array until it opens that again.
    pub fn events(&self) -> Result<Events> {
        Events::of(Arc::clone(&self.installed))
    }
}

impl Interface {
    /// The programs on its hooks, in order, except for those with which xdplane serves others.
    pub(crate) fn program_ids(&self) -> Vec<(u32, Option<Hook>)> {
        let xdp = self.occupants().into_iter().filter(|it| !it.is_helper() && !it.feeds_sockets());
        let tc = self.tc_programs().into_iter().filter(|it| !it.is_abandoned());
        let tc = tc.filter_map(|it| Some((it.id()?, Some(it.hook()))));
        xdp.map(|it| (it.id(), Some(Hook::Xdp))).chain(tc).collect()
    }
}

/// A map with the name of its pin.
type PinnedMap = (String, xdplane_kernel::Map);

/// Adds the id of each program that is pinned or linked at or below a path, and each map.
fn open_pins(path: &Path, ids: &mut Vec<u32>, maps: &mut Vec<PinnedMap>) -> Result<()> {
    if path.is_dir() {
        let mut below = children(path)?;
        // Linux puts iterators of its own into a new file system.
        below.retain(|it| !it.is_symlink() && !name_of(it).ends_with(".debug"));
        below.sort();
        return below.iter().try_for_each(|path| open_pins(path, ids, maps));
    }
    if let Ok(map) = xdplane_kernel::Map::open_pinned(path) {
        maps.push((name_of(path).into(), map));
        return Ok(());
    }
    let linked = Link::open_pinned(path).and_then(|link| Ok(link.info()?.program));
    let id = linked.or_else(|_| Ok(ProgramHandle::open_pinned(path)?.info()?.id));
    let id = id.map_err(Error::from_kernel)?;
    ids.extend((!ids.contains(&id)).then_some(id));
    Ok(())
}
