//! Pinned `cgroup_skb` programs. Each has a link and a folder of its own.

use std::collections::BTreeSet;
use std::sync::Arc;

use xdplane_abi::map_type::Class;
use xdplane_abi::remedy::Remedy;
use xdplane_kernel::{LinkTarget, ProgramHandle};

use super::HOME;
use super::folder::PinFolder;
use crate::attach::holder::Holder;
use crate::attach::{Cgroup, NewFilter, PinDir, PinnedFilter};
use crate::engine::commit;
use crate::{Direction, Error, ErrorKind, Map, Result};

/// The prefix of a filter's folder.
pub(super) const PREFIX: &str = "cgroup-";

/// What a change has done so far, in case it must be undone.
enum Step {
    Linked(Holder),
    Updated(Holder, ProgramHandle),
}

impl PinDir {
    /// The cgroups that have filters pinned here.
    pub fn cgroups(&self) -> Result<Vec<Cgroup>> {
        let mut ids = BTreeSet::new();
        for folder in self.folders()? {
            if let Some(LinkTarget::Cgroup { id, .. }) = folder.link()?.map(|(_, it)| it.target) {
                ids.insert(id);
            }
        }
        Ok(Cgroup::with_ids(&ids))
    }

    /// The filters that are pinned here for a cgroup: ingress, then egress, each as they run.
    pub fn filters(&self, cgroup: &Cgroup) -> Result<Vec<PinnedFilter>> {
        let open = |(folder, program, direction): (PinFolder, u32, Direction)| {
            let installed = folder.read(program)?.0.into();
            Ok(PinnedFilter {
                folder,
                program,
                direction,
                installed,
                sharing_programs: BTreeSet::new(),
            })
        };
        let all = self.filter_folders(cgroup)?.into_iter().map(open).collect::<Result<Vec<_>>>()?;
        let ids =
            BTreeSet::from_iter(all.iter().flat_map(|it| it.installed.functions.keys().copied()));
        Ok(all.into_iter().map(|it| PinnedFilter { sharing_programs: ids.clone(), ..it }).collect())
    }

