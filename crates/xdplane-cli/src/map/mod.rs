//! `xdplane map`

mod show;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use xdplane::attach::PinDir;
use xdplane::{List, Map};

use crate::args::{MapArgs, MapOperation, MapRequest, Target};
use crate::control::{self, Command};
use crate::input::Stream;
use crate::{Status, attach, console};

type Find<'a> = &'a dyn Fn(&str) -> xdplane::Result<Map>;

/// The maps of the programs on one target.
pub struct Maps<'a> {
    pub all: Vec<Map>,
    pub find: Find<'a>,
    pub are_in_kernel: bool,
}

pub fn map(args: &MapArgs) -> Result<Status> {
    let file = match &args.request.operation {
        MapOperation::Load { file, .. } if file == Path::new("-") => Some(Stream::stdin()),
        MapOperation::Load { file, .. } => Some(Stream::open(file)?),
        _ => None,
    };
    // Neither a run nor other commands should wait for a slow pipe.
    file.iter().try_for_each(Stream::wait)?;
    let pin_dir = args.target.pin_dir();
    match args.target.get()? {
        Target::Interface(interface) => {
            if let Some(run) = control::find(interface)? {
                let file = file.map(Stream::into_input).transpose()?;
                return run.ask(Command::Map(args.request.clone()), &Vec::from_iter(file));
            }
            let (pins, pinned) = attach::find(interface, pin_dir)?;
            on_pinned(args, pins, (pinned.maps(), &|name| pinned.map(name)), file)
        }
        Target::Cgroup(target) => {
            let (pins, _, filters) = attach::filters::find(target, pin_dir)?;
            let all = attach::filters::maps(&filters);
            let filter = match args.request.operation.map() {
                Some(name) => attach::filters::owner_of(name, &filters)?,
                None => &filters[0],
            };
            on_pinned(args, pins, (all, &|name| filter.map(name)), file)
        }
    }
}

/// Other commands wait for the work, and not for a slow reader of its output.
fn on_pinned(
    args: &MapArgs,
    pins: PinDir,
    (all, find): (Vec<Map>, Find<'_>),
    file: Option<Stream>,
) -> Result<Status> {
    let maps = Maps { all, find, are_in_kernel: true };
    let (status, output) = console::capture(|| execute(&args.request, &maps, file.as_ref()));
    drop(pins);
    output.show().and(status)
}

pub fn execute(request: &MapRequest, maps: &Maps<'_>, file: Option<&Stream>) -> Result<Status> {
    let (json, find) = (request.json, |name| find(maps, name, &request.map_type));
    match &request.operation {
        MapOperation::List => show::list(&maps.all, json)?,
        MapOperation::Dump { name } => dump(&find(name)?, maps.are_in_kernel, json)?,
        MapOperation::Get { name, key } => return get(&find(name)?, key, json),
        MapOperation::Set { name, key, value } => {
            let map = changeable(find(name)?)?;
            set(&map, key, value.as_deref())?;
            show::change(&map, [("stored", 1), ("removed", 0)], json)?;
        }
        MapOperation::Delete { name, key } => return delete(&changeable(find(name)?)?, key, json),
        MapOperation::Load { name, map_field, replace, .. } => {
            let list = file.context("the request lacks its file")?.list()?;
            let own = format!("{name}=");
            let fields = map_field.iter().map(|field| field.strip_prefix(&own).unwrap_or(field));
            load(&changeable(find(name)?)?, fields.fold(list, List::field), *replace, json)?;
        }
    }
    Ok(Status::Done)
}

fn find(maps: &Maps<'_>, name: &str, types: &[(String, String)]) -> Result<Map> {
    let map = (maps.find)(name)?;
    match map.type_name().as_str() {
        "ringbuf" | "perf_event_array" => {
            bail!("map `{name}` carries events, and has no entries; `xdplane events` follows it")
        }
        "prog_array" => {
            bail!("map `{name}` holds programs; `xdplane replace --tail-call` changes it")
        }
        "array_of_maps" | "hash_of_maps" => {
            bail!(
                "map `{name}` holds maps; name one of those, or fill one with \
                 `xdplane replace --map '{name}[KEY]=FILE'`"
            )
        }
        _ => {}
    }
    types.iter().try_fold(map, |map, (field, type_name)| {
        let option = || format!("--map-type {field}={type_name}");
        let part = field.strip_prefix(name).and_then(|rest| rest.strip_prefix('.'));
        let part = part.with_context(|| format!("{}: it should start with `{name}.`", option()))?;
        map.with_type(part, type_name).with_context(option)
    })
}

fn changeable(map: Map) -> Result<Map> {
    let name = map.name();
    ensure!(!map.is_constant(), "map `{name}` is constant; `xdplane replace --set` changes it");
    Ok(map)
}

fn dump(map: &Map, is_in_kernel: bool, json: bool) -> Result<()> {
    if map.key_size() > 0 {
        return show::entries(map, json);
    }
    let name = map.name();
    ensure!(
        map.type_name() != "bloom_filter",
        "map `{name}` is a Bloom filter, and has no entries"
    );
    ensure!(
        !is_in_kernel,
        "map `{name}`: Linux shows its items only by taking them from the program"
    );
    show::items(map, &map.items()?, json)
}

fn get(map: &Map, key: &str, json: bool) -> Result<Status> {
    let key = parse_key(map, key)?;
    let copies = map.get_all(&key)?.map(|copies| copies.concat());
    show::value(map, &key, copies.as_deref(), json)?;
    Ok(if copies.is_some() { Status::Done } else { missing(map, &key) })
}

fn set(map: &Map, key: &str, value: Option<&str>) -> Result<()> {
    if map.key_size() == 0 {
        ensure!(value.is_none(), "map `{}` has no keys; give only the value to add", map.name());
        return Ok(map.push(map.parse_value(key)?)?);
    }
    Ok(map.insert(map.parse_key(key)?, map.parse_value(value.unwrap_or_default())?)?)
}

fn delete(map: &Map, key: &str, json: bool) -> Result<Status> {
    let key = parse_key(map, key)?;
    let is_array = matches!(map.type_name().as_str(), "array" | "percpu_array");
    ensure!(!is_array, "map `{}` is an array, whose entries stay; set it to 0", map.name());
    let was_there = map.remove(&key)?;
    show::change(map, [("stored", 0), ("removed", was_there.into())], json)?;
    Ok(if was_there { Status::Done } else { missing(map, &key) })
}

fn load(map: &Map, list: List<'_>, replaces: bool, json: bool) -> Result<()> {
    let done = if replaces { map.replace_with_list(list)? } else { map.load_list(list)? };
    console::notes(done.notes());
    let (stored, removed) = (done.entries(), done.removed());
    if !json {
        let name = console::harmless(map.name());
        console::say(format_args!("{name}: {stored} stored, {removed} removed"));
    }
    show::change(map, [("stored", stored), ("removed", removed)], json)
}

fn parse_key(map: &Map, text: &str) -> Result<Vec<u8>> {
    ensure!(map.key_size() > 0, "map `{}` is a {}, and has no keys", map.name(), map.type_name());
    Ok(map.parse_key(text)?)
}

fn missing(map: &Map, key: &[u8]) -> Status {
    console::say(console::harmless(&format!(
        "map `{}` has no key {}",
        map.name(),
        map.key_text(key)
    )));
    Status::Finding
}
