//! Compares maps, globals and events with what the spec expects.

use xdplane_object::value::{Layout, short_hex};

use super::build;
use super::comparison::Comparison;
use super::expect::{Checker, Totals};
use super::node::{Node, Value};
use crate::formats::EventFormat;
use crate::{Backend, Engine, Error, Event, Map, Result};

impl Checker<'_> {
    pub fn state(&mut self, expect: &Node, engine: &Engine) -> Result<()> {
        for contents in expect.table("maps")? {
            let map = contents.check(engine.map(&contents.key))?;
            match &contents.value {
                Value::List(items) if map.key_size() == 0 => self.items(contents, items, &map)?,
                _ => contents.entries()?.iter().try_for_each(|entry| self.entry(entry, &map))?,
            }
        }
        for keys in expect.table("absent")? {
            let map = keys.check(engine.map(&keys.key))?;
            for key in keys.items() {
                if let Some((value, at)) = lookup(key, &key.text(), &map)? {
                    let what = format!("{}[{}]", map.name(), key.text());
                    self.fail(key, &what, "no entry", map.value_text(value) + &at);
                }
            }
        }
        for expected in expect.table("globals")? {
            let (name, object) = (&expected.key, &engine.object);
            let bytes = expected.check(engine.global(name))?;
            let global = object.global_index(name).map(|index| &object.globals[index]);
            let global =
                global.or_else(|| object.globals.iter().find(|global| global.name == *name));
            if let Some(global) = global {
                self.value(expected, name, &object.global_layout(global), &bytes)?;
            }
        }
        Ok(())
    }

    fn entry(&mut self, entry: &Node, map: &Map) -> Result<()> {
        let what = format!("{}[{}]", map.name(), entry.key);
        match lookup(entry, entry.map_key()?, map)? {
            Some((value, at)) => {
                let known = self.failures.len();
                self.value(entry, &what, &map.types().value, &value)?;
                self.failures[known..].iter_mut().for_each(|failure| failure.message += &at);
            }
            None => self.fail(entry, &what, entry.text(), "no entry"),
        }
        Ok(())
    }

    fn items(&mut self, list: &Node, expected: &[Node], map: &Map) -> Result<()> {
        let found = list.check(map.items())?;
        let is_samples = map.class() == xdplane_abi::map_type::Class::Samples;
        let mut differs = found.len() != expected.len();
        for (expected, found) in expected.iter().zip(&found).filter(|_| is_samples) {
            differs |= expected.check(map.parse_value(&expected.text()))? != *found;
        }
        if differs {
            let found: Vec<_> = found.iter().take(20).map(|item| map.value_text(item)).collect();
            self.fail(list, map.name(), list.text(), format!("[{}]", found.join(", ")));
        }
        if differs || is_samples {
            return Ok(());
        }
        (0..).zip(expected.iter().zip(found)).try_for_each(|(index, (expected, found))| {
            self.value(expected, &format!("{}[{index}]", map.name()), &map.types().value, &found)
        })
    }

    /// A table checks the fields that it names, and anything else the whole value.
    fn value(&mut self, expected: &Node, what: &str, layout: &Layout, found: &[u8]) -> Result<()> {
        let parts = match expected.is_table() {
            true => expected.leaves(),
            false => vec![(String::new(), expected)],
        };
        for (path, node) in parts {
            let unless_same = |text: &str| {
                let shown = layout.compare(&path, text, found);
                shown.map_err(|problem| node.error(format!("{what}: {problem}")))
            };
            // For a string, "> 0" is a value like any other.
            let shown = match (unless_same(&node.text()), Comparison::of(node)) {
                (Err(_), Some(comparison)) if comparison.holds(node, unless_same)? => None,
                (Err(_), Some(_)) => {
                    layout.find(&path).ok().map(|part| [node.text(), layout.part_text(part, found)])
                }
                (shown, _) => shown?,
            };
            if let Some([expected, found]) = shown {
                let dot = if path.is_empty() { "" } else { "." };
                self.fail(node, &format!("{what}{dot}{path}"), expected, found);
            }
        }
        Ok(())
    }

    pub fn events(&mut self, list: &Node, engine: &Engine, totals: &Totals) -> Result<()> {
        let mut format = EventFormat::new(engine);
        for scope in self.scopes.into_iter().rev() {
            for named in scope.table("event_type")? {
                format = named.check(format.record_type(&named.key, named.string()?))?;
            }
        }
        let (expected, found) = (list.items(), &totals.events);
        if let Some(text) = expected.iter().find_map(|event| event.get("text"))
            && engine.backend() == Backend::Kernel
        {
            let problem = "the kernel keeps printed text to itself; give the test \
                           `backends = [\"jit\", \"interp\"]`";
            return Err(text.error(problem));
        }
        if expected.len() != totals.event_count {
            let shown = found.iter().take(5).map(|event| format!("; {}", show(event, &format)));
            let found = format!("{}{}", totals.event_count, shown.collect::<String>());
            self.fail(list, "events", expected.len(), found);
            return Ok(());
        }
        (1..).zip(expected.iter().zip(found)).try_for_each(|(number, (expected, found))| {
            self.event(expected, &format!("event {number}"), found, &format)
        })
    }

    fn event(
        &mut self,
        expected: &Node,
        what: &str,
        found: &Event,
        format: &EventFormat,
    ) -> Result<()> {
        for part in expected.entries()? {
            let (data, layout) = (found.data(), format.layout(found));
            let is_same = match (part.key.as_str(), layout) {
                ("map", _) => found.map() == Some(part.string()?),
                ("data", _) => build::bytes(part)? == data,
                ("text", _) => {
                    found.map().is_none()
                        && part.string()?.as_bytes().trim_ascii() == data.trim_ascii()
                }
                (_, Some(layout)) if data.len() >= layout.size() => {
                    self.value(part, what, layout, &data[..layout.size()])?;
                    true
                }
                (_, None) if let Some(map) = found.map() => return Err(needs_type(part, map)),
                _ => false,
            };
            if !is_same {
                self.fail(part, what, format!("{} {}", part.key, part.text()), show(found, format));
            }
        }
        Ok(())
    }
}

fn needs_type(node: &Node, map: &str) -> Error {
    node.error(format!("the records of `{map}` have no type; add event_type.{map} = \"STRUCT\""))
}

/// The value, and for a trie words that say which prefix has it.
fn lookup(node: &Node, key: &str, map: &Map) -> Result<Option<(Vec<u8>, String)>> {
    let key = node.check(map.parse_key(key))?;
    let matched = node.check(map.matched_prefix(&key))?.filter(|prefix| *prefix != key);
    let at = matched.map(|prefix| format!(" at {}", map.key_text(prefix))).unwrap_or_default();
    Ok(node.check(map.get(key))?.map(|value| (value, at)))
}

fn show(event: &Event, format: &EventFormat) -> String {
    let (Some(map), data) = (event.map(), event.data()) else {
        return format!("text {:?}", String::from_utf8_lossy(event.data()));
    };
    let decoded =
        format.layout(event).and_then(|layout| Some(layout.text(data.get(..layout.size())?)));
    format!("{map} {}", decoded.unwrap_or_else(|| short_hex(data)))
}
