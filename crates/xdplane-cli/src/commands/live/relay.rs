//! Takes packets and events to the outputs, and events to the clients that follow them.

use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Error, Result};
use xdplane::attach::Events;
use xdplane::live::{Plane, Record};

use super::followers::{Decoder, Inbox};
use super::running::Loaded;
use super::shared::Shared;
use crate::format::numbers::counted;
use crate::output::Outputs;
use crate::process::console;

/// Events cost time, so they are gathered only while the outputs or a client want them.
#[derive(Default)]
pub struct Relay<'a> {
    /// What the outputs want.
    record: Record,
    /// There is one if the outputs have events.
    decoder: Option<Decoder<'a>>,
    /// The kernel's events, and the programs that they are of.
    listening: Option<(Events, Weak<Loaded>)>,
    lost_in_kernel: u64,
    missed: u64,
    /// Why the outputs have stopped getting the kernel's events.
    failure: Option<Error>,
}

impl<'a> Relay<'a> {
    /// Make it before the programs are installed, so that it misses none of their events.
    pub fn new(
        record: Record,
        decoder: Option<Decoder<'a>>,
        in_kernel: Option<&Arc<Loaded>>,
    ) -> Result<Self> {
        let mut relay = Self { record, decoder, ..Self::default() };
        relay.listen(in_kernel.filter(|_| relay.decoder.is_some()))?;
        Ok(relay)
    }

    /// Takes about `time`, or less if the kernel has events.
    pub fn turn(&mut self, shared: &Shared, time: Duration, outputs: &mut Outputs) {
        let (loader, followers) = (shared.running().loader(), shared.followers.present());
        if let Some((decoder, loaded)) = self.decoder.as_mut().zip(loader.old.as_ref())
            && decoder.keep_current(loaded)
        {
            outputs.set_event_format(&decoder.format);
        }
        match &loader.plane {
            Some(plane) => self.turn_in_engine(plane, &followers, time, outputs),
            None => {
                let is_wanted = self.decoder.is_some() || !followers.is_empty();
                let done = self.listen(loader.old.as_ref().filter(|_| is_wanted));
                if let Err(error) =
                    done.and_then(|()| self.turn_in_kernel(&followers, time, outputs))
                {
                    self.give_up(error, &followers);
                }
            }
        }
        outputs.keep_readers_current();
    }

    /// The programs run on without anyone to read their events.
    fn give_up(&mut self, error: Error, followers: &[Arc<Inbox>]) {
        followers.iter().for_each(|inbox| inbox.fail(&error));
        self.listening = None;
        if self.decoder.take().is_some() {
            console::warn(format_args!("--events is given up: {error:#}"));
            self.failure = Some(error.context("--events was given up"));
        }
        thread::sleep(super::TICK);
    }

    fn turn_in_engine(
        &mut self,
        plane: &Plane,
        followers: &[Arc<Inbox>],
        time: Duration,
        outputs: &mut Outputs,
    ) {
        let for_outputs = self.record != Record::Nothing;
        plane.record(if for_outputs || followers.is_empty() {
            self.record
        } else {
            Record::Events
        });
        followers.iter().for_each(|inbox| inbox.start());
        thread::sleep(time);
        let missed = plane.recorded(|packet| {
            if for_outputs {
                outputs.write(packet);
            }
            for inbox in followers {
                packet.events().for_each(|event| inbox.add(&event, packet.timestamp()));
            }
        });
        followers.iter().for_each(|inbox| inbox.add_lost(missed));
        self.missed += if for_outputs { missed } else { 0 };
    }

    fn turn_in_kernel(
        &mut self,
        followers: &[Arc<Inbox>],
        time: Duration,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let Some((events, _)) = &mut self.listening else {
            thread::sleep(time);
            return Ok(());
        };
        followers.iter().for_each(|inbox| inbox.start());
        let (batch, now) =
            (events.next(time)?, SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        for event in &batch {
            outputs.write_event(event, now);
            followers.iter().for_each(|inbox| inbox.add(event, now));
        }
        let lost = events.lost().saturating_sub(self.lost_in_kernel);
        followers.iter().for_each(|inbox| inbox.add_lost(lost));
        self.lost_in_kernel += lost;
        Ok(())
    }

    fn listen(&mut self, to: Option<&Arc<Loaded>>) -> Result<()> {
        match (&mut self.listening, to) {
            (_, None) => (self.listening, self.lost_in_kernel) = (None, 0),
            (None, Some(to)) => {
                self.listening = Some((Events::new(&to.engine)?, Arc::downgrade(to)))
            }
            (Some((events, of)), Some(to)) if of.as_ptr() != Arc::as_ptr(to) => {
                events.switch_to(&to.engine)?;
                *of = Arc::downgrade(to);
            }
            _ => {}
        }
        Ok(())
    }

    /// Says what the outputs lack.
    pub fn finish(self) -> Option<Error> {
        if self.missed > 0 {
            let missed = counted(self.missed, "packet");
            console::warn(format_args!(
                "the outputs lack {missed}, which came faster than they could be written"
            ));
        }
        if self.lost_in_kernel > 0 && self.decoder.is_some() {
            let lost = counted(self.lost_in_kernel, "event");
            console::warn(format_args!("the program found no room for {lost}"));
        }
        self.failure
    }
}
