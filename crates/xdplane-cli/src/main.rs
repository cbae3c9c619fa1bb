//! The `xdplane` command: arguments and presentation. The work is done by the `xdplane` library.
//!
//! Each module imports only those listed after it: `commands`, `report`, `output`, `args`, `load`,
//! `format`, `process`.

#![forbid(unsafe_code)]
// These macros panic on a closed pipe or a full disk. `console` does not.
#![deny(clippy::print_stdout, clippy::print_stderr)]
// Shared modules have parts that only the Linux commands use.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod args;
mod commands;
mod format;
mod load;
mod output;
mod process;
mod report;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;

use crate::args::Cli;
use crate::process::{Exit, console};

fn main() -> ExitCode {
    xdplane::unstable::set_spelling(process::remedies::spell);
    let exit = execute().unwrap_or_else(|error| {
        console::error(&error);
        Exit::Failed
    });
    console::finish();
    ExitCode::from(if console::is_broken() { Exit::Failed } else { exit } as u8)
}

fn execute() -> Result<Exit> {
    #[cfg(target_os = "linux")]
    if commands::extcap::is_called() {
        return commands::extcap::answer();
    }
    match Cli::try_parse_from(args::join_captures(std::env::args_os())) {
        Ok(cli) => commands::execute(cli.command),
        // clap also reports --help and --version as errors.
        Err(usage) => {
            usage.print().context(console::CANNOT_PRINT)?;
            Ok(if usage.use_stderr() { Exit::Failed } else { Exit::Done })
        }
    }
}
