//! The answer of `xdplane check`.

use pyo3::prelude::*;
use xdplane::check::{self, Check, Level, Linux};
use xdplane::unstable::binding;

use crate::engine::Engine;
use crate::errors::{Error, Result};
use crate::options::Options;

#[derive(IntoPyObject)]
pub struct Report {
    ok: bool,
    linux: String,
    oldest_linux: Option<String>,
    diagnostics: Vec<Diagnostic>,
    programs: Vec<Program>,
}

#[derive(IntoPyObject)]
struct Program {
    name: String,
    section: String,
    instructions: usize,
    verified_instructions: Option<u32>,
    oldest_linux: Option<String>,
    helpers: Vec<String>,
}

#[derive(IntoPyObject)]
pub struct Diagnostic {
    level: &'static str,
    code: &'static str,
    program: String,
    message: String,
    help: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    source: Option<String>,
    text: String,
}

#[pyfunction(name = "check")]
pub fn run(py: Python<'_>, options: Options, linux: Option<&str>, kernel: bool) -> Result<Report> {
    let check = Check::new(options.builder()?).kernel(kernel);
    let check = version(linux)?.into_iter().fold(check, Check::linux);
    let report = py.detach(|| check.run())?;
    Ok(Report {
        ok: report.is_ok(),
        linux: report.linux.to_string(),
        oldest_linux: report.oldest_linux.map(|linux| linux.to_string()),
        diagnostics: report.diagnostics.into_iter().map(diagnostic).collect(),
        programs: report.programs.into_iter().map(program).collect(),
    })
}

#[pyfunction]
pub fn refusals(engine: &Engine, linux: Option<&str>) -> Result<Vec<Diagnostic>> {
    let found = binding::refusals(&engine.engine.lock(), version(linux)?);
    Ok(found.into_iter().map(diagnostic).collect())
}

fn version(text: Option<&str>) -> Result<Option<Linux>> {
    text.map(str::parse::<Linux>).transpose().map_err(|why| Error::invalid(why.to_string()))
}

fn program(it: check::ProgramInfo) -> Program {
    let check::ProgramInfo { name, section, instructions, verified_instructions, helpers, .. } = it;
    let oldest_linux = it.oldest_linux.map(|linux| linux.to_string());
    Program { name, section, instructions, verified_instructions, oldest_linux, helpers }
}

fn diagnostic(found: check::Diagnostic) -> Diagnostic {
    let text = found.to_string();
    let source = found.labels.into_iter().next().and_then(|label| label.source);
    Diagnostic {
        level: match found.level {
            Level::Refused => "refused",
            Level::Unsupported => "unsupported",
            Level::Fault => "fault",
            _ => "undecided",
        },
        code: found.code,
        program: found.program,
        message: found.message,
        help: found.help,
        line: source.as_ref().map(|source| source.line),
        source: source.as_ref().map(|source| source.text.trim().into()),
        file: source.map(|source| source.file),
        text,
    }
}
