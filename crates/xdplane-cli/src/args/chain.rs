//! The options that place each program in a chain or a pipeline.

use anyhow::{Context, Error, Result};
use clap::Args;
use serde::{Deserialize, Serialize};
use xdplane::unstable::supervisor::counters::VERDICTS;
use xdplane::{EngineBuilder, Hook, ProgramSource, Verdict};

use super::values;
use crate::load::program::Program;

#[derive(Args, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ChainArgs {
    /// Run a tc program at tc-ingress or tc-egress, where its section does not say. Programs on one
    /// hook run in the order given (repeatable)
    #[arg(long, value_name = "FUNCTION=HOOK", value_parser = hook)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hook: Vec<(String, String)>,

    /// In a chain, run PROG before the programs with a higher N. Name PROG as it was given, by its
    /// function, or by its position from 1 (repeatable) [default: its XDP_RUN_CONFIG, or 50]
    #[arg(long, value_name = "PROG=N", value_parser = priority)]
    priority: Vec<(String, u32)>,

    /// Continue the chain after these verdicts of PROG: any of aborted,drop,pass,tx,redirect, or
    /// all, or none (repeatable) [default: its XDP_RUN_CONFIG, or pass]
    #[arg(long, value_name = "PROG=LIST", value_parser = actions)]
    chain_on: Vec<(String, Vec<u32>)>,
}

impl ChainArgs {
    /// The programs, chained in the order given.
    pub fn builder(&self, programs: &[Program]) -> Result<EngineBuilder> {
        let mut builders: Vec<_> = programs.iter().map(|program| program.builder()).collect();
        for (name, priority) in &self.priority {
            for index in ProgramSource::positions(programs, name).context("--priority")? {
                builders[index] = builders[index].clone().priority(*priority);
            }
        }
        for (name, codes) in &self.chain_on {
            for index in ProgramSource::positions(programs, name).context("--chain-on")? {
                builders[index] =
                    builders[index].clone().chain_on(codes.iter().copied().map(Verdict::from_code));
            }
        }
        let chain = builders.into_iter().reduce(EngineBuilder::then);
        self.with_hooks(chain.context("no program was given")?)
    }

    pub fn with_hooks(&self, builder: EngineBuilder) -> Result<EngineBuilder> {
        self.hook.iter().try_fold(builder, |builder, (function, hook)| {
            Ok(builder.hook(function, hook.parse().map_err(Error::msg)?))
        })
    }
}

/// Splits at the last `=`, since a path may contain one and these values cannot.
fn for_program(text: &str) -> Result<(String, &str), String> {
    let (program, value) = text.rsplit_once('=').ok_or("give a program, then `=`, then a value")?;
    Ok((program.into(), value))
}

fn hook(text: &str) -> Result<(String, String), String> {
    let parts = text.rsplit_once('=').filter(|(function, _)| !function.is_empty());
    let (function, hook) = parts.ok_or("give a function and a hook, as in shape=tc-egress")?;
    hook.parse::<Hook>().map(|_| (function.into(), hook.into()))
}

fn priority(text: &str) -> Result<(String, u32), String> {
    let (program, number) = for_program(text)?;
    Ok((program, values::count(number)?.try_into().map_err(|_| "it must fit 32 bits")?))
}

fn actions(text: &str) -> Result<(String, Vec<u32>), String> {
    let (program, list) = for_program(text)?;
    let mut verdicts = Vec::new();
    for word in list.split(',') {
        match word.trim().to_ascii_uppercase().trim_start_matches("XDP_") {
            "ALL" => verdicts.extend(VERDICTS),
            "NONE" => {}
            name => verdicts.push(VERDICTS.into_iter().find(|it| it.name() == name).ok_or_else(
                || format!("`{word}` is none of aborted, drop, pass, tx, redirect, all, none"),
            )?),
        }
    }
    Ok((program, verdicts.into_iter().map(Verdict::code).collect()))
}
