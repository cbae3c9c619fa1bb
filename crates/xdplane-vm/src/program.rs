//! A loaded program, ready for any worker.

use std::sync::Arc;

use xdplane_object::{Line, LinkedProgram};

use crate::analysis::Analysis;
use crate::analysis::audit::Auditor;
use crate::body::Body;
use crate::helpers::PacketEffect;
use crate::isa::Op;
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
            inline_budget: 20_000,
            optimise_up_to: 9_000,
        }
    }
}

/// A program that has been decoded, analysed and, for the JIT, compiled.
#[derive(Debug)]
pub struct Program {
    body: Arc<Body>,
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
        let body = Arc::new(Body::new(source, &environment, options)?);
        environment.add_program(&body);
        Ok(Self { body, environment })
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

    /// Where its maps are.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }

    /// Whether the program may change a packet. If not, a packet can be run again as it lies.
    pub fn writes_packets(&self) -> bool {
        self.body.survey.packet >= PacketEffect::Writes
    }

    /// Whether the program may move a packet's ends, and so needs frames with room around them.
    pub fn resizes_packets(&self) -> bool {
        self.body.survey.packet == PacketEffect::Resizes
    }

    /// The names of the helpers that the program can reach, tail calls' targets aside.
    pub fn helpers(&self) -> impl Iterator<Item = &str> {
        self.body.survey.helpers.iter().map(String::as_str)
    }

    /// The types that CO-RE relocations took to be as the object declares them.
    pub fn assumed_types(&self) -> impl Iterator<Item = &str> {
        self.body.code.source.assumed_types.iter().map(String::as_str)
    }

    /// The indices of the maps that the program can name.
    pub fn maps(&self) -> impl Iterator<Item = u32> {
        self.body.survey.maps.iter().copied()
    }

    /// Runs each frame in order and sets its verdict. `cpu.faults` and `cpu.events` then hold this
    /// batch's. The frames and `cpu` must belong to the program's environment.
    #[inline]
    pub fn run(&self, cpu: &mut Cpu, frames: &mut [Frame]) {
        self.batch(cpu, frames, |cpu, frames| self.body.run(&self.environment, cpu, frames));
    }

    /// Like [`run`](Self::run) in the interpreter, for tests of the analysis.
    ///
    /// # Panics
    /// If something that the analysis claims turns out false.
    pub fn audit(&self, cpu: &mut Cpu, frames: &mut [Frame]) {
        let analysis = Analysis::new(&self.body.code, &self.body.graph, &self.environment);
        self.batch(cpu, frames, |cpu, frames| {
            self.body.interpret(&self.environment, cpu, frames, || Auditor::new(&analysis));
        });
    }

    #[inline]
    fn batch(&self, cpu: &mut Cpu, frames: &mut [Frame], run: impl Fn(&mut Cpu, &mut [Frame])) {
        cpu.faults.clear();
        cpu.events.clear();
        if !self.body.survey.lingers {
            return run(cpu, frames);
        }
        for (index, frame) in frames.iter_mut().enumerate() {
            let earlier = cpu.faults.len();
            run(cpu, std::slice::from_mut(frame));
            let left_over = cpu.end_packet(index);
            if let Some(fault) = cpu.faults.get_mut(earlier) {
                fault.frame = index;
            } else if let Some(fault) = left_over {
                cpu.faults.push(fault);
                frame.verdict = 0;
            }
        }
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

    fn body_of(&self, fault: &Fault) -> &Body {
        self.environment.program(fault.program).unwrap_or(&self.body)
    }
}
