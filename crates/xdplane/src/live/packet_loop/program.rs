//! A worker's state for a program, and the frames that describe packets to that program.

use std::mem;
use std::sync::Arc;

use xdplane_io::port::{Descriptor, Umem};
use xdplane_maps::Target;
use xdplane_vm::{Cpu, Frame};

use super::{LiveWorker, Members};
use crate::engine::Program;
use crate::live::clock;
use crate::{Error, Result};

/// A program, with the state that one worker needs to run it.
#[derive(Debug)]
pub(in crate::live) struct ProgramState {
    pub program: Arc<Program>,
    pub vm: Arc<xdplane_vm::Program>,
    /// Whether the program expects part of a long packet to lie beyond `data_end`.
    pub takes_fragments: bool,
    /// What taps call its parts.
    pub members: Arc<Members>,
    pub(super) cpu: Cpu,
    pub(super) needs: Needs,
    pub(super) frames: Vec<Frame>,
}

/// Which fields of a [`Frame`] must be set before a program runs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Needs {
    Bounds,
    Target,
    Everything,
}

impl ProgramState {
    pub fn new(
        vm: &Arc<xdplane_vm::Program>,
        takes_fragments: bool,
        worker: usize,
    ) -> Result<Self> {
        let cpu = Cpu::new(vm.environment(), worker as u32).map_err(Error::from_arena)?;
        let needs = if vm.reads_clock() || vm.resizes_packets() || vm.makes_tail_calls() {
            Needs::Everything
        } else if vm.redirects() {
            Needs::Target
        } else {
            Needs::Bounds
        };
        let program = Arc::new(Program::Vm(Arc::clone(vm)));
        let (vm, members) = (Arc::clone(vm), Arc::default());
        Ok(Self { program, vm, members, takes_fragments, cpu, needs, frames: Vec::new() })
    }
}

/// Where a batch was received, and which program is to run on it.
#[derive(Clone, Copy)]
pub(super) struct RunContext<'a> {
    pub iface: usize,
    pub queue: u32,
    pub slot: ProgramSlot<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum ProgramSlot<'a> {
    /// The interface's own program, for the worker's queue with this index.
    Ingress(usize),
    /// A devmap entry's program, before the packets leave by this interface.
    Egress(&'a xdplane_vm::Program, usize),
    /// A cpumap entry's program.
    Cpu(&'a xdplane_vm::Program),
}

impl<'a> ProgramSlot<'a> {
    pub fn program(self, own: &'a xdplane_vm::Program) -> &'a xdplane_vm::Program {
        match self {
            Self::Ingress(_) => own,
            Self::Egress(program, _) | Self::Cpu(program) => program,
        }
    }
}

impl LiveWorker {
    /// An interface's own program reuses its previous frames, so only the fields it needs are set.
    #[inline]
    pub(super) fn frames_for(
        &mut self,
        cx: RunContext<'_>,
        descriptors: &[Descriptor],
    ) -> Vec<Frame> {
        let (ProgramSlot::Ingress(_), Some(runner)) = (cx.slot, &mut self.ifaces[cx.iface].runner)
        else {
            let (mut frames, time) =
                (self.spare_frames.pop().unwrap_or_default(), clock::monotonic());
            frames.clear();
            frames.extend(descriptors.iter().map(|descriptor| self.frame_for(descriptor, time)));
            return frames;
        };
        let mut frames = mem::take(&mut runner.frames);
        frames.resize(descriptors.len(), Frame::default());
        let pairs = frames.iter_mut().zip(descriptors);
        match runner.needs {
            Needs::Bounds => pairs.for_each(|(frame, descriptor)| {
                (frame.data, frame.end) = (descriptor.addr, descriptor.addr + descriptor.size());
            }),
            Needs::Target => pairs.for_each(|(frame, descriptor)| {
                (frame.data, frame.end) = (descriptor.addr, descriptor.addr + descriptor.size());
                frame.target = Target::default();
            }),
            Needs::Everything => {
                let time = clock::monotonic();
                pairs.for_each(|(it, descriptor)| {
                    *it = frame(descriptor, descriptor.addr - Frame::HEADROOM, time)
                });
            }
        }
        frames
    }

    /// The frame for a descriptor whose start an earlier program may have moved.
    pub(super) fn frame_for(&self, descriptor: &Descriptor, time: u64) -> Frame {
        frame(
            descriptor,
            self.pool.umem.frame_of(descriptor.addr) + Umem::HEADROOM - Frame::HEADROOM,
            time,
        )
    }
}

#[inline]
fn frame(descriptor: &Descriptor, head: u32, time: u64) -> Frame {
    Frame {
        data: descriptor.addr,
        end: descriptor.addr + descriptor.size(),
        head,
        time,
        ..Frame::default()
    }
}
