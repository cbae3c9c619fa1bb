//! What the programs of one engine share: their resources, each other, and the dispatcher.

mod callbacks;
mod compiler;
mod dispatcher;
mod loaded;
mod options;
mod prefetcher;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use xdplane_arena::Arena;

pub use compiler::Listing;
use dispatcher::Dispatcher;
pub use dispatcher::SlotChange;
pub(crate) use loaded::{BatchLoop, LoadedProgram};
pub use options::{Backend, Options, Prefetch};
pub(crate) use prefetcher::KeyBuffers;

use crate::codegen::Programs;
use crate::interpreter::{Interpreter, Interpreters};
use crate::isa::Code;
use crate::runtime::Resources;

/// What the programs of one engine share. It dereferences to their [`Resources`].
#[derive(Debug)]
pub struct Environment {
    resources: Resources,
    pub(crate) dispatcher: Dispatcher,
    programs: boxcar::Vec<Arc<LoadedProgram>>,
}

impl Environment {
    /// An environment without maps or programs.
    pub fn new(arena: Arc<Arena>, workers: u32) -> Self {
        let resources = Resources::new(arena, workers);
        Self { resources, dispatcher: Dispatcher::new(), programs: boxcar::Vec::new() }
    }

    /// `program` is given its id.
    fn add_program(&self, program: impl FnOnce(u32) -> LoadedProgram) -> Arc<LoadedProgram> {
        Arc::clone(&self.programs[self.programs.push_with(|id| Arc::new(program(id as u32)))])
    }

    #[inline]
    pub(crate) fn program(&self, id: u32) -> Option<&Arc<LoadedProgram>> {
        self.programs.get(id as usize)
    }
}

impl Deref for Environment {
    type Target = Resources;

    #[inline]
    fn deref(&self) -> &Resources {
        &self.resources
    }
}

impl DerefMut for Environment {
    fn deref_mut(&mut self) -> &mut Resources {
        &mut self.resources
    }
}

impl Programs for Environment {
    fn code(&self, id: u32) -> Option<&Code> {
        Some(&self.program(id)?.code)
    }
}

impl Interpreters for Environment {
    fn interpreter(&self, id: u32, finds_leaks: bool) -> Option<Interpreter<'_>> {
        Some(self.program(id)?.interpreter(self, finds_leaks))
    }
}
