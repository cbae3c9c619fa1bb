//! The pins of one hook of an interface, or of one filter on a cgroup.
//!
//! ```text
//! link               the bpf_link
//! filter             or else the trampoline of a clsact filter, which stands in for a link
//! 57/                the generation whose program has the id 57
//!   record           what its maps and programs mean
//!   objects          the files that its programs came from
//!   program
//!   attachment -> 56 the program on its first hook, if that is another
//!   maps/NAME
//!   kept/N/maps/NAME a map that no program uses
//!   pending/         the change is for several folders, and may not have reached all
//!   publish/NAME     a map that is yet to be pinned by name
//! 0/                 a pending generation without a program: the hook is to be detached
//! maps -> 57/maps
//! ```
//!
//! The link is the source of truth. The current generation is that of the link's program, and
//! without an attached link there is none. A change therefore takes effect in one kernel operation,
//! after the new generation is complete. [`PinFolder::reconcile`] does the rest, and any process
//! can repeat it.

use crate::types::bail;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use xdplane_abi::remedy::Remedy;
use xdplane_kernel::{Errno, Link, LinkInfo, LinkTarget, Map, ProgramHandle, Trampoline};

use super::manifest::{self, MAPS, Manifest, OBJECTS, Origin};
use super::{children, failed, name_of};
use crate::attach::clsact::Filter;
use crate::attach::holder::{FILTER, Holder, LINK};
use crate::engine::{Installed, Source};
use crate::{Engine, Error, ErrorKind, Hook, Result};

/// The generation that stands for being detached. No program has this id.
pub const DETACHED: u32 = 0;

const ATTACHMENT: &str = "attachment";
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

    /// The usual name of the folder for a hook of an interface.
    pub fn name_for(hook: Hook, namespace: u64, index: u32) -> String {
        format!("{}{namespace}-{index}", prefix(hook))
    }

    /// The hook, the namespace and the interface's index that its name gives.
    pub fn place(&self) -> Option<(Hook, u64, u32)> {
        [Hook::Xdp, Hook::TcIngress, Hook::TcEgress].into_iter().find_map(|hook| {
            let mut numbers = name_of(&self.0).strip_prefix(&prefix(hook))?.split('-');
            Some((hook, numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
        })
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The directory that has the maps that are pinned by name.
    pub fn pin_dir(&self) -> &Path {
        self.0.ancestors().nth(2).unwrap_or(&self.0)
    }

    /// What is pinned here to keep a program attached, even if it no longer does.
    fn holder(&self) -> Result<Option<Holder>> {
        if let Some(link) = if_pinned(Link::open_pinned(&self.0.join(LINK)))? {
            return Ok(Some(Holder::Link(link)));
        }
        let trampoline = if_pinned(Trampoline::open_pinned(&self.0.join(FILTER)))?;
        Ok(trampoline.zip(self.place()).map(|(trampoline, (hook, namespace, index))| {
            Holder::Filter(Filter { trampoline, namespace, index, egress: hook.is_egress() })
        }))
    }

    /// The link, or the filter in its place, if it attaches anything.
    pub fn link(&self) -> Result<Option<(Holder, LinkInfo)>> {
        let Some(holder) = self.holder()? else { return Ok(None) };
        let info = holder.info()?;
        Ok((info.target != LinkTarget::Gone).then_some((holder, info)))
    }

    pub fn detach(&self) -> Result<()> {
        self.unlink().and_then(|()| self.reconcile())
    }

    /// Detaches the program, and leaves the pins.
    pub fn unlink(&self) -> Result<()> {
        self.link()?.map_or(Ok(()), |(holder, _)| holder.detach())
    }

    /// Pins a generation, which becomes current once the link has its program.
    pub fn add(
        &self,
        program: &ProgramHandle,
        engine: &Engine,
        installed: &Installed,
        origin: &Origin,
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
        let objects = Map::from_blob("xdplane_objects", &Source::pack(&engine.sources));
        pin(&objects.map_err(Error::from_kernel)?, &generation.join(OBJECTS))?;
        let record = Map::from_blob("xdplane_record", &Manifest::new(installed, origin).to_bytes());
        pin(&record.map_err(Error::from_kernel)?, &generation.join(RECORD))?;
        program.pin(&generation.join(PROGRAM)).map_err(Error::from_kernel)
    }

    /// Records the attachment that a generation is a part of, by the program on its first hook.
    pub fn join(&self, program: u32, attachment: u32) -> Result<()> {
        let path = self.generation(program).join(ATTACHMENT);
        match program == attachment {
            true => Ok(()),
            false => symlink(attachment.to_string(), &path).map_err(failed("make", &path)),
        }
    }

    /// What [`join`](Self::join) has recorded.
    pub fn attachment(&self, program: u32) -> u32 {
        let target = fs::read_link(self.generation(program).join(ATTACHMENT));
        target.ok().and_then(|target| name_of(&target).parse().ok()).unwrap_or(program)
    }

    /// Marks a generation as a part of a change to several folders.
    pub fn mark_pending(&self, program: u32) -> Result<()> {
        let mark = self.generation(program).join(PENDING);
        fs::create_dir(&mark).map_err(failed("make", &mark))
    }

    /// Marks the hook as one that the change to another attachment, or to [`DETACHED`], removes.
    pub fn mark_leaving(&self, attachment: u32) -> Result<()> {
        let generation = self.generation(DETACHED);
        remove(&generation)?;
        fs::create_dir(&generation).map_err(failed("make", &generation))?;
        self.join(DETACHED, attachment).and_then(|()| self.mark_pending(DETACHED))
    }

    /// The ids of its generations' programs.
    pub fn generations(&self) -> Result<Vec<u32>> {
        Ok(children(&self.0)?.iter().filter_map(|path| name_of(path).parse().ok()).collect())
    }

    pub fn is_pending(&self, program: u32) -> bool {
        self.generation(program).join(PENDING).exists()
    }

    /// Whether it has had a program attached, even if its interface has gone since.
    pub fn was_linked(&self) -> bool {
        match self.holder() {
            Ok(Some(Holder::Filter(it))) => it.trampoline.program().is_ok_and(|it| it.is_some()),
            _ => self.0.join(LINK).exists(),
        }
    }

    /// A generation's program. Where that is not pinned, opening it needs `CAP_SYS_ADMIN`.
    pub fn program(&self, id: u32) -> Result<ProgramHandle> {
        let pinned = ProgramHandle::open_pinned(&self.generation(id).join(PROGRAM));
        pinned.or_else(|_| ProgramHandle::by_id(id)).map_err(Error::from_kernel)
    }

    pub fn read(&self, program: u32) -> Result<(Installed, Origin)> {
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
        let Some((_, info)) = self.link()? else {
            if let Some(Holder::Filter(filter)) = self.holder()? {
                // A filter that cannot be removed does nothing, and must not block other commands.
                let _ = filter.detach();
            }
            return remove(&self.0);
        };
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
            symlink(target, &shortcut).map_err(failed("make", &shortcut))?;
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

/// A release that does not know tc programs takes only the folders for XDP as its own.
fn prefix(hook: Hook) -> String {
    if hook.is_tc() { format!("{hook}-") } else { "net-".into() }
}

fn if_pinned<T>(opened: xdplane_kernel::Result<T>) -> Result<Option<T>> {
    match opened {
        Err(error) if error.errno() == Some(Errno::ENOENT) => Ok(None),
        opened => opened.map(Some).map_err(Error::from_kernel),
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
