//! A loaded program, ready for any worker.

use std::ops::Range;
use std::sync::Arc;

use xdplane_abi::helper::{Effect, Source};
use xdplane_abi::{Helper, ProgramType};
use xdplane_arena::{Addr, BatchScope};
use xdplane_object::{Line, LinkedProgram, ProgramKind};

use crate::analysis::audit::Auditor;
use crate::body::{BatchLoop, Body};
use crate::helpers::PacketEffect;
use crate::interpreter::Observer;
use crate::isa::Op;
use crate::jit::Executable;
use crate::machine::leftover::Sink;
use crate::watch::Watcher;
use crate::{Concern, Cpu, Environment, Fault, Frame, LoadError, Prefetch, limits};

/// How to run a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// As machine code.
    #[default]
    Jit,
    /// In the checking interpreter.
    Interpreter,
}

/// Choices made at load.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How to run it.
    pub backend: Backend,
    /// Loop iterations for each packet before it faults.
    pub fuel: u32,
    /// How many instructions the expansion of calls may add.
    pub inline_budget: usize,
    /// Cranelift's optimiser takes quadratic time, so larger programs go without it.
    pub optimise_up_to: usize,
    /// When to fetch ahead.
    pub prefetch: Prefetch,
    /// Whether the code is that for [cut packets](Program::run_cut), which sets this itself.
    pub watches_unsaved: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            backend: Backend::Jit,
            fuel: limits::DEFAULT_FUEL,
            inline_budget: 20_000,
            optimise_up_to: 9_000,
            prefetch: Prefetch::default(),
            watches_unsaved: false,
        }
    }
}

/// A program that has been decoded, analysed and, for the JIT, compiled.
#[derive(Debug)]
pub struct Program {
    pub(crate) body: Arc<Body>,
    environment: Arc<Environment>,
}

impl Program {
    /// Loads a program into an environment, which keeps it. Frozen maps must have their final
    /// contents.
    pub fn load(
        source: LinkedProgram,
        environment: Arc<Environment>,
        options: Options,
    ) -> Result<Self, LoadError> {
        Ok(Self { body: Body::load(source, &environment, options, true)?, environment })
    }

    /// As [`load`](Self::load), for a program that only tail calls will lead to. It is compiled
    /// when it goes into an array.
    pub fn load_target(
        source: LinkedProgram,
        environment: Arc<Environment>,
        options: Options,
    ) -> Result<Self, LoadError> {
        Ok(Self { body: Body::load(source, &environment, options, false)?, environment })
    }

    /// Lets a program from [`load_target`](Self::load_target) [`run`](Self::run) at full speed.
    pub fn prepare(&self) -> Result<(), LoadError> {
        self.body.prepare(&self.environment)
    }

    /// What a program array holds to lead here.
    pub fn id(&self) -> u32 {
        self.body.id()
    }

    /// Another program of the same environment, by its [`id`](Self::id).
    pub fn sibling(&self, id: u32) -> Option<Self> {
        let body = Arc::clone(self.environment.program(id)?);
        Some(Self { body, environment: Arc::clone(&self.environment) })
    }

    /// The name of its function.
    pub fn name(&self) -> &str {
        self.body.name()
    }

    /// Whether its section declares that it copes with a packet in several buffers.
    pub fn takes_fragments(&self) -> bool {
        matches!(self.body.code.source.kind, ProgramKind::Xdp { frags: true, .. })
    }

    /// Where its maps are.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Whether the program may change a packet. If not, a packet can be run again as it lies.
    pub fn writes_packets(&self) -> bool {
        self.packet_effect() >= PacketEffect::Writes
    }

    /// Whether the program may move a packet's ends, and so needs frames with room around them.
    #[inline]
    pub fn resizes_packets(&self) -> bool {
        self.packet_effect() == PacketEffect::Resizes
    }

