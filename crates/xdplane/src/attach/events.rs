//! The events of attached programs, as they happen.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use xdplane_kernel::{Listener, reporting};

use crate::engine::Installed;
use crate::formats::EventFormat;
use crate::{Engine, Error, Event, EventKind, Result};

/// Reads ring buffers, perf event arrays and printed lines.
///
/// Readers of a [`Pinned`](super::Pinned) attachment share its events. Otherwise each record goes
/// to only one reader, so no other should use the same maps. A ring buffer keeps the records from
/// before there was a reader, if it has room, but a perf event array does not. Events from one map
/// and CPU are in order. Perf records end in up to 7 bytes of padding.
#[derive(Debug)]
pub struct Events {
    feed: Box<dyn Feed>,
    installed: Arc<Installed>,
    /// The loss counter's value when listening began, and the losses of earlier counters.
    lost_before: u64,
    lost_earlier: u64,
    replacements: u64,
}

/// Where a reader gets its events.
pub(super) trait Feed: Debug + Send + Sync {
    /// The events that have come, after waiting at most `limit` if there are none yet.
    fn take(&mut self, limit: Duration) -> Result<Vec<Event>>;

    /// Goes on with the maps of other programs.
    fn switch(&mut self, installed: &Arc<Installed>) -> Result<()>;

    /// The programs that another process has put in place since the last call, if it has.
    fn successor(&mut self) -> Result<Option<Arc<Installed>>> {
        Ok(None)
    }

    /// How many events it has had no room for.
    fn lost(&self) -> u64 {
        0
    }
}

/// Reads the maps themselves.
#[derive(Debug, Default)]
pub(super) struct MapReader {
    listener: Listener,
    has_prints: bool,
    /// Events that have been read but not returned yet.
    waiting: Vec<Event>,
}

impl MapReader {
    pub fn new(installed: &Arc<Installed>) -> Result<Self> {
        let mut reader = Self::default();
        reader.switch(installed).map(|()| reader)
    }

    fn collect(&mut self) {
        self.waiting.extend(self.listener.drain().map(|(map, event)| {
            let (name, data) = (&map.spec().name, event.bytes.to_vec());
            match event.padded {
                true => Event::new(EventKind::Perf, Some(name.clone()), data),
                false if self.has_prints && name == reporting::PRINTS => {
                    Event::new(EventKind::Printk, None, data)
                }
                false => Event::new(EventKind::Ringbuf, Some(name.clone()), data),
            }
        }));
    }
}

impl Feed for MapReader {
    fn take(&mut self, limit: Duration) -> Result<Vec<Event>> {
        self.collect();
        if self.waiting.is_empty() {
            self.listener.wait(limit);
            self.collect();
        }
        Ok(std::mem::take(&mut self.waiting))
    }

    fn switch(&mut self, installed: &Arc<Installed>) -> Result<()> {
        self.collect();
        self.has_prints = installed.generated(reporting::PRINTS).is_some();
        let maps: Vec<_> = installed.maps.iter().flatten().cloned().collect();
        self.listener.listen(&maps).map_err(Error::from_kernel)
    }
}

impl Events {
    /// Listens to an engine that was built
    /// [`for_attachment`](crate::EngineBuilder::for_attachment). Do so before attaching it, to miss
    /// nothing.
    pub fn new(engine: &Engine) -> Result<Self> {
        Self::of(Arc::new(engine.installed()?))
    }

    pub(super) fn of(installed: Arc<Installed>) -> Result<Self> {
        Self::fed_by(installed, MapReader::new)
    }

    pub(super) fn fed_by<F: Feed + 'static>(
        installed: Arc<Installed>,
        open: impl FnOnce(&Arc<Installed>) -> Result<F>,
    ) -> Result<Self> {
        let (lost_before, feed) = (lost(&installed), Box::new(open(&installed)?));
        Ok(Self { feed, installed, lost_before, lost_earlier: 0, replacements: 0 })
    }

    /// Switches to an engine that has replaced the last one.
    pub fn switch_to(&mut self, engine: &Engine) -> Result<()> {
        self.switch(Arc::new(engine.installed()?))
    }

    fn switch(&mut self, installed: Arc<Installed>) -> Result<()> {
        self.feed.switch(&installed)?;
        let counter = |it: &Installed| it.generated(reporting::LOST)?.id().ok();
        if counter(&installed) != counter(&self.installed) {
            (self.lost_earlier, self.lost_before) = (self.lost_in_kernel(), 0);
        }
        self.installed = installed;
        self.replacements += 1;
        Ok(())
    }

    /// The events that have come, after waiting at most `limit` if there are none yet.
    ///
    /// Those of a [`Pinned`](super::Pinned) attachment go on across its replacements, and end in
    /// an error once it is detached.
    pub fn next(&mut self, limit: Duration) -> Result<Vec<Event>> {
        /// How long the last events may take to come from another reader.
        const GRACE: Duration = Duration::from_millis(100);
        let events = self.feed.take(limit)?;
        match self.feed.successor() {
            Ok(Some(successor)) => self.switch(successor)?,
            Err(error) if events.is_empty() => {
                return Some(self.feed.take(GRACE)?).filter(|last| !last.is_empty()).ok_or(error);
            }
            _ => {}
        }
        Ok(events)
    }

    /// How many events it has missed since listening began, as when a ring was full.
    pub fn lost(&self) -> u64 {
        self.lost_in_kernel() + self.feed.lost()
    }

    fn lost_in_kernel(&self) -> u64 {
        self.lost_earlier + lost(&self.installed).saturating_sub(self.lost_before)
    }

    /// How to write the present programs' events as JSON.
    pub fn format(&self) -> EventFormat {
        EventFormat::of(&self.installed.object)
    }

    /// How often the programs have been replaced, each time with a new [`format`](Self::format).
    pub fn replacements(&self) -> u64 {
        self.replacements
    }
}

fn lost(installed: &Installed) -> u64 {
    let value = installed.generated(reporting::LOST).and_then(|map| map.lookup(&[0; 4]).ok()?);
    value.and_then(|bytes| bytes.try_into().ok()).map_or(0, u64::from_ne_bytes)
}
