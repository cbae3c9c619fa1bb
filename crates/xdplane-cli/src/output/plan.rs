//! Which outputs a run has, and the checks that they destroy nothing.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::{array, io};

use anyhow::{Context, Result, bail, ensure};
use xdplane::replay::CaptureWriter;
use xdplane::unstable::supervisor::counters::VERDICTS;
use xdplane::{Snapshot, Verdict};

use super::identity::Identity;
use crate::args::{Keep, OutputArgs};

const STANDARD_STREAM: &str = "-";

/// Outputs that have been checked, but not yet touched.
pub struct Plan {
    pub(super) targets: Vec<Target>,
    /// The output that is written whole after the run, such as `--dump-maps`.
    pub(super) whole: Option<Target<()>>,
    /// To be made if it is missing.
    pub(super) folder: Option<PathBuf>,
}

pub(super) struct Target<C = Content> {
    option: &'static str,
    pub path: PathBuf,
    pub content: C,
    pub identity: Option<Identity>,
    /// Whether it is standard output, as `-` or under any other name.
    pub is_stdout: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Content {
    /// For each return code, whether its packets are written.
    Capture([bool; 5]),
    PacketLog,
    Events,
}

impl Plan {
    /// `files` are what the run reads besides the captures, each with what messages call it.
    pub fn new(
        args: &OutputArgs,
        saved_maps: Option<&Path>,
        files: &[(&str, Option<&Path>)],
        captures: &[&Path],
    ) -> Result<Self> {
        let mut targets = Vec::new();
        if let Some(path) = &args.write {
            let keeps = |verdict| Keep::verdicts(&args.keep).contains(&verdict);
            targets.push(Target::capture(path, VERDICTS.map(keeps))?);
        }
        if let Some(folder) = &args.split {
            ensure!(folder != Path::new(STANDARD_STREAM), "--split needs a folder, not `-`");
            targets.extend(VERDICTS.map(|verdict| Target::for_verdict(folder, verdict)));
        }
        if let Some(path) = &args.packets {
            targets.push(Target::new("--packets", path, Content::PacketLog));
        }
        if let Some(path) = &args.events {
            targets.push(Target::new("--events", path, Content::Events));
        }
        let whole = args.dump_maps.as_deref().map(|path| Target::new("--dump-maps", path, ()));
        let plan = Self { targets, whole, folder: args.split.clone() };
        plan.check_stdout(args.json)?;
        plan.check_overlaps(saved_maps, files, captures)?;
        Ok(plan)
    }

    /// For a command that writes one capture.
    pub fn of_capture(path: &Path, json: bool, files: &[(&str, Option<&Path>)]) -> Result<Self> {
        let targets = vec![Target::capture(path, [true; 5])?];
        let plan = Self { targets, whole: None, folder: None };
        plan.check_stdout(json)?;
        plan.check_overlaps(None, files, &[]).map(|()| plan)
    }

    /// For a command that writes one capture, or else lines to standard output.
    pub fn of_tap(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else {
            let lines = Target::new("", Path::new(STANDARD_STREAM), Content::PacketLog);
            return Ok(Self { targets: vec![lines], whole: None, folder: None });
        };
        Self::of_capture(path, false, &[])
    }

    /// For a command whose output, if it has one, is written whole at the end.
    pub fn of_one(
        option: &'static str,
        path: Option<&Path>,
        files: &[(&str, Option<&Path>)],
    ) -> Result<Self> {
        let whole = path.map(|path| Target::new(option, path, ()));
        let plan = Self { targets: Vec::new(), whole, folder: None };
        plan.check_overlaps(None, files, &[]).map(|()| plan)
    }

    /// Fails if the output that is written whole would replace a file that has none of these
    /// `starts`, and so `is` something else.
    pub fn check_replaces(&self, starts: &[&str], is: &str) -> Result<()> {
        let existing = self.whole.as_ref().filter(|it| !it.is_stdout && it.path.is_file());
        let (Some(Target { option, path, .. }), mut first) = (existing, Vec::new()) else {
            return Ok(());
        };
        let _ = std::fs::File::open(path).and_then(|file| file.take(8).read_to_end(&mut first));
        let is_earlier =
            first.is_empty() || starts.iter().any(|it| first.starts_with(it.as_bytes()));
        ensure!(
            is_earlier,
            "{option} would overwrite {}, which is {is}; choose another name",
            path.display()
        );
        Ok(())
    }

