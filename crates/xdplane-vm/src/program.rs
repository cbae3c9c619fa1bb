//! A loaded program, ready for any worker.

use std::collections::BTreeSet;
use std::sync::Arc;

use xdplane_object::{Line, LinkedProgram};

use crate::analysis::audit::Auditor;
use crate::analysis::{Access, Analysis};
use crate::graph::Graph;
use crate::helpers::{Helper, PacketEffect};
use crate::interpreter::{Interpreter, Observer};
use crate::isa::{Code, Op, Touch};
use crate::jit::Compiled;
use crate::machine::Machine;
use crate::{Cpu, Environment, Fault, Frame, LoadError, limits};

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
}

impl Default for Options {
    fn default() -> Self {
        Self {
            backend: Backend::Jit,
            fuel: limits::DEFAULT_FUEL,
            inline_budget: 50_000,
            optimise_up_to: 6_000,
        }
    }
}

/// What the instructions that can be reached add up to.
#[derive(Debug, Default)]
struct Survey {
    packet: PacketEffect,
    /// Each reason, with its first instruction.
    unsupported: Vec<(usize, usize)>,
}

/// A program that has been decoded, analysed and, for the JIT, compiled.
#[derive(Debug)]
pub struct Program {
    code: Code,
    graph: Graph,
    environment: Arc<Environment>,
    fuel: u32,
    packet: PacketEffect,
    compiled: Option<Compiled>,
}

impl Program {
    /// Loads a program. Frozen maps must have their final contents.
    pub fn load(
        source: LinkedProgram,
        environment: Arc<Environment>,
        options: Options,
    ) -> Result<Self, LoadError> {
        let code = Code::decode(source, &environment)?;
        let graph = Graph::new(&code, options.inline_budget)?;
        let analysis = Analysis::new(&code, &graph, &environment);
        let survey = Survey::new(&analysis);
        survey.refuse_unsupported(&code)?;
        let compiled = match options.backend {
            Backend::Jit => Some(Compiled::new(&analysis, options)?),
            Backend::Interpreter => None,
        };
        let Survey { packet, .. } = survey;
        Ok(Self { code, graph, environment, fuel: options.fuel, packet, compiled })
    }

    /// Whether the program may change a packet. If not, a packet can be run again as it lies.
    pub fn writes_packets(&self) -> bool {
        self.packet >= PacketEffect::Writes
    }

    /// Whether the program may move a packet's ends, and so needs frames with room around them.
    pub fn resizes_packets(&self) -> bool {
        self.packet == PacketEffect::Resizes
    }

    /// Runs each frame in order and sets its verdict. `cpu.faults` then holds this batch's faults.
    /// The frames and `cpu` must belong to the program's environment.
    #[inline]
    pub fn run(&self, cpu: &mut Cpu, frames: &mut [Frame]) {
        cpu.faults.clear();
        match &self.compiled {
            Some(compiled) => compiled.run(&self.code, &self.environment, self.fuel, cpu, frames),
            None => self.interpret(cpu, frames, || ()),
        }
    }

    /// Like [`run`](Self::run) in the interpreter, for tests of the analysis.
    ///
    /// # Panics
    /// If something that the analysis claims turns out false.
    pub fn audit(&self, cpu: &mut Cpu, frames: &mut [Frame]) {
        let analysis = Analysis::new(&self.code, &self.graph, &self.environment);
        cpu.faults.clear();
        self.interpret(cpu, frames, || Auditor::new(&analysis));
    }

    fn interpret<O: Observer>(
        &self,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        observer: impl Fn() -> O,
    ) {
        let interpreter =
            Interpreter { code: &self.code, spends_fuel: &self.graph.spends_fuel, fuel: self.fuel };
        for (index, frame) in frames.iter_mut().enumerate() {
            let mut machine = Machine { environment: &self.environment, cpu, frame, depth: 0 };
            frame.verdict = match interpreter.run(&mut machine, &mut observer()) {
                Ok(code) => code as u32,
                Err((pc, kind)) => {
                    cpu.faults.push(Fault { frame: index, pc, kind });
                    0
                }
            };
        }
    }

    /// A fault in words: `file.c:LINE: what went wrong; what to do`.
    pub fn describe(&self, fault: &Fault) -> String {
        let helper = self.helper_at(fault.pc).map(|helper| format!("{}: ", helper.name()));
        format!("{}: {}{}", self.code.place(fault.pc), helper.unwrap_or_default(), fault.kind)
    }

    /// The source line of a fault, where the object has line information.
    pub fn line(&self, fault: &Fault) -> Option<&Line> {
        self.code.source.line_at(fault.pc)
    }

    fn helper_at(&self, pc: usize) -> Option<&Helper> {
        match self.code.ops.get(pc)? {
            Op::Helper(helper) => Some(helper),
            _ => None,
        }
    }
}

impl Survey {
    fn new(analysis: &Analysis<'_>) -> Self {
        let mut survey = Self::default();
        analysis.for_each(|pc, op, state| {
            let mut note = |base, access: Access, touch| {
                if touch != Touch::Read && state.may_be_packet(base, &access) {
                    survey.packet = survey.packet.max(PacketEffect::Writes);
                }
            };
            if let Some((place, touch)) = op.memory() {
                note(place.base, state.access(place, touch), touch);
            }
            match op {
                Op::Helper(helper) => {
                    let pointers = state.helper_accesses(helper, analysis.environment);
                    pointers.into_iter().for_each(|arg| note(arg.reg, arg.access, arg.touch));
                    survey.packet = survey.packet.max(helper.packet);
                }
                Op::Unsupported { reason, .. } => survey.unsupported.push((pc, reason)),
                _ => {}
            }
        });
        survey.unsupported.sort_unstable();
        survey
    }

    fn refuse_unsupported(&self, code: &Code) -> Result<(), LoadError> {
        const MOST_SHOWN: usize = 20;
        let mut seen = BTreeSet::new();
        let distinct =
            self.unsupported.iter().filter(|&&(_, reason)| seen.insert(&code.unsupported[reason]));
        let lines: Vec<_> = distinct
            .take(MOST_SHOWN)
            .map(|&(pc, reason)| format!("{}: {}", code.place(pc), code.unsupported[reason]))
            .collect();
        if lines.is_empty() { Ok(()) } else { Err(LoadError::Unsupported(lines)) }
    }
}
