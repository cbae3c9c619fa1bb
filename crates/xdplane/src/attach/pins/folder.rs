//! The pins of one attachment.
//!
//! ```text
//! link               the bpf_link
//! 57/                the generation whose program has the id 57
//!   record           what its maps and programs mean
//!   maps/NAME
//!   publish/NAME     a map that is yet to be pinned by name
//! maps -> 57/maps
//! ```
//!
//! The link alone says what holds: the generation that counts is that of its program, and with no
//! link, or a detached one, nothing counts. So each change is made in one step by the kernel, after
//! the new generation is complete. [`Folder::settle`] does the rest, and can be repeated by anyone.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use xdplane_kernel::{Errno, Link, LinkInfo, LinkTarget, Map};

use super::record::Record;
use super::{children, failed, name_of};
use crate::attach::counters::Losses;
use crate::installed::Installed;
use crate::{Engine, Error, ErrorKind, Result};

const LINK: &str = "link";
const RECORD: &str = "record";
const MAPS: &str = "maps";
const PUBLISH: &str = "publish";
const LONGEST_NAME: usize = 200;

#[derive(Clone, Debug)]
pub struct Folder(PathBuf);

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The directory that has the maps that are pinned by name.
    pub fn pin_dir(&self) -> &Path {
        self.0.ancestors().nth(2).unwrap_or(&self.0)
    }

    /// The link, if it attaches anything.
    pub fn link(&self) -> Result<Option<(Link, LinkInfo)>> {
        let link = match Link::open_pinned(&self.0.join(LINK)) {
            Err(error) if error.errno() == Some(Errno::ENOENT) => return Ok(None),
            link => link.map_err(Error::from_kernel)?,
        };
        let info = link.info().map_err(Error::from_kernel)?;
        Ok((info.target != LinkTarget::Gone).then_some((link, info)))
    }

    pub fn keep(&self, link: &Link) -> Result<()> {
        link.pin(&self.0.join(LINK)).map_err(Error::from_kernel)
    }

    /// Does some work and then settles, which undoes it unless it has changed the link.
    pub fn change<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (done, settled) = (work(), self.settle());
        done.and_then(|value| settled.map(|()| value))
    }

    pub fn detach(&self) -> Result<()> {
        let detach = |(link, _): (Link, _)| link.detach();
        self.change(|| self.link()?.map_or(Ok(()), detach).map_err(Error::from_kernel))
    }

    /// Pins a generation, which counts once the link has its program.
    pub fn add(&self, engine: &Engine, installed: &Installed, lost_before: &Losses) -> Result<()> {
        let program = engine.attachable()?.entry()?.info().map_err(Error::from_kernel)?.id;
        self.add_program(program, engine, installed, lost_before)
    }

    /// As [`add`](Self::add), for whichever of the engine's programs has that id.
    pub fn add_program(
        &self,
        program: u32,
        engine: &Engine,
        installed: &Installed,
        lost_before: &Losses,
    ) -> Result<()> {
        let (kernel, generation) = (engine.attachable()?, self.generation(program));
        if generation.exists() {
            return Err(Error::new(ErrorKind::BadArgument, "that engine is attached already"));
        }
        let pin = |map: &Map, folder: &str, name: &str| {
            let folder = generation.join(folder);
            fs::create_dir_all(&folder).map_err(failed("make", &folder))?;
            map.pin(&folder.join(name)).map_err(Error::from_kernel)
        };
        let names = pin_names(installed);
        for (map, name) in installed.maps.iter().zip(&names) {
            map.as_ref().zip(name.as_ref()).map_or(Ok(()), |(map, name)| pin(map, MAPS, name))?;
        }
        for (map, path) in kernel.unpinned()? {
            if path.parent() != Some(self.pin_dir()) {
                let problem = "the engine was built for another pin directory";
                return Err(Error::new(ErrorKind::BadArgument, problem));
            }
            pin(&map, PUBLISH, name_of(&path))?;
        }
        let record = Record::new(installed, names, lost_before).to_bytes();
        pin(&Map::holding("xdplane_record", &record).map_err(Error::from_kernel)?, "", RECORD)
    }

    /// Opens a generation's maps.
    pub fn read(&self, program: u32) -> Result<(Installed, Losses)> {
        let generation = self.generation(program);
        let about = |error: Error| error.about(self.0.display());
        if !generation.exists() {
            let problem = format!(
                "another tool has put program {program} into this link; `xdplane detach` removes it"
            );
            return Err(about(Error::new(ErrorKind::Unsupported, problem)));
        }
        let bytes = Map::open_pinned(&generation.join(RECORD)).and_then(|map| map.held());
        let record = Record::parse(&bytes.map_err(Error::from_kernel)?).map_err(about)?;
        record.open(&generation.join(MAPS))
    }

    /// Completes what the link says, and removes all else.
    pub fn settle(&self) -> Result<()> {
        let Some((_, info)) = self.link()? else { return remove(&self.0) };
        let current = self.generation(info.program);
        if !current.exists() {
            return Ok(());
        }
        for path in children(&current.join(PUBLISH))? {
            let public = self.pin_dir().join(name_of(&path));
            fs::rename(&path, &public).map_err(failed("pin", &public))?;
        }
        remove(&current.join(PUBLISH))?;
        let (shortcut, target) = (self.0.join(MAPS), Path::new(name_of(&current)).join(MAPS));
        if fs::read_link(&shortcut).ok().as_ref() != Some(&target) {
            let _ = fs::remove_file(&shortcut);
            std::os::unix::fs::symlink(target, &shortcut).map_err(failed("make", &shortcut))?;
        }
        for path in children(&self.0)?.into_iter().filter(|path| *path != current) {
            let Ok(program) = name_of(&path).parse() else { continue };
            if let Ok((old, _)) = self.read(program) {
                old.let_packets_leave()?;
            }
            remove(&path)?;
        }
        Ok(())
    }

    fn generation(&self, program: u32) -> PathBuf {
        self.0.join(program.to_string())
    }
}

fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(failed("remove", folder)),
    }
}

/// A BPF file system allows no dot in a name. Like libbpf, put an underscore there.
fn pin_names(installed: &Installed) -> Vec<Option<String>> {
    let mut taken = BTreeSet::new();
    let name = |(index, map): (usize, &Option<Map>)| {
        let plain = |it: char| if it.is_ascii_alphanumeric() || it == ':' { it } else { '_' };
        let name: String =
            map.as_ref()?.spec().name.chars().take(LONGEST_NAME).map(plain).collect();
        let is_free = !name.is_empty() && taken.insert(name.clone());
        Some(if is_free { name } else { format!("{name}-{index}") })
    };
    installed.maps.iter().enumerate().map(name).collect()
}
