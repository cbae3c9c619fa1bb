//! Multi-buffer packets, which span several frames.
//!
//! A program that declares `xdp.frags` and stays within the first frame runs in place. Any other
//! program gets a linear copy, as it would in generic XDP.

use xdplane_io::port::{self, Descriptor};
use xdplane_vm::Frame;

use super::LiveWorker;
use super::program::RunContext;
use crate::Loss;
use crate::engine::Staging;
use crate::live::clock;

impl LiveWorker {
    #[cold]
    pub(super) fn execute_multi_buffer(&mut self, cx: RunContext<'_>, packet: &mut [Descriptor]) {
        let iface = &self.ifaces[cx.iface];
        let Some(runner) = &iface.runner else { return self.pool.recycle(packet) };
        let program = cx.slot.program(&runner.vm);
        let (reaches, writes) =
            (program.helpers().any(|helper| helper.reaches_fragments), program.writes_packets());
        if runner.takes_fragments && !reaches {
            return self.execute_in_place(cx, packet);
        }
        if self.staging.is_none() {
            self.staging = Staging::new(program.environment()).ok();
        }
        let Some(mut staging) = self.staging.take() else {
            return self.discard(cx.iface, Loss::NoFrame, packet);
        };
        self.execute_copy(cx, packet, &mut staging, writes);
        self.staging = Some(staging);
    }

    fn execute_in_place(&mut self, cx: RunContext<'_>, packet: &mut [Descriptor]) {
        let fragments = port::measure(&packet[1..]).1 as u32;
        let mut frames = [Frame { fragments, ..self.frame_for(&packet[0], clock::monotonic()) }];
        self.run(cx, &mut frames, &packet[1..]);
        let [Frame { data, end, verdict, target, .. }] = frames;
        packet[0] = Descriptor::new(data, end - data).continued(true);
        self.act(cx, verdict, target, packet);
    }

    fn execute_copy(
        &mut self,
        cx: RunContext<'_>,
        packet: &mut [Descriptor],
        staging: &mut Staging,
        writes: bool,
    ) {
        self.scratch.clear();
        self.pool.gather(packet, &mut self.scratch);
        staging.clear();
        let Some(mut frame) = staging.push(&self.scratch, clock::monotonic()) else {
            return self.discard(cx.iface, Loss::TooLong, packet);
        };
        if self.ifaces[cx.iface].runner.as_ref().is_some_and(|runner| runner.takes_fragments) {
            frame = frame.split_at(Frame::LINEAR);
        }
        self.run(cx, std::slice::from_mut(&mut frame), &[]);
        if !writes {
            return self.act(cx, frame.verdict, frame.target, packet);
        }
        self.pool.recycle(packet);
        let mut descriptors = self.borrow_descriptors();
        match self.pool.copy_in(staging.bytes(&frame), &mut descriptors) {
            true => self.act(cx, frame.verdict, frame.target, &mut descriptors),
            false => self.ifaces[cx.iface].lose(Loss::NoFrame, 1),
        }
        self.put_back(descriptors);
    }
}
