//! A host's pipeline: XDP and then tc ingress for incoming packets, and tc egress for outgoing ones.
//!
//! The programs share maps, so where a packet meets several, it meets them all before the next
//! packet starts. Afterwards the worker's logs are as if one program had run the whole batch.

use std::mem::{swap, take};
use std::ops::Range;
use std::slice;
use std::sync::Arc;

use xdplane_abi::verdict::{tc, xdp};
use xdplane_arena::Addr;
use xdplane_maps::Target;
use xdplane_object::Object;
use xdplane_object::chain::Counts;
use xdplane_vm::skb::{Cloned, Owner, SkbFields, SkbVerdict};
use xdplane_vm::{Cpu, Event, Events, Fault, FaultKind, Frame, Unknown};

use super::{FaultCounter, TcLog};
use crate::engine::backend::Runtime;
use crate::engine::backend::kernel::Kernel;
use crate::{Direction, Error, Hook, Result};

/// An error comes with the number of frames that ran before it.
type Ran = Result<(), (usize, Error)>;

/// One worker's pipeline.
#[derive(Debug)]
pub(crate) struct Pipeline {
    /// For ingress, then for egress.
    steps: [Vec<Step>; 2],
    /// Which way the next batch goes.
    pub direction: Direction,
    /// Of the latest batch.
    pub log: TcLog,
    merged: MergedLogs,
}

/// A tc program, or all the XDP programs.
#[derive(Debug)]
struct Step {
    hook: Hook,
    runner: Runner,
    /// Its member's slot, unless it is a chain, which counts for itself.
    slot: Option<u32>,
    counts: Counts,
}

#[derive(Debug)]
enum Runner {
    Vm(Arc<xdplane_vm::Program>),
    /// With the program's index.
    Kernel(Arc<Kernel>, usize),
}

/// What only the XDP step needs of its worker.
#[derive(Clone, Copy)]
pub(super) struct XdpSettings<'a> {
    pub linear: u32,
    pub fault_counter: Option<&'a FaultCounter>,
}

impl Pipeline {
    /// Loads the tc programs, if the object has any. `entry` is its XDP program, if it has one.
    pub fn load(object: &Object, entry: usize, runtime: &mut Runtime) -> Result<Option<Box<Self>>> {
        if object.tc_members().is_empty() {
            return Ok(None);
        }
        let is_counted = object.counters().is_some();
        let xdp = object
            .chain()
            .first()
            .map(|it| (it.hook, entry, Some(it.slot).filter(|_| !is_counted)));
        let tc = object.tc_members().iter().map(|it| (it.hook, it.program, Some(it.slot)));
        let mut steps = [Vec::new(), Vec::new()];
        for (hook, program, slot) in xdp.into_iter().chain(tc) {
            let runner = match runtime {
                Runtime::Vm(loader) => Runner::Vm(loader.program(object, program)?),
                Runtime::Kernel(kernel) => Runner::Kernel(Arc::clone(kernel), program),
            };
            let step = Step { hook, runner, slot, counts: Counts::default() };
            steps[usize::from(hook.is_egress())].push(step);
        }
        let (direction, (log, merged)) = (Direction::new(steps[0].is_empty()), Default::default());
        Ok(Some(Box::new(Self { steps, direction, log, merged })))
    }

    /// Its programs, unless they are in the kernel.
    pub fn programs(&self) -> impl Iterator<Item = &xdplane_vm::Program> {
        self.steps.iter().flatten().filter_map(|step| match &step.runner {
            Runner::Vm(program) => Some(&**program),
            Runner::Kernel(..) => None,
        })
    }

    /// The verdicts of the member with this slot on this worker.
    pub fn counts(&self, slot: u32) -> Option<Counts> {
        self.steps.iter().flatten().find(|step| step.slot == Some(slot)).map(|step| step.counts)
    }

    /// Runs frames that all go in [`direction`](Self::direction).
    pub(super) fn run(
        &mut self,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        truncated: &mut Vec<Range<Addr>>,
        xdp: XdpSettings<'_>,
    ) -> Ran {
        self.log.clear();
        cpu.skb.egress = Some(self.direction.is_egress());
        let [only] = &mut self.steps[usize::from(self.direction.is_egress())][..] else {
            let done = self.run_singly(cpu, frames, truncated, xdp);
            self.merged.restore(cpu);
            return done;
        };
        let (done, direction) = (only.run(cpu, frames, truncated, xdp), self.direction);
        if only.hook.is_tc() {
            self.log.results.extend(cpu.skb.verdicts.iter().map(|it| (direction, Some(it.code))));
            cpu.faults.iter().for_each(|fault| self.log.results[fault.frame].1 = None);
            swap(&mut self.log.fields, &mut cpu.skb.fields);
            swap(&mut self.log.clones, &mut cpu.skb.clones);
        } else {
            self.log.results.resize(frames.len(), (direction, None));
            cpu.skb.verdicts.clear();
        }
        done
    }

