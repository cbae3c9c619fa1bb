//! Finds what a PROG argument names.

use std::ffi::{OsStr, OsString};
use std::iter;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use xdplane::{Direction, Engine, EngineBuilder, Object, Setting};

use crate::load::builtins;
use crate::load::input::{self, Input};

pub struct Program {
    /// The argument as it was given.
    pub label: String,
    origin: Origin,
    object: Object,
    function: Option<String>,
}

enum Origin {
    Builtin(&'static str),
    File(PathBuf),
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
        arguments.iter().map(|argument| Self::open(argument)).collect()
    }

    pub fn open(argument: &OsStr) -> Result<Self> {
        let label = argument.display().to_string();
        let Some((origin, function)) = resolve(argument.as_bytes()) else {
            bail!(
                "{label}: no such file, and no such built-in program; the built-ins are {}",
                builtins::names()
            );
        };
        let object = match &origin {
            Origin::Builtin(name) => Object::builtin(name)?,
            Origin::File(path) if path.extension() == Some("c".as_ref()) => Object::compile(path)?,
            Origin::File(path) => Object::open(path)?,
        };
        Ok(Self { label, origin, object, function })
    }

    pub fn to_send(&self) -> Sent {
        let builtin =
            if let Origin::Builtin(name) = self.origin { Some(name.into()) } else { None };
        Sent { label: self.label.clone(), builtin, function: self.function.clone() }
    }

    pub fn input(&self) -> Option<Input> {
        Some(Input { name: self.path()?.display().to_string(), bytes: self.object.bytes().into() })
    }

    pub fn received(sent: &Sent, files: &mut impl Iterator<Item = Input>) -> Result<Self> {
        let (origin, object) = match &sent.builtin {
            Some(name) => {
                let known = Object::builtins().find(|known| known == name);
                (Origin::Builtin(known.unwrap_or_default()), Object::builtin(name)?)
            }
            None => {
                let Input { name, bytes } = input::next(files)?;
                (Origin::File((&name).into()), Object::named(&name, &bytes)?)
            }
        };
        Ok(Self { label: sent.label.clone(), origin, object, function: sent.function.clone() })
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.origin {
            Origin::Builtin(_) => None,
            Origin::File(path) => Some(path),
        }
    }

    pub fn builder(&self) -> EngineBuilder {
        // A capture has no direction, so by default all of it is metered as received.
        let usual = matches!(self.origin, Origin::Builtin("meter")).then_some("meter_ingress");
        let function = self.function.as_deref().or(usual);
        function.into_iter().fold(Engine::builder(&self.object), EngineBuilder::program)
    }

