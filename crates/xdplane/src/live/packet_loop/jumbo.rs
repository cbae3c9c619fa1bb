//! Packets that span several frames.
//!
//! A program that declares `xdp.frags` and stays within the first frame runs on it where it lies.
//! Any other gets a copy in one piece, as it would from generic XDP.

use xdplane_io::port::{self, Piece};
use xdplane_vm::Frame;

use super::Lane;
use super::run::Job;
use crate::Loss;
use crate::engine::worker::Staging;
use crate::live::clock;

impl Lane {
    #[cold]
    pub(super) fn execute_jumbo(&mut self, job: Job<'_>, packet: &mut [Piece]) {
        let side = &self.sides[job.side];
        let Some(runner) = &side.runner else { return self.pool.recycle(packet) };
        let program = job.step.program(runner);
        let (reaches, writes) =
            (program.helpers().any(|helper| helper.reaches_fragments), program.writes_packets());
        if runner.takes_fragments && !reaches {
            return self.execute_in_place(job, packet);
        }
        if self.staging.is_none() {
            self.staging = Staging::new(program.environment()).ok();
        }
        let Some(mut staging) = self.staging.take() else {
            return self.discard(job.side, Loss::NoFrame, packet);
        };
        self.execute_copy(job, packet, &mut staging, writes);
        self.staging = Some(staging);
    }

    fn execute_in_place(&mut self, job: Job<'_>, packet: &mut [Piece]) {
        let fragments = port::measure(&packet[1..]).1 as u32;
        let mut frames = [Frame { fragments, ..self.frame_for(&packet[0], clock::monotonic()) }];
        self.run(job, &mut frames, &packet[1..]);
        let [Frame { data, end, verdict, target, .. }] = frames;
        packet[0] = Piece::new(data, end - data).continued(true);
        self.act(job, verdict, target, packet);
    }

    fn execute_copy(
        &mut self,
        job: Job<'_>,
        packet: &mut [Piece],
        staging: &mut Staging,
        writes: bool,
    ) {
        self.scratch.clear();
        self.pool.gather(packet, &mut self.scratch);
        staging.clear();
        let Some(mut frame) = staging.push(&self.scratch, clock::monotonic()) else {
            return self.discard(job.side, Loss::TooLong, packet);
        };
        if self.sides[job.side].runner.as_ref().is_some_and(|runner| runner.takes_fragments) {
            frame = frame.split_at(Frame::LINEAR);
        }
        self.run(job, std::slice::from_mut(&mut frame), &[]);
        if !writes {
            return self.act(job, frame.verdict, frame.target, packet);
        }
        self.pool.recycle(packet);
        let mut pieces = self.borrow_pieces();
        match self.pool.copy_in(staging.bytes(&frame), &mut pieces) {
            true => self.act(job, frame.verdict, frame.target, &mut pieces),
            false => self.sides[job.side].lose(Loss::NoFrame, 1),
        }
        self.put_back(pieces);
    }
}
