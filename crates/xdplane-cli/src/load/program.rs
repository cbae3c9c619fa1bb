//! A PROG argument: how it is sent to a run, and where it can be attached.

use std::ffi::{OsStr, OsString};
use std::ops::Deref;

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use xdplane::{Direction, Engine, ErrorKind, ProgramSource, Setting, Snapshot};

use crate::load::input::{self, Input};

pub struct Program(ProgramSource);

impl Deref for Program {
    type Target = ProgramSource;

    fn deref(&self) -> &ProgramSource {
        &self.0
    }
}

impl AsRef<ProgramSource> for Program {
    fn as_ref(&self) -> &ProgramSource {
        &self.0
    }
}

/// A program in a request to a run. Its object follows as a file, unless it is a built-in.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sent {
    label: String,
    builtin: Option<String>,
    function: Option<String>,
}

impl Program {
    /// The programs of a chain, in the order given.
    pub fn open_all(arguments: &[OsString]) -> Result<Vec<Self>> {
        let mut all = Vec::<Self>::new();
        for argument in arguments {
            let follows_rule =
                all.last().is_some_and(|it| it.path().is_none() && it.builtin().is_none());
            all.push(Self::open(argument).map_err(|error| match error.downcast_ref() {
                Some(cause)
                    if follows_rule && xdplane::Error::kind(cause) == ErrorKind::NotFound =>
                {
                    anyhow!("{error}; if it is part of an expression, put all of that in quotes")
                }
                _ => error,
            })?);
        }
        Ok(all)
    }

    pub fn open(argument: &OsStr) -> Result<Self> {
        Ok(Self(ProgramSource::open(argument)?))
    }

    pub fn of_snapshot(snapshot: Snapshot) -> Result<Self> {
        let name = snapshot.target().to_owned();
        Ok(Self(ProgramSource::from_snapshot(name.clone(), name.as_ref(), snapshot)?))
    }

    pub fn to_send(&self) -> Sent {
        let (builtin, function) = (self.builtin().map(Into::into), self.function().map(Into::into));
        Sent { label: self.label().into(), builtin, function }
    }

    pub fn input(&self) -> Option<Input> {
        let (name, bytes) = (self.object().name().into(), self.object().bytes().into());
        self.builtin().is_none().then_some(Input { name, bytes })
    }

    pub fn received(sent: &Sent, files: &mut impl Iterator<Item = Input>) -> Result<Self> {
        let (label, function) = (&sent.label, sent.function.as_deref());
        Ok(Self(match &sent.builtin {
            Some(name) => ProgramSource::from_parts(label, name, None, function)?,
            None => {
                let Input { name, bytes } = input::next(files)?;
                ProgramSource::from_parts(label, &name, Some(&bytes[..]), function)?
            }
        }))
    }

    /// The `cgroup_skb` functions that this argument selects, with their directions: the named one,
    /// the only one, or one for each direction. `wanted` chooses between two, and otherwise
    /// overrides the section name.
    pub fn filters(&self, wanted: Option<Direction>) -> Result<Vec<(&str, Direction)>> {
        let label = self.label();
        let is_selected = |name: &str| self.function().is_none_or(|chosen| chosen == name);
        let mut meant: Vec<_> =
            self.object().filters().filter(|(name, _)| is_selected(name)).collect();
        let names: Vec<_> = self.object().filters().map(|(name, _)| name).collect();
        self.check_none_left_out(
            names.iter().copied(),
            self.object()
                .programs()
                .map(|name| (name, "XDP"))
                .chain(self.tc_programs().map(|name| (name, "tc"))),
        )?;
        match meant[..] {
            [(name, direction)] => return Ok(vec![(name, wanted.unwrap_or(direction))]),
            [(_, first), (_, second)] if first != second => {}
            [] if self.object().programs().any(is_selected) => bail!(
                "{label} is an XDP program, which goes on an interface (-i); \
                 a cgroup takes SEC(\"cgroup_skb/ingress\") or SEC(\"cgroup_skb/egress\")"
            ),
            [] if self.tc_programs().any(is_selected) => {
                bail!("{label} is a tc program, which goes on an interface (-i), not on a cgroup")
            }
            [] if names.is_empty() => bail!("{label}: it holds no cgroup_skb program"),
            _ => bail!(
                "{label}: name a cgroup_skb program, as in FILE:FUNCTION: {}",
                names.join(", ")
            ),
        }
        meant.retain(|&(_, direction)| wanted.is_none_or(|wanted| wanted == direction));
        Ok(meant)
    }