    /// The `cgroup_skb` functions that this argument selects, with their directions: the named one,
    /// the only one, or one for each direction. `wanted` chooses between two, and otherwise
    /// overrides the section name.
    pub fn filters(&self, wanted: Option<Direction>) -> Result<Vec<(&str, Direction)>> {
        let label = &self.label;
        let is_selected = |name: &str| self.function.as_ref().is_none_or(|chosen| chosen == name);
        let mut meant: Vec<_> =
            self.object.filters().filter(|(name, _)| is_selected(name)).collect();
        let names: Vec<_> = self.object.filters().map(|(name, _)| name).collect();
        self.check_none_left_out(
            names.iter().copied(),
            self.object
                .programs()
                .map(|name| (name, "XDP"))
                .chain(self.tc_programs().map(|name| (name, "tc"))),
        )?;
        match meant[..] {
            [(name, direction)] => return Ok(vec![(name, wanted.unwrap_or(direction))]),
            [(_, first), (_, second)] if first != second => {}
            [] if self.object.programs().any(is_selected) => bail!(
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
        let is_selected = |name: &str| self.function.as_ref().is_none_or(|chosen| chosen == name);
        let is_filter = self.object.filters().any(|(name, _)| is_selected(name));
        ensure!(
            !is_filter || self.object.programs().chain(self.tc_programs()).any(is_selected),
            "{}: a cgroup_skb program goes on a cgroup (--cgroup), not on an interface",
            self.label
        );
        let filters = self.object.filters().map(|(name, _)| (name, "cgroup_skb"));
        self.check_none_left_out(self.object.programs().chain(self.tc_programs()), filters)
    }

    fn tc_programs(&self) -> impl Iterator<Item = &str> {
        self.object.tc_programs().map(|(name, _)| name)
    }

    /// Fails if the engine lacks a tc program of this argument only because its section gives no
    /// direction. That is intended if the user has chosen among the object's tc programs, which
    /// `resets` do too, or if a tail call may lead to it.
    pub fn check_hooks(&self, engine: &Engine, resets: &[String]) -> Result<()> {
        let settings = engine.settings();
        let hooked = settings.iter().filter(|it| it.option() == "hook").map(Setting::name);
        let mut chosen = hooked.chain(resets.iter().map(String::as_str));
        let has_chosen = self.function.is_some()
            || chosen.any(|name| self.tc_programs().any(|function| function == name));
        let may_be_called = self.object.tc_programs().any(|(_, hook)| hook.is_some())
            && engine.maps().iter().any(|map| map.type_name() == "prog_array");
        let undirected = self.object.tc_programs().filter(|(_, hook)| hook.is_none());
        let undirected: Vec<_> = undirected.map(|(name, _)| name).take(8).collect();
        let Some(first) = undirected.first().filter(|_| !has_chosen && !may_be_called) else {
            return Ok(());
        };
        let names: Vec<_> = undirected.iter().map(|name| format!("`{name}` (tc)")).collect();
        let (label, names) = (&self.label, names.join(", "));
        let kept =
            self.object.programs().chain(self.tc_programs()).find(|it| !undirected.contains(it));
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
        let others = self.object.other_programs().chain(unsuitable);
        let others: Vec<_> =
            others.map(|(name, section)| format!("`{name}` ({section})")).collect();
        if let (None, Some(first), [_, ..]) = (&self.function, suitable.next(), &others[..]) {
            let (label, others) = (&self.label, others[..others.len().min(8)].join(", "));
            bail!(
                "{label} also holds programs that would be left out: {others}; to attach only one \
                 of the rest, name it, as in {label}:{first}"
            );
        }
        Ok(())
    }

    /// Whether an option's PROG names this program, either as it was given or by its function.
    pub fn has_name(&self, name: &str) -> bool {
        let has_it = || self.object.programs().any(|function| function == name);
        self.label == name || self.function.as_ref().map_or_else(has_it, |chosen| chosen == name)
    }

    /// Whether it stands for a whole object, of whose tc programs this is one.
    pub fn includes_tc(&self, name: &str) -> bool {
        self.function.is_none() && self.object.tc_programs().any(|(function, _)| function == name)
    }
}

/// What a heading calls a program or a chain.
pub fn label(programs: &[Program]) -> String {
    const MAX_NAMED: usize = 4;
    let named = programs.iter().take(MAX_NAMED).map(|program| program.label.as_str());
    let named = named.collect::<Vec<_>>().join(" ");
    match programs.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

/// A path may contain colons too, so the longest prefix that names a program wins.
fn resolve(argument: &[u8]) -> Option<(Origin, Option<String>)> {
    let colons = (0..argument.len()).rev().filter(|&at| argument[at] == b':');
    iter::once(argument.len()).chain(colons).find_map(|end| {
        let origin = find(OsStr::from_bytes(&argument[..end]))?;
        Some((origin, argument.get(end + 1..).map(|name| String::from_utf8_lossy(name).into())))
    })
}

/// A built-in comes first, so that a command means the same in every folder.
fn find(name: &OsStr) -> Option<Origin> {
    let builtin = Object::builtins().find(|&builtin| name == builtin).map(Origin::Builtin);
    // If the system cannot tell whether the file exists, opening it will give the reason.
    builtin
        .or_else(|| Path::new(name).try_exists().unwrap_or(true).then(|| Origin::File(name.into())))
}
