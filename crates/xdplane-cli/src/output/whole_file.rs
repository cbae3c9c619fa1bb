//! Outputs that are written whole at the end, such as `--dump-maps`. A file is replaced atomically,
//! so it may also be an input.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;
use xdplane::Engine;

use super::cannot_write;
use super::identity::resolve;
use super::pipe::{self, PipeWriter};
use super::plan::{Plan, Target};

const TEMPORARY: &str = ".xdplane-";
const RANDOM_LETTERS: usize = 6;

/// The destination is checked before the run, which may be long.
pub struct WholeFile {
    name: String,
    destination: Destination,
}

enum Destination {
    /// Standard output, a pipe or a device, which cannot be renamed over.
    Stream(File),
    /// A named pipe that has not been opened yet.
    Pipe(PathBuf),
    File(PathBuf),
}

impl WholeFile {
    pub fn prepare(plan: &Plan) -> Result<Option<Self>> {
        let Some(target) = &plan.whole else { return Ok(None) };
        let name = target.name();
        let destination = Destination::of(target).with_context(|| cannot_write(&name))?;
        Ok(Some(Self { name, destination }))
    }

    /// Like [`prepare`](Self::prepare), for a live run, which must not wait for a named pipe to
    /// have a reader.
    pub fn prepare_live(plan: &Plan) -> Result<Option<Self>> {
        match &plan.whole {
            Some(target) if target.is_named_pipe() => Ok(Some(Self {
                name: target.name(),
                destination: Destination::Pipe(target.path.clone()),
            })),
            _ => Self::prepare(plan),
        }
    }

    pub fn write(self, engine: &Engine) -> Result<()> {
        self.write_with(None, |destination| engine.write_maps(destination))
    }

    pub fn write_text(self, text: &str) -> Result<()> {
        self.write_with(None, |destination| destination.write_all(text.as_bytes()))
    }

    /// Writes a file that only its owner can read, whatever the one that it replaces allowed.
    pub fn write_private(self, bytes: &[u8]) -> Result<()> {
        let private = Permissions::from_mode(0o600);
        // The shell may have opened a file for standard output.
        if let Destination::Stream(file) = &self.destination
            && file.metadata().is_ok_and(|metadata| metadata.is_file())
        {
            file.set_permissions(private.clone()).with_context(|| cannot_write(&self.name))?;
        }
        self.write_with(Some(private), |destination| destination.write_all(bytes))
    }

    fn write_with(
        self,
        mode: Option<Permissions>,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let stream = match self.destination {
            Destination::Stream(stream) => Ok(stream),
            Destination::Pipe(path) => {
                pipe::until_stopped(|| File::options().write(true).open(path))
            }
            Destination::File(path) => {
                return replace(&path, mode, write).with_context(|| cannot_write(&self.name));
            }
        };
        let written = stream.and_then(PipeWriter::new).and_then(|mut stream| write(&mut stream));
        written.with_context(|| cannot_write(&self.name))
    }
}

impl Destination {
    fn of(target: &Target<()>) -> io::Result<Self> {
        if target.is_stdout {
            return Ok(Self::Stream(io::stdout().as_fd().try_clone_to_owned()?.into()));
        }
        let path = target.path.clone();
        let open = move || File::options().write(true).open(path);
        match fs::metadata(&target.path) {
            _ if target.is_named_pipe() => {
                return pipe::until_stopped(open).map(Self::Stream);
            }
            Ok(metadata) if !metadata.is_file() => return open().map(Self::Stream),
            // A rename would succeed even if the file is read-only, so check that first.
            Ok(_) => drop(open()?),
            Err(_) => {}
        }
        let path = resolve(&target.path);
        let _ = path.parent().map(remove_leftovers);
        temporary_beside(&path, None).map(|_| Self::File(path))
    }
}

/// Removes the temporary files of runs that were killed. A writer locks its file before it writes.
fn remove_leftovers(folder: &Path) -> io::Result<()> {
    const TIME_TO_LOCK: std::time::Duration = std::time::Duration::from_secs(10);
    for entry in fs::read_dir(folder)?.flatten() {
        let name = entry.file_name().into_string().unwrap_or_default();
        let is_ours = name.strip_prefix(TEMPORARY).is_some_and(|rest| rest.len() == RANDOM_LETTERS);
        let is_begun = |it: fs::Metadata| {
            let is_old =
                it.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age > TIME_TO_LOCK));
            it.is_file() && (it.len() > 0 || is_old)
        };
        if is_ours
            && entry.metadata().is_ok_and(is_begun)
            && File::open(entry.path()).is_ok_and(|file| file.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
    Ok(())
}

fn temporary_beside(path: &Path, mode: Option<Permissions>) -> io::Result<NamedTempFile> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(TEMPORARY)
        .rand_bytes(RANDOM_LETTERS)
        .permissions(mode.unwrap_or(Permissions::from_mode(0o666)));
    // tempfile's errors would name the temporary file, which means nothing to the user.
    builder.tempfile_in(path.parent().unwrap_or(path)).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::other("its folder does not exist"),
        kind => kind.into(),
    })
}

/// Without a `mode`, the file keeps the one that it has.
fn replace(
    path: &Path,
    mode: Option<Permissions>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let temporary = temporary_beside(path, mode.clone())?;
    // If the file system has no locks, other runs cannot lock the file either, and so leave it
    // alone.
    let _ = temporary.as_file().lock();
    if let Some(mode) = mode.or_else(|| Some(fs::metadata(path).ok()?.permissions())) {
        temporary.as_file().set_permissions(mode)?;
    }
    write(&mut temporary.as_file())?;
    temporary.as_file().sync_all()?;
    temporary.persist(path).map(drop).map_err(|refusal| refusal.error)
}
