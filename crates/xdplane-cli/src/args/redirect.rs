//! The options that fill devmaps and cpumaps.

use anyhow::{Context, Result};
use clap::Args;
use serde::{Deserialize, Serialize};
use xdplane::Engine;

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RedirectArgs {
    /// Put an interface into a devmap. KEY is a number, or an interface name that stands for its
    /// index. FUNCTION runs on each packet before it is sent (repeatable)
    #[arg(long, value_name = "MAP:KEY=IFACE[:FUNCTION]", value_parser = devmap_entry)]
    devmap: Vec<(Entry, String)>,

    /// Put a CPU (in the engine, a worker) into a cpumap. FUNCTION runs on that CPU (repeatable)
    #[arg(long, value_name = "MAP:CPU[=FUNCTION]", value_parser = cpumap_entry)]
    cpumap: Vec<Entry>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    map: String,
    key: u32,
    function: Option<String>,
}

impl Entry {
    fn parse(place: &str, function: Option<&str>) -> Option<Self> {
        let (map, key) = place.rsplit_once(':')?;
        Some(Self { map: map.into(), key: key.parse().ok()?, function: function.map(Into::into) })
    }
}

fn index_of(interface: &str) -> Result<u32> {
    #[cfg(target_os = "linux")]
    return Ok(xdplane::attach::Interface::named(interface)?.index());
    #[cfg(not(target_os = "linux"))]
    anyhow::bail!("{interface}: interfaces need Linux; give a number")
}

fn split(text: &str, at: char) -> (&str, Option<&str>) {
    text.split_once(at).map_or((text, None), |(first, rest)| (first, Some(rest)))
}

fn devmap_entry(text: &str) -> Result<(Entry, String), String> {
    let entry = text.split_once('=').and_then(|(place, target)| {
        let (interface, function) = split(target, ':');
        let by_name = || {
            let (map, name) = place.rsplit_once(':')?;
            let key = index_of(name).ok()?;
            Some(Entry { map: map.into(), key, function: function.map(Into::into) })
        };
        Some((Entry::parse(place, function).or_else(by_name)?, interface.into()))
    });
    entry.ok_or_else(|| {
        "give a devmap, a key and an interface, as in ports:0=eth1 or peers:eth0=eth1".into()
    })
}

fn cpumap_entry(text: &str) -> Result<Entry, String> {
    let (place, function) = split(text, '=');
    Entry::parse(place, function).ok_or_else(|| "give a cpumap and a CPU, as in cpus:1".into())
}

impl RedirectArgs {
    /// How many workers the cpumap entries need.
    pub fn workers(&self) -> usize {
        self.cpumap.iter().map(|entry| entry.key as usize + 1).max().unwrap_or(1)
    }

    /// Each with its map, its key and what it leads to.
    pub fn entries(&self) -> impl Iterator<Item = (&str, u32, String)> {
        let interfaces = self.devmap.iter().map(|(entry, interface)| (entry, interface.clone()));
        let cpus = self.cpumap.iter().map(|entry| (entry, format!("CPU {}", entry.key)));
        interfaces.chain(cpus).map(|(Entry { map, key, function }, target)| {
            let function = function.as_ref().map(|name| format!(", with `{name}`"));
            (&**map, *key, target + &function.unwrap_or_default())
        })
    }

    pub fn apply(&self, engine: &mut Engine) -> Result<()> {
        for (Entry { map, key, function }, interface) in &self.devmap {
            // A replay has no interfaces, so there a number stands for one.
            let index = index_of(interface);
            let index = index.or_else(|error| interface.parse().map_err(|_| error));
            let done = index.and_then(|index| {
                Ok(engine.insert_interface(map, *key, index, function.as_deref())?)
            });
            done.with_context(|| format!("--devmap {map}:{key}={interface}"))?;
        }
        self.cpumap.iter().try_for_each(|Entry { map, key, function }| {
            let done = engine.insert_cpu(map, *key, function.as_deref());
            done.with_context(|| format!("--cpumap {map}:{key}"))
        })
    }
}
