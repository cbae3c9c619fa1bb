//! `xdplane trace SPEC`: the packet at which a test fails.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::CommandFactory;
use clap::parser::ValueSource;
use serde_json::json;
use xdplane::EngineBuilder;
use xdplane::spec::{Spec, TestTrace};
use xdplane::trace::Tracer;

use super::json;
use crate::args::{self, Cli, TraceArgs};
use crate::load::program::Program;
use crate::process::Exit;
use crate::process::console::{self, escape};

/// `programs`, if there are any, take the place of those that the specs name.
pub fn trace(args: &TraceArgs, specs: &[PathBuf], programs: &[Program]) -> Result<Exit> {
    refuse_other_options()?;
    let (name, traced) = choose(args, specs, programs)?;
    let failures = Vec::from_iter(traced.failures.iter().map(ToString::to_string));
    let (number, trace) = traced.last_packet.with_context(|| {
        format!(
            "the test `{name}` ran no packet{}",
            failures.iter().flat_map(|it| ["; ", it]).collect::<String>()
        )
    })?;
    let format = args.event_format(&traced.engine)?;
    if args.json {
        let mut object = json::object(number, &trace, &format);
        object["test"] = json!({ "name": name, "failures": failures });
        console::print(&(console::json(&object) + "\n"))?;
    } else {
        let failed: String =
            failures.iter().map(|it| format!("failed: {}\n", escape(it))).collect();
        console::print(&format!(
            "test: {}\n{}{failed}",
            escape(&name),
            trace.text(number, &format)
        ))?;
    }
    Ok(if failures.is_empty() { Exit::Done } else { Exit::Finding })
}

/// The first test that fails, or else the first that was asked for by name.
fn choose(
    args: &TraceArgs,
    specs: &[PathBuf],
    programs: &[Program],
) -> Result<(String, TestTrace)> {
    let (tracer, mut passed) = (Tracer::new().instructions(args.instructions), None);
    for path in specs {
        let spec = Spec::open(path)?;
        let given = programs.iter().map(|it| it.builder()).reduce(EngineBuilder::then);
        let builder = given.map_or_else(|| spec.builder(), Ok)?;
        let tests = spec.tests().iter();
        for test in tests.filter(|it| it.name().contains(args.only.as_deref().unwrap_or(""))) {
            let (name, traced) = (test.name().into(), test.trace(builder.clone(), &tracer)?);
            if !traced.failures.is_empty() {
                return Ok((name, traced));
            }
            passed.get_or_insert((name, traced));
        }
    }
    match (&args.only, passed) {
        (Some(_), Some(passed)) => Ok(passed),
        (Some(_), None) => bail!("no test has the text of --only in its name"),
        (None, _) => {
            bail!("every test meets its expectations; choose one to trace with --only TEXT")
        }
    }
}

/// A spec says all that they would, so they must not be ignored in silence.
fn refuse_other_options() -> Result<()> {
    const ALLOWED: [&str; 4] = ["only", "instructions", "json", "event-type"];
    let command = Cli::command();
    let matches = command.clone().try_get_matches_from(args::join_captures(std::env::args_os()))?;
    let given = matches.subcommand_matches("trace").zip(command.find_subcommand("trace"));
    let other = given.and_then(|(given, command)| {
        let is_given = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);
        let options = command.get_arguments().filter(|it| is_given(it.get_id().as_str()));
        options.filter_map(clap::Arg::get_long).find(|name| !ALLOWED.contains(name))
    });
    other.map_or(Ok(()), |name| {
        bail!("--{name} cannot be used with a spec, which has its own packets and settings")
    })
}
