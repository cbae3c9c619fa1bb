//! Runs a batch in the backend that suits it.

use std::ops::Range;

use xdplane_abi::program_type::Buffer;
use xdplane_arena::{Addr, BatchScope};

use super::{Cpu, Program};
use crate::analysis::ImageWords;
use crate::environment::{BatchLoop, LoadedProgram};
use crate::error::LoadError;
use crate::interpreter::Observer;
use crate::interpreter::audit::Auditor;
use crate::link::Executable;
use crate::program_type::Batch;
use crate::runtime::{CpuState, Frame};
use crate::watch::Watcher;

impl Program {
    /// Runs each frame in order and sets its verdict. `cpu.faults` and `cpu.events` then hold this
    /// batch's. The frames and `cpu` must belong to the program's environment.
    #[inline]
    pub fn run(&self, cpu: &mut Cpu, frames: &mut [Frame]) {
        let batch = BatchScope::enter();
        cpu.thread = batch.thread();
        self.note_arrivals(cpu, frames);
        let (loaded, environment) = (&*self.loaded, &*self.environment);
        match (&mut cpu.watch, loaded.lazy.batch_loop.get()) {
            (Some(watch), _) => self.interpret(&mut cpu.state, frames, &mut Watcher(watch)),
            (None, None) => self.interpret(&mut cpu.state, frames, &mut ()),
            (None, Some(batch_loop)) => self.tuned(cpu, frames, |cpu, frames| match batch_loop {
                BatchLoop::Own(code) if self.program_type().buffer == Buffer::Xdp => {
                    cpu.start_batch();
                    let mut session = loaded.session(environment, cpu, frames);
                    session.cleans_up = true;
                    code.run(0, session, frames);
                    cpu.end_batch();
                }
                BatchLoop::Own(code) => self.run_own(code, cpu, frames),
                BatchLoop::Dispatched => self.run_dispatched(cpu, frames),
            }),
        }
    }

    /// As [`run`](Self::run), for frames of which a capture did not save the `truncated` bytes. A
    /// packet for which the program accesses those gets an entry in `cpu.unknowns`.
    ///
    /// Afterwards each range ends no later than its packet has, if that has grown again.
    pub fn run_truncated(
        &self,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        truncated: &mut Vec<Range<Addr>>,
    ) -> Result<(), LoadError> {
        assert_eq!(frames.len(), truncated.len());
        let is_compiled = cpu.watch.is_none() && self.loaded.lazy.batch_loop.get().is_some();
        let code =
            is_compiled.then(|| self.loaded.truncated_loop(&self.environment)).transpose()?;
        let batch = BatchScope::enter();
        cpu.thread = batch.thread();
        self.note_arrivals(cpu, frames);
        std::mem::swap(&mut cpu.truncated.all, truncated);
        match code {
            Some(BatchLoop::Own(code)) => self.run_own(code, cpu, frames),
            Some(BatchLoop::Dispatched) => self.run_dispatched(cpu, frames),
            None => self.run(cpu, frames),
        }
        std::mem::swap(&mut cpu.truncated.all, truncated);
        Ok(())
    }

    /// Like [`run`](Self::run) in the interpreter, for tests of the analysis.
    ///
    /// # Panics
    /// If something that the analysis claims turns out false.
    pub fn audit(&self, cpu: &mut Cpu, frames: &mut [Frame]) {
        self.interpret(cpu, frames, &mut Auditor::new(&self.loaded.analyse(&self.environment)));
    }

    #[inline(never)]
    fn run_own(&self, code: &Executable, cpu: &mut CpuState, frames: &mut [Frame]) {
        // The code for truncated packets leaves the cleanup to `Batch`, which runs those singly.
        let cleans_up = !cpu.has_truncated_packets();
        Batch { needs_cleanup: false, ..self.batch() }.run(cpu, frames, |cpu, frames| {
            let mut session = self.loaded.session(&self.environment, cpu, frames);
            session.cleans_up = cleans_up;
            code.run(0, session, frames);
        });
    }

    fn run_dispatched(&self, cpu: &mut Cpu, frames: &mut [Frame]) {
        let generation = self.environment.dispatcher.refresh(cpu.generation.take());
        let entry = generation.entry(self.id(), cpu.tuner.current.by_table);
        let (code, start) = entry.expect("an entry stays once it is added");
        let mut batch = self.batch();
        batch.needs_cleanup |= generation.needs_cleanup;
        batch.image = batch.image.with(generation.image);
        batch.needed = batch.image;
        batch.run(cpu, frames, |cpu, frames| {
            let mut session = self.loaded.session(&self.environment, cpu, frames);
            session.targets = Some(&generation.targets);
            code.run(start, session, frames);
        });
        cpu.generation = Some(generation);
    }

    #[inline(never)]
    fn interpret(&self, cpu: &mut CpuState, frames: &mut [Frame], observer: &mut impl Observer) {
        let interpreter = self.loaded.interpreter(&self.environment, observer.finds_leaks());
        // It relies on no analysis, and counts a packet's tail calls in the worker's state.
        let mut batch = Batch { image: ImageWords::ALL, ..self.batch() };
        if self.makes_tail_calls() {
            batch.needs_cleanup = true;
            batch.needed = batch.needed.with(self.environment.dispatcher.image());
        }
        batch.run(cpu, frames, |cpu, frames| interpreter.run(cpu, frames, observer));
    }

    /// Without what the targets of its tail calls need.
    #[inline]
    fn batch(&self) -> Batch<'_> {
        let LoadedProgram { id, code, info, .. } = &*self.loaded;
        let (needs_cleanup, image) = (info.needs_cleanup, info.image);
        let (resources, arena) = (&**self.environment, &self.environment.arena);
        Batch { arena, resources, program: *id, code, info, needs_cleanup, image, needed: image }
    }
}
