//! A module for each subcommand, with the output that only it prints.

#[cfg(target_os = "linux")]
mod attach;
mod bench;
mod check;
mod cover;
mod diff;
#[cfg(target_os = "linux")]
mod events;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod exec;
#[cfg(target_os = "linux")]
mod found;
#[cfg_attr(not(target_os = "linux"), path = "live/unsupported.rs")]
mod live;
#[cfg(target_os = "linux")]
mod map;
#[cfg(target_os = "linux")]
mod remote;
mod run;
#[cfg(target_os = "linux")]
mod snapshot;
#[cfg(target_os = "linux")]
mod status;
#[cfg(target_os = "linux")]
mod tap;
mod test;
mod trace;

use std::path::Path;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

#[cfg(target_os = "linux")]
pub use self::tap::extcap;
use crate::args::{Cli, Command};
use crate::process::{Exit, console};

pub fn execute(command: Command) -> Result<Exit> {
    match command {
        Command::Run(args) => run::run(&args),
        #[cfg(target_os = "linux")]
        Command::Capture(args) => live::capture(&args),
        Command::Diff(args) => diff::diff(&args),
        Command::Test(args) => test::test(&args),
        #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
        Command::Exec(args) => exec::exec(&args),
        #[cfg(all(target_os = "linux", not(target_arch = "x86_64")))]
        Command::Exec(_) => anyhow::bail!("exec works only on x86-64"),
        #[cfg(target_os = "linux")]
        Command::Attach(args) => attach::attach(&args),
        #[cfg(target_os = "linux")]
        Command::Replace(args) => attach::replace(&args.load),
        #[cfg(target_os = "linux")]
        Command::Add(args) => attach::members::add(&args),
        #[cfg(target_os = "linux")]
        Command::Remove(args) => attach::members::remove(&args),
        #[cfg(target_os = "linux")]
        Command::Detach(args) => attach::detach(&args),
        #[cfg(target_os = "linux")]
        Command::Status(args) => status::status(&args),
        #[cfg(target_os = "linux")]
        Command::Events(args) => events::events(&args),
        #[cfg(target_os = "linux")]
        Command::Map(args) => map::map(&args),
        #[cfg(target_os = "linux")]
        Command::Snapshot(args) => snapshot::snapshot(&args),
        #[cfg(target_os = "linux")]
        Command::Tap(args) => tap::tap(&args),
        Command::Bench(args) => bench::bench(&args),
        Command::Check(args) => check::check(&args),
        Command::Trace(args) => trace::trace(&args),
        Command::Cover(args) => cover::cover(&args),
        Command::Completions { shell } => completions(shell),
        Command::Man { directory } => man(&directory),
    }
}

fn completions(shell: Shell) -> Result<Exit> {
    // The generator panics if a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "xdplane", &mut script);
    console::print(&String::from_utf8_lossy(&script))?;
    Ok(Exit::Done)
}

fn man(directory: &Path) -> Result<Exit> {
    std::fs::create_dir_all(directory)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), directory))
        .with_context(|| format!("cannot write the pages in {}", directory.display()))?;
    Ok(Exit::Done)
}
