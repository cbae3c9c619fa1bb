//! What the metrics add to a status: how full each map is, the values in chosen maps, and the time
//! that the kernel has spent in each program.

use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};
use xdplane_abi::map_type::Class;
use xdplane_kernel::ProgramHandle;

use crate::Map;
use crate::attach::HookProgram;

/// Which maps' entries to export.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct MapSelection {
    pub names: Vec<String>,
    /// The most series for each map.
    pub limit: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MapUsage {
    pub name: String,
    pub max_entries: u32,
    /// `None` for an array, which is always full, and where Linux does not tell.
    pub entries: Option<u64>,
    /// Present if it was selected.
    pub exported: Option<Exported>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Exported {
    pub series: Vec<Series>,
    /// The entries that were left out for the limit.
    pub omitted: u64,
}

/// One number in the value of an entry.
#[derive(Clone, Serialize, Deserialize)]
pub struct Series {
    /// The path and the text of each field of the key. The path of a whole key is empty.
    pub key: Vec<(String, String)>,
    /// The number's path in the value.
    pub field: String,
    pub value: Number,
}

/// What the kernel has counted for the program on a hook, while it was keeping statistics.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunTime {
    pub hook: String,
    pub runs: u64,
    pub nanoseconds: u64,
}

impl RunTime {
    /// `None` if nothing has been counted.
    pub(crate) fn of(hook: impl ToString, program: u32) -> Option<Self> {
        let info = ProgramHandle::by_id(program).ok()?.info().ok().filter(|info| info.runs > 0)?;
        let nanoseconds = info.run_time.as_nanos() as u64;
        Some(Self { hook: hook.to_string(), runs: info.runs, nanoseconds })
    }

    /// Linux charges a tail call to its caller, which for xdplane's filter is the trampoline.
    pub(crate) fn all(programs: &[HookProgram]) -> Vec<Self> {
        let first = |it: &HookProgram| it.filter.as_ref().and_then(|it| it.program).or(it.id());
        programs.iter().filter_map(|it| Self::of(it.hook(), first(it)?)).collect()
    }
}

impl MapSelection {
    /// Whether `name` is the map's, with or without its program's.
    pub fn is_name_of(name: &str, map: &str) -> bool {
        map == name || map.rsplit(':').next() == Some(name)
    }

    /// Whether a map has entries that could be exported.
    pub fn can_export(map: &Map) -> bool {
        matches!(map.class(), Class::Array | Class::Keyed) && map.kind().properties().readable
    }

    /// Reads the maps. In the kernel that means reading every entry.
    pub(crate) fn measure(&self, maps: &[Map]) -> Vec<MapUsage> {
        let usage = |map: &Map| {
            let is_selected = self.names.iter().any(|name| Self::is_name_of(name, map.name()));
            let exported =
                (is_selected && Self::can_export(map)).then(|| self.export(map)).flatten();
            let (name, entries) = (map.name().into(), count(map));
            (entries.is_some() || exported.is_some()).then(|| MapUsage {
                name,
                max_entries: map.max_entries(),
                entries,
                exported,
            })
        };
        maps.iter().filter_map(usage).collect()
    }

    /// Entries come in the order of their keys, so the same ones are left out each time.
    fn export(&self, map: &Map) -> Option<Exported> {
        let (mut all, mut is_full) = (Exported::default(), false);
        let read = map.for_each(|key, copies| {
            let own = if is_full { Vec::new() } else { series(map, key, copies) };
            is_full |= all.series.len() + own.len() > self.limit;
            if is_full { all.omitted += 1 } else { all.series.extend(own) }
        });
        read.ok().map(|()| all)
    }
}

fn count(map: &Map) -> Option<u64> {
    let mut count = 0;
    match (map.class(), map.store.vm()) {
        _ if map.kind().is_storage() => None,
        (Class::Keyed, Some(own)) if map.kind().holds_data() => Some(own.len()),
        (Class::Keyed, _) => map.store.for_each(|_, _| count += 1).ok().map(|()| count),
        (Class::Programs | Class::Maps, _) => Some(map.keys().ok()?.len() as u64),
        (Class::Sequence, Some(own)) => Some(own.len()),
        _ => None,
    }
}

fn series(map: &Map, key: &[u8], copies: &[u8]) -> Vec<Series> {
    let parse = |json: String| serde_json::from_str(&json).unwrap_or_default();
    let (mut labels, mut numbers) = (Vec::new(), Vec::new());
    leaves(parse(map.key_json(key)), String::new(), &mut labels);
    leaves(parse(map.value_json(copies)), String::new(), &mut numbers);
    let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let key = Vec::from_iter(labels.into_iter().map(|(path, value)| (path, text(value))));
    let number = |(field, value)| {
        let value = match value {
            Value::Number(number) => number,
            Value::Bool(flag) => u8::from(flag).into(),
            _ => return None,
        };
        Some(Series { key: key.clone(), field, value })
    };
    numbers.into_iter().filter_map(number).collect()
}

/// Adds each scalar in a value, with a path such as `ports.0`.
fn leaves(value: Value, path: String, found: &mut Vec<(String, Value)>) {
    let parts: Vec<_> = match value {
        Value::Object(members) => members.into_iter().collect(),
        Value::Array(items) => (0..).map(|at: usize| at.to_string()).zip(items).collect(),
        scalar => return found.push((path, scalar)),
    };
    for (name, part) in parts {
        leaves(part, if path.is_empty() { name } else { format!("{path}.{name}") }, found);
    }
}
