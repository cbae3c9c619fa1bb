//! The globals and maps that a spec or a test sets.

use std::path::Path;

use super::node::{Node, Value};
use crate::{Engine, EngineBuilder, Map, Result, Routes, text_file};

/// The keys that the spec and each test may have. A test's come on top of the spec's.
pub(super) const KEYS: &str =
    "set maps map_files map_size map_type event_type seed routes backends";
const TABLES: [&str; 6] = ["set", "maps", "map_files", "map_size", "map_type", "event_type"];

pub(super) fn check(scope: &Node) -> Result<()> {
    TABLES.iter().try_for_each(|key| scope.table(key).map(drop))
}

fn leaves<'a>(scope: &'a Node, key: &str) -> Vec<(String, &'a Node)> {
    scope.get(key).map(Node::leaves).unwrap_or_default()
}

pub(super) fn configure(
    scope: &Node,
    folder: &Path,
    mut builder: EngineBuilder,
) -> Result<EngineBuilder> {
    for (name, value) in leaves(scope, "set") {
        builder = builder.set(name, value.text());
    }
    for (name, size) in leaves(scope, "map_size") {
        let entries = u32::try_from(size.number()?).ok().filter(|&entries| entries > 0);
        builder =
            builder.map_size(name, entries.ok_or_else(|| size.error("that is no map's size"))?);
    }
    if let Some(seed) = scope.get("seed") {
        builder = builder.seed(seed.number()?);
    }
    if let Some(routes) = scope.get("routes") {
        builder = builder.routes(&routes.check(Routes::open(folder.join(routes.string()?)))?);
    }
    Ok(builder)
}

/// The line of the setting that an error from building the engine is about.
pub(super) fn blame<'a>(scope: &'a Node, message: &str) -> Option<&'a Node> {
    let mut settings = leaves(scope, "set").into_iter().chain(leaves(scope, "map_size"));
    settings.find(|(name, _)| message.contains(&format!("`{name}`"))).map(|(_, node)| node)
}

pub(super) fn describe_maps(scope: &Node, engine: &mut Engine) -> Result<()> {
    for (field, type_name) in leaves(scope, "map_type") {
        type_name.check(engine.set_map_type(&field, type_name.string()?))?;
    }
    Ok(())
}

pub(super) fn fill_maps(scope: &Node, folder: &Path, engine: &Engine) -> Result<()> {
    for files in scope.table("map_files")? {
        let map = files.check(engine.map(&files.key))?;
        for file in files.items() {
            let path = folder.join(file.string()?);
            let text = file.check(text_file::read(&path))?;
            file.check(map.load_text(&path.display().to_string(), text))?;
        }
    }
    for contents in scope.table("maps")? {
        let map = contents.check(engine.map(&contents.key))?;
        match &contents.value {
            Value::Table(entries) => entries.iter().try_for_each(|entry| insert(&map, entry))?,
            _ => contents.items().iter().try_for_each(|line| add_line(&map, line))?,
        }
    }
    for keys in scope.table("remove")? {
        let map = keys.check(engine.map(&keys.key))?;
        for key in keys.items() {
            if !key.check(map.parse_key(&key.text()).and_then(|key| map.remove(key)))? {
                return Err(key.error(format!("`{}` has no key {}", keys.key, key.text())));
            }
        }
    }
    Ok(())
}

fn insert(map: &Map, entry: &Node) -> Result<()> {
    let key = entry.check(map.parse_key(entry.map_key()?))?;
    entry.check(map.parse_value(&entry.text()).and_then(|value| map.insert(key, value)))
}

fn add_line(map: &Map, line: &Node) -> Result<()> {
    let (key, value) = line.check(map.parse_entry(&line.text()))?;
    line.check(if key.is_empty() { map.push(value) } else { map.insert(key, value) })
}
