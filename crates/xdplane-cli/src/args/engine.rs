//! The options that say how a program is loaded.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use xdplane::{Backend, Engine, Routes};

use super::values;
use crate::program::Program;

#[derive(Args)]
#[command(next_help_heading = "Engine")]
pub struct EngineArgs {
    /// Set a global before the program is loaded, a const volatile one too (repeatable)
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::assignment)]
    set: Vec<(String, String)>,

    /// Set a map's max_entries (repeatable)
    #[arg(long, value_name = "NAME=N", value_parser = values::map_size)]
    map_size: Vec<(String, u32)>,

    /// Answer bpf_fib_lookup and bpf_check_mtu from the output of ip addr, ip route, ip -6 route
    /// and ip neigh
    #[arg(long, value_name = "FILE")]
    pub routes: Option<PathBuf>,

    /// What runs the program: machine code, or the reference interpreter
    #[arg(long, value_enum, default_value_t = BackendName::Jit)]
    backend: BackendName,

    /// Spread the flows over N threads, each a CPU of its own to the program
    #[arg(long, value_name = "N", default_value = "1", value_parser = values::positive::<usize>)]
    pub workers: usize,

    /// Seed the generator and the program's random numbers
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,

    /// The loop iterations that one packet may take before it faults [default: 1M]
    #[arg(long, value_name = "N", value_parser = values::positive::<u32>)]
    fuel: Option<u32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum BackendName {
    Jit,
    Interp,
}

impl EngineArgs {
    pub fn load(&self, program: &Program) -> Result<Engine> {
        let backend = match self.backend {
            BackendName::Jit => Backend::Jit,
            BackendName::Interp => Backend::Interpreter,
        };
        let mut builder = program.builder().backend(backend).workers(self.workers).seed(self.seed);
        if let Some(fuel) = self.fuel {
            builder = builder.fuel(fuel);
        }
        if let Some(path) = &self.routes {
            builder = builder.routes(&Routes::open(path)?);
        }
        for (name, value) in &self.set {
            builder = builder.set(name, value);
        }
        for (name, size) in &self.map_size {
            builder = builder.map_size(name, *size);
        }
        Ok(builder.build()?)
    }
}
