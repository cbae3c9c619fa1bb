//! The table of connections. An entry that has expired stays until its place is needed, and no lookup
//! finds it.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{Connection, Entry, Expiry, Tuple, Zone};

/// Linux's `nf_conntrack_max` on a host with more than 4 GiB of memory.
const MOST_CONNECTIONS: usize = 1 << 18;
/// A full table is searched for expired entries at most once in this many nanoseconds.
const SWEEP_INTERVAL: u64 = 1_000_000_000;

/// An entry, which a program's reference keeps alive. Its lock is taken after the table's.
#[derive(Clone, Debug)]
pub(crate) struct Shared(Arc<Mutex<Entry>>);

impl Shared {
    pub(crate) fn new(entry: Entry) -> Self {
        Self(Arc::new(Mutex::new(entry)))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, Entry> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// A tuple, its zone's number, and its direction.
type Key = (Tuple, u16, usize);

#[derive(Debug, Default)]
struct Index {
    /// Each entry is here twice, with the number of tuples that were added before.
    entries: HashMap<Key, (u64, Shared)>,
    added: u64,
    next_sweep: u64,
}

/// The connections that the programs of an engine can look up.
#[derive(Debug)]
pub struct ConnectionTable {
    index: Mutex<Index>,
    /// How many connections the user has said that the host has, if that was said at all.
    given: Option<usize>,
    /// The time from which their timeouts count.
    start: AtomicU64,
}

/// An empty stand-in for the host's table.
impl Default for ConnectionTable {
    fn default() -> Self {
        Self { index: Mutex::default(), given: None, start: AtomicU64::new(u64::MAX) }
    }
}

impl ConnectionTable {
    /// The host's table. Each connection comes with the time that it has left at the first packet.
    pub fn new(connections: &[(Connection, Duration)]) -> Self {
        let table = Self { given: Some(connections.len()), ..Self::default() };
        for &(connection, timeout) in connections {
            let entry = Entry { connection, expiry: Expiry::AfterStart(timeout) };
            table.lock().add(&connection, &Shared::new(entry));
        }
        table
    }

    /// Makes the given timeouts count from `time`, unless they already count from an earlier one.
    pub fn start_at(&self, time: u64) {
        if time < self.start.load(Relaxed) {
            self.start.fetch_min(time, Relaxed);
        }
    }

    /// Whether it is the host's, and not a stand-in.
    pub fn is_known(&self) -> bool {
        self.given.is_some()
    }

    /// The `time` of a frame at which an entry in the table expires.
    pub(crate) fn expiry_of(&self, entry: &Entry) -> u64 {
        match entry.expiry {
            Expiry::At(time) => time,
            Expiry::AfterStart(timeout) => {
                self.start.load(Relaxed).saturating_add(timeout.as_nanos() as u64)
            }
            Expiry::Unconfirmed(_) => u64::MAX,
        }
    }

    /// The connection that has `tuple`, and in which direction.
    pub(crate) fn find(&self, tuple: Tuple, zone: Zone, now: u64) -> Option<(Shared, usize)> {
        let index = self.lock();
        (0..2).find_map(|direction| self.find_in(&index, (tuple, direction), zone, now))
    }

    /// Searches the zone that applies to one direction. If both directions of that zone have the tuple,
    /// as in a connection of a port to itself, Linux finds the one that was added last.
    fn find_in(
        &self,
        index: &Index,
        (tuple, direction): (Tuple, usize),
        zone: Zone,
        now: u64,
    ) -> Option<(Shared, usize)> {
        let id = zone.id_for(direction);
        (0..2)
            .filter(|&direction| zone.id_for(direction) == id)
            .filter_map(|direction| Some((index.entries.get(&(tuple, id, direction))?, direction)))
            .filter(|((_, entry), _)| self.expiry_of(&entry.lock()) > now)
            .max_by_key(|((order, _), _)| *order)
            .map(|((_, entry), direction)| (entry.clone(), direction))
    }

    /// Whether there is room for another connection.
    pub(crate) fn has_room(&self, now: u64) -> bool {
        let (index, most) = (&mut *self.lock(), MOST_CONNECTIONS + self.given.unwrap_or(0));
        if index.entries.len() / 2 >= most && now >= index.next_sweep {
            index.entries.retain(|_, (_, entry)| self.expiry_of(&entry.lock()) > now);
            index.next_sweep = now.saturating_add(SWEEP_INTERVAL);
        }
        index.entries.len() / 2 < most
    }

    /// Adds an entry, unless another connection has one of its tuples.
    pub(crate) fn insert(&self, entry: &Shared, now: u64) -> bool {
        let connection = entry.lock().connection;
        let index = &mut *self.lock();
        let is_free = |tuple| self.find_in(index, tuple, connection.zone, now).is_none();
        let fits = connection.tuples.into_iter().zip(0..).all(is_free);
        if fits {
            index.add(&connection, entry);
        }
        fits
    }

    /// Nothing here is left half changed by a panic.
    fn lock(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Index {
    fn add(&mut self, connection: &Connection, entry: &Shared) {
        for (direction, tuple) in connection.tuples.into_iter().enumerate() {
            let key = (tuple, connection.zone.id_for(direction), direction);
            self.entries.insert(key, (self.added, entry.clone()));
            self.added += 1;
        }
    }
}