    fn run_singly(
        &mut self,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        truncated: &mut [Range<Addr>],
        xdp: XdpSettings<'_>,
    ) -> Ran {
        let mut missing = Vec::new();
        for (index, frame) in frames.iter_mut().enumerate() {
            missing.clear();
            missing.extend(truncated.get(index).cloned());
            self.run_packet(cpu, (index, frame), &mut missing, xdp).map_err(|it| (index, it.1))?;
            if let Some(missing) = missing.pop() {
                truncated[index] = missing;
            }
        }
        Ok(())
    }

    fn run_packet(
        &mut self,
        cpu: &mut Cpu,
        (index, frame): (usize, &mut Frame),
        truncated: &mut Vec<Range<Addr>>,
        xdp: XdpSettings<'_>,
    ) -> Ran {
        let (mut skb, mut code) = (None::<(SkbVerdict, SkbFields)>, None);
        for step in &mut self.steps[usize::from(self.direction.is_egress())] {
            let is_test_run =
                cpu.skb.owner == Owner::TestRun || matches!(step.runner, Runner::Kernel(..));
            if is_test_run && step.hook.is_tc() && take(&mut frame.metadata) > 0 {
                let kind = FaultKind::unknown(Unknown::TestRunMetadata);
                self.merged.unknowns.push(Fault { frame: index, program: 0, pc: 0, kind });
            }
            if let Some((verdict, fields)) = skb.take() {
                cpu.skb.earlier.push(verdict);
                cpu.skb.earlier_fields.push(fields);
            }
            frame.target = Target::default();
            step.run(cpu, slice::from_mut(frame), truncated, xdp)?;
            self.merged.add(index, cpu);
            if step.hook.is_tc() {
                skb = cpu.skb.verdicts.pop().zip(cpu.skb.fields.pop());
                code =
                    skb.as_ref().map(|(verdict, _)| verdict.code).filter(|_| cpu.faults.is_empty());
                let clones = cpu.skb.clones.drain(..);
                self.log.clones.extend(clones.map(|clone| Cloned { frame: index, ..clone }));
            }
            if frame.verdict != xdp::PASS || code.is_some_and(|code| code != tc::UNSPEC) {
                break;
            }
        }
        let (verdict, fields) = skb.unwrap_or_default();
        self.merged.skb_verdicts.push(verdict);
        self.log.results.push((self.direction, code));
        self.log.fields.push(fields);
        Ok(())
    }
}

impl Step {
    fn run(
        &mut self,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        truncated: &mut Vec<Range<Addr>>,
        xdp: XdpSettings<'_>,
    ) -> Ran {
        if xdp.linear != u32::MAX {
            let linear = if self.hook.is_tc() { u32::MAX } else { xdp.linear };
            frames.iter_mut().for_each(|frame| *frame = frame.split_at(linear));
        }
        match &self.runner {
            Runner::Vm(program) => {
                match truncated.iter().all(Range::is_empty) {
                    true => program.run(cpu, frames),
                    false => (program.run_truncated(cpu, frames, truncated))
                        .map_err(|error| (0, Error::from_load(error)))?,
                }
                let is_xdp_fault = !self.hook.is_tc() && !cpu.faults.is_empty();
                xdp.fault_counter.filter(|_| is_xdp_fault).inspect(|it| it.count(program, cpu));
            }
            Runner::Kernel(kernel, program) => {
                kernel.run(Some(*program), cpu, frames, truncated)?
            }
        }
        for same in frames.chunk_by(|one, next| one.verdict == next.verdict) {
            let Counts { verdicts, unknown, .. } = &mut self.counts;
            *verdicts.get_mut(same[0].verdict as usize).unwrap_or(unknown) += same.len() as u64;
        }
        Ok(())
    }
}

/// The logs of a batch, of which each run of a program has had only one packet.
#[derive(Debug, Default)]
struct MergedLogs {
    faults: Vec<Fault>,
    unknowns: Vec<Fault>,
    events: Events,
    skb_verdicts: Vec<SkbVerdict>,
}

impl MergedLogs {
    fn add(&mut self, frame: usize, cpu: &Cpu) {
        self.faults.extend(cpu.faults.iter().map(|fault| Fault { frame, ..*fault }));
        for unknown in &cpu.unknowns {
            let mut own = self.unknowns.iter().rev().take_while(|it| it.frame == frame);
            if own.all(|known| known.kind != unknown.kind) {
                self.unknowns.push(Fault { frame, ..*unknown });
            }
        }
        cpu.events.iter().for_each(|event| self.events.add(Event { frame, ..event }));
    }

    /// Moves everything to the worker. Its events stay its own, since they know the rings' positions.
    fn restore(&mut self, cpu: &mut Cpu) {
        fn replace<T>(to: &mut Vec<T>, from: &mut Vec<T>) {
            to.clear();
            swap(to, from);
        }
        replace(&mut cpu.faults, &mut self.faults);
        replace(&mut cpu.unknowns, &mut self.unknowns);
        replace(&mut cpu.skb.verdicts, &mut self.skb_verdicts);
        cpu.events.clear();
        self.events.iter().for_each(|event| cpu.events.add(event));
        self.events.clear();
    }
}
