//! Choices made when a program is loaded.

use crate::limits;

/// How to run a program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Backend {
    /// As machine code.
    #[default]
    Jit,
    /// In the checking interpreter.
    Interpreter,
}

/// When the JIT prefetches. No result depends on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Prefetch {
    /// Packets, or packets and large maps, where the auto-tuner finds that it pays.
    #[default]
    WhenFaster,
    /// For every batch and every map, and with tail calls by table, for tests.
    Always,
    /// Not at all.
    Never,
}

/// Choices made when a program is loaded.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// How to run it.
    pub backend: Backend,
    /// Loop iterations for each packet before it faults.
    pub fuel: u32,
    /// How many instructions the expansion of calls may add.
    pub inline_budget: usize,
    /// When to fetch ahead.
    pub prefetch: Prefetch,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            backend: Backend::Jit,
            fuel: limits::DEFAULT_FUEL,
            inline_budget: limits::DEFAULT_INLINE_BUDGET,
            prefetch: Prefetch::default(),
        }
    }
}