    /// Attaches filters permanently, after those that the cgroup has: all of them, or none.
    ///
    /// # Errors
    /// [`Forbidden`](ErrorKind::Forbidden) if the cgroup's own filter or an ancestor's allows no
    /// other. Also if a function of the same name is pinned there in the same direction.
    pub fn attach_filters(&self, cgroup: &Cgroup, filters: &[NewFilter<'_>]) -> Result<()> {
        let present = self.filters(cgroup)?;
        let mut taken: Vec<_> = present.iter().map(|it| (it.name(), it.direction)).collect();
        for &NewFilter { name, direction, .. } in filters {
            if taken.contains(&(name, direction)) {
                let problem = format!(
                    "an {direction} filter `{name}` already exists there; {} swaps it and keeps \
                     its maps, and {} removes it",
                    Remedy::ReplaceFilters,
                    Remedy::DetachFilter
                );
                return Err(cgroup.error(ErrorKind::AlreadyExists, problem));
            }
            taken.push((name, direction));
            cgroup.check_allows(direction)?;
        }
        self.put_filters(cgroup, filters.iter().map(|new| (None, new)))
    }

    /// Puts each new filter in place of an old one, in that one's direction. An engine that was
    /// built [`replacing_filter`](crate::EngineBuilder::replacing_filter) keeps the maps. After an
    /// error the old filters are still there.
    ///
    /// Each packet is processed by either the old filter or the new one, unless they use different
    /// cgroup storage. Linux binds storage at attachment, so such a filter is attached anew, after
    /// the cgroup's others, and a packet may pass through both.
    pub fn replace_filters(
        &self,
        cgroup: &Cgroup,
        pairs: &[(&PinnedFilter, NewFilter<'_>)],
    ) -> Result<()> {
        self.check_filters(cgroup, pairs)?;
        self.put_filters(cgroup, pairs.iter().map(|(old, new)| (Some(*old), new)))
    }

    /// Fails if two filters that share a map would no longer share it after a replacement.
    #[doc(hidden)]
    pub fn check_filters(
        &self,
        cgroup: &Cgroup,
        pairs: &[(&PinnedFilter, NewFilter<'_>)],
    ) -> Result<()> {
        let mut after = Vec::new();
        for filter in self.filters(cgroup)? {
            let new = pairs.iter().find(|(old, _)| old.path() == filter.path());
            let installed = new.map(|(_, new)| new.engine.installed()).transpose()?;
            after.push((installed.map_or_else(|| filter.installed.clone(), Arc::new), filter));
        }
        for (at, (ones, one)) in after.iter().enumerate() {
            for (others, other) in &after[..at] {
                let is_parted = |map: &Map| {
                    let ids = ones.map_id(map.name()).zip(others.map_id(map.name()));
                    !map.is_constant()
                        && !matches!(map.class(), Class::Events | Class::Programs)
                        && one.shares_map(other, map.name())
                        && ids.is_some_and(|(one, other)| one != other)
                };
                if let Some(map) = one.maps().into_iter().find(is_parted) {
                    let (map, one, other) = (map.name(), one.name(), other.name());
                    let problem = format!(
                        "`{other}` and `{one}` share map `{map}`, and would no longer; replace \
                         both with one object, or detach one first"
                    );
                    return Err(cgroup.error(ErrorKind::BadArgument, problem));
                }
            }
        }
        Ok(())
    }

    /// Detaches a filter. Its maps go with the last filter that has them, unless pinned by name.
    pub fn detach_filter(&self, filter: &PinnedFilter) -> Result<()> {
        filter.folder.detach()
    }

    /// Detaches all that is pinned here for a cgroup, even what this release cannot read, and
    /// returns how many filters that was.
    pub fn detach_filters(&self, cgroup: &Cgroup) -> Result<usize> {
        let folders = self.filter_folders(cgroup)?;
        folders.iter().try_for_each(|(folder, ..)| folder.detach()).map(|()| folders.len())
    }

    fn put_filters<'a>(
        &self,
        cgroup: &Cgroup,
        changes: impl Iterator<Item = (Option<&'a PinnedFilter>, &'a NewFilter<'a>)>,
    ) -> Result<()> {
        let (changes, mut superseded) = (Vec::from_iter(changes), Vec::new());
        let engines: Vec<_> = changes.iter().map(|(_, new)| new.engine).collect();
        let undo = |steps: &Vec<Step>| steps.iter().rev().for_each(Step::undo);
        let switch = || {
            let mut steps = Vec::new();
            let done = changes.iter().try_for_each(|&(old, new)| match old {
                Some(old) if old.has_storage_of(new)? => old.update(new, &mut steps),
                _ => {
                    let direction = old.map_or(new.direction, |old| old.direction);
                    let folder = self.unused_folder(format!("{PREFIX}{}-{direction}", cgroup.id()));
                    new.add_to(&folder)?;
                    let link = Holder::Link(cgroup.link(&new.program, direction)?);
                    let kept = link.keep(&new.program, Some(folder.path()));
                    steps.push(Step::Linked(link));
                    superseded.extend(old);
                    kept
                }
            });
            done.inspect_err(|_| undo(&steps)).map(|()| steps)
        };
        let done = commit(&engines, switch, undo).map(drop);
        let done = done.and_then(|()| superseded.iter().try_for_each(|old| old.folder.detach()));
        done.and(self.folders()?.iter().try_for_each(PinFolder::reconcile))
    }

    fn unused_folder(&self, start: String) -> PinFolder {
        let mut paths =
            (1_u64..).map(|number| self.path.join(HOME).join(format!("{start}-{number}")));
        PinFolder::new(paths.find(|path| !path.exists()).unwrap_or_default())
    }

    fn filter_folders(&self, cgroup: &Cgroup) -> Result<Vec<(PinFolder, u32, Direction)>> {
        let mut found = Vec::new();
        for folder in self.folders()? {
            if let Some((_, info)) = folder.link()?
                && let LinkTarget::Cgroup { id, attach_type } = info.target
                && id == cgroup.id()
            {
                found.push((folder, info.program, Direction::new(attach_type != 0)));
            }
        }
        let orders = [cgroup.attached(Direction::Ingress)?, cgroup.attached(Direction::Egress)?];
        found.sort_by_key(|&(_, program, direction)| {
            (direction, orders[direction as usize].iter().position(|it| it.id() == program))
        });
        Ok(found)
    }
}

impl Step {
    fn undo(&self) {
        let _ = match self {
            Self::Linked(link) => link.detach(),
            Self::Updated(link, program) => link.update(program),
        };
    }
}

impl PinnedFilter {
    /// Whether a link can be updated to the new program. A link keeps its storage: some kernels
    /// give that to the new program whatever map it names, and others refuse any other map, or
    /// none.
    fn has_storage_of(&self, new: &NewFilter<'_>) -> Result<bool> {
        let storage = |program: &ProgramHandle| -> Result<BTreeSet<_>, xdplane_kernel::Error> {
            let maps = program.maps()?.into_iter();
            maps.filter(|map| map.spec().kind.is_cgroup_storage()).map(|map| map.id()).collect()
        };
        let had = storage(&self.folder.program(self.program)?);
        let (had, needs) = (had.map_err(Error::from_kernel)?, storage(&new.program));
        Ok(needs.map_err(Error::from_kernel)? == had)
    }

    fn update(&self, new: &NewFilter<'_>, steps: &mut Vec<Step>) -> Result<()> {
        let link = self.folder.link()?.filter(|(_, info)| info.program == self.program);
        let (link, _) = link.ok_or_else(|| {
            let problem =
                format!("`{}` was replaced or detached meanwhile; try again", self.name());
            Error::new(ErrorKind::Io, problem)
        })?;
        let old = self.folder.program(self.program)?;
        new.add_to(&self.folder)?;
        link.update(&new.program)?;
        steps.push(Step::Updated(link, old));
        Ok(())
    }
}
