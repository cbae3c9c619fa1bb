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
//! If the process may load programs, Linux's verifier decides. Otherwise the diagnostics show what
//! the engine's own analysis cannot prove, which Linux may still accept.

mod contents;
mod diagnostic;
mod emit;
mod lints;
mod load_errors;
mod search;

pub use contents::{GlobalInfo, MapInfo, ProgramInfo};
pub use diagnostic::{Diagnostic, Label, Level};
pub use emit::Emit;
use xdplane_object::Object;

use crate::engine::Runtime;
use crate::{Backend, Engine, EngineBuilder, Error, Result};

/// A check of the builder's program or, if it names none, of every program in its object. Programs
/// that are not XDP, tc or `cgroup_skb` are checked only by the kernel.
///
/// Constants that the builder [sets](EngineBuilder::set) decide which code can be reached. Its
/// choice of backend does not matter.
#[must_use]
pub struct Check {
    builder: EngineBuilder,
    asks_kernel: bool,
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
}

/// What a [`Check`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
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
    /// As [`Engine::notes`].
    pub notes: Vec<String>,
}

impl Report {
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
        Self { builder, asks_kernel: true }
    }

    /// Whether to ask Linux's verifier where the process may, which is the default. A program is
    /// loaded for a moment, and neither attached nor run there.
    pub fn kernel(mut self, asks: bool) -> Self {
        self.asks_kernel = asks;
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
        let mut object = self.builder.alone(&names[0]).prepare()?.object;
        self.builder.type_hooked(&mut object)?;
        let mut report = contents::describe(&object);
        if self.asks_kernel {
            report.kernel_error = xdplane_kernel::probe().err().map(Error::from_kernel);
        }
        for (index, spec) in object.programs.iter().enumerate() {
            if !names.contains(&spec.name) || report.programs[index].engine != Answer::NotAsked {
                continue;
            }
            let builder = self.builder.alone(&spec.name).backend(Backend::Interpreter);
            match builder.workers(1).fuel(search::FUEL).build() {
                Ok(mut engine) => {
                    fill(&mut engine)?;
                    self.examine(&mut engine, &object, &mut report)?;
                }
                Err(error) => {
                    let found = load_errors::of_engine(error, &subject, &object, index)?;
                    self.conclude(&object, index, Answer::No, found, &mut report);
                }
            }
        }
        if self.asks_kernel && report.kernel_error.is_none() && !self.builder.names_program() {
            load_errors::ask_about_other_types(&object, &mut report);
        }
        report.diagnostics.sort_by_key(|diagnostic| diagnostic.level);
        Ok(report)
    }

    fn examine(&self, engine: &mut Engine, object: &Object, report: &mut Report) -> Result<()> {
        let mut notes = engine.notes();
        notes.retain(|note| !report.notes.contains(note));
        report.notes.extend(notes);
        let Runtime::Vm(loader) = &engine.runtime else { return Ok(()) };
        let is_gpl = lints::suits_gpl(&object.license);
        let new = loader
            .programs()
            .filter(|(index, _)| report.programs[*index].engine == Answer::NotAsked);
        let lints: Vec<_> =
            new.map(|(index, program)| (index, program.id(), program.lints(is_gpl))).collect();
        let sites =
            lints.iter().flat_map(|(_, id, lints)| lints.iter().map(|lint| (*id, lint.at.pc)));
        let witnesses = search::search(engine, sites.collect())?;
        for (index, id, lints) in lints {
            let found = lints::by_line(&object.programs[index].name, id, lints, &witnesses);
            self.conclude(object, index, Answer::Yes, found, report);
        }
        Ok(())
    }

    /// Adds the kernel's answer to the engine's.
    fn conclude(
        &self,
        object: &Object,
        index: usize,
        engine: Answer,
        mut found: Vec<Diagnostic>,
        report: &mut Report,
    ) {
        let kernel = match self.asks_kernel && report.kernel_error.is_none() {
            true => load_errors::ask_kernel(object, index, None, &mut found),
            false => Answer::NotAsked,
        };
        (report.programs[index].engine, report.programs[index].kernel) = (engine, kernel);
        report.add(lints::by_cause(found));
    }
}
