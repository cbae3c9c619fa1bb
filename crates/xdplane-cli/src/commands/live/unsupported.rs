//! Stands in for the live commands on systems other than Linux, which only replay.

use anyhow::{Result, bail, ensure};
use xdplane::replay::Packet;
use xdplane::unstable::supervisor::Warn;
use xdplane::unstable::supervisor::counters::LiveTotals;

use crate::args::{LiveArgs, RunArgs};
use crate::load::program::Program;
use crate::output::Plan;
use crate::process::Exit;

pub fn run(_: &RunArgs, _: Vec<Program>, _: &Plan) -> Result<Exit> {
    bail!("interfaces need Linux; give -r FILE or --generate N")
}

pub fn open_sender(args: &LiveArgs) -> Result<Option<Sender>> {
    let sends = !args.interfaces.is_empty() || args.pass.as_ref().is_some_and(|it| it != "drop");
    ensure!(!sends, "interfaces need Linux; write the packets with -w");
    Ok(None)
}

pub enum Sender {}

impl Sender {
    pub fn send(&mut self, _: &Packet<'_>, _: fn() -> bool) {}

    pub fn poll(&mut self, _: Warn) -> bool {
        match *self {}
    }

    pub fn finish(self) -> (LiveTotals, Option<xdplane::Error>) {
        match self {}
    }
}
