//! One program's code, which an environment keeps for whoever runs it or makes a tail call to it.

use std::sync::{Arc, OnceLock};

use xdplane_object::LinkedProgram;

use super::compiler::Compiler;
use super::prefetcher::Prefetcher;
use super::{Backend, Environment, Listing, Options};
use crate::analysis::unwritten::Tracking;
use crate::analysis::{Analysis, ProgramInfo};
use crate::cfg::Graph;
use crate::codegen::{MachineCode, Session};
use crate::error::LoadError;
use crate::interpreter::Interpreter;
use crate::ir::Form;
use crate::ir::passes::Purpose;
use crate::isa::Code;
use crate::limits;
use crate::link::Executable;
use crate::runtime::{CpuState, Frame};

#[derive(Debug)]
pub(crate) struct LoadedProgram {
    /// Its index in the environment.
    pub id: u32,
    pub code: Code,
    graph: Graph,
    pub info: ProgramInfo,
    pub options: Options,
    tracking: Option<Arc<Tracking>>,
    pub lazy: Lazy,
}

/// What is made only when it is needed.
#[derive(Debug, Default)]
pub(crate) struct Lazy {
    /// Until this is set, batches are interpreted.
    pub batch_loop: OnceLock<BatchLoop>,
    /// Compiled with the batch loop, if it can be of use.
    pub prefetcher: OnceLock<Prefetcher>,
    /// Compiled when a truncated packet first needs it.
    truncated_loop: OnceLock<Result<BatchLoop, LoadError>>,
    /// Compiled when it first goes into a program array; then the same for truncated packets.
    targets: [OnceLock<MachineCode>; 2],
    /// Also follows the unwritten stack that causes no fault.
    leak_tracking: OnceLock<Option<Tracking>>,
}

/// Where the JIT's code for a batch is.
#[derive(Debug)]
pub(crate) enum BatchLoop {
    Own(Box<Executable>),
    /// In each generation, since it makes tail calls.
    Dispatched,
}

/// A batch loop and its prefetcher.
type Compiled = (MachineCode, Option<Prefetcher>);

fn compile_batch(compiler: Compiler<'_>) -> Result<Compiled, LoadError> {
    Ok((compiler.compile(Form::Batch, Purpose::Run)?, Prefetcher::new(compiler)?))
}

impl LoadedProgram {
    /// Adds a program to the environment. Only if it `runs_batches` is anything compiled yet.
    pub(crate) fn load(
        source: LinkedProgram,
        environment: &Environment,
        options: Options,
        runs_batches: bool,
    ) -> Result<Arc<Self>, LoadError> {
        let code = Code::decode(source, |index| environment.map_or_reason(index))?;
        let loaded = Self::from_code(code, environment, options, runs_batches)?;
        environment.load_callbacks_of(&loaded, options)?;
        Ok(loaded)
    }

    pub(super) fn from_code(
        code: Code,
        environment: &Environment,
        mut options: Options,
        runs_batches: bool,
    ) -> Result<Arc<Self>, LoadError> {
        let graph = Graph::new(&code, options.inline_budget)?;
        let analysis = Analysis::new(&code, &graph, environment);
        let info = ProgramInfo::new(&analysis)?;
        if code.has_open_loops {
            options.fuel = options.fuel.saturating_mul(limits::OPEN_LOOP_FACTOR);
        }
        let compiler = Compiler { analysis: &analysis, info: &info, options };
        let compiles = runs_batches && options.backend == Backend::Jit;
        let compiled = compiles.then(|| compile_batch(compiler)).transpose()?;
        let (tracking, lazy) = (analysis.tracking().cloned(), Lazy::default());
        let loaded =
            environment.add_program(|id| Self { id, code, graph, info, options, tracking, lazy });
        compiled.map_or(Ok(()), |compiled| loaded.install(compiled, environment))?;
        Ok(loaded)
    }

