//! Stands in for the live commands on systems other than Linux, which only replay.

use anyhow::{Result, bail, ensure};
use clap::Args;
use xdplane::replay::Packet;

use crate::args::RunArgs;
use crate::load::program::Program;
use crate::output::Plan;
use crate::process::Exit;
use crate::report::summary::Live;

const NEEDS_LINUX: &str = "interfaces need Linux";

#[derive(Args)]
pub struct LiveArgs {
    #[arg(short, long = "interface", hide = true)]
    interfaces: Vec<String>,

    #[arg(long, hide = true)]
    pass: Option<String>,
}

pub fn index_of(_: &str) -> Result<u32> {
    bail!("{NEEDS_LINUX}; give a number")
}

pub fn stay_up() -> Result<()> {
    Ok(())
}

pub fn run(_: &RunArgs, _: Vec<Program>, _: &Plan) -> Result<Exit> {
    bail!("{NEEDS_LINUX}; give -r FILE or --generate N")
}

pub enum Sender {}

impl Sender {
    pub fn open(args: &LiveArgs) -> Result<Option<Self>> {
        let sends =
            !args.interfaces.is_empty() || args.pass.as_ref().is_some_and(|it| it != "drop");
        ensure!(!sends, "{NEEDS_LINUX}; write the packets with -w");
        Ok(None)
    }

    pub fn send(&mut self, _: &Packet<'_>) {}

    pub fn catch_up(&mut self) -> bool {
        match *self {}
    }

    pub fn finish(self) -> (Live, Option<xdplane::Error>) {
        match self {}
    }
}