    /// With the targets of tail calls, so putting a program into an array can raise it.
    #[inline]
    fn packet_effect(&self) -> PacketEffect {
        match self.body.survey.makes_tail_calls {
            true => self.body.survey.packet.max(self.environment.dispatcher.packet_effect()),
            false => self.body.survey.packet,
        }
    }

    /// Whether it may run another program, of which nothing else said here need hold.
    pub fn makes_tail_calls(&self) -> bool {
        self.body.survey.makes_tail_calls
    }

    /// The offset past the last byte of a packet that it can touch, tail calls included.
    #[inline]
    pub fn reach(&self) -> u32 {
        self.body.survey.reach
    }

    /// Whether it may read a frame's `time`.
    pub fn reads_clock(&self) -> bool {
        self.helpers().any(|helper| matches!(helper.reads, Some(Source::Clock(_))))
    }

    /// Whether it may set a frame's `target`.
    pub fn redirects(&self) -> bool {
        self.helpers().any(|helper| helper.effect == Some(Effect::Redirect))
    }

    /// Its type.
    pub fn program_type(&self) -> &'static ProgramType {
        self.body.code.source.kind.program_type()
    }

    /// The helpers that the program can reach, not counting the targets of its tail calls.
    pub fn helpers(&self) -> impl Iterator<Item = &'static Helper> {
        Helper::callable().filter(|helper| self.body.survey.helpers.contains(helper.name))
    }

    /// Where stack that it has not written may matter without causing a fault.
    pub fn leftovers(&self) -> Vec<Concern> {
        let wanted = if self.environment.is_live { |_| true } else { |sink: Sink| !sink.faults() };
        self.body.analyse(&self.environment).leftovers(wanted)
    }

    /// The indices of the maps that the program can name.
    pub fn maps(&self) -> impl Iterator<Item = u32> {
        self.body.survey.maps.iter().copied()
    }

    /// Runs each frame in order and sets its verdict. `cpu.faults` and `cpu.events` then hold this
    /// batch's. The frames and `cpu` must belong to the program's environment.
    #[inline]
    pub fn run(&self, cpu: &mut Cpu, frames: &mut [Frame]) {
        let _batch = BatchScope::enter();
        let (body, environment) = (&*self.body, &*self.environment);
        match body.batch_loop.get() {
            _ if cpu.watch.is_some() => self.interpret(cpu, frames, Watcher::default),
            Some(batch_loop) => {
                body.prefetching(environment, cpu, frames, |cpu, frames| match batch_loop {
                    BatchLoop::Own(code) if body.survey.settles_itself => {
                        cpu.start_batch();
                        code.run(0, body, (environment, None), cpu, frames);
                    }
                    BatchLoop::Own(code) => self.run_singly(code, cpu, frames),
                    BatchLoop::Dispatched => self.run_dispatched(cpu, frames),
                })
            }
            None => self.interpret(cpu, frames, || ()),
        }
    }

    /// As [`run`](Self::run), for frames of which a capture did not save the `unsaved` bytes. A
    /// packet for which the program touches those gets an entry in `cpu.unknowns`.
    ///
    /// Afterwards each range ends no later than its packet has, if that has grown again.
    pub fn run_cut(
        &self,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        unsaved: &mut Vec<Range<Addr>>,
    ) -> Result<(), LoadError> {
        assert_eq!(frames.len(), unsaved.len());
        let is_compiled = cpu.watch.is_none() && self.body.batch_loop.get().is_some();
        let code = is_compiled.then(|| self.body.cut_loop(&self.environment)).transpose()?;
        let _batch = BatchScope::enter();
        std::mem::swap(&mut cpu.unsaved.all, unsaved);
        match code {
            Some(BatchLoop::Own(code)) => self.run_singly(code, cpu, frames),
            Some(BatchLoop::Dispatched) => self.run_dispatched(cpu, frames),
            None => self.run(cpu, frames),
        }
        std::mem::swap(&mut cpu.unsaved.all, unsaved);
        Ok(())
    }

    #[inline(never)]
    fn run_singly(&self, code: &Executable, cpu: &mut Cpu, frames: &mut [Frame]) {
        batch(self, self.body.survey.lingers, cpu, frames, |cpu, frames| {
            code.run(0, &self.body, (&self.environment, None), cpu, frames);
        });
    }

    fn run_dispatched(&self, cpu: &mut Cpu, frames: &mut [Frame]) {
        let (body, environment) = (&*self.body, &*self.environment);
        let generation = environment.dispatcher.refresh(cpu.generation.take());
        let (code, start) = generation
            .entry(body.id(), cpu.trials.current.by_table)
            .expect("an entry stays once it is added");
        batch(self, body.survey.lingers || generation.lingers, cpu, frames, |cpu, frames| {
            code.run(start, body, (environment, Some(&generation)), cpu, frames);
        });
        cpu.generation = Some(generation);
    }

    #[inline(never)]
    fn interpret<O: Observer>(
        &self,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        observer: impl Fn() -> O,
    ) {
        // The interpreter counts a packet's tail calls in the `Cpu`.
        let lingers = self.body.survey.lingers || self.body.survey.makes_tail_calls;
        batch(self, lingers, cpu, frames, |cpu, frames| {
            self.body.interpret(&self.environment, cpu, frames, &observer);
        });
    }

    /// What the analysis cannot prove. `is_gpl` says whether the object's licence suits the GPL.
    pub fn concerns(&self, is_gpl: bool) -> Vec<Concern> {
        self.body.analyse(&self.environment).concerns(is_gpl)
    }

    /// Like [`run`](Self::run) in the interpreter, for tests of the analysis.
    ///
    /// # Panics
    /// If something that the analysis claims turns out false.
    pub fn audit(&self, cpu: &mut Cpu, frames: &mut [Frame]) {
        let analysis = self.body.analyse(&self.environment);
        self.interpret(cpu, frames, || Auditor::new(&analysis));
    }

    /// A fault in words: `file.c:LINE: what went wrong; what to do`.
    pub fn describe(&self, fault: &Fault) -> String {
        let code = &self.body_of(fault).code;
        match code.ops.get(fault.pc) {
            Some(Op::Helper(helper)) => {
                format!("{}: {}: {}", code.place(fault.pc), helper.name, fault.kind)
            }
            _ => format!("{}: {}", code.place(fault.pc), fault.kind),
        }
    }

    /// The source line of a fault, where the object has line information.
    pub fn line(&self, fault: &Fault) -> Option<&Line> {
        self.body_of(fault).code.line(fault.pc)
    }

    /// The function that a fault cut short. None was, where the program ended holding something.
    pub fn interrupted(&self, fault: &Fault) -> Option<&xdplane_object::Function> {
        use crate::FaultKind;
        let ended = [FaultKind::LOCK_KEPT, FaultKind::RECORD_KEPT].contains(&fault.kind);
        self.body_of(fault).code.source_function(fault.pc).filter(|_| !ended)
    }

    fn body_of(&self, fault: &Fault) -> &Body {
        self.environment.program(fault.program).unwrap_or(&self.body)
    }
}

/// Runs packet by packet if something `lingers` that the end of each must settle.
#[inline]
fn batch(
    program: &Program,
    lingers: bool,
    cpu: &mut Cpu,
    frames: &mut [Frame],
    run: impl Fn(&mut Cpu, &mut [Frame]),
) {
    cpu.start_batch();
    if program.filters().is_some() {
        return program.filter(cpu, frames, &run);
    }
    if !lingers && !cpu.has_cut_packets() {
        return run(cpu, frames);
    }
    for (index, frame) in frames.iter_mut().enumerate() {
        let earlier = cpu.faults.len();
        cpu.start_packet(index);
        run(cpu, std::slice::from_mut(frame));
        cpu.faults[earlier..].iter_mut().for_each(|fault| fault.frame = index);
        cpu.settle(index, frame);
    }
}
