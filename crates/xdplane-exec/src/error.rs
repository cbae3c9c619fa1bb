//! Why a command could not be run.

use std::fmt::Display;

use xdplane_abi::Errno;

/// Why a command could not be run, or its packets could not be replayed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is missing, or cannot be executed.
    #[error("cannot run `{name}`: {cause}")]
    Command {
        /// As it was given.
        name: String,
        /// What `execvp` said.
        cause: Errno,
    },
    /// The system does not allow `ptrace`.
    #[error(
        "cannot trace the command: {0}. Allow ptrace: set the sysctl kernel.yama.ptrace_scope to 0 \
         or 1, or give a container CAP_SYS_PTRACE or a seccomp profile that permits it. A process \
         also has only one tracer, so this cannot run under a debugger, strace or itself"
    )]
    Tracing(Errno),
    /// Any other failure, in words.
    #[error("{0}")]
    System(String),
}

impl Error {
    /// The exit code that a shell gives for a command that it cannot run.
    pub fn shell_code(&self) -> Option<u8> {
        let Self::Command { cause, .. } = self else { return None };
        Some(if *cause == Errno::ENOENT { 127 } else { 126 })
    }

    pub(crate) fn system<E: Display>(what: &'static str) -> impl Fn(E) -> Self {
        move |cause| Self::System(format!("{what}: {cause}"))
    }
}
