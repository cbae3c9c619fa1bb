//! One program's code, which an environment keeps for whoever runs it or makes a tail call to it.

use std::sync::{Arc, OnceLock};

use xdplane_object::LinkedProgram;

use crate::analysis::Analysis;
use crate::analysis::unwritten::Tracking;
use crate::graph::Graph;
use crate::interpreter::{Interpreter, Observer};
use crate::isa::{Code, Pc};
use crate::jit::{Executable, Form, Function, Scout};
use crate::machine::{Machine, Origin};
use crate::survey::Survey;
use crate::watch::Watch;
use crate::{Backend, Cpu, Environment, Frame, LoadError, Options, limits};

#[derive(Debug)]
pub(crate) struct Body {
    /// Its index in the environment, once it is there.
    pub id: OnceLock<u32>,
    pub code: Code,
    pub graph: Graph,
    pub survey: Survey,
    pub fuel: u32,
    pub options: Options,
    /// Until this is set, batches are interpreted.
    pub batch_loop: OnceLock<BatchLoop>,
    /// Compiled with the batch loop, if it can be of use.
    pub scout: OnceLock<Scout>,
    /// Compiled when a cut packet first needs it.
    cut_loop: OnceLock<Result<BatchLoop, LoadError>>,
    /// Compiled when it first goes into a program array; then the same for cut packets.
    targets: [OnceLock<Function>; 2],
    tracking: Option<Arc<Tracking>>,
    /// A probe also follows the leftovers that cause no fault.
    probing: OnceLock<Option<Tracking>>,
}

/// Where the JIT's code for a batch is.
#[derive(Debug)]
pub(crate) enum BatchLoop {
    Own(Box<Executable>),
    /// In each generation, since it makes tail calls.
    Dispatched,
}

/// A batch loop and its scout.
type Compiled = (Function, Option<Scout>);

fn compile_batch(analysis: &Analysis<'_>, options: Options) -> Result<Compiled, LoadError> {
    Ok((Function::new(analysis, options, Form::Batch)?, Scout::new(analysis, options)?))
}

impl Body {
    /// Adds a program to the environment. Only if it `runs_batches` is anything compiled yet.
    pub(crate) fn load(
        source: LinkedProgram,
        environment: &Environment,
        options: Options,
        runs_batches: bool,
    ) -> Result<Arc<Self>, LoadError> {
        let code = Code::decode(source, environment)?;
        let graph = Graph::new(&code, options.inline_budget)?;
        let analysis = Analysis::new(&code, &graph, environment);
        let survey = Survey::new(&analysis)?;
        let fuel = options.fuel.saturating_mul(if code.has_open_loops {
            limits::OPEN_LOOP_FACTOR
        } else {
            1
        });
        let options = Options { fuel, ..options };
        let compiles = runs_batches && options.backend == Backend::Jit;
        let compiled = compiles.then(|| compile_batch(&analysis, options)).transpose()?;
        let tracking = analysis.tracking().cloned();
        let (id, batch_loop, scout, cut_loop, targets, probing) = Default::default();
        let body = Arc::new(Self {
            id,
            code,
            graph,
            survey,
            fuel,
            options,
            batch_loop,
            scout,
            cut_loop,
            targets,
            tracking,
            probing,
        });
        environment.add_program(&body);
        compiled.map_or(Ok(()), |compiled| body.install(compiled, environment))?;
        Ok(body)
    }

    pub(crate) fn name(&self) -> &str {
        &self.code.source.name
    }

    /// Compiles the batch loop, if the back end wants one and there is none.
    pub(crate) fn prepare(&self, environment: &Environment) -> Result<(), LoadError> {
        if self.options.backend != Backend::Jit || self.batch_loop.get().is_some() {
            return Ok(());
        }
        self.install(compile_batch(&self.analyse(environment), self.options)?, environment)
    }

    /// The batch loop that notices unsaved bytes. With tail calls it takes the other's place.
    pub(crate) fn cut_loop(&self, environment: &Environment) -> Result<&BatchLoop, LoadError> {
        let compile = || {
            let options = Options { watches_unsaved: true, ..self.options };
            let function = Function::new(&self.analyse(environment), options, Form::Batch)?;
            if self.survey.makes_tail_calls {
                environment.watch_unsaved_in_targets();
            }
            self.place(function, environment)
        };
        self.cut_loop.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    /// The code that a tail call leads to.
    pub(crate) fn as_target(
        &self,
        environment: &Environment,
        watches_unsaved: bool,
    ) -> Result<&Function, LoadError> {
        let target = &self.targets[usize::from(watches_unsaved)];
        if let Some(function) = target.get() {
            return Ok(function);
        }
        let (form, options) =
            (Form::Target { program: self.id() }, Options { watches_unsaved, ..self.options });
        let function = Function::new(&self.analyse(environment), options, form)?;
        Ok(target.get_or_init(|| function))
    }

    pub(crate) fn analyse<'a>(&'a self, environment: &'a Environment) -> Analysis<'a> {
        Analysis::new(&self.code, &self.graph, environment)
    }

    fn install(
        &self,
        (function, scout): Compiled,
        environment: &Environment,
    ) -> Result<(), LoadError> {
        if let Some(scout) = scout {
            self.scout.get_or_init(|| scout);
        }
        let batch_loop = self.place(function, environment)?;
        self.batch_loop.get_or_init(|| batch_loop);
        Ok(())
    }

    fn place(&self, function: Function, environment: &Environment) -> Result<BatchLoop, LoadError> {
        Ok(match self.survey.makes_tail_calls {
            true => environment.add_entry(self.id(), function).map(|()| BatchLoop::Dispatched)?,
            false => {
                let code = Executable::new(&function.bytes, &[])?;
                crate::perf_map::add(code.address(), [(0..function.bytes.len(), self.name())]);
                BatchLoop::Own(Box::new(code))
            }
        })
    }

    /// Sets each frame's verdict, and adds to `cpu.faults`. `environment` is its own.
    pub(crate) fn interpret<O: Observer>(
        &self,
        environment: &Environment,
        cpu: &mut Cpu,
        frames: &mut [Frame],
        observer: impl Fn() -> O,
    ) {
        let follow_all = || Tracking::new(&self.analyse(environment), |_| true);
        let tracking = match cpu.watch.as_deref() {
            Some(Watch::Probe(_)) => self.probing.get_or_init(follow_all).as_ref(),
            _ => self.tracking.as_deref(),
        };
        let interpreter =
            Interpreter { code: &self.code, graph: &self.graph, tracking, fuel: self.fuel };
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