    pub(crate) fn analyse<'a>(&'a self, environment: &'a Environment) -> Analysis<'a> {
        Analysis::new(&self.code, &self.graph, environment)
    }

    fn with_compiler<T>(
        &self,
        environment: &Environment,
        work: impl FnOnce(Compiler<'_>) -> T,
    ) -> T {
        work(Compiler {
            analysis: &self.analyse(environment),
            info: &self.info,
            options: self.options,
        })
    }

    pub(crate) fn list(
        &self,
        environment: &Environment,
        listing: Listing,
    ) -> Result<String, LoadError> {
        self.with_compiler(environment, |compiler| compiler.list(listing))
    }

    /// Compiles the batch loop, if the backend wants one and there is none.
    pub(crate) fn prepare(&self, environment: &Environment) -> Result<(), LoadError> {
        if self.options.backend != Backend::Jit || self.lazy.batch_loop.get().is_some() {
            return Ok(());
        }
        self.install(self.with_compiler(environment, compile_batch)?, environment)
    }

    /// The batch loop that notices truncated bytes. With tail calls it takes the other's place.
    pub(crate) fn truncated_loop(
        &self,
        environment: &Environment,
    ) -> Result<&BatchLoop, LoadError> {
        let compile = || {
            let code = self
                .with_compiler(environment, |it| it.compile(Form::Batch, Purpose::RunTruncated))?;
            if self.info.makes_tail_calls {
                environment.watch_truncated_in_targets();
            }
            self.place(code, environment)
        };
        self.lazy.truncated_loop.get_or_init(compile).as_ref().map_err(Clone::clone)
    }

    /// The code that a tail call leads to.
    pub(super) fn as_target(
        &self,
        environment: &Environment,
        watches_truncated: bool,
    ) -> Result<&MachineCode, LoadError> {
        let target = &self.lazy.targets[usize::from(watches_truncated)];
        if let Some(code) = target.get() {
            return Ok(code);
        }
        let purpose = if watches_truncated { Purpose::RunTruncated } else { Purpose::Run };
        let code = self.with_compiler(environment, |it| {
            it.compile(Form::Target { program: self.id }, purpose)
        })?;
        Ok(target.get_or_init(|| code))
    }

    fn install(
        &self,
        (code, prefetcher): Compiled,
        environment: &Environment,
    ) -> Result<(), LoadError> {
        if let Some(prefetcher) = prefetcher {
            self.lazy.prefetcher.get_or_init(|| prefetcher);
        }
        let batch_loop = self.place(code, environment)?;
        self.lazy.batch_loop.get_or_init(|| batch_loop);
        Ok(())
    }

    fn place(&self, code: MachineCode, environment: &Environment) -> Result<BatchLoop, LoadError> {
        match self.info.makes_tail_calls {
            true => environment.add_entry(self.id, code).map(|()| BatchLoop::Dispatched),
            false => Ok(BatchLoop::Own(Box::new(Executable::of(&code)?))),
        }
    }

    /// For a run of its machine code. Here and below, `environment` is its own.
    #[inline]
    pub(crate) fn session<'a>(
        &'a self,
        environment: &'a Environment,
        cpu: &'a mut CpuState,
        frames: &[Frame],
    ) -> Session<'a> {
        Session::new((self.id, &self.code), (environment, environment), cpu, frames)
    }

    pub(crate) fn interpreter<'a>(
        &'a self,
        environment: &'a Environment,
        finds_leaks: bool,
    ) -> Interpreter<'a> {
        let follow_all = || Tracking::new(&self.analyse(environment), |_| true);
        let tracking = match finds_leaks {
            true => self.lazy.leak_tracking.get_or_init(follow_all).as_ref(),
            false => self.tracking.as_deref(),
        };
        let Self { id, ref code, ref graph, options: Options { fuel, .. }, .. } = *self;
        Interpreter {
            id,
            code,
            graph,
            tracking,
            fuel,
            resources: environment,
            targets: environment,
        }
    }
}
