//! `XDP_REDIRECT`: to an interface, to all of a devmap's, to another lane or to a socket.

use std::sync::Arc;

use xdplane_io::port::{self, Piece};
use xdplane_maps::{Destination, Target};

use super::Lane;
use super::cross_worker::{Errand, Origin};
use super::run::{Job, Step};
use crate::Loss;

impl Lane {
    #[inline]
    pub(super) fn redirect(&mut self, job: Job<'_>, target: Target, pieces: &mut [Piece]) {
        match (target.destination(), job.step) {
            (Destination::Socket(queue), Step::Ingress(at)) if queue == job.queue => {
                self.deliver(at, pieces);
            }
            (Destination::Interface(index), _) => {
                self.send_to_interface(job, index, target.program(), pieces)
            }
            (Destination::Cpu(lane), _) => {
                self.send_to_lane(job, lane as usize, target.program(), pieces)
            }
            (Destination::Broadcast(map), _) => self.broadcast(job, map, None, pieces),
            (Destination::BroadcastToOthers(map), _) => {
                self.broadcast(job, map, Some(self.sides[job.side].index), pieces);
            }
            // As in Linux, a socket gets only what came in on its own queue.
            (Destination::Socket(_) | Destination::Nowhere, _) => {
                self.discard(job.side, Loss::NoTarget, pieces);
            }
        }
    }

    fn send_to_interface(
        &mut self,
        job: Job<'_>,
        index: u32,
        program: Option<u32>,
        pieces: &mut [Piece],
    ) {
        let Some(to) = self.sides.iter().position(|side| side.index == index) else {
            self.common.want_output(index);
            return self.discard(job.side, Loss::NoTarget, pieces);
        };
        self.finish_checksums(job.side, pieces);
        let runner = self.sides[job.side].runner.as_ref();
        match program.map(|id| runner.and_then(|runner| runner.vm.sibling(id))) {
            None => self.send_out(to, pieces),
            Some(Some(program)) => {
                let job = Job { step: Step::Egress(&program, to), ..job };
                self.execute(job, pieces, port::measure(pieces).0);
            }
            Some(None) => self.discard(job.side, Loss::NoTarget, pieces),
        }
    }

    fn send_to_lane(&mut self, job: Job<'_>, lane: usize, program: Option<u32>, pieces: &[Piece]) {
        let runner = self.sides[job.side].runner.as_ref();
        let Some(runner) = runner.filter(|_| lane < self.common.mailboxes.len()) else {
            return self.discard(job.side, Loss::NoTarget, pieces);
        };
        let errand = program.map_or(Errand::Pass, |program| {
            let (vm, takes_fragments) = (Arc::clone(&runner.vm), runner.takes_fragments);
            Errand::Run(Origin { vm, takes_fragments, queue: job.queue, program })
        });
        self.mail(lane, job.side, &errand, pieces);
    }

    /// Each interface but the last gets copies, since its program may change them.
    fn broadcast(&mut self, job: Job<'_>, map: u32, except: Option<u32>, pieces: &mut [Piece]) {
        let runner = self.sides[job.side].runner.as_ref();
        let map = runner.and_then(|runner| runner.vm.environment().map(map));
        let targets = map.into_iter().flat_map(|map| map.all_targets());
        let exits: Vec<_> = targets
            .filter_map(|target| match target.destination() {
                Destination::Interface(index) if Some(index) != except => {
                    Some((index, target.program()))
                }
                _ => None,
            })
            .collect();
        let Some((&(last, last_program), others)) = exits.split_last() else {
            return self.discard(job.side, Loss::NoTarget, pieces);
        };
        for &(index, program) in others {
            let mut copies = self.borrow_pieces();
            for packet in port::packets(pieces) {
                self.scratch.clear();
                self.pool.gather(packet, &mut self.scratch);
                if !self.pool.copy_in(&self.scratch, &mut copies) {
                    self.sides[job.side].lose(Loss::NoFrame, 1);
                }
            }
            self.send_to_interface(job, index, program, &mut copies);
            self.put_back(copies);
        }
        self.send_to_interface(job, last, last_program, pieces);
    }
}
