//! `xdplane check`

mod json;
mod snippet;
mod text;

use anyhow::{Result, ensure};
use xdplane::Backend;
use xdplane::check::{Check, Emit, Level};

use crate::args::{CheckArgs, EmitForm};
use crate::load::program::Program;
use crate::process::{Exit, console};

pub fn check(args: &CheckArgs) -> Result<Exit> {
    let is_for_kernel = args.engine.backend() == Backend::Kernel;
    ensure!(!(is_for_kernel && args.no_kernel), "--backend kernel contradicts --no-kernel");
    ensure!(
        !(is_for_kernel && args.linux.is_some()),
        "--backend kernel asks the running kernel, so leave out --linux"
    );
    let (programs, files) = ([Program::open(&args.program)?], args.engine.files()?);
    let check = Check::new(args.engine.builder(&programs, &files)?).kernel(!args.no_kernel);
    let check = args.linux.into_iter().fold(check, Check::linux);
    if let Some(form) = args.emit {
        ensure!(!is_for_kernel, "--emit shows the engine's code, so leave out --backend kernel");
        let text =
            check.emit(if matches!(form, EmitForm::Ir) { Emit::Ir } else { Emit::Assembly })?;
        console::print(&text.lines().map(|line| console::escape(line) + "\n").collect::<String>())?;
        return Ok(Exit::Done);
    }
    let mut report =
        check.run_with(|engine| args.engine.fill(engine, &programs, &files).map(drop))?;
    if is_for_kernel {
        report.kernel_error.take().map_or(Ok(()), Err)?;
        report.diagnostics.retain(|diagnostic| diagnostic.level != Level::Unsupported);
    }
    // Whoever names one of the engine's backends wants the program to run there.
    let needs_engine = args.engine.chosen_backend().is_some();
    let is_fine = report.is_ok()
        && !(needs_engine && report.diagnostics.iter().any(|it| it.level == Level::Unsupported));
    let shows_log = args.engine.verifier_log;
    console::print(&match args.json {
        true => json::render(&report, is_fine, shows_log),
        false => text::render(&report, programs[0].label(), shows_log, needs_engine),
    })?;
    Ok(if is_fine { Exit::Done } else { Exit::Finding })
}
