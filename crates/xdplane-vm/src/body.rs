//! One program's code, which an environment keeps for whoever runs it or makes a tail call to it.

use std::sync::OnceLock;

use xdplane_object::LinkedProgram;

use crate::analysis::Analysis;
use crate::graph::Graph;
use crate::interpreter::{Interpreter, Observer};
use crate::isa::{Code, Pc};
use crate::jit::Compiled;
use crate::machine::{Machine, Origin};
use crate::survey::Survey;
use crate::{Backend, Cpu, Environment, Frame, LoadError, Options, limits};

#[derive(Debug)]
pub(crate) struct Body {
    /// Its index in the environment, once it is there.
    pub id: OnceLock<u32>,
    pub code: Code,
    pub graph: Graph,
    pub survey: Survey,
    pub fuel: u32,
    compiled: Option<Compiled>,
}

impl Body {
    pub(crate) fn new(
        source: LinkedProgram,
        environment: &Environment,
        options: Options,
    ) -> Result<Self, LoadError> {
        let code = Code::decode(source, environment)?;
        let graph = Graph::new(&code, options.inline_budget)?;
        let analysis = Analysis::new(&code, &graph, environment);
        let survey = Survey::new(&analysis)?;
        let fuel = options.fuel.saturating_mul(if code.has_open_loops {
            limits::OPEN_LOOP_FACTOR
        } else {
            1
        });
        let compiled = match options.backend {
            Backend::Jit => Some(Compiled::new(&analysis, Options { fuel, ..options })?),
            Backend::Interpreter => None,
        };
        Ok(Self { id: OnceLock::new(), code, graph, survey, fuel, compiled })
    }

    /// Sets each frame's verdict, and adds to `cpu.faults`. `environment` is its own.
    #[inline]
    pub(crate) fn run(&self, environment: &Environment, cpu: &mut Cpu, frames: &mut [Frame]) {
        match &self.compiled {
            Some(compiled) => compiled.run(self, environment, cpu, frames),
            None => self.interpret(environment, cpu, frames, || ()),
        }
    }

    pub(crate) fn interpret<O: Observer>(
        &self,
        environment: &Environment,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        observer: impl Fn() -> O,
    ) {
        let interpreter =
            Interpreter { code: &self.code, spends_fuel: &self.graph.spends_fuel, fuel: self.fuel };
        for (index, frame) in frames.iter_mut().enumerate() {
            let mut machine = Machine { environment, cpu, frame, depth: 0, origin: self.origin(0) };
            frame.verdict = match interpreter.run(&mut machine, &mut observer()) {
                Ok(code) => code as u32,
                Err((pc, kind)) => {
                    cpu.record(self.origin(pc).fault(index, kind));
                    0
                }
            };
        }
    }

    pub(crate) fn origin(&self, pc: Pc) -> Origin {
        Origin { program: self.id(), pc }
    }

    pub(crate) fn id(&self) -> u32 {
        self.id.get().copied().unwrap_or_default()
    }
}
