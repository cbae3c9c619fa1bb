//! Count how often each source line and each branch runs.
//!
//! ```
//! use xdplane::cover::Coverage;
//! use xdplane::{Engine, Object};
//!
//! let mut engine = Engine::builder(&Object::builtin("count")?).build()?;
//! let mut coverage = Coverage::new();
//! coverage.watch(&mut engine)?;
//! engine.run([0; 60])?; // or a replay
//! coverage.collect(&mut engine);
//!
//! let files = coverage.files(&[]);
//! assert!(files.iter().flat_map(|file| &file.lines).any(|line| line.runs == Some(0)));
//! # Ok::<(), xdplane::Error>(())
//! ```

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use xdplane_object::ProgramKind;
use xdplane_vm::Environment;
use xdplane_vm::watch::{BranchCount, Counts, Watch};

use crate::engine::Runtime;
use crate::{Engine, Error, ErrorKind, Result};

/// No source file is longer.
const MOST_SOURCE_BYTES: u64 = 16 << 20;

/// The counts of any number of runs and engines, by source file.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    files: BTreeMap<String, BTreeMap<u32, Counted>>,
}

#[derive(Clone, Debug, Default)]
struct Counted {
    text: String,
    runs: Option<u64>,
    /// By function, and place in it.
    branches: BTreeMap<(String, usize), Branch>,
}

/// A source file with its counts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct File {
    /// As the compiler named it.
    pub name: String,
    /// Its lines, in order. Unless the file was found, only those that the object records.
    pub lines: Vec<Line>,
    /// Where the file was found, if it was, and is the one that was compiled.
    pub path: Option<PathBuf>,
}

/// A source line with its counts.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Line {
    /// From 1.
    pub number: u32,
    /// Its text.
    pub text: String,
    /// How often it ran; `None` if the compiler made no instruction of it.
    pub runs: Option<u64>,
    /// The conditional jumps that it became.
    pub branches: Vec<Branch>,
}

/// A conditional jump. The compiler chooses whether it is taken when the C condition is true.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Branch {
    /// How often it fell through, and how often it jumped.
    pub runs: [u64; 2],
    /// For each of those ways, the line of the same file that comes next, if one is sure to.
    pub leads_to: [Option<u32>; 2],
}

impl Coverage {
    /// Nothing counted yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts to count on all of an engine's workers, which interpret until
    /// [`collect`](Self::collect).
    ///
    /// # Errors
    /// If the engine is in the kernel, or its object has no line information.
    pub fn watch(&self, engine: &mut Engine) -> Result<()> {
        engine.check_watchable("covered")?;
        let mut members = engine.object.members.iter();
        if let Some(member) = members.find(|member| lines_of(engine, member.program).is_empty()) {
            let error =
                Error::new(ErrorKind::Unsupported, "it has no source lines; build it with -g");
            return Err(error.about(&member.source));
        }
        for worker in &mut engine.workers {
            worker.cpu.watch = Some(Box::new(Watch::Counts(Counts::default())));
        }
        Ok(())
    }

    /// Stops counting on an engine, and adds its counts. Programs that it has loaded but never
    /// run add their lines too, and where it makes tail calls, so does each that could be a target.
    pub fn collect(&mut self, engine: &mut Engine) {
        let watches = engine.workers.iter_mut().filter_map(|worker| worker.cpu.watch.take());
        for watch in watches {
            let Watch::Counts(counts) = *watch else { continue };
            for id in engine.runtime.vm_programs().flat_map(|it| it.callbacks().chain([it.id()])) {
                self.add(&engine.environment, &counts, id);
            }
        }
        for line in possible_targets(engine).flat_map(|program| lines_of(engine, program)) {
            self.line(&line).runs.get_or_insert(0);
        }
    }

    pub(super) fn add(&mut self, environment: &Environment, counts: &Counts, program: u32) {
        let (lines, branches) = counts.of(environment, program);
        for counted in lines {
            *self.line(counted.line).runs.get_or_insert(0) += counted.runs;
        }
        branches.into_iter().for_each(|branch| self.add_branch(branch));
    }

