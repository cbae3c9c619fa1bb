//! Adds one program to those that are running, or removes one.
//!
//! Either is a replacement whose other programs are the old engine's own, so it has the guarantees
//! of any other. Added programs come last among a builder's, which keeps the names and positions of
//! the rest as they were.

use std::time::Duration;

use xdplane_abi::remedy::Remedy;
use xdplane_object::chain::{Added, Member};

use super::ProgramChoice;
use super::inherited_settings::CARRIED_OVER;
use crate::engine::{PreviousEngine, Source, clock};
use crate::types::{bail, list};
use crate::{Engine, EngineBuilder, Result};

/// What a builder's programs are to those of the engine that it replaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Role {
    /// They take the place of all but the added ones.
    #[default]
    Replacement,
    /// They take the place of all.
    Restart,
    /// They go in front of them, for this long.
    Addition(Option<Duration>),
    /// They include all that stay, and those do not change.
    Whole,
}

impl Engine {
    /// A builder for the engine that replaces this one, and has all its programs but one. `name` is
    /// that of a [stage](Self::stages) or of its object.
    pub fn without(&self, name: &str) -> Result<EngineBuilder> {
        let builder = EngineBuilder::without(self.sources.clone(), &self.object.members, name)?;
        Ok(builder.replacing(self))
    }
}

impl EngineBuilder {
    /// Makes its program an addition to those that it is [`replacing`](Self::replacing), which stay
    /// as they are. It runs before them whatever their priorities, and later replacements keep it
    /// until it is [removed](Engine::without).
    ///
    /// ```
    /// use xdplane::{Engine, Object, Verdict};
    ///
    /// let pass = Engine::builder(&Object::builtin("pass")?).build()?;
    /// let drop = Engine::builder(&Object::builtin("drop")?);
    /// let mut both = drop.in_front().replacing(&pass).build()?;
    /// assert_eq!(both.run([0; 60])?.verdict(), Verdict::Drop);
    /// assert_eq!(both.without("drop")?.build()?.run([0; 60])?.verdict(), Verdict::Pass);
    /// # Ok::<(), xdplane::Error>(())
    /// ```
    pub fn in_front(self) -> Self {
        Self { role: Role::Addition(None), ..self }
    }

    /// Like [`in_front`](Self::in_front), for live traffic. Once `time` has passed since the engine
    /// was built, packets no longer meet the program, even if this process has ended.
    pub fn in_front_for(self, time: Duration) -> Self {
        Self { role: Role::Addition(Some(time)), ..self }
    }

    /// Keeps none of the programs that were added to the engine that it replaces.
    pub(crate) fn restarting(self) -> Self {
        Self { role: Role::Restart, ..self }
    }

    /// A builder with exactly these programs, of which there is at least one.
    pub(crate) fn of_sources(sources: &[Source]) -> Self {
        let programs = sources.iter().cloned().map(ProgramChoice::from).collect();
        Self { programs, role: Role::Whole, ..Engine::builder(&sources[0].object) }
    }

    /// The same without the program that `name` stands for. `members` came from the `sources`.
    pub(crate) fn without(
        mut sources: Vec<Source>,
        members: &[Member],
        name: &str,
    ) -> Result<Self> {
        let member = find(members, name)?;
        let is_sibling = |it: &&Member| it.position == member.position && it.name != member.name;
        let is_later_twin = |it: &&Member| {
            (it.function(), &it.source) == (member.function(), &member.source)
                && it.added.is_some() == member.added.is_some()
                && it.position > member.position
        };
        if let Some(sibling) = members.iter().find(is_sibling).filter(|_| member.name == name) {
            let (other, object) = (&sibling.name, &member.source);
            bail!(
                BadArgument,
                "`{name}` came with `{other}` from {object}; name {object} to remove all of its \
                 programs, or use {}",
                Remedy::Replace
            );
        } else if let Some(twin) = members.iter().find(is_later_twin) {
            // A replacement pairs such programs by their order.
            bail!(BadArgument, "`{}` would get the maps of `{name}`; remove that one", twin.name);
        } else if sources.len() == 1 {
            bail!(BadArgument, "`{name}` is the only program; {} removes it", Remedy::Detach);
        }
        sources.remove(member.position);
        Ok(Self::of_sources(&sources))
    }

    pub(super) fn sources(&self) -> Vec<Source> {
        let source = |ProgramChoice { object, function, added, .. }: &ProgramChoice| Source {
            object: object.clone(),
            function: function.clone(),
            added: *added,
        };
        self.programs.iter().map(source).collect()
    }

