//! What `map` prints.

use std::time::SystemTime;

use anyhow::Result;
use serde_json::{Value, json};
use xdplane::Map;
use xdplane::unstable::type_of;

use crate::format::Table;
use crate::format::numbers::grouped;
use crate::process::console::{self, escape, json_text};

const FORMAT: u32 = 1;

pub fn list(used: &[Map], kept: &[Map], json: bool) -> Result<()> {
    let maps = used.iter().map(|map| (map, false)).chain(kept.iter().map(|map| (map, true)));
    if json {
        let describe = |(map, is_kept): (&Map, bool)| {
            let mut object = json!({
                "name": map.name(),
                "type": map.type_name(),
                "key_size": map.key_size(),
                "value_size": map.value_size(),
                "max_entries": map.max_entries(),
            });
            if is_kept {
                object["kept"] = true.into();
            }
            object
        };
        let maps: Value = maps.map(describe).collect();
        return console::print_json(&json!({ "format": FORMAT, "maps": maps }));
    }
    let row = |(map, is_kept): (&Map, bool)| {
        let name = map.name().to_owned() + if is_kept { " (kept)" } else { "" };
        let sizes = [map.key_size() as u64, map.value_size() as u64, map.max_entries().into()];
        [&[name, map.type_name()][..], &sizes.map(grouped)].concat()
    };
    let heading = ["Map", "Type", "Key bytes", "Value bytes", "Max entries"];
    let table = Table::new(heading, maps.map(row)).render();
    console::print(&(table.unwrap_or_else(|| "The programs have no maps.".into()) + "\n"))
}

pub fn entries(map: &Map, boot_time: Option<SystemTime>, json: bool) -> Result<()> {
    let (mut all, mut may_have_times) = (Vec::new(), false);
    map.for_each(|key, copies| {
        // The values of a plain list are all 1.
        may_have_times |= copies.iter().map(|&byte| u64::from(byte)).sum::<u64>() > 1;
        let line = || format!("{} {}", map.key_text(key), map.value_text(copies));
        all.push(match per_cpu(map, copies) {
            _ if json => format!("{{{}}}", members(map, key, Some(copies))),
            Some(each) => format!("{} per_cpu={each}", line()),
            None => line(),
        });
    })?;
    let boot_time = boot_time.filter(|_| may_have_times).map(humantime::format_rfc3339_micros);
    match boot_time {
        Some(time) if json => {
            object(map, &format!("\"boot_time\":\"{time}\",\"entries\":[{}]", all.join(",")))
        }
        Some(time) => console::print(&format!("# boot-time {time}\n"))
            .and_then(|()| many(map, "", &all, json)),
        None => many(map, "entries", &all, json),
    }
}

/// Each copy of a value, if there are several.
fn per_cpu(map: &Map, copies: &[u8]) -> Option<String> {
    let each =
        || copies.chunks(map.value_size()).map(|one| map.value_text(one)).collect::<Vec<_>>();
    (copies.len() > map.value_size()).then(|| format!("[{}]", each().join(", ")))
}

pub fn items(map: &Map, items: &[Vec<u8>], json: bool) -> Result<()> {
    let show = |item| if json { map.value_json(item) } else { map.value_text(item) };
    many(map, "items", &items.iter().map(show).collect::<Vec<_>>(), json)
}

/// A trie's matching prefix and a total's parts go to standard error, so that the output is just the value.
pub fn value(map: &Map, key: &[u8], copies: Option<&[u8]>, json: bool) -> Result<()> {
    let matched = copies.map_or(Ok(None), |_| map.matched_prefix(key))?;
    if json {
        let matched = matched.map(|prefix| format!(",\"matched\":{}", map.key_json(prefix)));
        return object(map, &(members(map, key, copies) + &matched.unwrap_or_default()));
    }
    if let Some(prefix) = matched {
        console::say(escape(&format!("matched {}", map.key_text(prefix))));
    }
    if let Some(each) = copies.and_then(|copies| per_cpu(map, copies)) {
        console::say(escape(&format!("the total of each CPU's: {each}")));
    }
    copies.map_or(Ok(()), |copies| console::print(&(escape(&map.value_text(copies)) + "\n")))
}

pub fn change(map: &Map, done: &str, counts: [(&str, usize); 2], json: bool) -> Result<()> {
    if json {
        return object(map, &counts.map(|(what, count)| format!("\"{what}\":{count}")).join(","));
    }
    console::say(escape(&format!("{}: {done}", map.name())));
    Ok(())
}

fn many(map: &Map, what: &str, all: &[String], json: bool) -> Result<()> {
    match json {
        true => object(map, &format!("\"{what}\":[{}]", all.join(","))),
        false => console::print(&all.iter().map(|line| escape(line) + "\n").collect::<String>()),
    }
}

/// The value of a per-CPU map is the total, and its copies follow.
fn members(map: &Map, key: &[u8], copies: Option<&[u8]>) -> String {
    let value = copies.map_or_else(|| "null".into(), |copies| map.value_json(copies));
    let mut members = format!("\"key\":{},\"value\":{value}", map.key_json(key));
    if let Some(copies) = copies.filter(|_| type_of(map).is_per_cpu()) {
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
