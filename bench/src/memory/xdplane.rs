//! Our back ends, with the default options and so with every safety measure.

use std::sync::Arc;

use anyhow::Result;
use xdplane_vm::{Backend, Cpu, Environment, Options, Program};

use super::{Runtime, Setup};

const BATCH: usize = 64;

struct Xdplane {
    program: Program,
    cpu: Cpu,
    setup: Setup,
}

pub fn load(setup: Setup, backend: Backend) -> Result<Box<dyn Runtime>> {
    let environment = Arc::new(Environment::new(Arc::clone(&setup.arena), 1));
    for map in &setup.maps {
        environment.add_map(Ok(Arc::clone(map)));
    }
    let cpu = Cpu::new(&environment, 0)?;
    let options = Options { backend, ..Options::default() };
    let program = Program::load(setup.program.clone(), environment, options)?;
    Ok(Box::new(Xdplane { program, cpu, setup }))
}

impl Runtime for Xdplane {
    fn lap(&mut self) {
        for batch in self.setup.frames.chunks_mut(BATCH) {
            self.program.run(&mut self.cpu, batch);
        }
    }

    fn verdicts(&self) -> Vec<u32> {
        self.setup.frames.iter().map(|frame| frame.verdict).collect()
    }

    fn setup(&self) -> &Setup {
        &self.setup
    }
}
