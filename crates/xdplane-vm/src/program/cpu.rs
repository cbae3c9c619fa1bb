//! One worker's own state.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::timers::SpareLogs;
use super::tuning::Tuning;
use crate::auto_tuner::AutoTuner;
use crate::environment::{Environment, KeyBuffers};
use crate::link::Generation;
use crate::runtime::CpuState;
use crate::watch::Watch;

/// One worker's own state. It dereferences to the part that programs and helpers use.
#[derive(Debug)]
pub struct Cpu {
    pub(super) state: CpuState,
    /// The code that tail calls last ran on.
    pub(super) generation: Option<Arc<Generation>>,
    pub(super) tuner: AutoTuner<Tuning>,
    /// Made when a prefetcher first runs.
    pub(super) keys: Option<Box<KeyBuffers>>,
    /// Made when a timer first fires.
    pub(super) spare_logs: Option<Box<SpareLogs>>,
    /// While there is one, programs run in the interpreter, which shows it each instruction.
    pub watch: Option<Box<Watch>>,
}

impl Cpu {
    /// The state for worker number `index`.
    ///
    /// # Panics
    /// If the environment has no such worker.
    pub fn new(environment: &Environment, index: u32) -> Result<Self, xdplane_arena::Error> {
        let state = CpuState::new(environment, index)?;
        Ok(Self {
            state,
            generation: None,
            tuner: AutoTuner::default(),
            keys: None,
            spare_logs: None,
            watch: None,
        })
    }
}

impl Deref for Cpu {
    type Target = CpuState;

    #[inline]
    fn deref(&self) -> &CpuState {
        &self.state
    }
}

impl DerefMut for Cpu {
    #[inline]
    fn deref_mut(&mut self) -> &mut CpuState {
        &mut self.state
    }
}
