//! Programs with all their state, in one file. `xdplane_object::snapshot` has the bytes, `take`
//! fills them in, and `open` turns them into something that an engine can replace.

mod open;
mod take;

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub(crate) use take::Subject;
use xdplane_abi::remedy::Remedy;
use xdplane_object::snapshot::{self as format, Header};

use crate::engine::{SavedEngine, Source};
use crate::types::{bail, list};
use crate::{EngineBuilder, Error, ErrorKind, Map, Object, Result};

/// Running programs as they were at one moment: their objects, hooks, settings and maps, with the
/// host's routes and clock. It is cheap to clone.
///
/// ```
/// use xdplane::{Engine, Object, Snapshot};
///
/// let running = Engine::builder(&Object::builtin("count")?).build()?;
/// running.map("protocols")?.insert(17_u32.to_ne_bytes(), 5_u64.to_ne_bytes())?;
/// let file = Snapshot::of_engine(&running)?.bytes().to_vec();
///
/// let copy = Snapshot::from_bytes("count.xdp", file)?.builder()?.build()?;
/// assert_eq!(copy.map("protocols")?.sum(17_u32.to_ne_bytes())?, Some(5));
/// # Ok::<(), xdplane::Error>(())
/// ```
#[derive(Clone)]
pub struct Snapshot {
    file: Arc<Vec<u8>>,
    data_start: usize,
    header: Arc<Header>,
    saved: Arc<SavedEngine>,
}

impl Snapshot {
    /// Reads a file, which may be a pipe.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        let bytes = read(path.as_ref()).map_err(|cause| Error::cannot_read(&name, cause))?;
        Self::from_bytes(&name, bytes)
    }

    /// Whether a file is meant as a snapshot: it starts as one does, or its name ends in `.xdp` and
    /// it is no object file.
    pub fn is_at(path: impl AsRef<Path>) -> bool {
        let (path, mut start) = (path.as_ref(), Vec::new());
        // What is read from a pipe would be lost.
        if path.is_file() {
            let _ = File::open(path).and_then(|file| file.take(8).read_to_end(&mut start));
        }
        start == format::MAGIC
            || path.extension() == Some("xdp".as_ref()) && !start.starts_with(b"\x7fELF")
    }

    /// The contents of its file. They include whatever secrets the maps hold.
    pub fn bytes(&self) -> &[u8] {
        &self.file
    }

    /// A builder for its programs, [starting from](EngineBuilder::starting_from) its state.
    ///
    /// # Errors
    /// If it [has no code](Self::has_code).
    pub fn builder(&self) -> Result<EngineBuilder> {
        if !self.has_code() {
            bail!(
                Unsupported,
                "{}: it has the maps of {} but not the code, which Linux does not give back; name \
                 the object as the program, and give the snapshot to {}",
                self.saved.name,
                list(self.programs()),
                Remedy::LoadMaps
            );
        }
        Ok(EngineBuilder::of_sources(self.sources()).starting_from(self))
    }

    /// Whether it has its programs' objects. Linux keeps none, so one of programs that another
    /// loader or an earlier release attached has them only [if given](Self::with_objects).
    pub fn has_code(&self) -> bool {
        !self.sources().is_empty()
    }

    /// The same with the objects that its programs were loaded from, in any order. Each program is
    /// found by the name of its function.
    pub fn with_objects(&self, objects: &[Object]) -> Result<Self> {
        if self.has_code() {
            bail!(BadArgument, "{}: xdplane has the objects already; name none", self.saved.name);
        }
        let (mut header, mut sources) = (Header::clone(&self.header), Vec::<Source>::new());
        for member in &self.saved.map_sets[0].object.members {
            let function = member.function();
            let Some(object) = objects.iter().find(|it| it.choose(function).is_ok()) else {
                bail!(
                    NotFound,
                    "{}: none of the objects has its program `{function}`",
                    self.target()
                );
            };
            // One tc program may be on both hooks.
            if !member.hook.is_tc()
                || sources.iter().all(|it| it.function.as_deref() != Some(function))
            {
                sources.push(Source {
                    object: object.clone(),
                    function: Some(function.into()),
                    added: None,
                });
            }
        }
        let mut data = self.file[self.data_start..].to_vec();
        header.objects = take::add_objects(&sources, &mut data);
        Self::from_bytes(&self.saved.name, format::encode(&header, &data))
    }

    /// The same, but the first worker gets that CPU's copy of each per-CPU value. By default it gets
    /// the first copy that is not zero.
    #[must_use]
    pub fn on_cpu(&self, cpu: usize) -> Self {
        let saved = Arc::new(SavedEngine { cpu: Some(cpu), ..SavedEngine::clone(&self.saved) });
        Self { saved, ..self.clone() }
    }

    /// What it is of, such as the name of an interface.
    pub fn target(&self) -> &str {
        &self.header.target
    }

    /// When it was taken.
    pub fn time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_nanos(self.header.time)
    }

    /// The names of its programs, hook by hook in the order that they run.
    pub fn programs(&self) -> impl Iterator<Item = &str> {
        self.saved.map_sets[0].object.members.iter().map(|member| &*member.name)
    }

    /// Its maps, with inner maps and those that were kept from earlier programs. They can only be
    /// read, and an array lists only its entries that are not zero.
    pub fn maps(&self) -> Vec<Map> {
        self.saved.map_sets.iter().flat_map(|set| set.maps.iter().flatten()).cloned().collect()
    }

    /// The names of the maps that changed while it was taken. Programs go on running meanwhile, so
    /// such a map may have some of those changes and lack others.
    pub fn changed_maps(&self) -> &[String] {
        &self.header.changed
    }

    /// A sentence on each piece of state that could not be saved.
    pub fn gaps(&self) -> Vec<String> {
        self.saved.gaps.iter().cloned().chain(open::timer_note(&self.saved.map_sets)).collect()
    }

    /// The programs that it was made of, each with the function that was chosen.
    pub(crate) fn sources(&self) -> &[Source] {
        &self.saved.sources
    }
}

impl EngineBuilder {
    /// Gives the programs a snapshot's state, as if they were [replacing](Self::replacing) its
    /// programs: they get its settings, and a copy of each map whose name and layout they share.
    ///
    /// In a replay they also get its routes, its interface and its clock.
    pub fn starting_from(mut self, snapshot: &Snapshot) -> Self {
        self.snapshots.push(Arc::clone(&snapshot.saved));
        self
    }
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Snapshot").field("name", &self.saved.name).finish_non_exhaustive()
    }
}

/// Reads no more than its start announces, and one byte: a wrong file may be endless.
fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.by_ref().take(format::PREFIX_BYTES as u64).read_to_end(&mut bytes)?;
    if let Ok(len) = format::length(&bytes) {
        let _ = bytes.try_reserve(len.min(file.metadata()?.len()) as usize);
        file.take(len - format::PREFIX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

fn bad_file(name: &str, problem: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::BadFile, problem).about(name)
}
