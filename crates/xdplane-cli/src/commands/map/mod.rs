//! `xdplane map`

mod show;

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use xdplane::attach::{PinDir, PinnedFilter};
use xdplane::unstable::map_type::{Class, TargetKind};
use xdplane::unstable::type_of;
use xdplane::{List, LoadMode, Map};

use crate::args::{MapArgs, MapOperation, MapRequest, note_other_boot};
use crate::commands::attach::{cgroup_programs, change};
use crate::commands::found::{self, Found};
use crate::commands::remote::{self, Command};
use crate::load::input::Stream;
use crate::process::{Exit, console, signals};

type Find<'a> = &'a dyn Fn(&str) -> xdplane::Result<Map>;

/// The maps of the programs on one target.
pub struct Maps<'a> {
    pub all: Vec<Map>,
    pub find: Find<'a>,
    /// The maps that no program uses any more.
    pub kept: Vec<Map>,
    /// The host's boot time, if the programs read a clock that counts from it.
    pub boot_time: Option<SystemTime>,
    pub are_in_kernel: bool,
    /// Prepares the interfaces in the devmaps for redirects, along with those about to be added.
    pub open_outputs: &'a dyn Fn(Vec<u32>) -> xdplane::Result<()>,
}

pub fn map(args: &MapArgs) -> Result<Exit> {
    let file = match &args.request.operation {
        MapOperation::Load { file, .. } if file == Path::new("-") => Some(Stream::stdin()),
        MapOperation::Load { file, .. } => Some(Stream::open(file)?),
        _ => None,
    };
    // Neither a run nor other commands should wait for a slow pipe.
    file.iter().try_for_each(Stream::wait)?;
    match found::find(&args.target)? {
        Found::Run(run) => {
            let file = file.map(Stream::into_input).transpose()?;
            remote::execute(run, Command::Map(args.request.clone()), &Vec::from_iter(file))
        }
        Found::Foreign(programs) => {
            let (all, kept, boot_time) = (programs.maps(), Vec::new(), programs.boot_time());
            let (find, open_outputs) = (&|name: &str| programs.map(name), &|_| Ok(()));
            let maps = Maps { all, find, kept, boot_time, are_in_kernel: true, open_outputs };
            execute(&args.request, &maps, file.as_ref())
        }
        Found::Pinned(pins, pinned) => {
            let (all, kept, boot_time) = (pinned.maps(), pinned.kept_maps(), pinned.boot_time());
            let (find, open_outputs) =
                (&|name: &str| pinned.map(name), &|next| pinned.open_outputs(next));
            let maps = Maps { all, find, kept, boot_time, are_in_kernel: true, open_outputs };
            on_pinned(args, pins, &maps, file)
        }
        Found::Filters(pins, _, filters) => {
            let all = cgroup_programs::maps(&filters);
            let mut kept = Vec::from_iter(filters.iter().flat_map(PinnedFilter::kept_maps));
            kept.sort_by(|a, b| a.name().cmp(b.name()));
            kept.dedup_by(|a, b| a.name() == b.name());
            let is_only_kept = |name: &&str| {
                kept.iter().any(|map| map.name() == *name)
                    && filters.iter().all(|it| it.map(name).is_err())
            };
            let filter = match args.request.operation.map().filter(|name| !is_only_kept(name)) {
                Some(name) => cgroup_programs::owner_of(name, &filters)?,
                None => &filters[0],
            };
            let (find, boot_time) = (&|name: &str| filter.map(name), filter.boot_time());
            let open_outputs = &|_| Ok(());
            let maps = Maps { all, find, kept, boot_time, are_in_kernel: true, open_outputs };
            on_pinned(args, pins, &maps, file)
        }
    }
}

fn on_pinned(args: &MapArgs, pins: PinDir, maps: &Maps<'_>, file: Option<Stream>) -> Result<Exit> {
    change::with_pins(move || {
        let _until_done = pins;
        execute(&args.request, maps, file.as_ref())
    })
}

pub fn execute(request: &MapRequest, maps: &Maps<'_>, file: Option<&Stream>) -> Result<Exit> {
    let Some(name) = request.operation.changed_map() else {
        return operate(request, maps, file);
    };
    let has_outputs = is_devmap(&find(maps, name, &request.map_type)?);
    let done = operate(request, maps, file);
    let followed = has_outputs.then(|| (maps.open_outputs)(Vec::new())).transpose();
    done.and_then(|status| Ok(followed.map(|_| status)?))
}

fn is_devmap(map: &Map) -> bool {
    type_of(map).targets() == Some(TargetKind::Interface)
}

/// An interface that is unfit for a devmap is refused before any packet is sent there.
fn open_outputs<'a>(
    maps: &Maps<'_>,
    map: &Map,
    values: impl Iterator<Item = &'a [u8]>,
) -> Result<()> {
    let next = values.filter_map(|value| Some(u32::from_ne_bytes(*value.first_chunk()?)));
    if is_devmap(map) { Ok((maps.open_outputs)(next.collect())?) } else { Ok(()) }
}