    /// Fails if this argument can only select `cgroup_skb` programs.
    pub fn check_suits_interface(&self) -> Result<()> {
        let is_selected = |name: &str| self.function().is_none_or(|chosen| chosen == name);
        let is_filter = self.object().filters().any(|(name, _)| is_selected(name));
        ensure!(
            !is_filter || self.object().programs().chain(self.tc_programs()).any(is_selected),
            "{}: a cgroup_skb program goes on a cgroup (--cgroup), not on an interface",
            self.label()
        );
        let filters = self.object().filters().map(|(name, _)| (name, "cgroup_skb"));
        self.check_none_left_out(self.object().programs().chain(self.tc_programs()), filters)
    }

    fn tc_programs(&self) -> impl Iterator<Item = &str> {
        self.object().tc_programs().map(|(name, _)| name)
    }

    /// Fails if the engine lacks a tc program of this argument only because its section gives no
    /// direction. That is intended if the user has chosen among the object's tc programs, which
    /// `resets` do too, or if a tail call may lead to it.
    pub fn check_hooks(&self, engine: &Engine, resets: &[String]) -> Result<()> {
        let settings = engine.settings();
        let hooked = settings.iter().filter(|it| it.option() == "hook").map(Setting::name);
        let mut chosen = hooked.chain(resets.iter().map(String::as_str));
        let has_chosen = self.function().is_some()
            || self.snapshot().is_some()
            || chosen.any(|name| self.tc_programs().any(|function| function == name));
        let may_be_called = self.object().tc_programs().any(|(_, hook)| hook.is_some())
            && engine.maps().iter().any(|map| map.type_name() == "prog_array");
        let undirected = self.object().tc_programs().filter(|(_, hook)| hook.is_none());
        let undirected: Vec<_> = undirected.map(|(name, _)| name).take(8).collect();
        let Some(first) = undirected.first().filter(|_| !has_chosen && !may_be_called) else {
            return Ok(());
        };
        let names: Vec<_> = undirected.iter().map(|name| format!("`{name}` (tc)")).collect();
        let (label, names) = (self.label(), names.join(", "));
        let kept =
            self.object().programs().chain(self.tc_programs()).find(|it| !undirected.contains(it));
        bail!(
            "{label} also holds programs that would be left out, as their sections give no \
             direction: {names}; add one with --hook {first}=tc-ingress or tc-egress, or attach \
             only one of the rest, as in {label}:{}",
            kept.unwrap_or("FUNCTION")
        )
    }

    /// If an object also has programs that cannot be attached here, the user must name the
    /// function, so that none is left out by accident.
    fn check_none_left_out<'a>(
        &'a self,
        mut suitable: impl Iterator<Item = &'a str>,
        unsuitable: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<()> {
        if self.snapshot().is_some() {
            return Ok(());
        }
        let others = self.object().other_programs().chain(unsuitable);
        let others: Vec<_> =
            others.map(|(name, section)| format!("`{name}` ({section})")).collect();
        if let (None, Some(first), [_, ..]) = (self.function(), suitable.next(), &others[..]) {
            let (label, others) = (self.label(), others[..others.len().min(8)].join(", "));
            bail!(
                "{label} also holds programs that would be left out: {others}; to attach only one \
                 of the rest, name it, as in {label}:{first}"
            );
        }
        Ok(())
    }
}

/// What a heading calls a program or a chain.
pub fn label(programs: &[Program]) -> String {
    const MAX_NAMED: usize = 4;
    let named = programs.iter().take(MAX_NAMED).map(|program| program.label());
    let named = named.collect::<Vec<_>>().join(" ");
    match programs.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}
