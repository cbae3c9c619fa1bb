//! The exclusive right to read a pinned attachment's events.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use xdplane_kernel::LinkInfo;

use super::folder::PinFolder;
use super::lock::Lock;
use super::pinned_hook::PinnedHook;
use crate::attach::events::Replacements;
use crate::attach::{Events, PinDir};
use crate::engine::Installed;
use crate::{Error, ErrorKind, Result};

#[derive(Debug)]
pub(super) struct Subscription {
    folder: PinFolder,
    place: String,
    link: u32,
    program: u32,
    /// The id of the map of counters, which stays even if a replacement removes the hook.
    counters: Option<u32>,
    locks: BTreeMap<PathBuf, Lock>,
}

impl Subscription {
    /// `all` are the folders that share the maps. `place` is what messages call the attachment.
    pub(super) fn start(
        folder: &PinFolder,
        all: &[PinFolder],
        place: &str,
        program: u32,
        installed: &Arc<Installed>,
    ) -> Result<Events> {
        let taken = || {
            let problem = "another process is following its events, and each goes to only one";
            Error::new(ErrorKind::Io, problem).about(place)
        };
        let lock =
            |it: &PinFolder| Ok((it.path().into(), Lock::try_take(it.path())?.ok_or_else(taken)?));
        let locks = all.iter().map(lock).collect::<Result<_>>()?;
        let mut events = Events::of(Arc::clone(installed))?;
        let link = folder.link()?.ok_or_else(|| detached(place))?.1.id;
        let (folder, place, counters) = (folder.clone(), place.into(), counters_of(installed));
        events.subscription =
            Some(Box::new(Self { folder, place, link, program, counters, locks }));
        Ok(events)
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
}

impl Replacements for Subscription {
    fn successor(&mut self) -> Result<Option<Arc<Installed>>> {
        if self.present()?.1.program == self.program {
            return Ok(None);
        }
        let pins = PinDir::open(self.folder.pin_dir())?.ok_or_else(|| detached(&self.place))?;
        let (folder, info) = self.present()?;
        (self.folder, self.link, self.program) = (folder, info.id, info.program);
        for PinnedHook { folder, .. } in pins.hooks_of(self.folder.attachment(self.program))? {
            // This gives nothing for a folder that is locked already.
            self.locks.extend(Lock::try_take(folder.path())?.map(|it| (folder.path().into(), it)));
        }
        let installed = self.folder.read(self.program)?.0;
        self.counters = counters_of(&installed);
        Ok(Some(installed.into()))
    }
}

fn counters_of(installed: &Installed) -> Option<u32> {
    installed.maps.get(installed.counters)?.as_ref()?.id().ok()
}

pub(super) fn detached(place: &str) -> Error {
    let problem = "the programs have been detached, or the interface or cgroup deleted";
    Error::new(ErrorKind::NotFound, problem).about(place)
}
