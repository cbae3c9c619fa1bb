//! Gives the packets of another feed their directions, where the user knows better than the input.

use xdplane_io::{Block, Skip, Status};

use super::{Chunk, Feed};
use crate::Result;
use crate::replay::input::Directions;
use crate::replay::steering::Steering;

pub(in crate::replay) struct DirectedFeed {
    pub feed: Box<dyn Feed + Send>,
    pub directions: Directions,
}

impl Feed for DirectedFeed {
    fn buffer_len(&self) -> usize {
        self.feed.buffer_len()
    }

    fn fill(&mut self, chunk: &mut Chunk) -> Result<bool> {
        let Directions { local, ignores_marks, wanted, .. } = &self.directions;
        let has_more = self.feed.fill(chunk)?;
        for record in chunk.records.iter_mut().filter(|_| has_more) {
            match record.status {
                Status::Marked(_) if *ignores_marks => record.status = Status::Unmarked,
                Status::Unmarked if !ignores_marks => {
                    let Some(found) = local.direction_of(&chunk.buffer[record.range()]) else {
                        break;
                    };
                    match wanted.flatten().is_none_or(|wanted| wanted == found.mark()) {
                        true => record.status = Status::Marked(found.mark()),
                        false => *record = record.skipped(Skip::Direction(found.mark())),
                    }
                }
                _ => {}
            }
        }
        Ok(has_more)
    }

    fn next_block(&self) -> Option<Block> {
        self.feed.next_block()
    }

    /// A reply must run after its request, which only one worker can ensure.
    fn steering(&self, workers: usize) -> Steering {
        match self.directions.wanted {
            Some(None) if !self.directions.ignores_marks => Steering::ByHosts(workers),
            _ => self.feed.steering(workers),
        }
    }

    fn suits_reading_ahead(&self) -> bool {
        self.feed.suits_reading_ahead()
    }

    fn fraction_read(&self) -> Option<f64> {
        self.feed.fraction_read()
    }
}
