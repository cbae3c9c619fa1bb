//! The clients that follow a run's events. Each gets every event, or a count of those it missed.

use std::mem;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use xdplane::Event;
use xdplane::replay::EventFormat;

use super::commands::without_programs;
use super::running::Loaded;
use super::shared::Shared;
use crate::args::event_format;
use crate::control::{Following, Reply};
use crate::format::numbers::{counted, grouped};
use crate::process::console;
use crate::serve::Client;

/// How much can wait for one slow client.
const MOST_BYTES: usize = 16 << 20;
const MOST_FOLLOWERS: usize = 64;

/// An event, and its time since 1970.
type Timed = (Event, Duration);

#[derive(Default)]
pub struct Followers(Mutex<Vec<Weak<Inbox>>>);

#[derive(Default)]
pub struct Inbox {
    /// With their size.
    events: Mutex<(Vec<Timed>, usize)>,
    lost: AtomicU64,
    is_served: AtomicBool,
    /// Why it can get no events.
    failure: OnceLock<String>,
}

impl Followers {
    pub fn present(&self) -> Vec<Arc<Inbox>> {
        let mut all = self.0.lock();
        all.retain(|inbox| inbox.strong_count() > 0);
        all.iter().filter_map(Weak::upgrade).collect()
    }

    fn join(&self) -> Result<Arc<Inbox>> {
        let (mut all, inbox) = (self.0.lock(), Arc::default());
        all.retain(|inbox| inbox.strong_count() > 0);
        ensure!(
            all.len() < MOST_FOLLOWERS,
            "{MOST_FOLLOWERS} clients are following this run's events, which is the limit; end one"
        );
        all.push(Arc::downgrade(&inbox));
        Ok(inbox)
    }
}

impl Inbox {
    /// Says that no event from now on will be overlooked.
    pub fn start(&self) {
        self.is_served.store(true, Relaxed);
    }

    pub fn fail(&self, why: &anyhow::Error) {
        self.failure.get_or_init(|| format!("{why:#}"));
        self.start();
    }

    fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |why| bail!("the run cannot read its events: {why}"))
    }

    pub fn add(&self, event: &Event, time: Duration) {
        let (events, size) = &mut *self.events.lock();
        if *size > MOST_BYTES {
            return self.add_lost(1);
        }
        *size += size_of::<Timed>() + event.data().len();
        events.push((event.clone(), time));
    }

    pub fn add_lost(&self, events: u64) {
        self.lost.fetch_add(events, Relaxed);
    }
}

/// Sends events until the client or the run has had enough.
pub fn follow(
    shared: &Shared,
    interface: &str,
    wishes: &Following,
    client: &Client<'_, UnixStream>,
) -> Result<()> {
    let (loaded, to) = (shared.running().attached().cloned(), &client.stream);
    let mut decoder =
        Decoder::new(&loaded.with_context(|| without_programs(interface))?, &wishes.types)?;
    // Its reader may pause for any time: the inbox has a limit.
    to.set_write_timeout(None)?;
    let inbox = shared.followers.join()?;
    client.becomes_follower();
    while !inbox.is_served.load(Relaxed) {
        if has_hung_up(to) {
            break;
        }
    }
    inbox.check()?;
    let ready = || console::say(format_args!("ready: following the events of {interface}"));
    Reply(to).send(&console::capture(ready).1)?;

    let (start, most, mut written) = (Instant::now(), wishes.count.unwrap_or(u64::MAX), 0);
    let mut is_over = false;
    while !is_over && written < most {
        is_over = has_hung_up(to) || wishes.duration.is_some_and(|limit| start.elapsed() >= limit);
        let mut batch = mem::take(&mut *inbox.events.lock()).0;
        batch.truncate((most - written).try_into().unwrap_or(usize::MAX));
        let loaded = shared.running().loaded.clone();
        let (done, output) = console::capture(|| {
            loaded.iter().for_each(|loaded| _ = decoder.keep_current(loaded));
            decoder.print(&batch)
        });
        done.and(Reply(to).send(&output).map_err(Into::into))?;
        written += batch.len() as u64;
        inbox.check()?;
    }
    let (written, lost) = (counted(written, "event"), grouped(inbox.lost.load(Relaxed)));
    console::say(format_args!("{written}, {lost} lost"));
    Ok(())
}

/// Waits a moment. A client has nothing more to say, so anything readable is its end.
fn has_hung_up(stream: &UnixStream) -> bool {
    const MOMENT: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
    poll(&mut [PollFd::new(stream, PollFlags::IN)], Some(&MOMENT)).is_ok_and(|ready| ready > 0)
}

/// The format of the events of whichever programs run now.
pub struct Decoder<'a> {
    pub format: EventFormat,
    types: &'a [(String, String)],
    of: Weak<Loaded>,
}

impl<'a> Decoder<'a> {
    pub fn new(loaded: &Arc<Loaded>, types: &'a [(String, String)]) -> Result<Self> {
        Ok(Self { format: event_format(&loaded.engine, types)?, types, of: Arc::downgrade(loaded) })
    }

    /// Returns whether the programs have changed.
    pub fn keep_current(&mut self, loaded: &Arc<Loaded>) -> bool {
        let has_changed = self.of.as_ptr() != Arc::as_ptr(loaded);
        if has_changed {
            self.of = Arc::downgrade(loaded);
            self.format = event_format(&loaded.engine, self.types).unwrap_or_else(|error| {
                console::warn(format_args!("since the programs were replaced, {error:#}"));
                EventFormat::new(&loaded.engine)
            });
        }
        has_changed
    }

    fn print(&self, events: &[Timed]) -> Result<()> {
        let mut lines = Vec::new();
        events
            .iter()
            .try_for_each(|(event, time)| self.format.write_event(event, *time, &mut lines))?;
        console::print(&String::from_utf8_lossy(&lines))
    }
}
