//! The formats for maps, events and snapshots. They are built on the engine, which knows none of them.

mod events;
mod list;
mod map_file;
mod snapshot;

use std::io::{self, Write};
use std::sync::Arc;

pub use events::EventFormat;
pub use list::{List, LoadMode, MapUpdate, TextLoad};
pub use map_file::MapFile;
pub use snapshot::Snapshot;
pub(crate) use snapshot::Subject;

use crate::{Engine, EngineBuilder, Result};

impl Engine {
    /// Fills a map from lists, of which a later one overrides those before it.
    ///
    /// If the map is reused from a [replaced](crate::EngineBuilder::replacing) engine, the lists
    /// replace its contents. If live programs may be using it, the change waits until this engine
    /// is attached, and the result describes what will happen then.
    pub fn load_lists<'a>(
        &mut self,
        map: &str,
        lists: impl IntoIterator<Item = List<'a>>,
    ) -> Result<TextLoad> {
        let is_new = self.find_any_map(map).is_err();
        self.map_or_insert(map)?;
        let (index, found) = self.find_any_map(map)?;
        let (declared, _) = self.find_map(map.split('[').next().unwrap_or(map))?;
        let is_among = |has: &dyn Fn(usize) -> bool| !is_new && (has(index) || has(declared));
        let is_inherited = is_among(&|index| self.reused_maps.contains(&index));
        let by_name = self.attachable().ok().and_then(|kernel| kernel.by_name());
        let is_pinned = is_among(&|index| by_name.is_some_and(|it| it.found.contains_key(&index)));
        let has_keys = !found.class().takes_pushes();
        let mode = if is_inherited && has_keys { LoadMode::Replace } else { LoadMode::Add };
        let update = found.prepare(lists, mode)?;
        let Some(pending) = self.pending.get_mut().as_mut().filter(|_| is_inherited || is_pinned)
        else {
            return update.apply();
        };
        if let Some((old, _)) = pending.resized.get(&index).filter(|_| has_keys) {
            let done = update.apply_in_place_of(old)?;
            pending.resized.remove(&index);
            return Ok(done);
        }
        let planned = update.preview()?;
        pending.lists.push(Box::new(update));
        Ok(planned)
    }

    /// Writes all maps and globals as JSON, for [`MapFile`](crate::MapFile) to read. The same
    /// contents always give the same bytes. `out` need not be buffered.
    ///
    /// # Errors
    /// If `out` fails, or the kernel will not show a map.
    pub fn write_maps(&self, mut out: impl Write) -> io::Result<()> {
        map_file::write(self, &mut out)
    }
}

impl EngineBuilder {
    /// Starts each map that the file lists with the contents that it has there.
    ///
    /// [`set`](Self::set) takes precedence over saved globals, and saved constants are not loaded.
    pub fn maps(mut self, file: &MapFile) -> Self {
        self.maps = Some(Arc::new(file.clone()));
        self
    }
}
