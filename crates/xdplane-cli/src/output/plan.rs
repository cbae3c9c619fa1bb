//! Which outputs a run has, and the checks that they destroy nothing.

use std::path::{Path, PathBuf};
use std::{array, io};

use anyhow::{Context, Result, bail, ensure};
use xdplane::Verdict;
use xdplane::replay::CaptureWriter;
use xdplane::unstable::supervisor::counters::VERDICTS;

use super::identity::Identity;
use crate::args::{Keep, OutputArgs};

const STANDARD_STREAM: &str = "-";

/// Outputs that have been checked, but not yet touched.
pub struct Plan {
    pub(super) targets: Vec<Target>,
    /// `--dump-maps`, which is written after the run.
    pub(super) maps: Option<Target<()>>,
    /// To be made if it is missing.
    pub(super) folder: Option<PathBuf>,
}

pub(super) struct Target<C = Content> {
    option: &'static str,
    pub path: PathBuf,
    pub content: C,
    pub identity: Option<Identity>,
    /// By `-`, or by any other name for it.
    pub is_stdout: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Content {
    /// With the verdicts that it takes, by return code.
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
        let maps = args.dump_maps.as_deref().map(|path| Target::new("--dump-maps", path, ()));
        let plan = Self { targets, maps, folder: args.split.clone() };
        plan.check_stdout(args.json)?;
        plan.check_overlaps(saved_maps, files, captures)?;
        Ok(plan)
    }

    /// For a command that writes one capture.
    pub fn of_capture(path: &Path, json: bool, files: &[(&str, Option<&Path>)]) -> Result<Self> {
        let targets = vec![Target::capture(path, [true; 5])?];
        let plan = Self { targets, maps: None, folder: None };
        plan.check_stdout(json)?;
        plan.check_overlaps(None, files, &[]).map(|()| plan)
    }

    /// For a command whose output, if it has one, is written whole at the end.
    pub fn of_one(
        option: &'static str,
        path: Option<&Path>,
        files: &[(&str, Option<&Path>)],
    ) -> Result<Self> {
        let maps = path.map(|path| Target::new(option, path, ()));
        let plan = Self { targets: Vec::new(), maps, folder: None };
        plan.check_overlaps(None, files, &[]).map(|()| plan)
    }

    /// Whether standard output is in use, so that the summary must go elsewhere.
    pub fn takes_stdout(&self) -> bool {
        self.stdout_users().next().is_some()
    }

    fn stdout_users(&self) -> impl Iterator<Item = String> {
        let maps = self.maps.iter().filter(|maps| maps.is_stdout).map(Target::argument);
        self.targets.iter().filter(|target| target.is_stdout).map(Target::argument).chain(maps)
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
        let mut claims = Claims::default();
        read.iter().for_each(|(user, path)| claims.note(user, path.and_then(Identity::of_path)));
        captures.iter().for_each(|path| claims.note("the input", input_identity(path)));
        claims.write("standard output", Identity::of_stream(io::stdout()))?;
        // Messages would land in the middle of a file. Whoever reads a pipe has asked for both.
        let stderr = Identity::of_stream(io::stderr()).filter(|stderr| !stderr.is_pipe());
        claims.note("standard error", stderr);
        if let Some(maps) = self.maps.as_ref().filter(|maps| !maps.is_stdout) {
            claims.write(&maps.argument(), maps.identity.clone())?;
        }
        // Only --dump-maps may replace it.
        claims.note("--load-maps", saved_maps.and_then(Identity::of_path));
        let mut files = self.targets.iter().filter(|target| !target.is_stdout);
        files.try_for_each(|target| claims.write(&target.argument(), target.identity.clone()))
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
struct Claims(Vec<(String, Identity)>);

impl Claims {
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

    /// Opening one waits for its reader.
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
