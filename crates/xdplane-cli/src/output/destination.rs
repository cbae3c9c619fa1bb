//! Opens all of a run's outputs, or leaves every file as it was.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::cannot_write;
use super::identity::{Identity, resolve};
use super::pipe::{self, PipeWriter};
use super::plan::{Content, Plan, Target};
use crate::process::background_writer::BackgroundWriter;

/// It does not buffer.
pub type Destination = Box<dyn Write>;

/// How much of a live run's output may wait for a disk or a reader.
const BACKLOG: usize = 64 << 20;

/// A destination for each target. Nothing is emptied until all are open.
pub fn open_all(plan: &Plan) -> Result<Vec<Destination>> {
    open_with(plan, open, |file, target| {
        let kind = file.metadata()?.file_type();
        if kind.is_fifo() || kind.is_socket() {
            return Ok(Box::new(PipeWriter::new(file)?) as Destination);
        }
        empty(&file, target).map(|()| Box::new(file) as Destination)
    })
}

/// The destination of a plan with one target, and what an error in writing to it starts with.
pub fn open_only(plan: &Plan) -> Result<(Destination, String)> {
    Ok((open_all(plan)?.remove(0), cannot_write(&plan.targets[0].name())))
}

/// Like [`open_all`], for a live run, which must not wait for a named pipe to have a reader.
pub fn open_all_live(plan: &Plan) -> Result<Vec<BackgroundWriter>> {
    let open = |target: &Target, created: &mut Created| {
        (!target.is_named_pipe()).then(|| open(target, created)).transpose()
    };
    open_with(plan, open, |file, target| {
        file.iter().try_for_each(|file| empty(file, target))?;
        let path = target.path.clone();
        let open = move || file.map_or_else(|| File::options().write(true).open(path), Ok);
        BackgroundWriter::start(BACKLOG, !target.is_stdout, open)
    })
}

/// Fails as [`open_all_live`] would, and leaves every file as it was.
pub fn check_all(plan: &Plan) -> Result<()> {
    let (mut created, mut files) = (Created::default(), plan.targets.iter());
    files.try_for_each(
        |it| if it.is_named_pipe() { Ok(()) } else { open(it, &mut created).map(drop) },
    )
}

fn open_with<F, D>(
    plan: &Plan,
    open: impl Fn(&Target, &mut Created) -> Result<F>,
    start: impl Fn(F, &Target) -> io::Result<D>,
) -> Result<Vec<D>> {
    let mut created = Created::default();
    if let Some(folder) = &plan.folder {
        let done = created.folder(folder);
        done.with_context(|| format!("cannot make the folder {}", folder.display()))?;
    }
    let files = plan.targets.iter().map(|target| open(target, &mut created));
    let files = files.collect::<Result<Vec<_>>>()?;
    created.keep();
    let start = |(file, target): (F, &Target)| {
        start(file, target).with_context(|| cannot_write(&target.name()))
    };
    files.into_iter().zip(&plan.targets).map(start).collect()
}

fn open(target: &Target, created: &mut Created) -> Result<File> {
    let path = target.path.clone();
    let open_path = move || File::options().write(true).create(true).truncate(false).open(path);
    let file = match &target.identity {
        _ if target.is_stdout => io::stdout().as_fd().try_clone_to_owned().map(File::from),
        Some(identity) if identity.is_pipe() => pipe::until_stopped(open_path),
        _ => open_path(),
    };
    let file = file.with_context(|| cannot_write(&target.name()))?;
    if let Some(Identity::Future(path)) = &target.identity {
        created.files.push(path.clone());
    }
    ensure!(
        !(matches!(target.content, Content::Capture(_)) && file.is_terminal()),
        "{} would write a capture to a terminal; name a file, or pipe it into `tcpdump -nr -`",
        target.argument()
    );
    Ok(file)
}

/// Truncates a file, except for standard output, where the shell has chosen whether to append.
fn empty(file: &File, target: &Target) -> io::Result<()> {
    if file.metadata()?.is_file() && !target.is_stdout { file.set_len(0) } else { Ok(()) }
}

/// The files and directories that have been created. They are removed again unless they are
/// [kept](Self::keep).
#[derive(Default)]
struct Created {
    files: Vec<PathBuf>,
    /// The deepest first.
    folders: Vec<PathBuf>,
}

impl Created {
    fn folder(&mut self, path: &Path) -> io::Result<()> {
        let resolved = resolve(path);
        let missing = resolved.ancestors().take_while(|folder| !folder.exists());
        self.folders.extend(missing.map(Path::to_owned));
        fs::create_dir_all(path)
    }

    fn keep(mut self) {
        self.files.clear();
        self.folders.clear();
    }
}

impl Drop for Created {
    fn drop(&mut self) {
        // The error that led here matters more than any of these.
        self.files.iter().for_each(|file| drop(fs::remove_file(file)));
        self.folders.iter().for_each(|folder| drop(fs::remove_dir(folder)));
    }
}
