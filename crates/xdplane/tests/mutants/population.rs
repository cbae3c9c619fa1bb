//! Draws mutants until Linux has refused enough of them.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use xdplane_object::Object;
use xdplane_testkit::checkout;

use crate::veristat::{self, Answer};
use crate::{clang, mistakes, slice};

const CPUS: [&str; 2] = ["v1", "v3"];
/// The mutants that are drawn at a time.
const ROUND: usize = 200;
/// Compiling takes longer for larger programs, so one with more tokens is drawn less often.
const SMALL: f64 = 500.0;

const OWN_SOURCES: [&str; 7] = [
    "crates/xdplane/tests/mutants/programs",
    "crates/xdplane/programs",
    "crates/xdplane/tests/engine/timers",
    "crates/xdplane-cli/tests/cli/spec-1",
    "bench/programs/calls.c",
    "bench/programs/loops.c",
    "bench/programs/rules.c",
];

pub struct Mutant {
    pub object: PathBuf,
    /// The program that it was made from, and how.
    pub story: String,
    pub linux: Answer,
}

struct Draft {
    source: String,
    cpu: &'static str,
    story: String,
}

pub struct Population {
    folder: PathBuf,
    veristat: PathBuf,
    /// The programs so far, whatever their source lines.
    seen: HashSet<u64>,
    /// The unchanged programs that Linux accepts come first.
    pub members: Vec<Mutant>,
}

/// Where the objects are kept from run to run.
pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("mutants")
}

impl Population {
    pub fn draw(seed: u64, refused: usize) -> Option<Self> {
        let (folder, veristat) = (folder(), veristat::find()?);
        fs::create_dir_all(&folder).unwrap();
        let mut population = Self { folder, veristat, seen: HashSet::new(), members: Vec::new() };
        let originals = originals()?;
        let outcomes = population.try_out(&originals);
        let (mut random, mut candidates) = (fastrand::Rng::with_seed(seed), Vec::new());
        for (original, outcome) in originals.iter().zip(outcomes) {
            let Some(unchanged) = outcome.filter(|it| it.linux.is_accepted) else { continue };
            population.members.push(unchanged);
            let (mistakes, size) = mistakes::all(&original.source);
            for mistake in mistakes {
                // Sorting by this key is weighted sampling without replacement.
                let key = -random.f64().ln() * (size as f64).max(SMALL) / mistake.kind.1;
                candidates.push((key, original, mistake));
            }
        }
        candidates.sort_by(|a, b| a.0.total_cmp(&b.0));
        for round in candidates.chunks(ROUND) {
            let draft = |(_, original, mistake): &(_, &Draft, mistakes::Mistake)| Draft {
                source: mistake.apply(&original.source),
                cpu: original.cpu,
                story: format!("{}: {}", original.story, mistake.describe(&original.source)),
            };
            let mutants = population.try_out(&round.iter().map(draft).collect::<Vec<_>>());
            population.members.extend(mutants.into_iter().flatten());
            if population.members.iter().filter(|it| !it.linux.is_accepted).count() >= refused {
                population.write_list(seed);
                return Some(population);
            }
        }
        panic!("Linux refuses fewer than {refused} of the mutants");
    }

    /// Leaves out a draft that does not compile, or gives a program that has been seen.
    fn try_out(&mut self, drafts: &[Draft]) -> Vec<Option<Mutant>> {
        let compiled = crate::in_parallel(&CPUS, |&cpu| {
            let drafts = drafts.iter().filter(|draft| draft.cpu == cpu);
            let sources: Vec<_> = drafts.map(|draft| draft.source.clone()).collect();
            clang::compile(&self.folder, cpu, &sources)
        });
        let mut compiled: Vec<_> = compiled.into_iter().map(Vec::into_iter).collect();
        let object = |draft: &Draft| {
            let object = compiled[usize::from(draft.cpu != CPUS[0])].next()?;
            self.seen.insert(identity(&object)?).then_some(object)
        };
        let objects: Vec<_> = drafts.iter().map(object).collect();
        let new: Vec<_> = objects.iter().flatten().map(PathBuf::as_path).collect();
        let halves: Vec<_> = new.chunks(new.len() / 2 + 1).collect();
        let answers = crate::in_parallel(&halves, |half| veristat::ask(&self.veristat, half));
        let mut answers = answers.into_iter().flatten();
        let mutant = |(object, draft): (Option<PathBuf>, &Draft)| {
            Some(Mutant { object: object?, story: draft.story.clone(), linux: answers.next()? })
        };
        objects.into_iter().zip(drafts).map(mutant).collect()
    }

