//! The pins of one attachment.
//!
//! ```text
//! link               the bpf_link
//! 57/                the generation whose program has the id 57
//!   record           what its maps and programs mean
//!   program
//!   maps/NAME
//!   kept/N/maps/NAME a map that no program uses
//!   pending/         the change is for several interfaces, and may not have reached all
//!   publish/NAME     a map that is yet to be pinned by name
//! maps -> 57/maps
//! ```
//!
//! The link is the source of truth. The current generation is that of the link's program, and
//! without an attached link there is none. A change therefore takes effect in one kernel operation,
//! after the new generation is complete. [`PinFolder::reconcile`] does the rest, and any process
//! can repeat it.

use crate::types::bail;
use std::fs;
use std::path::{Path, PathBuf};

use xdplane_abi::remedy::Remedy;
use xdplane_kernel::{Errno, Link, LinkInfo, LinkTarget, Map, ProgramHandle};

use super::manifest::{self, MAPS, Manifest};
use super::{children, failed, name_of};
use crate::attach::counters::Losses;
use crate::engine::Installed;
use crate::{Engine, Error, ErrorKind, Result};

const LINK: &str = "link";
const RECORD: &str = "record";
const PROGRAM: &str = "program";
const PENDING: &str = "pending";
const PUBLISH: &str = "publish";

#[derive(Clone, Debug)]
pub struct PinFolder(PathBuf);

impl PinFolder {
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

    pub fn detach(&self) -> Result<()> {
        self.link()?.map_or(Ok(()), |(link, _)| link.detach()).map_err(Error::from_kernel)?;
        self.reconcile()
    }

    /// Pins a generation, which becomes current once the link has its program.
    pub fn add(
        &self,
        program: &ProgramHandle,
        engine: &Engine,
        installed: &Installed,
        lost_before: &Losses,
    ) -> Result<()> {
        let (kernel, generation) = (engine.attachable()?, self.generation(id_of(program)?));
        if generation.exists() {
            bail!(BadArgument, "that engine is attached already");
        }
        let pin = |map: &Map, path: &Path| {
            path.parent()
                .map_or(Ok(()), fs::create_dir_all)
                .map_err(failed("make", &generation))?;
            map.pin(path).map_err(Error::from_kernel)
        };
        manifest::pins(installed, &generation).iter().try_for_each(|(map, path)| pin(map, path))?;
        for (map, path) in kernel.unpinned()? {
            if path.parent() != Some(self.pin_dir()) {
                bail!(BadArgument, "the engine was built for another pin directory");
            }
            pin(&map, &generation.join(PUBLISH).join(name_of(&path)))?;
        }
        let record =
            Map::from_blob("xdplane_record", &Manifest::new(installed, lost_before).to_bytes());
        pin(&record.map_err(Error::from_kernel)?, &generation.join(RECORD))?;
        program.pin(&generation.join(PROGRAM)).map_err(Error::from_kernel)
    }

    /// Marks a generation as one that other folders are getting too.
    pub fn mark_pending(&self, program: u32) -> Result<()> {
        let mark = self.generation(program).join(PENDING);
        fs::create_dir(&mark).map_err(failed("make", &mark))
    }

    /// The ids of its generations' programs.
    pub fn generations(&self) -> Result<Vec<u32>> {
        Ok(children(&self.0)?.iter().filter_map(|path| name_of(path).parse().ok()).collect())
    }

    pub fn is_pending(&self, program: u32) -> bool {
        self.generation(program).join(PENDING).exists()
    }

    /// Whether it has ever had a link.
    pub fn was_linked(&self) -> bool {
        self.0.join(LINK).exists()
    }

    /// A generation's program. Where that is not pinned, opening it needs `CAP_SYS_ADMIN`.
    pub fn program(&self, id: u32) -> Result<ProgramHandle> {
        let pinned = ProgramHandle::open_pinned(&self.generation(id).join(PROGRAM));
        pinned.or_else(|_| ProgramHandle::by_id(id)).map_err(Error::from_kernel)
    }

    pub fn read(&self, program: u32) -> Result<(Installed, Losses)> {
        let generation = self.generation(program);
        let about = |error: Error| error.about(self.0.display());
        if !generation.exists() {
            let problem = format!(
                "another tool has put program {program} into this link; {} removes it",
                Remedy::Detach
            );
            return Err(about(Error::new(ErrorKind::Unsupported, problem)));
        }
        let bytes = Map::open_pinned(&generation.join(RECORD)).and_then(|map| map.read_blob());
        let record = Manifest::parse(&bytes.map_err(Error::from_kernel)?).map_err(about)?;
        record.open(&generation)
    }

    /// Completes the generation that the link points to, and removes all others.
    pub fn reconcile(&self) -> Result<()> {
        let Some((_, info)) = self.link()? else { return remove(&self.0) };
        let current = self.generation(info.program);
        if !current.exists() {
            return Ok(());
        }
        for path in children(&current.join(PUBLISH))? {
            let public = self.pin_dir().join(name_of(&path));
            fs::rename(&path, &public).map_err(failed("pin", &public))?;
        }
        [PUBLISH, PENDING].iter().try_for_each(|name| remove(&current.join(name)))?;
        let (shortcut, target) = (self.0.join(MAPS), Path::new(name_of(&current)).join(MAPS));
        if fs::read_link(&shortcut).ok().as_ref() != Some(&target) {
            let _ = fs::remove_file(&shortcut);
            std::os::unix::fs::symlink(target, &shortcut).map_err(failed("make", &shortcut))?;
        }
        for path in children(&self.0)?.into_iter().filter(|path| *path != current) {
            let Ok(program) = name_of(&path).parse() else { continue };
            if let Ok((old, _)) = self.read(program) {
                old.wait_until_idle()?;
            }
            remove(&path)?;
        }
        Ok(())
    }

    fn generation(&self, program: u32) -> PathBuf {
        self.0.join(program.to_string())
    }
}

pub fn id_of(program: &ProgramHandle) -> Result<u32> {
    Ok(program.info().map_err(Error::from_kernel)?.id)
}

fn remove(folder: &Path) -> Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(failed("remove", folder)),
    }
}
