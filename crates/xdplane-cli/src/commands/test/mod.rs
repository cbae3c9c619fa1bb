//! `xdplane test`

mod junit;
mod report;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use xdplane::check::Linux;
use xdplane::spec::{Spec, Test};
use xdplane::{Backend, EngineBuilder};

use crate::args::TestArgs;
use crate::load::program::Program;
use crate::output::{Plan, WholeFile};
use crate::process::{Exit, console};

/// One test on one backend, or a whole spec that could not start.
struct Case {
    spec: String,
    name: String,
    line: usize,
    backend: Option<Backend>,
    outcome: Outcome,
    messages: Vec<String>,
    time: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Passed,
    Failed,
    /// The test could not be run.
    Error,
    Skipped,
}

pub fn test(args: &TestArgs) -> Result<Exit> {
    let paths = spec_files(&args.specs)?;
    let program = args.program.as_deref().map(Program::open).transpose()?;
    let read: Vec<_> = paths.iter().map(|path| ("a spec", Some(path.as_path()))).collect();
    let plan = Plan::of_one("--junit", args.junit.as_deref(), &read)?;
    ensure!(!args.json || !plan.takes_stdout(), "--junit and --json both want standard output");
    // A spec names other files, and `--junit *.toml` is an easy mistake.
    plan.check_replaces(&["<"], "not XML")?;
    let junit = WholeFile::prepare(&plan)?;
    let show = |text: String| {
        if args.json || plan.takes_stdout() {
            console::say(text.trim_end());
            return Ok(());
        }
        console::print(&text)
    };

    let mut cases = Vec::new();
    for path in &paths {
        let mut add = |case: Case| {
            show(report::line(&case))?;
            if case.outcome == Outcome::Error {
                console::say(format_args!("error: {}", case.messages.concat()));
            }
            cases.push(case);
            anyhow::Ok(())
        };
        match open(path, program.as_ref(), args.linux) {
            Ok((spec, builder)) => run_all(args, path, &spec, &builder).try_for_each(add)?,
            Err(error) => add(Case::unreadable(path, &error))?,
        }
    }
    ensure!(!cases.is_empty(), "no test has the text of --only in its name");
    show(report::totals(&cases))?;
    junit.into_iter().try_for_each(|file| file.write_text(&junit::render(&cases)))?;
    if args.json {
        console::print(&report::json(&cases))?;
    }
    Ok(match [Outcome::Error, Outcome::Failed].map(|outcome| count(&cases, outcome) > 0) {
        [true, _] => Exit::Failed,
        [_, true] => Exit::Finding,
        _ => Exit::Done,
    })
}

/// Tells the specs among some PROG arguments by their names, and opens the others.
pub fn specs_and_programs(arguments: &[OsString]) -> Result<(Vec<PathBuf>, Vec<Program>)> {
    let is_spec = |argument: &_| Path::new(argument).extension().is_some_and(|end| end == "toml");
    let (specs, programs): (Vec<_>, Vec<_>) = arguments.iter().cloned().partition(is_spec);
    Ok((specs.into_iter().map(PathBuf::from).collect(), Program::open_all(&programs)?))
}

/// A folder stands for the `.toml` files in it, by name.
pub fn spec_files(arguments: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in arguments {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let found = fs::read_dir(path).and_then(|entries| entries.map(|e| Ok(e?.path())).collect());
        let mut found: Vec<PathBuf> =
            found.with_context(|| format!("cannot read {}", path.display()))?;
        found.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
        ensure!(!found.is_empty(), "{} holds no .toml file", path.display());
        found.sort();
        files.append(&mut found);
    }
    Ok(files)
}

fn open(
    path: &Path,
    program: Option<&Program>,
    linux: Option<Linux>,
) -> xdplane::Result<(Spec, EngineBuilder)> {
    let spec = linux.into_iter().fold(Spec::open(path)?, Spec::linux);
    let builder = program.map_or_else(|| spec.builder(), |program| Ok(program.builder()))?;
    Ok((spec, builder))
}

fn run_all(
    args: &TestArgs,
    path: &Path,
    spec: &Spec,
    builder: &EngineBuilder,
) -> impl Iterator<Item = Case> {
    let is_wanted = |test: &&Test| args.only.as_ref().is_none_or(|text| test.name().contains(text));
    spec.tests().iter().filter(is_wanted).flat_map(move |test| {
        args.backend.iter().map(move |&backend| Case::run(path, test, builder, backend.into()))
    })
}

fn count(cases: &[Case], outcome: Outcome) -> usize {
    cases.iter().filter(|case| case.outcome == outcome).count()
}

impl Case {
    fn run(path: &Path, test: &Test, builder: &EngineBuilder, backend: Backend) -> Self {
        let start = Instant::now();
        let run = || -> xdplane::Result<_> {
            let mut engine = test.engine(builder.clone().backend(backend))?;
            let failures = test.run(&mut engine)?;
            Ok([test.verify(&engine), failures].concat())
        };
        let (outcome, messages) = match test.runs_on(backend).then(run) {
            None => (Outcome::Skipped, Vec::new()),
            Some(Ok(failures)) if failures.is_empty() => (Outcome::Passed, Vec::new()),
            Some(Ok(failures)) => {
                (Outcome::Failed, failures.iter().map(ToString::to_string).collect())
            }
            Some(Err(error)) => (Outcome::Error, vec![error.to_string()]),
        };
        Self {
            spec: path.display().to_string(),
            name: test.name().into(),
            line: test.line(),
            backend: Some(backend),
            outcome,
            messages,
            time: start.elapsed(),
        }
    }

    fn unreadable(path: &Path, error: &xdplane::Error) -> Self {
        Self {
            spec: path.display().to_string(),
            name: "the whole spec".into(),
            line: 1,
            backend: None,
            outcome: Outcome::Error,
            messages: vec![error.to_string()],
            time: Duration::ZERO,
        }
    }

    fn title(&self) -> String {
        self.backend.map_or(self.name.clone(), |backend| format!("{} [{backend}]", self.name))
    }
}
