//! Find out, before any packet, what an object holds and whether it will load and run.
//!
//! ```
//! use xdplane::check::{Answer, Check};
//! use xdplane::{Engine, Object};
//!
//! let report = Check::new(Engine::builder(&Object::builtin("count")?)).run()?;
//! assert_eq!(report.programs[0].engine, Answer::Yes);
//! assert!(report.diagnostics.is_empty());
//! # Ok::<(), xdplane::Error>(())
//! ```
//!
//! xdplane's own verifier applies the rules of one release of Linux, and needs no privileges. If the
//! process may load programs and no release is [chosen](Check::linux), the running kernel decides.

mod contents;
mod diagnostic;
mod emit;
mod examination;
mod libbpf;
mod load_errors;
pub(super) mod maps;
mod oldest;
mod release;
mod search;
mod unwritten;

use std::collections::BTreeSet;

pub use contents::{GlobalInfo, MapInfo, ProgramInfo};
pub use diagnostic::{Diagnostic, Label, Level};
pub use emit::Emit;
use examination::Examination;
use release::Release;
pub use xdplane_verifier::Linux;

use crate::engine::Runtime;
use crate::{Backend, Engine, EngineBuilder, Error, Result};

/// A check of the builder's program or, if it names none, of every program in its object. Programs
/// that are not XDP, tc, `cgroup_skb` or socket filters are checked only by the kernel.
///
/// Constants that the builder [sets](EngineBuilder::set) decide which code can be reached. Its
/// choice of backend does not matter.
#[must_use]
pub struct Check {
    builder: EngineBuilder,
    asks_kernel: bool,
    linux: Option<Linux>,
}

/// Whether a program can be loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// It loads.
    Yes,
    /// It does not.
    No,
    /// It was not tried.
    NotAsked,
    /// xdplane's verifier cannot tell.
    Undecided,
}

/// What a [`Check`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The release whose rules xdplane's verifier applied.
    pub linux: Linux,
    /// The oldest release whose rules accept the maps and every program that was checked, if one
    /// does. [`Linux::OLDEST`] may stand for an older one.
    pub oldest_linux: Option<Linux>,
    /// The object's licence; empty if it has none.
    pub license: String,
    /// All its programs, checked or not.
    pub programs: Vec<ProgramInfo>,
    /// The maps that it declares.
    pub maps: Vec<MapInfo>,
    /// Its global variables.
    pub globals: Vec<GlobalInfo>,
    /// What is wrong, or may be; the gravest first.
    pub diagnostics: Vec<Diagnostic>,
    /// Why the kernel could not be asked, if it could not.
    pub kernel_error: Option<Error>,
    /// As [`Engine::notes`], and what libbpf needs from the code that calls it.
    pub notes: Vec<String>,
}

impl Report {
    /// Whether Linux loads the object, and no program puts unwritten stack into a map, an event or
    /// the packet. It does not matter whether the engine can run it.
    pub fn is_ok(&self) -> bool {
        self.diagnostics
            .iter()
            .all(|found| matches!(found.level, Level::Unsupported | Level::NotVerified))
    }

    fn add(&mut self, found: impl IntoIterator<Item = Diagnostic>) {
        for diagnostic in found {
            if !self.diagnostics.iter().any(|known| known.repeats(&diagnostic)) {
                self.diagnostics.push(diagnostic);
            }
        }
    }
}

impl Check {
    /// Prepares a check.
    pub fn new(mut builder: EngineBuilder) -> Self {
        builder.is_trial = true;
        Self { builder, asks_kernel: true, linux: None }
    }

    /// Whether to ask Linux's verifier where the process may, which is the default. A program is
    /// loaded for a moment, and neither attached nor run there.
    pub fn kernel(mut self, asks: bool) -> Self {
        self.asks_kernel = asks;
        self
    }

    /// Applies the rules of this release instead of the running kernel's, which is then not asked.
    ///
    /// ```
    /// use xdplane::check::{Check, Linux};
    /// use xdplane::{Engine, Object};
    ///
    /// let check = Check::new(Engine::builder(&Object::builtin("count")?));
    /// assert!(check.linux(Linux::new(6, 1)).run()?.is_ok());
    /// # Ok::<(), xdplane::Error>(())
    /// ```
    pub fn linux(mut self, release: Linux) -> Self {
        self.linux = Some(release);
        self
    }

    /// Runs the check.
    ///
    /// # Errors
    /// If the builder has a chain or an invalid option. A mistake in the program is a
    /// [`Diagnostic`].
    pub fn run(self) -> Result<Report> {
        self.run_with(|_| Ok(()))
    }

    /// Like [`run`](Self::run), but lets `fill` fill the maps of each engine that the check builds.
    /// Programs that it [inserts](Engine::insert_program) are checked too.
    pub fn run_with<E: From<Error>>(
        self,
        mut fill: impl FnMut(&mut Engine) -> Result<(), E>,
    ) -> Result<Report, E> {
        let subject = self.builder.subject();
        let names = self.builder.candidates().map_err(|error| error.about(&subject))?;
        let prepared = self.builder.alone(&names[0]).prepare()?;
        let keeps_version = prepared.set_names().any(Release::is_version);
        let mut object = prepared.object;
        self.builder.type_hooked(&mut object)?;
        let mut examination =
            Examination::new(&object, self.linux, keeps_version, self.asks_kernel);
        for (index, spec) in object.programs.iter().enumerate() {
            if !names.contains(&spec.name) || examination.has_run(index) {
                continue;
            }
            let builder = self.builder.alone(&spec.name).backend(Backend::Interpreter);
            match builder.workers(1).fuel(search::FUEL).build() {
                Ok(mut engine) => {
                    fill(&mut engine)?;
                    examination.add_engine(&mut engine)?;
                }
                Err(error) => {
                    let reasons = load_errors::of_engine(error, &subject, &object, index)?;
                    examination.add_unsupported(index, reasons);
                }
            }
        }
        if !self.builder.names_program() {
            examination.add_other_types();
        }
        Ok(examination.finish())
    }
}

/// Why a release, by default the running kernel's, refuses an engine's maps or programs, or why that
/// cannot be decided. This covers the members of a chain, and the programs that tail calls can now lead to.
pub(crate) fn refusals(engine: &Engine, linux: Option<Linux>) -> Vec<Diagnostic> {
    // The kernel has accepted whatever runs there.
    let Runtime::Vm(loader) = &engine.runtime else { return Vec::new() };
    let keeps_version = engine.settings().iter().any(|setting| Release::is_version(setting.name()));
    let mut release =
        Release::new(&engine.object, linux.unwrap_or_else(release::default), keeps_version);
    for &index in &engine.without_template {
        release.object.maps[index as usize].inner = None;
    }
    let members = &engine.object.members;
    let is_users = |index: &usize| members.iter().any(|member| member.programs.contains(index));
    let loaded = loader.programs().map(|(index, _)| index).filter(is_users);
    let programs: BTreeSet<_> = members.iter().map(|member| member.program).chain(loaded).collect();
    let refusals = programs.into_iter().filter_map(|index| release.judge(index).diagnostic);
    release.object_refusals(&BTreeSet::new()).into_iter().chain(refusals).collect()
}
