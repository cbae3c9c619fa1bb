//! A module for each subcommand, with the output that only it prints.

#[cfg(target_os = "linux")]
pub mod attach;
mod bench;
mod check;
mod cover;
mod diff;
#[cfg_attr(not(target_os = "linux"), path = "live/unsupported.rs")]
pub mod live;
#[cfg(target_os = "linux")]
pub mod map;
mod run;
#[cfg(target_os = "linux")]
pub mod status;
mod test;
mod trace;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::args::{Cli, Command};
use crate::process::{Exit, console};

pub fn execute(command: Command) -> Result<Exit> {
    match command {
        Command::Run(args) => run::run(&args),
        #[cfg(target_os = "linux")]
        Command::Capture(args) => live::capture(&args),
        Command::Diff(args) => diff::diff(&args),
        Command::Test(args) => test::test(&args),
        #[cfg(target_os = "linux")]
        Command::Attachment(command) => {
            crate::control::forward(&command)?.map_or_else(|| attach::execute(&command), Ok)
        }
        #[cfg(target_os = "linux")]
        Command::Map(args) => map::map(&args),
        Command::Bench(args) => bench::bench(&args),
        Command::Check(args) => check::check(&args),
        Command::Trace(args) => trace::trace(&args),
        Command::Cover(args) => cover::cover(&args),
        Command::Completions { shell } => completions(shell),
    }
}

fn completions(shell: Shell) -> Result<Exit> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "xdplane", &mut script);
    console::print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Done)
}
