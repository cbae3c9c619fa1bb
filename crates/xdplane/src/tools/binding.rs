//! What a binding for another language needs beyond the stable API: the types of values, and traces
//! that are put into words only if they are wanted.

use std::time::Duration;

use xdplane_object::Slot;
pub use xdplane_object::value::{Form, Layout};

use crate::check::{self, Diagnostic, Linux};
use crate::formats::EventFormat;
use crate::packet::checksums::{self, Invalid};
use crate::trace::{Recording, Tracer};
use crate::{Direction, Engine, Event, Map, Result};

/// The types of a map's keys and values.
pub fn layouts(map: &Map) -> [&Layout; 2] {
    [&map.types().key, &map.types().value]
}

/// The type of an event's record, if its map has one.
pub fn event_layout<'a>(format: &'a EventFormat, event: &Event) -> Option<&'a Layout> {
    format.layout(event)
}

/// How many copies a map has of each value.
pub fn copies(map: &Map) -> usize {
    map.store.copies()
}

/// As [`Map::insert`], with a value for each of the [`copies`].
pub fn insert_copies(map: &Map, key: &[u8], values: &[Vec<u8>]) -> Result<()> {
    map.check_has_values().and_then(|()| map.check_writable())?;
    values.iter().try_for_each(|value| map.value(value).map(drop))?;
    if values.len() != copies(map) {
        let problem = format!("give {} values, one for each CPU", copies(map));
        return Err(map.error(crate::ErrorKind::BadArgument, problem));
    }
    map.store.write(map.key(key)?, &values.concat())
}

/// The function that a program array holds under a key.
pub fn program_in<'a>(engine: &'a Engine, array: &str, key: &[u8]) -> Result<Option<&'a str>> {
    let (index, map) = engine.find_map(array)?;
    Ok(match engine.runtime.slot(index, map.key(key)?)? {
        Some(Slot::Program(program)) => Some(&engine.object.programs[program].name),
        _ => None,
    })
}

/// The names of the global variables, without those that clang gives to format strings.
pub fn globals(engine: &Engine) -> impl Iterator<Item = &str> {
    let names = engine.object.globals.iter().map(|global| global.name.as_str());
    names.filter(|name| !name.contains(".____fmt"))
}

/// A global variable's section, its offset in that, and its type. `None` if there is no such
/// variable, for which [`Engine::global`] has the error.
pub fn global(engine: &Engine, name: &str) -> Option<(Map, usize, Layout)> {
    let global = &engine.object.globals[engine.object.global_index(name)?];
    let section = engine.map_at(global.map).ok()?;
    Some((section, global.offset as usize, engine.object.global_layout(global)))
}

/// Describes each checksum of a frame that a receiver would reject, and each length that one needs.
pub fn bad_checksums(frame: &[u8]) -> Vec<String> {
    let describe = |Invalid { field, expected, found, .. }| {
        format!("{field}: expected {expected}, found {found}")
    };
    checksums::invalid(frame).into_iter().map(describe).collect()
}

/// Why a release of Linux, by default the running one, would not load an engine's programs.
pub fn refusals(engine: &Engine, linux: Option<Linux>) -> Vec<Diagnostic> {
    check::refusals(engine, linux)
}

/// The directions that the engine has programs for. The first is the default.
pub fn directions(engine: &Engine) -> &'static [Direction] {
    engine.workers[0].directions
}

/// What the programs' clock reads.
pub fn time(engine: &Engine) -> Duration {
    engine.workers[0].time()
}

/// Runs a packet on the worker with an index, and keeps what its trace needs.
pub fn record(
    tracer: &Tracer<'_>,
    engine: &mut Engine,
    worker: usize,
    direction: Direction,
    packet: &[u8],
) -> Result<Recording> {
    engine.check_watchable("traced")?;
    tracer.record(engine, worker, (packet, 0), time(engine), Some(direction))
}
