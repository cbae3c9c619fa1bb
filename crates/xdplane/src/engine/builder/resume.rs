//! Starts an engine from the state in a snapshot.

use super::members::Role;
use crate::engine::clock;
use crate::types::bail;
use crate::{Backend, EngineBuilder, Result};

impl EngineBuilder {
    /// Makes its snapshot, if it has one, the engine that it replaces.
    pub(super) fn with_snapshot(mut self) -> Result<Self> {
        let saved = match &self.snapshots[..] {
            [] => return Ok(self),
            [saved] => saved.clone(),
            [first, second, ..] => {
                bail!(BadArgument, "{} and {} both bring maps; give one", first.name, second.name)
            }
        };
        if self.replaces.is_some() {
            bail!(
                BadArgument,
                "{}: a snapshot brings its own maps, so it cannot take over from running programs; \
                 detach those, and then attach it",
                saved.name
            );
        }
        if self.is_replay_in_engine() {
            self.routes = self.routes.or_else(|| saved.routes.clone());
            let routes = self.routes.as_ref().map(|routes| routes.network());
            let is_known = |&index: &u32| routes.is_none_or(|it| it.interface(index).is_some());
            self.ifindex = self.ifindex.or(saved.ifindex.filter(is_known));
        }
        let workers = self.workers.try_into().unwrap_or(u32::MAX);
        let mut previous = saved.as_previous(self.chosen_backend(), workers);
        if self.programs.iter().any(|choice| choice.added.is_some()) {
            self.role = Role::Whole;
        }
        if let Some(uptime) = clock::uptime().filter(|_| self.is_for_live_traffic()) {
            let own = self.programs.iter_mut().map(|choice| &mut choice.added);
            let added = own.chain(previous.sources.iter_mut().map(|source| &mut source.added));
            for until in added.flatten().filter_map(|added| added.until.as_mut()) {
                *until = saved.time_here(*until, uptime);
            }
        }
        Ok(self.after(previous))
    }

    /// Whether its programs see nothing of this host, and so can be shown another.
    pub(super) fn is_replay_in_engine(&self) -> bool {
        self.arena.is_none() && self.chosen_backend() != Backend::Kernel
    }
}
