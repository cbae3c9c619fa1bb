//! Runs a program over a batch, and acts on its verdicts.

use xdplane_abi::verdict::xdp::{DROP, PASS, REDIRECT, TX};
use xdplane_io::port::Descriptor;
use xdplane_maps::Target;
use xdplane_vm::{Frame, RxInfo};

use super::program::{Needs, ProgramSlot, RunContext};
use super::{InterfaceState, LiveWorker, frame_pool};
use crate::Loss;
use crate::live::Record;
use crate::live::record::Recording;
use crate::types::VERDICTS;

impl LiveWorker {
    /// Consumes `descriptors`, which make up `packets` packets. The interface must have a program.
    #[inline]
    pub(super) fn execute(
        &mut self,
        cx: RunContext<'_>,
        descriptors: &mut [Descriptor],
        packets: usize,
    ) {
        if packets == descriptors.len()
            && !(self.is_tapped(cx) && self.splits_for_taps(cx, descriptors))
        {
            return self.execute_single_buffer(cx, descriptors);
        }
        for packet in descriptors.split_inclusive_mut(|descriptor| !descriptor.has_more()) {
            match packet.len() {
                1 => self.execute_single_buffer(cx, packet),
                _ => self.execute_multi_buffer(cx, packet),
            }
        }
    }

    #[inline]
    fn is_tapped(&self, cx: RunContext<'_>) -> bool {
        !self.ifaces[cx.iface].taps.is_empty() && matches!(cx.slot, ProgramSlot::Ingress(_))
    }

    fn execute_single_buffer(&mut self, cx: RunContext<'_>, descriptors: &mut [Descriptor]) {
        let mut frames = self.frames_for(cx, descriptors);
        let ran = self.run(cx, &mut frames, &[]);
        if ran.resizes {
            let now =
                frames.iter().map(|frame| Descriptor::new(frame.data, frame.end - frame.data));
            descriptors.iter_mut().zip(now).for_each(|(descriptor, now)| *descriptor = now);
        }
        match ran.same_verdict {
            Some(verdict) if verdict != REDIRECT => {
                self.act(cx, verdict, Target::default(), descriptors)
            }
            _ => self.act_on_each(cx, &frames, descriptors),
        }
        match (cx.slot, &mut self.ifaces[cx.iface].runner) {
            (ProgramSlot::Ingress(_), Some(runner)) => runner.frames = frames,
            _ => self.spare_frames.push(frames),
        }
    }

    /// Consecutive packets with the same verdict and target are handled together.
    fn act_on_each(
        &mut self,
        cx: RunContext<'_>,
        mut frames: &[Frame],
        mut descriptors: &mut [Descriptor],
    ) {
        while let Some(&Frame { verdict, target, .. }) = frames.first() {
            let differs = |frame: &Frame| frame.verdict != verdict || frame.target != target;
            let len = frames.iter().position(differs).unwrap_or(frames.len());
            let (alike, rest) = descriptors.split_at_mut(len);
            self.act(cx, verdict, target, alike);
            (frames, descriptors) = (&frames[len..], rest);
        }
    }

    #[inline]
    pub(super) fn act(
        &mut self,
        cx: RunContext<'_>,
        verdict: u32,
        target: Target,
        descriptors: &mut [Descriptor],
    ) {
        match (cx.slot, verdict) {
            (ProgramSlot::Ingress(at), TX) => self.transmit(at, descriptors),
            (ProgramSlot::Ingress(_) | ProgramSlot::Cpu(_), PASS) => {
                self.pass(cx.iface, descriptors)
            }
            (ProgramSlot::Ingress(_) | ProgramSlot::Cpu(_), REDIRECT) => {
                self.redirect(cx, target, descriptors)
            }
            (ProgramSlot::Ingress(_), _) => self.pool.recycle(descriptors),
            (ProgramSlot::Egress(_, to), PASS) => self.send_out(to, descriptors),
            (ProgramSlot::Egress(..) | ProgramSlot::Cpu(_), _) => {
                self.discard(cx.iface, Loss::TargetProgram, descriptors)
            }
        }
    }

