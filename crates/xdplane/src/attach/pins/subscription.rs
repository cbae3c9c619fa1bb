//! The exclusive right to read a pinned attachment's events.

use std::sync::Arc;

use super::folder::PinFolder;
use super::lock::Lock;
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
    _locks: Vec<Lock>,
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
        let locks = all.iter().map(|folder| Lock::try_take(folder.path())?.ok_or_else(taken));
        let locks = locks.collect::<Result<_>>()?;
        let mut events = Events::of(Arc::clone(installed))?;
        let link = folder.link()?.ok_or_else(|| detached(place))?.1.id;
        let (folder, place) = (folder.clone(), place.into());
        events.subscription = Some(Box::new(Self { folder, place, link, program, _locks: locks }));
        Ok(events)
    }

    fn present_program(&self) -> Result<u32> {
        let link = self.folder.link()?.filter(|(_, info)| info.id == self.link);
        Ok(link.ok_or_else(|| detached(&self.place))?.1.program)
    }
}

impl Replacements for Subscription {
    fn successor(&mut self) -> Result<Option<Arc<Installed>>> {
        if self.present_program()? == self.program {
            return Ok(None);
        }
        let _unchanging = PinDir::open(self.folder.pin_dir())?;
        self.program = self.present_program()?;
        Ok(Some(self.folder.read(self.program)?.0.into()))
    }
}

pub(super) fn detached(place: &str) -> Error {
    let problem = "the programs have been detached, or the interface or cgroup deleted";
    Error::new(ErrorKind::NotFound, problem).about(place)
}