    /// Whether standard output is in use, so that the summary must go elsewhere.
    pub fn takes_stdout(&self) -> bool {
        self.stdout_users().next().is_some()
    }

    fn stdout_users(&self) -> impl Iterator<Item = String> {
        let whole = self.whole.iter().filter(|whole| whole.is_stdout).map(Target::argument);
        self.targets.iter().filter(|target| target.is_stdout).map(Target::argument).chain(whole)
    }

    fn check_stdout(&self, json: bool) -> Result<()> {
        let mut users = self.stdout_users().chain(json.then(|| "--json".into()));
        if let (Some(first), Some(second)) = (users.next(), users.next()) {
            bail!("{first} and {second} both write to standard output; send one to another file");
        }
        Ok(())
    }

    fn check_overlaps(
        &self,
        saved_maps: Option<&Path>,
        read: &[(&str, Option<&Path>)],
        captures: &[&Path],
    ) -> Result<()> {
        let mut in_use = FilesInUse::default();
        read.iter().for_each(|(user, path)| in_use.note(user, path.and_then(Identity::of_path)));
        captures.iter().for_each(|path| in_use.note("the input", input_identity(path)));
        in_use.write("standard output", Identity::of_stream(io::stdout()))?;
        // Messages would end up in the middle of an output file. A shared pipe is the user's
        // choice.
        let stderr = Identity::of_stream(io::stderr()).filter(|stderr| !stderr.is_pipe());
        in_use.note("standard error", stderr);
        if let Some(whole) = self.whole.as_ref().filter(|whole| !whole.is_stdout) {
            in_use.write(&whole.argument(), whole.identity.clone())?;
        }
        // Only --dump-maps may replace it.
        in_use.note("--load-maps", saved_maps.and_then(Identity::of_path));
        let mut files = self.targets.iter().filter(|target| !target.is_stdout);
        files.try_for_each(|target| {
            // It holds a moment that cannot be had again.
            let (argument, is_snapshot) =
                (target.argument(), target.path.is_file() && Snapshot::is_at(&target.path));
            ensure!(!is_snapshot, "{argument} would overwrite a snapshot; choose another name");
            in_use.write(&argument, target.identity.clone())
        })
    }
}

fn input_identity(path: &Path) -> Option<Identity> {
    match path == Path::new(STANDARD_STREAM) {
        true => Identity::of_stream(io::stdin()),
        false => Identity::of_path(path),
    }
}

/// The files in use, each with what messages call it.
#[derive(Default)]
struct FilesInUse(Vec<(String, Identity)>);

impl FilesInUse {
    fn note(&mut self, user: &str, identity: Option<Identity>) {
        self.0.extend(identity.map(|identity| (user.into(), identity)));
    }

    fn write(&mut self, user: &str, identity: Option<Identity>) -> Result<()> {
        if let Some((other, _)) = self.0.iter().find(|(_, known)| Some(known) == identity.as_ref())
        {
            bail!("{user} would overwrite {other}, which is the same file; choose another name");
        }
        self.note(user, identity);
        Ok(())
    }
}

impl<C> Target<C> {
    fn new(option: &'static str, path: &Path, content: C) -> Self {
        let (is_dash, stdout) =
            (path == Path::new(STANDARD_STREAM), Identity::of_stream(io::stdout()));
        let identity = if is_dash { stdout.clone() } else { Identity::of_path(path) };
        let is_stdout = is_dash || (identity.is_some() && identity == stdout);
        Self { option, path: path.into(), content, identity, is_stdout }
    }

    /// Opening a named pipe blocks until it has a reader.
    pub fn is_named_pipe(&self) -> bool {
        !self.is_stdout && self.identity.as_ref().is_some_and(Identity::is_pipe)
    }

    pub fn name(&self) -> String {
        if self.is_stdout { "standard output".into() } else { self.path.display().to_string() }
    }

    pub fn argument(&self) -> String {
        format!("{} {}", self.option, self.path.display())
    }
}

impl Target {
    fn capture(path: &Path, verdicts: [bool; 5]) -> Result<Self> {
        let target = Self::new("-w", path, Content::Capture(verdicts));
        CaptureWriter::check_name(path).with_context(|| target.argument())?;
        Ok(target)
    }

    fn for_verdict(folder: &Path, verdict: Verdict) -> Self {
        let path = folder.join(verdict.name().to_ascii_lowercase() + ".pcap");
        let only = array::from_fn(|code| code as u32 == verdict.code());
        Self::new("--split", &path, Content::Capture(only))
    }
}
