//! The connections that the running packet holds.
//!
//! A program reads a copy of each in the arena, with bounds like those of a map value. It may write
//! to `mark`, which goes back to the table at its next call for that connection.

use std::sync::Arc;

use xdplane_abi::conntrack::nf_conn;
use xdplane_arena::{Addr, Arena, Block, Bounds};

use super::connection::Image;
use super::{Connection, Shared};
use crate::runtime::{FaultKind, Origin};

/// As many pointers as fit on a stack.
const MOST_HELD: u32 = 64;
const STRIDE: u32 = nf_conn::SIZE.next_power_of_two();

#[derive(Debug)]
struct Held {
    entry: Shared,
    /// How many references the packet has to it.
    count: u32,
    /// The call that gave the latest.
    origin: Origin,
    /// What the program was last shown.
    shown: Image,
}

#[derive(Debug, Default)]
pub(crate) struct References {
    /// Has the copies. It is made for the first.
    block: Option<Block>,
    /// By the place of the copy. One without references is free.
    held: Vec<Held>,
}

impl References {
    /// Adds a reference, and returns the address of the copy. That is yet to be [shown](Self::show).
    pub(crate) fn acquire(
        &mut self,
        arena: &Arc<Arena>,
        entry: &Shared,
        origin: Origin,
    ) -> Result<Addr, FaultKind> {
        if self.block.is_none() {
            let block = Block::new(arena, (MOST_HELD * STRIDE).into());
            let block = block.map_err(|_| FaultKind::TOO_MANY_CONNECTIONS)?;
            block.set_bounds(Bounds { readable: nf_conn::SIZE, writable: nf_conn::SIZE });
            self.block = Some(block);
        }
        if let Some(at) = self.held.iter().position(|held| held.count > 0 && held.entry.is(entry)) {
            self.collect(arena, self.address(at))?;
            (self.held[at].count, self.held[at].origin) = (self.held[at].count + 1, origin);
            return Ok(self.address(at));
        }
        let new = Held { entry: entry.clone(), count: 1, origin, shown: [0; _] };
        let at = self.held.iter().position(|held| held.count == 0).unwrap_or(self.held.len());
        match self.held.get_mut(at) {
            Some(free) => *free = new,
            None if at < MOST_HELD as usize => self.held.push(new),
            None => return Err(FaultKind::TOO_MANY_CONNECTIONS),
        }
        Ok(self.address(at))
    }

    fn address(&self, at: usize) -> Addr {
        self.block.as_ref().map_or(0, Block::start) + at as u32 * STRIDE
    }

    fn place_of(&self, addr: Addr) -> Option<usize> {
        (0..self.held.len()).find(|&at| self.address(at) == addr && self.held[at].count > 0)
    }

    /// Whether a copy starts at `addr`.
    pub(crate) fn has(&self, addr: Addr) -> bool {
        self.place_of(addr).is_some()
    }

    /// The entry whose copy is at `addr`, with what the program has written to that.
    pub(crate) fn collect(&mut self, arena: &Arena, addr: Addr) -> Result<Shared, FaultKind> {
        let at = self.place_of(addr).ok_or(FaultKind::argument(
            "something that is not a connection, or one that it has released",
        ))?;
        let (held, mut now): (_, Image) = (&mut self.held[at], [0; _]);
        arena.read(addr, &mut now);
        let mark = nf_conn::MARK as usize..nf_conn::MARK as usize + 4;
        if now[mark.clone()] != held.shown[mark.clone()] {
            held.entry.lock().connection.mark = arena.load(addr + nf_conn::MARK, 4) as u32;
            held.shown[mark.clone()].copy_from_slice(&now[mark]);
        }
        if now != held.shown {
            return Err(FaultKind::argument(
                "a connection that the program has written to; Linux lets it write only to `mark`",
            ));
        }
        Ok(held.entry.clone())
    }

    /// Brings the copy at `addr` up to date.
    pub(crate) fn show(
        &mut self,
        arena: &Arena,
        addr: Addr,
        connection: &Connection,
        timeout: u32,
    ) {
        if let Some(at) = self.place_of(addr) {
            self.held[at].shown = connection.image(timeout);
            arena.write(addr, &self.held[at].shown);
        }
    }

    pub(crate) fn release(&mut self, addr: Addr) {
        if let Some(at) = self.place_of(addr) {
            self.held[at].count -= 1;
        }
    }

    /// Drops every reference. If the packet has kept one, says which call gave it.
    #[inline]
    pub(crate) fn end_packet(&mut self) -> Option<Origin> {
        let kept = self.held.iter().find(|held| held.count > 0)?.origin;
        self.held.clear();
        Some(kept)
    }
}
