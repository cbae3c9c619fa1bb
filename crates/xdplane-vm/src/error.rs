//! Why a program could not be loaded.

/// A program could not be loaded. Places are `file.c:LINE` where the object says.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LoadError {
    /// The instructions are damaged, or no eBPF runtime could run them.
    #[error("{place}: {problem}. Build the object again with `clang -target bpf -O2 -g`")]
    Invalid {
        /// Where.
        place: String,
        /// What is wrong there.
        problem: String,
    },
    /// The program can reach helpers, maps or instructions that the engine cannot give it.
    /// Each entry is a place and what is needed there.
    #[error("the program needs what the engine cannot give it:\n  {}", .0.join("\n  "))]
    Unsupported(Vec<String>),
    /// The program is past one of the [`limits`](crate::limits).
    #[error("{0}")]
    Limit(String),
    /// Cranelift or the system refused to make machine code.
    #[error("the JIT failed: {0}. The interpreter backend needs no code generation")]
    Jit(String),
}
