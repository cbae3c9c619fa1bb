//! The globals and maps that a spec or a test sets.

use std::path::Path;

use super::frame::Checksums;
use super::node::{Node, Value};
use crate::replay::LocalAddresses;
use crate::{Conntrack, Engine, EngineBuilder, Hook, KernelTypes, List, Map, Result, Routes};

/// The keys that the spec and each test may have. A test's values override the spec's.
pub(super) const KEYS: &str = "set maps map_files map_field map_size inner_size map_type event_type \
                               seed routes conntrack ifindex queue hook local btf backends checksums linux verify";
const TABLES: [&str; 8] =
    ["set", "maps", "map_files", "map_field", "map_size", "inner_size", "map_type", "event_type"];

pub(super) fn check(scope: &Node) -> Result<()> {
    TABLES.iter().try_for_each(|key| scope.table(key).map(drop))?;
    scope.get("checksums").map(Checksums::read).transpose()?;
    hooks(scope).and_then(|_| local([scope; 2])).map(drop)
}

/// Each function with a hook that it runs on.
fn hooks(scope: &Node) -> Result<Vec<(&str, Hook)>> {
    let mut all = Vec::new();
    for function in scope.table("hook")? {
        for name in function.items() {
            all.push((
                &*function.key,
                name.string()?.parse().map_err(|why: String| name.error(why))?,
            ));
        }
    }
    Ok(all)
}

/// The host's addresses, from the first of the scopes that gives any.
pub(super) fn local(scopes: [&Node; 2]) -> Result<LocalAddresses> {
    let mut local = LocalAddresses::default();
    for source in scopes.iter().find_map(|scope| scope.get("local")).map_or(&[][..], Node::items) {
        source.check(local.add(source.string()?))?;
    }
    Ok(local)
}

/// The interface and the queue that packets arrive on, where the scope gives them.
pub(super) fn arrival(scope: &Node) -> Result<(Option<u32>, Option<u32>)> {
    let interface = scope.get("ifindex").map(|index| {
        let number = u32::try_from(index.number()?).ok().filter(|&number| number > 0);
        number.ok_or_else(|| index.error("that is no interface's index"))
    });
    let queue = scope.get("queue").map(|queue| {
        let number = u16::try_from(queue.number()?).map(u32::from);
        number.map_err(|_| queue.error("that is no queue's number"))
    });
    Ok((interface.transpose()?, queue.transpose()?))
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
        builder = builder.map_size(name, max_entries(size)?);
    }
    for (outer, size) in leaves(scope, "inner_size") {
        builder = builder.inner_size(outer, max_entries(size)?);
    }
    if let Some(btf) = scope.get("btf") {
        builder = builder.btf(&btf.check(KernelTypes::open(folder.join(btf.string()?)))?);
    }
    if let Some(seed) = scope.get("seed") {
        builder = builder.seed(seed.number()?);
    }
    let (interface, queue) = arrival(scope)?;
    builder = interface.into_iter().fold(builder, EngineBuilder::ifindex);
    builder = queue.into_iter().fold(builder, EngineBuilder::queue);
    for (function, hook) in hooks(scope)? {
        builder = builder.hook(function, hook);
    }
    if let Some(file) = scope.get("conntrack") {
        builder = builder.conntrack(&file.check(Conntrack::open(folder.join(file.string()?)))?);
    }
    if let Some(routes) = scope.get("routes") {
        builder = builder.routes(&routes.check(Routes::open(folder.join(routes.string()?)))?);
    }
    Ok(builder)
}

fn max_entries(size: &Node) -> Result<u32> {
    let entries = u32::try_from(size.number()?).ok().filter(|&entries| entries > 0);
    entries.ok_or_else(|| size.error("that is no map's size"))
}

/// The line of the setting that an error from building the engine is about.
pub(super) fn blame<'a>(scope: &'a Node, message: &str) -> Option<&'a Node> {
    let mut settings =
        ["set", "map_size", "inner_size", "hook"].into_iter().flat_map(|key| leaves(scope, key));
    settings.find(|(name, _)| message.contains(&format!("`{name}`"))).map(|(_, node)| node)
}

pub(super) fn describe_maps(scope: &Node, engine: &mut Engine) -> Result<()> {
    for (field, type_name) in leaves(scope, "map_type") {
        type_name.check(engine.set_map_type(&field, type_name.string()?))?;
    }
    Ok(())
}

pub(super) fn fill_maps(scope: &Node, folder: &Path, engine: &mut Engine) -> Result<()> {
    let (lists, fields) = (scope.table("map_files")?, scope.table("map_field")?);
    if let Some(field) = fields.iter().find(|field| lists.iter().all(|it| it.key != field.key)) {
        return Err(field.error(format!("`map_files` has no list for `{}` here", field.key)));
    }
    for files in lists {
        let map = files.check(engine.map_or_insert(&files.key))?;
        let fields = fields.iter().find(|field| field.key == files.key);
        for file in files.items() {
            let (path, own) = match file.is_table() {
                true => (file.only("file field")?.get("file"), file.get("field")),
                false => (Some(file), None),
            };
            let path = path.ok_or_else(|| file.error("it needs a `file`"))?.string()?;
            let list = file.check(List::open(folder.join(path)))?;
            let fields = own.or(fields).map_or(&[][..], Node::items);
            file.check(map.load_list(fields.iter().fold(list, |list, it| list.field(&it.text()))))?;
        }
    }
    for contents in scope.table("maps")? {
        let map = contents.check(engine.map_or_insert(&contents.key))?;
        match &contents.value {
            Value::Table(entries) if map.kind().holds_programs() => {
                for entry in entries {
                    let key = entry.check(map.parse_key(entry.map_key()?))?;
                    let index = key.first_chunk().map_or(u32::MAX, |it| u32::from_ne_bytes(*it));
                    entry.check(engine.insert_program(&contents.key, index, entry.string()?))?;
                }
            }
            Value::Table(entries) => entries.iter().try_for_each(|entry| insert(&map, entry))?,
            _ => contents
                .items()
                .iter()
                .try_for_each(|line| line.check(map.load_line(&line.text())))?,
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
    let (key, value) = (entry.map_key()?, entry.text());
    entry.check(match map.parse_key(key) {
        Ok(key) => map.parse_value(&value).and_then(|value| map.insert(key, value)),
        Err(_) if key.contains(['-', '/']) => map.load_line(&format!("{key} {value}")),
        Err(error) => Err(error),
    })
}
