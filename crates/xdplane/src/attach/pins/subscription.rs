//! Follows a pinned attachment across its replacements.

use std::path::PathBuf;
use std::sync::Arc;

use xdplane_kernel::LinkInfo;

use super::folder::PinFolder;
use super::pinned_hook::PinnedHook;
use crate::attach::PinDir;
use crate::engine::Installed;
use crate::{Error, ErrorKind, Result};

#[derive(Debug)]
pub(super) struct Subscription {
    folder: PinFolder,
    /// What messages call the attachment.
    pub place: String,
    link: u32,
    program: u32,
    /// The id of the map of counters, which stays even if a replacement removes the hook.
    counters: Option<u32>,
}

impl Subscription {
    pub fn new(
        folder: &PinFolder,
        place: &str,
        program: u32,
        installed: &Installed,
    ) -> Result<Self> {
        let link = folder.link()?.ok_or_else(|| detached(place))?.1.id;
        let (folder, place, counters) = (folder.clone(), place.into(), counters_of(installed));
        Ok(Self { folder, place, link, program, counters })
    }

    /// A name that only this attachment has, on whichever of its interfaces it is followed.
    pub fn identity(&self) -> String {
        self.counters.map_or(format!("link-{}", self.link), |id| format!("map-{id}"))
    }

    /// The folders of all its hooks and interfaces.
    pub fn folders(&self, pins: &PinDir) -> Result<Vec<PathBuf>> {
        let hooks = pins.hooks_of(self.folder.attachment(self.program))?.into_iter();
        let all = Vec::from_iter(hooks.map(|it| it.folder.path().into()));
        Ok(if all.is_empty() { vec![self.folder.path().into()] } else { all })
    }

    /// The folder and the link that have the programs now.
    fn present(&self) -> Result<(PinFolder, LinkInfo)> {
        if let Some((_, info)) = self.folder.link()?.filter(|(_, info)| info.id == self.link) {
            return Ok((self.folder.clone(), info));
        }
        // A replacement may have removed this hook, and left another on the same interface.
        let index = self.folder.place().map(|(.., index)| index);
        let is_successor = |pinned: &PinnedHook| {
            let installed = || pinned.folder.read(pinned.info.program).ok();
            Some(pinned.index) == index
                && installed().is_some_and(|(it, _)| counters_of(&it) == self.counters)
        };
        let successor = PinnedHook::all(self.folder.pin_dir())?.into_iter().find(is_successor);
        successor.map(|it| (it.folder, it.info)).ok_or_else(|| detached(&self.place))
    }

    /// The programs that have taken over since the last call, if any have, with the locked pins.
    pub fn advance(&mut self) -> Result<Option<(PinDir, Arc<Installed>)>> {
        if self.present()?.1.program == self.program {
            return Ok(None);
        }
        let pins = PinDir::open(self.folder.pin_dir())?.ok_or_else(|| detached(&self.place))?;
        let (folder, info) = self.present()?;
        (self.folder, self.link, self.program) = (folder, info.id, info.program);
        let installed = self.folder.read(self.program)?.0;
        self.counters = counters_of(&installed);
        Ok(Some((pins, installed.into())))
    }
}

fn counters_of(installed: &Installed) -> Option<u32> {
    installed.maps.get(installed.counters)?.as_ref()?.id().ok()
}

pub(super) fn detached(place: &str) -> Error {
    let problem = "the programs have been detached, or the interface or cgroup deleted";
    Error::new(ErrorKind::NotFound, problem).about(place)
}
