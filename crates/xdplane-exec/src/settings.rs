//! How programs are loaded and run.

use std::sync::Arc;

use xdplane::unstable::hosted;
use xdplane::{Conntrack, Routes};
use xdplane_arena::Arena;
use xdplane_verifier::Linux;
use xdplane_vm::{Backend, Environment, Options};

/// Which runs to trace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Traced {
    /// Every one.
    All,
    /// The test run with this number, from 1, and the replayed packet with this frame number.
    Number(u64),
    /// Every run of a program whose function has this name.
    Function(String),
}

impl Traced {
    pub(crate) fn matches(&self, number: u64, function: &str) -> bool {
        match self {
            Self::All => true,
            Self::Number(own) => *own == number,
            Self::Function(own) => own == function,
        }
    }
}

/// How programs are loaded and run.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Run them in the interpreter, and not in the JIT.
    pub interprets: bool,
    /// The loop iterations that one run may take, if not the usual number.
    pub fuel: Option<u32>,
    /// Decides their random numbers.
    pub seed: u64,
    /// Load them without the verifier. A mistake then shows as a fault.
    pub skips_verifier: bool,
    /// The release whose verifier decides, if not the running one.
    pub linux: Option<Linux>,
    /// Count how often each line and branch runs.
    pub counts_lines: bool,
    /// The runs to explain.
    pub traced: Vec<Traced>,
    /// Report what `bpf_printk` prints.
    pub shows_printk: bool,
    /// Answers `bpf_fib_lookup` and `bpf_check_mtu`.
    pub routes: Option<Routes>,
    /// Answers the conntrack kfuncs.
    pub conntrack: Option<Conntrack>,
}

impl Settings {
    pub(crate) fn linux(&self) -> Linux {
        self.linux.or_else(|| xdplane_kernel::release().parse().ok()).unwrap_or(Linux::OLDEST)
    }

    pub(crate) fn options(&self) -> Options {
        let backend = if self.interprets { Backend::Interpreter } else { Backend::Jit };
        let usual = Options::default();
        Options { backend, fuel: self.fuel.unwrap_or(usual.fuel), ..usual }
    }

    pub(crate) fn environment(
        &self,
        arena: &Arc<Arena>,
        cpus: u32,
        is_live: bool,
    ) -> Arc<Environment> {
        let mut environment = Environment::new(Arc::clone(arena), cpus);
        (environment.seed, environment.is_live) = (self.seed, is_live);
        hosted::describe_host(&mut environment, self.routes.as_ref(), self.conntrack.as_ref());
        Arc::new(environment)
    }
}