    fn line(&mut self, line: &xdplane_object::Line) -> &mut Counted {
        let file = self.files.entry(line.file.to_string()).or_default();
        file.entry(line.line)
            .or_insert_with(|| Counted { text: line.text.to_string(), ..Counted::default() })
    }

    fn add_branch(&mut self, BranchCount { line, identity, sides }: BranchCount<'_>) {
        let branch = self.line(line).branches.entry((identity.0.into(), identity.1)).or_default();
        for (way, (runs, next)) in sides.into_iter().enumerate() {
            branch.runs[way] += runs;
            branch.leads_to[way] = next.filter(|next| next.file == line.file).map(|next| next.line);
        }
    }

    /// The counts, by file. To have the lines without instructions too, each file is looked for
    /// where the compiler had it, and then in `folders`. One that has changed since is not used.
    pub fn files(&self, folders: &[&Path]) -> Vec<File> {
        self.files.iter().map(|(name, counted)| file(name, counted, folders)).collect()
    }
}

fn lines_of(engine: &Engine, program: usize) -> Vec<xdplane_object::Line> {
    let lines = engine.object.link(program).map(|linked| linked.lines).unwrap_or_default();
    lines.into_iter().filter(|line| line.line != 0).collect()
}

/// The programs that are in no array, but that the object's own loader may put into one.
fn possible_targets(engine: &Engine) -> impl Iterator<Item = usize> {
    let loaded: Vec<_> = match &engine.runtime {
        Runtime::Vm(loader) => loader.programs().collect(),
        Runtime::Kernel(_) => Vec::new(),
    };
    let programs = &engine.object.programs;
    let callers = loaded.iter().filter(|(_, program)| program.makes_tail_calls());
    let callers: Vec<_> = callers.map(|&(index, _)| programs[index].kind).collect();
    (0..programs.len()).filter(move |&index| {
        let kind = programs[index].kind;
        let can_call = |&caller: &ProgramKind| {
            caller == kind || kind == ProgramKind::Unknown || caller.is_tc() && kind.is_tc()
        };
        callers.iter().any(can_call) && loaded.iter().all(|(known, _)| *known != index)
    })
}

fn file(name: &str, counted: &BTreeMap<u32, Counted>, folders: &[&Path]) -> File {
    let line = |number: u32, text: &str| {
        let counted = counted.get(&number);
        let branches = counted.iter().flat_map(|line| line.branches.values().copied()).collect();
        let runs = counted.and_then(|line| line.runs);
        Line { number, text: text.trim_end().into(), runs, branches }
    };
    let path = Path::new(name);
    let moved = folders.iter().filter_map(|folder| Some(folder.join(path.file_name()?)));
    let mut places = [path.into()].into_iter().chain(moved);
    let (source, path) = places.find_map(|path| Some((read(&path, counted)?, path))).unzip();
    let lines = match &source {
        Some(source) => (1..).zip(source).map(|(number, text)| line(number, text)).collect(),
        None => counted.iter().map(|(&number, known)| line(number, &known.text)).collect(),
    };
    File { name: name.into(), lines, path }
}

/// An object can name any path, so a file is used only if it has the lines that the object records.
fn read(path: &Path, counted: &BTreeMap<u32, Counted>) -> Option<Vec<String>> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= MOST_SOURCE_BYTES)?;
    let bytes = std::fs::read(path).ok()?;
    let lines: Vec<_> = String::from_utf8_lossy(&bytes).lines().map(String::from).collect();
    let agrees = |(&number, known): (&u32, &Counted)| {
        lines.get(number as usize - 1).is_some_and(|line| line.trim() == known.text.trim())
    };
    let has_text = counted.values().any(|known| !known.text.trim().is_empty());
    (has_text && counted.iter().all(agrees)).then_some(lines)
}
