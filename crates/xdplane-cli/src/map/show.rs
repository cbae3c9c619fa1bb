//! What `map` prints.

use anyhow::Result;
use serde_json::{Value, json};
use xdplane::Map;

use crate::console::{self, harmless, json_text};
use crate::numbers::grouped;
use crate::summary::Table;

const FORMAT: u32 = 1;

pub fn list(maps: &[Map], json: bool) -> Result<()> {
    if json {
        let describe = |map: &Map| {
            json!({
                "name": map.name(),
                "type": map.type_name(),
                "key_size": map.key_size(),
                "value_size": map.value_size(),
                "max_entries": map.max_entries(),
            })
        };
        let maps: Value = maps.iter().map(describe).collect();
        return console::print(&(console::json(&json!({ "format": FORMAT, "maps": maps })) + "\n"));
    }
    let row = |map: &Map| {
        let sizes = [map.key_size() as u64, map.value_size() as u64, map.max_entries().into()];
        [&[harmless(map.name()), map.type_name()][..], &sizes.map(grouped)].concat()
    };
    let heading = ["Map", "Type", "Key bytes", "Value bytes", "Max entries"];
    let table = Table::new(heading, maps.iter().map(row)).render();
    console::print(&(table.unwrap_or_else(|| "The programs have no maps.".into()) + "\n"))
}

pub fn entries(map: &Map, json: bool) -> Result<()> {
    let mut all = Vec::new();
    map.for_each(|key, copies| {
        all.push(match json {
            true => format!("{{{}}}", members(map, key, Some(copies))),
            false => format!("{} {}", map.key_text(key), map.value_text(copies)),
        });
    })?;
    many(map, "entries", &all, json)
}

pub fn items(map: &Map, items: &[Vec<u8>], json: bool) -> Result<()> {
    let show = |item| if json { map.value_json(item) } else { map.value_text(item) };
    many(map, "items", &items.iter().map(show).collect::<Vec<_>>(), json)
}

/// The prefix that matched in a trie goes to standard error, so that the output is just the value.
pub fn value(map: &Map, key: &[u8], copies: Option<&[u8]>, json: bool) -> Result<()> {
    let matched = copies.map_or(Ok(None), |_| map.matched_prefix(key))?;
    if json {
        let matched = matched.map(|prefix| format!(",\"matched\":{}", map.key_json(prefix)));
        return object(map, &(members(map, key, copies) + &matched.unwrap_or_default()));
    }
    if let Some(prefix) = matched {
        console::say(harmless(&format!("matched {}", map.key_text(prefix))));
    }
    copies.map_or(Ok(()), |copies| console::print(&(harmless(&map.value_text(copies)) + "\n")))
}

/// Without `json` a change is made in silence.
pub fn change(map: &Map, counts: [(&str, usize); 2], json: bool) -> Result<()> {
    let counts = counts.map(|(what, count)| format!("\"{what}\":{count}"));
    if json { object(map, &counts.join(",")) } else { Ok(()) }
}

fn many(map: &Map, what: &str, all: &[String], json: bool) -> Result<()> {
    match json {
        true => object(map, &format!("\"{what}\":[{}]", all.join(","))),
        false => console::print(&all.iter().map(|line| harmless(line) + "\n").collect::<String>()),
    }
}

/// The value of a per-CPU map is the total, and its copies follow.
fn members(map: &Map, key: &[u8], copies: Option<&[u8]>) -> String {
    let value = copies.map_or_else(|| "null".into(), |copies| map.value_json(copies));
    let mut members = format!("\"key\":{},\"value\":{value}", map.key_json(key));
    if let Some(copies) = copies.filter(|_| map.type_name().contains("percpu")) {
        let each: Vec<_> = copies.chunks(map.value_size()).map(|one| map.value_json(one)).collect();
        members += &format!(",\"per_cpu\":[{}]", each.join(","));
    }
    members
}

fn object(map: &Map, members: &str) -> Result<()> {
    let name = Value::from(map.name());
    console::print(
        &(json_text(&format!("{{\"format\":{FORMAT},\"map\":{name},{members}}}")) + "\n"),
    )
}
