//! Follows the events of programs that run on every CPU.

use std::collections::BTreeMap;
use std::time::Duration;

use xdplane_abi::map_type::{Class, Operation};

use super::perf::PerfRing;
use super::ring::Ring;
use super::{Channel, Event, Events};
use crate::{Errno, Error, Map, Result, sys};

/// Reads ring buffers and perf event arrays. Each can have only one reader at a time.
#[derive(Debug, Default)]
pub struct Listener {
    /// Its channels are keyed by map id.
    events: Events,
    maps: BTreeMap<usize, Map>,
}

impl Listener {
    /// Listens to those of the maps that carry events, and no longer to any other.
    pub fn listen(&mut self, maps: &[Map]) -> Result<()> {
        let mut wanted = BTreeMap::new();
        for map in maps.iter().filter(|map| map.kind().class() == Class::Events) {
            let id = map.id()? as usize;
            if !self.maps.contains_key(&id) {
                self.events.channels.extend(channels(map)?.into_iter().map(|it| (id, it)));
                self.maps.insert(id, map.clone());
            }
            wanted.insert(id, map);
        }
        self.events.records.spans.clear();
        self.events.channels.retain(|(id, _)| wanted.contains_key(id));
        self.maps.retain(|id, _| wanted.contains_key(id));
        Ok(())
    }

    /// Sleeps until there may be events, or the time is up.
    pub fn wait(&self, limit: Duration) {
        let files = self.events.channels.iter().map(|(id, channel)| match channel {
            Channel::Ring(_) => self.maps[id].raw().fd(),
            Channel::Perf(ring) => &ring.event,
        });
        sys::wait_readable(files, limit);
    }

    /// Takes the events that have come, each with its map.
    pub fn drain(&mut self) -> impl Iterator<Item = (&Map, Event<'_>)> {
        self.events.drain();
        self.events.iter().map(|event| (&self.maps[&event.map], event))
    }
}

fn channels(map: &Map) -> Result<Vec<Channel>> {
    if map.kind().allows(Operation::Ring) {
        return Ok(vec![Channel::Ring(Ring::open(map)?)]);
    }
    let cpus = sys::possible_cpus().map_err(|errno| Error::system("list the CPUs", errno))?;
    let rings = cpus.iter().map(|&cpu| PerfRing::open(map, cpu, &[cpu]));
    let is_offline = |error: &Error| error.errno() == Some(Errno::ENODEV);
    let online = rings.filter(|ring| !ring.as_ref().is_err_and(is_offline));
    online.map(|ring| ring.map(Channel::Perf)).collect()
}