fn operate(request: &MapRequest, maps: &Maps<'_>, file: Option<&Stream>) -> Result<Exit> {
    let (json, find) = (request.json, |name| find(maps, name, &request.map_type));
    match &request.operation {
        MapOperation::List => show::list(&maps.all, &maps.kept, json)?,
        MapOperation::Dump { name } => dump(&find(name)?, maps, json)?,
        MapOperation::Get { name, key } => return get(&find(name)?, key, json),
        MapOperation::Set { name, key, value } => {
            let map = changeable(find(name)?)?;
            let next = value.as_ref().and_then(|value| map.parse_value(value).ok());
            open_outputs(maps, &map, next.as_deref().into_iter())?;
            let done = set(&map, key, value.as_deref())?;
            show::change(&map, &done, [("stored", 1), ("removed", 0)], json)?;
        }
        MapOperation::Delete { name, key } => return delete(&changeable(find(name)?)?, key, json),
        MapOperation::Load { name, map_field, replace, allow_empty, .. } => {
            let list = file.context("the request lacks its file")?.list()?;
            let own = format!("{name}=");
            let fields = map_field.iter().map(|field| field.strip_prefix(&own).unwrap_or(field));
            let (map, mode) = (
                changeable(find(name)?)?,
                if *replace { LoadMode::Replace } else { LoadMode::Merge },
            );
            let update = map.prepare([fields.fold(list, List::field)], mode)?;
            ensure!(
                !*replace || *allow_empty || !update.is_empty(),
                "the list has no entries, so --replace would empty `{name}`; if that is meant, \
                 add --allow-empty"
            );
            open_outputs(maps, &map, update.values())?;
            let done = signals::uninterrupted(|| update.apply())??;
            console::notes(done.notes());
            note_other_boot(name, &done, maps.boot_time);
            let counts = [("stored", done.entries()), ("removed", done.removed())];
            show::change(&map, &change::describe(&done), counts, json)?;
        }
    }
    Ok(Exit::Done)
}

fn find(maps: &Maps<'_>, name: &str, types: &[(String, String)]) -> Result<Map> {
    let kept = || maps.kept.iter().find(|map| map.name() == name).cloned();
    let map = (maps.find)(name).or_else(|error| kept().ok_or(error))?;
    match type_of(&map).class() {
        Class::Events => {
            bail!("map `{name}` carries events, and has no entries; `xdplane events` follows it")
        }
        Class::Programs => {
            bail!("map `{name}` holds programs; `xdplane replace --tail-call` changes it")
        }
        Class::Maps => {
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

fn dump(map: &Map, maps: &Maps<'_>, json: bool) -> Result<()> {
    if map.key_size() > 0 {
        // A value under four bytes cannot hold a timestamp.
        return show::entries(map, maps.boot_time.filter(|_| map.value_size() >= 4), json);
    }
    let name = map.name();
    ensure!(
        type_of(map).class() != Class::Set,
        "map `{name}` is a Bloom filter, and has no entries"
    );
    ensure!(
        !maps.are_in_kernel || type_of(map).class() == Class::Samples,
        "map `{name}`: Linux shows its items only by taking them from the program"
    );
    show::items(map, &map.items()?, json)
}

fn get(map: &Map, key: &str, json: bool) -> Result<Exit> {
    let key = parse_key(map, key)?;
    let copies = map.get_all(&key)?.map(|copies| copies.concat());
    show::value(map, &key, copies.as_deref(), json)?;
    Ok(if copies.is_some() { Exit::Done } else { missing(map, &key) })
}

/// Returns a description of the change.
fn set(map: &Map, key: &str, value: Option<&str>) -> Result<String> {
    if map.key_size() == 0 {
        ensure!(value.is_none(), "map `{}` has no keys; give only the value to add", map.name());
        let value = map.parse_value(key)?;
        map.push(&value)?;
        return Ok(format!("added {}", map.value_text(value)));
    }
    let key = map.parse_key(key)?;
    let text = || Ok::<_, xdplane::Error>(map.get(&key)?.map(|value| map.value_text(value)));
    // In a trie, a lookup would return any prefix that contains the key.
    let was = if type_of(map).has_prefix_keys() { None } else { text().ok().flatten() };
    map.set_fields(&key, value.unwrap_or_default())?;
    let was = was.map(|was| format!(", from {was}")).unwrap_or_default();
    Ok(format!("set {} to {}{was}", map.key_text(&key), text().ok().flatten().unwrap_or_default()))
}

fn delete(map: &Map, key: &str, json: bool) -> Result<Exit> {
    let key = parse_key(map, key)?;
    let is_array = type_of(map).is_array();
    ensure!(!is_array, "map `{}` is an array, whose entries stay; set it to 0", map.name());
    let was_there = map.remove(&key)?;
    if json || was_there {
        let done = format!("removed {}", map.key_text(&key));
        show::change(map, &done, [("stored", 0), ("removed", was_there.into())], json)?;
    }
    Ok(if was_there { Exit::Done } else { missing(map, &key) })
}

fn parse_key(map: &Map, text: &str) -> Result<Vec<u8>> {
    ensure!(map.key_size() > 0, "map `{}` is a {}, and has no keys", map.name(), map.type_name());
    Ok(map.parse_key(text)?)
}

fn missing(map: &Map, key: &[u8]) -> Exit {
    console::say(console::escape(&format!(
        "map `{}` has no key {}",
        map.name(),
        map.key_text(key)
    )));
    Exit::Finding
}
