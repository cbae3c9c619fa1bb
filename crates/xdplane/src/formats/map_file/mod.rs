//! All of an engine's maps as a JSON file. docs/reference/map-files.md defines the format.

mod fill;
mod parse;
mod restore;
mod sizes;
mod writer;

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

pub(super) use writer::write;

use crate::{Result, text_file};

/// Every later release must open files of this format.
const FORMAT: u64 = 1;

/// The contents of maps, as [`Engine::write_maps`](crate::Engine::write_maps) wrote them or as
/// written by hand, for [`EngineBuilder::maps`](crate::EngineBuilder::maps). It is cheap to clone.
///
/// ```
/// use xdplane::{Engine, MapFile, Object};
///
/// let file = r#"{"format": 1, "maps": {"protocols": {"entries": [
///     {"key": "11000000", "value": "2a00000000000000"}
/// ]}}}"#;
/// let maps = MapFile::from_reader(file.as_bytes())?;
/// let engine = Engine::builder(&Object::builtin("count")?).maps(&maps).build()?;
/// assert_eq!(engine.map("protocols")?.sum(17_u32.to_le_bytes())?, Some(42));
/// # Ok::<(), xdplane::Error>(())
/// ```
#[derive(Clone)]
pub struct MapFile {
    /// Its name in messages.
    name: Arc<str>,
    maps: Arc<[(String, parse::SavedMap)]>,
    boot_time: Option<std::time::SystemTime>,
}

impl MapFile {
    /// Reads a file in UTF-8 or UTF-16.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let name = path.as_ref().display().to_string();
        Self::named(&name, text_file::open(path.as_ref())?)
    }

    /// Reads the same text from anywhere. `reader` need not be buffered.
    pub fn from_reader(reader: impl Read) -> Result<Self> {
        Self::named("map file", reader)
    }

    fn named(name: &str, mut reader: impl Read) -> Result<Self> {
        let (maps, boot_time) = parse::file(&mut reader).map_err(|error| error.about(name))?;
        Ok(Self { name: name.into(), maps: maps.into(), boot_time })
    }
}

impl std::fmt::Debug for MapFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("MapFile").field("name", &self.name).finish_non_exhaustive()
    }
}
