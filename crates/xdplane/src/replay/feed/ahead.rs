//! Reads ahead on a second thread, while the first runs the packets.

use std::collections::VecDeque;
use std::mem;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{Builder, Scope};

use xdplane_vm::Environment;

use super::{Chunk, Feed};
use crate::Result;

/// Chunks that change hands together, since waking a thread takes a good part of reading one.
const HAND: usize = 4;
const HANDS: usize = 3;

/// A chunk, with what [`Feed::fill`] and then [`Feed::fraction_read`] said.
struct Filled {
    chunk: Chunk,
    outcome: Result<bool>,
    fraction_read: Option<f64>,
}

/// Dropping it ends the thread, once that has filled the hand that it holds.
pub(in crate::replay) struct Ahead {
    buffer_len: usize,
    fraction_read: Option<f64>,
    waiting: VecDeque<Filled>,
    spent: Vec<Chunk>,
    from_reader: Receiver<VecDeque<Filled>>,
    to_reader: Sender<Vec<Chunk>>,
}

impl Ahead {
    /// `feed` must never wait for long. `None` if there is no room or no thread to be had.
    pub fn start<'scope>(
        scope: &'scope Scope<'scope, '_>,
        environment: &Environment,
        feed: &'scope mut (dyn Feed + Send),
    ) -> Option<Self> {
        let ((to_reader, empty), (full, from_reader)) = (mpsc::channel(), mpsc::channel());
        for _ in 0..HANDS {
            let hand = (0..HAND).map(|_| Chunk::new(environment, feed).ok());
            to_reader.send(hand.collect::<Option<_>>()?).ok()?;
        }
        let buffer_len = feed.buffer_len();
        let reader = Builder::new().name("reader".into());
        reader.spawn_scoped(scope, move || read(feed, empty, full)).ok()?;
        let (fraction_read, waiting, spent) = Default::default();
        Some(Self { buffer_len, fraction_read, waiting, spent, from_reader, to_reader })
    }
}

fn read(feed: &mut dyn Feed, empty: Receiver<Vec<Chunk>>, full: Sender<VecDeque<Filled>>) {
    for hand in empty {
        let (mut filled, mut goes_on) = (VecDeque::new(), true);
        for mut chunk in hand {
            if goes_on {
                let outcome = feed.fill(&mut chunk);
                goes_on = outcome == Ok(true);
                filled.push_back(Filled { chunk, outcome, fraction_read: feed.fraction_read() });
            }
        }
        if full.send(filled).is_err() || !goes_on {
            return;
        }
    }
}

impl Feed for Ahead {
    fn buffer_len(&self) -> usize {
        self.buffer_len
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<bool> {
        if self.waiting.is_empty() {
            // The reader goes without a last word only by a panic, which its scope passes on.
            self.waiting = self.from_reader.recv().unwrap_or_default();
        }
        let Some(next) = self.waiting.pop_front() else { return Ok(false) };
        self.spent.push(mem::replace(chunk, next.chunk));
        if self.spent.len() == HAND {
            // After the end nobody wants them.
            let _ = self.to_reader.send(mem::take(&mut self.spent));
        }
        self.fraction_read = next.fraction_read;
        next.outcome
    }

    fn fraction_read(&self) -> Option<f64> {
        self.fraction_read
    }
}