    /// Runs the program and counts its verdicts. `rest` has a multi-buffer packet's other frames.
    #[inline]
    pub(super) fn run(
        &mut self,
        cx: RunContext<'_>,
        frames: &mut [Frame],
        rest: &[Descriptor],
    ) -> BatchResult {
        let in_frame = self.pool.umem.frame_capacity() + Frame::HEADROOM;
        let mut arrival = RxInfo { interface: self.ifaces[cx.iface].index, ..RxInfo::default() };
        (arrival.queue, arrival.room) = (cx.queue, arrival.room.min(in_frame));
        (arrival.boot_offset, arrival.tai_offset) = (self.clocks.boot, self.clocks.tai);
        if let ProgramSlot::Egress(_, to) = cx.slot {
            arrival.egress = self.ifaces[to].index;
        }
        let tapped = if self.is_tapped(cx) { self.tap_arrivals(cx, frames, rest) } else { None };
        let InterfaceState { runner: Some(runner), report, packets_run, .. } =
            &mut self.ifaces[cx.iface]
        else {
            frames.iter_mut().for_each(|frame| frame.verdict = DROP);
            return BatchResult { same_verdict: Some(DROP), resizes: false };
        };
        let program = cx.slot.program(&runner.vm);
        runner.cpu.rx = arrival;
        // A change to a program array may change the answer at any moment.
        let resized_before = program.resizes_packets();
        program.run(&mut runner.cpu, frames);
        let resizes = resized_before || program.resizes_packets();
        let mut ran = BatchResult { same_verdict: None, resizes };

        let is_ingress = matches!(cx.slot, ProgramSlot::Ingress(_));
        let first = *packets_run + 1;
        let mut has_unknown = false;
        if is_ingress {
            (ran.same_verdict, has_unknown) = report.counts.add_live_verdicts(frames);
            *packets_run += frames.len() as u64;
        }
        let is_plain = runner.cpu.faults.is_empty() && runner.cpu.events.iter().next().is_none();
        if !is_plain || has_unknown || self.common.backlog.wanted() != Record::Nothing {
            self.record_batch(cx, frames, rest, first);
        }
        if let Some(before) = tapped {
            self.tap_verdicts(cx, (frames, rest), before);
        }
        if let ProgramSlot::Ingress(at) = cx.slot
            && let Some(socket) = self.queues[at].socket.as_ref().filter(|socket| socket.takes != 0)
        {
            socket.divert(cx.queue, frames);
            self.ifaces[cx.iface]
                .runner
                .iter_mut()
                .for_each(|runner| runner.needs = Needs::Everything);
            ran.same_verdict = None;
        }
        if self.alarm != 0 {
            self.bring_alarm_forward();
        }
        ran
    }

    /// Records a batch's faults, events and packet copies. `first` is its first packet's number.
    #[cold]
    fn record_batch(
        &mut self,
        cx: RunContext<'_>,
        frames: &[Frame],
        rest: &[Descriptor],
        mut first: u64,
    ) {
        let InterfaceState { runner: Some(runner), report, .. } = &mut self.ifaces[cx.iface] else {
            return;
        };
        let is_ingress = matches!(cx.slot, ProgramSlot::Ingress(_));
        let wanted = self.common.backlog.wanted();
        if wanted != Record::Nothing {
            first = self.common.number(if is_ingress { frames.len() } else { 0 });
            let (wanted, pool) = (if is_ingress { wanted } else { Record::Events }, &self.pool);
            let copy = |frame: &Frame, bytes: &mut Vec<u8>| {
                let len = if rest.is_empty() { frame.size() } else { frame.end - frame.data };
                bytes.extend_from_slice(frame_pool::bytes(
                    pool.umem.arena(),
                    &Descriptor::new(frame.data, len),
                ));
                pool.gather(rest, bytes);
            };
            let batch = (&runner.cpu, frames);
            self.common.backlog.add(Recording::of(wanted, &runner.program, batch, first, copy));
        }
        report.counts.events += runner.cpu.events.count() as u64;
        for fault in &runner.cpu.faults {
            runner.program.report_faults(report, fault, first + fault.frame as u64, 1);
        }
        let is_unknown = |frame: &Frame| is_ingress && frame.verdict >= VERDICTS as u32;
        if let Some(index) = frames.iter().position(is_unknown) {
            report
                .counts
                .first_unknown
                .get_or_insert((first + index as u64, frames[index].verdict));
        }
    }
}

pub(super) struct BatchResult {
    pub same_verdict: Option<u32>,
    pub resizes: bool,
}
