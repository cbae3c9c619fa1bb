//! One `cgroup_skb` program: about to be pinned, or pinned.

use std::collections::BTreeSet;
use std::sync::Arc;

use xdplane_kernel::ProgramHandle;

use super::folder::PinFolder;
use super::subscription::Subscription;
use crate::attach::Events;
use crate::engine::{Installed, PreviousEngine};
use crate::{Direction, Engine, EngineBuilder, Error, ErrorKind, Result};

#[cfg(doc)]
use super::PinDir;

/// A function of an engine that was built [`for_attachment`](EngineBuilder::for_attachment), ready
/// to be attached to a cgroup. The functions of one engine share its maps.
#[derive(Debug)]
pub struct NewFilter<'a> {
    pub(super) engine: &'a Engine,
    pub(super) name: &'a str,
    pub(super) program: ProgramHandle,
    pub(super) direction: Direction,
}

impl<'a> NewFilter<'a> {
    /// Loads a `cgroup_skb` function of the engine's object, for the direction of its section.
    pub fn new(engine: &'a Engine, function: &str) -> Result<Self> {
        let index = engine.source.choose(function)?;
        let spec = &engine.object.programs[index];
        let direction = Direction::of(spec.kind).ok_or_else(|| {
            let problem = format!(
                "`{function}` is an XDP program, which goes on an interface, not on a cgroup"
            );
            Error::new(ErrorKind::BadArgument, problem).about(&engine.source.name)
        })?;
        let program = engine.attachable()?.loaded().program(index);
        let program =
            program.map_err(|error| Error::from_kernel(error).about(&engine.source.name))?;
        Ok(Self { engine, name: &spec.name, program, direction })
    }

    /// Chooses a direction other than the section's.
    #[must_use]
    pub fn direction(self, direction: Direction) -> Self {
        Self { direction, ..self }
    }

    pub(super) fn add_to(&self, folder: &PinFolder) -> Result<()> {
        folder.add(&self.program, self.engine, &self.engine.installed()?, &Default::default())
    }
}

/// A `cgroup_skb` program that is pinned in a [`PinDir`], as it was when looked up. Its maps are
/// the live ones. Dropping this does not detach it.
#[derive(Clone, Debug)]
pub struct PinnedFilter {
    pub(super) folder: PinFolder,
    pub(super) program: u32,
    pub(super) direction: Direction,
    pub(in crate::attach) installed: Arc<Installed>,
    /// The ids of the programs of all the cgroup's pinned filters.
    pub(super) sharing_programs: BTreeSet<u32>,
}

impl PinnedFilter {
    /// The name of its function.
    pub fn name(&self) -> &str {
        self.installed.functions.get(&self.program).map_or("", String::as_str)
    }

    /// The object that it came from, as that was named.
    pub fn object(&self) -> &str {
        self.installed.object.members.first().map_or("", |member| &member.source)
    }

    /// Which packets it sees.
    pub fn direction(&self) -> Direction {
        self.direction
    }

    /// The kernel's id for the program.
    pub fn id(&self) -> u32 {
        self.program
    }

    pinned_accessors!();

    /// Follows its ring buffers and perf event arrays. Any number of readers can at once.
    pub fn events(&self) -> Result<Events> {
        Subscription::new(&self.folder, self.name(), self.program, &self.installed)?
            .events(std::slice::from_ref(&self.folder), &self.installed)
    }

    /// Whether the two have the very same map under a name, as the functions of one engine do.
    pub fn shares_map(&self, other: &Self, name: &str) -> bool {
        self.installed.map_id(name).is_some_and(|own| other.installed.map_id(name) == Some(own))
    }

    /// Whether it has or keeps every map that the other has or keeps, constants aside.
    pub fn has_maps_of(&self, other: &Self) -> bool {
        let ids = |it: &Self| {
            let maps = [it.maps(), it.kept_maps()].concat().into_iter();
            let maps = maps.filter(|map| !map.is_constant());
            BTreeSet::from_iter(maps.filter_map(|map| map.store.kernel()?.id().ok()))
        };
        ids(self).is_superset(&ids(other))
    }

    pub(in crate::attach) fn as_previous(&self) -> PreviousEngine {
        // The functions of one engine are recorded under the name of the first.
        let mut installed = Installed::clone(&self.installed);
        if let [member] = &mut installed.object.members[..] {
            let recorded = std::mem::replace(&mut member.name, self.name().into());
            let all = installed.settings.iter_mut().flat_map(|all| &mut all.0);
            all.filter(|it| it.is_active && it.program == recorded)
                .for_each(|it| it.program = self.name().into());
        }
        PreviousEngine {
            sharing_programs: self.sharing_programs.clone(),
            ..PreviousEngine::attached(&installed.into())
        }
    }
}

impl EngineBuilder {
    /// Like [`replacing`](Self::replacing), for a pinned filter. [`PinDir::replace_filters`] then
    /// puts the engine's functions in place.
    pub fn replacing_filter(mut self, old: &PinnedFilter) -> Self {
        self.pin_dir.get_or_insert_with(|| old.folder.pin_dir().into());
        self.after(old.as_previous())
    }
}
