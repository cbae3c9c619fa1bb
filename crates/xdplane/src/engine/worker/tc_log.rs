//! What tc programs leave of a batch besides its verdicts.

use std::net::IpAddr;

use xdplane_vm::skb::{Cloned, SkbFields};

use crate::engine::Program;
use crate::{ClonedPacket, Direction, Tunnel};

/// Each list is in the order of the packets.
#[derive(Debug, Default)]
pub(crate) struct TcLog {
    /// For each packet, the way that it went and the last tc program's return code.
    pub(super) results: Vec<(Direction, Option<i32>)>,
    /// It ends early if no tc program has seen the later packets.
    pub(super) fields: Vec<SkbFields>,
    pub clones: Vec<Cloned>,
}

impl TcLog {
    pub fn clear(&mut self) {
        self.results.clear();
        self.fields.clear();
        self.clones.clear();
    }

    /// Adds the log of a batch whose first packet has the index `first` here.
    pub fn append_at(&mut self, first: usize, batch: &Self) {
        self.results.resize(first, (Direction::Ingress, None));
        self.results.extend_from_slice(&batch.results);
        self.fields.resize_with(first, SkbFields::default);
        self.fields.extend_from_slice(&batch.fields);
        let renumber = |clone: &Cloned| Cloned { frame: first + clone.frame, ..clone.clone() };
        self.clones.extend(batch.clones.iter().map(renumber));
    }

    #[inline]
    pub fn direction(&self, index: usize) -> Option<Direction> {
        Some(self.results.get(index)?.0)
    }

    #[inline]
    pub fn code(&self, index: usize) -> Option<i32> {
        self.results.get(index)?.1
    }

    pub fn next_hop(&self, index: usize) -> Option<IpAddr> {
        self.fields.get(index)?.neighbour.address()
    }

    pub fn tunnel(&self, index: usize) -> Option<Tunnel> {
        self.fields.get(index)?.tunnel.get().map(Tunnel::new)
    }

    pub fn clones_of(&self, index: usize, program: &Program) -> Vec<ClonedPacket> {
        let later = &self.clones[self.clones.partition_point(|clone| clone.frame < index)..];
        let own = later.iter().take_while(|clone| clone.frame == index);
        own.map(|it| ClonedPacket {
            redirect: program.redirect_to(it.target, None),
            data: it.bytes.clone(),
        })
        .collect()
    }
}
