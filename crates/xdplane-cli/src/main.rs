//! The `xdplane` command.

#![forbid(unsafe_code)]
// These macros panic on a closed pipe or a full disk. `console` does not.
#![deny(clippy::print_stdout, clippy::print_stderr)]
// Shared modules have parts that only the Linux commands use.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod args;
#[cfg(target_os = "linux")]
mod attach;
mod bench;
mod builtins;
#[cfg(target_os = "linux")]
mod change;
mod check;
mod console;
#[cfg(target_os = "linux")]
mod control;
mod cover;
mod diff;
mod input;
mod listing;
#[cfg_attr(not(target_os = "linux"), path = "live/elsewhere.rs")]
mod live;
#[cfg(target_os = "linux")]
mod map;
#[cfg(target_os = "linux")]
mod metrics;
mod numbers;
mod output;
mod program;
mod progress;
mod run;
#[cfg(target_os = "linux")]
mod serve;
mod signals;
mod spool;
#[cfg(target_os = "linux")]
mod status;
mod summary;
mod test;
mod trace;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use args::{Cli, Command};

/// How a command ended. The numbers are the exit codes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Done = 0,
    /// The work was done, and it showed a mistake in the program or a result that is unknown.
    Finding = 1,
    /// Bad usage, bad input, or the system refused.
    Failed = 2,
}

fn main() -> ExitCode {
    let status = execute().unwrap_or_else(|error| {
        console::error(&error);
        Status::Failed
    });
    console::finish();
    ExitCode::from(if console::is_broken() { Status::Failed } else { status } as u8)
}

fn execute() -> Result<Status> {
    match Cli::try_parse_from(args::join_captures(std::env::args_os())).map(|cli| cli.command) {
        Ok(Command::Run(args)) => run::run(&args),
        #[cfg(target_os = "linux")]
        Ok(Command::Capture(args)) => live::capture(&args),
        Ok(Command::Diff(args)) => diff::diff(&args),
        Ok(Command::Test(args)) => test::test(&args),
        #[cfg(target_os = "linux")]
        Ok(Command::Attachment(command)) => {
            control::forward(&command)?.map_or_else(|| attach::execute(&command), Ok)
        }
        #[cfg(target_os = "linux")]
        Ok(Command::Map(args)) => map::map(&args),
        Ok(Command::Bench(args)) => bench::bench(&args),
        Ok(Command::Check(args)) => check::check(&args),
        Ok(Command::Trace(args)) => trace::trace(&args),
        Ok(Command::Cover(args)) => cover::cover(&args),
        Ok(Command::Completions { shell }) => completions(shell),
        // Help and the version come this way too.
        Err(usage) => {
            usage.print().context(console::CANNOT_PRINT)?;
            Ok(if usage.use_stderr() { Status::Failed } else { Status::Done })
        }
    }
}

fn completions(shell: Shell) -> Result<Status> {
    // Into memory first: the generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "xdplane", &mut script);
    console::print(&String::from_utf8_lossy(&script))?;
    Ok(Status::Done)
}
