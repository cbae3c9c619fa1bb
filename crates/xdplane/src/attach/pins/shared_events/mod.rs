//! Lets several processes follow one attachment's events.
//!
//! A ring has one reader, and so has a perf event array. So the reader that holds the locks on the
//! attachment's folders *leads*: it reads the maps, and relays each event to the others over a
//! local socket. When it ends, another takes the locks. Each reader does all this on a thread of
//! its own, so one whose output is blocked holds up no other.

mod relay;

use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use relay::{Follower, Relay};

use super::folder::PinFolder;
use super::lock::Lock;
use super::subscription::Subscription;
use crate::attach::Events;
use crate::attach::events::{Feed, MapReader};
use crate::engine::Installed;
use crate::{Error, ErrorKind, Event, Result};

/// How much may wait for one slow reader.
const MAX_QUEUED_BYTES: usize = 16 << 20;
/// The longest that the thread waits for events before it sees to anything else.
const TURN: Duration = Duration::from_millis(20);
/// How long a leader may take to start relaying.
const JOIN_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
struct SharedFeed {
    subscription: Subscription,
    folders: Vec<PathBuf>,
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

#[derive(Debug, Default)]
struct Shared {
    state: Mutex<State>,
    has_events: Condvar,
}

#[derive(Debug, Default)]
struct State {
    events: Vec<Event>,
    bytes: usize,
    lost: u64,
    failure: Option<Error>,
    /// The programs that have taken over, and their folders.
    next: Option<(Arc<Installed>, Vec<PathBuf>)>,
    is_over: bool,
}

/// The thread's side.
struct Reader {
    identity: String,
    installed: Arc<Installed>,
    folders: Vec<PathBuf>,
    shared: Arc<Shared>,
}

enum Role {
    /// The fields are dropped in this order, so the locks are free when the followers wake.
    Leader {
        maps: Box<MapReader>,
        locks: Vec<Lock>,
        relay: Relay,
    },
    Follower(Follower),
}

impl Subscription {
    /// `folders` are all that share the maps.
    pub fn events(self, folders: &[PinFolder], installed: &Arc<Installed>) -> Result<Events> {
        Events::fed_by(Arc::clone(installed), |installed| {
            let folders = Vec::from_iter(folders.iter().map(|it| it.path().into()));
            let reader = Reader {
                identity: self.identity(),
                installed: Arc::clone(installed),
                folders: folders.clone(),
                shared: Arc::default(),
            };
            let role = reader.join(false).map_err(|error| error.about(&self.place))?;
            let shared = Arc::clone(&reader.shared);
            let thread = thread::Builder::new().name("events".into()).spawn(|| reader.run(role));
            Ok(SharedFeed {
                subscription: self,
                folders,
                shared,
                thread: Some(thread.map_err(Error::io)?),
            })
        })
    }
}

impl Feed for SharedFeed {
    fn take(&mut self, limit: Duration) -> Result<Vec<Event>> {
        let mut state = self.shared.state.lock();
        let is_idle = |state: &mut State| state.events.is_empty() && state.failure.is_none();
        self.shared.has_events.wait_while_for(&mut state, is_idle, limit);
        if let (Some(failure), []) = (&state.failure, &state.events[..]) {
            return Err(failure.clone().about(&self.subscription.place));
        }
        state.bytes = 0;
        Ok(std::mem::take(&mut state.events))
    }

    fn switch(&mut self, installed: &Arc<Installed>) -> Result<()> {
        self.shared.state.lock().next = Some((Arc::clone(installed), self.folders.clone()));
        Ok(())
    }

    fn successor(&mut self) -> Result<Option<Arc<Installed>>> {
        let Some((pins, installed)) = self.subscription.advance()? else { return Ok(None) };
        self.folders = self.subscription.folders(&pins)?;
        Ok(Some(installed))
    }

    fn lost(&self) -> u64 {
        self.shared.state.lock().lost
    }
}

impl Drop for SharedFeed {
    fn drop(&mut self) {
        self.shared.state.lock().is_over = true;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Reader {
    /// Leads if nobody does, and otherwise follows. A `survivor` has just lost its leader.
    fn join(&self, survivor: bool) -> Result<Role> {
        let start = Instant::now();
        loop {
            // This comes first, since a leader may not have locked a replacement's folders yet.
            if let Some(follower) = Follower::connect(&self.identity, survivor)? {
                return Ok(Role::Follower(follower));
            }
            if let (locks, true) = self.lock_folders() {
                let (maps, relay) = (
                    MapReader::new(&self.installed)?.into(),
                    Relay::open(&self.identity, survivor)?,
                );
                return Ok(Role::Leader { maps, locks, relay });
            }
            if start.elapsed() > JOIN_TIMEOUT {
                let problem = "another process is following its events, and cannot share them: it \
                               is in another network namespace, or of an earlier release";
                return Err(Error::new(ErrorKind::Io, problem));
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    /// Stops at the first folder that is locked already, and says whether there was none. A folder
    /// that cannot be opened has been detached.
    fn lock_folders(&self) -> (Vec<Lock>, bool) {
        let mut attempts = self.folders.iter().filter_map(|folder| Lock::try_take(folder).ok());
        let mut locks = Vec::new();
        let has_all = attempts.all(|lock| lock.map(|lock| locks.push(lock)).is_some());
        (locks, has_all)
    }

    fn run(mut self, mut role: Role) {
        loop {
            let (is_over, next) = {
                let mut state = self.shared.state.lock();
                (state.is_over, state.next.take())
            };
            let turn = next.map_or(Ok(()), |next| self.switch(&mut role, next));
            if let Err(error) = turn.and_then(|()| self.turn(&mut role, is_over)) {
                self.shared.state.lock().failure = Some(error);
                self.shared.has_events.notify_all();
                return;
            } else if is_over {
                return;
            }
        }
    }

    fn switch(&mut self, role: &mut Role, next: (Arc<Installed>, Vec<PathBuf>)) -> Result<()> {
        (self.installed, self.folders) = next;
        let Role::Leader { maps, locks, .. } = role else { return Ok(()) };
        // This gives nothing for a folder that is locked already.
        locks.extend(self.folders.iter().filter_map(|folder| Lock::try_take(folder).ok()?));
        maps.switch(&self.installed)
    }

    fn turn(&self, role: &mut Role, is_last: bool) -> Result<()> {
        let (events, lost) = match role {
            // A lone reader leaves what it does not want in the rings, for a later one.
            Role::Leader { relay, .. } if is_last && !relay.has_followers() => return Ok(()),
            Role::Follower(_) if is_last => return Ok(()),
            Role::Leader { maps, relay, .. } => {
                let events = maps.take(if is_last { Duration::ZERO } else { TURN })?;
                relay.send(&events);
                (events, 0)
            }
            Role::Follower(follower) => match follower.receive() {
                Some(received) => received,
                None => return self.join(true).map(|next| *role = next),
            },
        };
        let state = &mut *self.shared.state.lock();
        state.lost += lost;
        for event in events {
            if state.bytes > MAX_QUEUED_BYTES {
                state.lost += 1;
            } else {
                state.bytes += size_of::<Event>() + event.data().len();
                state.events.push(event);
            }
        }
        self.shared.has_events.notify_all();
        Ok(())
    }
}