    /// Completes the builder with those of the old engine's programs that stay.
    pub(super) fn with_running_programs(self) -> Result<Self> {
        let old = self.replaces.clone();
        let mut builder = match (self.role, old.as_deref()) {
            (Role::Addition(time), Some(old)) => self.add_to(old, time)?,
            (Role::Addition(_), None) => bail!(BadArgument, "there are no programs to add to"),
            (Role::Replacement, Some(old)) if old.has_added() => {
                let mut added = old.sources()?;
                added.retain(|source| source.added.is_some());
                self.then(Self::of_sources(&added))
            }
            _ => return Ok(self),
        };
        // In a replay, the packets' timestamps decide what has expired.
        let now = clock::uptime().filter(|_| builder.is_for_live_traffic()).unwrap_or_default();
        let is_expired = |choice: &ProgramChoice| {
            choice.added.and_then(|it| it.until).is_some_and(|it| u128::from(it) <= now.as_nanos())
        };
        while let Some(position) = builder.programs.iter().position(is_expired)
            && builder.programs.len() > 1
        {
            builder.remove_program(position);
        }
        Ok(builder)
    }

    /// Leaves out of an engine's changes what needs no mention, and adds what might surprise.
    pub(super) fn edit_changes(&self, engine: &mut Engine) {
        if self.role == Role::Whole {
            return engine.changes.retain(|change| !change.starts_with(CARRIED_OVER));
        }
        let added = engine.object.members.iter().filter(|member| member.added.is_some());
        let names = list(added.map(|member| member.name.as_str()));
        engine.changes.extend((!names.is_empty()).then(|| format!("still in front: {names}")));
    }

    fn add_to(mut self, old: &PreviousEngine, time: Option<Duration>) -> Result<Self> {
        let [new] = &self.programs[..] else { bail!(BadArgument, "add one program at a time") };
        if new.priority.is_some() {
            bail!(BadArgument, "an added program runs first, so it takes no {}", Remedy::Priority);
        }
        let (name, is_rule) = (new.object.name.clone(), new.object.rule().is_some());
        let has_tc = new.select()?.iter().any(|(_, hook)| hook.is_tc());
        let until = match time.zip(clock::uptime().filter(|_| self.is_for_live_traffic())) {
            None if time.is_some() => bail!(BadArgument, "only live programs can expire"),
            Some(_) if has_tc => bail!(Unsupported, "{name}: only XDP programs can expire"),
            both => both.map(|(time, now)| time.saturating_add(now).as_nanos()),
        };
        let until = until.map(|nanoseconds| nanoseconds.try_into().unwrap_or(u64::MAX));
        let mut running = Self::of_sources(&old.sources()?).programs;
        let is_same = |it: &ProgramChoice| {
            it.added.is_some() && (&it.object.name, &it.function) == (&name, &new.function)
        };
        if let Some(position) = running.iter().position(is_same) {
            // Adding a rule again renews it. Another program's options would be mixed with its old.
            let is_over = |until| clock::uptime().is_some_and(|now| now.as_nanos() >= until);
            let until = running.remove(position).added.and_then(|it| it.until);
            if !is_rule && !until.map(u128::from).is_some_and(is_over) {
                bail!(AlreadyExists, "{name} has been added already; remove it first");
            }
        }
        self.programs[0].added = Some(Added { until });
        let (settings, fresh_maps, role) = (Vec::new(), Vec::new(), Role::Whole);
        Ok(Self { programs: running, settings, fresh_maps, role, ..self.clone() }.then(self))
    }

    fn remove_program(&mut self, position: usize) {
        self.programs.remove(position);
        let is_not_its = |owner: &Option<usize>| *owner != Some(position);
        self.settings.retain(|named| is_not_its(&named.owner));
        self.fresh_maps.retain(|(owner, _)| is_not_its(owner));
        let fresh = self.fresh_maps.iter_mut().map(|(owner, _)| owner);
        let owners = self.settings.iter_mut().map(|named| &mut named.owner).chain(fresh).flatten();
        owners.filter(|owner| **owner > position).for_each(|owner| *owner -= 1);
    }

    pub(super) fn is_for_live_traffic(&self) -> bool {
        self.arena.is_some() || self.is_attachable()
    }
}

/// An object's name stands for the first of its members that runs, which is the latest to be added.
fn find<'a>(members: &'a [Member], name: &str) -> Result<&'a Member> {
    let words =
        |text: &str| text.replacen(':', ": ", 1).split_whitespace().collect::<Vec<_>>().join(" ");
    let by_object = || members.iter().find(|member| words(&member.source) == words(name));
    match members.iter().find(|member| member.name == name).or_else(by_object) {
        Some(member) => Ok(member),
        None => bail!(
            NotFound,
            "there is no program `{name}`; choose from: {}",
            list(members.iter().map(|member| member.name.as_str()))
        ),
    }
}
