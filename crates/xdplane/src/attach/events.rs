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
/// Each record goes to only one reader, so no other should use the same maps. A ring buffer keeps
/// the records from before there was a reader, if it has room, but a perf event array does not.
/// Events from one map and CPU are in order. Perf records end in up to 7 bytes of padding.
#[derive(Debug)]
pub struct Events {
    listener: Listener,
    installed: Arc<Installed>,
    /// Events that have been read but not returned yet.
    waiting: Vec<Event>,
    /// The loss counter's value when listening began, and the losses of earlier counters.
    lost_before: u64,
    lost_earlier: u64,
    replacements: u64,
    pub(super) subscription: Option<Box<dyn Replacements>>,
}

/// Tells a reader of events when another process has replaced the programs.
pub(super) trait Replacements: Debug + Send + Sync {
    /// The programs that have taken over since the last call, if any have.
    fn successor(&mut self) -> Result<Option<Arc<Installed>>>;
}

impl Events {
    /// Listens to an engine that was built
    /// [`for_attachment`](crate::EngineBuilder::for_attachment). Do so before attaching it, to miss
    /// nothing.
    pub fn new(engine: &Engine) -> Result<Self> {
        Self::of(Arc::new(engine.installed()?))
    }

    pub(super) fn of(installed: Arc<Installed>) -> Result<Self> {
        let (mut listener, lost_before) = (Listener::default(), lost(&installed));
        listen(&mut listener, &installed)?;
        let (waiting, lost_earlier, replacements, subscription) = Default::default();
        Ok(Self {
            listener,
            installed,
            waiting,
            lost_before,
            lost_earlier,
            replacements,
            subscription,
        })
    }

    /// Switches to an engine that has replaced the last one.
    pub fn switch_to(&mut self, engine: &Engine) -> Result<()> {
        self.switch(Arc::new(engine.installed()?))
    }

    fn switch(&mut self, installed: Arc<Installed>) -> Result<()> {
        self.collect();
        listen(&mut self.listener, &installed)?;
        let counter = |it: &Installed| it.generated(reporting::LOST)?.id().ok();
        if counter(&installed) != counter(&self.installed) {
            (self.lost_earlier, self.lost_before) = (self.lost(), 0);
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
        self.collect();
        if self.waiting.is_empty() {
            self.listener.wait(limit);
            self.collect();
        }
        match self.subscription.as_mut().map(|it| it.successor()) {
            Some(Ok(Some(successor))) => self.switch(successor)?,
            Some(Err(error)) if self.waiting.is_empty() => return Err(error),
            _ => {}
        }
        Ok(std::mem::take(&mut self.waiting))
    }

    fn collect(&mut self) {
        let prints = self.installed.generated(reporting::PRINTS).is_some();
        self.waiting.extend(self.listener.drain().map(|(map, event)| {
            let (name, data) = (&map.spec().name, event.bytes.to_vec());
            match event.padded {
                true => Event::new(EventKind::Perf, Some(name.clone()), data),
                false if prints && name == reporting::PRINTS => {
                    Event::new(EventKind::Printk, None, data)
                }
                false => Event::new(EventKind::Ringbuf, Some(name.clone()), data),
            }
        }));
    }

    /// How many events the programs could not send since listening began, as when a ring was full.
    pub fn lost(&self) -> u64 {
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

fn listen(listener: &mut Listener, installed: &Installed) -> Result<()> {
    let maps: Vec<_> = installed.maps.iter().flatten().cloned().collect();
    listener.listen(&maps).map_err(Error::from_kernel)
}

fn lost(installed: &Installed) -> u64 {
    let value = installed.generated(reporting::LOST).and_then(|map| map.lookup(&[0; 4]).ok()?);
    value.and_then(|bytes| bytes.try_into().ok()).map_or(0, u64::from_ne_bytes)
}