    fn write_list(&self, seed: u64) {
        let line = |Mutant { object, story, linux }: &Mutant| {
            let verdict = if linux.is_accepted { "accepted" } else { "refused" };
            let (name, count) =
                (object.file_name().unwrap().display(), linux.verified_instructions);
            format!("{name}\t{story}\t{verdict}\t{count}\t{}\n", linux.message)
        };
        let list: String = self.members.iter().map(line).collect();
        fs::write(self.folder.join(format!("seed-{seed}.tsv")), list).unwrap();
    }
}

/// The objects of `versions.c`, each with its story.
pub fn version_cases() -> Option<Vec<(PathBuf, String)>> {
    // Two tests want them, and must not write the same files at once.
    static CASES: OnceLock<Vec<(PathBuf, String)>> = OnceLock::new();
    let text = clang::preprocess(&checkout().join("crates/xdplane/tests/mutants/versions.c"))?;
    let compile = || {
        let (names, sources): (Vec<_>, Vec<_>) = slice::programs(&text).into_iter().unzip();
        fs::create_dir_all(folder()).unwrap();
        let objects = clang::compile(&folder(), "v4", &sources);
        for (object, name) in objects.iter().zip(&names) {
            assert!(object.metadata().unwrap().len() > 0, "{name} does not compile: {object:?}");
        }
        objects.into_iter().zip(names).collect()
    };
    Some(CASES.get_or_init(compile).clone())
}

/// Each program of ours and of the corpus, for each instruction set.
fn originals() -> Option<Vec<Draft>> {
    let mut files = Vec::new();
    for path in OWN_SOURCES.iter().flat_map(|path| c_files(&checkout().join(path))) {
        files.push((clang::preprocess(&path)?, path));
    }
    for path in c_files(&xdplane_testkit::corpus_sources()?) {
        files.push((fs::read_to_string(&path).unwrap(), path));
    }
    let programs = crate::in_parallel(&files, |(text, _)| slice::programs(text));
    let mut drafts = Vec::new();
    for ((_, path), programs) in files.iter().zip(programs) {
        for (name, source) in programs {
            let story = |cpu| format!("{}:{name} at {cpu}", path.file_name().unwrap().display());
            drafts.extend(CPUS.map(|cpu| Draft { source: source.clone(), cpu, story: story(cpu) }));
        }
    }
    Some(drafts)
}

fn c_files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = path.read_dir() else { return vec![path.to_owned()] };
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension() == Some("c".as_ref()));
    files.sort();
    files
}

/// A hash of what a kernel gets from an object, without names and lines.
fn identity(path: &Path) -> Option<u64> {
    let bytes = fs::read(path).ok().filter(|bytes| !bytes.is_empty())?;
    let Ok(object) = Object::parse(&bytes) else { return Some(clang::hash(bytes)) };
    let mut parts = Vec::new();
    for index in 0..object.programs.len() {
        let linked = object.link(index).ok()?;
        let linkage: Vec<_> = linked.functions.iter().map(|function| function.global).collect();
        parts.push(format!("{:?}{linkage:?}{:?}", linked.kind, linked.insns));
    }
    let maps = object.maps.iter();
    let maps = maps.map(|it| (it.kind.0, it.key_size, it.value_size, it.max_entries, it.flags));
    Some(clang::hash((parts, maps.collect::<Vec<_>>(), object.license.contains("GPL"))))
}
